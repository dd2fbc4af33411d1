"""Reader for Excel workbooks (xlsx and xls)."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from xml.etree.ElementTree import ParseError

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from raysearch.data.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, check_size
from raysearch.data.names import make_name_key
from raysearch.data.options import ReadOptions
from raysearch.data.raw import RawTable
from raysearch.data.readers.formatting import RECALCULATE_HINT, apply_markup
from raysearch.data.readers.layout import HEAD_ROWS, Layout, count_expected_names, find_layout
from raysearch.data.readers.markup import BLOCK_BYTES, SheetMarkup, parse_column_number, read_markup
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, format_names, make_unknown_name_error

FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d+)["'][^<>]*(?<!/)>""")
READ_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ParseError,
    KeyError,
)


def read_workbook(location: StoragePath, options: ReadOptions, expected: Sequence[str]) -> RawTable:
    """Read one sheet, keeping the native types of numbers and dates."""
    data = location.read_bytes()
    try:
        if data.startswith(b"PK"):
            _check_expansion(location, data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet, notes = _choose_sheet(location, workbook, options.sheet, expected)
        check_size(sheet.height, sheet.width)
        grid = sheet.to_python(skip_empty_area=False, empty_as_none=True)
        markup = read_markup(data, sheet.name) if data.startswith(b"PK") else SheetMarkup()
    except READ_ERRORS as error:
        raise InputError(f"{location} is damaged, locked or not a workbook: {error}.") from None

    _clear_uncalculated(grid, markup)
    blank_row_count = sheet.start[0] if sheet.start else 0
    head = grid[: blank_row_count + HEAD_ROWS + (options.header or 0)]
    layout = find_layout(head, options.header, expected, sheet.merged_cell_ranges)
    notes += layout.notes
    _check_formula_rows(grid, layout, markup)
    merged = [
        (top, min(bottom, len(grid) - 1), left)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges
        if layout.skipped_row_count <= top < min(bottom, len(grid)) and left < len(grid[0])
    ]
    for top, bottom, left in merged:
        for row in grid[top + 1 : bottom + 1]:
            row[left] = grid[top][left]
    if merged:
        notes.append("A cell merged across rows gives its value to each of them.")
    frame = pd.DataFrame(
        grid[layout.skipped_row_count :], columns=range(len(layout.headers)), dtype=object
    )
    for column_index in frame:
        if pd.api.types.infer_dtype(frame[column_index]) in (
            "floating",
            "integer",
            "mixed-integer-float",
        ):
            frame[column_index] = frame[column_index].astype(float)
    table = RawTable(
        frame,
        layout.headers,
        layout.skipped_row_count + 1,
        notes,
        default_decimal=None,
        is_spreadsheet_layout=True,
        units_row=layout.units,
    )
    apply_markup(table, markup)
    return table


def _clear_uncalculated(grid: list[list], markup: SheetMarkup) -> None:
    """Set the cells of `grid` whose cached value is only a placeholder to None."""
    for row_index, column_index in markup.uncalculated + markup.uncalculated_totals:
        if row_index < len(grid) and column_index < len(grid[0]):
            grid[row_index][column_index] = None


def _check_formula_rows(grid: list[list], layout: Layout, markup: SheetMarkup) -> None:
    """Raise InputError if a header or a whole row consists of uncalculated formulas."""
    for row_index, column_index in markup.uncalculated:
        row = grid[row_index] if row_index < len(grid) else []
        in_header = row_index == layout.skipped_row_count - 1 and not any(
            layout.headers[column_index:][:1]
        )
        if in_header or (
            row_index >= layout.skipped_row_count and all(cell is None for cell in row)
        ):
            raise InputError(
                f"Row {row_index + 1} has formulas with no saved value. {RECALCULATE_HINT}"
            )


def _check_expansion(location: StoragePath, data: bytes) -> None:
    """Raise InputError if the xlsx file `data` would exceed a size limit when loaded.

    python-calamine allocates a sheet's bounding rectangle, and copies a shared string into each
    cell that references it.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
            raise InputError(f"{location} is not an xlsx workbook. Save the table as xlsx or CSV.")
        _check_expanded_size(location, sum(member.file_size for member in archive.infolist()))
        max_string_length, reference_count = 0, 0
        for member in archive.infolist():
            row_count, column_count, block = 0, 0, b""
            with archive.open(member) as stream:
                while chunk := stream.read(BLOCK_BYTES):
                    block = block[-1000:] + chunk
                    reference_count += chunk.count(b't="s"')
                    if member.filename.lower().endswith("sharedstrings.xml"):
                        max_string_length = max(
                            max_string_length, *map(len, block.split(b"si>")[1:]), 0
                        )
                    elif references := FILLED_CELL.findall(block):
                        letters, numbers = map(set, zip(*references, strict=True))
                        row_count = max(row_count, *map(int, numbers))
                        column_count = max(column_count, *map(parse_column_number, letters))
                    if row_count * column_count > MAX_SHEET_CELLS:
                        raise InputError(
                            f"A sheet of {location} reaches row {row_count:,} and column "
                            f"{column_count:,}; the limit is {MAX_SHEET_CELLS:,} cells. "
                            "Delete any stray cells, or save the table as CSV or Parquet."
                        )
        _check_expanded_size(location, max_string_length * reference_count)


def _check_expanded_size(location: StoragePath, size: int) -> None:
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{location} may expand to {size:,} bytes; the limit is {MAX_WORKBOOK_BYTES:,}. "
            "Save the table as CSV or Parquet."
        )


def _choose_sheet(
    location: StoragePath,
    workbook: CalamineWorkbook,
    requested: str | None,
    expected: Sequence[str],
) -> tuple[CalamineSheet, list[str]]:
    """Return sheet `requested`, or else the first with the most `expected` names, and notes."""
    sheets = [entry for entry in workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    if requested is not None:
        names_by_key = {str(number): entry.name for number, entry in enumerate(sheets, start=1)}
        names_by_key |= {make_name_key(entry.name): entry.name for entry in sheets}
        if make_name_key(requested) not in names_by_key:
            raise make_unknown_name_error("sheet", requested, [entry.name for entry in sheets])
        names = [names_by_key[make_name_key(requested)]]
    else:
        names = [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
    best, best_rank, nonempty_names = None, (-1, False), []
    for name in names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        if sheet.height:
            nonempty_names.append(name)
            head = sheet.to_python(nrows=HEAD_ROWS) if len(names) > 1 else []
            match_count = max((count_expected_names(row, expected) for row in head), default=0)
            if (rank := (match_count, sheet.width > 1 and sheet.height > 1)) > best_rank:
                best, best_rank = sheet, rank
    if best is None:
        subject = location if requested is None else f"Sheet {names[0]!r}"
        raise InputError(f"{subject} is empty. If it holds formulas, recalculate and save it.")
    nonempty_names.remove(best.name)
    note = (
        f"Read the sheet {best.name!r}; --sheet chooses another ({format_names(nonempty_names)})."
    )
    return best, [note] if nonempty_names else []
