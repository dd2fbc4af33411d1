"""An LS-SVM with Student-t noise, and a smooth curve for each feature beside its kernel."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from raysearch.models.ard import ScaledLSSVM
from raysearch.models.base import Dataset, Params, State, predict_in_chunks, subsample_indices
from raysearch.models.lssvm import compute_cholesky, fit_lssvm
from raysearch.models.solvers.additive import AdditivePosterior, CurveBasis
from raysearch.models.solvers.kernels import predict_kernel_model
from raysearch.models.solvers.likelihood import Scales

DEGREES_OF_FREEDOM = 4
# Each round updates the row weights, then the scales for this many iterations. The weights come
# first, since a kernel that is fitted to outliers interpolates them and then hides them.
ROUND_ITERATIONS, REWEIGHTINGS = (8, 8, 8, 20), 3


class RobustLSSVM(ScaledLSSVM):
    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"kernel": "matern32", "freedom": 1.0, "log_target": True, "log_inputs": True}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        return [{}]

    def get_diversity_key(self, params: Params) -> Hashable:
        return params.get("log_target")

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        return 2 * super().estimate_cost_ms(row_count, 4 * feature_count, params)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        rows = subsample_indices(len(dataset.y_scaled), self.max_likelihood_rows, seed)
        sample = dataset.select_rows(rows)
        basis = CurveBasis.fit(sample.x)
        posterior = AdditivePosterior(sample, params["kernel"], params["freedom"], basis)
        vector = np.zeros(posterior.parameter_count)
        for iteration_count in ROUND_ITERATIONS:
            for _ in range(REWEIGHTINGS):
                squares = _compute_squared_residuals(posterior, posterior.decode_vector(vector))
                posterior.row_weights = _compute_row_weights(sample.row_weights, squares)
            vector = posterior.find_mode(iteration_count, vector)
        scales = posterior.decode_vector(vector)
        state = _solve(sample, posterior.row_weights, basis, scales, params["kernel"])
        if len(rows) == len(dataset.y_scaled):
            return state
        squares = (self.predict(state, dataset.x) - dataset.y_scaled) ** 2 / scales.noise
        weights = _compute_row_weights(dataset.row_weights, squares)
        weights[rows] = posterior.row_weights
        return _solve(dataset, weights, basis, scales, params["kernel"])

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        basis = CurveBasis(*(state[f"curve_{name}"] for name in CurveBasis._fields))
        curves = predict_in_chunks(
            lambda rows: basis.transform(rows) @ state["curve_slopes"], x, 4 * basis.knots.size
        )
        return predict_kernel_model(state, x) + curves


def _compute_squared_residuals(posterior: AdditivePosterior, scales: Scales) -> np.ndarray:
    """Return each row's expected squared residual, in units of the noise variance."""
    from scipy.linalg.lapack import dpotri, dpotrs

    factor = compute_cholesky(posterior.build_covariance(scales)[0])
    alpha, variances = dpotrs(factor, posterior.y, lower=1)[0], scales.noise / posterior.row_weights
    leverages = np.maximum(1 - variances * dpotri(factor, lower=1)[0].diagonal(), 0)
    return ((variances * alpha) ** 2 + variances * leverages) / scales.noise


def _compute_row_weights(sample_weight: np.ndarray, squared_residuals: np.ndarray) -> np.ndarray:
    """The expectation step for Student-t noise."""
    return sample_weight * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + squared_residuals)


def _solve(
    dataset: Dataset, weights: np.ndarray, basis: CurveBasis, scales: Scales, kernel: str
) -> State:
    """An infinite length scale keeps the curves' columns out of the kernel."""
    signal, noise, length_scales, slopes = scales
    x, count = np.hstack([dataset.x, basis.transform(dataset.x)]), len(length_scales)
    sigma = np.r_[length_scales, np.full(basis.knots.size, np.inf)]
    state = fit_lssvm(x, dataset.y_scaled, signal / noise * weights, sigma, slopes / signal, kernel)
    curves = basis._asdict() | {"slopes": state["slopes"][count:]}
    state |= {name: state[name][..., :count].copy() for name in ("centres", "sigma", "slopes")}
    return state | {f"curve_{name}": array for name, array in curves.items()}
