"""Running the worker pool in a Tuner, on the Ray that this process is connected to."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError

from raysearch.backends.ray.autoscaler import WorkerAutoscaler
from raysearch.backends.ray.embedded import create_temp_directory, override_environment
from raysearch.backends.ray.hooks import (
    RecoverableTunerError,
    TrialErrorCallback,
    WorkerPoolSearcher,
    WorkerPoolStopper,
)
from raysearch.backends.ray.queue_actor import BatchQueueActor
from raysearch.backends.ray.report_exchange import receive_reports
from raysearch.backends.ray.trainable import WorkerTrainable
from raysearch.backends.ray.worker_config import WorkerConfig
from raysearch.backends.ray.worker_pool import WorkerPool
from raysearch.errors import RaysearchError

MAX_WORKERS = 10_000
MAX_RESTARTS_WITHOUT_PROGRESS = 3
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": str(MAX_WORKERS),  # Ray before 2.57 would default to 1
    "RAY_AIR_NEW_OUTPUT": "0",
}


def run_tuners(
    pool: WorkerPool,
    autoscaler: WorkerAutoscaler,
    config: WorkerConfig,
    pickled_objects: bytes | None,
) -> None:
    """Run a Tuner until `pool` is closed, and replace it after a recoverable error."""
    restart_count = 0
    # Not in a trial's config, which Tune copies for each worker and writes to disk.
    user_object_refs = [ray.put(pickled_objects)] if pickled_objects else []
    while not pool.is_closed:
        previous_result_count = pool.result_count
        try:
            _run_tuner(pool, autoscaler, config, user_object_refs)
        except RecoverableTunerError as error:
            pool.detach_queue(str(error))
            restart_count = restart_count + 1 if pool.result_count == previous_result_count else 0
            if restart_count >= MAX_RESTARTS_WITHOUT_PROGRESS:
                raise RaysearchError(
                    f"Ray failed {restart_count} times without a result: {error}. "
                    "The run can be resumed."
                ) from None


def _run_tuner(
    pool: WorkerPool,
    autoscaler: WorkerAutoscaler,
    config: WorkerConfig,
    user_object_refs: list[Any],
) -> None:
    name = f"raysearch-{secrets.token_hex(8)}"
    driver_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    queue_class = BatchQueueActor.options(name=name, label_selector=driver_node)  # type: ignore[attr-defined]
    queue_actor = queue_class.remote(user_object_refs)
    pool.attach_queue(queue_actor)
    searcher = WorkerPoolSearcher(pool, autoscaler, {"worker_config": config, "queue_name": name})
    try:
        with receive_reports(queue_actor, pool.on_event) if config.has_objective else nullcontext():
            _fit_tuner(searcher, autoscaler.resources_per_worker, name)
    except RuntimeError as error:
        # Tune aborts when a result is lost with its node, or Ray kills a worker for memory.
        if not isinstance(error.__cause__, RayError):
            raise
        searcher.error = searcher.error or RecoverableTunerError(type(error.__cause__).__name__)
    finally:
        ray.kill(queue_actor)
    if not pool.is_closed:
        raise searcher.error or RecoverableTunerError("the Tuner stopped")


def _fit_tuner(searcher: WorkerPoolSearcher, resources: dict[str, float], name: str) -> None:
    # Tune's own storage, with its pickles, is temporary: the run never refers to it.
    with (
        create_temp_directory() as storage_path,
        override_environment(TUNE_ENVIRONMENT),
        _suppress_logging("ray"),
    ):
        tune.Tuner(
            tune.with_resources(WorkerTrainable, tune.PlacementGroupFactory([resources])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                reuse_actors=True,
                max_concurrent_trials=MAX_WORKERS,
            ),
            run_config=tune.RunConfig(
                name=name,
                storage_path=storage_path,
                stop=WorkerPoolStopper(searcher),
                callbacks=[TrialErrorCallback(searcher)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()


@contextmanager
def _suppress_logging(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
