"""Which of the submitted batches are running, and what their trials have reported."""

import threading
import time
from typing import Any, NamedTuple

from raysearch.engine.task_queue import Batch, QueuedTask
from raysearch.engine.task_types import EvaluationTask, Report, TrialId


class RunningTrial(NamedTuple):
    search: str
    evaluation: int
    params: dict[str, Any]
    start_time: float  # in Unix seconds
    last_report: Report | None


class WorkerActivity(NamedTuple):
    worker_count: int
    busy_count: int
    running_trials: list[RunningTrial]


class ActivityTracker:
    """Backends start batches in the order submitted, so the oldest ones are those that run."""

    def __init__(self) -> None:
        self._worker_count = 0
        self._start_times: dict[Batch, float] = {}
        self._waiting: dict[Batch, None] = {}
        self._lock = threading.Lock()

    def set_worker_count(self, worker_count: int) -> None:
        if worker_count != self._worker_count:
            with self._lock:
                self._worker_count = worker_count
                self._start_waiting_batches()

    def add_batch(self, batch: Batch) -> None:
        with self._lock:
            self._waiting[batch] = None
            self._start_waiting_batches()

    def remove_batch(self, batch: Batch, continuation: Batch | None = None) -> None:
        with self._lock:
            self._waiting.pop(batch, None)
            start_time = self._start_times.pop(batch, None)
            if continuation:
                self._start_times[continuation] = start_time or time.time()
            self._start_waiting_batches()

    def find_task(self, trial_id: TrialId) -> QueuedTask | None:
        items = (item for batch in (*self._start_times, *self._waiting) for item in batch.items)
        return next((item for item in items if item.trial_id == trial_id), None)

    def get_activity(self) -> WorkerActivity:
        """From any thread. A batch of several short trials is represented by one of them."""
        with self._lock:
            worker_count, start_times = self._worker_count, list(self._start_times.items())
        trials = []
        for batch, start_time in start_times:
            item = next((i for i in reversed(batch.items) if i.last_report), batch.items[0])
            if item.trial_id and isinstance(item.task, EvaluationTask):
                params, report = item.task.params, item.last_report
                trials.append(RunningTrial(*item.trial_id, params, start_time, report))
        return WorkerActivity(worker_count, min(len(start_times), worker_count), trials)

    def _start_waiting_batches(self) -> None:
        while self._waiting and len(self._start_times) < self._worker_count:
            del self._waiting[batch := next(iter(self._waiting))]
            self._start_times[batch] = time.time()
