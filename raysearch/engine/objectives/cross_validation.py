"""The objective of a run on a table: a model's cross-validated error."""

import math
from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

from raysearch.config.experiment import Experiment, ModelSpec
from raysearch.data.preparation import Preparation
from raysearch.data.training import TrainingTable
from raysearch.engine.executor import Evaluator
from raysearch.engine.objectives.base import (
    ModelGroup,
    ModelProfile,
    Objective,
    SelectionSteps,
    check_search_count,
)
from raysearch.engine.objectives.evaluator import CrossValidationEvaluator
from raysearch.engine.objectives.selection import ModelSelector
from raysearch.engine.objectives.splitter import MAX_SEARCH_ROWS, RowSplitter
from raysearch.engine.objectives.table_results import TableResultsBuilder
from raysearch.engine.snapshots import Entry, Incumbent, RunOutcome, SearchSnapshot
from raysearch.engine.task_types import (
    EvaluationResult,
    EvaluationTask,
    RefitResult,
    RefitTask,
    Split,
    Task,
)
from raysearch.errors import InputError
from raysearch.evaluation.metrics import METRICS
from raysearch.models import get_builtin_model
from raysearch.models.base import Model
from raysearch.models.custom import SklearnEstimatorModel
from raysearch.models.resources import Resources, use_resources
from raysearch.storage.records import FULL_DATA_SPLIT
from raysearch.storage.results import StoredResults
from raysearch.tasks import get_task

INVALID_PARAMS_COST_MS = 1.0  # such a candidate fails at once
MAX_VALIDATED_SPLITS = 8
# The memory of a smaller table's tasks does not limit how many run at once.
MIN_LIMITED_CELLS = 25_000_000


class ThreadedEvaluator(CrossValidationEvaluator):
    """Gives each fit its threads and its device."""

    def evaluate_task(self, task: EvaluationTask) -> EvaluationResult:
        with self._use_resources(task):
            return super().evaluate_task(task)

    def refit_models(self, task: RefitTask) -> RefitResult:
        with self._use_resources(task):
            return super().refit_models(task)

    def _use_resources(self, task: Task) -> AbstractContextManager[None]:
        # On a short table, starting threads costs more than they save.
        idle_count = task.thread_count if len(self._y) > MAX_SEARCH_ROWS else 1
        thread_count = max(idle_count, self._experiment.cpus)
        return use_resources(Resources(thread_count, bool(self._experiment.gpus)))


class CrossValidationObjective(Objective):
    splitter_class = RowSplitter

    def __init__(
        self, experiment: Experiment, table: TrainingTable, splitter: RowSplitter | None = None
    ) -> None:
        super().__init__(experiment)
        self._table, self._metric = table, METRICS[experiment.primary_metric]
        self._y = table.frame[table.target].to_numpy()
        self._splitter = splitter or self.splitter_class(experiment, table)
        self._models: dict[str, Model] = {
            str(s.label): get_builtin_model(s.name, table.task)
            if s.name
            else SklearnEstimatorModel(s.source, experiment.cpus)
            for s in experiment.models
        }
        # Not on a long table, since a thread cannot be interrupted during its refit.
        min_rows = max(model.min_rows_for_threads for model in self._models.values())
        if len(self._y) <= MAX_SEARCH_ROWS:
            self.driver_thread_count = 2 if len(self._y) >= min_rows else 1

    @property
    def splitter(self) -> RowSplitter:
        return self._splitter

    def compute_folds(self, splits: list[Split]) -> None:
        """Fill the splitter's caches with what every worker would otherwise compute."""
        self._splitter.make_inner_folds(splits[0])

    def estimate_table_copies(self, task: Task) -> float:
        if self._table.frame.size < MIN_LIMITED_CELLS:
            return 0.0
        if isinstance(task, RefitTask):
            labels = [member.model for member in task.members]
        elif task.is_promotion or self.experiment.sample_rows == []:
            labels = [task.model]
        else:
            return 0.0
        is_lazy = all(self._models[label].accepts_lazy_matrix for label in labels)
        copy_count = 1 if is_lazy and not self.experiment.get_steps(task.preparation) else 2
        return copy_count * min(getattr(task.split, "row_count", math.inf) / len(self._y), 1)

    def to_loss(self, score: float) -> float:
        return self._metric.to_loss(score)

    def list_model_groups(self) -> list[ModelGroup]:
        experiment, groups = self.experiment, []
        for name in experiment.preparations or [""]:
            specs = [spec for spec in experiment.models if name in (spec.preparations or [name])]
            if experiment.automatic and specs:
                groups.append(ModelGroup(name, specs, "auto"))
            else:
                groups += [ModelGroup(name, [spec], str(spec.label)) for spec in specs]
        return groups

    def build_splits(self, entry_count: int) -> list[Split]:
        experiment = self.experiment
        if experiment.outer_folds == "loo" and experiment.test is None:
            check_search_count(len(self._y) * entry_count)  # before the folds fill the memory
        splits = [Split(FULL_DATA_SPLIT)]
        for repeat in range(1, experiment.repeats + 1):
            for fold in range(1, len(self._splitter.get_outer_folds(repeat)) + 1):
                parts = [self._format_repeat(repeat), f"fold-{fold}" * (experiment.test is None)]
                splits.append(Split("/".join(filter(None, parts)) or "split", repeat, fold))
        return splits

    def validate_splits(self, splits: list[Split]) -> None:
        for split in splits[:MAX_VALIDATED_SPLITS]:
            folds = self._splitter.make_inner_folds(split)
            if self._metric.name in ("roc_auc", "average_precision"):
                y = self._y[self._splitter.get_search_indices(split)]
                if len({label for _, test in folds for label in set(y[test])}) < 2:
                    raise InputError(
                        f"{self._metric.name} is undefined, since the validation rows of "
                        f"{split.name} all have one class of {self._table.target!r}. "
                        "Use --metric log_loss, or fewer --outer-folds."
                    )
        indices = self._splitter.get_search_indices(splits[0])
        for name in self.experiment.preparations or [""]:
            if steps := self.experiment.get_steps(name):
                features = self._table.frame[self._table.features]
                preparation = Preparation(steps, self.experiment.seed)
                preparation.fit(features.iloc[indices], self._y[indices]).transform(features)

    def create_profile(self, spec: ModelSpec, split: Split) -> ModelProfile:
        train = self._splitter.get_split_indices(split)[0]
        profile = _TableModelProfile(
            self._models[str(spec.label)],
            row_count=len(self._splitter.get_search_indices(split)),
            refit_row_count=len(train),
            feature_count=len(self._table.features),
        )
        profile.has_cost_model = spec.name is not None
        # Held-out rows have no effect.
        profile.forced_params = get_task(self._table.task).get_forced_params(self._y[train])
        return profile

    def create_evaluator(self) -> Evaluator:
        return ThreadedEvaluator(self.experiment, self._table, self._splitter, self._models)

    def select_best(self, split: Split, searches: list[SearchSnapshot]) -> SelectionSteps:
        approximate = {label for label, m in self._models.items() if not m.validates_exactly}
        return self._create_selector(approximate).select_and_refit(split, searches)

    def add_results(
        self, results: StoredResults, outcome: RunOutcome, entries: list[Entry]
    ) -> None:
        builder = TableResultsBuilder(self.experiment, self._table, self._splitter, outcome)
        builder.add_results(results, entries)

    def _create_selector(self, approximate_models: set[str]) -> ModelSelector:
        return ModelSelector(self._metric, self._table, self._splitter, approximate_models)


class _TableModelProfile(ModelProfile):
    def __init__(
        self, model: Model, row_count: int, refit_row_count: int, feature_count: int
    ) -> None:
        super().__init__()
        self.row_count = row_count
        self._model, self._feature_count = model, feature_count
        self._refit_row_ratio = refit_row_count / row_count

    def estimate_cost_ms(self, params: dict[str, Any]) -> float:
        try:
            return float(self._model.estimate_cost_ms(self.row_count, self._feature_count, params))
        except (TypeError, ValueError):
            return INVALID_PARAMS_COST_MS

    def estimate_refit_seconds(self, incumbent: Incumbent) -> float:
        """Estimate the time to rescore, refit and explain `incumbent`."""
        seconds, ratio = incumbent.result.seconds, self._refit_row_ratio
        if self.has_cost_model:  # a worker's first evaluation also includes its imports
            seconds = min(seconds, 3 * self.estimate_cost_ms(incumbent.params) / 1000)
        return 0.01 + seconds * (0.2 + 0.25 * ratio if self._model.validates_exactly else 4 + ratio)

    def get_family(self, params: dict[str, Any]) -> Hashable:
        return self._model.get_diversity_key(params)
