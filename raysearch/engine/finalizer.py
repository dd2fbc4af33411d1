"""Running the selection and refit steps of each split through the task queue."""

from functools import partial
from typing import Any

from raysearch.engine.objectives.base import SelectionSteps
from raysearch.engine.snapshots import Selection
from raysearch.engine.task_queue import QueuedTask, TaskQueue
from raysearch.engine.task_types import Split


class SplitFinalizer:
    """Queues the tasks that a selection yields, and resumes it when all have their results."""

    def __init__(self, queue: TaskQueue) -> None:
        self.selections: dict[Split, list[Selection]] = {}
        self._queue = queue

    def run_steps(self, split: Split, steps: SelectionSteps, results: Any = None) -> None:
        try:
            while not (tasks := steps.send(results)):
                results = []
        except StopIteration as stop:
            self.selections[split] = stop.value
            return
        results_by_index: dict[int, Any] = {}

        def receive_result(index: int, result: Any) -> None:
            if index not in results_by_index:
                results_by_index[index] = result
                if len(results_by_index) == len(tasks):
                    self.run_steps(split, steps, [results_by_index[i] for i in range(len(tasks))])

        items = [QueuedTask(task, partial(receive_result, i)) for i, task in enumerate(tasks)]
        self._queue.prepend_tasks(items)
