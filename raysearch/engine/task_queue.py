"""The queue of tasks that wait for a worker, and their grouping into batches."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from raysearch.engine.durations import DurationEstimator
from raysearch.engine.task_types import EvaluationTask, Report, Task, TrialId

# Long enough to amortise a round trip, and short enough that a crash loses little work.
TARGET_BATCH_SECONDS = 0.25
# Less work than this is not divided among workers, since a round trip costs as much.
ROUND_TRIP_SECONDS = 0.002


@dataclass(eq=False, slots=True)
class QueuedTask:
    task: Task
    on_result: Callable[[Any], None]
    is_cancelled: Callable[[], bool] = bool
    worker_failure_count: int = 0
    trial_id: TrialId | None = None
    last_report: Report | None = None


@dataclass(frozen=True, eq=False)
class Batch:
    """Tasks for one worker. Its evaluations must end within `seconds_left` of its creation."""

    items: list[QueuedTask]
    seconds_left: float

    @property
    def tasks(self) -> list[Task]:
        return [item.task for item in self.items]

    @property
    def is_retry(self) -> bool:
        return any(item.worker_failure_count for item in self.items)

    @property
    def is_cancelled(self) -> bool:
        return all(item.is_cancelled() for item in self.items)


class TaskQueue:
    def __init__(self, durations: DurationEstimator) -> None:
        self.allows_batching = True
        self._durations = durations
        self._items: deque[QueuedTask] = deque()

    def __len__(self) -> int:
        return len(self._items)

    def append_tasks(self, items: Iterable[QueuedTask]) -> None:
        self._items.extend(items)

    def prepend_tasks(self, items: list[QueuedTask]) -> None:
        self._items.extendleft(reversed(items))

    def pop_batch(self, worker_count: int, seconds_left: float) -> Batch | None:
        """Remove one worker's part of the queue, up to `TARGET_BATCH_SECONDS` of work."""
        items: list[QueuedTask] = []
        max_size, seconds = math.ceil(len(self._items) / worker_count), 0.0
        while self._items and (len(items) < max_size or seconds < ROUND_TRIP_SECONDS):
            seconds += self._estimate_seconds(self._items[0])
            if items and (seconds > TARGET_BATCH_SECONDS or not self.allows_batching):
                break
            if not (item := self._items.popleft()).is_cancelled():
                items.append(item)
            elif not items:
                seconds = 0.0
        return Batch(items, seconds_left) if items else None

    def _estimate_seconds(self, item: QueuedTask) -> float:
        """Infinite for a task that must run alone: an untimed, final or retried one."""
        task = item.task
        if not isinstance(task, EvaluationTask) or task.is_rescoring or item.worker_failure_count:
            return math.inf
        if task.is_promotion:
            return math.inf
        return self._durations.estimate_seconds(task.model, math.inf)
