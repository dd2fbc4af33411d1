"""Gaussian-process regression over a search space."""

import math
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from raysearch.algorithms.features import FeatureMap
from raysearch.algorithms.outliers import find_worst_inlier
from raysearch.algorithms.space import Space

# Length scales, per square root of the dimension. Without a floor, the noise of a stochastic
# learner is fitted as structure, and the search converges prematurely.
PRIOR_LENGTH, MIN_LENGTH, LOG_LENGTH_STD = 0.35, 0.1, 1.1
# The prior of each log length scale shifts by this fraction of their mean offset from it, so that
# a rough function shortens all of them at the cost of one.
LENGTH_POOLING = 0.6
PRIOR_LOG_NOISE, MIN_LOG_NOISE, LOG_NOISE_STD = -6.0, -13.0, 1.5
CHOICE_DISTANCE = 0.5  # between two unordered values, where a whole range measures 1
MIN_VARIANCE = 1e-9  # as a fraction of the prior variance


@cache
def _get_thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Threads slow matrices this small, and would let the core count change the rounding."""
    return _get_thread_pools().limit(limits=1)


def warp_scores(scores: np.ndarray, points: np.ndarray, quantile: float = 0.5) -> np.ndarray:
    """Standardised logarithms of the distance from the best, so that bad scores do not dominate.

    The result ignores the scores' units and offset. Failures and outliers all get one value, a
    little worse than the rest. The warp is about linear up to the `quantile` of the distances.
    """
    is_inlier = scores <= find_worst_inlier(scores, points)
    gaps = scores[is_inlier] / 2 - scores.min() / 2  # halved, so that it cannot overflow
    gaps = gaps / (gaps.max() or 1.0)
    warped = np.empty(len(scores))
    warped[is_inlier] = np.log(gaps + 1.5 * (np.sort(gaps)[int(quantile * len(gaps))] or 1.0))
    warped[~is_inlier] = warped[is_inlier].max() + 0.5
    return (warped - warped.mean()) / max(float(warped.std()), 1e-9)


def compute_expected_improvement(improvement: np.ndarray, std: np.ndarray) -> np.ndarray:
    z = improvement / std
    cdf = np.fromiter(map(math.erfc, (-z / math.sqrt(2)).ravel().tolist()), float, z.size) / 2
    return std * (z * cdf.reshape(z.shape) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))


def _to_radii(squared_distances: np.ndarray) -> np.ndarray:
    """The argument of the Matérn kernel, bounded so that no correlation is subnormal."""
    return np.sqrt((5 * squared_distances).clip(0.0, 2500.0))


class GaussianProcess:
    """A Matérn 5/2 kernel with a length scale for each feature, a constant mean, and noise.

    Points are in the unit cube of `space`. Inactive coordinates are ignored.
    """

    mean: float
    weights: np.ndarray

    def __init__(self, space: Space) -> None:
        self.space = space
        self._feature_map = FeatureMap(space)
        self._is_unordered = self._feature_map.is_unordered
        self._cube_diagonal = math.sqrt(max(1, len(space.dimensions)))
        # The logarithms of the length scales, and last that of the noise.
        self.log_hyperparameters = self._build_hyperparameters(
            np.ones(len(self._is_unordered)), PRIOR_LENGTH, PRIOR_LOG_NOISE
        )
        self._steps = np.full(len(self.log_hyperparameters), 0.15)
        self._gradient = np.zeros(len(self.log_hyperparameters))

    def fit(
        self,
        points: np.ndarray,
        y: np.ndarray,
        noise_variances: np.ndarray | None = None,
        *,
        step_count: int = 3,
        prior_length: float = PRIOR_LENGTH,
        elite_count: int | None = None,
    ) -> None:
        """Condition on the finite targets `y`, after `step_count` steps on the hyperparameters.

        The steps continue from the previous fit. `noise_variances`, in the units of `y` squared,
        add to the fitted noise. `prior_length` is relative to the extent of the first
        `elite_count` points, or with None to that of the unit cube.
        """
        self.features = x = self.compute_features(points)
        y_variance = float(y.var()) or 1.0
        self._known_noise = np.zeros(len(y))
        if noise_variances is not None:
            self._known_noise = noise_variances / y_variance
        extent = np.ptp(x[:elite_count], axis=0) if elite_count else np.ones(x.shape[1])
        extent = np.where(self._is_unordered, 1.0, np.maximum(extent, 0.02))
        for _ in range(step_count):
            self._update_hyperparameters(y, extent, prior_length)
        kernel = self.compute_kernel(x, x)
        self._solve_weights(kernel, y)
        self.fitted_means = self.mean + kernel @ self.weights

    def add_pending(self, points: np.ndarray) -> None:
        """Treat `points` as observed at their predicted means, until the next fit."""
        if not len(points):
            return
        self.features = np.vstack([self.features, self.compute_features(points)])
        self.weights = np.append(self.weights, np.zeros(len(points)))
        self._known_noise = np.append(self._known_noise, np.zeros(len(points)))
        kernel = self.compute_kernel(self.features, self.features)
        self.inverse = self._invert_kernel(kernel)
        self.fitted_means = self.mean + kernel @ self.weights

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and standard deviation at each point, without the noise."""
        return self.predict_features(self.compute_features(points))

    def predict_features(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `predict`, for rows from `compute_features`."""
        cross = self.compute_kernel(features, self.features)
        variance = np.maximum(1 - ((cross @ self.inverse) * cross).sum(axis=1), MIN_VARIANCE)
        return self.mean + cross @ self.weights, np.sqrt(variance * self.variance)

    def compute_features(self, points: np.ndarray) -> np.ndarray:
        """The inputs of the kernel, one row per point."""
        return self._feature_map.compute_features(points)

    def compute_kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The prior correlation of each row of features in `a` with each in `b`."""
        return self.to_correlations(self.compute_squared_distances(a, b))

    def to_correlations(self, squared_distances: np.ndarray) -> np.ndarray:
        radii = _to_radii(squared_distances)
        return (1 + radii + radii**2 / 3) * np.exp(-radii)

    def compute_squared_distances(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Between rows of features, in units of the length scales."""
        inverse_lengths = np.exp(-self.log_hyperparameters[:-1])
        scaling = inverse_lengths * ~self._is_unordered
        left, right = a * scaling, b * scaling
        squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
        for column in np.flatnonzero(self._is_unordered):
            mismatch_cost = (CHOICE_DISTANCE * inverse_lengths[column]) ** 2
            squares += mismatch_cost * (a[:, column, None] != b[:, column])
        return squares

    @property
    def mean_length(self) -> float:
        """The geometric mean of the length scales, per square root of the dimension."""
        return math.exp(self.log_hyperparameters[:-1].mean()) / self._cube_diagonal

    @property
    def _noise(self) -> float:
        return math.exp(self.log_hyperparameters[-1])

    def _invert_kernel(self, kernel: np.ndarray) -> np.ndarray:
        return np.linalg.inv(kernel + np.diag(self._noise + self._known_noise))

    def _solve_weights(self, kernel: np.ndarray, y: np.ndarray) -> None:
        """Solve for the weights, with the mean and the variance at their most likely values."""
        self.inverse = self._invert_kernel(kernel)
        row_sums = self.inverse.sum(axis=0)
        self.mean = row_sums @ y / row_sums.sum()
        residuals = y - self.mean
        self.weights = self.inverse @ residuals
        self.variance = max(residuals @ self.weights / len(y), 1e-6 * (float(y.var()) or 1.0))

    def _build_hyperparameters(
        self, extent: np.ndarray, length: float, log_noise: float
    ) -> np.ndarray:
        return np.append(np.log(length * self._cube_diagonal * extent), log_noise)

    def _update_hyperparameters(
        self, y: np.ndarray, extent: np.ndarray, prior_length: float
    ) -> None:
        """One Rprop step up the posterior of the length scales and noise."""
        x = self.features
        radii = _to_radii(self.compute_squared_distances(x, x))
        decay = np.exp(-radii)
        self._solve_weights((1 + radii + radii**2 / 3) * decay, y)
        kernel_gradient = np.outer(self.weights, self.weights / self.variance) - self.inverse
        weighted = kernel_gradient * (5 / 3 * (1 + radii) * decay)
        length_gradient = weighted.sum(axis=1) @ x**2 - ((weighted @ x) * x).sum(axis=0)
        for column in np.flatnonzero(self._is_unordered):
            is_different = x[:, column, None] != x[:, column]
            length_gradient[column] = CHOICE_DISTANCE**2 / 2 * weighted[is_different].sum()
        noise_gradient = np.trace(kernel_gradient) / 2 * self._noise
        gradient = np.append(
            length_gradient * np.exp(-2 * self.log_hyperparameters[:-1]), noise_gradient
        )
        offsets = self.log_hyperparameters - self._build_hyperparameters(
            extent, prior_length, PRIOR_LOG_NOISE
        )
        offsets[:-1] -= LENGTH_POOLING * offsets[:-1].sum() / max(1, len(extent))
        gradient -= offsets / np.append(np.full(len(extent), LOG_LENGTH_STD), LOG_NOISE_STD) ** 2
        growth = np.where(gradient * self._gradient > 0, 1.3, 0.6)
        self._steps, self._gradient = (self._steps * growth).clip(0.04, 0.5), gradient
        lower_bounds = self._build_hyperparameters(extent, MIN_LENGTH, MIN_LOG_NOISE)
        self.log_hyperparameters = np.maximum(
            self.log_hyperparameters + self._steps * np.sign(gradient), lower_bounds
        )
