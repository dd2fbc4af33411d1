"""The surrogate of a wide search, which selects a diverse batch from a pool of offspring."""

from typing import NamedTuple

import numpy as np

from raysearch.algorithms.gaussian_process import (
    MIN_VARIANCE,
    GaussianProcess,
    compute_expected_improvement,
    warp_scores,
)
from raysearch.algorithms.observations import Observations
from raysearch.algorithms.surrogate import get_noise_variances

# Many results are exploratory, so their median is too coarse a scale for the best ones.
WARP_QUANTILE = 0.25
ELITE_COUNT = 32  # the best results, whose extent scales the length prior


class _Pool(NamedTuple):
    """Offspring and their posterior, one per row. Variances are fractions of the prior's."""

    points: np.ndarray
    features: np.ndarray
    kernel: np.ndarray  # with each modelled result
    mean: np.ndarray
    variance: np.ndarray  # given the results
    residual_variance: np.ndarray  # given the results and the nearest pending point
    is_unseen: np.ndarray


def _condition_variance(
    variance: np.ndarray, covariance: np.ndarray, other_variance: np.ndarray
) -> np.ndarray:
    """What remains of `variance` after an exact observation of one other point.

    With noise, some variance would remain at that point, and a batch would cluster on it.
    """
    return variance - covariance**2 / np.maximum(other_variance, MIN_VARIANCE)


class BatchSurrogate:
    """Selects by expected improvement, with a standard deviation inflated to set the exploration.

    Each offspring is conditioned on the nearest of all the pending points. Conditioning on them
    jointly would take time cubic in their number.
    """

    def __init__(self, observations: Observations) -> None:
        self.observations = observations
        self.process = GaussianProcess(observations.space)

    def fit(self, indices: list[int]) -> None:
        """Refit, and empty the pool. It needs a finite result and a pending trial."""
        observations, process = self.observations, self.process
        points = observations.points[indices]
        features = process.compute_features(points)
        y = warp_scores(observations.scores[indices], features, WARP_QUANTILE)
        noise_variances = get_noise_variances(observations, indices)
        if len(y) > 2 * ELITE_COUNT:
            process.fit(points, y, noise_variances, elite_count=ELITE_COUNT, step_count=3)
        else:
            process.fit(points, y, noise_variances, step_count=6)
        self._pending = self.process.compute_features(
            observations.points[sorted(observations.in_flight)]
        )
        # Kriging believer: a pending point takes its predicted score, so it can be the incumbent.
        self._pending_kernel = self.process.compute_kernel(self._pending, self.process.features)
        pending_means = process.mean + self._pending_kernel @ process.weights
        self._incumbent = min(process.fitted_means.min(), pending_means.min())
        self._pool = self._predict_pool(observations.points[:0])

    def extend_pool(self, points: np.ndarray) -> None:
        """Add `points` to those that a batch is selected from."""
        fields = zip(self._pool, self._predict_pool(points), strict=True)
        self._pool = _Pool(*map(np.concatenate, fields))

    def rank_pool(self, std_inflation: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The best `count` points in order, and their negated expected improvements."""
        scores = -self._compute_acquisition(self._pool.residual_variance, std_inflation)
        order = np.argsort(scores, kind="stable")[:count]
        return self._pool.points[order], scores[order]

    def select_batch(self, std_inflations: np.ndarray) -> np.ndarray:
        """One unseen point per inflation while any remain, each conditioned on the earlier ones."""
        pool = self._pool
        residual, is_available, rows = pool.residual_variance, pool.is_unseen.copy(), []
        for std_inflation in std_inflations:
            if not is_available.any():
                break
            acquisition = self._compute_acquisition(residual, std_inflation)
            rows.append(row := np.where(is_available, acquisition, -np.inf).argmax())
            self._incumbent = min(self._incumbent, pool.mean[row])
            is_available &= (pool.features != pool.features[row]).any(axis=1)
            covariance = self.process.compute_kernel(pool.features[[row]], pool.features)[0]
            covariance -= pool.kernel @ (self.process.inverse @ pool.kernel[row])
            conditioned = _condition_variance(pool.variance, covariance, pool.variance[row])
            residual = np.minimum(residual, conditioned)
        return pool.points[rows]

    def _predict_pool(self, points: np.ndarray) -> _Pool:
        features = self.process.compute_features(points)
        kernel = self.process.compute_kernel(features, self.process.features)
        variance = 1 - (kernel @ self.process.inverse * kernel).sum(axis=1)
        distances = self.process.compute_squared_distances(features, self._pending)
        nearest, rows = np.unique(distances.argmin(axis=1), return_inverse=True)
        nearest_kernel = self._pending_kernel[nearest]
        coefficients = nearest_kernel @ self.process.inverse
        nearest_variance = 1 - (coefficients * nearest_kernel).sum(axis=1)
        covariance = self.process.to_correlations(distances.min(axis=1))
        covariance -= (coefficients[rows] * kernel).sum(axis=1)
        residual = _condition_variance(variance, covariance, nearest_variance[rows])
        codes = self.observations.space.to_codes(points)
        is_unseen = np.array([self.observations.is_unseen(row) for row in codes], dtype=bool)
        mean = self.process.mean + kernel @ self.process.weights
        return _Pool(points, features, kernel, mean, variance, residual, is_unseen)

    def _compute_acquisition(self, variance: np.ndarray, std_inflation: float) -> np.ndarray:
        std = std_inflation * np.sqrt(np.maximum(variance, MIN_VARIANCE) * self.process.variance)
        return compute_expected_improvement(self._incumbent - self._pool.mean, std)
