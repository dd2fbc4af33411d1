"""Limits on the size of a table."""

from raysearch.errors import InputError

MIN_ROWS = 8
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 600_000_000
MAX_CATEGORIES = 10_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_SHEET_CELLS = 20_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
# Tree models use float32, which overflows near 3e38.
MAX_NUMBER = 1e30


def check_size(row_count: int, column_count: int) -> None:
    """Raise InputError if `row_count` or `column_count`, which may be partial, exceeds a limit."""
    for count, limit, label in (
        (column_count, MAX_COLUMNS, "columns"),
        (row_count, MAX_ROWS, "rows"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"The table has at least {count:,} {label}; the limit is {limit:,}.")
