"""A net with one tanh hidden layer and a softmax output, trained by L-BFGS."""

import math
from typing import Any

import numpy as np

from raysearch.algorithms.space import Dimension, Integer, Real
from raysearch.evaluation.probabilities import compute_softmax
from raysearch.models.base import Dataset, Params, State, subsample_indices
from raysearch.models.bpnet import BPNet, initialize_weights
from raysearch.models.classifiers.link import to_probabilities
from raysearch.models.deadline import check_deadline

MAX_ROWS = 50_000
# Keeps the output bias of a class without rows finite.
BIAS_DECAY = 0.1


class BPNetClassifier(BPNet):
    lazy_imports = ("scipy.optimize",)

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {"hidden": Integer(2, 48, log=True), "decay": Real(0.01, 30.0, log=True)}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        params = super().get_default_params(feature_count)
        del params["goal"]
        return params | {"hidden": 16, "decay": 1.0, "epochs": 60, "tolerance": 1e-4}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        return [{"decay": 4.0, "log_inputs": True}]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        ms_per_row = 1e-5 + 1e-7 * params["hidden"] * (50 + feature_count)
        return 5 * params["epochs"] * (0.12 + row_count * ms_per_row)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        from scipy.optimize import minimize

        dataset = dataset.select_rows(subsample_indices(len(dataset.x), MAX_ROWS, seed))
        net = _PenalisedLogLoss(dataset, params["hidden"], params["decay"])
        start, curve = initialize_weights(
            net.compute_squared_errors, net.weight_count, dataset.x.shape[1] + 1, params, seed
        )
        options = {"maxiter": params["epochs"], "ftol": params["tolerance"]}
        result = minimize(net, start, jac=True, method="L-BFGS-B", options=options)
        inner, outer = net.split_weights(result.x)
        return {
            "hidden_weights": inner[:, :-1].T,
            "hidden_biases": inner[:, -1],
            "output_weights": outer[:, :-1].T,
            "output_bias": outer[:, -1],
            "init_curve": curve,
        }

    def apply_link(self, outputs: np.ndarray) -> np.ndarray:
        return to_probabilities(outputs)


class _PenalisedLogLoss:
    """The total log loss plus decay·‖weights‖² / 2, and its gradient. Rows are the last axis."""

    def __init__(self, dataset: Dataset, hidden: int, decay: float) -> None:
        row_count, class_count = len(dataset.x), dataset.class_count
        self._x = np.vstack([np.asarray(dataset.x).T, np.ones(row_count)]).astype(
            np.float32, order="C"
        )
        self._indicators = (np.arange(class_count)[:, None] == dataset.y_scaled).astype(np.float32)
        self._row_weights = dataset.row_weights.astype(np.float32)
        self._shapes = (hidden, len(self._x)), (class_count, hidden + 1)
        self.weight_count = sum(map(math.prod, self._shapes))
        self._decays = np.full(self.weight_count, float(decay))
        self.split_weights(self._decays)[1][:, -1] = BIAS_DECAY

    def split_weights(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return views of the two layers' weights, each with its biases as the last column."""
        size = math.prod(self._shapes[0])
        return weights[:size].reshape(self._shapes[0]), weights[size:].reshape(self._shapes[1])

    def compute_squared_errors(self, candidates: np.ndarray) -> np.ndarray:
        """Return the mean squared error of the probabilities, for each row of `candidates`."""
        logits = (self._run_forward_pass(weights)[0].T for weights in candidates)
        errors = (((compute_softmax(z) - self._indicators.T) ** 2).mean(axis=1) for z in logits)
        return np.array([np.average(error, weights=self._row_weights) for error in errors])

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        check_deadline()
        logits, activations, outer = self._run_forward_pass(weights)
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        losses = np.log(totals) - (logits * self._indicators).sum(axis=0)
        errors = (odds / totals - self._indicators) * self._row_weights
        gradient = self._decays * weights
        value = (losses * self._row_weights).sum(dtype=float) + gradient @ weights / 2
        inner_gradient, outer_gradient = self.split_weights(gradient)
        outer_gradient[:, :-1] += errors @ activations.T
        outer_gradient[:, -1] += errors.sum(axis=1)
        inner_gradient += ((outer[:, :-1].T @ errors) * (1 - activations**2)) @ self._x.T
        return value, gradient

    def _run_forward_pass(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inner, outer = self.split_weights(weights.astype(np.float32))
        activations = np.tanh(inner @ self._x)
        return outer[:, :-1] @ activations + outer[:, -1:], activations, outer
