"""Ridge regression, which on logarithms is the classic power-law cost model."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Dimension, Real
from raysearch.models.base import Dataset, Folds, Model, Params, State
from raysearch.models.constraints import POSITIVE
from raysearch.models.lssvm import predict_folds_closed_form
from raysearch.models.solvers.kernels import MAX_EXACT_ROWS, predict_kernel_model
from raysearch.models.solvers.low_rank import fit_low_rank
from raysearch.models.solvers.screening import MIN_WIDE_FEATURES

# Up to this row count, one n x n Cholesky factorisation is cheaper than refitting each fold.
MAX_CLOSED_FORM_ROWS = 300


class LogLinear(Model):
    accepts_lazy_matrix = True
    constraints: ClassVar = {"alpha": POSITIVE}

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {"alpha": Real(1e-3, 1e3, log=True)}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"alpha": 1.0, "log_target": True, "log_inputs": True}

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        if _is_wide(row_count, feature_count):
            return 0.3 + 4e-8 * row_count**3
        return 0.3 + 2e-5 * row_count * feature_count * (1 + feature_count / 50)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        weights = dataset.row_weights / params["alpha"]
        return fit_low_rank(
            dataset.x, dataset.y_scaled, weights, sigma=1.0, linear=1.0, kernel=None
        )

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return predict_kernel_model(state, x)

    def cross_val_predict(self, folds: Folds, params: Params, seed: int) -> Iterator[np.ndarray]:
        dataset = folds.shared_dataset
        if dataset is None or not (
            len(dataset.y_scaled) <= MAX_CLOSED_FORM_ROWS or _is_wide(*dataset.x.shape)
        ):
            yield from self.refit_folds(folds, params, seed)
            return
        gram = folds.get_cached("gram", lambda: dataset.x @ dataset.x.T)
        yield predict_folds_closed_form(
            gram + np.diag(params["alpha"] / dataset.row_weights), folds
        )


def _is_wide(row_count: int, column_count: int) -> bool:
    """Whether so many columns make refitting slower than the closed form."""
    return column_count >= MIN_WIDE_FEATURES and row_count <= min(
        2.5 * column_count, MAX_EXACT_ROWS
    )
