"""Applies a sheet's markup to the `RawTable` read from that sheet."""

import numpy as np
import pandas as pd

from raysearch.data.parsing.cells import FactorizedColumn, is_number, is_numeric_column
from raysearch.data.parsing.numbers import read_numbers
from raysearch.data.parsing.unit_names import FRACTION, parse_unit
from raysearch.data.raw import RawTable, format_rows
from raysearch.data.readers.markup import SheetMarkup
from raysearch.errors import format_names

RECALCULATE_HINT = "Open the workbook in Excel or LibreOffice, recalculate it and save it."


def apply_markup(table: RawTable, markup: SheetMarkup) -> None:
    """Record format units and uncalculated formulas in `table`, and add notes on hidden cells."""
    offset, row_count = table.first_row - 1, len(table.frame)
    for (column_index, unit), rows in markup.unit_rows.items():
        indices = np.array(rows) - offset
        indices = indices[(indices >= 0) & (indices < row_count)]
        if column_index < len(table.names) and len(indices):
            name = table.names[column_index]
            table.cell_units.setdefault(name, np.full(row_count, "", dtype=object))[indices] = unit
    for name in table.cell_units:
        _merge_text_units(table, name)

    uncalculated_rows: dict[str, list[int]] = {}
    for row, column_index in markup.uncalculated:
        if row >= offset and column_index < len(table.names):
            uncalculated_rows.setdefault(table.names[column_index], []).append(row + 1)
    for name, rows in uncalculated_rows.items():
        table.column_errors[name] = (
            f"Column {name!r} has formulas with no saved value in "
            f"{format_rows(rows)}. {RECALCULATE_HINT}"
        )
    _add_hidden_notes(table, markup)


def _merge_text_units(table: RawTable, name: str) -> None:
    """Set the units of column `name`'s text cells, and convert its percentages to fractions."""
    column, units = table.frame[name], table.cell_units[name]
    is_native = np.ones(len(column), dtype=bool)
    if is_numeric_column(column):
        values = column.to_numpy(dtype=float)
    else:
        cells = FactorizedColumn.from_series(column)
        is_native = column.map(is_number).to_numpy(dtype=bool)
        parsed = read_numbers(cells.texts)
        values = np.where(is_native, cells.native_values[cells.codes], parsed.values[cells.codes])
        units[~is_native] = ""
        if units.any():
            # Other suffixes, such as the M of 5M among dollars, are left to the cell parser.
            dimensions = {parse_unit(unit).dimension for unit in set(units)} - {""}
            symbols = [
                unit.symbol if unit.dimension in dimensions else ""
                for unit in map(parse_unit, parsed.units)
            ]
            units[~is_native] = np.array(symbols, dtype=object)[cells.codes[~is_native]]
    units[np.isnan(values)] = ""
    is_fraction = units == FRACTION
    if is_fraction.any():
        # An unformatted 46 in a column with 81% means 46%, as it does in a CSV export.
        limit = 2 * np.abs(values[is_fraction]).max() + 1
        is_percentage = (units == "%") | ((units == "") & (np.abs(values) > limit))
        if is_percentage.any():
            converted = pd.Series(np.where(is_percentage, (values / 100).round(14), column))
            table.frame[name] = converted.infer_objects()
            units[is_percentage] = FRACTION


def _add_hidden_notes(table: RawTable, markup: SheetMarkup) -> None:
    """Note the hidden rows and columns. They are read, because a filter may be temporary."""
    indices = np.array(markup.hidden_rows, dtype=int) - (table.first_row - 1)
    indices = indices[(indices >= 0) & (indices < len(table.frame))]
    indices = indices[table.frame.take(indices).notna().any(axis=1)]
    if len(indices):
        table.notes.append(
            f"Read the hidden or filtered {format_rows(indices + table.first_row)} "
            "like the visible rows. Delete a row to leave it out."
        )
    names = [
        name
        for span in markup.hidden_columns
        for name in table.names[span.start : span.stop]
        if table.frame[name].notna().any()
    ]
    if names:
        table.notes.append(
            f"Read the hidden column{'s' * (len(names) > 1)} "
            f"{format_names(map(repr, names))} like the "
            "visible columns."
        )
