"""The limit on retries of a task whose worker died."""

from raysearch.engine.task_queue import Batch
from raysearch.engine.task_types import EvaluationTask, Task
from raysearch.errors import RaysearchError

MAX_WORKER_FAILURES = 8


def record_worker_failure(batch: Batch, cause: str) -> None:
    """Count a worker failure against each task, and raise if one reaches the limit."""
    for item in batch.items:
        item.worker_failure_count += 1
        if item.worker_failure_count >= MAX_WORKER_FAILURES and not item.is_cancelled():
            raise RaysearchError(
                f"A worker was lost {MAX_WORKER_FAILURES} times during {_describe_task(item.task)} "
                f"({cause}). It may need more memory. The run can be resumed."
            )


def _describe_task(task: Task) -> str:
    if isinstance(task, EvaluationTask):
        return f"the evaluation of {task.model} with params={task.params}"
    return f"the refit on split {task.split.name!r}"
