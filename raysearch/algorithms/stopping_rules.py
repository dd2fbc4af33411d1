"""Rules that decide whether to stop a running trial, from its own reports alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from raysearch.algorithms.curve_process import Forecast
from raysearch.algorithms.curves import (
    extrapolate_trend,
    find_new_rung,
    is_at_checkpoint,
    read_checkpoints,
    smooth_reports,
)
from raysearch.algorithms.goals import Outcome

# The chance of winning that justifies a whole trial. A part of one needs proportionally less.
MIN_WIN_PROBABILITY = 0.2
MIN_REPORT_COUNT = 3
SAMPLE_COUNT = 256


class StoppingRule(ABC):
    """A pruner's knowledge about one trial, which is immutable and can be pickled to a worker."""

    @abstractmethod
    def should_stop(self, steps: Sequence[float], outcomes: Sequence[Outcome]) -> bool:
        """Return whether to stop a trial that has reported `outcomes` at ascending `steps`.

        Call it after each report, since it decides only at a report that reaches a checkpoint.
        """


@dataclass(frozen=True, eq=False)
class ThresholdRule(StoppingRule):
    """Stops a trial at a rung if each loss that it reports is worse than the rung's threshold."""

    thresholds: Mapping[int, np.ndarray]  # by rung, with NaN for an unreported objective
    max_steps: float

    def should_stop(self, steps: Sequence[float], outcomes: Sequence[Outcome]) -> bool:
        rung = find_new_rung(steps)
        if rung is None or rung not in self.thresholds or steps[-1] >= self.max_steps:
            return False
        thresholds = self.thresholds[rung]
        losses = smooth_reports(steps, outcomes, len(steps) - 1)[: len(thresholds)]
        return not (losses <= thresholds).any()


@dataclass(frozen=True, eq=False)
class WinProbabilityRule(StoppingRule):
    """Stops a trial that is unlikely to end feasible and non-dominated.

    A trial whose own trend would win is never stopped, since the forecasts know only the shapes
    of earlier curves.
    """

    forecasts: tuple[Forecast | None, ...]  # for each objective, then each constraint
    checkpoints: Sequence[int]
    final_step: float
    front: np.ndarray  # the losses to beat, by trial and objective
    max_violations: np.ndarray
    noise: np.ndarray  # the standard deviation of a report, by checkpoint and metric
    is_reported: np.ndarray  # whether most trials have a value, by checkpoint and metric

    def should_stop(self, steps: Sequence[float], outcomes: Sequence[Outcome]) -> bool:
        if len(steps) < MIN_REPORT_COUNT or steps[-1] >= self.final_step:
            return False
        if not is_at_checkpoint(steps, len(steps) - 1):
            return False
        values_by_checkpoint = read_checkpoints(steps, outcomes)
        rows = [row for row, item in enumerate(self.checkpoints) if item in values_by_checkpoint]
        if not rows:
            return False
        values = np.full((len(self.checkpoints), len(self.forecasts)), math.nan)
        values[rows] = [values_by_checkpoint[self.checkpoints[row]] for row in rows]
        is_missing = np.isnan(values[rows[-2:]]) & self.is_reported[rows[-2:]]
        if is_missing[-1].any() or np.isnan(values[rows[-1]]).all():
            return len(rows) > 1 and bool(is_missing.all(axis=0).any())  # it has diverged
        samples = self._sample_finals(values)
        min_probability = MIN_WIN_PROBABILITY * (1 - steps[-1] / self.final_step)
        if self._find_winners(samples).mean() >= min_probability:
            return False
        trend = extrapolate_trend(steps, outcomes, self.final_step, self.noise[rows[-1]])
        # Without a trend, an unreported metric takes its forecast, and a reported one is ideal.
        defaults = np.where(
            np.isnan(values[rows[-1]]), np.sort(samples, axis=0)[SAMPLE_COUNT // 2], -math.inf
        )
        trend = np.where(np.isnan(trend), defaults, trend)
        return not self._find_winners(trend[None])[0]

    def _sample_finals(self, values: np.ndarray) -> np.ndarray:
        """Final values by sample and metric. A metric with no forecast is assumed to be ideal."""
        samples = np.full((SAMPLE_COUNT, len(self.forecasts)), -math.inf)
        deviates = _get_normal_deviates(len(self.forecasts))
        for metric, forecast in enumerate(self.forecasts):
            if forecast is not None:
                mean, std = forecast.predict_final(values[:, metric])
                samples[:, metric] = forecast.warp.unwarp_values(mean + std * deviates[metric])
        return samples

    def _find_winners(self, samples: np.ndarray) -> np.ndarray:
        losses, violations = np.split(samples, [self.front.shape[1]], axis=1)
        is_dominated = np.any((self.front <= losses[:, None]).all(axis=2), axis=1)
        return np.asarray(~is_dominated & (violations <= self.max_violations).all(axis=1))


@cache
def _get_normal_deviates(metric_count: int) -> np.ndarray:
    """A fixed Latin hypercube of standard normal values, by metric and sample."""
    quantiles = [NormalDist().inv_cdf((rank + 0.5) / SAMPLE_COUNT) for rank in range(SAMPLE_COUNT)]
    return np.random.default_rng(0).permuted(np.tile(quantiles, (metric_count, 1)), axis=1)
