"""The interface between a run and its workers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Any, Self

from raysearch.backends.report_stream import ReportRequest
from raysearch.backends.workers import WorkerOutput
from raysearch.engine.snapshots import RunSnapshot
from raysearch.engine.task_queue import Batch
from raysearch.storage.summary import EngineName


@dataclass(frozen=True)
class BatchResult:
    """Either the `results` of a batch's tasks, or the `worker_failure` that lost them.

    A `continuation` holds one task of `batch` that is still running, and counts as submitted.
    """

    batch: Batch
    results: list[Any] | None = None
    worker_failure: str = ""
    continuation: Batch | None = None


# A fatal error is an event too. None only makes `poll` return.
Event = BatchResult | ReportRequest | BaseException | None


def build_batch_result(batch: Batch, output: WorkerOutput) -> BatchResult:
    if output.running_index is None:
        return BatchResult(batch, output.results)
    continuation = replace(batch, items=[batch.items[output.running_index]])
    return BatchResult(batch, output.results, continuation=continuation)


class Backend(ABC):
    """Runs batches. Its workers exist only inside a `with` block, so creating one is free."""

    engine = EngineName.LOCAL
    shutdown_seconds = 0.0  # reserved from the time limit
    # Whether the driver must first move to a subprocess of its own.
    requires_subprocess = False
    # Returns True when another backend should be selected. It is called on every tick, or after
    # every result if `is_provisional`.
    should_replace: Callable[[RunSnapshot], bool] | None = None
    is_provisional = False
    core_count = 0  # the cores that all workers share, or 0 if they may be on several nodes
    # The requests of running trials, which `poll` appends and the event loop answers.
    report_requests: deque[ReportRequest] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    @property
    @abstractmethod
    def worker_count(self) -> int:
        """The number of workers that are running now."""

    @property
    def capacity(self) -> int:
        """The number of batches to keep submitted. One waits, so that no worker does."""
        return self.worker_count + 1

    @abstractmethod
    def submit(self, batch: Batch) -> None:
        """Start or enqueue `batch`, without waiting for it."""

    @abstractmethod
    def poll(self, timeout: float) -> list[BatchResult]:
        """Return the batches that have ended, waiting up to `timeout` seconds for the first."""

    @abstractmethod
    def cancel(self, batch: Batch) -> None:
        """Stop a submitted batch. `poll` never returns it."""

    def on_snapshot(self, snapshot: RunSnapshot) -> None:
        """Receive the run's progress, several times a second."""
        return


class QueuedBackend(Backend):
    """A backend whose results arrive from other threads."""

    def __init__(self) -> None:
        self._events: SimpleQueue[Event] = SimpleQueue()
        self.report_requests: deque[ReportRequest] = deque()
        self._submitted: set[Batch] = set()

    def submit(self, batch: Batch) -> None:
        self._submitted.add(batch)
        self._start_batch(batch)

    def poll(self, timeout: float) -> list[BatchResult]:
        try:
            events = [self._events.get(timeout=timeout)]
        except Empty:
            return []
        results: list[BatchResult] = []
        for event in events + [self._events.get() for _ in range(self._events.qsize())]:
            if isinstance(event, BaseException):
                if not results:
                    raise event
                self._events.put(event)  # raised once these results are in the journal
            elif isinstance(event, ReportRequest):
                self.report_requests.append(event)
            elif event and event.batch in self._submitted:
                self._submitted.remove(event.batch)
                self._submitted.update(filter(None, [event.continuation]))
                results.append(event)
            elif event and event.continuation:
                self._stop_batch(event.continuation)
        return results

    def cancel(self, batch: Batch) -> None:
        self._submitted.remove(batch)
        self._stop_batch(batch)

    def _put_event(self, event: Event) -> None:
        """From any thread: pass `event` to `poll`."""
        self._events.put(event)

    @abstractmethod
    def _start_batch(self, batch: Batch) -> None: ...

    @abstractmethod
    def _stop_batch(self, batch: Batch) -> None: ...
