"""The Tune Trainable that acts as a worker: it opens the run once, and each step runs a batch."""

import os
import pickle
import socket
from collections.abc import Iterator
from concurrent.futures import Future
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayActorError

from raysearch.backends.ray.embedded import restore_proxies
from raysearch.backends.ray.report_exchange import send_reports
from raysearch.backends.ray.worker_config import WorkerConfig, remove_cached_run
from raysearch.backends.report_stream import RuleReply
from raysearch.backends.workers import ProcessWorker, ThreadWorker, WorkerOutput
from raysearch.engine.executor import format_worker_name
from raysearch.engine.task_types import Report, TrialId
from raysearch.engine.worker_context import WorkerContext
from raysearch.errors import InputError, RaysearchError

IDLE_TIMEOUT_SECONDS = 2.0


class StepState(StrEnum):
    READY = auto()  # content: the pickled actor handle
    RESULT = auto()  # content: the pickled results
    IDLE = auto()
    DISCONNECTED = auto()  # from the queue actor
    FATAL_ERROR = auto()  # content: the message
    RETRYABLE_ERROR = auto()  # content: the message


def _build_step_result(state: StepState, content: bytes | str = "") -> dict[str, Any]:
    return {"state": state.value, "content": content}


class WorkerTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        restore_proxies()
        self.reset_config(config)
        self._worker_config: WorkerConfig = config["worker_config"]
        self._temp_directory = Path(self.logdir).parent
        self._context: WorkerContext | None = None
        self._process_worker: ProcessWorker | None = None
        self._outputs: Iterator[WorkerOutput] = iter(())

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        os.chdir(os.environ["TUNE_ORIG_WORKING_DIR"])  # user code may open relative paths
        return True

    def step(self) -> dict[str, Any]:
        if self._context is None or self.iteration == 0:
            return self._initialize_worker()
        try:
            output = next(self._outputs, None) or self._start_batch(self._context)
        except RayActorError:
            return _build_step_result(StepState.DISCONNECTED)
        if output is None:
            return _build_step_result(StepState.IDLE)
        # Pickled, since Tune would otherwise copy and flatten every result.
        return _build_step_result(StepState.RESULT, pickle.dumps(output))

    def cleanup(self) -> None:
        if self._process_worker:
            self._process_worker.close()
        remove_cached_run(self._temp_directory)

    def _start_batch(self, context: WorkerContext) -> WorkerOutput | None:
        request: Any = ray.get(self._queue.get_batch.remote(self.trial_id, IDLE_TIMEOUT_SECONDS))
        if request is None:
            return None
        tasks, seconds_left, is_retry = pickle.loads(request)
        # In a subprocess, a retried task shows whether it was itself what killed the last actor.
        is_isolated = is_retry or context.plan.experiment.isolates_trials
        worker = self._get_process_worker(context) if is_isolated else ThreadWorker(context)
        self._outputs = worker.run_batch(tasks, seconds_left, is_retry)
        return next(self._outputs)

    def _get_process_worker(self, context: WorkerContext) -> ProcessWorker:
        self._process_worker = self._process_worker or ProcessWorker(
            context.plan, os.getpid(), self._send_reports
        )
        return self._process_worker

    def _send_reports(self, trial_id: TrialId, reports: list[Report]) -> Future[RuleReply]:
        return send_reports(self._queue, trial_id, reports)

    def _create_context(self) -> WorkerContext:
        """The user's objects stay pickled here. Only the subprocess loads them."""
        config, user_objects = self._worker_config, None
        if config.has_user_objects:
            references: Any = ray.get(self._queue.get_user_object_refs.remote())
            user_objects = pickle.loads(ray.get(references)[0])
        context = config.create_context(self._temp_directory, user_objects)
        context.worker_name = format_worker_name(os.getpid())
        return context

    def _initialize_worker(self) -> dict[str, Any]:
        try:
            self._queue = ray.get_actor(self.config["queue_name"])
        except ValueError:
            return _build_step_result(StepState.DISCONNECTED)
        config = self._worker_config
        try:
            self._context = self._context or self._create_context()
            if self._context.plan.experiment.isolates_trials:
                self._get_process_worker(self._context).initialize_process()
        except RayActorError:
            return _build_step_result(StepState.DISCONNECTED)
        except RaysearchError as error:
            # A missing mount or package is permanent, but a storage outage may end.
            is_fatal = isinstance(error, InputError)
            return _build_step_result(
                StepState.FATAL_ERROR if is_fatal else StepState.RETRYABLE_ERROR,
                f"Node {socket.gethostname()} cannot work on {config.run_path}. {error}",
            )
        handle = ray.get_runtime_context().current_actor
        return _build_step_result(StepState.READY, pickle.dumps(handle))
