"""Detects penalties and diverged losses, which the surrogate then treats as failures."""

import numpy as np

# A gap is a score minus the best score. An outlier's gap is JUMP_RATIO times that of the next
# better result, or MEDIAN_RATIO times the median gap.
JUMP_RATIO, MEDIAN_RATIO = 10.0, 15.0
# The best few results can be nearly equal by chance. After n of them, a ratio of r occurs with a
# probability of about r ** -n, which must be below this.
JUMP_PROBABILITY = 1 / 300
MIN_RADIUS = 1e-6


def find_worst_inlier(scores: np.ndarray, points: np.ndarray) -> float:
    """The highest score that is not an outlier. At least one of `scores` must be finite.

    The result does not depend on the units or the offset of `scores`, or on the outliers' size.
    """
    order = np.argsort(scores, kind="stable")[: np.isfinite(scores).sum()]
    ordered = scores[order]
    if len(ordered) > 2 and ordered[-2] == ordered[-1] > ordered[0]:
        ordered = ordered[ordered < ordered[-1]]  # a repeated worst score is a constant penalty
    distances = np.linalg.norm(points[order[: len(ordered)]] - points[order[0]], axis=1)
    gaps = ordered / 2 - ordered[0] / 2  # halved, so that it cannot overflow
    is_worse = gaps > 0
    # Around a smooth minimum the gap grows as the squared radius. Dividing by that keeps distant
    # results from becoming outliers merely because the search has converged.
    radii = np.maximum.accumulate(distances.clip(MIN_RADIUS))[is_worse]
    growth = np.log(gaps[is_worse]) - 2 * np.log(radii)
    return float(ordered[len(ordered) - len(growth) + _count_inliers(growth) - 1])


def _count_inliers(growth: np.ndarray) -> int:
    """The index of the first outlier in `growth`, which holds logarithms in order of score."""
    limits = np.maximum(np.log(JUMP_RATIO), -np.log(JUMP_PROBABILITY) / np.arange(1, len(growth)))
    jumps = np.flatnonzero(np.diff(growth) > limits)
    count = int(jumps[0]) + 1 if len(jumps) else len(growth)
    # Diverged losses need have no jump and can be the majority, so the median is taken repeatedly.
    while count:
        middle = count // 2
        excessive = np.flatnonzero(growth[middle:count] > growth[middle] + np.log(MEDIAN_RATIO))
        if not len(excessive):
            break
        count = middle + int(excessive[0])
    return count
