"""Everything that depends on the kind of target."""

from raysearch.tasks.base import Task
from raysearch.tasks.classification import Classification
from raysearch.tasks.regression import Regression

TASKS: dict[str, Task] = {task.name: task for task in (Regression(), Classification())}


def get_task(name: str | None) -> Task:
    """Return the task `name`. None, as in a run stored without a task, is regression."""
    return TASKS[name or "regression"]
