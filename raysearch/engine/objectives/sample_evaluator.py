"""Evaluating the trials of a long table, so that none has to be fitted twice."""

from dataclasses import replace
from functools import cached_property

from raysearch.data.shared_memory import release_freed_memory
from raysearch.engine.objectives.cross_validation import ThreadedEvaluator
from raysearch.engine.objectives.evaluator import MAX_CACHE_BYTES
from raysearch.engine.task_types import (
    EvaluationResult,
    EvaluationTask,
    ModelConfig,
    RefitResult,
    RefitTask,
    Split,
    Task,
)
from raysearch.evaluation.metrics import METRICS
from raysearch.models.cv_data import CrossValidationData
from raysearch.models.fidelity import ScalableModel
from raysearch.models.pipeline import Pipeline

# The most that a worker keeps, between tasks, of one sample of a large table.
MAX_RETAINED_BYTES = 32 * 2**20


def _is_released(data: CrossValidationData) -> bool:
    return data.is_view and data.nbytes > MAX_RETAINED_BYTES


class SampleEvaluator(ThreadedEvaluator):
    """In a shared search on one fold, the held-out model is the winning trial's.

    A worker that did not run that trial fits the same rows again, with the same result.
    """

    @cached_property
    def _best_fits(self) -> dict[tuple[Split, str, str], tuple[float, Pipeline]]:
        """The loss and the model of this worker's best trial, by split, preparation and label."""
        return {}

    def evaluate_task(self, task: EvaluationTask) -> EvaluationResult:
        try:
            return self._evaluate_trial(task)
        finally:
            self._release_folds(task)

    def refit_models(self, task: RefitTask) -> RefitResult:
        try:
            return super().refit_models(task)
        finally:
            self._release_folds(task)

    def _release_folds(self, task: Task) -> None:
        """Otherwise every worker that has run a large trial would keep its arrays."""
        key = (task.split, task.preparation)
        if key in self._cache and _is_released(self._cache[key]):
            del self._cache[key]
            release_freed_memory()

    def _evaluate_trial(self, task: EvaluationTask) -> EvaluationResult:
        # Rescoring is exact and returns predictions, so that no trial needs it afterwards.
        result = super().evaluate_task(replace(task, is_rescoring=True))
        if task.is_promotion and result.score is not None and self._reuses_trial(task, task.model):
            loss = METRICS[self._experiment.primary_metric].to_loss(result.score)
            key = (task.split, task.preparation, task.model)
            # Smaller folds stay cached, together with their boosters.
            data = self.get_cv_data(task.split, task.preparation)
            is_large = data.nbytes > MAX_CACHE_BYTES / 2 or _is_released(data)
            if is_large and (key not in self._best_fits or loss < self._best_fits[key][0]):
                config = ModelConfig(task.model, task.params | (result.param_overrides or {}))
                self._best_fits[key] = loss, self._fit_first_fold(task, config)
        return result

    def _fit_members(self, task: RefitTask) -> list[Pipeline]:
        is_reused = [self._reuses_trial(task, member.model) for member in task.members]
        others = [m for m, reused in zip(task.members, is_reused, strict=True) if not reused]
        refitted = iter(super()._fit_members(replace(task, members=others)) if others else [])
        return [
            self._fit_first_fold(task, member) if reused else next(refitted)
            for member, reused in zip(task.members, is_reused, strict=True)
        ]

    def _reuses_trial(self, task: EvaluationTask | RefitTask, label: str) -> bool:
        is_shared = self._experiment.shared_search and task.split.fold > 0
        if not (is_shared and isinstance(self._models[label], ScalableModel)):
            return False
        return len(self._splitter.make_inner_folds(task.split)) == 1

    def _fit_first_fold(self, task: EvaluationTask | RefitTask, config: ModelConfig) -> Pipeline:
        _, kept = self._best_fits.get((task.split, task.preparation, config.model), (0, None))
        if kept is not None and kept.params == config.params:
            return kept
        model = self._models[config.model]
        assert isinstance(model, ScalableModel)
        source = next(spec.source for spec in self._experiment.models if spec.label == config.model)
        data = self.get_cv_data(task.split, task.preparation)
        return data.fit_first_fold(source, model, config.params)
