"""The samples and validation rows of a search on a long table."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysearch.config.experiment import Experiment
from raysearch.data.folds import compute_group_ids, make_folds, make_holdout_split
from raysearch.data.training import TrainingTable
from raysearch.engine.objectives.splitter import RowSplitter, TrainTestIndices
from raysearch.engine.task_types import Split

# The one held-out split of a shared search.
HELD_OUT_SPLIT = Split("split", 1, 1)
# A sample is validated on as many rows as it trains on, and at least on these.
MIN_SAMPLE_VALIDATION_ROWS = 4_000


@dataclass(frozen=True)
class SampleSplit(Split):
    """A split whose search uses `row_count` of its training rows, or all if it has no more."""

    row_count: int = 0


def make_sample_split(split: Split, row_count: int) -> SampleSplit:
    return SampleSplit(split.name, split.repeat, split.fold, row_count)


class SampleSplitter(RowSplitter):
    """Every sample is scored on rows that a full-size trial also validates on."""

    def __init__(self, experiment: Experiment, table: TrainingTable) -> None:
        super().__init__(experiment, table)
        self._full_folds: tuple[Split, list[TrainTestIndices]] | None = None

    @cached_property
    def group_ids(self) -> np.ndarray:
        """In a long table, many rows are equal by chance, and grouping them would bias errors."""
        table = self._table
        if table.classes:
            return table.compute_group_ids()
        columns = dict.fromkeys([*table.features, table.target, table.group or table.target])
        frame = table.frame[list(columns)]
        return compute_group_ids(frame, table.group, separates_coincidences=True)

    def get_split_indices(self, split: Split) -> TrainTestIndices:
        train, test = super().get_split_indices(split)
        return (self._get_sample(split)[0] if isinstance(split, SampleSplit) else train), test

    def get_search_indices(self, split: Split) -> np.ndarray:
        return self.get_split_indices(split)[0]

    def make_inner_folds(self, split: Split) -> list[TrainTestIndices]:
        return self._get_sample(split)[1]

    def _get_sample(self, split: Split) -> tuple[np.ndarray, list[TrainTestIndices]]:
        """Return the rows of a trial, and its folds as indices into them."""
        rows = super().get_split_indices(split)[0]
        if not isinstance(split, SampleSplit) or split.row_count >= len(rows):
            return rows, self._get_full_folds(split, rows)
        if self._experiment.validation_rows is None:
            rows = self.sample_rows(rows, split.row_count)
            return rows, self._make_folds(split, rows)
        train, test = self._get_full_folds(split, rows)[0]
        train = self.sample_rows(rows[train], split.row_count)
        test = self.sample_rows(rows[test], max(split.row_count, MIN_SAMPLE_VALIDATION_ROWS))
        indices = np.arange(len(train) + len(test))
        return np.r_[train, test], [(indices[: len(train)], indices[len(train) :])]

    def _get_full_folds(self, split: Split, rows: np.ndarray) -> list[TrainTestIndices]:
        key = Split(split.name, split.repeat, split.fold)
        if self._full_folds is None or self._full_folds[0] != key:
            self._full_folds = key, self._make_folds(split, rows)
        return self._full_folds[1]

    def _make_folds(self, split: Split, rows: np.ndarray) -> list[TrainTestIndices]:
        """Return the folds that hold about `validation_rows`, or one split if a fold has more."""
        experiment, seed = self._experiment, (self._experiment.seed, split.repeat, split.fold, 1)
        groups, order, strata = self.group_ids[rows], self.get_order(rows), self.get_strata(rows)
        fold_size = len(rows) / int(experiment.folds)
        validation_rows = experiment.validation_rows or math.inf
        if validation_rows <= fold_size:
            return [make_holdout_split(groups, validation_rows, seed, order, strata=strata)]
        folds = make_folds(groups, experiment.folds, seed, order, strata)
        if experiment.validation_rows is None:
            return folds
        return folds[::-1][: round(validation_rows / fold_size)]  # in time, the latest are first
