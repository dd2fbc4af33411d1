"""Steps that transform columns independently."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from raysearch.data.names import normalize_label
from raysearch.data.parsing.cells import FactorizedColumn, to_float_array
from raysearch.data.preparation.base import (
    Tables,
    Transformer,
    build_records,
    replace_columns,
    resolve_columns,
    resolve_numeric_columns,
)
from raysearch.data.preparation.statistics import (
    compute_mean_and_std,
    compute_min_max,
    get_numeric_columns,
    replace_numeric_columns,
    to_matrix,
)
from raysearch.errors import InputError, format_names, make_unknown_name_error


class RatioTransformer(Transformer):
    """Divides by a positive column. A row that lacks it is not trained on, and gets the median."""

    columns: Sequence[str]
    target: bool

    def _fit_divisor(self, frame: pd.DataFrame, divisor: str) -> np.ndarray:
        self.divisor_, *self.columns_ = resolve_numeric_columns(frame, [divisor, *self.columns])
        values = self._get_positive_divisor(frame)
        if np.isnan(values).all():
            raise InputError(f"Cannot divide by {self.divisor_!r}: it is empty in these rows.")
        self.median_, self.base_ = float(np.nanmedian(values)), 1.0
        return values

    def _get_positive_divisor(self, frame: pd.DataFrame) -> np.ndarray:
        values = to_float_array(frame[self.divisor_])
        if (values <= 0).any():
            raise InputError(
                f"Cannot divide by {self.divisor_!r}: it must be positive, "
                f"but a row holds {np.nanmin(values):g}."
            )
        return values

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        divisor = self._get_positive_divisor(frame) / self.base_
        return replace_columns(
            frame, {name: to_float_array(frame[name]) / divisor for name in self.columns_}
        )

    def get_training_mask(self, frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        return ~np.isnan(self._get_positive_divisor(frame)) | (not self.target)

    def compute_target_factor(self, frame: pd.DataFrame) -> np.ndarray:
        if not self.target:
            return super().compute_target_factor(frame)
        return np.nan_to_num(self._get_positive_divisor(frame), nan=self.median_) / self.base_

    def _format_divided_columns(self) -> str:
        return format_names(["the target"] * self.target + self.columns_) or "nothing"


class PerUnitTransformer(RatioTransformer):
    """Divides `columns` and the target by `by`, which remains a feature."""

    def __init__(self, by: str, columns: Sequence[str] = (), target: bool = True) -> None:
        self.by, self.columns, self.target = by, columns, target

    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        self._fit_divisor(frame, self.by)
        return self

    def format_summary(self) -> str:
        return f"Divided {self._format_divided_columns()} by {self.divisor_}."


class PriceRebaser(RatioTransformer):
    """Rebases `columns` and the target to `base`, by default the maximum `index` in training."""

    def __init__(
        self,
        index: str,
        base: float | None = None,
        columns: Sequence[str] = (),
        target: bool = True,
    ) -> None:
        self.index, self.base, self.columns, self.target = index, base, columns, target

    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        values = self._fit_divisor(frame, self.index)
        self.base_ = float(self.base or np.nanmax(values))
        return self

    def format_summary(self) -> str:
        columns = self._format_divided_columns()
        return f"Brought {columns} to the prices at {self.divisor_} = {self.base_:g}."


class OrdinalEncoder(Transformer):
    """Encodes each column's labels as integers from 1. An unlisted label raises InputError."""

    def __init__(self, columns: Mapping[str, Sequence[str]]) -> None:
        self.columns = columns

    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        self.categories_ = {}
        for name, labels in zip(
            resolve_columns(frame, [*self.columns]), self.columns.values(), strict=True
        ):
            order = [normalize_label(str(label)) for label in labels]
            if len(set(order)) < len(order):
                raise InputError(
                    f"The order of {name!r} lists a label twice: {format_names(labels)}."
                )
            self.categories_[name] = order
            self._encode_column(frame[name], order)
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        return replace_columns(
            frame,
            {
                name: self._encode_column(frame[name], order)
                for name, order in self.categories_.items()
            },
        )

    @staticmethod
    def _encode_column(column: pd.Series, order: Sequence[str | None]) -> np.ndarray:
        cells = FactorizedColumn.from_series(column)
        codes = {label: float(code) for code, label in enumerate(order, start=1)} | {None: np.nan}
        labels = [normalize_label(text) for text in cells.texts.to_pylist()]
        for label in labels:
            if label not in codes:
                raise make_unknown_name_error(
                    f"entry in the ordinal order of {column.name!r} for the label", label, order
                )
        return np.array([codes[label] for label in labels])[cells.codes]

    def format_summary(self) -> str:
        return f"Numbered the labels of {format_names(self.categories_)} in the order given."

    def build_tables(self) -> Tables:
        return {
            "codes": [
                {"feature": name, "label": label, "code": code}
                for name, order in self.categories_.items()
                for code, label in enumerate(order, start=1)
            ]
        }


class Scaler(Transformer):
    """Z-score or min-max scaling of numeric columns, with no clipping and no imputation."""

    def __init__(self, method: str = "zscore", low: float = 0.0, high: float = 1.0) -> None:
        self.method, self.low, self.high = method, low, high

    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        self.columns_ = get_numeric_columns(frame)
        x = to_matrix(frame, self.columns_)
        if self.method == "zscore":
            centre, scale = compute_mean_and_std(x)
            self.offset_ = 0.0
        elif self.method == "minmax":
            minimum, maximum = compute_min_max(x)
            centre, scale = (minimum + maximum) / 2, (maximum - minimum) / (self.high - self.low)
            self.offset_ = (self.low + self.high) / 2
        else:
            raise make_unknown_name_error("scaling method", self.method, ["zscore", "minmax"])
        self.centres_, self.scales_ = centre.tolist(), scale.tolist()
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        scale = np.where(self.scales_, self.scales_, np.inf)  # a constant maps to `offset_`
        x = (to_matrix(frame, self.columns_) - self.centres_) / scale + self.offset_
        scaled = replace_numeric_columns(frame, self.columns_, x, self.columns_)
        return scaled if len(self.columns_) == frame.shape[1] else scaled[frame.columns]

    def format_summary(self) -> str:
        description = "z-scores" if self.method == "zscore" else f"[{self.low:g}, {self.high:g}]"
        return f"Scaled {len(self.columns_)} columns of numbers to {description}."

    def build_tables(self) -> Tables:
        return {
            "scales": build_records(
                feature=self.columns_, centre=self.centres_, spread=self.scales_
            )
        }
