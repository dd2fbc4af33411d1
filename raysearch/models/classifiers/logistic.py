"""Logistic regression with a ridge penalty: the baseline classifier."""

import warnings
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Dimension, Real
from raysearch.models.base import Dataset, Model, Params, State
from raysearch.models.classifiers.link import expand_classes, to_probabilities
from raysearch.models.constraints import POSITIVE
from raysearch.models.deadline import check_deadline

# Newton's method takes a few steps at any penalty, but each is quadratic in the coefficient count.
MAX_NEWTON_COEFFICIENTS = 150


class Logistic(Model):
    """`alpha` is the inverse of scikit-learn's `C`."""

    accepts_lazy_matrix = True
    lazy_imports = ("sklearn.linear_model",)
    constraints: ClassVar = {"alpha": POSITIVE}

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {"alpha": Real(1e-3, 1e3, log=True)}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"alpha": 1.0}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        return [{"log_inputs": True}]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        return 10 + 2e-4 * row_count * (10 + feature_count)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        from sklearn import config_context
        from sklearn.linear_model import LogisticRegression

        check_deadline()
        labels, column_count = dataset.y_scaled.astype(np.intp), dataset.x.shape[1]
        present = np.unique(labels)
        slopes, biases = np.zeros((column_count, len(present))), np.zeros(len(present))
        if len(present) > 1:
            output_count = 1 if len(present) == 2 else len(present)
            is_small = column_count * output_count <= MAX_NEWTON_COEFFICIENTS
            solver = "newton-cholesky" if is_small else "lbfgs"
            estimator = LogisticRegression(C=1 / params["alpha"], solver=solver)
            with config_context(assume_finite=True), warnings.catch_warnings(action="ignore"):
                estimator.fit(np.asarray(dataset.x), labels, dataset.sample_weight)
            slopes[:, -output_count:] = estimator.coef_.T
            biases[-output_count:] = estimator.intercept_
        absent_bias = -np.log(2 * len(labels))
        return {
            "slopes": expand_classes(slopes, present, dataset.class_count, 0.0),
            "biases": expand_classes(biases, present, dataset.class_count, absent_bias),
        }

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return to_probabilities(x @ state["slopes"] + state["biases"])
