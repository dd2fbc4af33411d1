"""Multi-row headers and declared units."""

import pandas as pd
import pytest

from raysearch.data.parsing.unit_names import parse_unit
from raysearch.data.schema import Schema
from raysearch.errors import InputError
from tests.data.workbooks import make_roads, read_training, to_rows, write_csv, write_workbook

ROADS = make_roads()
HEADER, *BODY = to_rows(ROADS)
NUMBERS = to_rows(ROADS[["project", "length", "lanes", "share", "cost"]])[1:]
FULL_NAMES = ["Length Planned", "Length Actual", "Cost Planned", "Cost Actual"]
# The header rows, their merged ranges, and the expected names with the target last.
HEADERS = {
    "two rows": (
        "Project,Length,,Cost,\n,Planned,Actual,Planned,Actual",
        "A1:A2 B1:C1 D1:E1",
        FULL_NAMES,
    ),
    "first name in the lower row": (
        ",Length,,Cost,\nProject,Planned,Actual,Planned,Actual",
        "B1:C1 D1:E1",
        FULL_NAMES,
    ),
    "repeated groups": (
        "Project,Length,Length,Cost,Cost\nProject,Planned,Actual,Planned,Actual",
        "",
        FULL_NAMES,
    ),
    "title and units": (
        "Roads,,,,\nProject,Length,,Cost,\n,Planned,Actual,Planned,Actual\n,km,km,USD,USD",
        "A1:E1 A2:A4 B2:C2 D2:E2",
        FULL_NAMES,
    ),
    "distinct labels": (
        "Project,Size,,Cost,\n,Length,Lanes,Budget,Final",
        "A1:A2 B1:C1 D1:E1",
        ["Size Length", "Size Lanes", "Cost Budget", "Cost Final"],
    ),
    "one group": (
        "Project,Length,Lanes,Cost,\n,,,Planned,Actual",
        "A1:A2 B1:B2 C1:C2 D1:E1",
        ["Length", "Lanes", "Cost Planned", "Cost Actual"],
    ),
    "years": (
        "Project,Length,,Cost,\n,2020,2024,2020,2024",
        "A1:A2 B1:C1 D1:E1",
        ["Length 2020", "Length 2024", "Cost 2020", "Cost 2024"],
    ),
    "three rows": (
        "Project,Road,,,\n,Length,,Cost,\n,Planned,Actual,Planned,Actual",
        "A1:A3 B1:E1 B2:C2 D2:E2",
        [f"Road {name}" for name in FULL_NAMES],
    ),
    "uneven depth": (
        "Project,Length,Cost,,\n,,Planned,,Actual\n,,Min,Max,",
        "A1:A3 B1:B3 C1:E1 C2:D2 E2:E3",
        ["Length", "Cost Planned Min", "Cost Planned Max", "Cost Actual"],
    ),
}


@pytest.mark.parametrize("is_workbook", [False, True])
@pytest.mark.parametrize("case", HEADERS)
def test_header_rows_are_joined(tmp_path, case, is_workbook):
    text, merged, expected = HEADERS[case]
    rows = [[cell or None for cell in line.split(",")] for line in text.splitlines()] + NUMBERS
    path = tmp_path / "table"
    write_workbook(path, rows, merged=merged.split()) if is_workbook else write_csv(path, rows)
    table = read_training(path, target=expected[-1])
    assert list(table.frame) == expected
    assert table.frame.to_numpy().tolist() == [row[1:] for row in NUMBERS]
    assert table.schema.parse_prediction_input(path).features.to_numpy().tolist() == [
        row[1:-1] for row in NUMBERS
    ]


def test_header_duplicate_label_is_rejected_as_target(tmp_path):
    rows = [line.split(",") for line in HEADERS["two rows"][0].splitlines()] + NUMBERS
    with pytest.raises(InputError, match="Several columns are named 'Actual'"):
        read_training(write_csv(tmp_path / "table.csv", rows), target="Actual")


def test_header_multiindex_levels_are_joined():
    columns = pd.MultiIndex.from_product([["Length", "Cost"], ["Planned", "Actual"]])
    frame = pd.DataFrame([row[1:] for row in NUMBERS], columns=columns)
    assert list(read_training(frame, target="Cost Actual").frame) == FULL_NAMES


def write_lengths(path, spelling, row_count=24):
    """`spelling` is 'header|cell of the units row|suffix of each value'."""
    header, unit, suffix = [*spelling.split("|"), "", ""][:3]
    rows = [[HEADER[0], header, *HEADER[2:]]] + [["", unit, *[""] * 5]] * bool(unit)
    return write_csv(
        path, rows + [[row[0], f"{row[1]}{suffix}", *row[2:]] for row in BODY[:row_count]]
    )


def read_new_lengths(directory, training, new, row_count=1):
    schema = read_training(write_lengths(directory / "training.csv", training)).schema
    schema = Schema.model_validate_json(schema.model_dump_json())
    return schema.parse_prediction_input(
        write_lengths(directory / "new.csv", new, row_count)
    ).features


@pytest.mark.parametrize("row_count", [1, 24])
@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        ("length|km", "length|miles", "'miles'.*'km'"),
        ("length|[km]", "length|(mi)", r"'\(mi\)'.*'\[km\]'"),
        ("length|km", "length|furlongs", "'furlongs'.*'km'"),
        ("length|km", "length|| miles", "mile.*'km'"),
        ("length|| km", "length|miles", "'miles'.*'km'"),
        ("length|km", "length (miles)", "'miles'.*'km'"),
        ("length (km)", "length (miles)", "'miles'.*'km'"),
        ("length (km)", "length|miles", "'miles'.*'km'"),
        ("length_km", "length_m", "'m'.*'km'"),
        ("length_km", "length_km|miles", "'miles'.*'km'"),
        ("budget|$'000", "budget|USD", "'USD'.*000"),
        ("budget ($M)", "budget ($M)||e6", "too large to be in"),
        ("area|m²", "area|sq ft", "'sq ft'.*'m²'"),
    ],
)
def test_declared_unit_must_match_training(tmp_path, training, new, message, row_count):
    with pytest.raises(InputError, match=message):
        read_new_lengths(tmp_path, training, new, row_count)


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ("length|km", "length"),
        ("length", "length|km"),
        ("length|km", "length|(Kilometres)"),
        ("length|km", "length|| km"),
        ("length|km", "length [km]"),
        ("length (km)", "length|km"),
        ("length (km)", "length_km"),
        ("price per m2", "price per m2|USD"),
    ],
)
def test_declared_unit_accepts_other_spellings(tmp_path, training, new):
    assert read_new_lengths(tmp_path, training, new).iloc[0, 0] == ROADS["length"][0]


UNITS = ["Unit", "km", "no.", "-", "", "", "1000 USD"]


@pytest.mark.parametrize("head", [[HEADER, UNITS], [HEADER, [""] * 7, UNITS], [UNITS, HEADER]])
def test_units_row_is_not_a_record(tmp_path, head):
    table = read_training(write_csv(tmp_path / "table.csv", head + BODY))
    pd.testing.assert_frame_equal(table.frame, read_training(ROADS).frame)
    assert table.schema.features[0].declared_unit == "km"


def test_parse_unit_normalizes_spellings():
    groups = [
        ["m²", "sq. m", "square metres", "m^2"],
        ["kEUR", "€'000", "(in thousand euros)"],
        ["$M", "USD million"],
        ["$/m2", "USD per sqm"],
        ["m", "metres"],
        ["mm"],
        ["ms"],
    ]
    units = [{parse_unit(spelling) for spelling in group} for group in groups]
    assert [len(group) for group in units] == [1] * len(groups)
    assert len(set.union(*units)) == len(groups)
