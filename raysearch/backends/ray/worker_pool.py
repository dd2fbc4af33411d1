"""The state of the Ray workers, shared between the driver's thread and the Tuner's.

A Tune trial per candidate costs a directory, a snapshot entry and 5 ms or more of driver time, and
Tune kills an actor that has no pending trial. So each Tune trial is a worker that runs many
batches. Tune keeps every result of a running trial, so a worker is drained after
`MAX_STEPS_PER_WORKER` steps, and its successor reuses the actor.
"""

import pickle
import threading
import time
from collections.abc import Callable
from typing import Any

import ray

from raysearch.backends.base import BatchResult, Event, build_batch_result
from raysearch.engine.task_queue import Batch

MAX_STEPS_PER_WORKER = 250


class WorkerPool:
    """`on_event` receives each result and report, and None when a worker has started."""

    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self.is_closed = False
        self.result_count = 0
        self.starting: set[str] = set()
        self.draining: set[str] = set()
        self.on_event = on_event
        self._lock = threading.Lock()
        self._queue_actor: Any = None
        self._deadlines: dict[Batch, float] = {}  # the batches that wait for a worker
        self._idle: dict[str, None] = {}
        self._busy: dict[str, Batch] = {}
        self._handles: dict[str, bytes] = {}

    @property
    def worker_count(self) -> int:
        return len(self._idle) + len(self._busy) + len(self.draining)

    def close(self) -> None:
        self.is_closed = True
        self.interrupt_workers()

    def submit_batch(self, batch: Batch) -> None:
        with self._lock:
            self._deadlines[batch] = time.monotonic() + batch.seconds_left
            self._dispatch_batches()

    def cancel_batch(self, batch: Batch) -> None:
        with self._lock:
            self._deadlines.pop(batch, None)
            for worker_id in [key for key, running in self._busy.items() if running is batch]:
                self._kill_worker(worker_id)

    def attach_queue(self, queue_actor: Any) -> None:
        self._queue_actor = queue_actor

    def detach_queue(self, cause: str) -> None:
        """Forget the workers of a Tuner that has ended, and report their batches as lost."""
        for worker_id in [*self.starting, *self._idle, *self._busy, *self.draining]:
            self.remove_worker(worker_id, cause)

    def add_worker(self, worker_id: str, handle: bytes) -> None:
        with self._lock:
            self.starting.remove(worker_id)
            self._handles[worker_id], self._idle[worker_id] = handle, None
            self._dispatch_batches()
        self.on_event(None)

    def remove_worker(self, worker_id: str, cause: str) -> None:
        with self._lock:
            self.starting.discard(worker_id)
            self.draining.discard(worker_id)
            self._idle.pop(worker_id, None)
            self._handles.pop(worker_id, None)
            if batch := self._busy.pop(worker_id, None):
                self.on_event(BatchResult(batch, worker_failure=cause))

    def complete_batch(self, worker_id: str, step_count: int, content: bytes) -> None:
        with self._lock:
            if batch := self._busy.pop(worker_id, None):
                self.result_count += 1
                result = build_batch_result(batch, pickle.loads(content))
                if result.continuation:
                    self._busy[worker_id] = result.continuation
                else:
                    self._release_worker(worker_id, step_count)
                self.on_event(result)

    def record_idle_step(self, worker_id: str, step_count: int) -> None:
        with self._lock:
            if worker_id in self._idle:  # otherwise a batch is on its way to it
                self._release_worker(worker_id, step_count)

    def interrupt_workers(self) -> None:
        """Wake idle workers and kill busy ones: `Tuner.fit` waits until every step returns."""
        with self._lock:
            for worker_id in (*self.starting, *self._idle):
                self._queue_actor.put_batch.remote(worker_id, None)
            for worker_id in self._busy:
                self._kill_worker(worker_id)

    def _kill_worker(self, worker_id: str) -> None:
        if handle := self._handles.pop(worker_id, None):
            ray.kill(pickle.loads(handle))

    def _release_worker(self, worker_id: str, step_count: int) -> None:
        self._idle.pop(worker_id, None)
        if worker_id not in self._handles:
            return  # killed
        if step_count < MAX_STEPS_PER_WORKER:
            self._idle[worker_id] = None
            self._dispatch_batches()
        else:
            self.draining.add(worker_id)
            self._queue_actor.put_batch.remote(worker_id, None)

    def _dispatch_batches(self) -> None:
        while self._idle and self._deadlines:
            worker_id, batch = self._idle.popitem()[0], next(iter(self._deadlines))
            self._busy[worker_id] = batch
            seconds_left = self._deadlines.pop(batch) - time.monotonic()
            request = pickle.dumps((batch.tasks, seconds_left, batch.is_retry))
            self._queue_actor.put_batch.remote(worker_id, request)
