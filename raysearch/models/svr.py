"""ε- and ν-support vector regression, with an RBF or a linear kernel."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Dimension, Real
from raysearch.models.base import Dataset, Folds, Model, Params, State, subsample_indices
from raysearch.models.constraints import FRACTION, POSITIVE, make_choice_constraint
from raysearch.models.solvers.interior_point import MAX_C, solve_svr
from raysearch.models.solvers.kernels import (
    MAX_EXACT_ROWS,
    build_kernel_state,
    compute_rbf_kernel,
    compute_squared_distances,
    get_cached_distances,
    predict_kernel_model,
)
from raysearch.models.solvers.low_rank import MAX_LOW_RANK_ROWS, NystroemFeatures

# LIBSVM can take hours at a very large C. An iteration limit, unlike a timeout, is deterministic.
MIN_ITERATIONS, ITERATIONS_PER_ROW = 20_000, 50
REWEIGHTINGS, LINEAR_REWEIGHTINGS = 6, 40


class SVR(Model):
    """Setting `nu` chooses ν-SVR, which learns its own ε."""

    lazy_imports = ("sklearn.svm", "scipy.linalg.lapack")
    constraints: ClassVar = {
        "C": POSITIVE,
        "gamma": POSITIVE,
        "nu": FRACTION,
        "kernel": make_choice_constraint(["rbf", "linear"]),
    }

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {
            "C": Real(0.1, 1000.0, log=True),
            "gamma": Real(
                float(f"{0.002 / feature_count:.2g}"), round(10 / feature_count, 4), log=True
            ),
            "epsilon": Real(0.005, 0.5, log=True),
        }

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"C": 1.0, "gamma": 1 / feature_count, "epsilon": 0.1, "nu": None, "kernel": "rbf"}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        smooth = {"C": 10.0, "gamma": 0.2 / feature_count, "epsilon": 0.05}
        return [smooth | {"log_target": True, "log_inputs": True}, smooth]

    def get_inactive_params(self, specs: Mapping[str, Any]) -> list[str]:
        names = []
        if specs.get("kernel") in ("linear", ["linear"]):
            names.append("gamma")
        if specs.get("nu") is not None:
            names.append("epsilon")
        return names

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        if row_count > MAX_EXACT_ROWS:
            return 0.1 * REWEIGHTINGS * row_count
        return 1.2 + 6e-5 * row_count**2 * math.sqrt(1 + min(params["C"], 1000) / 5)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        x, linear = dataset.x, is_linear(params)
        sigma = math.sqrt(0.5 / params["gamma"])
        if len(x) > MAX_EXACT_ROWS:
            return self._fit_on_landmarks(dataset, params, sigma)
        kernel = (
            x @ x.T
            if linear
            else compute_rbf_kernel(compute_squared_distances(x, x), params["gamma"])
        )
        support, alpha, bias = self._solve_dual(kernel, dataset, params, validate_params=True)
        if linear:
            return build_kernel_state(x[:0], alpha[:0], bias, sigma, (alpha.T @ x[support]).T)
        return build_kernel_state(x[support], alpha, bias, sigma)

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return self.apply_link(predict_kernel_model(state, x))

    def cross_val_predict(self, folds: Folds, params: Params, seed: int) -> Iterator[np.ndarray]:
        if len(folds.group_ids) > MAX_EXACT_ROWS:
            yield from self.refit_folds(folds, params, seed)
            return
        dataset = None
        for fold in folds:
            is_first_fold = dataset is None
            if fold.dataset is not dataset:
                dataset = fold.dataset
                if is_linear(params):
                    kernel = dataset.x @ dataset.x.T
                else:
                    kernel = compute_rbf_kernel(
                        get_cached_distances(folds, dataset), params["gamma"]
                    )
            train_kernel = kernel.take(fold.train_indices, 0).take(fold.train_indices, 1)
            support, alpha, bias = self._solve_dual(
                train_kernel,
                fold.dataset.select_rows(fold.train_indices),
                params,
                validate_params=is_first_fold,
            )
            test_kernel = kernel.take(fold.test_indices, 0).take(fold.train_indices[support], 1)
            yield self.apply_link(test_kernel @ alpha + bias)

    def _solve_dual(
        self, kernel: np.ndarray, dataset: Dataset, params: Params, validate_params: bool
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the indices of the support vectors, their coefficients, and the bias."""
        return _solve_dual(kernel, dataset.y_scaled, params, validate_params, dataset.sample_weight)

    def _fit_on_landmarks(self, dataset: Dataset, params: Params, sigma: float) -> State:
        return _fit_by_reweighting(dataset, params, sigma)


def is_linear(params: Params) -> bool:
    if params["kernel"] not in ("rbf", "linear"):
        raise ValueError(f"kernel must be rbf or linear, not {params['kernel']!r}")
    if not params["gamma"] > 0:
        raise ValueError(f"gamma must be above 0, not {params['gamma']}")
    return params["kernel"] == "linear"


def _solve_dual(
    kernel: np.ndarray,
    y: np.ndarray,
    params: Params,
    validate_params: bool,
    weights: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, float]:
    # LIBSVM's iteration count grows with C, and that of the interior-point method does not.
    is_slow_in_libsvm = 20 + 1.5 * (len(y) / 100) ** 2 < params["C"] <= MAX_C
    is_epsilon_svr = params["nu"] is None and params["epsilon"] >= 0
    if (
        is_slow_in_libsvm
        and is_epsilon_svr
        and weights is None
        and (solution := solve_svr(kernel, y, params["C"], params["epsilon"]))
    ):
        return np.arange(len(y)), *solution
    from sklearn import config_context, svm
    from sklearn.exceptions import ConvergenceWarning

    max_iterations = max(MIN_ITERATIONS, ITERATIONS_PER_ROW * len(y))
    options = {"kernel": "precomputed", "C": params["C"], "max_iter": max_iterations}
    if params["nu"] is None:
        # A tolerance far below epsilon takes 25% longer and barely changes the solution.
        tolerance = min(max(params["epsilon"] / 4, 1e-3), 1e-2)
        solver = svm.SVR(epsilon=params["epsilon"], tol=tolerance, **options)
    else:
        solver = svm.NuSVR(nu=params["nu"], **options)
    with (
        config_context(assume_finite=True, skip_parameter_validation=not validate_params),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        solver.fit(kernel, y, weights)
    return solver.support_, solver.dual_coef_[0], solver.intercept_[0]


def _fit_by_reweighting(dataset: Dataset, params: Params, sigma: float) -> State:
    """Minimise the ε-insensitive loss through its quadratic upper bounds, on landmarks.

    The loss is (|r - ε| + |r + ε|) / 2 - ε, and |u| ≤ u² / 2|u₀| + |u₀| / 2.
    """
    dataset = dataset.select_rows(subsample_indices(len(dataset.y_scaled), MAX_LOW_RANK_ROWS))
    y, weights = dataset.y_scaled, params["C"] * dataset.row_weights
    linear, kernel = (1.0, None) if is_linear(params) else (0.0, "rbf")
    basis = NystroemFeatures(dataset.x, sigma, linear, kernel, cache_features=True)
    solution = basis.solve_ridge(y, weights)
    for _ in range(REWEIGHTINGS - 1 if kernel else LINEAR_REWEIGHTINGS):
        residuals = y - basis.predict_training_rows(solution)
        nu = params["nu"]
        epsilon = params["epsilon"] if nu is None else np.quantile(np.abs(residuals), 1 - nu)
        above, below = (
            0.5 / np.maximum(np.abs(residuals - edge), 1e-3) for edge in (epsilon, -epsilon)
        )
        working_target = y - epsilon * (above - below) / (above + below)
        solution = basis.solve_ridge(working_target, weights * (above + below))
    return basis.build_state(solution)
