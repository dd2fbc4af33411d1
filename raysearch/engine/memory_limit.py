"""The limit on how many tasks on most rows of a large table run at once on one machine."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from raysearch.engine.objectives.base import Objective
from raysearch.engine.task_queue import Batch

# The memory of all running tasks, in multiples of the table.
MIN_TABLE_COPIES, TABLE_COPIES_PER_WORKER = 2.0, 0.25


class MemoryLimit:
    """Defers a batch until it fits. The running tasks get the cores of the idle workers."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._deferred: list[Batch] = []

    def admit_batch(
        self,
        pop_batch: Callable[[], Batch | None],
        running: Iterable[Batch],
        worker_count: float,
        seconds_left: float,
    ) -> Batch | None:
        """Return the oldest deferred batch if it now fits, or else the first popped that does."""
        limit = max(MIN_TABLE_COPIES, TABLE_COPIES_PER_WORKER * worker_count)

        def can_start(batch: Batch) -> bool:
            if not (copy_count := self._count_copies(batch)):
                return True
            # A cancelled task may be uninterruptible, and must not delay the last fit.
            used = sum(self._count_copies(other) for other in running if not other.is_cancelled)
            return not used or used + copy_count <= limit

        self._deferred = [batch for batch in self._deferred if not batch.is_cancelled]
        if self._deferred and can_start(self._deferred[0]):
            return replace(self._deferred.pop(0), seconds_left=seconds_left)
        while batch := pop_batch():
            # A smaller task does not overtake a deferred one, which could otherwise starve.
            if not (self._deferred and self._count_copies(batch)) and can_start(batch):
                return batch
            self._deferred.append(batch)
        return None

    def _count_copies(self, batch: Batch) -> float:
        return self._objective.estimate_table_copies(batch.items[0].task)
