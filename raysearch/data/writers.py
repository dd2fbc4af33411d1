"""CSV, xlsx and Parquet writers that prevent formula injection."""

import codecs
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysearch.data.names import deduplicate_names
from raysearch.data.parsing.cells import (
    FactorizedColumn,
    format_cell,
    is_numeric_column,
    match_regex,
)
from raysearch.data.storage_path import StoragePath
from raysearch.data.xlsx_writer import SheetAnnotations, write_xlsx
from raysearch.errors import InputError

FORMULA_PATTERN = "^[\\s\\pZ]*[=+\\-@\uff1d\uff0b\uff0d\uff20]|^[\t\r]"
SIGNED_NUMBER_PATTERN = r"^ *[-+]([$€£¥]?[\d.,' ]*\d([eE][-+]?\d+)? ?[%$€£¥]?)? *$"
CSV_BATCH_CELLS = 1_000_000


def write_table(
    frame: pd.DataFrame, destination: str | os.PathLike, annotations: SheetAnnotations | None = None
) -> None:
    """Write `frame`, without its index, in the format of `destination`'s extension."""
    location = StoragePath.from_uri(destination)
    writers: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
        ".csv": _write_csv,
        ".xlsx": partial(write_xlsx, annotations=annotations or SheetAnnotations()),
        ".parquet": _write_parquet,
    }
    extension = os.path.splitext(location.name)[1].lower()
    if extension not in writers:
        raise InputError(f"Cannot write {location}: its name must end in .csv, .xlsx or .parquet.")
    location.write_stream(partial(writers[extension], frame))


def format_csv(frame: pd.DataFrame) -> str:
    """Format `frame` as CSV. Text that would evaluate as a formula gets an apostrophe prefix."""
    return "".join(iterate_csv_batches(frame))


def iterate_csv_batches(frame: pd.DataFrame) -> Iterator[str]:
    """Yield `format_csv(frame)` in parts of at most CSV_BATCH_CELLS cells."""
    header = _format_csv_fields(pd.Series(list(frame.columns), dtype=object))
    yield ",".join(header.to_pylist()) + "\n"
    size = max(CSV_BATCH_CELLS // max(frame.shape[1], 1), 1)
    for start in range(0, len(frame), size):
        fields = [
            _format_csv_fields(cells) for _, cells in frame.iloc[start : start + size].items()
        ]
        yield "\n".join([*pc.binary_join_element_wise(*fields, ",").to_pylist(), ""])


def _format_csv_fields(column: pd.Series) -> pa.Array:
    """Format `column` as CSV fields. Arrow formats numbers much faster than pandas."""
    if is_numeric_column(column):
        return pc.fill_null(pa.array(column, from_pandas=True).cast(pa.string()), "")
    cells = FactorizedColumn.from_series(column)
    texts = cells.texts
    is_formula = match_regex(texts, FORMULA_PATTERN) & ~match_regex(texts, SIGNED_NUMBER_PATTERN)
    texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(match_regex(texts, r'[",;\t\r\n]'), quoted, texts).take(cells.codes)


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    file.write(codecs.BOM_UTF8)  # Excel detects UTF-8 by it
    file.writelines(text.encode() for text in iterate_csv_batches(frame))


def _write_parquet(frame: pd.DataFrame, file: BinaryIO) -> None:
    frame = frame.set_axis(deduplicate_names(map(str, frame.columns))[0], axis=1)
    for name, column in frame.items():
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            frame[name] = column.map(format_cell, na_action="ignore")
    # Given an open file, pandas would pass its name to pyarrow.
    frame.to_parquet(pa.PythonFile(file, mode="w"), index=False)
