"""CSV, xlsx and Parquet output."""

import csv
import io
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.data.writers import format_csv, write_table
from raysearch.errors import InputError

TEXTS = ["=1+1", "@SUM(A1)", "-2+3", "{=1}", "<r><t>x</t></r>", "http://a.test", "007", "桥梁"]
FRAME = pd.DataFrame({"=name": TEXTS, "造价": [-1.5, np.nan, *range(6)]})


def test_write_table_csv_escapes_formulas_and_has_bom(tmp_path):
    write_table(FRAME, tmp_path / "out.csv")
    text = (tmp_path / "out.csv").read_text("utf-8")
    assert text.startswith("\ufeff'=name,造价\n'=1+1,-1.5\n'@SUM(A1),\n'-2+3,0\n")


@given(st.lists(st.text('=+-@1a ,;"\t\r\n'), min_size=1, max_size=5))
def test_format_csv_round_trips_cells(cells):
    text = format_csv(pd.DataFrame({"x": cells, "y": 0.1}))
    rows = list(csv.reader(io.StringIO(text, newline="")))[1:]
    assert [(x.removeprefix("'"), y) for x, y in rows] == [(cell, "0.1") for cell in cells]
    assert not any(x.lstrip().startswith(("=", "@")) for x, _ in rows)


def test_write_table_xlsx_writes_text_as_strings(tmp_path):
    write_table(FRAME, tmp_path / "out.XLSX")
    names, costs = openpyxl.load_workbook(tmp_path / "out.XLSX").active.columns
    assert [cell.value.strip() for cell in names] == ["=name", *TEXTS]
    assert {(cell.data_type, cell.hyperlink) for cell in names} == {("s", None)}
    assert [cell.value for cell in costs[:3]] == ["造价", -1.5, None]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
def test_write_table_preserves_mixed_types_dates_and_long_integers(tmp_path, extension):
    day = pd.to_datetime(["2024-01-31", None])
    frame = pd.DataFrame({"mixed": [1.5, "n/k"], "day": day, "id": [2**60 + 1, 2]})
    write_table(frame, path := tmp_path / f"out.{extension}")
    readers = {"csv": pd.read_csv, "xlsx": partial(pd.read_excel, engine="openpyxl")}
    actual = readers.get(extension, pd.read_parquet)(path)
    assert actual["mixed"].astype(str).tolist() == ["1.5", "n/k"]
    assert pd.to_datetime(actual["day"]).tolist() == day.tolist()
    assert actual["id"].tolist() == [2**60 + 1, 2]


def test_write_table_rejects_unknown_extension(tmp_path):
    with pytest.raises(InputError, match=r"out\.doc.*must end in \.csv, \.xlsx or \.parquet"):
        write_table(FRAME, tmp_path / "out.doc")
