"""Workers: a context in this process, or one in a subprocess that isolates each trial."""

import math
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from raysearch.backends.process_calls import initialize_executor, replace_stopping_rule, run_tasks
from raysearch.backends.report_stream import ReportRelay, ReportSender
from raysearch.backends.resources import build_thread_environment
from raysearch.backends.worker_process import IS_POSIX, WorkerDiedError, WorkerProcess
from raysearch.engine.executor import MAX_BATCH_SECONDS, format_worker_name
from raysearch.engine.plan import Plan
from raysearch.engine.task_types import EvaluationResult, EvaluationTask, RefitResult, Task
from raysearch.engine.worker_context import WorkerContext
from raysearch.errors import sanitize_message, sanitize_traceback
from raysearch.models.user_code import is_importable_reference
from raysearch.storage.records import TrialStatus

MAX_CRASHES = 2


class WorkerOutput(NamedTuple):
    """A result or None for each task. The one at `running_index` follows in a second output."""

    results: list[Any]
    running_index: int | None = None


class Worker(ABC):
    @abstractmethod
    def run_batch(
        self, tasks: Sequence[Task], seconds_left: float, is_retry: bool
    ) -> Iterator[WorkerOutput]:
        """Run `tasks`. With `is_retry`, a worker has already died while it held them."""

    @abstractmethod
    def cancel_tasks(self) -> None:
        """From any thread: stop the running task. The worker is not used again."""

    def close(self) -> None:
        return


class ThreadWorker(Worker):
    def __init__(self, context: WorkerContext) -> None:
        self._context = context

    def run_batch(
        self, tasks: Sequence[Task], seconds_left: float, is_retry: bool
    ) -> Iterator[WorkerOutput]:
        yield WorkerOutput(self._context.run_tasks(tasks, seconds_left))

    def cancel_tasks(self) -> None:
        self._context.cancel_tasks()


class ProcessWorker(Worker):
    """Runs user code and retries one task at a time, so that a crash or a timeout has one cause.

    A crash is observed from the same machine, so a lost node is never mistaken for one.
    `number` names the worker, and `send_reports` passes a running trial's reports to the driver.
    """

    def __init__(
        self,
        plan: Plan,
        number: int = 0,
        send_reports: ReportSender | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._plan, self._name = plan, format_worker_name(number)
        self._environment = build_thread_environment(plan.experiment.thread_count)
        self._environment.update(environment or {})
        self._relay = ReportRelay(send_reports) if plan.experiment.objective and IS_POSIX else None
        self._is_cancelled = self._is_initialized = False
        self._process = self._start_process()

    def run_batch(
        self, tasks: Sequence[Task], seconds_left: float, is_retry: bool
    ) -> Iterator[WorkerOutput]:
        deadline = time.monotonic() + seconds_left
        if not (is_retry or self._plan.experiment.isolates_trials):
            self._send_tasks(tasks, deadline)
            yield WorkerOutput(self._process.receive_response())
            return
        self.initialize_process()
        results: list[Any] = [None] * len(tasks)
        return_time = time.monotonic() + MAX_BATCH_SECONDS
        for index, task in enumerate(tasks):
            start_time = self._send_tasks([task], deadline)
            if len(tasks) > 1 and not self._wait_for_response(task, return_time):
                # A slow trial must hold back neither finished results nor waiting tasks.
                yield WorkerOutput(results, running_index=index)
                yield WorkerOutput([self._receive_result(task, start_time, deadline)])
                return
            results[index] = self._receive_result(task, start_time, deadline)
        yield WorkerOutput(results)

    def initialize_process(self) -> None:
        """Wait for the imports, which must not count towards a trial's timeout."""
        if not self._is_initialized:
            evaluator: object = self._plan.objective.create_evaluator()
            if self._plan.shared_file:
                evaluator = self._plan.shared_file.wrap_object(evaluator)
            paths = list(filter(is_importable_reference, self._plan.experiment.user_code))
            report_fd = self._relay.fd if self._relay else None
            self._process.call(initialize_executor, evaluator, paths, report_fd, self._name)
            self._is_initialized = True

    def cancel_tasks(self) -> None:
        self._is_cancelled = True
        self._process.kill()

    def close(self) -> None:
        self._process.close()
        if self._relay:
            self._relay.close()

    def _start_process(self) -> WorkerProcess:
        fds = [item.fd for item in (self._relay, self._plan.shared_file) if item]
        return WorkerProcess(self._environment, fds)

    def _restart_process(self) -> None:
        self._process.close()
        if not self._is_cancelled:
            self._process, self._is_initialized = self._start_process(), False
        if self._is_cancelled:  # checked again, since `cancel_tasks` may have seen the old process
            raise WorkerDiedError("cancelled")

    def _get_timeout(self, task: Task) -> float | None:
        is_trial = isinstance(task, EvaluationTask) and not task.is_rescoring
        return self._plan.experiment.trial_timeout if is_trial else None

    def _send_tasks(self, tasks: Sequence[Task], deadline: float) -> float:
        """Return the start time."""
        self.initialize_process()
        if self._relay:
            self._relay.reset_trial()
        start_time, timeout = time.monotonic(), self._get_timeout(tasks[0])
        self._process.send_request(run_tasks, tasks, deadline - start_time, timeout=timeout)
        return start_time

    def _wait_for_response(self, task: Task, end_time: float) -> bool:
        """Relay reports and rules until the response arrives. Return False at `end_time`."""
        process, relay = self._process, self._relay
        if not (relay and isinstance(task, EvaluationTask) and task.trial_id):
            return end_time == math.inf or process.wait_for_response(end_time - time.monotonic())
        while not process.wait_for_response(
            min(relay.get_poll_seconds(), end_time - time.monotonic())
        ):
            if pickled_rule := relay.exchange_reports(task.trial_id):
                process.send_notification(replace_stopping_rule, pickled_rule)
            if time.monotonic() >= end_time:
                return False
        return True

    def _receive_result(self, task: Task, start_time: float, deadline: float) -> Any:
        crash_count, timeout = 0, self._get_timeout(task) or math.inf
        while True:
            try:
                self._wait_for_response(task, math.inf)
                return self._process.receive_response()[0]
            except WorkerDiedError as error:
                cause, stack = str(error), error.stack_dump
            except MemoryError as error:
                cause, stack = f"MemoryError: {error}".strip(": "), "".join(error.__notes__)
            seconds = time.monotonic() - start_time
            self._restart_process()
            crash_count += 1
            if seconds >= timeout:
                status, message = TrialStatus.TIMEOUT, f"It exceeded trial_timeout={timeout:g} s."
            elif crash_count >= MAX_CRASHES:
                status = TrialStatus.FAILED
                message = sanitize_message(f"It crashed its worker {MAX_CRASHES} times: {cause}")
            else:
                start_time = self._send_tasks([task], deadline)
                continue
            if not isinstance(task, EvaluationTask):
                return RefitResult(error=message)
            reports = self._relay.read_reports() if self._relay else []
            return EvaluationResult(
                status,
                error=message,
                seconds=seconds,
                node=socket.gethostname(),
                traceback=sanitize_traceback(stack) or None,
                metrics={name: v for _, metrics in reports for name, v in metrics.items()},
                reports=reports,
                start_time=time.time() - (time.monotonic() - start_time),
                worker=self._name,
            )
