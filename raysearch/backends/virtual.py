"""Simulated workers on a virtual clock, for tests and benchmarks."""

import heapq
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from raysearch.backends.base import Backend, BatchResult
from raysearch.engine.task_queue import Batch
from raysearch.engine.task_types import EvaluationResult, EvaluationTask, Task
from raysearch.engine.worker_context import WorkerContext


class VirtualClock:
    """Advances only when told to; with `counts_cpu_time`, also by this thread's CPU time."""

    def __init__(self, counts_cpu_time: bool = False) -> None:
        self._read_cpu_time = time.thread_time if counts_cpu_time else float
        self._offset = -self._read_cpu_time()

    def __call__(self) -> float:
        return self._offset + self._read_cpu_time()

    def set_time(self, seconds: float) -> None:
        self._offset = seconds - self._read_cpu_time()


class VirtualBackend(Backend):
    """Runs each task at once, and returns its result `get_duration(task)` virtual seconds later.

    `intervals` lists the start and end time of every batch.
    """

    def __init__(
        self,
        context: WorkerContext,
        clock: VirtualClock,
        worker_count: int,
        get_duration: Callable[[Task], float],
    ) -> None:
        self.intervals: list[tuple[float, float]] = []
        self._context, self._clock = context, clock
        self._worker_count, self._get_duration = worker_count, get_duration
        self._running: list[tuple[float, int, BatchResult]] = []  # a heap, by end time
        self._sequence = count()

    @property
    def worker_count(self) -> int:
        return self._worker_count

    @property
    def capacity(self) -> int:
        return self._worker_count

    def submit(self, batch: Batch) -> None:
        start_time, seconds, results = self._clock(), 0.0, list[Any]()
        for task in batch.tasks:
            duration = self._get_duration(task)
            has_deadline = isinstance(task, EvaluationTask) and not task.is_rescoring
            if has_deadline and seconds + duration > batch.seconds_left:
                seconds = max(seconds, batch.seconds_left)
                results.append(None)
                continue
            seconds += duration
            (result,) = self._context.run_tasks([task], float("inf"))
            if isinstance(result, EvaluationResult):
                result.seconds = duration
            results.append(result)
        self._clock.set_time(start_time)  # a worker's CPU time is not the driver's
        self.intervals.append((start_time, start_time + seconds))
        entry = (start_time + seconds, next(self._sequence), BatchResult(batch, results))
        heapq.heappush(self._running, entry)

    def poll(self, timeout: float) -> list[BatchResult]:
        now = self._clock()
        next_end_time = self._running[0][0] if self._running else now + timeout
        self._clock.set_time(now := max(now, min(next_end_time, now + timeout)))
        results = []
        while self._running and self._running[0][0] <= now:
            results.append(heapq.heappop(self._running)[2])
        return results

    def cancel(self, batch: Batch) -> None:
        self._running = sorted(entry for entry in self._running if entry[2].batch is not batch)
