"""The support vector classifier, one class against the rest, with an RBF or a linear kernel."""

import warnings
from typing import Any

import numpy as np

from raysearch.algorithms.space import Dimension
from raysearch.models.base import Dataset, Params, State, subsample_indices
from raysearch.models.classifiers.link import to_probabilities
from raysearch.models.solvers.low_rank import MAX_LOW_RANK_ROWS, NystroemFeatures
from raysearch.models.svr import ITERATIONS_PER_ROW, MIN_ITERATIONS, REWEIGHTINGS, SVR, is_linear

# The weight of a row beyond the margin, which keeps the system regular if no row is within it.
INACTIVE_WEIGHT = 1e-6


class SVMClassifier(SVR):
    needs_calibration = True

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        space = super().get_search_space(feature_count)
        return {"C": space["C"], "gamma": space["gamma"]}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"C": 1.0, "gamma": 1 / feature_count, "kernel": "rbf"}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        smooth = {"C": 10.0, "gamma": 0.2 / feature_count}
        return [smooth | {"log_inputs": True}, smooth]

    def apply_link(self, outputs: np.ndarray) -> np.ndarray:
        return to_probabilities(outputs)

    def _solve_dual(
        self, kernel: np.ndarray, dataset: Dataset, params: Params, validate_params: bool
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        from sklearn import config_context, svm
        from sklearn.exceptions import ConvergenceWarning

        targets = dataset.outputs.reshape(len(kernel), -1)
        alpha, bias = np.zeros(targets.shape), targets[0].copy()  # for a constant column
        max_iterations = max(MIN_ITERATIONS, ITERATIONS_PER_ROW * len(kernel))
        solver = svm.SVC(kernel="precomputed", C=params["C"], tol=1e-2, max_iter=max_iterations)
        with (
            config_context(assume_finite=True, skip_parameter_validation=not validate_params),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            for index in np.flatnonzero(np.ptp(targets, axis=0)):
                solver.fit(kernel, targets[:, index] > 0, dataset.sample_weight)
                alpha[solver.support_, index] = solver.dual_coef_[0]
                bias[index] = solver.intercept_[0]
        support = np.flatnonzero(alpha.any(axis=1))
        if dataset.class_count == 2:
            return support, alpha[support, 0], bias[0]
        return support, alpha[support], bias

    def _fit_on_landmarks(self, dataset: Dataset, params: Params, sigma: float) -> State:
        """Minimise the squared hinge loss: least squares on the rows within the margin."""
        dataset = dataset.select_rows(subsample_indices(len(dataset.x), MAX_LOW_RANK_ROWS))
        linear, kernel = (1.0, None) if is_linear(params) else (0.0, "rbf")
        basis = NystroemFeatures(dataset.x, sigma, linear, kernel, cache_features=True)
        weights, solutions = params["C"] * dataset.row_weights, []
        for y in dataset.outputs.reshape(len(weights), -1).T:
            solution = basis.solve_ridge(y, weights)
            for _ in range(REWEIGHTINGS - 2):
                is_active = y * basis.predict_training_rows(solution) < 1
                solution = basis.solve_ridge(y, weights * np.maximum(is_active, INACTIVE_WEIGHT))
            solutions.append(solution)
        return basis.build_state(solutions[0] if len(solutions) == 1 else np.array(solutions).T)
