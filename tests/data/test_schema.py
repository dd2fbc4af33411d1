import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from raysearch.data.schema import Schema
from raysearch.data.training import training_table
from raysearch.errors import InputError
from tests.data.tables import make_projects, write_text_file

CLEAN = make_projects()
TABLE = training_table(CLEAN, target="cost")
SCHEMA = Schema.model_validate_json(TABLE.schema.model_dump_json())
HEADER = "code,start,finish,floor area,share\n"


def infer_schema(**columns):
    return training_table(pd.DataFrame(columns | {"y": CLEAN["cost"]}), target="y").schema


@pytest.mark.parametrize("row_count", [1, 14])
@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
def test_schema_parses_new_rows_with_training_types(tmp_path, extension, row_count):
    frame, path = (
        CLEAN.iloc[:row_count, ::-1].rename(columns=str.upper),
        tmp_path / f"new.{extension}",
    )
    getattr(frame, f"to_{extension}".replace("xlsx", "excel"))(path, index=False)
    parsed = SCHEMA.parse_prediction_input(path)
    expected = TABLE.frame[TABLE.features][:row_count]
    pd.testing.assert_frame_equal(parsed.features, expected, check_names=False)
    assert parsed.input_frame.to_dict("list") == frame.to_dict("list")
    assert list(parsed.input_frame) == list(frame)
    assert parsed.warnings == [""] * row_count


def test_schema_returns_input_frame_unchanged():
    frame = CLEAN[:3].reindex([2, 9, 0])
    parsed = SCHEMA.parse_prediction_input(frame)
    assert parsed.input_frame is frame
    assert list(parsed.features.index) == [0, 1, 2]
    assert [bool(warning) for warning in parsed.warnings] == [False, True, False]


def test_schema_warns_of_missing_unseen_and_out_of_range_values(tmp_path):
    text = HEADER + "1.10,2031-01-01,gold,5,\n2,2020-06-01,,9000,ask\n3,,,,\n"
    parsed = SCHEMA.parse_prediction_input(write_text_file(tmp_path, text))
    for phrase in ("start is above", "'gold' was not seen", "area is below", "share is empty"):
        assert phrase in parsed.warnings[0]
    assert (
        parsed.warnings[1] == "finish is empty; share 'ask' is not a number and counts as missing"
    )
    assert parsed.input_frame["code"].tolist() == ["1.10", "2", "3"]
    assert parsed.features["finish"].isna().all()


def test_schema_drops_only_totals_and_empty_rows(tmp_path):
    rows = [f"{x},2020-06-01,fine,{y},50\n" for x, y in [("min", 2), ("mid", 4), ("max", 6)]]
    path = write_text_file(tmp_path, HEADER + "".join(rows))
    assert len(SCHEMA.parse_prediction_input(path).input_frame) == 3
    parsed = SCHEMA.parse_prediction_input(
        write_text_file(tmp_path, HEADER + "".join(rows) + "\nTotal,,,12,150\n")
    )
    assert parsed.input_frame["code"].tolist() == ["min", "mid", "max"]
    assert [note[:14] for note in parsed.notes] == ["Left out row 5", "Left out row 6"]


def test_schema_names_missing_and_duplicate_columns():
    with pytest.raises(InputError, match=r"'finish', 'share' \(is it 'shares'\?\)"):
        SCHEMA.parse_prediction_input(
            CLEAN.drop(columns="finish").rename(columns={"share": "shares"})
        )
    with pytest.raises(InputError, match="Several columns are named 'share'"):
        SCHEMA.parse_prediction_input(CLEAN.rename(columns={"cost": "share"}))


def test_schema_parses_extra_numeric_and_boolean_columns():
    frame = CLEAN[:3].assign(Spent=["$1,200.50", "", "7"], done=["Yes", None, False])
    extra = SCHEMA.parse_prediction_input(frame, numbers=["spent"], flags=["done"]).extra
    np.testing.assert_array_equal(extra["spent"], [1200.5, np.nan, 7])
    assert extra["done"].tolist() == [True, False, False]
    with pytest.raises(InputError, match="'finish' is neither yes nor no"):
        SCHEMA.parse_prediction_input(frame, flags=["finish"])


def test_schema_resolves_ambiguous_row_by_training_format(tmp_path):
    days = pd.to_datetime(CLEAN["start"]).dt.strftime("%d/%m/%Y")
    path = write_text_file(
        tmp_path, CLEAN.assign(start=days).to_csv(sep=";", decimal=",", index=False)
    )
    schema = training_table(path, target="cost").schema
    path = write_text_file(tmp_path, HEADER.replace(",", ";") + "a;02/07/2020;fine;1.234;5\n")
    assert schema.parse_prediction_input(path).features.loc[
        0, ["start", "floor area"]
    ].tolist() == [2020.5, 1234]
    with pytest.raises(InputError, match="--dates"):
        SCHEMA.parse_prediction_input(path)


def test_schema_requires_training_units():
    def parse_cell(schema, cell):
        return schema.parse_prediction_input(pd.DataFrame({"x": [cell]})).features["x"][0]

    percent = infer_schema(x=CLEAN["share"].map("{}%".format))
    assert parse_cell(percent, "50%") == parse_cell(percent, 50) == parse_cell(percent, 0.5) == 50
    assert parse_cell(infer_schema(x=CLEAN["share"] / 100), "50%") == 0.5
    with pytest.raises(InputError, match="learned 'km'"):
        parse_cell(infer_schema(x=CLEAN["share"].map("{} km".format)), "500 m")
    with pytest.raises(InputError, match="is in 'ha'"):
        parse_cell(infer_schema(x=CLEAN["floor area"]), "12 ha")


def test_schema_matches_labels_across_data_types():
    frame = CLEAN.assign(zone=[1, 2] * 7, piled=[True, False] * 7)
    schema = training_table(frame, target="cost", categories=["zone"]).schema
    features = schema.parse_prediction_input(
        frame[:2].assign(zone=["01", 2.0], piled=["Yes", 0])
    ).features
    assert features[["zone", "piled"]].to_numpy().tolist() == [["1", "true"], ["2", "false"]]


def test_schema_parsing_imports_neither_sklearn_nor_scipy(tmp_path):
    program = (
        "import sys, raysearch.data.steps\n"
        "assert 'pandas' not in sys.modules\n"
        "from raysearch.data import preparation, schema, writers\n"
        "rows = "
        "schema.Schema.model_validate_json(sys.argv[1]).parse_prediction_input(sys.argv[2])\n"
        "preparation.Preparation([], 0).transform(rows.features)\n"
        "writers.format_csv(rows.input_frame)\n"
        "assert not {'sklearn', 'scipy'} & set(sys.modules)"
    )
    path = write_text_file(tmp_path, CLEAN.to_csv(index=False))
    subprocess.run([sys.executable, "-c", program, SCHEMA.model_dump_json(), path], check=True)
