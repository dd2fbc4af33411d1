"""Running a batch of tasks. It imports only NumPy, so that a worker process starts quickly."""

import math
import socket
import time
import traceback
import warnings
from abc import ABC, abstractmethod
from bdb import BdbQuit
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from raysearch.algorithms.containers import copy_containers
from raysearch.algorithms.goals import Goals
from raysearch.engine.function_call import BoundObjective, bind_objective, call_objective
from raysearch.engine.task_types import (
    EvaluationResult,
    EvaluationTask,
    RefitResult,
    RefitTask,
    Task,
)
from raysearch.engine.trial import ReportChannel, Trial
from raysearch.errors import format_exception, sanitize_traceback
from raysearch.models.deadline import DeadlineExceeded, check_deadline, enforce_deadline
from raysearch.models.user_code import SpaceObjects, UserCode
from raysearch.storage.records import TrialStatus

# A result is durable only once it is returned, so a batch that proves slow returns early.
MAX_BATCH_SECONDS = 0.5


class Evaluator(ABC):
    """Runs tasks in one worker, and holds that worker's caches. A new one can be pickled."""

    report_channel: ReportChannel | None = None

    @abstractmethod
    def evaluate_task(self, task: EvaluationTask) -> EvaluationResult: ...

    def refit_models(self, task: RefitTask) -> RefitResult:
        raise TypeError(f"{type(self).__name__} has no model to refit.")

    def import_dependencies(self) -> None:
        """Import the libraries that the first evaluation would."""
        return


class FunctionEvaluator(Evaluator):
    def __init__(self, code: UserCode, goals: Goals, max_steps: int | None = None) -> None:
        self._code, self._goals = code, goals
        self._max_steps, self._objects = max_steps, SpaceObjects()

    def __getstate__(self) -> dict[str, Any]:
        local_names = ("_objective", "report_channel")  # each process has its own
        return {name: value for name, value in vars(self).items() if name not in local_names}

    @cached_property
    def _objective(self) -> BoundObjective:
        return bind_objective(self._code.load_object())

    def import_dependencies(self) -> None:
        _ = self._objective

    def evaluate_task(self, task: EvaluationTask) -> EvaluationResult:
        channel = self.report_channel or ReportChannel()
        channel.open_trial(task)
        trial = Trial(self._goals, self._max_steps, channel)
        params = copy_containers(task.params)  # it may mutate a list or a dict
        try:
            params = self._objects.restore_params(params)
            result = call_objective(self._objective, params, trial, self._goals)
        except (MemoryError, BdbQuit):
            raise
        except (Exception, SystemExit) as error:
            result = build_failed_result(error)
        result.metrics, result.reports = trial.metrics, trial.reports
        return result


def format_worker_name(number: int) -> str:
    """`number` is unique among the workers of this machine."""
    return f"{socket.gethostname()}:{number}"


def build_failed_result(error: BaseException) -> EvaluationResult:
    stack = sanitize_traceback("".join(traceback.format_exception(error)))
    return EvaluationResult(TrialStatus.FAILED, error=format_exception(error), traceback=stack)


class TaskExecutor:
    """With `is_interactive`, tasks run as the caller's own code would: warnings are shown, quitting
    a debugger ends the run, and a MemoryError fails only its trial."""

    def __init__(self, evaluator: Evaluator, is_interactive: bool = False) -> None:
        self.evaluator, self.is_interactive = evaluator, is_interactive
        self._node = socket.gethostname()
        self.worker_name = format_worker_name(0)
        self._deadline = math.inf
        self._is_cancelled = False
        # Freeing one large block raises glibc's mmap threshold. Each kernel matrix would otherwise
        # be unmapped and page-faulted in again, which takes a fifth of a kernel model's time.
        np.empty(30 * 2**20, np.uint8)

    def run_tasks(self, tasks: Sequence[Task], seconds_left: float) -> list[Any]:
        """Return each task's result, or None for one that was not started or was interrupted."""
        start_time = time.monotonic()
        self._deadline = start_time + seconds_left
        results: list[Any] = []
        with ExitStack() as stack:
            if not self.is_interactive:
                stack.enter_context(np.errstate(all="ignore"))
                stack.enter_context(warnings.catch_warnings(action="ignore"))
            for task in tasks:
                try:
                    if isinstance(task, RefitTask):
                        results.append(self._run_refit(task))
                    else:
                        results.append(self._run_evaluation(task))
                except DeadlineExceeded:
                    results.append(None)
                if time.monotonic() - start_time > MAX_BATCH_SECONDS:
                    break
        return results + [None] * (len(tasks) - len(results))

    def cancel_tasks(self) -> None:
        """From another thread: interrupt the running evaluation and all later ones."""
        self._is_cancelled = True

    def _get_deadline(self) -> float:
        return -math.inf if self._is_cancelled else self._deadline

    def _run_evaluation(self, task: EvaluationTask) -> EvaluationResult:
        start_time, unix_start_time = time.perf_counter(), time.time()
        try:
            with enforce_deadline((lambda: math.inf) if task.is_rescoring else self._get_deadline):
                check_deadline()
                result = self.evaluator.evaluate_task(task)
        except (Exception, SystemExit) as error:
            if isinstance(error, BdbQuit if self.is_interactive else MemoryError):
                raise  # after a MemoryError, the backend retries the task in a new process
            result = build_failed_result(error)
        if result.score is not None and not math.isfinite(result.score):
            result = EvaluationResult(TrialStatus.FAILED, error="The score is not a finite number.")
        result.seconds, result.node = time.perf_counter() - start_time, self._node
        result.start_time, result.worker = unix_start_time, self.worker_name
        return result

    def _run_refit(self, task: RefitTask) -> RefitResult:
        try:
            return self.evaluator.refit_models(task)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            return RefitResult(error=format_exception(error))
