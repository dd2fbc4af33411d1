"""The Searcher, Callback and Stopper through which a Tuner maintains the worker pool."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from raysearch.backends.ray.autoscaler import WorkerAutoscaler
from raysearch.backends.ray.trainable import StepState
from raysearch.backends.ray.worker_pool import WorkerPool
from raysearch.errors import InputError, RaysearchError, sanitize_message

MAX_FAILED_STARTS = 100


class RecoverableTunerError(Exception):
    """This Tuner cannot continue, but a new one could."""


class WorkerPoolSearcher(Searcher):
    """Suggests one Tune trial per worker, each with the same `config`."""

    def __init__(self, pool: WorkerPool, autoscaler: WorkerAutoscaler, config: dict[str, Any]):
        super().__init__()
        self.pool = pool
        self.error: Exception | None = None
        self._autoscaler, self._config = autoscaler, config
        self._failed_start_count = 0

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its Searcher, but a run resumes from its journal

    @property
    def is_stopping(self) -> bool:
        return self.error is not None or self.pool.is_closed

    def save(self, checkpoint_path: str) -> None:
        pass

    def set_max_concurrency(self, max_concurrent: int) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        if self.is_stopping:
            return Searcher.FINISHED
        active_count = self.pool.worker_count
        target_count = self._autoscaler.get_target_worker_count(active_count)
        if len(self.pool.starting) + active_count >= target_count:
            return None
        self.pool.starting.add(trial_id)
        return dict(self._config)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        state, content = StepState(result["state"]), result["content"]
        with self._defer_errors():
            if state is StepState.RESULT:
                self.pool.complete_batch(trial_id, result["training_iteration"], content)
            elif state is StepState.IDLE:
                self.pool.record_idle_step(trial_id, result["training_iteration"])
            elif state is StepState.READY:
                self.pool.add_worker(trial_id, content)
                self._failed_start_count = 0
            elif state is StepState.DISCONNECTED:
                raise RecoverableTunerError("the batch queue actor died")
            elif state is StepState.FATAL_ERROR:
                raise InputError(content)
            elif not self.pool.worker_count:
                raise RaysearchError(content)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if trial_id in self.pool.draining:  # a failure arrives through `on_trial_error`
            self.pool.remove_worker(trial_id, "")

    def on_trial_error(self, trial_id: str, traceback: str) -> None:
        cause = sanitize_message((traceback.strip().splitlines() or ["its Ray actor died"])[-1])
        was_starting = trial_id in self.pool.starting
        self.pool.remove_worker(trial_id, cause)
        if not was_starting:
            return
        self._failed_start_count += 1
        with self._defer_errors():
            if import_error := re.search(r"(ModuleNotFound|Import)Error: .*", traceback):
                node = re.search(r"ip=([^,)]+)", traceback)
                raise InputError(
                    f"{f'Node {node[1]}' if node else 'A node'} cannot start a worker "
                    f"({import_error[0]}). Install the same raysearch on every node."
                )
            if self._failed_start_count >= MAX_FAILED_STARTS:
                raise RaysearchError(f"{MAX_FAILED_STARTS} workers failed to start: {cause}")

    @contextmanager
    def _defer_errors(self) -> Iterator[None]:
        """Keep an error until Tune has cleaned up, since Tune would wrap it and leak actors."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error


class TrialErrorCallback(tune.Callback):
    """Tune tells a Searcher that a trial failed, but gives the cause only to callbacks."""

    def __init__(self, searcher: WorkerPoolSearcher) -> None:
        self._searcher = searcher

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        traceback = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
        self._searcher.on_trial_error(trial.trial_id, traceback)


class WorkerPoolStopper(tune.Stopper):
    """Stops a drained worker, and at the end of the run all workers, pending ones included."""

    def __init__(self, searcher: WorkerPoolSearcher) -> None:
        self._searcher = searcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return trial_id in self._searcher.pool.draining

    def stop_all(self) -> bool:
        if is_stopping := self._searcher.is_stopping:
            self._searcher.pool.interrupt_workers()
        return is_stopping
