"""AdaBoost.RT over LS-SVMs, each tuned by leave-one-out under its own round's weights."""

import math
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Dimension, Real
from raysearch.models.base import Dataset, Model, Params, State, subsample_indices
from raysearch.models.constraints import POSITIVE, make_integer_constraint
from raysearch.models.deadline import check_deadline
from raysearch.models.diagnostics import Diagnostic, DiagnosticTable
from raysearch.models.lssvm import fit_lssvm
from raysearch.models.solvers.kernels import (
    compute_rbf_kernel,
    compute_squared_distances,
    predict_kernel_model,
)
from raysearch.tasks.regression import TargetRequirement

MIN_ERROR_RATE = 1e-10
C_GRID = np.logspace(-1, 6, 15)
SIGMA_GRID = 2.0 ** np.arange(-2, 5)  # multiples of the RMS distance between rows, over √2
MAX_TUNING_ROWS = 120
# The state stores each of these, with one value per round, as "round_<column>".
ROUND_COLUMNS = ("C", "sigma", "error_rate", "vote")

LEARNER_TABLE = DiagnosticTable(
    name="learners",
    get_columns=lambda state: (
        {"learner": np.arange(len(state["round_vote"])) + 1}
        | {column: state[f"round_{column}"] for column in ROUND_COLUMNS}
    ),
    title="The learners of {entry}",
    caption="Each is tuned on its own.",
    headings={"sigma": "σ", "error_rate": "Weighted error rate"},
)


class AdaBoostRT(Model):
    """A prediction counts as incorrect if its relative error exceeds `threshold`."""

    lazy_imports = ("scipy.linalg.lapack",)
    constraints: ClassVar = {"threshold": POSITIVE, "rounds": make_integer_constraint(1, 10_000)}
    target_requirements = (
        TargetRequirement(
            lambda y: y != 0, "AdaBoost.RT divides by the target", "Choose another model."
        ),
    )

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {"threshold": Real(0.01, 0.5, log=True)}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"threshold": 0.05, "rounds": 10}

    def get_diagnostics(self, params: Params) -> list[Diagnostic]:
        return [LEARNER_TABLE]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        return (
            5
            * params["rounds"]
            * (1 + 5e-4 * min(row_count, MAX_TUNING_ROWS) ** 2 + 2e-5 * row_count**2)
        )

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        x, y = dataset.x, dataset.y_scaled
        y_true = dataset.target_transformer.inverse_transform(y)
        if (np.abs(y_true) <= 1e-12 * np.abs(y_true).max()).any():
            raise ValueError("AdaBoost.RT uses relative errors, so no target value may be zero")
        sample_weights = dataset.row_weights / dataset.row_weights.sum()
        tuning_indices = subsample_indices(len(y), MAX_TUNING_ROWS, seed)
        distances = compute_squared_distances(x[tuning_indices], x[tuning_indices])
        learners: list[State] = []
        rounds = []
        for _ in range(params["rounds"]):
            check_deadline()
            weights = np.maximum(len(y) * sample_weights, 1e-12)
            c, sigma = select_learner_params(distances, y[tuning_indices], weights[tuning_indices])
            learner = fit_lssvm(x, y, c * weights, sigma)
            y_pred = dataset.target_transformer.inverse_transform(predict_kernel_model(learner, x))
            is_incorrect = np.abs(y_pred / y_true - 1) > params["threshold"]
            if is_incorrect.all() and learners:
                break
            error_rate, vote, sample_weights = update_sample_weights(sample_weights, is_incorrect)
            learners.append(learner)
            rounds.append((c, sigma, error_rate, vote))
            if is_incorrect.all() or not is_incorrect.any():
                break
        state = {key: np.array([learner[key] for learner in learners]) for key in learners[0]}
        keys = [f"round_{column}" for column in ROUND_COLUMNS]
        return state | dict(zip(keys, np.array(rounds).T.copy(), strict=True))

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        votes = state["round_vote"]
        learners = ({key: state[key][index] for key in state} for index in range(len(votes)))
        return (
            votes
            @ np.array([predict_kernel_model(learner, x) for learner in learners])
            / votes.sum()
        )


def update_sample_weights(
    sample_weights: np.ndarray, is_incorrect: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """Return a round's error rate, its learner's vote ln(1/β), and the next sample weights."""
    error_rate = float(sample_weights[is_incorrect].sum())
    # The upper bound keeps the vote positive if the first learner's error rate is 1.
    beta = min(max(error_rate, MIN_ERROR_RATE), 1 - MIN_ERROR_RATE) ** 2
    sample_weights = np.where(is_incorrect, sample_weights, sample_weights * beta)
    return error_rate, math.log(1 / beta), sample_weights / sample_weights.sum()


def select_learner_params(
    distances: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the C and σ that minimise the weighted leave-one-out error.

    One eigendecomposition per σ is reused for every C.
    """
    sigmas = SIGMA_GRID * (math.sqrt(distances.mean() / 2) or 1.0)
    sqrt_weights = np.sqrt(weights)
    kernels = np.array([compute_rbf_kernel(distances, 0.5 / sigma**2) for sigma in sigmas])
    eigenvalues, eigenvectors = np.linalg.eigh(kernels * sqrt_weights * sqrt_weights[:, None])
    eigenvectors = eigenvectors * sqrt_weights[:, None]  # H⁻¹ = V diag(shrinkage) Vᵀ
    shrinkage = 1 / (np.maximum(eigenvalues, 0)[:, :, None] + 1 / C_GRID)
    eta = eigenvectors @ (eigenvectors.sum(axis=1)[:, :, None] * shrinkage)
    nu = eigenvectors @ ((y @ eigenvectors)[:, :, None] * shrinkage)
    total = eta.sum(axis=1, keepdims=True)
    alpha = nu - eta * nu.sum(axis=1, keepdims=True) / total
    with np.errstate(all="ignore"):  # the leave-one-out error of a single row is undefined
        errors = weights @ (alpha / (eigenvectors**2 @ shrinkage - eta**2 / total)) ** 2
    sigma_index, c_index = np.unravel_index(
        np.nan_to_num(errors, nan=np.inf).argmin(), errors.shape
    )
    return float(C_GRID[c_index]), float(sigmas[sigma_index])
