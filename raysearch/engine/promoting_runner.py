"""One search on a long table: candidates start on a sample, and the best are promoted.

The searcher learns only from the first rung, whose scores are comparable. A promotion is a trial
like any other: it takes an evaluation index, and is journalled with its row count and its parent.
"""

import math
import statistics
from bisect import bisect_left
from collections import deque
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from raysearch.algorithms.search import Candidate
from raysearch.config.spaces import split_space
from raysearch.engine.durations import DurationEstimator
from raysearch.engine.model_search import ModelSearch
from raysearch.engine.objectives.long_table import LongTableObjective, PromotedSearchSnapshot
from raysearch.engine.plan import Plan
from raysearch.engine.promotion import PromotionSchedule, RungResult
from raysearch.engine.recorder import TrialRecorder, restore_result
from raysearch.engine.search_runner import PendingTrial, SearchRunner
from raysearch.engine.snapshots import Entry, SearchSnapshot
from raysearch.engine.task_types import EvaluationResult, EvaluationTask, Split
from raysearch.engine.time_budget import TimeBudget
from raysearch.storage.records import JournalRecord, TrialStatus

# A model stays in the search while its loss is within this over √rows of the best.
TOLERANCE_COEFFICIENT = 7.0
# A model that trails gets one candidate for this many of the leader's or the main model's.
TRAILING_WEIGHT = 3
# A shortened last fit keeps this fraction of its length, even if that overruns the time limit.
MIN_TIME_FRACTION = 0.15
TIMED_TRIAL_COUNT = 15


class _Promotion(NamedTuple):
    parent: RungResult
    row_count: int


def create_search_runner(
    plan: Plan, entry: Entry, split: Split, recorder: TrialRecorder, time_budget: TimeBudget
) -> SearchRunner:
    if isinstance(plan.objective, LongTableObjective):
        return PromotingSearchRunner(plan, entry, split, recorder, time_budget)
    return SearchRunner(plan, entry, split, recorder)


class PromotingSearchRunner(SearchRunner):
    def __init__(
        self,
        plan: Plan,
        entry: Entry,
        split: Split,
        recorder: TrialRecorder,
        time_budget: TimeBudget,
    ) -> None:
        super().__init__(plan, entry, split, recorder)
        self._objective, self._time_budget = cast(LongTableObjective, plan.objective), time_budget
        self._sizes = sizes = self._objective.get_sizes(split)
        self._row_counts = sizes.row_counts[-_count_useful_rungs(entry, len(sizes.row_counts)) :]
        self._models_by_label = {model.label: model for model in self._models}
        self._main_model = max(self._models, key=lambda model: sizes.is_scalable(model.label))
        self._tolerance = TOLERANCE_COEFFICIENT / math.sqrt(sizes.search_row_count)
        # An asynchronous replay may fill a gap, and must not repeat a later stored promotion.
        reserved = {r.parent for r in self._stored_records.values() if r.is_asynchronous}
        self._schedule = PromotionSchedule(
            self._budget,
            len(self._row_counts),
            self._main_model.label,
            self._tolerance,
            {parent for parent in reserved if parent is not None},
        )
        self._promotions: dict[int, _Promotion] = {}  # by evaluation index
        self._candidate_params: dict[int, dict[str, Any]] = {}  # until the trial is recorded
        self._results: dict[int, RungResult] = {}
        self._incumbents: dict[str, RungResult] = {}  # by model: the best of its highest rung
        self._time_ratios = deque[float](maxlen=TIMED_TRIAL_COUNT)
        self._full_size_time_ratio = math.inf
        self._virtual_time, self._virtual_end_times = 0.0, dict[int, float]()

    @property
    def has_asked_all(self) -> bool:
        return self._ask_count >= self._budget

    def estimate_work_seconds(self, durations: DurationEstimator) -> float:
        label, sizes = self._main_model.label, self._sizes
        if not (incumbent := self._incumbents.get(label)):
            return super().estimate_work_seconds(durations)
        seconds = self.estimate_refit_seconds()
        for count, rows in zip(
            self._schedule.list_remaining_counts(), self._row_counts, strict=True
        ):
            params = sizes.scale_params(label, incumbent.candidate_params, rows, None)
            seconds += count * sizes.estimate_trial_seconds(label, params, rows)
        return seconds

    def estimate_refit_seconds(self) -> float:
        # The median ignores the trials that also imported a library or encoded their rows.
        ratio = statistics.median_low([*self._time_ratios] or [1.0])
        ratio = min(ratio, self._full_size_time_ratio)
        incumbents, sizes = self._list_top_incumbents(), self._sizes
        seconds = sum(sizes.estimate_refit_seconds(result, ratio) for result in incumbents)
        has_held_out_fit = self._plan.experiment.shared_search and sizes.fold_count > 1
        return seconds * (2 if has_held_out_fit else 1)

    def get_snapshot(self) -> SearchSnapshot:
        snapshot, incumbents = super().get_snapshot(), self._list_top_incumbents()
        models = tuple(
            replace(model, incumbents=tuple(i for i in incumbents if i.model == model.label))
            for model in snapshot.models
        )
        fraction = self._time_budget.seconds_left / max(self.estimate_refit_seconds(), 1e-9)
        best = min(incumbents, key=lambda incumbent: incumbent.loss, default=None)
        return PromotedSearchSnapshot(
            **vars(replace(snapshot, models=models, best=best)),
            time_fraction=min(max(fraction, MIN_TIME_FRACTION), 1.0),
        )

    def _list_top_incumbents(self) -> list[RungResult]:
        """Return the highest rung's ensemble candidates; below full size, only one."""
        rung = max((incumbent.rung for incumbent in self._incumbents.values()), default=0)
        incumbents = [i for i in self._incumbents.values() if i.rung == rung]
        if rung == len(self._row_counts) - 1:
            max_loss = min((i.loss for i in incumbents), default=0) * (1 + self._tolerance)
            return [incumbent for incumbent in incumbents if incumbent.loss <= max_loss]
        return sorted(incumbents, key=lambda i: (i.model != self._main_model.label, i.loss))[:1]

    def _ask_candidate(self, tasks: list[tuple[int, EvaluationTask]]) -> bool:
        evaluation, schedule = self._ask_count, self._schedule
        if evaluation >= self._budget:
            return False
        if schedule.needs_candidates and self._select_model() is None and not self._pending:
            schedule.end_candidates()
        parent, record = schedule.select_promotion(), self._stored_records.get(evaluation)
        is_candidate = parent is None and schedule.needs_candidates
        if record is not None:
            is_waiting = not (parent or is_candidate) or record.parent in self._pending
            if is_waiting and self._pending and (self.is_ordered or self._resolved):
                return False
            is_candidate = record.parent is None
            parent = None if record.parent is None else self._results.get(record.parent)
        if is_candidate and super()._ask_candidate(tasks):
            schedule.add_candidate()
        elif parent is not None:
            self._add_promotion(parent, tasks)
        else:
            return False
        # On these virtual workers, a promotion ends after about as much other work as its own.
        size = self._get_row_count(evaluation) / self._row_counts[0]
        duration = max(size / max(self.ordered_window - 1, 1), 1)
        self._virtual_end_times[evaluation] = self._virtual_time + duration
        return True

    def _add_promotion(self, parent: RungResult, tasks: list[tuple[int, EvaluationTask]]) -> None:
        evaluation, model = self._ask_count, self._models_by_label[parent.model]
        record = self._stored_records.pop(evaluation, None)
        row_count = record.row_count if record else self._row_counts[parent.rung + 1]
        self._ask_count += 1
        self._promotions[evaluation] = _Promotion(parent, row_count)
        self._schedule.add_promotion(parent, self._find_rung(row_count))
        candidate = Candidate(-1, np.array(parent.point), parent.candidate_params, None)
        rival = self._schedule.get_best(model.label, self._find_rung(row_count))
        params = self._sizes.scale_params(model.label, candidate.params, row_count, parent, rival)
        trial = PendingTrial(evaluation, model, candidate, record.params if record else params)
        self._pending[evaluation] = trial
        if record is None:
            tasks.append((evaluation, self._create_task(trial)))
        else:
            trial.is_replayed = True
            self._report_result(trial, restore_result(record), record)

    def _select_model(self) -> ModelSearch | None:
        """Take the anchor, then every model's starts, then the models that may still win."""
        main, schedule = self._main_model, self._schedule
        available = [m for m in self._models if not (m.is_exhausted or m.is_saturated)]
        if starting := [m for m in available if m.ask_count < max(m.start_count, 1)]:
            return main if main in starting else starting[0]

        def compute_weighted_count(model: ModelSearch) -> float:
            is_leading = model is main or schedule.get_loss_ratio(model.label) <= 1
            return (model.ask_count + 1) * (1 if is_leading else TRAILING_WEIGHT)

        competitive = [model for model in available if schedule.is_competitive(model.label)]
        return min(competitive, key=compute_weighted_count, default=None)

    def _get_next_ordered(self) -> int:
        """Tell by virtual end time, so that a long promotion does not block the window."""
        return min(self._virtual_end_times, key=self._virtual_end_times.__getitem__, default=-1)

    def _build_params(
        self, model: ModelSearch, candidate: Candidate, record: JournalRecord | None
    ) -> dict[str, Any]:
        params = model.add_defaults(model.build_params(candidate))
        self._candidate_params[self._ask_count] = params
        if record is not None:
            return record.params
        return self._sizes.scale_params(model.label, params, self._row_counts[0], None)

    def _create_task(self, trial: PendingTrial) -> EvaluationTask:
        row_count, label = self._get_row_count(trial.evaluation), trial.model.label
        rival = self._schedule.get_best(label, self._find_rung(row_count))
        return EvaluationTask(
            self._objective.get_trial_split(self.split, row_count),
            self._entry.preparation,
            label,
            trial.params,
            incumbent_fold_losses=rival.result.fold_losses if rival else None,
            allow_stages=True,
            is_promotion=trial.evaluation in self._promotions,
        )

    def _build_record(self, trial: PendingTrial, result: EvaluationResult) -> JournalRecord:
        record = super()._build_record(trial, result)
        record.row_count = self._get_row_count(trial.evaluation)
        if promotion := self._promotions.get(trial.evaluation):
            record.parent = promotion.parent.evaluation
        return record

    def _report_result(
        self, trial: PendingTrial, result: EvaluationResult, record: JournalRecord
    ) -> None:
        if trial.evaluation not in self._promotions:
            super()._report_result(trial, result, record)
            return
        trial.result, trial.record = result, record
        self._resolved.add(trial.evaluation)
        if self._time_budget.is_limited:  # its refit needs time, even before it is told
            self._update_incumbent(self._build_rung_result(record, result))

    def _tell_result(self, trial: PendingTrial) -> EvaluationResult:
        self._virtual_time = max(self._virtual_time, self._virtual_end_times.pop(trial.evaluation))
        if trial.result is not None and trial.evaluation in self._promotions:
            return trial.result
        return super()._tell_result(trial)

    def _update_best(
        self, model: ModelSearch, record: JournalRecord, result: EvaluationResult
    ) -> None:
        rung_result = self._build_rung_result(record, result)
        self._candidate_params.pop(record.evaluation, None)
        rung = self._find_rung(record.row_count)
        if rung_result is not None:
            self._update_incumbent(rung_result)
            self.best = min(self._incumbents.values(), key=_get_sort_key)
            if self._sizes.is_scalable(record.model):
                self._time_ratios.append(self._sizes.compute_time_ratio(record))
                if record.row_count == self._row_counts[-1]:
                    self._full_size_time_ratio = self._time_ratios[-1]
            # Only an incumbent needs its predictions.
            rung_result = replace(rung_result, result=replace(result, predictions=None))
            self._results[record.evaluation] = rung_result
        self._schedule.add_completion(rung, rung_result, self._is_anchor(record))

    def _build_rung_result(
        self, record: JournalRecord, result: EvaluationResult
    ) -> RungResult | None:
        if result.status is not TrialStatus.OK or not result.seconds:  # a duplicate takes no time
            return None
        parent = None if record.parent is None else self._results.get(record.parent)
        params = self._candidate_params.get(record.evaluation, record.params)
        return RungResult(
            self._objective.to_loss(result.score or 0.0),
            record.model,
            record.final_params,
            result,
            evaluation=record.evaluation,
            rung=self._find_rung(record.row_count),
            row_count=record.row_count,
            candidate_params=parent.candidate_params if parent else params,
            point=record.point,
            is_anchor=self._is_anchor(record),
        )

    def _update_incumbent(self, result: RungResult | None) -> None:
        if result is not None:
            incumbent = self._incumbents.get(result.model, result)
            self._incumbents[result.model] = min(incumbent, result, key=_get_sort_key)

    def _is_anchor(self, record: JournalRecord) -> bool:
        parent = None if record.parent is None else self._results.get(record.parent)
        return parent.is_anchor if parent else record.evaluation == 0

    def _get_row_count(self, evaluation: int) -> int:
        promotion = self._promotions.get(evaluation)
        return promotion.row_count if promotion else self._row_counts[0]

    def _find_rung(self, row_count: int) -> int:
        return min(bisect_left(self._row_counts, row_count), len(self._row_counts) - 1)


def _get_sort_key(result: RungResult) -> tuple[int, float, int]:
    return -result.rung, result.loss, result.evaluation


def _count_useful_rungs(entry: Entry, rung_count: int) -> int:
    """A model with one configuration, or a small budget of its own, starts on a higher rung."""
    spec, *others = entry.models
    if others:
        return rung_count
    if not split_space(spec.space)[0].dimensions:
        return 1
    return (
        rung_count if spec.evaluations is None else min(max(spec.evaluations // 2, 1), rung_count)
    )
