"""A worker's view of a run: its plan, and an executor for the plan's tasks."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, Self

from threadpoolctl import LibController, ThreadpoolController

from raysearch.engine.executor import TaskExecutor
from raysearch.engine.plan import Plan, load_plan
from raysearch.engine.task_types import Task
from raysearch.models.user_code import import_object, is_importable_reference
from raysearch.storage.directory import RunDirectory


class WorkerContext(TaskExecutor):
    def __init__(self, plan: Plan) -> None:
        objective = plan.experiment.objective
        is_interactive = objective is not None and not is_importable_reference(objective)
        super().__init__(plan.objective.create_evaluator(), is_interactive)
        self.plan = plan
        self._caller_thread_counts: list[tuple[LibController, int]] = []

    @classmethod
    def from_directory(
        cls, directory: RunDirectory, user_objects: Mapping[str, Any] | None = None
    ) -> Self:
        return cls(load_plan(directory, directory.read_experiment(), user_objects))

    def limit_threads(self) -> AbstractContextManager[object]:
        """Limit the thread pools of numerical libraries, until the returned context exits.

        Floating-point sums depend on the thread count, so this also makes results reproducible.
        The caller's own function keeps its threads, unless it must be reproducible or has `cpus`.
        """
        experiment = self.plan.experiment
        import_module("scipy.linalg")  # only libraries that are already loaded can be limited
        for path in filter(is_importable_reference, experiment.user_code):
            import_object(path)
        controller = ThreadpoolController()
        if self.is_interactive and experiment.cpus == 1 and not experiment.is_always_ordered:
            libraries = controller.lib_controllers
            self._caller_thread_counts = [(item, item.num_threads) for item in libraries]
        return controller.limit(limits=experiment.thread_count)

    def run_tasks(self, tasks: Sequence[Task], seconds_left: float) -> list[Any]:
        for library, thread_count in self._caller_thread_counts:
            library.set_num_threads(thread_count)
        try:
            return super().run_tasks(tasks, seconds_left)
        finally:
            for library, _ in self._caller_thread_counts:
                library.set_num_threads(self.plan.experiment.thread_count)
