"""The surrogate of a narrow search, which selects one candidate per fit."""

from bisect import insort
from collections import deque

import numpy as np

from raysearch.algorithms.features import is_unordered
from raysearch.algorithms.gaussian_process import (
    GaussianProcess,
    compute_expected_improvement,
    warp_scores,
)
from raysearch.algorithms.observations import Observations

# The prior length scale, and the factor on the posterior standard deviation, at an exploration
# level of 0 and of 1. Long steps pay on a smooth function, but not on a rough or noisy one.
PRIOR_LENGTHS, STD_INFLATIONS = (0.28, 0.55), (1.1, 1.9)
# The level rises between these result counts: the early ones if the function is smooth.
EARLY_RAMP, LATE_RAMP = (8, 20), (34, 54)
ROUGH_LENGTH, SMOOTH_LENGTH = 0.27, 0.4  # of the fitted process
LOW_LOG_NOISE, HIGH_LOG_NOISE = -5.5, -3.5
# A search has stalled if its latest results improve the warped score by less than MIN_IMPROVEMENT.
# Candidates then take these multiples of the factor in turn, to refine the basin or to leave it.
STALL_RESULT_COUNT, MIN_IMPROVEMENT, STALL_MULTIPLIERS = 6, 0.2, (1.0, 0.5, 2.4)
# Users tend to centre their ranges on plausible values. The prior mean rises by this many standard
# deviations from the centre to a typical point, and decays after CENTRE_PRIOR_RESULT_COUNT results.
CENTRE_PRIOR, CENTRE_PRIOR_RESULT_COUNT = 0.4, 20
# Once trials are pruned, a bad candidate is cheap, so the standard deviation is inflated further.
# The errors of nearby estimates are correlated. Taken in full as independent noise, their variance
# would keep a region uncertain after many pruned trials, and the search would keep returning to it.
PRUNING_STD_INFLATION, ESTIMATE_NOISE_FRACTION = 1.7, 0.1
ELITE_COUNT = 64  # the best results, whose extent scales the length prior of a long search
FULL_FIT_RESULT_COUNT = 64  # with more results, the hyperparameters change slowly


class ResultWindow:
    """The best and the latest results, so that the cost of a fit is independent of the history."""

    def __init__(self, best_count: int, recent_count: int) -> None:
        self._max_best_count = best_count
        self._best: list[tuple[float, int]] = []
        self._recent: deque[int] = deque(maxlen=recent_count)

    def add_result(self, index: int, score: float) -> None:
        insort(self._best, (score, index))
        del self._best[self._max_best_count :]
        self._recent.append(index)

    def rebuild_ranking(self, observations: Observations) -> None:
        self._best = rank_results(observations, self._max_best_count)

    def get_indices(self) -> list[int]:
        """The best results in order of score, then the other recent ones."""
        return list(dict.fromkeys([*(index for _, index in self._best), *self._recent]))


def rank_results(observations: Observations, count: int, start: int = 0) -> list[tuple[float, int]]:
    """The best `count` results from index `start` on, as sorted pairs of score and index."""
    scores = observations.scores[start : observations.ask_count]
    order = np.argsort(scores, kind="stable")[:count]
    order = order[~np.isnan(scores[order])]
    return list(zip(scores[order].tolist(), (order + start).tolist(), strict=True))


def get_noise_variances(observations: Observations, indices: list[int]) -> np.ndarray | None:
    """The variance of each warped score at `indices`, which is 0 unless it is an estimate."""
    variances = observations.relative_variances
    return np.array([variances.get(index, 0.0) for index in indices]) if variances else None


def _has_stalled(y: np.ndarray) -> bool:
    """Whether the last few of the warped scores `y`, oldest first, have brought little gain."""
    return y[:-STALL_RESULT_COUNT].min(initial=np.inf) - y.min() < MIN_IMPROVEMENT


class SequentialSurrogate:
    """Rates points by expected improvement, under a process that is refitted per candidate."""

    def __init__(self, observations: Observations) -> None:
        self.observations = observations
        self.process = GaussianProcess(observations.space)
        dimensions = observations.space.dimensions.values()
        self._ordered_columns = np.flatnonzero([not is_unordered(item) for item in dimensions])

    def fit(self, indices: list[int], *, thorough: bool = True) -> None:
        """Refit to the pending points and the results at `indices`, which start with the best."""
        observations, process = self.observations, self.process
        points = observations.points[indices]
        features = process.compute_features(points)
        self._centre_prior = CENTRE_PRIOR * min(
            1.0, CENTRE_PRIOR_RESULT_COUNT / observations.result_count
        )
        y = warp_scores(observations.scores[indices], features)
        level = self._compute_exploration_level()
        self._std_inflation = np.interp(level, (0, 1), STD_INFLATIONS)
        may_stall = level > 0.5 or observations.result_count > LATE_RAMP[0]
        if may_stall and _has_stalled(y[np.argsort(indices)]):
            turn = observations.ask_count % len(STALL_MULTIPLIERS)
            self._std_inflation *= STALL_MULTIPLIERS[turn]
        if (noise_variances := get_noise_variances(observations, indices)) is not None:
            noise_variances *= ESTIMATE_NOISE_FRACTION
            self._std_inflation *= PRUNING_STD_INFLATION
        late_step_count = 1 if thorough else observations.ask_count % 2
        process.fit(
            points,
            y - self._compute_prior_mean(features),
            noise_variances,
            prior_length=float(np.interp(level, (0, 1), PRIOR_LENGTHS)),
            step_count=3 if len(y) < FULL_FIT_RESULT_COUNT else late_step_count,
            elite_count=ELITE_COUNT if observations.ask_count > 2 * ELITE_COUNT else None,
        )
        process.add_pending(observations.points[sorted(observations.in_flight, reverse=True)])
        self._incumbent = (process.fitted_means + self._compute_prior_mean(process.features)).min()

    def compute_acquisition(self, points: np.ndarray) -> np.ndarray:
        """The expected improvement of each point."""
        features = self.process.compute_features(points)
        mean, std = self.process.predict_features(features)
        improvement = self._incumbent - mean - self._compute_prior_mean(features)
        return compute_expected_improvement(improvement, self._std_inflation * std)

    def compute_min_distance(self, points: np.ndarray) -> np.ndarray:
        """The distance from each point to the nearest modelled point."""
        offsets = self.process.compute_features(points)[:, None] - self.process.features
        return np.linalg.norm(offsets, axis=2).min(axis=1)

    def _compute_exploration_level(self) -> float:
        """A number from 0 to 1, given the hyperparameters of the previous fit."""
        if self.observations.relative_variances:  # some trials were pruned
            return 1.0
        result_count = self.observations.result_count
        level = np.interp(result_count, LATE_RAMP, (0, 1))
        # Pending points already push a candidate away from the best result.
        if not self.observations.in_flight:
            smoothness = np.interp(self.process.mean_length, (ROUGH_LENGTH, SMOOTH_LENGTH), (0, 1))
            level = max(level, smoothness * np.interp(result_count, EARLY_RAMP, (0, 1)))
        log_noise = self.process.log_hyperparameters[-1]
        return float(level * np.interp(log_noise, (LOW_LOG_NOISE, HIGH_LOG_NOISE), (1, 0)))

    def _compute_prior_mean(self, features: np.ndarray) -> np.ndarray:
        columns = self._ordered_columns
        squares = (features[:, columns] ** 2).sum(axis=1)
        return (
            self._centre_prior * 12 / max(1, len(columns)) * squares
        )  # a uniform variance is 1/12
