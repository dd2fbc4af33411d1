"""Column names from a header of several rows, such as 'Cost' above 'Planned' and 'Actual'."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from raysearch.data.names import deduplicate_names, make_name_key, normalize_whitespace

# The first and last (row, column) index of a merged range.
MergedRange: TypeAlias = tuple[tuple[int, int], tuple[int, int]]


def join_header_rows(rows: np.ndarray, spans: Sequence[MergedRange] = ()) -> list[str]:
    """Join each column's labels from top to bottom. `spans` are merged ranges within `rows`.

    In a row with no merged range, a label extends over the blank cells to its right that have a
    label below them and the same labels above them.
    """
    rows = rows.copy()
    for (top, left), (_, right) in spans:
        rows[top, left : right + 1] = rows[top, left]
    merged_rows = {top for (top, left), (_, right) in spans if right > left}
    for index, row in enumerate(rows[:-1]):
        has_label_below = (rows[index + 1 :] != "").any(axis=0)
        for column in range(1, len(row)) if index not in merged_rows else ():
            same_parent = (rows[:index, column] == rows[:index, column - 1]).all()
            if (
                not row[column]
                and same_parent
                and has_label_below[column - 1]
                and has_label_below[column]
            ):
                row[column] = row[column - 1]
    return [
        " ".join(dict.fromkeys(filter(None, map(normalize_whitespace, labels))))
        for labels in rows.T
    ]


def choose_headers(
    short_names: Sequence[str], full_names: Sequence[str], expected: Sequence[str], grouped: bool
) -> list[str]:
    """Return each column's short or full name, whichever `expected` uses.

    Otherwise a duplicated short name is replaced by the full name. If `grouped` is true, the upper
    rows are known to label column groups, and full names are the default.
    """
    expected_keys = {make_name_key(name) for name in expected}
    short_keys, full_keys, numbered_keys = (
        [make_name_key(name) for name in names]
        for names in (short_names, full_names, deduplicate_names(short_names)[0])
    )
    counts = Counter(short_keys)
    uses_full = bool(expected_keys & (set(full_keys) - set(short_keys)))
    uses_short = not uses_full and any(
        (grouped or counts[short] > 1) and numbered in expected_keys - set(full_keys)
        for short, numbered in zip(short_keys, numbered_keys, strict=True)
    )
    if uses_short:
        return list(short_names)
    all_full = grouped and (uses_full or not expected)
    headers = []
    for index, (short, full) in enumerate(zip(short_keys, full_keys, strict=True)):
        ambiguous = short and counts[short] > 1
        prefers_full = short not in expected_keys and (all_full or ambiguous)
        headers.append(
            (full_names if full in expected_keys or prefers_full else short_names)[index]
        )
    return headers
