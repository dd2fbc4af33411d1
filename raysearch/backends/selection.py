"""Choosing the backend for the rest of a run."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from raysearch.backends.base import Backend
from raysearch.backends.inline import InlineBackend
from raysearch.backends.pool import ProcessPoolBackend, ThreadPoolBackend
from raysearch.backends.ray.backend import RayBackend
from raysearch.backends.ray.connection import check_address, is_connected
from raysearch.backends.resources import assign_gpus, get_cpu_count
from raysearch.backends.workload import estimate_remaining_seconds
from raysearch.config.experiment import Execution, Experiment
from raysearch.engine.plan import Plan
from raysearch.engine.snapshots import RunSnapshot
from raysearch.engine.worker_context import WorkerContext
from raysearch.errors import InputError
from raysearch.models.user_code import is_importable_reference, serialize_user_objects
from raysearch.storage.directory import RunDirectory
from raysearch.storage.summary import EngineName

# Threads start at once but share the GIL, so two do the work of one and a half.
THREAD_COUNT, THREAD_SPEEDUP = 2, 1.5
# The time that a process pool must be expected to save, since each process imports for a second.
MIN_POOL_SAVING_SECONDS = 2.0
# With this much work left, Ray's start-up time is negligible.
MIN_RAY_WORK_SECONDS = 600.0


@dataclass(frozen=True)
class BackendRequest:
    """What a backend needs from the driver. `context` is the driver's own worker context."""

    context: WorkerContext
    directory: RunDirectory
    execution: Execution
    log: Callable[[str], None]
    owns_process: bool = False
    start_time: float = field(default_factory=time.monotonic)


def select_backend(request: BackendRequest, snapshot: RunSnapshot) -> Backend:
    """Return the backend for the remaining work, given the progress in `snapshot`."""
    execution, experiment = request.execution, request.context.plan.experiment
    backend = _create_backend(request, snapshot)
    is_cluster = backend.engine is EngineName.RAY and (execution.address or is_connected())
    if not is_cluster:
        # More threads than cores would spin while they wait for each other.
        requested_count = (execution.workers or 0) * experiment.cpus or get_cpu_count()
        backend.core_count = min(requested_count, get_cpu_count())
    return backend


def validate_execution(experiment: Experiment, execution: Execution) -> None:
    """Raise if the workers that `execution` requests could not run `experiment`."""
    if experiment.gpus > 1 and experiment.gpus % 1:
        raise InputError(f"`gpus` must be a whole number if above 1, not {experiment.gpus:g}.")
    uses_cluster = execution.address or (execution.engine != "local" and is_connected())
    if experiment.gpus and not uses_cluster:
        assign_gpus(experiment.gpus)
    check_address(execution.address)
    uses_xgboost = any(spec.name == "xgboost" for spec in experiment.models)
    if experiment.gpus and uses_xgboost and not (execution.address or is_connected()):
        from raysearch.models.solvers.booster import check_gpu

        check_gpu()  # on a cluster, each worker checks before it trains


def _create_backend(request: BackendRequest, snapshot: RunSnapshot) -> Backend:
    plan, execution = request.context.plan, request.execution
    experiment, is_automatic = plan.experiment, execution.engine == "auto"
    if snapshot.is_stalled and not experiment.gpus:
        return InlineBackend(request.context)
    uses_cluster_gpus = experiment.gpus > 0 and is_automatic and is_connected()
    uses_ray = execution.engine == "ray" or bool(execution.address) or uses_cluster_gpus
    if request.context.is_interactive and not (execution.workers or uses_ray or experiment.gpus):
        execution = execution.model_copy(update={"workers": 1})  # a callable is serial by default
    has_objects = not all(map(is_importable_reference, experiment.user_code))
    requires_processes = bool(
        experiment.trial_timeout
        or experiment.gpus
        or any(map(is_importable_reference, experiment.user_code))
        or (has_objects and (execution.workers or 1) > 1)
    )
    # The caller's function stays where its side effects are. An estimator moves if it can.
    if has_objects and not (uses_ray or requires_processes):
        if experiment.objective:
            request.context.evaluator.import_dependencies()  # raises for an invalid signature
        if experiment.objective or not _can_pickle_user_objects(plan):
            return InlineBackend(request.context)
    worker_count = execution.workers or get_cpu_count() // experiment.cpus
    gpu_environments = assign_gpus(experiment.gpus) if experiment.gpus and not uses_ray else []
    worker_count = min(worker_count, len(gpu_environments) or worker_count)
    may_move_to_ray = is_automatic and not (uses_ray or experiment.gpus) and execution.workers != 1
    is_pool_requested = requires_processes or (execution.workers and not is_automatic)
    if not (uses_ray or is_pool_requested or execution.workers == 1) and (
        backend := _select_provisional_backend(request, snapshot, worker_count)
    ):
        return backend

    def is_ray_faster(snapshot: RunSnapshot) -> bool:
        return may_move_to_ray and snapshot.remaining_work_seconds > MIN_RAY_WORK_SECONDS

    worker_count = max(min(worker_count, snapshot.max_parallelism), 1)
    # Moving discards the running trials, so it pays only for the workers of the caller's cluster.
    moves_later = not execution.workers and is_connected()
    if uses_ray or is_ray_faster(snapshot):
        owns_process, moves_later = request.owns_process, False
        backend = RayBackend(
            request.directory, plan, execution, worker_count, owns_process, request.log
        )
    elif worker_count > 1 or requires_processes:
        backend = ProcessPoolBackend(plan, worker_count, gpu_environments)
    else:
        return InlineBackend(request.context)
    # The driver runs the refits if every worker overruns the deadline.
    backend.should_replace = lambda snapshot: (
        (snapshot.is_stalled and not experiment.gpus) or (moves_later and is_ray_faster(snapshot))
    )
    return backend


def _select_provisional_backend(
    request: BackendRequest, snapshot: RunSnapshot, worker_count: int
) -> Backend | None:
    """Return a backend in this process, or None if `worker_count` processes would be faster."""
    plan = request.context.plan
    uses_threads = worker_count > 1 and plan.objective.driver_thread_count >= THREAD_COUNT
    saved_fraction = 1 / (THREAD_SPEEDUP if uses_threads else 1) - 1 / max(worker_count, 2)

    def is_pool_faster(snapshot: RunSnapshot) -> bool:
        seconds = estimate_remaining_seconds(snapshot, plan.experiment, request.start_time)
        # A new driver would spend half of a worker's start-up time on the models' imports anyway.
        is_cold = request.owns_process and not snapshot.evaluation_count
        return seconds * saved_fraction > MIN_POOL_SAVING_SECONDS / (2 if is_cold else 1)

    if is_pool_faster(snapshot):
        return None
    # The first evaluations run inline, so that their timings can still favour a pool.
    if uses_threads and snapshot.is_warmed_up:
        backend: Backend = ThreadPoolBackend(plan, THREAD_COUNT)
        backend.should_replace = is_pool_faster
    else:
        backend = InlineBackend(request.context)
        backend.should_replace = lambda s: is_pool_faster(s) or (uses_threads and s.is_warmed_up)
    backend.is_provisional = True
    return backend


def _can_pickle_user_objects(plan: Plan) -> bool:
    try:
        serialize_user_objects(plan.experiment.user_code, plan.user_objects)
    except InputError:
        return False
    return True
