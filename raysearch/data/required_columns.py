"""Reading the columns that every training row needs: the target, the order and the weight."""

from typing import Literal

import numpy as np

from raysearch.data.features import format_unparsed_cells
from raysearch.data.names import quote_value
from raysearch.data.parsing.cells import FactorizedColumn, is_missing_text
from raysearch.data.parsing.columns import ColumnParser, ParsedColumn
from raysearch.data.raw import RawTable, format_rows
from raysearch.data.schema import ClassLabel
from raysearch.data.target_labels import encode_two_values, has_two_labels, read_labels
from raysearch.errors import InputError

TaskName = Literal["regression", "classification"]


class _TextColumnError(InputError):
    """A column holds text where numbers or dates are required."""


def read_target(
    parser: ColumnParser, name: str, task: TaskName | None
) -> tuple[np.ndarray, list[ClassLabel]]:
    """Return the numbers and no classes, or class indices and classes. Drop rows without one."""
    table = parser.table
    if task == "classification" or (task is None and has_two_labels(table, name)):
        return read_labels(table, name)
    note_count = len(table.notes)
    try:
        parsed = _parse_column(parser, name, "The target", allows_dates=False)
    except _TextColumnError:
        if task is not None:
            raise
        del table.notes[note_count:]
        return read_labels(table, name)
    y = _drop_missing_rows(table, name, parsed)
    return encode_two_values(y) if task is None else (y, [])


def read_order(parser: ColumnParser, name: str) -> np.ndarray:
    """Return the numbers or dates in column `name`, and drop the rows in which it is missing."""
    parsed = _parse_column(parser, name, "The order column", allows_dates=True)
    return _drop_missing_rows(parser.table, name, parsed)


def read_weights(parser: ColumnParser, name: str) -> np.ndarray:
    """Return the positive weights in column `name`, and drop the rows whose weight is 0."""
    table = parser.table
    weights = _parse_column(parser, name, "The weight column", allows_dates=False).values
    for is_invalid, problem in (
        (np.isnan(weights), "is empty or not a number"),
        (weights < 0, "is negative"),
    ):
        if is_invalid.any():
            raise InputError(
                f"The weight {name!r} {problem} in {format_rows(table.row_numbers[is_invalid])}. "
                "A weight must be a number, 0 or more."
            )
    if not weights.any():
        raise InputError(f"The weight {name!r} is 0 in every row.")
    table.drop_rows(weights == 0, f"the weight {name!r} is 0")
    return weights[weights > 0]


def _parse_column(parser: ColumnParser, name: str, role: str, allows_dates: bool) -> ParsedColumn:
    table, parsed = parser.table, parser.infer_column(name)
    if isinstance(parsed, FactorizedColumn):
        is_present = ~is_missing_text(parsed.texts)
        if not is_present.any():
            raise InputError(f"{role} {name!r} is empty.")
        try:
            cells, parsed = parsed, parser.parse_numbers(name)
        except InputError as error:  # such as 1st and 2nd, read as different units
            raise _TextColumnError(str(error)) from None
        if len(parsed.unparsed_text) >= np.count_nonzero(~np.isnan(parsed.values)) or parsed.unit:
            row_index, text = cells.find_first(is_present)
            if len(parsed.unparsed_text):
                row_index, text = parsed.unparsed_text.index[0], parsed.unparsed_text.iloc[0]
            raise _TextColumnError(
                f"{role} must hold numbers{' or dates' * allows_dates}, "
                f"but {table.format_cell_location(name, row_index)} holds {quote_value(text)}."
            )
    if parsed.kind == "date" and not allows_dates:
        raise InputError(f"{role} must hold numbers, but {name!r} holds dates.")
    return parsed


def _drop_missing_rows(table: RawTable, name: str, parsed: ParsedColumn) -> np.ndarray:
    is_missing, is_unparsed = np.isnan(parsed.values), np.zeros(len(table), dtype=bool)
    if len(parsed.unparsed_text):
        is_unparsed[parsed.unparsed_text.index] = True
        table.notes.append(
            f"Left out {format_unparsed_cells(table, parsed)}: {name!r} is not a {parsed.kind}."
        )
        table.row_indices = table.row_indices[~is_unparsed]
    table.drop_rows(is_missing[~is_unparsed], f"{name!r} is empty")
    return parsed.values[~is_missing]
