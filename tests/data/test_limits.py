"""Size limits: files that are small on disk are rejected by a process with a memory limit."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from raysearch.data import limits

PROGRAM = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from raysearch.data.training import training_table
from raysearch.errors import InputError
for path in sys.argv[1:]:
    try:
        training_table(path, target="y")
        print(json.dumps("accepted"))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def write_workbook(path, cells):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for row, column, value in [(0, 0, "y"), *cells]:
            sheet.write(row, column, value)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_size_limits_reject_tables_within_memory_limit(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "1,2\n" * (limits.MAX_ROWS + 1))
    (tmp_path / "columns.csv").write_text("x," * limits.MAX_COLUMNS + "y\n")
    (tmp_path / "line.csv").write_text("x" * 2 * limits.MAX_LINE_CHARACTERS)
    empty = pa.table({"y": pa.nulls(limits.MAX_ROWS + 1)})
    pyarrow.parquet.write_table(empty, tmp_path / "rows.parquet")
    codes = np.arange(3 * limits.MAX_CATEGORIES + 3) // 3
    labels = pd.DataFrame({"x": [f"site {code}" for code in codes], "y": codes})
    labels.to_parquet(tmp_path / "categories.parquet")
    write_workbook(tmp_path / "corner.xlsx", [(1_048_575, 16_383, 1)])
    long_text = "x" * 32_000
    write_workbook(tmp_path / "shared.xlsx", [(row, 0, long_text) for row in range(1, 40_000)])
    write_workbook(tmp_path / "padded.xlsx", [])
    with zipfile.ZipFile(tmp_path / "padded.xlsx", "a") as archive:
        archive.writestr("xl/padding.xml", " ")
        archive.getinfo("xl/padding.xml").file_size = 2 * limits.MAX_WORKBOOK_BYTES

    expected = {
        "rows.csv": "rows; the limit is 10,000,000",
        "columns.csv": "5,001 columns; the limit",
        "line.csv": "a line over the limit",
        "rows.parquet": "10,000,001 rows; the limit",
        "categories.parquet": "10,001 categories; the limit",
        "corner.xlsx": "row 1,048,576 and column 16,384; the limit",
        "shared.xlsx": "may expand to",
        "padded.xlsx": "may expand to",
    }
    command = [sys.executable, "-c", PROGRAM, *(tmp_path / name for name in expected)]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for fragment, message in zip(expected.values(), messages.splitlines(), strict=True):
        assert fragment in json.loads(message)
