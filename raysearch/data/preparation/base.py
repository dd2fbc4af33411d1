"""The base class of preparation steps, and their shared helpers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from raysearch.data.names import ColumnResolver
from raysearch.data.parsing.cells import is_numeric_column
from raysearch.errors import InputError

Tables = dict[str, list[dict[str, Any]]]


class Transformer(TransformerMixin, BaseEstimator, ABC):
    """Takes and returns DataFrames.

    Fitted attributes are JSON values. `storage.preparation_records` lists those that are saved.
    """

    @abstractmethod
    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self: ...

    @abstractmethod
    def transform(self, frame: pd.DataFrame) -> pd.DataFrame: ...

    @abstractmethod
    def format_summary(self) -> str:
        """Return a one-sentence summary of the fit."""

    def build_tables(self) -> Tables:
        return {}

    def get_training_mask(self, frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that may train a model."""
        return np.ones(len(frame), dtype=bool)

    def compute_target_factor(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the divisor of each row's target."""
        return np.ones(len(frame))


def build_records(**columns: Sequence[Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def resolve_columns(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Return the column of `frame` that matches each of `names`."""
    if all(name in frame.columns for name in names):
        return list(names)
    return [*map(ColumnResolver(list(frame.columns)).resolve_name, names)]


def resolve_numeric_columns(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    resolved = resolve_columns(frame, names)
    for name in resolved:
        if not is_numeric_column(frame[name]):
            raise InputError(f"Column {name!r} holds text, but a preparation step needs numbers.")
    return resolved


def replace_columns(frame: pd.DataFrame, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return frame


def require_target(y: np.ndarray | None) -> np.ndarray:
    if y is None:
        raise InputError(
            "This preparation step needs the target, but y is None: call fit(frame, y)."
        )
    return np.asarray(y, dtype=float)
