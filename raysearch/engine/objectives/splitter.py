"""Which rows each split trains on, searches on and holds out."""

from functools import cached_property

import numpy as np

from raysearch.config.experiment import Experiment
from raysearch.data.folds import make_folds, make_holdout_split
from raysearch.data.stratification import sample_stratified
from raysearch.data.training import TrainingTable
from raysearch.engine.task_types import Split
from raysearch.models.base import subsample_indices

# Without promotion, candidates are compared on a sample. The best is then fitted on all of it.
MAX_SEARCH_ROWS, MAX_SEARCH_CELLS = 10_000, 1_000_000
# The automatic mode repeats a classifier's folds until about this many predictions determine each
# score. For regression, repeats double the search time and do not lower the held-out error.
TARGET_PREDICTION_COUNT, MAX_FOLD_REPEATS = 120, 3
TrainTestIndices = tuple[np.ndarray, np.ndarray]


class RowSplitter:
    def __init__(self, experiment: Experiment, table: TrainingTable) -> None:
        self._experiment, self._table = experiment, table
        self._outer_folds: dict[int, list[TrainTestIndices]] = {}

    @cached_property
    def group_ids(self) -> np.ndarray:
        """Rows with the same id, being duplicates or of one group, stay in one fold."""
        return self._table.compute_group_ids()

    @cached_property
    def strata(self) -> np.ndarray | None:
        return self._table.strata

    @cached_property
    def order(self) -> np.ndarray | None:
        order_by = self._table.order_by
        return None if order_by is None else self._table.frame[order_by].to_numpy()

    def get_order(self, indices: np.ndarray) -> np.ndarray | None:
        return None if self.order is None else self.order[indices]

    def get_strata(self, indices: np.ndarray) -> np.ndarray | None:
        return None if self.strata is None else self.strata[indices]

    def sample_rows(self, indices: np.ndarray, max_count: int) -> np.ndarray:
        """Return all of `indices`, or a sample of about `max_count` that has every class."""
        strata, seed = self.get_strata(indices), self._experiment.seed
        if strata is None:
            return indices[subsample_indices(len(indices), max_count, seed)]
        return indices[sample_stratified(strata, max_count, seed)]

    def get_outer_folds(self, repeat: int) -> list[TrainTestIndices]:
        if repeat not in self._outer_folds:
            experiment, seed = self._experiment, (self._experiment.seed, repeat)
            groups, order, strata = self.group_ids, self.order, self.strata
            if experiment.test is not None:
                is_last = experiment.test_rows == "last"
                folds = [make_holdout_split(groups, experiment.test, seed, order, is_last, strata)]
            elif experiment.outer_folds:
                folds = make_folds(groups, experiment.outer_folds, seed, order, strata)
            else:
                folds = []
            self._outer_folds[repeat] = folds
        return self._outer_folds[repeat]

    def get_split_indices(self, split: Split) -> TrainTestIndices:
        if not split.fold:
            return np.arange(len(self._table.frame)), np.arange(0)
        return self.get_outer_folds(split.repeat)[split.fold - 1]

    def get_search_indices(self, split: Split) -> np.ndarray:
        """Return the training rows on which candidates are compared."""
        train = self.get_split_indices(split)[0]
        max_rows = max(1000, min(MAX_SEARCH_ROWS, MAX_SEARCH_CELLS // len(self._table.features)))
        return self.sample_rows(train, max_rows)

    def make_inner_folds(self, split: Split) -> list[TrainTestIndices]:
        """Return the folds that score candidates, as indices into `get_search_indices(split)`."""
        experiment, indices = self._experiment, self.get_search_indices(split)
        order = self.get_order(indices)
        repeat_count = 1
        is_repeatable = experiment.folds != "loo" and order is None
        if experiment.automatic and self._table.classes and is_repeatable:
            repeat_count = round(TARGET_PREDICTION_COUNT / len(indices))
            repeat_count = min(max(repeat_count, 1), MAX_FOLD_REPEATS)
        seeds = [(experiment.seed, split.repeat, split.fold, n + 1) for n in range(repeat_count)]
        groups, strata, count = self.group_ids[indices], self.get_strata(indices), experiment.folds
        return [fold for seed in seeds for fold in make_folds(groups, count, seed, order, strata)]
