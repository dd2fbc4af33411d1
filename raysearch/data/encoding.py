"""Encoding of numeric, categorical and missing values as a matrix."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

MAX_LEVELS = 64
# A target-encoded label with this many rows also gets a one-hot column, to allow interactions.
MIN_INDICATOR_ROWS = 30
# How label effects act on a model's output: added on its target scale, or as exp(effect) times it.
EffectMode = Literal["none", "offset", "factor"]
# All but "one-hot" are for trees: one column of codes per feature, and NaN for a missing value.
# "ordinal" sorts labels by name, and the others by mean target. "offset" also applies EffectMode.
CATEGORY_ENCODINGS = ("one-hot", "target", "ordinal", "offset")
# Of a target-encoded feature, this many labels get a code, if they cover this fraction of the rows.
MAX_CODES, MIN_CODED_FRACTION = 250, 0.5
# A label's mean target is shrunk as if it had this many more rows at the overall mean.
PRIOR_ROWS = 10
# Up to this size, the numeric columns are read as one array, since a Series for each is slow.
MIN_BLOCK_COLUMNS, MAX_BLOCK_ROWS, MAX_BLOCK_CELLS = 4, 20_000, 4_000_000


class NumericEncoder(BaseModel):
    """Imputes the median, and adds an indicator column if any training value was missing.

    With `keeps_missing`, which is set only if one was, a missing value stays NaN instead.
    """

    name: str
    fill_value: float
    add_missing_indicator: bool
    shift: float | None  # if set, the column is encoded as log(value + shift)
    lower_bound: float  # keeps that logarithm defined for values below the trained range
    centre: float = 0.0
    scale: float = 1.0
    keeps_missing: bool = False

    @classmethod
    def fit_columns(
        cls,
        names: Sequence[str],
        values: np.ndarray,
        use_log: bool,
        standardize: bool,
        allows_missing: bool,
    ) -> list[Self]:
        """Return an encoder for each of `names`, whose column is that row of `values`."""
        counts = values.shape[1] - np.isnan(values).sum(axis=1)
        has_missing = counts < values.shape[1]
        ranks = np.column_stack([0 * counts, (counts - 1) // 2, counts // 2, counts - 1])
        # NaN sorts last, and a column without values gets 0.
        lows, *middles, highs = np.nan_to_num(np.take_along_axis(np.sort(values), ranks, 1)).T
        medians = np.mean(middles, axis=0)
        has_interior = ((values > lows[:, None]) & (values < highs[:, None])).any(axis=1)
        encoders = []
        for index, (name, column, low) in enumerate(zip(names, values, lows, strict=True)):
            shift = None
            if use_log and low >= 0 and has_interior[index]:
                shift = 0.0 if low > 0 else float(np.median(column[column > 0]))
            encoder = cls(
                name=name,
                fill_value=medians[index],
                add_missing_indicator=bool(has_missing[index]) and not allows_missing,
                shift=shift,
                lower_bound=low / 10,
            )
            encoders.append(encoder)
        if standardize:
            unscaled = np.array([*map(cls._impute_and_log, encoders, values)])
            scaling = zip(
                encoders, unscaled.mean(axis=1), _compute_safe_stds(unscaled), strict=True
            )
            for encoder, centre, scale in scaling:
                encoder.centre, encoder.scale = centre, float(scale)
        for index in np.flatnonzero(has_missing & allows_missing).tolist():
            encoders[index].keeps_missing = True
        return encoders

    @property
    def output_column_count(self) -> int:
        return 1 + self.add_missing_indicator

    def transform_into(self, column: pd.Series | np.ndarray, out: np.ndarray) -> None:
        values = np.asarray(column, float)
        encoded, is_scaled = self._impute_and_log(values), self.centre or self.scale != 1
        out[:, 0] = (encoded - self.centre) / self.scale if is_scaled else encoded
        if self.add_missing_indicator:
            out[:, 1] = np.isnan(values)

    def _impute_and_log(self, values: np.ndarray) -> np.ndarray:
        filled = values
        if not self.keeps_missing and (is_missing := np.isnan(values)).any():
            filled = np.where(is_missing, self.fill_value, values)
        if self.shift is None:
            return filled
        return np.log(np.maximum(filled, self.lower_bound) + self.shift)


class CategoricalEncoder(BaseModel):
    """A one-hot column per level, then a column of `effects` if the feature is target-encoded.

    An unseen or missing label is all zeros.
    """

    name: str
    levels: list[str]
    effects: dict[str, float] | None = None  # by label

    @classmethod
    def fit(cls, column: pd.Series, effects: dict[str, float] | None = None) -> Self:
        codes, labels = _factorize_labels(column)
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:].tolist()
        min_count = 2 if effects is None else max(MIN_INDICATOR_ROWS, len(column) / MAX_LEVELS)
        pairs = zip(counts, labels, strict=True)
        ranked = sorted((-count, label) for count, label in pairs if count >= min_count)
        return cls(name=str(column.name), levels=[level for _, level in ranked], effects=effects)

    @property
    def output_column_count(self) -> int:
        return len(self.levels) + (self.effects is not None)

    @property
    def level_names(self) -> list[str]:
        """The display names of the columns before that of `effects`."""
        return [f"{self.name} is {level}" for level in self.levels]

    def transform_into(self, column: pd.Series, out: np.ndarray) -> None:
        codes, labels = _factorize_labels(column)
        index_by_level = {level: index for index, level in enumerate(self.levels)}
        level_indices = [index_by_level.get(label, -1) for label in labels]
        self._write_levels(np.array([*level_indices, -1])[codes], out)
        if self.effects is not None:
            effects = [self.effects.get(label, 0.0) for label in labels]
            out[:, -1] = np.array([*effects, 0.0])[codes]

    def _write_levels(self, level_indices: np.ndarray, out: np.ndarray) -> None:
        rows = np.flatnonzero(level_indices >= 0)
        out[rows, level_indices[rows]] = 1


class OrdinalEncoder(CategoricalEncoder):
    """One column with each label's index in `levels`, then any column of `effects`.

    Any other label, or a missing one, is `fill_code`: None, for NaN, if training rows had one.
    """

    fill_code: float | None

    @classmethod
    def fit_codes(
        cls, column: pd.Series, effects: dict[str, float] | None, target: np.ndarray | None
    ) -> Self:
        """Sort the labels by their mean `target`, or without one by name."""
        codes, labels = pd.factorize(column)
        names, counts = np.array(labels.astype(str), object), np.bincount(codes + 1)[1:]
        kept = np.lexsort([names, -counts])[:MAX_CODES]
        if counts[kept].sum() < MIN_CODED_FRACTION * counts.sum():
            kept = kept[:0]
        if target is None:
            kept = kept[np.argsort(names[kept])]
            fill_code = float(counts[kept].argmax()) if len(kept) else 0.0
        else:
            means = _compute_label_means(codes, target)
            kept = kept[np.argsort(means[kept], kind="stable")]
            fill_code = float(np.abs(means[kept]).argmin()) if len(kept) else 0.0
        return cls(
            name=str(column.name),
            levels=names[kept].tolist(),
            effects=effects,
            fill_code=fill_code if counts[kept].sum() == len(codes) else None,
        )

    @property
    def output_column_count(self) -> int:
        return bool(self.levels) + (self.effects is not None)

    @property
    def level_names(self) -> list[str]:
        return [f"{self.name} code"] if self.levels else []

    def _write_levels(self, level_indices: np.ndarray, out: np.ndarray) -> None:
        if self.levels:
            fill_code = np.nan if self.fill_code is None else self.fill_code
            out[:, 0] = np.where(level_indices < 0, fill_code, level_indices)


def _compute_label_means(codes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each label's shrunken mean of the centred `target`, which is rows x outputs.

    Several outputs, such as class indicators, are reduced to their first principal component.
    """
    counts = np.bincount(codes + 1)[1:]
    sums = [np.bincount(codes + 1, output)[1:] - counts * output.mean() for output in target.T]
    means = np.column_stack(sums) / (counts + PRIOR_ROWS)[:, None]
    if means.shape[1] == 1 or not len(means):
        return means[:, 0]
    return means @ np.linalg.svd(means * np.sqrt(counts)[:, None], full_matrices=False)[2][0]


class Encoder(BaseModel):
    columns: list[NumericEncoder | CategoricalEncoder | OrdinalEncoder]
    effect_mode: EffectMode = "none"

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        *,
        log_inputs: bool,
        standardize: bool,
        effects: Mapping[str, dict[str, float]] | None = None,
        effect_mode: EffectMode = "none",
        category_encoding: str = "one-hot",
        target: np.ndarray | None = None,
    ) -> Self:
        """`effects` is required for each column that `find_high_cardinality_columns` returns.

        `target`, as rows x outputs, is required if `category_encoding` sorts labels by it.
        """
        is_for_trees = category_encoding != "one-hot"
        target = None if category_encoding == "ordinal" else target

        def fit_labels(column: pd.Series) -> CategoricalEncoder:
            column_effects = (effects or {}).get(str(column.name))
            if is_for_trees:
                return OrdinalEncoder.fit_codes(column, column_effects, target)
            return CategoricalEncoder.fit(column, column_effects)

        dtypes = frame.dtypes
        numeric_names = [n for n, dtype in dtypes.items() if pd.api.types.is_numeric_dtype(dtype)]
        numeric: list[NumericEncoder] = []
        for values in _iterate_numeric_blocks(frame, numeric_names):
            names = [str(name) for name in numeric_names[len(numeric) :][: len(values)]]
            numeric += NumericEncoder.fit_columns(
                names, values, log_inputs, standardize, is_for_trees
            )
        by_name = dict(zip(numeric_names, numeric, strict=True))
        columns = [by_name.get(name) or fit_labels(frame[name]) for name in dtypes.index.tolist()]
        return cls(columns=columns, effect_mode=effect_mode)

    @property
    def feature_indices(self) -> np.ndarray:
        """The index of the source feature of each matrix column."""
        widths = [
            encoder.output_column_count for encoder in self.columns if encoder.output_column_count
        ] or [1]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def names(self) -> list[str]:
        """The display name of each matrix column."""
        names = []
        for encoder in self.columns:
            if isinstance(encoder, CategoricalEncoder):
                names += encoder.level_names
                names += [f"{encoder.name} effect"] * (encoder.effects is not None)
            else:
                names += [encoder.name, f"{encoder.name} is empty"][: encoder.output_column_count]
        return names

    @property
    def effect_indices(self) -> list[int]:
        """The matrix columns that hold label effects."""
        ends = accumulate(encoder.output_column_count for encoder in self.columns)
        return [
            end - 1
            for encoder, end in zip(self.columns, ends, strict=True)
            if isinstance(encoder, CategoricalEncoder) and encoder.effects is not None
        ]

    def compute_offset(self, matrix: np.ndarray) -> np.ndarray:
        """Return the offset added to a model's output, for each row of `matrix`."""
        return self._sum_effects(matrix, "offset")

    def compute_factor(self, matrix: np.ndarray) -> np.ndarray:
        """Return the factor that multiplies the prediction, for each row of `matrix`."""
        return np.exp(self._sum_effects(matrix, "factor"))

    def _sum_effects(self, matrix: np.ndarray, mode: EffectMode) -> np.ndarray:
        return matrix[:, self.effect_indices if mode == self.effect_mode else []].sum(axis=1)

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        matrix = np.zeros((len(frame), len(self.feature_indices)))
        names = [encoder.name for encoder in self.columns if isinstance(encoder, NumericEncoder)]
        numeric_columns, end = chain.from_iterable(_iterate_numeric_blocks(frame, names)), 0
        for encoder in self.columns:
            start, end = end, end + encoder.output_column_count
            if isinstance(encoder, NumericEncoder):
                encoder.transform_into(next(numeric_columns), matrix[:, start:end])
            else:
                encoder.transform_into(frame[encoder.name], matrix[:, start:end])
        return matrix


def _iterate_numeric_blocks(frame: pd.DataFrame, names: list[Any]) -> Iterator[np.ndarray]:
    """Yield the columns `names` of a DataFrame or a `RowView`, in order, as the rows of arrays."""
    is_small = len(frame) <= MAX_BLOCK_ROWS and len(frame) * len(names) <= MAX_BLOCK_CELLS
    if is_small and len(names) > MIN_BLOCK_COLUMNS and isinstance(frame, pd.DataFrame):
        yield np.ascontiguousarray(frame[names].to_numpy(float).T)
    else:
        yield from (frame[name].to_numpy(float)[None] for name in names)


def _factorize_labels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's index into the labels, or -1 if it is missing. A label may have no rows."""
    array = column.array
    if isinstance(array, pd.Categorical) and len(array.categories) <= MAX_LEVELS:
        codes, labels = array.codes, array.categories
    else:
        codes, labels = pd.factorize(column)
    return codes, [str(label) for label in labels.tolist()]


def find_high_cardinality_columns(frame: pd.DataFrame) -> list[str]:
    """Return the categorical columns with more than MAX_LEVELS labels, which are target-encoded.

    A categorical's declared labels count, so that every subset of a table's rows agrees.
    """

    def count_labels(name: Hashable, dtype: Any) -> int:
        is_declared = isinstance(dtype, pd.CategoricalDtype)
        return len(dtype.categories) if is_declared else frame[name].nunique()

    return [
        str(name)
        for name, dtype in frame.dtypes.items()
        if not pd.api.types.is_numeric_dtype(dtype) and count_labels(name, dtype) > MAX_LEVELS
    ]


def compute_safe_std(values: np.ndarray) -> float:
    """Return the standard deviation, or 1 if `values` differ only by rounding error."""
    return float(_compute_safe_stds(values.reshape(1, -1))[0])


def _compute_safe_stds(rows: np.ndarray) -> np.ndarray:
    stds = rows.std(axis=1)
    return np.where(stds > 1e-12 * np.abs(rows).max(axis=1), stds, 1.0)
