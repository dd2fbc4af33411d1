"""After a split's searches: rescore the top candidates, select or combine them, and refit."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from raysearch.data.training import TrainingTable
from raysearch.engine.objectives.base import SelectionSteps
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.snapshots import Incumbent, SearchSnapshot, Selection
from raysearch.engine.task_types import EvaluationTask, ModelConfig, RefitTask, Split, Task
from raysearch.evaluation.metrics import Metric, select_weights
from raysearch.storage.records import TrialStatus
from raysearch.tasks import get_task
from raysearch.tasks.base import Predictions

# A model whose loss exceeds the best by this factor is not considered for the ensemble.
MAX_LOSS_RATIO = 1.6


class ModelSelector:
    """`approximate_models` are the labels whose search scores do not come from the common folds."""

    def __init__(
        self,
        metric: Metric,
        table: TrainingTable,
        splitter: RowSplitter,
        approximate_models: set[str],
    ) -> None:
        self._metric, self._splitter, self._task = metric, splitter, get_task(table.task)
        self._y, self._sample_weight = table.frame[table.target].to_numpy(), table.sample_weight
        self._approximate_models = approximate_models

    def select_and_refit(self, split: Split, searches: list[SearchSnapshot]) -> SelectionSteps:
        selections = yield from self.select_models(searches)
        # On all rows only the best is refitted. On a fold, every entry gets a held-out error.
        refit_count = len(selections) if split.fold else 1
        results = yield [
            self.create_refit_task(split, selection, is_best=index == 0)
            for index, selection in enumerate(selections[:refit_count])
        ]
        for index, result in enumerate(results):
            selections[index] = replace(selections[index], refit=result)
        return selections

    def select_models(self, searches: list[SearchSnapshot]) -> SelectionSteps:
        """Return each search's selection, the best first, without refitting any."""
        candidates = {s: self._list_top_candidates(s, s.best) for s in searches if s.best}
        if self._task.calibrates or sum(map(len, candidates.values())) > 1:
            yield from self._rescore_candidates(candidates)
        selections = [self._build_selection(s, top) for s, top in candidates.items() if top]
        selections.sort(key=lambda selection: self._metric.to_loss(selection.score))
        return selections

    def create_refit_task(self, split: Split, selection: Selection, is_best: bool) -> RefitTask:
        return RefitTask(
            split,
            selection.search.entry.preparation,
            [ModelConfig(member.model, member.params) for member in selection.members],
            selection.weights,
            computes_importance=is_best and split.repeat == 1,
            runs_backtest=not split.fold,
        )

    def _list_top_candidates(self, search: SearchSnapshot, best: Incumbent) -> list[Incumbent]:
        if len(search.models) == 1:
            return [best]
        incumbents = [incumbent for model in search.models for incumbent in model.incumbents]
        # With more rows a difference in loss is more certain, and a weaker model adds less.
        row_count = len(self._splitter.get_search_indices(search.split))
        max_ratio = min(MAX_LOSS_RATIO, 1 + 10 / math.sqrt(row_count))
        min_loss = min(incumbent.loss for incumbent in incumbents)
        return [incumbent for incumbent in incumbents if incumbent.loss <= max_ratio * min_loss]

    def _rescore_candidates(
        self, candidates: dict[SearchSnapshot, list[Incumbent]]
    ) -> Generator[list[Task], list[Any], None]:
        """Give every candidate a score on the common folds, and out-of-fold predictions."""
        unscored = [
            (search, candidate)
            for search, top in candidates.items()
            for candidate in top
            if candidate.model in self._approximate_models
            or (self._is_combined(top) and candidate.result.predictions is None)
        ]
        results = yield [
            EvaluationTask(
                search.split, search.entry.preparation, c.model, c.params, is_rescoring=True
            )
            for search, c in unscored
        ]
        for (search, candidate), result in zip(unscored, results, strict=True):
            index = candidates[search].index(candidate)
            if result.status is TrialStatus.OK:
                loss = self._metric.to_loss(result.score)
                candidates[search][index] = replace(candidate, loss=loss, result=result)
            else:
                del candidates[search][index]

    def _is_combined(self, candidates: list[Incumbent]) -> bool:
        """Whether an ensemble is fitted to the out-of-fold predictions of `candidates`."""
        return len(candidates) > 1 or self._task.calibrates

    def _build_selection(self, search: SearchSnapshot, candidates: list[Incumbent]) -> Selection:
        best = min(candidates, key=lambda candidate: candidate.loss)
        if not self._is_combined(candidates):
            return Selection(search, best, best.result.score or 0.0, [best])
        folds = self._splitter.make_inner_folds(search.split)
        indices = self._splitter.get_search_indices(search.split)
        indices = indices[np.concatenate([test for _, test in folds])]
        y_pred = np.array([candidate.result.predictions for candidate in candidates])
        members = Predictions(
            self._y[indices], y_pred, select_weights(self._sample_weight, indices)
        )
        ensemble = self._task.fit_ensemble(members, indices, self._metric)
        combined = ensemble.combine_predictions(y_pred)
        score = members._replace(
            y_pred=combined, decision_scores=ensemble.compute_decision_scores(combined)
        ).compute_score(self._metric)
        used = [i for i in np.argsort(-ensemble.weights, kind="stable") if ensemble.weights[i]]
        weights = ensemble.select_members(used)
        return Selection(search, best, score, [candidates[i] for i in used], weights)
