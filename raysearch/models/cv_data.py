"""The rows and folds of one search, on which its candidates are cross-validated."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysearch.data.encoding import Encoder, find_high_cardinality_columns
from raysearch.data.preparation import Preparation
from raysearch.data.row_views import RowView
from raysearch.data.steps import Step
from raysearch.evaluation.metrics import select_weights
from raysearch.models.base import Fold, Folds, Model, Params, subsample_indices
from raysearch.models.fidelity import ScalableModel
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData, get_model_params
from raysearch.models.solvers.kernels import MAX_CACHED_DISTANCES, MAX_EXACT_ROWS

# Enough for 20 rows per label at the limit of 10,000 labels.
MAX_EXTRA_ROWS, MAX_EXTRA_CELLS = 200_000, 4_000_000
# The arrays that a `RowView` needs by row: indices, targets, group IDs and factors.
VIEW_VECTOR_COUNT = 8


def select_extra_rows(
    frame: pd.DataFrame, train: np.ndarray, sampled: np.ndarray, seed: int
) -> np.ndarray:
    """Rows of `train` outside the search's sample, for target encoding to learn from.

    The sample alone may hold one row per label. Candidates would then be tuned, and an ensemble
    calibrated, for a much larger error than the final fit has.
    """
    if len(sampled) == len(train) or not find_high_cardinality_columns(frame):
        return train[:0]
    unsampled = np.setdiff1d(train, sampled, assume_unique=True)
    max_count = min(MAX_EXTRA_ROWS, MAX_EXTRA_CELLS // frame.shape[1])
    return unsampled[subsample_indices(len(unsampled), max_count, seed)]


class _EncodedFolds(NamedTuple):
    folds: Folds
    factor: np.ndarray  # multiplies the prediction for each of `folds.test_indices`
    offset: np.ndarray  # is added to it first, on the model's target scale
    first_encoder: Encoder


class CrossValidationData:
    """The last `extra_row_count` rows are in no split: they only fit preparation and encoding."""

    def __init__(
        self,
        frame: pd.DataFrame,
        y: np.ndarray,
        group_ids: np.ndarray,
        splits: Sequence[tuple[np.ndarray, np.ndarray]],
        steps: Sequence[Step] = (),
        seed: int = 0,
        order: np.ndarray | None = None,
        extra_row_count: int = 0,
        prepares_each_split: bool = False,
        sample_weight: np.ndarray | None = None,
        class_count: int = 0,
    ) -> None:
        self._sample_weight, self._class_count = sample_weight, class_count
        self._prepares_each_split = prepares_each_split
        self._order, self._sample_size = order, len(y) - extra_row_count
        self._frame, self._y, self._group_ids, self._splits = frame, y, group_ids, splits
        self._steps, self._seed = steps, seed
        self._encodings: dict[tuple[EncodingOptions, bool], _EncodedFolds] = {}
        self.test_indices = np.concatenate([test for _, test in splits])
        self.y_true = y[self.test_indices]
        self.weights = select_weights(sample_weight, self.test_indices)  # those of `y_true`

    def cross_val_predict(
        self,
        model: Model,
        params: Params,
        exactly: bool = False,
        staged: bool = False,
        first_fold: int = 0,
    ) -> Iterator[np.ndarray]:
        """Yield predictions of `y_true` in chunks, with one row per stage if `staged`, else one.

        A classifier's chunks have a trailing class axis.
        `first_fold` skips earlier folds. It is valid only if `model` yields one chunk per fold.
        """
        folds, factor, offset, _ = self._get_encoded_folds(model, params)
        predict = model.cross_val_predict_stages if staged else model.cross_val_predict
        if exactly and not model.validates_exactly:
            predict = model.refit_folds
        start = sum(len(fold.test_indices) for fold in folds[:first_fold])
        if first_fold:
            folds = folds.skip_folds(first_fold)
        chunks = predict(folds, get_model_params(params), self._seed)
        if self._class_count:
            yield from (chunk.reshape(-1, *chunk.shape[-2:]) for chunk in chunks)
            return
        for fold_index, y_scaled in enumerate(chunks):
            end = start + y_scaled.shape[-1]
            predictions = folds[fold_index].dataset.target_transformer.inverse_transform(
                y_scaled + offset[start:end]
            )
            yield predictions.reshape(-1, end - start) * factor[start:end]
            start = end

    def fit_first_fold(self, name: str, model: ScalableModel, params: Params) -> Pipeline:
        """Fit the first fold's training rows, reusing their encoding."""
        folds, _, _, encoder = self._get_encoded_folds(model, params)
        state = model.fit_first_fold(folds, get_model_params(params), self._seed)
        preparation, dataset = self._preprocessed[0].preparation, folds[0].dataset
        return Pipeline(
            name,
            model,
            dict(params),
            preparation,
            encoder,
            dataset.target_transformer,
            state,
            self._class_count,
        )

    def _get_encoded_folds(self, model: Model, params: Params) -> _EncodedFolds:
        options = EncodingOptions.from_params(model, params, self._steps)
        key = options, self.is_view and model.accepts_lazy_matrix
        if key not in self._encodings:
            self._encodings[key] = self._encode_folds(*key)
        return self._encodings[key]

    @property
    def is_view(self) -> bool:
        return isinstance(self._frame, RowView)

    @property
    def nbytes(self) -> int:
        """An estimate of the peak memory of its matrices and of the models' caches."""
        dataset_sets = [{fold.dataset for fold in e.folds} for e in self._encodings.values()]
        datasets = set().union(*dataset_sets)
        distance_counts = (len(item) * self._sample_size**2 for item in dataset_sets)
        kernel_bytes = 8 * sum(min(count, MAX_CACHED_DISTANCES) for count in distance_counts)
        kernel_bytes *= self._sample_size <= MAX_EXACT_ROWS  # more rows cache no distances
        # The table and its target encodings, which include the extra rows.
        is_copied = self._steps or not self.is_view
        column_count = len(self._frame.dtypes) if is_copied else VIEW_VECTOR_COUNT + len(datasets)
        copy_count = len(self._preprocessed) if self._encodings else 1 - bool(is_copied)
        table_bytes = 8 * len(self._y) * column_count * copy_count
        return sum(3 * dataset.x.nbytes for dataset in datasets) + kernel_bytes + table_bytes

    @cached_property
    def _preprocessed(self) -> list[PreprocessedData]:
        """One preparation for all folds, unless a step or an encoding reads the target."""
        train_sets = [np.arange(len(self._y))]
        is_supervised = Preparation(self._steps, self._seed).is_supervised
        if self._prepares_each_split or is_supervised or find_high_cardinality_columns(self._frame):
            train_sets = [self._add_extra_rows(train, test) for train, test in self._splits]
        return [
            PreprocessedData.fit(
                self._frame,
                self._y,
                train,
                self._steps,
                self._seed,
                self._group_ids,
                self._order,
                self._sample_weight,
                self._class_count,
            )
            for train in train_sets
        ]

    def _add_extra_rows(self, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Append the extra rows whose group is not in `test` and, if ordered, ends before it."""
        if self._sample_size == len(self._y):
            return train
        extra = np.arange(self._sample_size, len(self._y))
        excluded = self._group_ids[test]
        if self._order is not None:
            excluded = self._group_ids[self._order >= self._order[test].min()]
        return np.r_[train, extra[~np.isin(self._group_ids[extra], excluded)]]

    def _encode_folds(self, options: EncodingOptions, allows_lazy: bool) -> _EncodedFolds:
        encoded = [
            preprocessed.encode(options, self._sample_size, allows_lazy)
            for preprocessed in self._preprocessed
        ]
        folds, factors, offsets = [], [], []
        for fold_index, (train, test) in enumerate(self._splits):
            index = fold_index % len(encoded)
            preprocessed, (encoder, dataset) = self._preprocessed[index], encoded[index]
            kept = train[np.isin(train, preprocessed.train_indices)] if self._steps else train
            folds.append(Fold(dataset, kept, test))
            x_test = dataset.x[test]
            factors.append(preprocessed.target_factor[test] * encoder.compute_factor(x_test))
            offsets.append(encoder.compute_offset(x_test))
        group_ids = self._group_ids[: self._sample_size]
        return _EncodedFolds(
            Folds(folds, group_ids), np.concatenate(factors), np.concatenate(offsets), encoded[0][0]
        )
