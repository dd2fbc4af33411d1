"""Detection of the title, header and units rows at the top of a spreadsheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysearch.data.names import make_name_key, normalize_text
from raysearch.data.parsing.cells import format_cell, is_missing_text, match_regex
from raysearch.data.parsing.numbers import MEASURE_PATTERN
from raysearch.data.parsing.unit_names import parse_unit
from raysearch.data.raw import format_rows
from raysearch.data.readers.headers import MergedRange, choose_headers, join_header_rows
from raysearch.errors import InputError

HEAD_ROWS = 100
MAX_EXTRA_HEADER_ROWS = 3
MAX_GROUP_ROWS = 2
# Numbers and dates, with any signs and units, but not names such as V-1 or '28 day strength'.
NUMBER_OR_DATE_PATTERN = (
    r"(?i)^[\s('+\-\x{2212}\p{Sc}]*(?:(?:usd|eur|gbp|cny|rmb|us\$)\s*)?[.,]?\p{Nd}"
    r"[\p{Nd}\p{P}\p{Z}\p{S}\seTZ年月日]*(?:\pL{1,3}[23²³]?)?\s*$"
)
UNIT_PATTERN = re.compile(rf"[(\[].*[)\]]|[%$€£¥°].{{0,6}}|{MEASURE_PATTERN.pattern}")
# A value such as $500, (300) or 1000, as opposed to a multiplier such as $'000.
AMOUNT_PATTERN = re.compile(r"\W*(?:[1-9]|0(?!00)).*")
YEAR_PATTERN = re.compile(r"(?:19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """The column headers, and the number of rows above the first record."""

    headers: list[str]
    skipped_row_count: int
    notes: list[str]
    units: Sequence[str] = ()  # by column, from a units row


class _Head(NamedTuple):
    """A file's first rows.

    `texts` has '' for a missing value. `is_number` and `is_text` are masks by cell, and
    `is_numeric` is a mask by column.
    """

    texts: np.ndarray
    is_number: np.ndarray
    is_text: np.ndarray
    is_numeric: np.ndarray


class _HeaderRow(NamedTuple):
    labels: np.ndarray
    units: np.ndarray
    replaces_headers: bool


def find_layout(
    head: Sequence[Sequence[object]],
    header: int | None,
    expected: Sequence[str],
    merged: Sequence[MergedRange] = (),
) -> Layout:
    """Detect the layout of `head`, a file's first rows.

    `header` is the 1-based header row, 0 for none, or None to detect it. Detection prefers the row
    that contains the most `expected` names.
    """
    width = max(map(len, head))
    grid = np.array(
        [[format_cell(cell) for cell in row] + [""] * (width - len(row)) for row in head],
        dtype=object,
    )
    texts = pa.array(grid.ravel(), pa.string())
    is_filled = ~(is_missing_text(texts) | match_regex(texts, r"^[-=_:+\s]*$")).reshape(grid.shape)
    is_number = match_regex(texts, NUMBER_OR_DATE_PATTERN).reshape(grid.shape)
    is_text = is_filled & ~is_number
    lower_half = slice(len(grid) // 2, None)
    is_numeric = is_number[lower_half].sum(axis=0) > is_text[lower_half].sum(axis=0)
    is_numeric |= is_number.sum(axis=0) > is_text.sum(axis=0)

    if header is not None and header > len(grid):
        raise InputError(f"--header is {header}, but the table has only {len(grid)} rows.")
    header_index = (
        _find_header_row(grid, is_filled, is_text, is_numeric, expected)
        if header is None
        else header - 1
    )
    if header_index < 0:
        is_wide = is_filled.sum(axis=1) > is_filled.sum(axis=1).max() / 2
        start = int(np.argmax(is_wide)) if header is None else 0
        note = f"Found no header, so the columns are named 'column 1' to 'column {width}'."
        return Layout([""] * width, start, [*_make_title_notes(is_filled, start), note])

    cells = _Head(np.where(is_filled, grid, ""), is_number, is_text, is_numeric)
    return _read_header(cells, grid[header_index], header_index, expected, merged)


def _read_header(
    head: _Head,
    headers: np.ndarray,
    header_index: int,
    expected: Sequence[str],
    merged: Sequence[MergedRange],
) -> Layout:
    """Read names and units from row `header_index` and the adjacent header rows."""
    top, start, notes = header_index, header_index + 1, []
    labels, units = head.texts.copy(), np.full(len(headers), "", dtype=object)
    while start < min(len(labels) - 1, header_index + 1 + MAX_EXTRA_HEADER_ROWS):
        if not any(labels[start]) and _is_units_row(head, start + 1):
            start += 1
        if (row := _split_continuation(head, header_index, start)) is None:
            break
        labels[start], units = row.labels, np.where(row.units != "", row.units, units)
        if row.replaces_headers:
            headers = np.where(row.labels != "", row.labels, headers)
        start += 1
        role = "continues the header" if any(row.labels) else "gives the columns' units"
        notes.append(f"Row {start} {role}, so it is not read as data.")
    if header_index and not any(units) and _is_units_row(head, header_index - 1):
        units = np.where(
            [_is_unit(cell) for cell in labels[header_index - 1]], labels[header_index - 1], ""
        )
    while top > max(header_index - MAX_GROUP_ROWS, 0) and _is_group_row(
        head, top - 1, header_index, merged
    ):
        top -= 1
        headers = np.where(headers == "", labels[top], headers)

    spans = [
        ((first_row - top, left), (last_row - top, right))
        for (first_row, left), (last_row, right) in merged
        if top <= first_row < start and left < len(headers)
    ]
    block = labels[top:start]
    label_rows = block[(block != "").any(axis=1)]
    if len(label_rows) > 1:
        upper, lowest = label_rows[:-1], label_rows[-1]
        repeated = (upper[:, 1:] == upper[:, :-1]) & (upper[:, 1:] != "")
        blank_below = (upper != "") & (lowest == "")
        grouped = bool(spans or repeated.any() or blank_below.any())
        full_names = join_header_rows(block, spans)
        chosen = np.array(choose_headers(list(headers), full_names, expected, grouped), object)
        top, headers = top if (chosen != headers).any() else header_index, chosen
    return Layout(
        list(headers), start, [*_make_title_notes(head.texts != "", top), *notes], list(units)
    )


def _split_continuation(head: _Head, header_index: int, index: int) -> _HeaderRow | None:
    """Split row `index` into labels and units. Return None if it is not part of the header."""
    row, above = head.texts[index], head.texts[header_index]
    is_filled = row != ""
    is_numeric = _find_numeric_columns(head, index)
    is_known_unit = np.array([_is_unit(cell) for cell in row])
    # A column shares its header with the column to its left if that header is merged or repeated.
    shares_header = (above == "") | (above == np.append("", above[:-1]))
    has_subheaders = (is_filled & shares_header & is_numeric).any()
    if (is_number := head.is_number[index] & ~is_known_unit).any() and not _is_units_row(
        head, index
    ):
        first_column = np.argmax(above != "")
        has_years = is_number.sum() > 1 and all(map(YEAR_PATTERN.fullmatch, row[is_number]))
        if not (has_subheaders and has_years and not is_filled[first_column]):
            return None
    if has_subheaders:
        in_group = is_filled & shares_header
        is_unit = is_known_unit & ~(in_group | np.append(in_group[1:], False))
        if is_known_unit[is_filled].all() and index > header_index + 1:
            is_unit = is_known_unit
        return _HeaderRow(np.where(is_unit, "", row), np.where(is_unit, row, ""), True)
    is_mostly_text = (is_filled & is_numeric).sum() > is_numeric.sum() / 2
    only_under_numbers = (
        is_filled.any() and not (is_filled & ~is_numeric).any() and not is_numeric.all()
    )
    blank = np.full(len(row), "", dtype=object)
    if (is_known_unit & is_numeric).any() or (only_under_numbers and not is_mostly_text):
        return _HeaderRow(blank, np.where(is_numeric, row, ""), False)
    return _HeaderRow(row, blank, False) if is_mostly_text else None


def _find_numeric_columns(head: _Head, index: int) -> np.ndarray:
    """Return a mask of the columns that are numeric overall or below row `index`."""
    body = slice(index + 1, None)
    return head.is_numeric | (head.is_number[body].sum(axis=0) > head.is_text[body].sum(axis=0))


def _is_units_row(head: _Head, index: int) -> bool:
    """Return whether row `index` has units, such as 'km' or '1000 USD', and no numbers."""
    cells = head.texts[index, _find_numeric_columns(head, index)]
    unit_count = sum(map(_is_unit, cells))
    has_value = any(re.fullmatch(r"[-+.,\d]+", cell) for cell in head.texts[index])
    return unit_count >= max(sum(map(bool, cells)) / 2, 1) and not has_value


def _is_group_row(
    head: _Head, index: int, header_index: int, merged: Sequence[MergedRange]
) -> bool:
    """Return whether row `index`, above row `header_index`, may label column groups."""
    columns = np.flatnonzero(head.texts[index] != "")
    if len(columns) != 1:
        return len(columns) > 1
    # A single label is a title if it starts above the first column.
    first_column = np.argmax((head.texts[index + 1 :] != "").any(axis=0))
    is_merged = any(first == (index, columns[0]) for first, _ in merged)
    is_centered = not is_merged and head.texts[header_index, columns[0]] == ""
    return bool(columns[0] > first_column and not is_centered)


def _is_unit(cell: str) -> bool:
    return bool(
        UNIT_PATTERN.fullmatch(normalize_text(cell)) or parse_unit(cell).dimension
    ) and not (AMOUNT_PATTERN.fullmatch(normalize_text(cell)))


def count_expected_names(row: Sequence[object], expected: Sequence[str]) -> int:
    """Count the `expected` names that occur in `row`."""
    keys = {make_name_key(name) for name in expected}
    return len(keys & {make_name_key(format_cell(cell)) for cell in row})


def _find_header_row(
    grid: np.ndarray,
    is_filled: np.ndarray,
    is_text: np.ndarray,
    is_numeric: np.ndarray,
    expected: Sequence[str],
) -> int:
    """Return the index of the header row, or -1 if there is none."""
    cell_counts = is_filled.sum(axis=1)
    is_wide = cell_counts > cell_counts.max() / 2
    is_record = is_wide & ((is_filled & ~is_text & is_numeric).sum(axis=1) > is_numeric.sum() / 2)
    # The header is above the third record: the first two may be titles such as 'Printed, 2024'.
    end = np.searchsorted(np.cumsum(is_record), 3 if len(is_numeric) > 3 else 10)
    candidates = []
    for index in np.flatnonzero(cell_counts[:end]):
        match_count = (
            count_expected_names(grid[index], expected)
            if is_wide[index] or cell_counts[index] > 1
            else 0
        )
        is_mostly_text = (is_text[index] & is_numeric).sum() >= is_numeric.sum() / 2
        has_labels = (
            is_text[index].any()
            and not is_record[:index].any()
            and (is_text[index] & is_numeric).any()
        )
        if match_count or (
            is_wide[index] and (is_mostly_text or (has_labels and is_text[index, 0]))
        ):
            names = {normalize_text(cell) for cell in grid[index, is_text[index]]}
            name_count = (
                sum(not UNIT_PATTERN.fullmatch(name) for name in names) if is_numeric.any() else 0
            )
            candidates.append((match_count, is_wide[index], name_count, -index))
    return -int(max(candidates)[-1]) if candidates else -1


def _make_title_notes(is_filled: np.ndarray, start: int) -> list[str]:
    """Return a note on the non-empty rows above row `start`, if there are any."""
    rows = np.flatnonzero(is_filled[:start].any(axis=1)) + 1
    return [f"Left out {format_rows(rows)}: titles above the table."] if len(rows) else []
