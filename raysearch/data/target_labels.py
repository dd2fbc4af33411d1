"""Reading a target of class labels, and the note that names the task."""

import re
from typing import Any

import numpy as np
import pandas as pd

from raysearch.data.names import normalize_label, quote_value
from raysearch.data.parsing.cells import FactorizedColumn, format_cell, is_numeric_column
from raysearch.data.raw import RawTable
from raysearch.data.schema import ClassLabel
from raysearch.errors import InputError, format_names

MAX_CLASSES = 100
# A numeric target with at most this many whole values, which repeat, may be classes.
MAX_AMBIGUOUS_VALUES, MIN_ROWS_PER_VALUE = 30, 3
HEAD_SIZE, MAX_SPELLINGS_PER_CLASS, MAX_LISTED_CLASSES = 1000, 20, 10
BOOLEAN_TEXTS = {"True": True, "False": False}


def has_two_labels(table: RawTable, name: str) -> bool:
    """Whether the column `name` is boolean, or has two distinct values that are not dates."""
    column = table.get_column(name)
    if column.dtype.kind in "bMm":
        return column.dtype.kind == "b"
    for rows in (column.iloc[:HEAD_SIZE], column):
        if is_numeric_column(rows) and rows.nunique() > 2:
            return False
        cells = FactorizedColumn.from_series(rows)
        if len(cells.texts) > 2 * MAX_SPELLINGS_PER_CLASS:
            return False
        if (label_count := len(set(_normalize_labels(cells)) - {None})) > 2:
            return False
    return label_count == 2


def read_labels(table: RawTable, name: str) -> tuple[np.ndarray, list[ClassLabel]]:
    """Return each row's class index and the sorted classes, and drop the rows without a label.

    Spellings that differ in case or spacing are one class, named by the most frequent of them.
    """
    table.validate_column(name)
    column = table.get_column(name)
    cells = FactorizedColumn.from_series(column)
    if len(cells.texts) > MAX_CLASSES * MAX_SPELLINGS_PER_CLASS:
        raise _make_class_count_error(table, name, cells, len(cells.texts) - 1)
    keys, counts = _normalize_labels(cells), cells.count_occurrences()
    spelling_by_key: dict[str, int] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        if (key := keys[index]) is not None and counts[index]:
            spelling_by_key.setdefault(key, index)
    if not spelling_by_key:
        raise InputError(f"The target {name!r} is empty.")
    is_missing = np.array([key is None for key in keys])[cells.codes]
    class_count = len(spelling_by_key)
    if class_count > min(MAX_CLASSES, max(np.count_nonzero(~is_missing) / 2, 2)):
        raise _make_class_count_error(table, name, cells, class_count)
    values = [column.iloc[np.argmax(cells.codes == index)] for index in spelling_by_key.values()]
    labels = _convert_labels(values, table.is_spreadsheet_layout)
    # Case must not decide the positive class: "Yes" sorts before "no".
    classes = sorted(labels, key=lambda v: v.strip().casefold() if isinstance(v, str) else v)
    index_by_key = dict(zip(spelling_by_key, map(classes.index, labels), strict=True))
    y = np.array([index_by_key.get(key or "", -1) for key in keys], float)[cells.codes]
    table.drop_rows(is_missing, f"{name!r} is empty")
    return y[~is_missing], classes


def encode_two_values(y: np.ndarray) -> tuple[np.ndarray, list[ClassLabel]]:
    """Return class indices and classes if `y` has two distinct numbers, else `y` and no classes."""
    if len(np.unique(y[:HEAD_SIZE])) > 2 or len(values := np.unique(y)) != 2:
        return y, []
    return (y == values[1]).astype(float), _convert_labels(values.tolist(), is_untyped=True)


def remove_empty_classes(
    y: np.ndarray, classes: list[ClassLabel]
) -> tuple[np.ndarray, list[ClassLabel]]:
    present, indices = np.unique(y, return_inverse=True)
    return indices.astype(float), [classes[int(index)] for index in present]


def describe_task(name: str, y: np.ndarray, classes: list[ClassLabel]) -> str | None:
    """Return a note that names the task, or None for a target that can only be regression."""
    if classes:
        listed = format_names(map(quote_value, classes[:MAX_LISTED_CLASSES]))
        listed += ", ..." * (len(classes) > MAX_LISTED_CLASSES)
        note = f"The task is classification: {name!r} has {len(classes)} classes, {listed}."
        return note + f" The positive class is {quote_value(classes[1])}." * (len(classes) == 2)
    max_count = min(MAX_AMBIGUOUS_VALUES, len(y) // MIN_ROWS_PER_VALUE)
    if len(np.unique(y[:HEAD_SIZE])) > max_count or (y % 1).any():
        return None
    if (count := len(np.unique(y))) > max_count:
        return None
    return (
        f"The task is regression, but {name!r} holds only {count} different whole numbers. "
        "If they are class labels, add --task classification."
    )


def _normalize_labels(cells: FactorizedColumn) -> list[str | None]:
    texts = cells.texts.to_pylist()
    has_signs = any(text.strip() == "+" for text in texts)  # "-" is then no placeholder
    return ["-" if has_signs and text.strip() == "-" else normalize_label(text) for text in texts]


def _convert_labels(values: list[Any], is_untyped: bool) -> list[Any]:
    """Return labels of one built-in type. `is_untyped` cells get the type that they spell."""
    values = [
        value.item() if isinstance(value, np.number | np.bool_) else value for value in values
    ]
    types = set(map(type, values))
    is_float = types == {float} and not is_untyped and np.isfinite(values).all()
    if is_float or types in ({bool}, {int}):
        return values
    texts = [format_cell(value) for value in values]
    if is_untyped or str not in types:
        if set(texts) <= BOOLEAN_TEXTS.keys():
            return [BOOLEAN_TEXTS[text] for text in texts]
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts):
            return [int(text) for text in texts]
        numbers = pd.to_numeric(pd.Series(texts), errors="coerce").astype(float).tolist()
        pairs = zip(texts, numbers, strict=True)
        if np.isfinite(numbers).all() and all(t in (repr(n), format_cell(n)) for t, n in pairs):
            return numbers
    return texts


def _make_class_count_error(
    table: RawTable, name: str, cells: FactorizedColumn, class_count: int
) -> InputError:
    problem = (
        f"The target {name!r} has {class_count:,} different values in {len(table):,} rows: too "
        f"many to be classes, which must repeat and number at most {MAX_CLASSES}."
    )
    texts = cells.texts.slice(0, HEAD_SIZE).to_pylist()
    for index, text in enumerate(texts):
        if normalize_label(text) and not re.search(r"^\W*\d", text):
            location = table.format_cell_location(name, int(np.argmax(cells.codes == index)))
            return InputError(
                f"{problem} For regression it must hold numbers, but {location} holds "
                f"{quote_value(text)}."
            )
    return InputError(f"{problem} If it holds numbers, use --task regression.")
