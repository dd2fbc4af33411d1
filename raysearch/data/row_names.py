"""The names of a table's rows, from `--id` or from an identifier column."""

import re
from collections.abc import Sequence

import numpy as np

from raysearch.data.identifiers import IDENTIFIER_NAME
from raysearch.data.names import split_words
from raysearch.data.parsing.cells import FactorizedColumn, is_missing_text
from raysearch.data.raw import RawTable

MAX_NAMED_ROWS, MAX_NAME_LENGTH = 100_000, 80
TITLE_NAME = re.compile(r"(?:.* )?(?:name|title)|project|scheme|.*名称")
NUMBER = re.compile(r"[\d.]+")


def read_row_names(table: RawTable, id_column: str | None, unused: Sequence[str]) -> list[str]:
    """Return a name per row, "" where it is missing, or no names at all.

    Without `id_column`, they come from the best identifier among the `unused` columns.
    """
    if len(table) > MAX_NAMED_ROWS:
        if id_column is not None:
            table.notes.append(f"Above {MAX_NAMED_ROWS:,} rows, --id names no rows.")
        return []
    if id_column is not None:
        return _read_names(table, id_column)
    for column in sorted(unused, key=_rank_header):
        names = _read_names(table, column)
        if len(set(names)) > 0.6 * len(names):
            return names
    return []


def _rank_header(column: str) -> tuple[bool, bool]:
    words = split_words(column)
    return not TITLE_NAME.fullmatch(words), not IDENTIFIER_NAME.fullmatch(words)


def _read_names(table: RawTable, column: str) -> list[str]:
    """A bare number gets its column's name as a prefix, to tell it from a row number."""
    cells = FactorizedColumn.from_series(table.get_column(column))
    texts = [" ".join(text.split())[:MAX_NAME_LENGTH] for text in cells.texts.to_pylist()]
    names = [f"{column} {text}" if NUMBER.fullmatch(text) else text for text in texts]
    return np.where(is_missing_text(cells.texts), "", np.array(names, object))[cells.codes].tolist()
