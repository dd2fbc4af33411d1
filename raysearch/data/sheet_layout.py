"""The number formats, column widths and row heights of a written sheet."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.cells import cell_len

from raysearch.data.parsing.cells import format_cell, is_numeric_column

MIN_WIDTH, MAX_WIDTH, PADDING = 9, 50, 4
LINE_HEIGHT, MAX_ROW_HEIGHT = 15, 409  # points
LINE_FILL_FRACTION = 0.9  # lines break between words
SAMPLE_ROWS = 1000
SIGNIFICANT_DIGITS, MAX_GIVEN_DECIMALS, MAX_DECIMALS = 4, 4, 8
MAX_YEAR = 2200


class ColumnLayout(NamedTuple):
    width: int
    properties: dict[str, Any]  # of an XlsxWriter format


def plan_column_layouts(
    frame: pd.DataFrame, amount_columns: Sequence[str], max_width: int
) -> list[ColumnLayout]:
    """Formats only change the display. `amount_columns` share one number format."""
    amounts = frame[list(amount_columns)].to_numpy(float, na_value=np.nan)
    amount_format = _select_number_format(amounts[np.isfinite(amounts)])
    layouts = []
    for name, column in frame.items():
        properties: dict[str, Any] = {"valign": "top"}
        if name in amount_columns:
            properties["num_format"], length = amount_format
        elif is_numeric_column(column):
            values = column.to_numpy(float, na_value=np.nan)
            properties["num_format"], length = _select_number_format(values[np.isfinite(values)])
        else:
            length = max(map(_measure_text, column.dropna()[:SAMPLE_ROWS]), default=0)
            # The indent separates text from a right-aligned number in the previous column.
            properties |= {"align": "left", "indent": 1, "text_wrap": length + PADDING > max_width}
        width = max(length + PADDING, _measure_text(name) + PADDING, MIN_WIDTH)
        layouts.append(ColumnLayout(min(width, max_width), properties))
    return layouts


def plan_row_heights(frame: pd.DataFrame, layouts: Sequence[ColumnLayout]) -> dict[int, int]:
    """Return the height in points of each row with wrapped text. Not every viewer fits them."""
    line_counts = np.ones(len(frame), int)
    for (_, column), (width, properties) in zip(frame.items(), layouts, strict=True):
        if properties.get("text_wrap"):
            lengths = np.array([_measure_text(cell) for cell in column])
            counts = np.ceil(lengths / ((width - PADDING) * LINE_FILL_FRACTION)).astype(int)
            line_counts = np.maximum(line_counts, counts)
    heights = np.minimum(line_counts * LINE_HEIGHT, MAX_ROW_HEIGHT)
    return {row: int(heights[row]) for row in np.flatnonzero(line_counts > 1).tolist()}


def _measure_text(cell: object) -> int:
    """Return the width of `cell` in Latin characters."""
    text = cell if isinstance(cell, str) else format_cell(cell)
    return len(text) if text.isascii() else cell_len(text)


def _select_number_format(values: np.ndarray) -> tuple[str, int]:
    """Return a format, and the length of the longest value in it."""
    if not values.any():
        return "General", 1
    largest, typical = np.abs(values).max(), np.median(np.abs(values[values != 0]))
    decimals = max(SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(typical)), 0)
    if decimals > MAX_DECIMALS or largest >= 1e15:
        return "0.000E+00", 10
    # Values that were typed with a few decimals are shown with exactly those.
    exact = (n for n in range(MAX_GIVEN_DECIMALS + 1) if (values.round(n) == values).all())
    decimals = next(exact, decimals)
    grouping = "#,##" * bool(largest > MAX_YEAR)
    return f"{grouping}0{'.' * bool(decimals)}{'0' * decimals}", len(f"{-largest:,.{decimals}f}")
