"""A fixed number of workers on this machine, fed from one queue."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Self

from raysearch.backends.base import BatchResult, Event, build_batch_result
from raysearch.backends.worker_process import WorkerDiedError
from raysearch.backends.workers import ThreadWorker, Worker
from raysearch.engine.executor import format_worker_name
from raysearch.engine.plan import Plan
from raysearch.engine.task_queue import Batch
from raysearch.engine.worker_context import WorkerContext


class LocalWorkers:
    """One thread per worker passes batches to it, and replaces it if it dies.

    `create_worker` takes the index of the worker.
    """

    def __init__(
        self,
        worker_count: int,
        create_worker: Callable[[int], Worker],
        on_event: Callable[[Event], None],
    ) -> None:
        self._create_worker, self._on_event = create_worker, on_event
        self._threads = [
            threading.Thread(target=self._serve_batches, args=(index,), daemon=True)
            for index in range(worker_count)
        ]
        self._requests: SimpleQueue[tuple[Batch, float] | None] = SimpleQueue()
        self._waiting: set[Batch] = set()
        self._assignments: dict[Worker, Batch | None] = {}
        self._is_closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._assignments:
                worker.cancel_tasks()
        for _thread in self._threads:
            self._requests.put(None)
        for thread in self._threads:
            thread.join()

    @property
    def worker_count(self) -> int:
        return len(self._threads)

    def submit_batch(self, batch: Batch) -> None:
        self._waiting.add(batch)
        self._requests.put((batch, time.monotonic() + batch.seconds_left))

    def cancel_batch(self, batch: Batch) -> None:
        with self._lock:
            self._waiting.discard(batch)
            for worker in [w for w, assigned in self._assignments.items() if assigned is batch]:
                del self._assignments[worker]
                worker.cancel_tasks()

    def _serve_batches(self, index: int) -> None:
        try:
            while not self._is_closed:
                worker = self._create_worker(index)
                try:
                    self._run_worker(worker)
                finally:
                    with self._lock:
                        self._assignments.pop(worker, None)
                    worker.close()
        except BaseException as error:
            self._on_event(error)

    def _run_worker(self, worker: Worker) -> None:
        """Return when the pool is closed, or the worker has died or been cancelled."""
        with self._lock:
            self._assignments[worker] = None
        while not self._is_closed and (request := self._requests.get()):
            batch, deadline = request
            with self._lock:
                if self._is_closed or batch not in self._waiting:
                    continue
                self._waiting.remove(batch)
                self._assignments[worker] = batch
            try:
                seconds_left = deadline - time.monotonic()
                for output in worker.run_batch(batch.tasks, seconds_left, batch.is_retry):
                    result = build_batch_result(batch, output)
                    batch = result.continuation or batch
                    with self._lock:
                        if worker not in self._assignments:
                            return
                        self._assignments[worker] = result.continuation
                    self._on_event(result)
            except (WorkerDiedError, MemoryError) as error:
                self._on_event(BatchResult(batch, worker_failure=str(error) or "out of memory"))
                return


@contextmanager
def start_worker_threads(
    plan: Plan, worker_count: int, on_event: Callable[[Event], None]
) -> Iterator[LocalWorkers]:
    contexts = {index: WorkerContext(plan) for index in range(worker_count)}
    # First, since two threads that import one library can see it half initialised.
    contexts[0].evaluator.import_dependencies()

    def create_worker(index: int) -> Worker:
        context = contexts.pop(index, None) or WorkerContext(plan)
        context.worker_name = format_worker_name(index)
        return ThreadWorker(context)

    # Warning filters are process-wide, and the threads restore them in any order.
    with (
        warnings.catch_warnings(action="ignore"),
        LocalWorkers(worker_count, create_worker, on_event) as workers,
    ):
        yield workers
