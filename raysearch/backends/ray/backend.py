"""Running batches on long-lived Ray Tune trials."""

import pickle
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from raysearch.backends.base import QueuedBackend
from raysearch.backends.local_workers import LocalWorkers, start_worker_threads
from raysearch.backends.ray.connection import connect_to_cluster, is_connected
from raysearch.backends.ray.embedded import can_embed, start_embedded_ray
from raysearch.backends.workload import estimate_remaining_seconds
from raysearch.config.experiment import Execution
from raysearch.engine.plan import Plan
from raysearch.engine.snapshots import RunSnapshot
from raysearch.engine.task_queue import Batch
from raysearch.models.user_code import serialize_user_objects
from raysearch.storage.directory import RunDirectory
from raysearch.storage.summary import EngineName

if TYPE_CHECKING:
    from raysearch.backends.ray.worker_pool import WorkerPool

SHUTDOWN_SECONDS = 2.0
# Starting and stopping a Tuner takes longer than the driver needs for less work than this.
MIN_TUNER_WORK_SECONDS = 2.0


class RayBackend(QueuedBackend):
    """Uses the caller's Ray, the cluster at `execution.address`, or else an embedded Ray.

    `Tuner.fit` blocks, so it runs in a thread. The embedded Ray gets `max_local_workers` workers,
    and needs a process that raysearch owns.
    """

    engine = EngineName.RAY

    def __init__(
        self,
        directory: RunDirectory,
        plan: Plan,
        execution: Execution,
        max_local_workers: int,
        owns_process: bool,
        log: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._directory, self._plan, self._log = directory, plan, log
        self._experiment = plan.experiment
        self._driver_workers: LocalWorkers | None = None
        self._start_time, self._tuner_may_start = time.monotonic(), threading.Event()
        self._address = execution.address
        self._is_embedded = execution.address is None and not is_connected()
        self._max_workers = max_local_workers if self._is_embedded else execution.workers
        self.requires_subprocess = self._is_embedded and not (owns_process and can_embed())
        self.shutdown_seconds = SHUTDOWN_SECONDS / (2 if is_connected() else 1)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._is_embedded:
                cpu_count = (self._max_workers or 1) * self._experiment.cpus
                stack.enter_context(start_embedded_ray(cpu_count))
            elif not is_connected():
                stack.enter_context(connect_to_cluster(str(self._address)))
            self._start_tuner(stack)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def worker_count(self) -> int:
        return self._get_workers().worker_count

    def _start_batch(self, batch: Batch) -> None:
        self._get_workers().submit_batch(batch)

    def _stop_batch(self, batch: Batch) -> None:
        for workers in filter(None, [self._driver_workers, self._pool]):
            workers.cancel_batch(batch)

    def on_snapshot(self, snapshot: RunSnapshot) -> None:
        self._autoscaler.snapshot = snapshot
        if not self._pool.worker_count:
            self._autoscaler.check_gpus()
        seconds = estimate_remaining_seconds(snapshot, self._experiment, self._start_time)
        if not self._driver_workers or seconds > MIN_TUNER_WORK_SECONDS:
            self._tuner_may_start.set()

    def _get_workers(self) -> "LocalWorkers | WorkerPool":
        return self._pool if self._pool.worker_count else self._driver_workers or self._pool

    def _count_driver_threads(self) -> int:
        """Return how many threads evaluate in the driver until Ray's first worker has started.

        Only where Ray's one node is this machine: a cluster's head may be reserved for the driver.
        """
        import ray

        experiment = self._experiment
        if self._address or experiment.isolates_trials or experiment.gpus or len(ray.nodes()) > 1:
            return 0
        capacity = self._autoscaler.get_cluster_capacity()
        return min(
            self._plan.objective.driver_thread_count, self._max_workers or capacity, capacity
        )

    def _start_tuner(self, stack: ExitStack) -> None:
        from raysearch.backends.ray.autoscaler import WorkerAutoscaler
        from raysearch.backends.ray.worker_config import WorkerConfig
        from raysearch.backends.ray.worker_pool import WorkerPool

        self._autoscaler = WorkerAutoscaler(self._experiment, self._max_workers, self._log)
        self._autoscaler.check_gpus()
        self._pool = WorkerPool(self._put_event)
        config = WorkerConfig.from_run(self._directory, self._experiment, self._plan.table_address)
        user_objects = serialize_user_objects(self._experiment.user_code, self._plan.user_objects)
        pickled_objects = pickle.dumps(user_objects) if user_objects else None

        def run_until_closed() -> None:
            self._tuner_may_start.wait()
            if self._pool.is_closed:
                return
            try:
                from raysearch.backends.ray.tuner import run_tuners  # Tune takes over a second

                run_tuners(self._pool, self._autoscaler, config, pickled_objects)
            except BaseException as error:
                self._put_event(error)

        if thread_count := self._count_driver_threads():
            workers = start_worker_threads(self._plan, thread_count, self._put_event)
            self._driver_workers = stack.enter_context(workers)
        thread = threading.Thread(target=run_until_closed, name="raysearch-tuner", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._tuner_may_start.set)
        stack.callback(self._pool.close)
