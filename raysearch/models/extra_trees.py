"""Extremely randomised trees, fitted to the target or to the residuals of a ridge regression."""

import math
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Choice, Dimension, Integer, Real
from raysearch.models.base import Dataset, Model, Params, State
from raysearch.models.forest import Forest, fit_forest
from raysearch.models.trees import predict_trees

RIDGE_PENALTIES = np.geomspace(1e-2, 1e3, 26)[:, None]


class ExtraTrees(Model):
    """With `linear`, the ridge regression extrapolates a trend, which trees alone cannot."""

    min_rows_for_threads = Forest.min_rows_for_threads
    lazy_imports = Forest.lazy_imports
    constraints: ClassVar = Forest.constraints

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {
            "linear": Choice((True, False)),
            "min_samples_leaf": Integer(1, 5),
            "max_features": Real(0.3, 1.0),
        }

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        tree_params = {"n_estimators": 50, "max_depth": None, "min_samples_leaf": 2}
        log_params = {"log_target": True, "log_inputs": True}
        return {"linear": True, "max_features": 1.0} | tree_params | log_params

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        return [{"linear": False, "min_samples_leaf": 1}]

    def get_diversity_key(self, params: Params) -> Hashable:
        return params["linear"]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        split_cost = 4 + feature_count * params["max_features"]
        return params["n_estimators"] * (0.7 + 2e-5 * row_count * math.log2(row_count) * split_cost)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        slopes = _fit_bayesian_ridge(dataset) if params["linear"] else np.zeros(dataset.x.shape[1])
        tree_params = {**params, "splitter": "random", "bootstrap": False}
        residuals = dataset.y_scaled - dataset.x @ slopes
        return fit_forest(dataset, residuals, tree_params, seed) | {"slopes": slopes}

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return predict_trees(state, x) + x @ state["slopes"]


def _fit_bayesian_ridge(dataset: Dataset) -> np.ndarray:
    """Return the slopes, averaged over `RIDGE_PENALTIES` by their marginal likelihood."""
    weights = dataset.row_weights
    x = (dataset.x - np.average(dataset.x, 0, weights)) * np.sqrt(weights)[:, None]
    y = (dataset.y_scaled - np.average(dataset.y_scaled, 0, weights)) * np.sqrt(weights)
    left, values, right = np.linalg.svd(x, full_matrices=False)
    projections = y @ left
    coefficients = projections * values / (values**2 + RIDGE_PENALTIES)
    unexplained = np.maximum(y @ y - coefficients @ (projections * values), 1e-12)
    deviances = (len(y) - 1) * np.log(unexplained) + np.log1p(values**2 / RIDGE_PENALTIES).sum(1)
    likelihoods = np.exp((deviances.min() - deviances) / 2)
    return likelihoods @ coefficients @ right / likelihoods.sum()
