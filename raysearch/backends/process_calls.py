"""The functions that a worker process runs for its `ProcessWorker`."""

import pickle
import pkgutil
from collections.abc import Sequence
from typing import Any

from raysearch.backends.report_stream import ReportFileWriter
from raysearch.engine.executor import Evaluator, TaskExecutor
from raysearch.engine.task_types import Task
from raysearch.errors import InputError, format_exception

_executor: TaskExecutor | None = None


def initialize_executor(
    evaluator: Evaluator, import_paths: list[str], report_fd: int | None, worker_name: str
) -> None:
    global _executor
    for path in import_paths:
        try:
            pkgutil.resolve_name(path)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"A worker process cannot import {path!r} ({format_exception(error)}). "
                "Define it in a module file, or pass the object itself."
            ) from None
    evaluator.import_dependencies()
    if report_fd is not None:
        evaluator.report_channel = ReportFileWriter(report_fd)
    _executor = TaskExecutor(evaluator)
    _executor.worker_name = worker_name


def replace_stopping_rule(pickled_rule: bytes) -> None:
    if _executor and _executor.evaluator.report_channel:
        _executor.evaluator.report_channel.stopping_rule = pickle.loads(pickled_rule)


def run_tasks(tasks: Sequence[Task], seconds_left: float) -> list[Any]:
    assert _executor is not None
    return _executor.run_tasks(tasks, seconds_left)
