"""The columns and the notes that `Run.control` adds to those of a prediction."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysearch.data.names import (
    ColumnResolver,
    make_name_key,
    normalize_label,
    quote_value,
    split_words,
)
from raysearch.data.schema import FALSE_LABELS, PredictionInput
from raysearch.errors import InputError, format_names
from raysearch.evaluation.control import compute_control_columns, convert_progress

PROGRESS_NAME_PATTERN = re.compile(
    r"\b(progress|complete|completed|completion|finished|done)\b|进度|完工"
)
STATUS_NAME_PATTERN = re.compile(r"\b(status|stage)\b|状态")
UNFINISHED_LABELS = FALSE_LABELS | {
    "active",
    "not started",
    "running",
    "under construction",
    "underway",
    "在建",
}


@dataclass(frozen=True)
class ControlInputs:
    """The names of the input columns that describe each project's cost and state."""

    actual: str
    finished: str | None
    previous: str | None
    progress: str | None

    def __post_init__(self) -> None:
        if len(set(names := self.numeric_names + self.boolean_names)) < len(names):
            raise InputError(
                "actual, finished, previous and progress must be different columns, "
                f"not {format_names(map(repr, names))}."
            )

    @property
    def numeric_names(self) -> list[str]:
        return [name for name in (self.actual, self.previous, self.progress) if name is not None]

    @property
    def boolean_names(self) -> list[str]:
        return [] if self.finished is None else [self.finished]

    def compute_columns(
        self, rows: PredictionInput, estimate: np.ndarray, percent: float, notes: list[str]
    ) -> dict[str, np.ndarray]:
        """Append to `notes` how the state of the projects was read."""
        for name in self.numeric_names:
            _check_numeric_column(rows, name)
        progress = None
        if self.progress is not None:
            has_percent_unit = rows.extra_units[self.progress] == "%"
            progress, note = convert_progress(
                rows.extra[self.progress], self.progress, has_percent_unit
            )
            notes.append(note)
        is_unfinished: np.ndarray | bool = self.previous is not None
        if self.finished is not None:
            is_unfinished = ~rows.extra[self.finished]
        elif progress is not None:
            is_unfinished = ~(progress >= 1)
        elif is_unfinished:
            notes.append("With previous costs and no finished column, all count as unfinished.")
        elif found := self._find_unfinished_rows(rows):
            name, is_unfinished = found
            notes.append(
                f"Column {name!r} shows {is_unfinished.sum():,} of {len(estimate):,} projects as "
                "unfinished. To forecast their final cost, name a progress column with --progress."
            )
        else:
            notes.append("Without --finished or --progress, every cost counts as final.")
        previous = np.nan if self.previous is None else rows.extra[self.previous]
        return compute_control_columns(
            estimate, rows.extra[self.actual], percent, is_unfinished, previous, progress
        )

    def _find_unfinished_rows(self, rows: PredictionInput) -> tuple[str, np.ndarray] | None:
        """Return a column that no option names but that shows unfinished rows, and their mask."""
        used_keys = {make_name_key(name) for name in (self.actual, *rows.features.columns)}
        for name, column in rows.input_frame.rename(columns=str).items():
            if make_name_key(str(name)) not in used_keys:
                is_unfinished = _detect_unfinished(str(name), column)
                if is_unfinished is not None and is_unfinished.any():
                    return str(name), is_unfinished
        return None


def _check_numeric_column(rows: PredictionInput, name: str) -> None:
    """Raise InputError if column `name` has varied text and no number, unlike one of TBD."""
    if not np.isnan(rows.extra[name]).all():
        return
    frame = rows.input_frame.rename(columns=str)
    match = ColumnResolver(list(frame.columns)).get_name(name)
    cells = pd.Series() if match is None else frame[match].dropna()
    if cells.astype(str).map(normalize_label).nunique() > 1:
        raise InputError(
            f"Column {name!r} must hold numbers, but has none: "
            f"it starts with {quote_value(cells.iloc[0])}."
        )


def _detect_unfinished(name: str, column: pd.Series) -> np.ndarray | None:
    """Return the mask of unfinished rows, or None if `column` does not hold a project's state."""
    words = split_words(name)
    is_progress = bool(PROGRESS_NAME_PATTERN.search(words))
    if not (is_progress or STATUS_NAME_PATTERN.search(words)):
        return None
    texts = column.astype(object).where(column.notna(), "").astype(str)
    values = pd.to_numeric(texts.str.rstrip("% "), errors="coerce").to_numpy(float)
    if np.isnan(values).all():
        return texts.map(normalize_label).isin(UNFINISHED_LABELS).to_numpy()
    if not is_progress or (values < 0).any() or (values > 100).any():  # codes, years or amounts
        return None
    return convert_progress(values, name, bool(texts.str.contains("%").any()))[0] < 1
