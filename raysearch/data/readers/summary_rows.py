"""Removal of rows that are not records: empty rows, totals, statistics and footnotes."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysearch.data.names import normalize_label, normalize_text
from raysearch.data.parsing.cells import (
    FactorizedColumn,
    find_missing,
    format_cell,
    is_numeric_column,
    is_string_column,
    match_regex,
)
from raysearch.data.parsing.columns import parse_numbers_leniently
from raysearch.data.parsing.numbers import AMBIGUOUS_SEPARATOR_PATTERN, parse_plain_numbers
from raysearch.data.raw import RawTable
from raysearch.data.readers.subtotals import ROUNDING_TOLERANCE, find_subtotals

TOTAL_WORDS = (
    "(?:grand |sub-? ?)?(?:totals?|totale|totaal|sum|summe)|gesamt|итого|[合总總小共] *[计計]|汇总"
)
STATISTIC_WORDS = (
    r"average|avg\.?|mean|median|std\.?(?: ?dev)?|stdev|min(?:imum)?|max(?:imum)?|count|n"
    r"|quartile \d|平均值?|均值|最[大小]值"
)
TOTAL_PATTERN = re.compile(rf"(?:{TOTAL_WORDS}) ?:?(?: ?\(.*\))?")
SUMMARY_PATTERN = re.compile(
    rf"(?:{TOTAL_WORDS}|{STATISTIC_WORDS})(?:\W.*)?|.* (?:{TOTAL_WORDS}):?"
)
SUBTOTAL_PATTERN = rf"(?:^|\s)(?:{TOTAL_WORDS})(?:$|[\s:])|[合小][计計]"
FOOTNOTE_PATTERN = re.compile(r"#|\*|(?:notes?|sources?|注|备注|说明|数据来源) ?:")
AMOUNT_PATTERN = re.compile(r"\W*(?:[A-Za-z]{1,3}\W+)?\d")
MAX_FOOTER_ROWS = 30
MAX_ROWS_SEARCHED = 50_000  # larger tables are program output, without subtotals
SAMPLE_SIZE = 200
MAX_COLUMNS_SEARCHED = 30
MIN_SUMMED_ROWS = 6


def drop_summary_rows(table: RawTable) -> None:
    """Drop empty rows, subtotals and footer rows from `table`, with a note for each kind."""
    if table.cleaned:
        return
    table.drop_rows(_find_empty_rows(table), "empty")
    if len(table) < 2:
        return
    if len(table) <= MAX_ROWS_SEARCHED:
        table.drop_rows(_find_total_rows(table), "totals of other rows")
    table.drop_rows(_find_footer_rows(table), "totals, statistics or notes under the table")


def _find_empty_rows(table: RawTable) -> np.ndarray:
    candidates = np.arange(len(table))
    for name in table.names:
        if len(candidates):
            subset = None if len(candidates) == len(table) else candidates
            candidates = candidates[find_missing(table.get_column(name, subset))]
    is_empty = np.zeros(len(table), dtype=bool)
    is_empty[candidates] = True
    return is_empty


def _find_total_rows(table: RawTable) -> np.ndarray:
    """Return a mask of the rows that sum other rows."""
    labelled = np.zeros(len(table), dtype=bool)
    for name in table.names:
        column = table.get_column(name)
        if is_string_column(column) and parse_plain_numbers(pa.array(column)) is not None:
            continue
        if not is_numeric_column(column):
            cells = FactorizedColumn.from_series(column)
            labelled |= match_regex(pc.utf8_lower(cells.texts), SUBTOTAL_PATTERN)[cells.codes]
    return _find_labelled_totals(table, labelled) | _find_arithmetic_totals(table, labelled)


def _find_arithmetic_totals(table: RawTable, labelled: np.ndarray) -> np.ndarray:
    half = MAX_COLUMNS_SEARCHED // 2
    columns = [table.get_column(name) for name in table.names[:half] + table.names[half:][-half:]]
    parsed_columns = [values for values in map(_read_numeric_column, columns) if values is not None]
    is_total = np.zeros(len(table), dtype=bool)
    if parsed_columns:
        point, comma = np.stack(parsed_columns, axis=2)
        blanks = np.column_stack([find_missing(column) for column in columns])
        for numbers in [point] if np.array_equal(point, comma, equal_nan=True) else [point, comma]:
            is_total |= find_subtotals(numbers, blanks, labelled, columns)
    return is_total


def _read_numeric_column(column: pd.Series) -> np.ndarray | None:
    """Return the values of `column` under both decimal marks, or None if it is mostly text."""
    if (
        is_string_column(column)
        and (values := parse_plain_numbers(texts := pa.array(column))) is not None
    ):
        if not match_regex(texts[:SAMPLE_SIZE], AMBIGUOUS_SEPARATOR_PATTERN).any():
            return parse_numbers_leniently(pd.Series(values))
    elif not is_numeric_column(column):
        sample = [format_cell(cell) for cell in column.iloc[:: len(column) // SAMPLE_SIZE + 1]]
        amount_count = sum(bool(AMOUNT_PATTERN.match(text)) for text in sample)
        if column.dtype.kind == "M" or amount_count <= sum(map(bool, sample)) / 2:
            return None
    return parse_numbers_leniently(column)


def _find_labelled_totals(table: RawTable, labelled: np.ndarray) -> np.ndarray:
    """Return a mask of the `labelled` rows that sum their section or all unlabelled rows."""
    is_total = np.zeros(len(table), dtype=bool)
    if labelled.any():
        numbers, start = _parse_all_numbers(table), 0
        grand_total = np.nansum(numbers[:, ~labelled], axis=1)
        for row in np.flatnonzero(labelled).tolist():
            sums = [np.nansum(numbers[:, start:row], axis=1)] if row - start > 1 else []
            if (~labelled).sum() > 1:
                sums.append(grand_total)
            if any(_compute_match_fraction(numbers[:, row], expected) >= 0.5 for expected in sums):
                is_total[row], start = True, row + 1
    return is_total


def _find_footer_rows(table: RawTable) -> np.ndarray:
    """Return a mask of the summary and footnote rows at the end of `table`."""
    tail = table.frame.take(table.row_indices[-SAMPLE_SIZE:]).to_numpy(dtype=object)
    is_footer = np.zeros(len(table), dtype=bool)
    for offset in range(1, min(len(tail), MAX_FOOTER_ROWS)):
        row, above = tail[-offset], tail[:-offset]
        texts = {
            column_index: normalize_text(format_cell(cell)) for column_index, cell in enumerate(row)
        }
        filled = {
            column_index: text
            for column_index, text in texts.items()
            if normalize_label(text) is not None
        }
        if len(filled) <= 1 < len(row):
            # A row with one cell may be an incomplete record, with a total above it: continue.
            is_footer[-offset] = all(map(FOOTNOTE_PATTERN.match, filled.values()))
        elif _is_summary(table, len(table) - offset, filled, above):
            is_footer[-offset] = True
        else:
            break
    return is_footer


def _is_summary(table: RawTable, row_index: int, filled: dict[int, str], above: np.ndarray) -> bool:
    is_sparse = any(
        np.mean([normalize_label(format_cell(cell)) is not None for cell in above[:, column_index]])
        > 0.7
        for column_index in range(above.shape[1])
        if column_index not in filled
    )
    for column_index, text in filled.items():
        if SUMMARY_PATTERN.fullmatch(text):
            others = [normalize_text(format_cell(cell)) for cell in above[:, column_index]]
            if text in others:  # a category, such as a finish that is 'average'
                continue
            is_numeric = np.mean([bool(re.match(r"-?[\d.,]+$", other)) for other in others]) > 0.5
            is_unique = len(set(others)) == len(others)
            if (
                (is_sparse and (is_numeric or len(filled) <= above.shape[1] / 2))
                or (TOTAL_PATTERN.fullmatch(text) and (is_sparse or is_numeric or is_unique))
                or (row_index > 1 and _is_aggregate(table, row_index, means=True))
            ):
                return True
    # Without a label, a few round numbers could match by chance.
    has_enough_rows = row_index >= (2 if is_sparse else MIN_SUMMED_ROWS)
    return (
        has_enough_rows
        and _is_total_candidate(table, row_index)
        and _is_aggregate(table, row_index, means=False)
    )


def _is_total_candidate(table: RawTable, row_index: int) -> bool:
    """Return whether row `row_index` is at least the sum of the 9 rows above: a fast pre-check."""
    tail = table.frame.iloc[:, -20:].take(table.row_indices[max(row_index - 9, 0) : row_index + 1])
    cells = pd.Series(tail.to_numpy(dtype=object).ravel(), dtype=object).infer_objects()
    values = np.nan_to_num(np.abs(parse_numbers_leniently(cells))).reshape(2, *tail.shape)
    larger = (values[:, -1] >= (1 - ROUNDING_TOLERANCE) * values[:, :-1].sum(axis=1)) & (
        values[:, -1] > 0
    )
    return bool((larger.sum(axis=1) > (values[:, -1] > 0).sum(axis=1) / 2).any())


def _is_aggregate(table: RawTable, row_index: int, *, means: bool) -> bool:
    """Return whether row `row_index` is the sum, or with `means` the mean, of the rows above."""
    numbers = _parse_all_numbers(table)
    row, above = numbers[:, row_index], numbers[:, :row_index]
    sums = np.nansum(above, axis=1)
    if means:
        averages = sums / np.maximum((~np.isnan(above)).sum(axis=1), 1)
        varied = np.fmin.reduce(above, axis=1) < np.fmax.reduce(above, axis=1)
        # A match in half of the columns is significant only with enough rows above.
        match_fraction = max(
            _compute_match_fraction(row, sums), _compute_match_fraction(row * varied, averages)
        )
        return match_fraction > 0.5 or (match_fraction == 0.5 and row_index >= MIN_SUMMED_ROWS)
    return _compute_match_fraction(row, sums) > 0.5


def _parse_all_numbers(table: RawTable) -> np.ndarray:
    """Return every cell's value under both decimal marks, with shape (2, rows, columns)."""
    return np.stack(
        [parse_numbers_leniently(table.get_column(name)) for name in table.names], axis=2
    )


def _compute_match_fraction(row: np.ndarray, expected: np.ndarray) -> float:
    """Return the fraction of `row`'s nonzero values that match `expected`, for the best mark."""
    counted = np.nan_to_num(row) != 0
    close = np.isclose(row, expected, rtol=ROUNDING_TOLERANCE, atol=0) & counted
    return float((close.sum(axis=1) / np.maximum(counted.sum(axis=1), 1)).max())
