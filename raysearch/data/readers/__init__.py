"""`read_table`: detects the format of a source and dispatches to its reader."""

import os
from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from raysearch.data.limits import check_size
from raysearch.data.options import ReadOptions
from raysearch.data.parsing.cells import format_cell
from raysearch.data.raw import RawTable
from raysearch.data.readers.delimited import read_delimited
from raysearch.data.readers.examples import EXAMPLE_PREFIX, find_example
from raysearch.data.readers.headers import choose_headers
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError

Source: TypeAlias = str | os.PathLike | pd.DataFrame

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: Source, options: ReadOptions, expected: Sequence[str] = (), skip: Sequence[str] = ()
) -> RawTable:
    """Read `source` without parsing its cells.

    `expected` column names identify the header row and the sheet. Columns in `skip` may be omitted
    from the result.
    """
    if isinstance(source, pd.DataFrame):
        check_size(*source.shape)
        return RawTable(source, _get_frame_headers(source, [*expected, *skip]))
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A table is a path, a URI, example:NAME or a DataFrame, not {type(source).__name__}."
        )
    if isinstance(source, str) and source.startswith(EXAMPLE_PREFIX):
        path, example = find_example(source)
        table = read_table(path, options, expected, skip)
        table.notes.insert(0, example.note)
        table.synthetic = example.synthetic
        return table
    location = StoragePath.from_uri(source)
    if not location.exists():
        raise InputError(f"There is no file {location}.")
    return location.call_with_retry("read", lambda: _read_file(location, options, expected, skip))


def _read_file(
    location: StoragePath, options: ReadOptions, expected: Sequence[str], skip: Sequence[str]
) -> RawTable:
    signature = b"PAR1"
    if not location.is_directory():
        with location.filesystem.open_input_file(location.path) as file:
            signature = file.read(4)
    if signature in WORKBOOK_SIGNATURES:
        from raysearch.data.readers.workbook import read_workbook

        return read_workbook(location, options, [*expected, *skip])
    if signature == b"PAR1":
        from raysearch.data.readers.columnar import read_parquet

        return read_parquet(location, skip, expected)
    if signature and location.name.lower().endswith((".xlsx", ".parquet")):
        raise InputError(f"{location} is damaged, or is not in the format that its name says.")
    return read_delimited(location, options, [*expected, *skip])


def _get_frame_headers(frame: pd.DataFrame, expected: Sequence[str]) -> list[str]:
    """Return the column names of `frame`, treating MultiIndex levels as header rows."""
    short_names, full_names = [], []
    for name in frame.columns:
        parts = [format_cell(part) for part in (name if isinstance(name, tuple) else [name])]
        labels = [part for part in parts if part and not part.startswith("Unnamed: ")] or parts[-1:]
        short_names.append(labels[-1])
        full_names.append(" ".join(dict.fromkeys(labels)))
    return choose_headers(short_names, full_names, expected, grouped=True)
