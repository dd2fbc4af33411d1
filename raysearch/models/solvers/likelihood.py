"""The marginal likelihood of a kernel model, with a prior on its scales.

As a Gaussian process, the covariance is signal·k(x/ℓ, x'/ℓ) + Σ slope·x·x' + noise·I.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raysearch.data.encoding import compute_safe_std
from raysearch.models.base import Dataset
from raysearch.models.deadline import check_deadline
from raysearch.models.lssvm import compute_cholesky
from raysearch.models.solvers.kernels import KERNELS, compute_squared_distances
from raysearch.models.solvers.screening import PooledFeatures

MIN_NOISE = 1e-6


class Scales(NamedTuple):
    """`length_scales` has a value per input column, and `slopes` one per linear column."""

    signal: float
    noise: float
    length_scales: np.ndarray
    slopes: np.ndarray


class NegativeLogPosterior:
    """The negative log posterior and its gradient.

    The vector holds logarithms, as offsets from the prior mean: signal, noise, the shared length
    scale, the shared slope variance, then each feature's offsets from the last two.
    """

    SHARED_PRIOR_STDS = (2.0, 3.0, 1.5, 3.0)
    POOL_PRIOR_STD = 3.0

    def __init__(
        self, dataset: Dataset, kernel: str, freedom: float, pool: PooledFeatures | None = None
    ) -> None:
        self.x, self.feature_indices, self.pool = dataset.x, dataset.feature_indices, pool
        self.linear_x, self.row_weights = dataset.x, dataset.row_weights
        self.y = dataset.outputs - dataset.outputs.mean(axis=0)
        self.output_count = self.y[0].size
        if dataset.class_count:  # the priors assume a standardised target
            self.y /= compute_safe_std(self.y)
        self.kernel = KERNELS[kernel]
        self.feature_count = int(dataset.feature_indices.max()) + 1
        self.prior_stds = np.r_[
            self.SHARED_PRIOR_STDS,
            np.full(self.feature_count, freedom),
            np.full(self.feature_count, freedom),
        ]
        if pool:  # its relevance is unrelated to that of the other features
            self.prior_stds[[3 + self.feature_count, -1]] = self.POOL_PRIOR_STD

    @property
    def parameter_count(self) -> int:
        return len(self.prior_stds)

    @cached_property
    def step_sizes(self) -> np.ndarray:
        """Preconditions the optimiser: a narrow prior needs a small step."""
        return np.minimum(self.prior_stds, 1.0)

    def find_mode(self, max_iterations: int, start: np.ndarray | None = None) -> np.ndarray:
        from scipy.optimize import minimize

        return minimize(
            self,
            np.zeros(self.parameter_count) if start is None else start,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-12, 12)] * self.parameter_count,
            options={"maxfun": max_iterations, "maxiter": max_iterations, "ftol": 1e-4},
        ).x

    def decode_vector(self, vector: np.ndarray) -> Scales:
        return self._decode_offsets(vector * self.step_sizes)

    def _decode_offsets(self, vector: np.ndarray) -> Scales:
        length_offsets, slope_offsets = vector[4:].reshape(2, -1)[:, self.feature_indices]
        return Scales(
            0.5 * math.exp(vector[0]),
            0.05 * math.exp(vector[1]) + MIN_NOISE,
            1.5 * math.sqrt(self.feature_count) * np.exp(vector[2] + length_offsets),
            0.2 / self.feature_count * np.exp(vector[3] + slope_offsets),
        )

    def build_covariance(self, scales: Scales) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the covariance of the rows, the kernel matrix and its derivative."""
        signal, noise, length_scales, slopes = scales
        scaled, linear_features = self.x / length_scales, self.linear_x * np.sqrt(slopes)
        distances = compute_squared_distances(scaled, scaled)
        covariance = linear_features @ linear_features.T
        if pool := self.pool:
            distances += pool.distances / length_scales[-1] ** 2
            covariance += slopes[-1] * pool.gram
        kernel_matrix, kernel_derivative = self.kernel(distances)
        covariance += signal * kernel_matrix + 1  # the constant term models the bias
        covariance.flat[:: len(kernel_matrix) + 1] += noise / self.row_weights
        return covariance, kernel_matrix, kernel_derivative

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        from scipy.linalg.lapack import dpotri, dpotrs

        check_deadline()
        signal, noise, length_scales, slopes = scales = self.decode_vector(vector)
        covariance, kernel_matrix, kernel_derivative = self.build_covariance(scales)
        try:
            factor = compute_cholesky(covariance)
        except np.linalg.LinAlgError:
            return 1e10, np.zeros(self.parameter_count)
        alpha = dpotrs(factor, self.y, lower=1)[0]
        value = 0.5 * np.vdot(self.y, alpha) + self.output_count * np.log(factor.diagonal()).sum()
        # For any parameter θ, the derivative is sum(sensitivity * ∂covariance/∂θ) / 2.
        lower = dpotri(factor, lower=1, overwrite_c=1)[0]
        sensitivity = lower + lower.T
        sensitivity.flat[:: len(kernel_matrix) + 1] /= 2
        if alpha.ndim == 1:
            sensitivity -= alpha[:, None] * alpha
        else:
            sensitivity = self.output_count * sensitivity - alpha @ alpha.T
        scaled, weighted_derivative = self.x / length_scales, sensitivity * kernel_derivative
        length_gradient = weighted_derivative.sum(axis=1) @ scaled**2 - np.einsum(
            "ij,ij->j", scaled, weighted_derivative @ scaled
        )
        length_gradient *= signal
        linear_x = self.linear_x
        slope_gradient = 0.5 * slopes * np.einsum("ij,ij->j", linear_x, sensitivity @ linear_x)
        if pool := self.pool:
            distance_sum = np.vdot(weighted_derivative, pool.distances)
            length_gradient[-1] = 0.5 * signal * distance_sum / length_scales[-1] ** 2
            slope_gradient[-1] = 0.5 * slopes[-1] * np.vdot(sensitivity, pool.gram)
        gradient = Scales(
            0.5 * signal * np.vdot(sensitivity, kernel_matrix),
            0.5 * (noise - MIN_NOISE) * (sensitivity.diagonal() / self.row_weights).sum(),
            length_gradient,
            slope_gradient,
        )
        z_scores = vector * self.step_sizes / self.prior_stds
        total_gradient = self._to_offset_gradient(gradient) + z_scores / self.prior_stds
        return value + 0.5 * z_scores @ z_scores, total_gradient * self.step_sizes

    def _to_offset_gradient(self, gradient: Scales) -> np.ndarray:
        """Apply the chain rule of `_decode_offsets` to a gradient in the log scales."""
        lengths, slopes = (np.bincount(self.feature_indices, part) for part in gradient[2:])
        return np.concatenate([(*gradient[:2], lengths.sum(), slopes.sum()), lengths, slopes])
