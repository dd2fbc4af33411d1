"""Box-plot outliers."""

from typing import Self

import numpy as np
import pandas as pd

from raysearch.data.parsing.cells import to_float_array
from raysearch.data.preparation.base import (
    Tables,
    Transformer,
    require_target,
    resolve_numeric_columns,
)
from raysearch.data.preparation.statistics import compute_box_statistics
from raysearch.errors import InputError

MAX_SAMPLED_VALUES = 2_000


class BoxPlotOutliers(Transformer):
    """`get_training_mask` excludes the rows outside the fences. `transform` drops no row."""

    def __init__(self, column: str | None = None, whisker: float = 1.5) -> None:
        self.column, self.whisker = column, whisker

    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        self.column_ = resolve_numeric_columns(frame, [self.column])[0] if self.column else None
        values = self._get_values(frame, y)
        values = np.sort(values[~np.isnan(values)])
        if not len(values):
            raise InputError(
                f"Cannot find outliers in {self.column_!r}: it is empty in these rows."
            )
        self.box_statistics_ = compute_box_statistics(values, self.whisker)
        self.row_count_, self.outlier_count_ = len(frame), int(self._is_outlier(values).sum())
        sample_indices = np.linspace(0, len(values) - 1, min(len(values), MAX_SAMPLED_VALUES))
        self.sampled_values_ = values[sample_indices.round().astype(int)].tolist()
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def get_training_mask(self, frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        return ~self._is_outlier(self._get_values(frame, y))

    def _get_values(self, frame: pd.DataFrame, y: np.ndarray | None) -> np.ndarray:
        return to_float_array(frame[self.column_]) if self.column_ else require_target(y)

    def _is_outlier(self, values: np.ndarray) -> np.ndarray:
        return (values < self.box_statistics_["lower"]) | (values > self.box_statistics_["upper"])

    def format_summary(self) -> str:
        lower, upper = self.box_statistics_["lower"], self.box_statistics_["upper"]
        return (
            f"{self.outlier_count_} of {self.row_count_} rows have {self.column_ or 'the target'} "
            f"outside {lower:.6g} to {upper:.6g}, and do not train the model."
        )

    def build_tables(self) -> Tables:
        is_outlier = self._is_outlier(np.array(self.sampled_values_)).tolist()
        return {
            "fences": [{"column": self.column_ or "target", **self.box_statistics_}],
            "values": [
                {"value": value, "outlier": outlier}
                for value, outlier in zip(self.sampled_values_, is_outlier, strict=True)
            ],
        }
