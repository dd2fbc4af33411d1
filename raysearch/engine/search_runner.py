"""One search: it asks for candidates, replays stored trials and tells results.

When ordered, it keeps a fixed window of trials pending and tells results strictly in the order
asked, so its history does not depend on timing. When asynchronous, it asks only for an idle worker
and tells each result as it arrives.
"""

import math
from dataclasses import dataclass
from typing import Any

from raysearch.algorithms.goals import is_feasible
from raysearch.algorithms.search import Candidate
from raysearch.algorithms.stopping_rules import StoppingRule
from raysearch.config.experiment import Experiment
from raysearch.engine.durations import DurationEstimator
from raysearch.engine.model_search import ModelSearch, select_next_model
from raysearch.engine.plan import Plan
from raysearch.engine.recorder import TrialRecorder, build_record, restore_result
from raysearch.engine.snapshots import Entry, Incumbent, SearchSnapshot
from raysearch.engine.task_types import EvaluationResult, EvaluationTask, Report, Split
from raysearch.errors import InputError
from raysearch.storage.records import JournalRecord, TrialStatus
from raysearch.storage.summary import Variant

SURROGATE_WINDOW, DEFAULT_WINDOW, PUBLISHED_WINDOW = 4, 16, 256
# Cheap asynchronous trials are batched up to this duration, and this fraction of the finished ones.
ASYNCHRONOUS_BATCH_SECONDS, MAX_PENDING_FRACTION, MAX_BATCH_SIZE = 0.05, 1 / 8, 64
# With only a time limit, a search of very cheap candidates would exhaust memory.
DEFAULT_MAX_EVALUATIONS = 20_000
MAX_MISSING_METRIC_TRIALS = 3


@dataclass(slots=True)
class PendingTrial:
    evaluation: int
    model: ModelSearch
    candidate: Candidate
    params: dict[str, Any]
    result: EvaluationResult | None = None
    record: JournalRecord | None = None
    is_replayed: bool = False
    iteration: int | None = None


def _is_serial_when_ordered(experiment: Experiment, entry: Entry) -> bool:
    """Whether to wait for each result. Such a search is ordered only while it has one worker."""
    if experiment.objective is None or experiment.is_always_ordered or experiment.in_flight:
        return False
    is_adaptive = entry.searcher.name not in ("grid", "random") or experiment.pruner != "none"
    return is_adaptive or bool(experiment.placeholders)  # in the driver, batching saves nothing


class SearchRunner:
    def __init__(self, plan: Plan, entry: Entry, split: Split, recorder: TrialRecorder) -> None:
        experiment = plan.experiment
        self.split = split
        self.best: Incumbent | None = None
        self.is_done, self.is_ordered = False, True
        self._name, self._entry = f"{entry.name}/{split.name}", entry
        self._plan, self._recorder = plan, recorder
        self._models = [ModelSearch(plan, entry, spec, split) for spec in entry.models]
        window = DEFAULT_WINDOW
        if experiment.published:
            window = PUBLISHED_WINDOW
        elif any(model.variant is Variant.SURROGATE_ASSISTED for model in self._models):
            window = SURROGATE_WINDOW
        self.ordered_window = experiment.in_flight or window
        self._is_serial = _is_serial_when_ordered(experiment, entry)
        self._budget = entry.evaluations or DEFAULT_MAX_EVALUATIONS
        self._ask_count = self._completed_count = self._missing_metric_count = 0
        self._stored_records = recorder.pop_previous_records(self._name)
        self._pending: dict[int, PendingTrial] = {}  # by evaluation index
        self._evaluation_indices: dict[tuple[str, int], int] = {}  # by model and candidate index
        self._resolved: set[int] = set()  # the pending trials whose result is known

    @property
    def remaining_count(self) -> int:
        return self._budget - self._completed_count

    @property
    def ordered_parallelism(self) -> int:
        return min(self.ordered_window, self.remaining_count)

    @property
    def has_asked_all(self) -> bool:
        return self._ask_count >= self._budget or all(m.is_exhausted for m in self._models)

    def advance_search(self, task_count: int = 0) -> list[tuple[int, EvaluationTask]]:
        """Tell every result that is due, and return new tasks by evaluation index.

        An ordered search fills its window. An asynchronous one creates up to `task_count` tasks,
        and any that an earlier driver lost between stored trials.
        """
        tasks: list[tuple[int, EvaluationTask]] = []
        while not self.is_done:
            if self.is_ordered:
                window = 1 if self._is_serial else self.ordered_window
                while len(self._pending) < window and self._ask_candidate(tasks):
                    pass
                if (evaluation := self._get_next_ordered()) in self._resolved:
                    self._complete_trial(evaluation)
                    continue
            elif self._resolved:
                self._complete_trial(min(self._resolved))
                continue
            elif self._stored_records or len(tasks) < task_count:
                max_pending = self._plan.experiment.in_flight or math.inf
                if len(self._pending) < max_pending and self._ask_candidate(tasks):
                    continue
            elif not self.has_asked_all:
                return tasks
            if self._pending:
                return tasks
            self.stop_search()
        return []

    def receive_result(self, evaluation: int, result: EvaluationResult) -> None:
        trial = self._pending.get(evaluation)
        if trial is not None and trial.result is None:
            self._report_result(trial, result, self._write_record(trial, result))

    def receive_reports(self, evaluation: int, reports: list[Report]) -> StoppingRule | None:
        """Learn from a running trial, and return its refreshed rule. An ordered search does not."""
        trial = self._pending.get(evaluation)
        if self.is_ordered or trial is None or trial.result is not None:
            return None
        trial.model.tell_reports(trial.candidate.index, reports)
        return trial.model.build_stopping_rule(trial.candidate.index)

    def stop_search(self) -> None:
        """End the search. Finished trials count even if an earlier one is still running."""
        if self.is_done:
            return
        self.is_done = True
        finished = [index for index, trial in self._pending.items() if trial.record]
        for evaluation in finished:
            self._complete_trial(evaluation)
        models = {model.label: model for model in self._models}
        for evaluation, record in sorted(self._stored_records.items()):
            if evaluation < self._budget:
                self._record_trial(models[record.model], record, restore_result(record))
        if finished or self._stored_records:
            self.is_ordered = False
        self._pending.clear()
        self._recorder.close_search(self._name, self.best)

    def compute_batch_size(self, durations: DurationEstimator, worker_fraction: float) -> int:
        """Return how many asynchronous tasks to ask for, where one worker serves
        `worker_fraction` searches. Pending trials cannot inform each other, so few are batched."""
        seconds = max(durations.estimate_seconds(m.label, math.inf) for m in self._models)
        window = max(self.ordered_window, MAX_PENDING_FRACTION * self._completed_count)
        max_by_time = ASYNCHRONOUS_BATCH_SECONDS / max(seconds, 1e-9)
        return max(int(min(window * min(worker_fraction, 1), max_by_time, MAX_BATCH_SIZE)), 1)

    def estimate_work_seconds(self, durations: DurationEstimator) -> float:
        """Estimate the remaining work for one worker, from timings or else from the cost model."""
        seconds = sum(durations.estimate_seconds(m.label, m.prior_seconds) for m in self._models)
        # The automatic mode gives most evaluations to its cheaper models.
        return self.remaining_count * seconds / len(self._models) ** 1.5

    def estimate_refit_seconds(self) -> float:
        return sum(model.estimate_refit_seconds() for model in self._models)

    def get_snapshot(self) -> SearchSnapshot:
        return SearchSnapshot(
            name=self._name,
            entry=self._entry,
            split=self.split,
            evaluation_count=self._completed_count,
            best=self.best,
            models=tuple(model.get_snapshot() for model in self._models),
            is_exhausted=all(model.is_exhausted for model in self._models),
        )

    def _ask_candidate(self, tasks: list[tuple[int, EvaluationTask]]) -> bool:
        """Add one pending trial, and its task unless it is stored or a duplicate."""
        evaluation = self._ask_count
        if evaluation >= self._budget or (model := self._select_model()) is None:
            return False
        record = self._stored_records.get(evaluation)
        if record is not None and record.model != model.label:
            model = next((m for m in self._models if m.label == record.model), model)
        if (candidate := model.ask_candidate(record.point if record else None)) is None:
            return False
        params = self._build_params(model, candidate, record)
        self._ask_count += 1
        trial = self._pending[evaluation] = PendingTrial(evaluation, model, candidate, params)
        trial.iteration = model.registry.search.iteration
        self._evaluation_indices[model.label, candidate.index] = evaluation
        if record is not None:
            trial.is_replayed = True
            if self.is_ordered and candidate.duplicate_of is None:
                model.build_stopping_rule(candidate.index)  # a replay repeats every call
            self._report_result(trial, restore_result(record), self._stored_records.pop(evaluation))
        elif model.registry.has_result(candidate.index):
            self._resolved.add(evaluation)
        elif candidate.duplicate_of is None:
            tasks.append((evaluation, self._create_task(trial)))
        return True

    def _select_model(self) -> ModelSearch | None:
        return select_next_model(self._models)

    def _get_next_ordered(self) -> int:
        """Return the evaluation whose result an ordered search tells next."""
        return self._completed_count

    def _build_params(
        self, model: ModelSearch, candidate: Candidate, record: JournalRecord | None
    ) -> dict[str, Any]:
        return record.params if record else model.build_params(candidate)

    def _create_task(self, trial: PendingTrial) -> EvaluationTask:
        model = trial.model
        # The first candidate is the untuned baseline, so it is neither pruned nor staged.
        allow_pruning = not self._plan.experiment.published and trial.candidate.index > 0
        has_incumbent = allow_pruning and model.incumbents
        return EvaluationTask(
            self.split,
            self._entry.preparation,
            model.label,
            model.add_defaults(trial.params),
            incumbent_fold_losses=model.incumbents[0].result.fold_losses if has_incumbent else None,
            allow_stages=allow_pruning,
            stopping_rule=model.build_stopping_rule(trial.candidate.index),
        )

    def _write_record(self, trial: PendingTrial, result: EvaluationResult) -> JournalRecord:
        record = self._build_record(trial, result)
        self._recorder.append_to_journal(record)
        return record

    def _build_record(self, trial: PendingTrial, result: EvaluationResult) -> JournalRecord:
        point = trial.candidate.point.tolist()
        record = build_record(
            self._name, trial.evaluation, trial.model.label, point, trial.params, result
        )
        record.is_asynchronous, record.iteration = not self.is_ordered, trial.iteration
        if self._plan.goals.constraint_count and result.score is not None:
            record.is_infeasible = not is_feasible(self._plan.goals.to_outcome(result.metrics))
        return record

    def _report_result(
        self, trial: PendingTrial, result: EvaluationResult, record: JournalRecord
    ) -> None:
        trial.result, trial.record = result, record
        for index in trial.model.cache_result(trial.candidate.index, result):
            self._resolved.add(self._evaluation_indices[trial.model.label, index])

    def _tell_result(self, trial: PendingTrial) -> EvaluationResult:
        """Return the trial's result, which for a duplicate is its original's."""
        del self._evaluation_indices[trial.model.label, trial.candidate.index]
        reports = trial.result.reports if trial.result else []
        cached = trial.model.tell_result(trial.candidate.index, reports)
        return trial.result or EvaluationResult(**cached._asdict(), node=self._recorder.node)

    def _complete_trial(self, evaluation: int) -> None:
        trial = self._pending.pop(evaluation)
        self._resolved.remove(evaluation)
        result = self._tell_result(trial)
        record = trial.record or self._write_record(trial, result)
        self._record_trial(trial.model, record, result)
        experiment, to_loss = self._plan.experiment, self._plan.objective.to_loss
        if not trial.is_replayed:
            self._recorder.notify_listener(record, experiment.primary_metric, self.best)
            self._check_metric_names(result)
        # A search on a table needs a model to refit.
        if self._recorder.is_stop_requested and (self.best or experiment.objective):
            self.stop_search()
        stop_at = experiment.stop_at
        is_reached = stop_at is not None and self.best and self.best.loss <= to_loss(stop_at)
        if is_reached and not self.is_done:
            if experiment.published:
                if self._is_last_of_iteration(trial):
                    self._pending.clear()
                    self._stored_records.clear()
                    self.stop_search()
            elif experiment.deterministic:
                self._budget = self._ask_count  # waiting for these keeps the history fixed
            else:
                self.stop_search()

    def _is_last_of_iteration(self, trial: PendingTrial) -> bool:
        """Whether a published algorithm tests its stopping criterion after the told `trial`."""
        iterations = [trial.model.registry.search.iteration]
        iterations += [pending.iteration for pending in self._pending.values()]
        return trial.iteration is None or trial.iteration not in iterations

    def _check_metric_names(self, result: EvaluationResult) -> None:
        """End a run whose first trials all lack a metric, rather than spend its whole budget."""
        goals = self._plan.goals
        if result.status is TrialStatus.FAILED and result.metrics and not result.traceback:
            names = {*goals.metrics, *goals.constraints}
            self._missing_metric_count += not names <= result.metrics.keys()
            if self._missing_metric_count == self._completed_count == MAX_MISSING_METRIC_TRIALS:
                raise InputError(result.error or "")

    def _update_best(
        self, model: ModelSearch, record: JournalRecord, result: EvaluationResult
    ) -> None:
        is_duplicate = not result.seconds  # its result was copied
        if result.status is TrialStatus.OK and record.is_feasible and not is_duplicate:
            loss = self._plan.objective.to_loss(result.score or 0.0)
            incumbent = Incumbent(
                loss, model.label, model.add_defaults(record.final_params), result
            )
            model.update_incumbents(incumbent)
            if self.best is None or loss < self.best.loss:
                self.best = incumbent

    def _record_trial(
        self, model: ModelSearch, record: JournalRecord, result: EvaluationResult
    ) -> None:
        self._update_best(model, record, result)
        population_std = model.registry.search.population_std
        self._recorder.record_trial(
            record, self._entry, self._completed_count, self.best, population_std
        )
        self._completed_count += 1
