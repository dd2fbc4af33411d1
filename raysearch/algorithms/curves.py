"""One trial's learning curve, reduced to smoothed values at geometrically spaced checkpoints.

Checkpoints are at steps 1, 1.5, 2, 3, 4, 6, 8 and so on, in both directions, so they depend on
neither the unit nor the number of steps. A checkpoint is identified by its integer index.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from raysearch.algorithms.goals import Outcome

CHECKPOINTS_PER_RUNG = 3
MAX_WINDOW_LENGTH = 32  # bounds the reports that one statistic reads
SMOOTHING_START = 0.8  # reports from this fraction of a checkpoint's step are averaged
SLOPE_STANDARD_ERRORS = 1.5  # are added to an extrapolated slope
MAX_ACCELERATION = 3.0  # of an extrapolation's mean slope, relative to the latest slope


def find_checkpoint(step: float) -> int:
    """Return the last checkpoint at or before a positive `step`."""
    mantissa, exponent = math.frexp(step)
    return 2 * exponent + (mantissa >= 0.75)


def get_checkpoint_step(checkpoint: int) -> float:
    return math.ldexp(0.75 if checkpoint % 2 else 0.5, checkpoint // 2)


def is_at_checkpoint(steps: Sequence[float], position: int) -> bool:
    """Return whether the report at `position` is the first to reach its checkpoint."""
    if steps[position] <= 0:
        return False
    previous_step = steps[position - 1] if position else 0
    return previous_step <= 0 or find_checkpoint(previous_step) < find_checkpoint(steps[position])


def find_new_rung(steps: Sequence[float]) -> int | None:
    """Return the rung, a group of checkpoints, that the last report is the first to reach.

    Rungs start at steps 2, 6, 16, 48 and so on. The first report reaches none.
    """
    if len(steps) < 2 or steps[-2] <= 0:
        return None
    previous, rung = (
        (find_checkpoint(step) - find_checkpoint(2)) // CHECKPOINTS_PER_RUNG for step in steps[-2:]
    )
    return rung if rung > previous else None


def to_values(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Return a row of losses and then violations per outcome, with NaN where not finite."""
    values = np.array([(*item.losses, *item.violations) for item in outcomes], dtype=float)
    return np.where(np.isfinite(values), values, math.nan)


def smooth_reports(
    steps: Sequence[float], outcomes: Sequence[Outcome], position: int
) -> np.ndarray:
    """Return the values at the checkpoint that the report at `position` reaches."""
    start = max(bisect_left(steps, SMOOTHING_START * steps[position]), position - MAX_WINDOW_LENGTH)
    return _average_rows(to_values(outcomes[start : position + 1]))


def read_checkpoints(steps: Sequence[float], outcomes: Sequence[Outcome]) -> dict[int, np.ndarray]:
    """Return the values at each checkpoint reached, in time logarithmic in the report count."""
    values, end = {}, len(steps)
    while end and steps[end - 1] > 0:
        checkpoint = find_checkpoint(steps[end - 1])
        end = bisect_left(steps, get_checkpoint_step(checkpoint), hi=end - 1)
        values[checkpoint] = smooth_reports(steps, outcomes, end)
    return values


def extrapolate_trend(
    steps: Sequence[float], outcomes: Sequence[Outcome], final_step: float, noise: np.ndarray
) -> np.ndarray:
    """Return optimistic values at `final_step`, from at least three reports.

    The latest slope, plus an allowance for `noise`, decays as fast as it has so far.
    The first report is ignored, since it may precede any training.
    """
    width = max(1, len(steps) // 4)
    length = min(width, MAX_WINDOW_LENGTH)
    ends = [end for end in range(len(steps), 0, -width)[:3] if end > length]
    times = np.array([np.mean(steps[end - length : end]) for end in ends])
    means = np.array([_average_rows(to_values(outcomes[end - length : end])) for end in ends])
    spans, remaining = -np.diff(times), final_step - times[0]
    with np.errstate(all="ignore"):
        slopes = np.diff(means, axis=0) / spans[:, None]  # the latest first; positive improves
        standard_error = noise * math.sqrt(2 / length) / spans[0]
        slope = np.maximum(slopes[0] + SLOPE_STANDARD_ERRORS * standard_error, 0.0)
        if len(slopes) == 1:
            return means[0] - slope * remaining
        ratio = np.log(slopes[1] / slope)
        decay = ratio * remaining / spans.mean()
        factor = np.minimum(-np.expm1(-decay) / decay * np.exp(-ratio / 2), MAX_ACCELERATION)
        # Growth of the slope counts only where both slopes exceed the noise.
        factor = np.where((ratio < 0) & (slope > 2 * slopes[0]), 1.0, factor)
        return means[0] - slope * remaining * np.where(np.isfinite(factor), factor, 1.0)


def _average_rows(values: np.ndarray) -> np.ndarray:
    counts = np.isfinite(values).sum(axis=0)
    return np.where(counts > 0, np.nansum(values / np.maximum(counts, 1), axis=0), math.nan)


@dataclass
class Curve:
    """What is kept of one trial. Its raw reports are released when it ends."""

    point: np.ndarray
    steps: list[float] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    checkpoints: dict[int, np.ndarray] = field(default_factory=dict)
    # The mean rise between the reports before each checkpoint, which measures their noise.
    mean_rises: dict[int, np.ndarray] = field(default_factory=dict)
    last_step: float = 0.0
    is_pruned: bool = False
    repeat_count: float = 0.0  # earlier trials nearby that, like it, had no informative report
    noise: np.ndarray | None = None  # the standard deviation of one report
    final_values: np.ndarray | None = None  # of a completed trial
    estimated_values: np.ndarray | None = None  # of any other trial

    def add_report(self, step: float, outcome: Outcome) -> int | None:
        """Record a report, and return the checkpoint that it reaches, if any.

        A step that does not advance is ignored, as when a trial is retried from its start.
        """
        if not math.isfinite(step) or (self.steps and step <= self.last_step):
            return None
        self.steps.append(step)
        self.outcomes.append(outcome)
        self.last_step, position = step, len(self.steps) - 1
        if not is_at_checkpoint(self.steps, position):
            return None
        checkpoint = find_checkpoint(step)
        self.checkpoints[checkpoint] = smooth_reports(self.steps, self.outcomes, position)
        start = max(1, position // 2 - 1, position - MAX_WINDOW_LENGTH)
        with np.errstate(over="ignore"):
            rises = np.diff(to_values(self.outcomes[min(start, position) :]), axis=0).clip(0)
        self.mean_rises[checkpoint] = np.nan_to_num(_average_rows(rises))
        return checkpoint

    def release_reports(self) -> None:
        """Estimate `noise` from the second differences of the later reports, and drop them."""
        if len(self.steps) >= 8:
            values = to_values(self.outcomes[-min(len(self.steps) // 2, MAX_WINDOW_LENGTH) :])
            with np.errstate(all="ignore"):
                deviations = np.abs(np.diff(values, n=2, axis=0))
            self.noise = _average_rows(deviations) * math.sqrt(math.pi / 12)
        self.steps, self.outcomes = [], []
