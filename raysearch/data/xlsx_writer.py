"""Write a table as a formatted xlsx workbook. Text is never written as a formula or a link."""

import datetime
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import pandas as pd

from raysearch.data.parsing.cells import format_cell, is_number
from raysearch.data.sheet_layout import MAX_WIDTH, plan_column_layouts, plan_row_heights
from raysearch.errors import InputError

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_575, 16_384
HEADER_FORMAT = {"bold": True, "bg_color": "#E8ECF1", "bottom": 1}
TOTAL_FORMAT = {"bold": True, "top": 1}
DATE_FORMAT = {"num_format": "yyyy-mm-dd", "valign": "top"}
PAGE_WIDTH = 230  # characters: more on one landscape page would print too small to read
NOTES_WIDTH = 100


@dataclass(frozen=True)
class SheetAnnotations:
    """What a workbook shows beyond the cells of its table."""

    amount_columns: Sequence[str] = ()  # in one unit, so they share a number format
    has_total_row: bool = False
    notes: Sequence[tuple[str, str]] = ()  # subject and text, on a second sheet


def write_xlsx(frame: pd.DataFrame, file: BinaryIO, annotations: SheetAnnotations) -> None:
    import xlsxwriter

    if len(frame) > MAX_SHEET_ROWS or frame.shape[1] > MAX_SHEET_COLUMNS:
        raise InputError(
            f"{len(frame):,} rows of {frame.shape[1]:,} columns do not fit a sheet. "
            "Write .csv or .parquet."
        )
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, "remove_timezone": True}) as workbook:
        _write_sheet(workbook, "Results", frame, annotations, MAX_WIDTH)
        if annotations.notes:
            notes = pd.DataFrame(annotations.notes, columns=["Subject", "Note"])
            _write_sheet(workbook, "Notes", notes, SheetAnnotations(), NOTES_WIDTH)
    file.write(output.getbuffer())


def _write_sheet(
    workbook: Any, title: str, frame: pd.DataFrame, annotations: SheetAnnotations, max_width: int
) -> None:
    sheet, date_format = workbook.add_worksheet(title), workbook.add_format(DATE_FORMAT)
    layouts = plan_column_layouts(frame, annotations.amount_columns, max_width)
    sheet.freeze_panes(1, 1)
    sheet.set_landscape()
    sheet.repeat_rows(0)
    sheet.repeat_columns(0)
    sheet.fit_to_pages(math.ceil(sum(layout.width for layout in layouts) / PAGE_WIDTH), 0)
    for row_index, height in plan_row_heights(frame, layouts).items():
        sheet.set_row(row_index + 1, height)
    total_index = len(frame) if annotations.has_total_row else None
    for column_index, (name, column) in enumerate(frame.items()):
        width, properties = layouts[column_index]
        sheet.set_column(column_index, column_index, width, workbook.add_format(properties))
        alignment = {"align": "right"} if "num_format" in properties else {"indent": 1}
        header_format = workbook.add_format(HEADER_FORMAT | alignment)
        sheet.write_string(0, column_index, _escape_rich_text(str(name)), header_format)
        # Use the typed methods: `write` converts strings to formulas and hyperlinks.
        for row_index, (cell, is_missing) in enumerate(
            zip(column, column.isna(), strict=True), start=1
        ):
            style = None
            if row_index == total_index:
                style = workbook.add_format(properties | TOTAL_FORMAT)
                sheet.write_blank(row_index, column_index, None, style)
            if is_missing:
                continue
            if isinstance(cell, bool):
                sheet.write_boolean(row_index, column_index, cell)
            elif is_number(cell) and math.isfinite(cell) and not _is_long_integer(cell):
                sheet.write_number(row_index, column_index, cell, style)
            elif isinstance(cell, datetime.date):
                sheet.write_datetime(row_index, column_index, cell, date_format)
            elif text := format_cell(cell):
                sheet.write_string(row_index, column_index, _escape_rich_text(text), style)


def _is_long_integer(cell: object) -> bool:
    """Return whether `cell` is an integer beyond a spreadsheet's 15 significant digits."""
    return isinstance(cell, int) and abs(cell) >= 10**15


def _escape_rich_text(text: str) -> str:
    """Append a space to `text` in <r> tags, which XlsxWriter would write as unescaped XML."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
