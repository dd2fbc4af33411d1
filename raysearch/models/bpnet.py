"""A net with one tanh hidden layer, trained by Levenberg-Marquardt."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms import ALGORITHMS
from raysearch.algorithms.search import resolve_algorithm_settings
from raysearch.algorithms.space import Dimension, Integer, Real
from raysearch.data.row_views import compute_column_ranges
from raysearch.evaluation.metrics import select_weights
from raysearch.models.base import (
    Dataset,
    Model,
    Params,
    State,
    predict_in_chunks,
    subsample_indices,
)
from raysearch.models.constraints import Constraint, make_choice_constraint, make_integer_constraint
from raysearch.models.deadline import check_deadline
from raysearch.models.diagnostics import Diagnostic, DiagnosticCurve
from raysearch.models.solvers.screening import MIN_WIDE_FEATURES

# (initial damping, factor after an accepted step, factor after a rejected step). With weight decay,
# a larger initial damping and smaller factors converge faster and to a lower loss.
PUBLISHED_SCHEDULE, PENALISED_SCHEDULE = (1e-3, 0.1, 10.0), (1.0, 1 / 3, 4.0)
MAX_DAMPING, MIN_GRADIENT_NORM, MAX_STALLED_EPOCHS = 1e10, 1e-7, 2
# The Jacobian has shape (rows, weights). Rows are subsampled to keep it within this size.
MAX_JACOBIAN_CELLS = 4_000_000

WEIGHT_SEARCH_CURVE = DiagnosticCurve(
    name="weight-search",
    get_columns=lambda state: {
        "iteration": np.arange(len(state["init_curve"])),
        "best_scaled_mse": state["init_curve"],
    },
    title="Fitness of the starting weights",
    caption="The error of the untrained net as a swarm picks its weights: {entries}.",
    figure_name="fitness",
    y_column="best_scaled_mse",
    x_label="Iteration",
    y_label="Best MSE, on the scaled target",
)


class BPNet(Model):
    """`init` names the algorithm that searches initial weights: `ga` is GA-BP, `pso` PSO-BP."""

    accepts_lazy_matrix = True
    lazy_imports = ("scipy.linalg.lapack",)
    constraints: ClassVar = {
        "hidden": make_integer_constraint(1, 500),
        "epochs": make_integer_constraint(1, 1_000_000),
        "init": make_choice_constraint(ALGORITHMS),
        "init_iterations": make_integer_constraint(1, 100_000),
        "init_constants": Constraint("a searcher's constants", lambda v: isinstance(v, dict)),
    }
    coupled_params = ("init", "init_constants")
    score_tables: ClassVar = {"hidden": "hidden-sizes"}

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        base = round(math.sqrt(feature_count + 1))
        return {"hidden": Integer(1, base + 10), "decay": Real(1e-3, 10.0, log=True)}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {
            "hidden": 6,
            "decay": 0.1,
            "epochs": 100,
            "goal": 0.0,
            "tolerance": 1e-2,
            "init": None,
            "init_iterations": 50,
            "init_constants": None,
        }

    def check_coupled_params(self, params: Params) -> None:
        if params["init"] is not None:
            resolve_algorithm_settings(params["init"], params["init_constants"])

    def get_diagnostics(self, params: Params) -> list[Diagnostic]:
        return [] if params["init"] is None else [WEIGHT_SEARCH_CURVE]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        system_size = min(row_count, params["hidden"] * (feature_count + 2))
        # On a wide table, the passes over the inputs cost more than solving the system.
        input_cells = row_count * max(feature_count - MIN_WIDE_FEATURES, 0) * params["hidden"]
        return 100 * (0.06 + 5e-8 * row_count * system_size**2 + 6e-7 * input_cells)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        hidden = params["hidden"]
        weight_count = hidden * (dataset.x.shape[1] + 2) + 1
        rows = subsample_indices(
            len(dataset.y_scaled), max(MAX_JACOBIAN_CELLS // weight_count, 2000), seed
        )
        (x_centre, x_radius), (y_centre, y_radius) = (
            _compute_midrange(dataset.x),
            _compute_midrange(dataset.y_scaled),
        )
        x = np.column_stack([(dataset.x[rows] - x_centre) / x_radius, np.ones(len(rows))])
        y = (dataset.y_scaled[rows] - y_centre) / y_radius
        row_weights = select_weights(dataset.sample_weight, rows)

        def compute_untrained_mse(candidates: np.ndarray) -> np.ndarray:
            return np.average((run_forward_pass(x, candidates)[0] - y) ** 2, 1, row_weights)

        start, curve = initialize_weights(
            compute_untrained_mse, weight_count, x.shape[1], params, seed
        )
        weights = train_levenberg_marquardt(x, y, start, params, row_weights)
        inner = weights[: -hidden - 1].reshape(hidden, -1)
        slopes = inner[:, :-1] / x_radius
        return {
            "hidden_weights": slopes.T,
            "hidden_biases": inner[:, -1] - slopes @ x_centre,
            "output_weights": weights[-hidden - 1 : -1] * y_radius,
            "output_bias": np.array(weights[-1] * y_radius + y_centre),
            "init_curve": curve,
        }

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        def predict_chunk(rows: np.ndarray) -> np.ndarray:
            activations = np.tanh(rows @ state["hidden_weights"] + state["hidden_biases"])
            return activations @ state["output_weights"] + state["output_bias"]

        return self.apply_link(predict_in_chunks(predict_chunk, x, len(state["output_weights"])))


def _compute_midrange(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = compute_column_ranges(values)
    return (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)


def run_forward_pass(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return outputs and hidden activations of one net or a batch. The last column of `x` is 1."""
    hidden = (weights.shape[-1] - 1) // (x.shape[1] + 1)
    inner = weights[..., : -hidden - 1].reshape(*weights.shape[:-1], hidden, -1)
    activations = np.tanh(x @ inner.mT)
    return (activations @ weights[..., -hidden - 1 : -1, None])[..., 0] + weights[
        ..., -1:
    ], activations


def initialize_weights(
    compute_errors: Callable[[np.ndarray], np.ndarray],
    weight_count: int,
    input_count: int,
    params: Params,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return initial weights, and the curve of `compute_errors` if `init` searches for them."""
    if params["init"] is None:
        # The bound shrinks with the input count, so that no unit starts saturated.
        bound = min(1.0, 1.5 / math.sqrt(input_count))
        return np.random.default_rng(seed).uniform(-bound, bound, weight_count), np.zeros(0)
    from raysearch.algorithms.minimise import minimise

    best, curve = minimise(
        lambda points: compute_errors(2 * points - 1),
        weight_count,
        params["init"],
        seed=seed,
        iterations=params["init_iterations"],
        constants=params["init_constants"],
    )
    return 2 * best - 1, np.asarray(curve)


def train_levenberg_marquardt(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    params: Params,
    row_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Minimise Σe²/var(y) + decay·‖weights‖², until the relative gain is below `tolerance`."""
    decay, stalled_epochs = params["decay"] * y.var(), 0
    damping, decrease_factor, increase_factor = (
        PENALISED_SCHEDULE if params["decay"] else PUBLISHED_SCHEDULE
    )
    # Scaling a row's error and its row of the Jacobian weights its squared error.
    scales = None if row_weights is None else np.sqrt(row_weights)

    def compute_loss(candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        outputs, activations = run_forward_pass(x, candidate)
        errors = y - outputs if scales is None else (y - outputs) * scales
        return errors, activations, errors @ errors + decay * (candidate @ candidate)

    errors, activations, loss = compute_loss(weights)
    gram = (x @ x.T).astype(np.float32) if len(weights) > 0.7 * len(x) else None
    for _ in range(params["epochs"]):
        check_deadline()
        system = GaussNewtonSystem(x, gram, weights, activations, errors, decay, scales)
        is_stationary = system.negative_gradient @ system.negative_gradient < MIN_GRADIENT_NORM**2
        if is_stationary or errors @ errors <= params["goal"] * len(y):
            break
        while True:
            if damping > MAX_DAMPING:
                return weights
            if (step := system.solve_step(damping)) is not None:
                candidate = weights + step
                new_errors, new_activations, new_loss = compute_loss(candidate)
                if new_loss < loss:
                    break
            damping *= increase_factor
        damping *= decrease_factor
        stalled_epochs = stalled_epochs + 1 if loss - new_loss < params["tolerance"] * loss else 0
        weights, errors, activations, loss = candidate, new_errors, new_activations, new_loss
        if stalled_epochs == MAX_STALLED_EPOCHS:
            break
    return weights


class GaussNewtonSystem:
    """The net linearised at `weights`. A step Δ solves (JᵀJ + (μ + decay)·I) Δ = Jᵀe - decay·w.

    With `gram` = xxᵀ it solves the dual system in JJᵀ, which is cheaper unless rows far outnumber
    weights. Single precision suffices, because a step is accepted only if it lowers the true loss.
    """

    def __init__(
        self,
        x: np.ndarray,
        gram: np.ndarray | None,
        weights: np.ndarray,
        activations: np.ndarray,
        errors: np.ndarray,
        decay: float,
        row_scales: np.ndarray | None = None,
    ) -> None:
        self._x, self._weights, self._activations, self._errors = x, weights, activations, errors
        self._decay, hidden = decay, activations.shape[1]
        self._slopes = (1 - activations**2) * weights[-hidden - 1 : -1]
        self._row_scales = row_scales
        outer = np.concatenate([activations, x[:, -1:]], axis=1, dtype=np.float32)
        if row_scales is not None:
            self._slopes *= row_scales[:, None]
            outer *= row_scales[:, None]
        self.negative_gradient = self._apply_transpose(errors) - decay * weights
        slopes = self._slopes.astype(np.float32)
        self._jacobian_weights = None  # J·weights
        if gram is None:
            inner = slopes[:, :, None] * x.astype(np.float32)[:, None, :]
            jacobian = np.concatenate([inner.reshape(len(x), -1), outer], axis=1)
            self._system = jacobian.T @ jacobian
        else:
            self._system = slopes @ slopes.T.copy()  # the copy selects GEMM, faster than SYRK
            self._system *= gram
            self._system += outer @ outer.T.copy()
            inputs = x @ weights[: -hidden - 1].reshape(hidden, -1).T
            self._jacobian_weights = (self._slopes * inputs).sum(axis=1) + outer @ weights[
                -hidden - 1 :
            ]

    def solve_step(self, damping: float) -> np.ndarray | None:
        """Return the step, or None if `damping` is too small for a positive definite system."""
        from scipy.linalg.lapack import sposv

        system, ridge = self._system.copy(), damping + self._decay
        system.flat[:: len(system) + 1] += ridge
        shrinkage = self._decay / ridge
        rhs = (
            self.negative_gradient
            if self._jacobian_weights is None
            else self._errors + shrinkage * self._jacobian_weights
        )
        _, solution, failed = sposv(system.T, rhs, lower=1, overwrite_a=1)
        if failed:
            return None
        return (
            solution
            if self._jacobian_weights is None
            else self._apply_transpose(solution) - shrinkage * self._weights
        )

    def _apply_transpose(self, vector: np.ndarray) -> np.ndarray:
        """Return Jᵀ·vector."""
        inner = (self._slopes.T * vector) @ self._x
        vector = vector if self._row_scales is None else vector * self._row_scales
        return np.concatenate([inner.ravel(), vector @ self._activations, [vector.sum()]])
