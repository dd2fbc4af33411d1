"""Backends with a fixed number of workers on this machine: threads, or processes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Self

from raysearch.backends.base import QueuedBackend
from raysearch.backends.local_workers import LocalWorkers, start_worker_threads
from raysearch.backends.report_stream import ReportRequest, RuleReply
from raysearch.backends.workers import ProcessWorker
from raysearch.engine.plan import Plan
from raysearch.engine.task_queue import Batch
from raysearch.engine.task_types import Report, TrialId


class _PoolBackend(QueuedBackend):
    _pool: AbstractContextManager[LocalWorkers]

    def __enter__(self) -> Self:
        self._workers = self._pool.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._pool.__exit__(*exception)

    @property
    def worker_count(self) -> int:
        return self._workers.worker_count

    def _start_batch(self, batch: Batch) -> None:
        self._workers.submit_batch(batch)

    def _stop_batch(self, batch: Batch) -> None:
        self._workers.cancel_batch(batch)


class ThreadPoolBackend(_PoolBackend):
    """For models that release the GIL. It starts at once."""

    def __init__(self, plan: Plan, worker_count: int) -> None:
        super().__init__()
        self._pool = start_worker_threads(plan, worker_count, self._put_event)


class ProcessPoolBackend(_PoolBackend):
    """Starts in about a fifth of the time that Ray takes.

    `environments`, if not empty, has the extra variables of each worker.
    """

    def __init__(
        self, plan: Plan, worker_count: int, environments: Sequence[Mapping[str, str]] = ()
    ) -> None:
        super().__init__()

        def create_worker(index: int) -> ProcessWorker:
            environment = environments[index] if environments else {}
            return ProcessWorker(plan, index, self._send_reports, environment)

        self._pool = LocalWorkers(worker_count, create_worker, self._put_event)

    def _send_reports(self, trial_id: TrialId, reports: list[Report]) -> Future[RuleReply]:
        reply: Future[RuleReply] = Future()
        self._put_event(ReportRequest(trial_id, reports, reply.set_result))
        return reply
