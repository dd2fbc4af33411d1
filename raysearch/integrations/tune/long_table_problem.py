"""One built-in model on a long table, where each step of a trial trains on more rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from raysearch.config.experiment import Experiment
from raysearch.config.long_tables import MAX_SAMPLE_FRACTION, MIN_SAMPLE_FRACTION, measure_table
from raysearch.data.training import TrainingTable
from raysearch.engine.objectives.sample_splitter import (
    SampleSplit,
    SampleSplitter,
    make_sample_split,
)
from raysearch.engine.objectives.splitter import MAX_SEARCH_ROWS, TrainTestIndices
from raysearch.engine.objectives.trial_sizes import FULL_EFFORT, SAMPLE_EFFORT
from raysearch.engine.task_types import EvaluationTask, Split
from raysearch.integrations.tune.table_problem import (
    SPLIT,
    FittedModel,
    TableProblem,
    TrialProgress,
)
from raysearch.models.fidelity import EarlierFit, ScalableModel, TrialSize

DERIVED_PARAMS = ("learning_rate", "n_estimators")  # where a config has None for them


class _TrainingSampleSplitter(SampleSplitter):
    """Samples only the training rows of each fold.

    Tune compares the last scores of stopped and complete trials, so every step must be validated
    on the same rows.
    """

    def _get_sample(self, split: Split) -> tuple[np.ndarray, list[TrainTestIndices]]:
        rows, folds = super()._get_sample(SPLIT)
        if not isinstance(split, SampleSplit):
            return rows, folds
        folds = [(self.sample_rows(train, split.row_count), test) for train, test in folds]
        rows = np.unique(np.concatenate([indices for fold in folds for indices in fold]))
        return rows, [(rows.searchsorted(train), rows.searchsorted(test)) for train, test in folds]


class LongTableProblem(TableProblem):
    """A trial has `folds` steps: samples of growing size, and then all training rows."""

    splitter_class = _TrainingSampleSplitter

    def __init__(self, model_name: str, experiment: Experiment, table: TrainingTable) -> None:
        super().__init__(model_name, experiment, table)
        row_count = max(len(train) for train, _ in self._splitter.make_inner_folds(SPLIT))
        self._shape, self.step_count = measure_table(table, row_count), int(experiment.folds)
        if isinstance(self._model, ScalableModel) and self._long_shape:
            self._default_params |= self._model.get_long_table_defaults(self._long_shape)
            sizes = np.geomspace(MIN_SAMPLE_FRACTION * row_count, row_count, self.step_count)[:-1]
        else:  # these bound their training rows, so a large sample would cost as much as all rows
            largest = min(MAX_SAMPLE_FRACTION * row_count, MAX_SEARCH_ROWS)
            sizes = np.geomspace(largest, largest / 10, self.step_count - 1)[::-1]
        self._row_counts = [*(round(size) for size in sizes), row_count]

    def evaluate_step(
        self, params: dict[str, Any], step: int, progress: TrialProgress
    ) -> dict[str, float]:
        while len(progress.fitted_params) < step:
            self._fit_next_step(params, progress)
        derived = {name: progress.fitted_params[-1][name] for name in self._list_derived(params)}
        scores = self._compute_scores(progress.y_pred)
        return scores | derived | {"rows": self._row_counts[step - 1]}

    def fit_model(self, config: Mapping[str, Any], last_result: Mapping[str, Any]) -> FittedModel:
        params, progress = self.resolve_params(config), TrialProgress()
        names = self._list_derived(params)
        known = last_result if last_result.get("rows") == self._row_counts[-1] else {}
        if all(name in known for name in names):
            return self._refit_model(params | {name: known[name] for name in names})
        self.evaluate_step(params, self.step_count, progress)
        return self._refit_model(progress.fitted_params[-1], progress.y_pred)

    def _list_derived(self, params: dict[str, Any]) -> list[str]:
        is_scalable = isinstance(self._model, ScalableModel)
        return [name for name in DERIVED_PARAMS if is_scalable and params[name] is None]

    def _fit_next_step(self, params: dict[str, Any], progress: TrialProgress) -> None:
        index = len(progress.fitted_params)
        row_count, is_last = self._row_counts[index], index == self.step_count - 1
        stops_early = False
        if isinstance(self._model, ScalableModel):
            stops_early = params["n_estimators"] is None
            size = TrialSize(row_count, FULL_EFFORT if is_last else SAMPLE_EFFORT, math.inf)
            earlier = list(map(EarlierFit, self._row_counts, progress.fitted_params))[-1:]
            params = self._model.scale_params(params, self._shape, size, earlier)
        split = SPLIT if is_last else make_sample_split(SPLIT, row_count)
        result = self._evaluator.evaluate_task(
            EvaluationTask(
                split, "", self._model_name, params, allow_stages=stops_early, is_rescoring=True
            )
        )
        assert result.predictions is not None
        progress.y_pred = result.predictions
        progress.fitted_params.append(params | (result.param_overrides or {}))
