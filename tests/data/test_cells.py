"""Parsing of single cells: numbers, dates, labels and names."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.data.names import deduplicate_names, normalize_label
from raysearch.data.options import ReadOptions
from raysearch.data.parsing.columns import ColumnParser
from raysearch.data.parsing.dates import format_date, read_dates
from raysearch.data.parsing.numbers import parse_plain_numbers, read_numbers
from raysearch.data.raw import RawTable, format_rows
from raysearch.errors import InputError


def infer_column(cells, **options):
    table = RawTable(pd.DataFrame({"x": cells}), ["x"], default_decimal=None)
    return ColumnParser(table, ReadOptions(**options)).infer_column("x")


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("1,234.5", 1234.5, ""),
        ("1.234,5 EUR", 1234.5, "€"),
        ("1\u202f234,5", 1234.5, ""),
        ("1'234.50", 1234.5, ""),
        ("12,34,567", 1234567, ""),
        ("($300)", -300, "$"),
        ("$(300)", -300, "$"),
        ("-$3", -3, "$"),
        ("300-", -300, ""),
        ("\u22122.5e3", -2500, ""),
        (" 87.72 % ", 87.72, "%"),
        ("\uff11\uff12", 12, ""),
        ("5 m²", 5, "m2"),
        ("3.5万元", 3.5, "万元"),
        ("0,123", 0.123, ""),
        ("4‰", 4, "‰"),
        ("20 °C", 20, "°c"),
        ("7 км", 7, "км"),
    ],
)
def test_read_numbers_parses_value_and_unit(text, value, unit):
    parsed = read_numbers(pa.array([text]))
    assert (parsed.values[0], parsed.units[0], parsed.ambiguous[0]) == (value, unit, False)


@pytest.mark.parametrize(
    "text", ["10²", "1½", "10-12", "1,2,3", "1..2", "(5", "--5", "about 5", "V-1", "1 2", "1/2", ""]
)
def test_read_numbers_returns_nan_for_other_text(text):
    assert math.isnan(read_numbers(pa.array([text])).values[0])


@pytest.mark.parametrize("text", ["5★", "5→", "5 km→", "5‰m", "5±"])
def test_read_numbers_rejects_symbol_suffix(text):
    parsed = read_numbers(pa.array([text]))
    assert math.isnan(parsed.values[0])
    assert parsed.units[0] == ""


@given(
    cents=st.lists(st.integers(-(10**13), 10**13), min_size=1, max_size=8),
    marks=st.sampled_from([",.", ".,", " ,", " .", "'.", "\xa0,"]),
    template=st.sampled_from(["{}", " {} ", "${}", "{} €", "{}%", "{} km"]),
    negative=st.sampled_from(["-{}", "({})", "\u2212{}", "{}-"]),
)
def test_infer_column_round_trips_number_formats(cents, marks, template, negative):
    def format_amount(amount):
        text = template.format(f"{abs(amount) / 100:,.2f}".translate(str.maketrans(",.", marks)))
        return negative.format(text.strip()) if amount < 0 else text

    assert infer_column([format_amount(amount) for amount in cents]).values.tolist() == [
        amount / 100 for amount in cents
    ]


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=8))
def test_parse_plain_numbers_matches_read_numbers(values):
    texts = pa.array([repr(value) for value in values])
    assert parse_plain_numbers(texts).tolist() == read_numbers(texts).point.tolist() == values


@given(st.lists(st.text() | st.text("0123456789.,-+e%$() /:"), min_size=1, max_size=6))
def test_infer_column_parses_text_or_raises_input_error(cells):
    try:
        parsed = infer_column(cells)
    except InputError as error:
        assert "column 'x'" in str(error)  # noqa: PT017
    else:
        assert len(parsed.values if hasattr(parsed, "values") else parsed.to_categorical()) == len(
            cells
        )


@given(st.text() | st.text("0.,- aN/"))
def test_normalize_label_is_idempotent(text):
    label = normalize_label(text)
    assert label is None or normalize_label(label) == label


@given(st.lists(st.sampled_from(["a", "a.1", "a.2", " a", "", "column 2"]), max_size=8))
def test_deduplicate_names_returns_unique_names(names):
    assert len(set(deduplicate_names(names)[0])) == len(names)


@given(
    st.dates(pd.Timestamp("1900").date(), pd.Timestamp("2200").date()),
    st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y年%m月%d日", "%FT00:00Z"]
    ),
)
def test_read_dates_round_trips_date_formats(day, date_format):
    assert format_date(read_dates(pa.array([day.strftime(date_format)]))[0][0]) == day.isoformat()


def test_infer_column_converts_dates_to_decimal_years():
    assert infer_column(["2024-07-02", "2023 Q1", "2022", "TBD"]).values[:3].tolist() == [
        2024.5,
        2023,
        2022,
    ]


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1.234", "2,5"], {}, [1234, 2.5]),
        (["1.234", "2.5"], {}, [1.234, 2.5]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1.234", "7"], {"decimal": ","}, [1234, 7]),
        (["1,234", "7"], {"decimal": ","}, [1.234, 7]),
        ([1.234, "2,5"], {}, [1.234, 2.5]),
        (["1 lane", "2 lanes"], {}, [1, 2]),
        (["2019", "2020", "2021", "4 years"], {}, [2019, 2020, 2021, np.nan]),
        (["900", "800", "700", "50%"], {}, [900, 800, 700, np.nan]),
        (["1", "2", "3", "4", *["TBD"] * 9], {}, [1, 2, 3, 4, *[np.nan] * 9]),
    ],
)
def test_infer_column_resolves_cells_from_context(cells, options, values):
    np.testing.assert_array_equal(infer_column(cells, **options).values, values)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["7", "1.234"], {}, "'1.234' in row 2, column 'x'.*--decimal"),
        (["1.5", "2,5", "1,234"], {}, "'1,234' in row 3"),
        (["1.234", "1.5"], {"decimal": ","}, "'1.5' in row 2.*does not fit"),
        (["01/02/2024"], {}, "'01/02/2024' in row 1.*--dates"),
        (["01/02/2024", "13/02/2024"], {"dates": "mdy"}, "'13/02/2024' in row 2"),
        (["$5", "$6", "€7"], {}, "'€7' in row 3.*one unit"),
        (["5 km", "6 km", "700 m"], {}, "'700 m' in row 3"),
        (["$1.2m", "$1.5m", "€900k"], {}, "900k' in row 3"),
        (["120", "450", "1.2bn"], {}, "'1.2bn' in row 3"),
        (["50%", "60%", 0.7], {}, "'0.7' in row 3.*fraction"),
        (["1", "-inf"], {}, "row 2.*infinite"),
        (["$1", "1e999"], {}, "row 2.*infinite"),
    ],
)
def test_infer_column_error_names_invalid_cell(cells, options, message):
    with pytest.raises(InputError, match=message):
        infer_column(cells, **options)


def test_infer_column_keeps_ordinals_categorical():
    assert list(infer_column(["1st", "2nd", "3rd", "1ST. "]).to_categorical()) == [
        "1st",
        "2nd",
        "3rd",
        "1st",
    ]


def test_format_rows_joins_ranges_and_truncates():
    assert format_rows([2, 7, 8, 9]) == "rows 2, 7-9"
    assert format_rows(np.arange(0, 300, 2)).endswith("198 and 50 more")
