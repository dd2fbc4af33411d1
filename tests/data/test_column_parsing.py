"""Parsing of dates, durations, magnitudes and outlier cells, in training and prediction."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.data.options import DEFAULT_READ_OPTIONS
from raysearch.data.parsing.cells import FactorizedColumn
from raysearch.data.parsing.columns import ColumnParser
from raysearch.data.raw import RawTable
from raysearch.data.schema import Schema
from raysearch.data.training import training_table
from raysearch.errors import InputError

NAN = np.nan
YEARS = list(range(2003, 2015))
DISTANCES = [45_000, 12_500, 80_250, 7_000, 150_000, 33_100, 61_000, 9_900, 27_000, 54_000]
MONTH_STARTS = [f"01/{month:02}/2021" for month in range(2, 13)]


def read_column(cells, name="x", default_decimal=".", **other_columns):
    frame = pd.DataFrame({name: cells, **other_columns})
    table = RawTable(frame, list(frame), default_decimal=default_decimal)
    return ColumnParser(table, DEFAULT_READ_OPTIONS).infer_column(name)


def build_table(cells, name="x", **options):
    cost = np.random.default_rng(0).uniform(100, 900, len(cells))
    return training_table(pd.DataFrame({name: cells, "cost": cost}), target="cost", **options)


def read_new_rows(training_cells, new_cells, name="x"):
    schema = Schema.model_validate_json(build_table(training_cells, name).schema.model_dump_json())
    return schema.parse_prediction_input(pd.DataFrame({name: new_cells})).features[name].to_numpy()


@pytest.mark.parametrize(
    "template",
    [
        *("FY{0}", "FY{1:02}", "fy '{1:02}", "FY {0}/{3:02}", "FY{1:02}-{3:02}", "{0} FY"),
        *("{0}/{3:02}", "{0}-{3:02}", "{0}\u2013{2}", "{1:02}/{3:02}", "{0}财年", "Fiscal {0}"),
    ],
)
def test_training_table_parses_fiscal_years(template):
    cells = [template.format(year, year % 100, year + 1, (year + 1) % 100) for year in YEARS]
    table = build_table(cells, order_by="x")
    assert table.frame["x"].tolist() == YEARS
    assert table.schema.features == build_table(YEARS).schema.features
    assert read_new_rows(cells, [cells[8]]).tolist() == [2011]


@pytest.mark.parametrize(
    ("cells", "name", "expected"),
    [
        (["FY12 Q3", "Q1 FY2013", "2013/14 Q2"], "x", [2012.5, 2013, 2013.25]),
        (["3Q20", "Q1'21", "2020 H2"], "x", [2020.497, 2021, 2020.497]),
        (["2008-09", "2008-10", "2009-01"], "x", [2008.667, 2008.749, 2009]),
        (["20200702T000000", "20210101T000000"], "x", [2020.5, 2021]),
        (["20200702T0000Z", "20210101T020000+0200"], "x", [2020.5, 2021]),
        (["2024-W01", "20200702T00"], "x", [2024, 2020.5]),
        (["FY2012A", "FY2013E"], "x", [2012, 2013]),
        ([44014, 44197], "contractdate", [2020.5, 2021]),
        ([44014, 44197], "update", [44014, 44197]),
        ([20200702, 20210101], "x", [2020.5, 2021]),
        ([202001, 202101], "month", [2020, 2021]),
        ([44014, 44197], "StartDate", [2020.5, 2021]),
        ([44014, 44197], "completed", [2020.5, 2021]),
        ([*["44014"] * 9, "0", "TBD"], "sale_date", [*[2020.5] * 9, NAN, NAN]),
        ([44014, 44197], "spend to date", [44014, 44197]),
        ([44014, 44197], "cost at award date", [44014, 44197]),
        ([*YEARS, "FY2015", "2016-17", "2020-07-02"], "x", [*YEARS, 2015, 2016, 2020.5]),
        ([*YEARS, "4 years", "2y 3m"], "start_year", [*YEARS, NAN, NAN]),
        (["1:30:00", "0:45:00", "26:00:00"], "x", [1.5, 0.75, 26]),
        (["1:30", "0:45", "12:15"], "x", [1.5, 0.75, 12.25]),
        (["45:30", "1:02:00", "1:10:30"], "x", [45.5, 62, 70.5]),
        (["18 months", "2 years", "6 mo", "2y 3m", "9m"], "x", [18, 24, 6, 27, 9]),
        (["1h 30m", "45 min", "2 hrs"], "x", [90, 45, 120]),
        (["P3D", "P1W", "P2D", "PT12H"], "x", [3, 7, 2, 0.5]),
        (["1年3个月", "8个月"], "x", [15, 8]),
        (["1 days 06:00:00", "0 days 01:30:00"], "x", [30, 1.5]),
        ([datetime.time(1, 30), datetime.timedelta(hours=30)], "x", [1.5, 30]),
        (pd.to_timedelta([36, 48], "h"), "x", [1.5, 2]),
        ([6, 18, 30, 9, "2 years"], "duration (months)", [6, 18, 30, 9, 24]),
        ([6, 18, 30, 9, "2 years"], "x", [6, 18, 30, 9, NAN]),
    ],
)
def test_infer_column_parses_dates_and_durations(cells, name, expected):
    np.testing.assert_allclose(read_column(cells, name).values, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "cells",
    [
        ["1:20", "1:50", "1:100", "1:200"],
        ["2000-2005", "2005-2010"],
        ["10-11", "12-13"],
        ["7A", "7B", "8A", "9B"],
        ["1st", *(f"{floor}th" for floor in range(4, 15))],
    ],
)
def test_infer_column_keeps_codes_and_ranges_categorical(cells):
    assert isinstance(read_column(cells), FactorizedColumn)


@pytest.mark.parametrize(
    ("cells", "name", "expected"),
    [
        ([1484600, 717600, "0.3M", "16.4 million"], "x", [1484600, 717600, 3e5, 164e5]),
        ([1484600, "29.5万元", "0.0148亿元"], "x", [1484600, 295e3, 148e4]),
        (["$1.2m", "$900k", "USD 1.1bn", "2 million USD"], "x", [12e5, 9e5, 11e8, 2e6]),
        (["Rs. 45 Lakh", "1.2 Cr", "₹80L", "2 crores"], "x", [45e5, 12e6, 8e6, 2e7]),
        (["1,5 Mio. €", "800 k€"], "x", [15e5, 8e5]),
        (["300M", "1.2B"], "x", [3e8, 12e8]),
        (["1.2万平方米", "8000平方米"], "x", [12000, 8000]),
        ([523, 812, "1.2K", "3.4M"], "x", [523, 812, 1200, 34e5]),
        (["1.2m", "3m"], "budget", [12e5, 3e6]),
        ([6.4, 3.2, "5.1M"], "cost", [6.4, 3.2, 5.1]),
        (["5万", "6万", 7], "x", [5e4, 6e4, 7e4]),
        ([163.2, 71.8, "1.2亿"], "造价(万元)", [163.2, 71.8, 12000]),
        (["5m", "12m"], "x", [5, 12]),
        ([4_200_000, 3_100_000, "5m"], "cost_per_km", [42e5, 31e5, 5e6]),
        ([12_400, 25_000, 41_000], "start", [12_400, 25_000, 41_000]),
        ([7000, 8000, 9000, "6 m"], "x", [7000, 8000, 9000, NAN]),
        (["$800,000", "$2,500,000", "1.2m"], "x", [8e5, 25e5, 12e5]),
        (["5 t", "12 t"], "steel price basis", [5, 12]),
        (["300 K", "310 K"], "temperature", [300, 310]),
        (["5M", "12M"], "span", [5, 12]),
        ([4, 7.5, "5m"], "x", [4, 7.5, 5]),
        (["5千米", "6千米"], "x", [5, 6]),
        ([12.3, 3.6, 32.9, "26.2 km", "2.6 kilometres"], "x", [12.3, 3.6, 32.9, 26.2, 2.6]),
        ([12.3, 3.6, 32.9, "26.2 km", "700 m"], "x", [12.3, 3.6, 32.9, 26.2, NAN]),
        ([12.3, 3.6, 32.9, "20 miles"], "length_km", [12.3, 3.6, 32.9, NAN]),
        ([0.81, 0.35, "46%"], "x", [0.81, 0.35, 0.46]),
        ([*["2 lanes", "4 lanes"] * 4, "6 lnaes"], "x", [*[2, 4] * 4, NAN]),
    ],
)
def test_infer_column_converts_magnitudes_and_units(cells, name, expected):
    np.testing.assert_array_equal(read_column(cells, name).values, expected)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(100, 9999), st.integers(0, 4)), min_size=2, max_size=8))
def test_infer_column_round_trips_magnitudes(amounts):
    suffixes = [("k", 1e3), ("万", 1e4), (" lakh", 1e5), ("M", 1e6), ("", 1)]
    cells = [f"{count * 1e4 / suffixes[i][1]:.2f}{suffixes[i][0]}" for count, i in amounts]
    assert read_column(cells, "cost").values.tolist() == [count * 1e4 for count, _ in amounts]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sampled_from(["0,000 kms", "0,500 kms", "12,5 kms", "4500,000 kms", "5 kmz"]),
    st.integers(0, len(DISTANCES)),
)
def test_decimal_vote_ignores_outlier_cell(outlier_cell, index):
    clean = [f"{distance:,} kms" for distance in DISTANCES]
    cells = [*clean[:index], outlier_cell, *clean[index:]]
    assert np.delete(read_column(cells).values, index).tolist() == DISTANCES
    assert np.delete(read_new_rows(clean, cells), index).tolist() == DISTANCES
    assert read_new_rows(cells, [outlier_cell, "45,000 km"])[1] == 45_000


def test_decimal_vote_ignores_outlier_in_other_column():
    cells = [f"{distance:,}" for distance in DISTANCES]
    assert read_column(cells, lanes=["2,5", *"246246246"]).values.tolist() == DISTANCES


def test_decimal_vote_ignores_single_point_in_comma_table():
    cells = [f"{distance:,}".replace(",", ".") for distance in DISTANCES]
    parsed = read_column([*cells, "1.5"], default_decimal=None, share=["0,25"] * 11)
    np.testing.assert_array_equal(parsed.values, [*DISTANCES, NAN])
    with pytest.raises(InputError, match="--decimal"):
        read_column([*cells, "1.5"], default_decimal=None)


def test_date_order_vote_ignores_outlier_date():
    day_first = [*MONTH_STARTS, "13/01/2021", "20/01/2021", "31/01/2021"]
    expected = read_column(day_first).values
    np.testing.assert_array_equal(read_column([*day_first, "03/15/2021"]).values[:-1], expected)
    np.testing.assert_array_equal(read_column(day_first[:12]).values, expected[:12])
    new_values = read_new_rows(day_first, [*MONTH_STARTS, "03/15/2021"])
    np.testing.assert_array_equal(new_values[:-1], expected[:11])
    with pytest.raises(InputError, match="--dates"):
        read_column([*MONTH_STARTS, "03/15/2021"])


@pytest.mark.parametrize(
    ("training_cells", "new_cells", "expected"),
    [
        ([f"2011-{month:02}" for month in range(1, 13)], ["2011-12"], [2011.915]),
        (YEARS, ["FY24", "2011-12"], [2024, 2011]),
        ([f"{count} months" for count in range(6, 36, 3)], ["2y 3m", "P1Y", "9m"], [27, 12, 9]),
        ([f"{hours}:30:00" for hours in range(9)], ["90 min", "2:15"], [1.5, 2.25]),
        ([f"{hours}:30:00" for hours in range(9)], pd.to_timedelta([90], "min"), [1.5]),
        (pd.to_timedelta(range(9), "D"), ["36:00:00", "1 week"], [1.5, 7]),
        (DISTANCES, ["12k", "0.1M"], [12e3, 1e5]),
        ([f"{count}.5万" for count in range(9)], [4.2, 42_000], [42e3, 42e3]),
        ([count + 0.5 for count in range(9)], ["5M"], [5]),
        ([f"{count}m" for count in range(3, 30, 3)], ["5M"], [5]),
    ],
)
def test_prediction_input_uses_training_scale(training_cells, new_cells, expected):
    np.testing.assert_allclose(
        read_new_rows(training_cells, new_cells), expected, rtol=0, atol=1e-3
    )


def test_format_1_schema_keeps_magnitudes_and_labels():
    features = [
        {"name": "land", "kind": "number", "low": 1, "high": 9, "unit": "万元"},
        {"name": "fee", "kind": "number", "low": 1, "high": 9, "unit": "$m"},
        {"name": "year", "kind": "category", "levels": ["fy2012"]},
    ]
    schema = Schema.model_validate({"features": features})
    frame = pd.DataFrame(
        {"land": ["3.5万元"], "fee": ["$2m"], "year": ["FY2012"], "spent": ["7万"]}
    )
    rows = schema.parse_prediction_input(frame, numbers=["spent"])
    assert rows.features.iloc[0].tolist() == [3.5, 2, "fy2012"]
    assert rows.extra["spent"].tolist() == [7]


def test_prediction_input_keeps_original_text(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("name,x\na,2011-12\nb,2018/19\n")
    assert build_table(YEARS).schema.parse_prediction_input(path).input_frame["x"].tolist() == [
        "2011-12",
        "2018/19",
    ]


def test_training_table_converts_target_magnitudes():
    cost = [*(f"{distance / 1000}k" for distance in DISTANCES[:3]), *DISTANCES[3:]]
    table = training_table(pd.DataFrame({"year": YEARS[:10], "cost": cost}), target="cost")
    assert table.frame["cost"].tolist() == DISTANCES


def test_training_table_treats_integer_codes_as_categories():
    codes = np.random.default_rng(1).integers(1001, 1101, 500)
    table = build_table(codes, "SupplierID")
    assert table.schema.features[0].kind == "category"
    assert training_table(table.frame, target="cost").schema.features == table.schema.features
    assert build_table(codes, "area").schema.features[0].kind == "number"
