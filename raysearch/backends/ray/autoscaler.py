"""How many workers to request from Ray, as the cluster and the remaining work change."""

import time
from collections.abc import Callable

import ray

from raysearch.config.experiment import Experiment
from raysearch.engine.snapshots import RunSnapshot
from raysearch.errors import InputError

POLL_INTERVAL_SECONDS = 1.0
WARNING_DELAY_SECONDS = 10.0
# A new node cannot speed up a run that has less time than this left.
MIN_SCALE_UP_SECONDS = 15.0
MIN_PENDING_WORKERS = 8
# How long Ray's autoscaler may take to add a node with GPUs.
GPU_WAIT_SECONDS = 900.0


class WorkerAutoscaler:
    """The driver's thread sets `snapshot`, and the Tuner's thread reads the target."""

    def __init__(
        self, experiment: Experiment, max_workers: int | None, log: Callable[[str], None]
    ) -> None:
        self.resources_per_worker: dict[str, float] = {"CPU": experiment.cpus}
        if experiment.gpus:
            self.resources_per_worker["GPU"] = experiment.gpus
        self.snapshot: RunSnapshot | None = None
        self._max_workers, self._log = max_workers, log
        self._peak_parallelism = self._target_count = 1
        self._next_poll_time = 0.0
        self._last_active_time = time.monotonic()
        self._logged_topics: set[str] = set()

    def get_cluster_capacity(self) -> int:
        """Return how many workers the cluster's current nodes can hold."""
        totals = ray.cluster_resources()
        return int(min(totals.get(k, 0) / n for k, n in self.resources_per_worker.items()))

    def check_gpus(self) -> None:
        """Raise if no node has the GPUs of one worker, and none can be expected to join."""
        if not (gpus := self.resources_per_worker.get("GPU")):
            return
        nodes = [node for node in ray.nodes() if node["Alive"]]
        max_count = max((node["Resources"].get("GPU", 0) for node in nodes), default=0)
        if max_count >= gpus:
            return
        is_overdue = time.monotonic() - self._last_active_time > GPU_WAIT_SECONDS
        is_loopback = all(node["NodeManagerAddress"] in ("127.0.0.1", "::1") for node in nodes)
        if is_overdue or is_loopback:
            raise InputError(
                f"`gpus` is {gpus:g}, and no node of the Ray cluster has more than "
                f"{max_count:g}. Add a node with GPUs, or remove --gpus."
            )

    def get_target_worker_count(self, active_count: int) -> int:
        """Return how many workers should exist or be pending, when `active_count` are running."""
        now, snapshot = time.monotonic(), self.snapshot
        if snapshot and now >= self._next_poll_time:
            self._next_poll_time = now + POLL_INTERVAL_SECONDS
            target = capacity = self.get_cluster_capacity()
            # Pending trials make Ray's autoscaler add nodes. Tune scans all trials at every step,
            # so they are limited to doubling the cluster.
            if snapshot.remaining_work_seconds >= MIN_SCALE_UP_SECONDS * capacity:
                target += max(capacity, MIN_PENDING_WORKERS)
            target = min(target, snapshot.max_parallelism, self._max_workers or target)
            self._target_count = max(1, target)
            self._peak_parallelism = max(self._peak_parallelism, snapshot.max_parallelism)
            self._log_status(capacity, active_count, now)
        return self._target_count

    def _log_status(self, capacity: int, active_count: int, now: float) -> None:
        if active_count:
            self._last_active_time = now
        elif now - self._last_active_time > WARNING_DELAY_SECONDS:
            resources = " and ".join(f"{n:g} {k}" for k, n in self.resources_per_worker.items())
            self._log_once(
                "waiting", f"Waiting for a worker to start on a node with {resources} free."
            )
        if min(capacity, self._max_workers or capacity) >= 2 * self._peak_parallelism:
            self._log_once(
                "underused",
                f"The cluster has capacity for {capacity} workers, and this experiment can use "
                f"{self._peak_parallelism}. To use more, raise --in-flight or --evaluations.",
            )

    def _log_once(self, topic: str, message: str) -> None:
        if topic not in self._logged_topics:
            self._logged_topics.add(topic)
            self._log(message)
