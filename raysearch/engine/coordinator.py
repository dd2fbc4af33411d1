"""Connects a run's searches to its task queue, time budget and finalizer."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any

from raysearch.algorithms.stopping_rules import StoppingRule
from raysearch.config.experiment import is_placeholder
from raysearch.engine.durations import DurationEstimator
from raysearch.engine.finalizer import SplitFinalizer
from raysearch.engine.memory_limit import MemoryLimit
from raysearch.engine.ordering import OrderingPolicy
from raysearch.engine.plan import Plan
from raysearch.engine.promoting_runner import create_search_runner
from raysearch.engine.recorder import TrialRecorder
from raysearch.engine.retry import record_worker_failure
from raysearch.engine.running_trials import ActivityTracker, WorkerActivity
from raysearch.engine.search_runner import SearchRunner
from raysearch.engine.snapshots import RunOutcome, RunSnapshot
from raysearch.engine.task_queue import Batch, QueuedTask, TaskQueue
from raysearch.engine.task_types import (
    EvaluationResult,
    EvaluationTask,
    RefitTask,
    Report,
    Split,
    TrialId,
)
from raysearch.engine.time_budget import TimeBudget
from raysearch.storage.records import TrialStatus

# How long a worker may take to notice that the deadline has passed.
GRACE_SECONDS = 0.2


class Coordinator:
    """Decides what runs next. A backend takes its batches and returns their results."""

    def __init__(self, plan: Plan, recorder: TrialRecorder, time_budget: TimeBudget) -> None:
        self.time_budget = time_budget
        self.in_flight: dict[Batch, float] = {}  # with the time at which each was handed out
        self._plan, self._recorder = plan, recorder
        self._timed_out = self._is_stalled = False
        self._durations = DurationEstimator()
        self._queue = TaskQueue(self._durations)
        self._memory_limit = MemoryLimit(plan.objective)
        self._finalizer = SplitFinalizer(self._queue)
        self._worker_count = 1
        self.core_count = 0  # the cores that all workers share, or 0 if they are on several nodes
        self._activity = ActivityTracker()
        self._active_splits = {
            split: [
                create_search_runner(plan, e, split, recorder, time_budget) for e in plan.entries
            ]
            for split in plan.splits
        }
        self._searches = list(chain.from_iterable(self._active_splits.values()))
        self._search_names = {search: search.get_snapshot().name for search in self._searches}
        self._searches_by_name = {name: search for search, name in self._search_names.items()}
        self._rotation = deque(self._searches)  # the order in which asynchronous searches ask
        window_total = sum(search.ordered_window for search in self._searches)
        self._policy = OrderingPolicy(plan.experiment, window_total)
        self._is_ordered = True
        if recorder.has_asynchronous_records and self._policy.allows_asynchronous:
            self._switch_to_asynchronous()
        # Interleaved, so that every search's first candidate precedes any search's second.
        rounds = zip_longest(*[self._advance_search(search) for search in self._searches])
        self._queue.append_tasks(filter(None, chain.from_iterable(rounds)))

    @property
    def is_finished(self) -> bool:
        return len(self._finalizer.selections) == len(self._plan.splits)

    @property
    def is_ordered(self) -> bool:
        return self._is_ordered

    def set_worker_count(self, worker_count: int) -> None:
        self._worker_count = max(worker_count, 1)
        # Ctrl-C during a batch in the caller's process would lose its finished trials.
        is_callable = is_placeholder(self._plan.experiment.objective or "")
        self._queue.allows_batching = worker_count > 1 or not is_callable
        self._activity.set_worker_count(worker_count)
        if self._is_ordered and worker_count > self._policy.max_ordered_workers:
            self._switch_to_asynchronous()
            for search in self._searches:
                self._queue.append_tasks(self._advance_search(search))

    def pop_batch(self) -> Batch | None:
        """Return a batch for one worker, or None if results must come first."""
        seconds_left = self.time_budget.search_seconds_left
        batch = self._pop_admitted_batch(self._worker_count, seconds_left)
        if batch is None and not self._is_ordered:
            self._ask_next_search()
            batch = self._pop_admitted_batch(1, seconds_left)
        if batch:
            self.in_flight[batch] = self.time_budget.clock()
            self._activity.add_batch(batch)
            task = batch.items[0].task
            if isinstance(task, RefitTask) or task.is_promotion:  # it is alone in its batch
                batch.items[0].task = replace(task, thread_count=self._count_available_threads())
        return batch

    def receive_reports(self, trial_id: TrialId, reports: list[Report]) -> StoppingRule | None:
        """Deliver a running trial's new `reports`. Return its new rule, or None for no change."""
        if (item := self._activity.find_task(trial_id)) is None:
            return None
        item.last_report = reports[-1] if reports else item.last_report
        if self._is_ordered:
            return None
        # A report without every objective may yet be merged with another of its step.
        names = set(self._plan.experiment.metrics)
        complete = [report for report in reports if names <= report[1].keys()]
        return self._searches_by_name[trial_id[0]].receive_reports(trial_id[1], complete)

    def get_activity(self) -> WorkerActivity:
        """From any thread: return the worker count, the busy count and the running trials."""
        return self._activity.get_activity()

    def complete_batch(
        self, batch: Batch, results: Sequence[Any], continuation: Batch | None = None
    ) -> None:
        """Deliver `results`. The task in `continuation`, if there is one, stays in flight."""
        start_time = self.in_flight.pop(batch)
        self._activity.remove_batch(batch, continuation)
        if continuation:
            self.in_flight[continuation] = start_time
        for item, result in zip(batch.items, results, strict=True):
            if result is not None:
                if not item.is_cancelled():
                    item.on_result(result)
            elif not (continuation and item in continuation.items):
                self._queue.append_tasks([item])  # not started, or interrupted by the deadline

    def retry_batch(self, batch: Batch, cause: str) -> None:
        """Requeue a batch whose worker died. A worker failure is never a candidate's score."""
        record_worker_failure(batch, cause)
        self.requeue_batch(batch)

    def requeue_batch(self, batch: Batch) -> None:
        del self.in_flight[batch]
        self._activity.remove_batch(batch)
        self._queue.prepend_tasks(batch.items)

    def reserve_refit_time(self) -> None:
        if self.time_budget.is_limited and not self._timed_out:
            searches = chain.from_iterable(self._active_splits.values())
            seconds = sum(search.estimate_refit_seconds() for search in searches)
            # User code cannot be interrupted, so the driver may have to run every refit itself.
            parallelism = 1 if self._plan.experiment.user_code else self._worker_count
            if self._plan.experiment.sample_rows is not None:  # each is one long fit
                parallelism = min(parallelism, len(self._searches))
            self.time_budget.set_refit_seconds(seconds / parallelism)

    def enforce_deadline(self) -> None:
        """Stop the searches at the deadline, and detect that no worker is free for the refits."""
        if not self.time_budget.is_limited:
            return
        seconds_left = self.time_budget.search_seconds_left
        if seconds_left <= 0 and self._active_splits:
            self._timed_out = True
            for search in self._searches:
                search.stop_search()
                self._finalize_split_if_done(search.split)
        if self._timed_out and seconds_left < -GRACE_SECONDS:
            overdue_count = sum(batch.is_cancelled for batch in self.in_flight)
            self._is_stalled |= overdue_count >= self._worker_count

    def get_snapshot(self) -> RunSnapshot:
        active = [search for search in self._searches if not search.is_done]
        incumbents = [s.best for s in self._searches if s.best and not s.split.fold]
        work_seconds = sum(search.estimate_work_seconds(self._durations) for search in active)
        seconds_left = self.time_budget.search_seconds_left
        is_unbounded = self._policy.allows_asynchronous and not self._plan.experiment.in_flight
        parallelism = sum(
            search.remaining_count if is_unbounded else search.ordered_parallelism
            for search in active
        )
        return RunSnapshot(
            evaluation_count=self._recorder.trial_count,
            planned_count=self._recorder.trial_count + sum(s.remaining_count for s in active),
            best=min(incumbents, key=lambda incumbent: incumbent.loss, default=None),
            max_parallelism=max(parallelism, len(self._queue), 1),
            remaining_work_seconds=min(work_seconds, 2 * seconds_left),
            search_seconds_left=seconds_left,
            is_warmed_up=self._durations.timed_model_count >= len(self._plan.experiment.models),
            is_stalled=self._is_stalled,
            slow_trial=self._durations.find_slow_trial(self._list_running_trials()),
        )

    def get_outcome(self) -> RunOutcome:
        return RunOutcome(
            searches=[search.get_snapshot() for search in self._searches],
            selections={split: self._finalizer.selections[split] for split in self._plan.splits},
            trials=self._recorder.build_trials_table(),
            failures=self._recorder.count_failures(),
            timed_out=self._timed_out,
            is_deterministic=self._policy.is_deterministic
            and all(search.is_ordered for search in self._searches),
        )

    def _pop_admitted_batch(self, share_count: int, seconds_left: float) -> Batch | None:
        # The workers of a cluster do not share one memory.
        worker_count = self._worker_count if self.core_count else math.inf
        pop_batch = partial(self._queue.pop_batch, share_count, seconds_left)
        return self._memory_limit.admit_batch(pop_batch, self.in_flight, worker_count, seconds_left)

    def _list_running_trials(self) -> list[tuple[EvaluationTask, float]]:
        """Return each evaluation that runs alone in its batch, with its duration so far."""
        now = self.time_budget.clock()
        return [
            (task, now - start_time)
            for batch, start_time in self.in_flight.items()
            if len(batch.items) == 1 and isinstance(task := batch.items[0].task, EvaluationTask)
        ]

    def _count_available_threads(self) -> int:
        """Divide the cores among the workers that have work now, or that a search can give some."""
        asking = [s for s in self._searches if not (s.is_done or s.has_asked_all)]
        task_count = len(self.in_flight) + len(self._queue) + sum(s.remaining_count for s in asking)
        busy_count = min(self._worker_count, task_count)
        return max(self.core_count // busy_count, self._plan.experiment.thread_count)

    def _switch_to_asynchronous(self) -> None:
        self._is_ordered = False
        for search in self._searches:
            search.is_ordered = False

    def _ask_next_search(self) -> None:
        """Queue new tasks from the next search in rotation that can suggest any."""
        for _ in range(len(self._rotation)):
            search = self._rotation.popleft()
            if search.is_done or search.has_asked_all:
                continue
            self._rotation.append(search)
            worker_fraction = len(self._rotation) / (self._worker_count + 1)
            count = search.compute_batch_size(self._durations, worker_fraction)
            self._queue.append_tasks(self._advance_search(search, count))
            if len(self._queue):
                return

    def _advance_search(self, search: SearchRunner, ask_count: int = 0) -> list[QueuedTask]:
        tasks = search.advance_search(ask_count)
        if search.is_done:
            self._finalize_split_if_done(search.split)
        return [self._create_item(search, index, task) for index, task in tasks]

    def _create_item(self, search: SearchRunner, index: int, task: EvaluationTask) -> QueuedTask:
        trial_id = (self._search_names[search], index)
        if self._plan.experiment.objective:
            task = replace(task, trial_id=trial_id)
        on_result = partial(self._receive_result, search, index, task)
        return QueuedTask(task, on_result, lambda: search.is_done, trial_id=trial_id)

    def _receive_result(
        self, search: SearchRunner, index: int, task: EvaluationTask, result: EvaluationResult
    ) -> None:
        if result.status is not TrialStatus.TIMEOUT and not task.is_promotion:
            self._durations.record_duration(task.model, result.seconds)
        search.receive_result(index, result)
        self._queue.append_tasks(self._advance_search(search))

    def _finalize_split_if_done(self, split: Split) -> None:
        if split in self._active_splits and all(s.is_done for s in self._active_splits[split]):
            searches = [search.get_snapshot() for search in self._active_splits.pop(split)]
            self._finalizer.run_steps(split, self._plan.objective.select_best(split, searches))
