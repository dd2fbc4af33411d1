"""Number formats, hidden cells and formulas in xlsx files."""

import pandas as pd
import pytest
import xlsxwriter

from raysearch.data.parsing.unit_names import FRACTION
from raysearch.data.readers.markup import parse_format_unit
from raysearch.errors import InputError
from tests.data.tables import with_cell
from tests.data.workbooks import make_roads, read_training, to_rows, write_csv, write_workbook

ROADS = make_roads()
ROWS = to_rows(ROADS)
EXPECTED = read_training(ROADS).frame
ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (ACCOUNTING, "$"),
        ("#,##0.00\\ [$€-407];[Red]-#,##0.00", "€"),
        ("[$CHF-807] #,##0", "CHF"),
        ("£#,##0", "£"),
        ('0.0" km"', "km"),
        ('$0.0,,"M"', "$"),
        ('0,"k"', ""),
        ("0.0%", FRACTION),
        ('0"%"', "%"),
        ("[$-409]d-mmm-yy", ""),
        ("0.00E+00", ""),
        ("General", ""),
    ],
)
def test_parse_format_unit_returns_displayed_unit(code, expected):
    assert parse_format_unit(code) == expected


@pytest.mark.parametrize(
    "code", ["[$€-407]#,##0", '#,##0 "EUR"', "£#,##0", '#,##0 "zł"', "[$TWD] 0"]
)
def test_currency_formats_are_rejected_when_mixed(path, code):
    write_workbook(path, ROWS, {"G2:G25": ACCOUNTING, "G9:G9": code})
    with pytest.raises(InputError, match=r"row 2, column 'cost'.*'\$'.*row 9, column 'cost'"):
        read_training(path)
    assert len(read_training(path, target="length", drop=["cost"]).frame) == 24


def test_currency_formats_must_match_text_cells(path):
    write_workbook(path, to_rows(with_cell(ROADS, 3, "cost", "€500")), {"G2:G25": ACCOUNTING})
    with pytest.raises(InputError, match=r"row 2.*row 5.*'€'"):
        read_training(path)


@pytest.mark.parametrize("text", ["1.5M", "$1.5M", "1500k", "USD 1500000"])
def test_currency_formats_allow_text_amounts(path, text):
    write_workbook(path, to_rows(with_cell(ROADS, 3, "cost", text)), {"G2:G25": ACCOUNTING})
    assert read_training(path).frame["cost"][3] == 1_500_000


def test_currency_formats_of_one_currency_are_accepted(path):
    formats = {"G1:G40": ACCOUNTING, "G3:G4": "[$USD] 0", "G5:G6": "0", "G26:G30": "£0"}
    pd.testing.assert_frame_equal(
        read_training(write_workbook(path, ROWS, formats)).frame, EXPECTED
    )


def test_currency_formats_are_checked_in_new_rows(path):
    schema = read_training(write_workbook(path, ROWS, {"G2:G25": "$0"}), target="length").schema
    assert schema.parse_prediction_input(path).features["cost"].tolist() == ROADS["cost"].tolist()
    with pytest.raises(InputError, match=r"row 2.*row 4"):
        schema.parse_prediction_input(write_workbook(path, ROWS, {"G2:G25": "$0", "G4:G4": "€0"}))
    with pytest.raises(InputError, match=r"in '€'.*learned '\$'"):
        schema.parse_prediction_input(write_workbook(path, ROWS, {"G2:G25": "€0"}))


@pytest.mark.parametrize("text_count", [0, 1, 20])
def test_percent_formats_and_text_equal_the_clean_table(path, text_count):
    shares = [
        f"{share:.0%}" if index < text_count else share for index, share in ROADS["share"].items()
    ]
    write_workbook(path, to_rows(ROADS.assign(share=shares)), {"D2:D25": "0%"})
    pd.testing.assert_frame_equal(read_training(path).frame, EXPECTED)


@pytest.mark.parametrize("scale", [0.1, 1, 2])
def test_percent_spellings_agree_between_files(tmp_path, scale):
    roads = ROADS.assign(share=(ROADS["share"] * scale).round(3))
    text = to_rows(roads.assign(share=roads["share"].map("{:.1%}".format)))
    formatted = write_workbook(tmp_path / "format.xlsx", to_rows(roads), {"D2:D25": "0%"})
    text_file = write_csv(tmp_path / "text.csv", text)
    fractions, points = roads, roads.assign(share=roads["share"] * 100)
    pairs = [
        (a, b) for a in (formatted, text_file, fractions, points) for b in (formatted, text_file)
    ]
    for training, new in [*pairs, (formatted, fractions), (formatted, points)]:
        table = read_training(training)
        actual = table.schema.parse_prediction_input(new).features["share"]
        assert actual.tolist() == pytest.approx(table.frame["share"].tolist())


def test_hidden_cells_are_read_and_listed_in_notes(path):
    def set_hidden(sheet):
        sheet.auto_filter.ref = "A1:G25"
        sheet.column_dimensions.group("C", "D", hidden=True)
        for number in (4, 5, 9, 40):
            sheet.row_dimensions[number].hidden = True

    table = read_training(write_workbook(path, ROWS, edit=set_hidden))
    pd.testing.assert_frame_equal(table.frame, EXPECTED)
    for notes in (table.notes, table.schema.parse_prediction_input(path).notes):
        assert "hidden or filtered rows 4-5, 9 " in notes[0]
        assert "hidden columns 'lanes', 'share'" in notes[1]
    assert "hidden" not in " ".join(read_training(write_workbook(path, ROWS)).notes)


@pytest.mark.parametrize("column", ["cost", "share", "terrain"])
def test_uncalculated_formulas_are_rejected(path, column):
    write_workbook(path, to_rows(with_cell(ROADS, 5, column, "=B7*2")))
    message = f"'{column}'.* row 7.*recalculate it and save"
    with pytest.raises(InputError, match=message):
        read_training(path)
    with pytest.raises(InputError, match=message):
        read_training(ROADS, target="length").schema.parse_prediction_input(path)
    assert len(read_training(path, target="length", drop=[column]).frame) == 24


def test_uncalculated_formulas_are_rejected_in_whole_column(path):
    write_workbook(path, to_rows(ROADS.assign(cost="=B2*2")))
    with pytest.raises(InputError, match=r"rows 2-25.*recalculate"):
        read_training(path)


def test_uncalculated_formulas_are_rejected_in_whole_rows(path):
    write_workbook(path, [ROWS[0], *[["=Data!A1"] * 7] * 20])
    with pytest.raises(InputError, match=r"Row 2.*recalculate"):
        read_training(path)


def test_uncalculated_total_is_dropped(path):
    write_workbook(path, [*ROWS, ["Total", "=SUM(B2:B25)", *[None] * 4, "=SUM(G2:G25)"]])
    pd.testing.assert_frame_equal(read_training(path).frame, EXPECTED)


def test_cached_formula_value_is_read_unless_a_placeholder(path):
    def write_formula(*cached_value):
        with xlsxwriter.Workbook(path) as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(ROWS):
                sheet.write_row(index, 0, row)
            sheet.write_formula("B2", "=C2*2", None, *cached_value)
        return path

    assert read_training(write_formula(12.5)).frame["length"][0] == 12.5
    with pytest.raises(InputError, match=r"'length'.*no saved value in row 2.*recalculate"):
        read_training(write_formula())
