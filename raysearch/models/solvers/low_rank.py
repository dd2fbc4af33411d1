"""Kernel ridge on a few hundred landmark rows (Nyström), in memory that does not grow with n."""

from collections.abc import Iterator

import numpy as np

from raysearch.models.base import State, subsample_indices
from raysearch.models.deadline import check_deadline
from raysearch.models.solvers.kernels import (
    build_kernel_state,
    compute_kernel_matrix,
    predict_kernel_model,
)

LANDMARK_COUNT = 400
BLOCK_ROWS = 2048
# More rows than this do not improve a fit on LANDMARK_COUNT landmarks.
MAX_LOW_RANK_ROWS = 250 * LANDMARK_COUNT
MAX_CACHED_CELLS = 5_000_000


class NystroemFeatures:
    """A feature map: the kernel against each landmark, then the linear terms, then a constant.

    `kernel=None` omits the kernel features. `cache_features` speeds up repeated solves.
    """

    def __init__(
        self,
        x: np.ndarray,
        sigma: float | np.ndarray,
        linear: float | np.ndarray,
        kernel: str | None,
        cache_features: bool = False,
    ) -> None:
        self._x, self._sigma, self._kernel = x, sigma, kernel or "rbf"
        self._landmarks = x[subsample_indices(len(x), LANDMARK_COUNT if kernel else 0)]
        self._centres = centres = self._landmarks / sigma
        eigenvalues, eigenvectors = np.linalg.eigh(
            compute_kernel_matrix(self._kernel, centres, centres)
        )
        self._whitening = eigenvectors[:, eigenvalues > 1e-10] / np.sqrt(
            eigenvalues[eigenvalues > 1e-10]
        )
        self._scales = np.sqrt(np.broadcast_to(linear, x.shape[1]))
        self._linear_indices = np.flatnonzero(self._scales)
        self._column_count = self._whitening.shape[1] + len(self._linear_indices) + 1
        self._cache: dict[int, np.ndarray] = {}
        self._max_cached_rows = MAX_CACHED_CELLS // self._column_count if cache_features else 0

    def solve_ridge(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Minimise ‖w‖² + Σ weight·error², with an unpenalised bias. `y` may have columns."""
        gram = np.diag(np.r_[np.ones(self._column_count - 1), 0])
        rhs = np.zeros((*y.shape[1:], self._column_count))
        for rows, block in self._iterate_blocks():
            weighted = block * np.sqrt(weights[rows, None])
            gram += weighted.T @ weighted
            rhs += (weights[rows] * y[rows].T) @ block
        return np.linalg.solve(gram, rhs.T)

    def predict_training_rows(self, solution: np.ndarray) -> np.ndarray:
        state = self.build_state(solution)
        parts = [self._cache[start] @ solution for start in self._cache]
        return np.concatenate(
            [*parts, predict_kernel_model(state, self._x[sum(map(len, parts)) :])]
        )

    def build_state(self, solution: np.ndarray) -> State:
        rank, slopes = self._whitening.shape[1], np.zeros((self._x.shape[1], *solution.shape[1:]))
        slopes[self._linear_indices] = (solution[rank:-1].T * self._scales[self._linear_indices]).T
        alpha = self._whitening @ solution[:rank]
        return build_kernel_state(
            self._landmarks, alpha, solution[-1], self._sigma, slopes, self._kernel
        )

    def _iterate_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, len(self._x), BLOCK_ROWS):
            check_deadline()
            rows = slice(start, start + BLOCK_ROWS)
            if (block := self._cache.get(start)) is None:
                x = self._x[rows]
                kernel_features = (
                    compute_kernel_matrix(self._kernel, x / self._sigma, self._centres)
                    @ self._whitening
                )
                linear_features = x[:, self._linear_indices] * self._scales[self._linear_indices]
                block = np.column_stack([kernel_features, linear_features, np.ones(len(x))])
                if start < self._max_cached_rows:
                    self._cache[start] = block
            yield rows, block


def fit_low_rank(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    sigma: float | np.ndarray,
    linear: float | np.ndarray = 0.0,
    kernel: str | None = "rbf",
) -> State:
    if kernel and len(x) > MAX_LOW_RANK_ROWS:
        indices = subsample_indices(len(x), MAX_LOW_RANK_ROWS)
        x, y, weights = x[indices], y[indices], weights[indices]
    basis = NystroemFeatures(x, sigma, linear, kernel)
    return basis.build_state(basis.solve_ridge(y, weights))
