"""Sampling a run's workers and progress, for `raysearch status` and TensorBoard."""

import math
import time

from raysearch.engine.coordinator import Coordinator
from raysearch.engine.running_trials import RunningTrial
from raysearch.engine.snapshots import RunSnapshot
from raysearch.storage.live_status import LiveStatus, RunningTrialRecord
from raysearch.storage.tensorboard import TensorBoardWriter

MAX_LISTED_TRIALS = 2000


class RunMonitor:
    """`update_progress` is for the driver's thread, and `sample_status` for any other."""

    def __init__(
        self, coordinator: Coordinator, tensorboard: TensorBoardWriter, has_trial_budget: bool
    ) -> None:
        self._coordinator, self._tensorboard = coordinator, tensorboard
        self._has_trial_budget = has_trial_budget
        self._start_time = self._rate_start_time = self._snapshot_time = time.monotonic()
        self._snapshot = coordinator.get_snapshot()
        self._replayed_count = self._snapshot.evaluation_count

    def update_progress(self, snapshot: RunSnapshot) -> None:
        if snapshot.evaluation_count != self._snapshot.evaluation_count:
            self._snapshot_time = time.monotonic()
        self._snapshot = snapshot

    def sample_status(self) -> LiveStatus:
        seconds = time.monotonic() - self._start_time
        worker_count, busy_count, trials = self._coordinator.get_activity()
        if worker_count:
            self._tensorboard.write_utilisation(seconds, busy_count, worker_count)
        elif self._snapshot.evaluation_count == self._replayed_count:
            self._rate_start_time = time.monotonic()  # a cluster can take minutes to add a node
        return LiveStatus(
            time=time.time(),
            seconds=round(seconds, 1),
            seconds_left=self._estimate_seconds_left(),
            planned_count=self._snapshot.planned_count if self._has_trial_budget else None,
            worker_count=worker_count,
            busy_count=busy_count,
            running=list(map(_build_trial_record, trials[:MAX_LISTED_TRIALS])),
        )

    def _estimate_seconds_left(self) -> float | None:
        """Extrapolate this driver's rate of trials, up to the time limit."""
        snapshot, seconds_left = self._snapshot, self._coordinator.time_budget.search_seconds_left
        if (count := snapshot.evaluation_count - self._replayed_count) > 0:
            seconds_per_trial = (self._snapshot_time - self._rate_start_time) / count
            end_time = self._snapshot_time + seconds_per_trial * (
                snapshot.planned_count - snapshot.evaluation_count
            )
            seconds_left = min(seconds_left, end_time - time.monotonic())
        return round(max(seconds_left, 0.0), 1) if math.isfinite(seconds_left) else None


def _build_trial_record(trial: RunningTrial) -> RunningTrialRecord:
    step, metrics = trial.last_report or (None, {})
    return RunningTrialRecord(
        search=trial.search,
        evaluation=trial.evaluation,
        params=trial.params,
        seconds=round(time.time() - trial.start_time, 1),
        step=step,
        metrics={name: value for name, value in metrics.items() if math.isfinite(value)},
    )
