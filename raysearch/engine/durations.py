"""Running estimates of how long each model takes to evaluate."""

from collections import Counter
from collections.abc import Iterable

from raysearch.engine.snapshots import SlowTrial
from raysearch.engine.task_types import EvaluationTask

# A model's first evaluation includes its imports, so one shorter than this is not used.
IMPORT_SECONDS = 4.0
SMOOTHING_FACTOR = 0.2
# A running trial is slow once it exceeds both this multiple of the mean and this duration.
SLOW_TRIAL_RATIO, MIN_SLOW_TRIAL_SECONDS = 10, 3.0


class DurationEstimator:
    """An exponential moving average of evaluation times, by model label."""

    def __init__(self) -> None:
        self._mean_seconds: dict[str, float] = {}
        self._sample_counts: Counter[str] = Counter()

    @property
    def timed_model_count(self) -> int:
        return len(self._sample_counts)

    def record_duration(self, model: str, seconds: float) -> None:
        self._sample_counts[model] += 1
        if self._sample_counts[model] > 1 or seconds > IMPORT_SECONDS:
            mean = self._mean_seconds.get(model, seconds)
            self._mean_seconds[model] = mean + SMOOTHING_FACTOR * (seconds - mean)

    def estimate_seconds(self, model: str, default: float) -> float:
        return self._mean_seconds.get(model, default)

    def find_slow_trial(self, running: Iterable[tuple[EvaluationTask, float]]) -> SlowTrial | None:
        """Return the longest-running of the slow trials, given each task's duration so far."""
        slow_trials = [
            SlowTrial(task.model, task.params, seconds, mean)
            for task, seconds in running
            if not task.is_promotion
            and (mean := self._mean_seconds.get(task.model)) is not None
            and seconds > max(SLOW_TRIAL_RATIO * mean, MIN_SLOW_TRIAL_SECONDS)
        ]
        return max(slow_trials, key=lambda trial: trial.seconds, default=None)
