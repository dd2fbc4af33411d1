"""An LS-SVM with a length scale per feature and a linear term, set by marginal likelihood."""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Choice, Dimension, Real
from raysearch.models.base import Dataset, Model, Params, State, subsample_indices
from raysearch.models.constraints import POSITIVE, make_choice_constraint
from raysearch.models.lssvm import fit_lssvm
from raysearch.models.solvers.kernels import (
    KERNELS,
    predict_kernel_model,
)
from raysearch.models.solvers.likelihood import NegativeLogPosterior
from raysearch.models.solvers.screening import MIN_WIDE_FEATURES, PooledFeatures


class ScaledLSSVM(Model):
    """`freedom` is the prior standard deviation of each feature's offset in log scale."""

    # The likelihood costs O(n³) per iteration, and a few hundred rows determine the length scales.
    max_likelihood_rows: ClassVar[int] = 400
    max_iterations: ClassVar[int] = 60
    lazy_imports = ("scipy.optimize", "scipy.linalg.lapack")
    constraints: ClassVar = {"kernel": make_choice_constraint(KERNELS), "freedom": POSITIVE}

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {"kernel": Choice(tuple(KERNELS)), "freedom": Real(0.2, 4.0, log=True)}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"kernel": "matern52", "freedom": 1.5}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        log_params = {"log_target": True, "log_inputs": True}
        return [log_params, log_params | {"kernel": "matern12"}]

    def get_diversity_key(self, params: Params) -> Hashable:
        return params["kernel"], params.get("log_target")

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        sample_size = min(0.8 * row_count, self.max_likelihood_rows)
        return (
            150 * (0.15 + 3e-5 * sample_size**2 * (1 + feature_count / 150)) + 1e-4 * row_count**2
        )

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        rows = subsample_indices(len(dataset.y_scaled), self.max_likelihood_rows, seed)
        is_wide = dataset.feature_indices.max() + 1 >= MIN_WIDE_FEATURES
        pool = PooledFeatures(dataset, rows) if is_wide else None
        subsample = pool.dataset if pool else dataset.select_rows(rows)
        objective = NegativeLogPosterior(subsample, params["kernel"], params["freedom"], pool)
        vector = objective.find_mode(self.max_iterations)
        signal, noise, length_scales, slopes = objective.decode_vector(vector)
        if pool:
            length_scales, slopes = pool.expand_scales(length_scales, slopes)
        weights = signal / noise * dataset.row_weights
        return fit_lssvm(
            dataset.x, dataset.outputs, weights, length_scales, slopes / signal, params["kernel"]
        )

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return self.apply_link(predict_kernel_model(state, x))
