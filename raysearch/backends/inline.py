"""Running tasks in the driver's own thread."""

from raysearch.backends.base import Backend, BatchResult
from raysearch.engine.task_queue import Batch, QueuedTask
from raysearch.engine.task_types import EvaluationTask, Report, TrialId
from raysearch.engine.trial import ReportChannel
from raysearch.engine.worker_context import WorkerContext


class _InlineChannel(ReportChannel):
    """Shows a trial's last report to other threads of the driver."""

    def __init__(self, batch: Batch) -> None:
        self._items: dict[TrialId | None, QueuedTask] = {i.trial_id: i for i in batch.items}

    def open_trial(self, task: EvaluationTask) -> None:
        super().open_trial(task)
        self._item = self._items[task.trial_id]

    def publish_report(self, report: Report) -> None:
        self._item.last_report = report


class InlineBackend(Backend):
    """A submitted batch runs inside the next `poll`, however long it takes."""

    worker_count = capacity = 1

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._batches: list[Batch] = []

    def submit(self, batch: Batch) -> None:
        self._batches.append(batch)

    def poll(self, timeout: float) -> list[BatchResult]:
        batches, self._batches = self._batches, []
        return list(map(self._run_batch, batches))

    def cancel(self, batch: Batch) -> None:
        self._batches.remove(batch)

    def _run_batch(self, batch: Batch) -> BatchResult:
        if self._context.plan.experiment.objective:
            self._context.evaluator.report_channel = _InlineChannel(batch)
        return BatchResult(batch, self._context.run_tasks(batch.tasks, batch.seconds_left))
