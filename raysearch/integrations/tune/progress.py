"""Follows the results of Tune's trials, to tell a pruned trial from a finished one."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ray.tune.result import DONE, TRAINING_ITERATION

from raysearch.algorithms.goals import Goals
from raysearch.algorithms.space import is_number
from raysearch.errors import InputError


@dataclass
class TrialProgress:
    metrics: dict[str, float] = field(default_factory=dict)  # the latest value of each
    step: float | None = None
    iteration: float | None = None


class ProgressTracker:
    """Tune reports a trial that a scheduler stopped as complete, so this infers the difference.

    Tune passes each result after which a trial continues to `on_trial_result`. A function that
    returns therefore completes with a result that was already passed, and is never pruned.
    """

    def __init__(self, time_attr: str = TRAINING_ITERATION, max_steps: float | None = None) -> None:
        if not isinstance(time_attr, str) or not time_attr:
            raise InputError(f"time_attr must be the name of a reported key, not {time_attr!r}.")
        if max_steps is not None and not (is_number(max_steps) and max_steps > 0):
            raise InputError(f"max_steps must be a positive number, not {max_steps!r}.")
        self.time_attr = time_attr
        self.max_steps = None if max_steps is None else float(max_steps)
        self.trials: dict[str, TrialProgress] = {}
        self._reported_keys: set[str] = set()
        # The largest step at which any trial has "reported", "continued" and "returned".
        self._largest_steps: dict[str, float] = {}

    def record_result(self, trial_id: str, result: Mapping[str, Any], goals: Goals) -> float | None:
        """Record a result after which the trial continues, and return its step if it has one."""
        step = self._update_trial(self.trials.setdefault(trial_id, TrialProgress()), result, goals)
        self._update_largest_step("continued", step)
        return step

    def finish_trial(
        self, trial_id: str, result: Mapping[str, Any], goals: Goals
    ) -> tuple[TrialProgress, bool]:
        """Return the trial's last state, and whether it was pruned."""
        trial = self.trials.pop(trial_id, TrialProgress())
        iteration = self._read_iteration(result)
        is_repeated = iteration is not None and iteration == trial.iteration
        self._update_trial(trial, result, goals)
        if is_repeated and result.get(DONE):
            self._check_reported_keys(trial, goals)
            self._update_largest_step("returned", trial.step)
            return trial, False
        if trial.step is None:
            return trial, False
        if self.max_steps is not None:
            return trial, trial.step < self.max_steps
        reported, continued, returned = (
            self._largest_steps.get(key, -math.inf) for key in ("reported", "continued", "returned")
        )
        # At the first rung, no trial has gone further yet, but another one was allowed to.
        is_at_rung = not is_repeated and returned < trial.step <= continued
        return trial, is_at_rung or (trial.step < reported and continued > -math.inf)

    def get_state(self) -> dict[str, Any]:
        trials = {trial_id: asdict(trial) for trial_id, trial in self.trials.items()}
        for trial in trials.values():
            trial["metrics"] = {k: v for k, v in trial["metrics"].items() if math.isfinite(v)}
        return {
            "time_attr": self.time_attr,
            "max_steps": self.max_steps,
            "trials": trials,
            "reported_keys": sorted(self._reported_keys),
            "largest_steps": dict(self._largest_steps),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "ProgressTracker":
        tracker = cls(state["time_attr"], state["max_steps"])
        tracker.trials = {
            trial_id: TrialProgress(dict(trial["metrics"]), trial["step"], trial["iteration"])
            for trial_id, trial in state["trials"].items()
        }
        tracker._reported_keys = set(state["reported_keys"])
        tracker._largest_steps = dict(state["largest_steps"])
        return tracker

    def _update_trial(
        self, trial: TrialProgress, result: Mapping[str, Any], goals: Goals
    ) -> float | None:
        names = [name for name in (*goals.metrics, *goals.constraints) if name in result]
        trial.metrics |= {name: _convert_to_float(result[name]) for name in names}
        trial.iteration = self._read_iteration(result)
        self._reported_keys.update(names)
        step = _convert_to_float(result.get(self.time_attr))
        if not (math.isfinite(step) and any(name in result for name in goals.metrics)):
            return None
        trial.step = step
        self._reported_keys.add(self.time_attr)
        self._update_largest_step("reported", step)
        return step

    def _read_iteration(self, result: Mapping[str, Any]) -> float | None:
        iteration = _convert_to_float(result.get(TRAINING_ITERATION, result.get(self.time_attr)))
        return iteration if math.isfinite(iteration) else None

    def _update_largest_step(self, key: str, step: float | None) -> None:
        if step is not None:
            self._largest_steps[key] = max(step, self._largest_steps.get(key, step))

    def _check_reported_keys(self, trial: TrialProgress, goals: Goals) -> None:
        """Raise for a misspelt name, which would silently make every trial infeasible or final."""
        if not all(math.isfinite(trial.metrics.get(name, math.nan)) for name in goals.metrics):
            return
        required = dict.fromkeys(goals.constraints, "constraints")
        if (trial.iteration or 0) > 1:
            required[self.time_attr] = "time_attr"
        for name, argument in required.items():
            if name not in self._reported_keys:
                raise InputError(f"{argument} names {name!r}, which no trial has reported.")


def _convert_to_float(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
