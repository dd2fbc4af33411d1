"""The least-squares SVM, cross-validated in closed form from one Cholesky factorisation."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Dimension, Real
from raysearch.models.base import Dataset, Folds, Model, Params, State
from raysearch.models.constraints import POSITIVE
from raysearch.models.solvers.kernels import (
    MAX_EXACT_ROWS,
    build_kernel_state,
    compute_kernel_matrix,
    compute_rbf_kernel,
    get_cached_distances,
    predict_kernel_model,
)
from raysearch.models.solvers.low_rank import fit_low_rank

# A larger batch of folds exceeds the CPU cache, and its memory is remapped for each candidate.
MAX_BATCH_ROWS = 128


class LSSVM(Model):
    accepts_lazy_matrix = True
    lazy_imports = ("scipy.linalg.lapack",)
    constraints: ClassVar = {"C": POSITIVE, "sigma": POSITIVE}

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        distance = math.sqrt(feature_count)  # the scale of distances between standardised rows
        return {
            "C": Real(0.1, 1e6, log=True),
            "sigma": Real(round(0.1 * distance, 3), round(30 * distance, 1), log=True),
        }

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"C": 1.0, "sigma": math.sqrt(feature_count / 2), "linear": 0.0}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        smooth = {"C": 100.0, "sigma": round(2 * math.sqrt(feature_count), 2)}
        return [smooth | {"log_target": True, "log_inputs": True}, smooth]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        return 0.1 + 4e-8 * row_count**3 if row_count <= MAX_EXACT_ROWS else 0.1 * row_count

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        weights = params["C"] * dataset.row_weights
        return fit_lssvm(dataset.x, dataset.outputs, weights, params["sigma"], params["linear"])

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return self.apply_link(predict_kernel_model(state, x))

    def cross_val_predict(self, folds: Folds, params: Params, seed: int) -> Iterator[np.ndarray]:
        dataset = folds.shared_dataset
        if dataset is None or len(dataset.y_scaled) > MAX_EXACT_ROWS:
            yield from self.refit_folds(folds, params, seed)
            return
        if not (params["C"] > 0 and params["sigma"] > 0):
            raise ValueError(
                f"C and sigma must be above 0, not {params['C']} and {params['sigma']}"
            )
        system = compute_rbf_kernel(
            get_cached_distances(folds, dataset), 0.5 / params["sigma"] ** 2
        )
        if params["linear"]:
            system += params["linear"] * folds.get_cached("gram", lambda: dataset.x @ dataset.x.T)
        system.flat[:: len(system) + 1] += 1 / (params["C"] * dataset.row_weights)
        yield self.apply_link(predict_folds_closed_form(system, folds))


def fit_lssvm(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    sigma: float | np.ndarray,
    linear: float | np.ndarray = 0.0,
    kernel: str = "rbf",
) -> State:
    """Fit an LS-SVM. `weights` is C times each row's sample weight. `y` may have columns."""
    from scipy.linalg.lapack import dpotrs

    if not ((weights > 0).all() and np.all(np.greater(sigma, 0))):
        raise ValueError(f"C and sigma must be above 0, not {weights.min()} and {np.min(sigma)}")
    if len(y) > MAX_EXACT_ROWS:
        return fit_low_rank(x, y, weights, sigma, linear, kernel)
    system = compute_kernel_matrix(kernel, x / sigma, x / sigma)
    if np.any(linear):
        system += (x * linear) @ x.T
    system.flat[:: len(y) + 1] += 1 / weights
    solutions = dpotrs(compute_cholesky(system), np.column_stack([np.ones(len(y)), y]), lower=1)[0]
    eta, nu = solutions[:, 0], solutions[:, 1:].reshape(y.shape)
    bias = nu.sum(axis=0) / eta.sum()
    alpha = nu - np.multiply.outer(eta, bias)
    return build_kernel_state(x, alpha, bias, sigma, (linear * (alpha.T @ x)).T, kernel)


def compute_cholesky(system: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of `system`, which is overwritten."""
    from scipy.linalg.lapack import dpotrf

    factor, failed = dpotrf(system.T, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the kernel matrix is singular to working precision")
    return factor


def predict_folds_closed_form(system: np.ndarray, folds: Folds) -> np.ndarray:
    """Return the predictions that refitting each fold would give, from `system` = K + I/C."""
    y = folds[0].dataset.outputs
    blocks = folds.get_cached(
        "blocks", lambda: group_folds_by_size([fold.test_indices for fold in folds])
    )
    return y[folds.test_indices] - compute_cv_residuals(system, y, blocks)


def group_folds_by_size(test_sets: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Batch folds of equal size, as (row indices, indices into the concatenated `test_sets`)."""
    starts = np.cumsum([0, *map(len, test_sets)])
    blocks = []
    for size in sorted(set(map(len, test_sets))):
        fold_indices = [index for index, test in enumerate(test_sets) if len(test) == size]
        batch_size = max(1, MAX_BATCH_ROWS // size)
        for batch in (
            fold_indices[index : index + batch_size]
            for index in range(0, len(fold_indices), batch_size)
        ):
            rows = np.array([test_sets[index] for index in batch])
            blocks.append((rows, starts[batch][:, None] + np.arange(size)))
    return blocks


def compute_cv_residuals(
    system: np.ndarray, y: np.ndarray, blocks: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Solve B[I,I] r = α[I] for each fold I, where B = H⁻¹ - ηηᵀ/s, α = By and H is `system`."""
    from scipy.linalg.lapack import dtrtri

    inverse_factor = dtrtri(compute_cholesky(system), lower=1, overwrite_c=1)[0].T  # H⁻¹ = LLᵀ
    ones = inverse_factor.sum(axis=0)
    ones /= math.sqrt(ones @ ones)
    eta = inverse_factor @ ones  # η / √s
    alpha = inverse_factor @ (y.T @ inverse_factor).T - np.multiply.outer(eta, eta @ y)
    residuals = np.empty((sum(rows.size for rows, _ in blocks), *y.shape[1:]))
    for rows, output_indices in blocks:
        factor_rows, eta_rows = inverse_factor[rows], eta[rows]
        block = factor_rows @ factor_rows.mT - eta_rows[:, :, None] * eta_rows[:, None, :]
        solution = np.linalg.solve(block, alpha[rows].reshape(*rows.shape, -1))
        residuals[output_indices] = solution.reshape(*rows.shape, *y.shape[1:])
    return residuals
