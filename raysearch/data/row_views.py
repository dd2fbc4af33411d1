"""Rows of a large table, and their encoding, as views that copy only the part being read."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from raysearch.data.encoding import MAX_BLOCK_CELLS, MAX_BLOCK_ROWS, Encoder

# A smaller table or selection is copied, since a view repeats its work on every read.
MIN_VIEW_TABLE_CELLS, MIN_VIEW_ROWS = 10_000_000, 20_000
CHUNK_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class RowView:
    """`frame.iloc[indices]`, with the part of a DataFrame's interface that an `Encoder` uses."""

    frame: pd.DataFrame
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, name: Hashable) -> pd.Series:
        return pd.Series(self.frame[name].array[self.indices], name=name, copy=False)

    @property
    def dtypes(self) -> pd.Series:
        return self.frame.dtypes

    def items(self) -> Iterator[tuple[Hashable, pd.Series]]:
        return ((name, self[name]) for name in self.frame.columns)


def select_rows(frame: pd.DataFrame, indices: np.ndarray | slice) -> pd.DataFrame:
    """Return `frame.iloc[indices]`. A large selection of a large table is a `RowView`."""
    if isinstance(frame, RowView):
        return cast(pd.DataFrame, RowView(frame.frame, frame.indices[indices]))
    if isinstance(indices, slice):
        return frame.iloc[indices]
    is_large = frame.size >= MIN_VIEW_TABLE_CELLS and len(indices) >= MIN_VIEW_ROWS
    return cast(pd.DataFrame, RowView(frame, indices)) if is_large else frame.iloc[indices]


def consolidate_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Copy a small frame into one array per dtype, since pandas indexes each array separately."""
    return frame.copy() if frame.size <= MAX_BLOCK_CELLS and len(frame) <= MAX_BLOCK_ROWS else frame


def materialize_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Copy the rows of a `RowView`. Return a DataFrame unchanged."""
    if not isinstance(frame, RowView):
        return frame
    is_whole = np.array_equal(frame.indices, np.arange(len(frame.frame)))
    return frame.frame if is_whole else frame.frame.iloc[frame.indices]


def iterate_chunks(row_count: int, column_count: int) -> Iterator[slice]:
    size = max(CHUNK_CELLS // column_count, 1)
    return (slice(start, start + size) for start in range(0, row_count, size))


@dataclass(eq=False)
class LazyMatrix:
    """`encoder.transform(rows)`. Indexing its first axis encodes those rows, as an array.

    `effects` replaces the cells of `encoder.effect_indices` where it is not NaN.
    """

    encoder: Encoder
    rows: pd.DataFrame
    effects: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: np.ndarray | slice) -> np.ndarray:
        matrix = self.encoder.transform(select_rows(self.rows, indices))
        if self.effects is not None:
            columns, effects = self.encoder.effect_indices, self.effects[indices]
            matrix[:, columns] = np.where(np.isnan(effects), matrix[:, columns], effects)
        return matrix

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.encoder.feature_indices)

    @property
    def nbytes(self) -> int:
        return 0 if self.effects is None else self.effects.nbytes

    def set_effects(self, indices: np.ndarray, effects: np.ndarray) -> None:
        if effects.size:
            self.effects = np.full((len(self), effects.shape[1]), np.nan)
            self.effects[indices] = effects

    def select_rows(self, indices: np.ndarray) -> "LazyMatrix | np.ndarray":
        """Return the rows at `indices`, which are encoded only if they are few."""
        if len(indices) < MIN_VIEW_ROWS:
            return self[indices]
        effects = None if self.effects is None else self.effects[indices]
        return replace(self, rows=select_rows(self.rows, indices), effects=effects)


def compute_column_ranges(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum along the first axis of an array or a `LazyMatrix`."""
    if not isinstance(x, LazyMatrix):
        return x.min(axis=0), x.max(axis=0)
    lows, highs = zip(*(compute_column_ranges(x[s]) for s in iterate_chunks(*x.shape)), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)
