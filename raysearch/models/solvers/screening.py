"""Forward selection of a wide matrix's features, for the models whose cost grows with its width."""

import math
from dataclasses import replace

import numpy as np

from raysearch.models.base import Dataset, subsample_indices
from raysearch.models.solvers.kernels import compute_squared_distances

# The feature count from which a table is wide.
MIN_WIDE_FEATURES = 128
MAX_SCREENING_ROWS = 2000
MAX_Z_SCORE = 3.0  # bounds the influence of an outlier
# Each column is multiplied by this many of the first selected columns.
PARTNER_COUNT = 6
# Squares and products far outnumber the columns, so their best chance correlation is higher.
NONLINEAR_DISCOUNT = 0.6
MIN_RESIDUAL_VARIANCE = 1e-3  # keeps a near-duplicate's gain from being mostly rounding error
MAX_UNPOOLED_FEATURES = 32
UNPOOLED_SIGNIFICANCE = 2.0  # the largest of p chance F statistics is about 2 ln p


def select_features(dataset: Dataset, max_count: int, significance: float = 0.0) -> np.ndarray:
    """Return a mask of the columns of at most `max_count` features that explain the target.

    This is orthogonal least squares over the columns, their squares, and their products with the
    first selected columns. It stops at a term whose F statistic is below `significance` times the
    logarithm of the column count.
    """
    rows = dataset.select_rows(subsample_indices(len(dataset.y_scaled), MAX_SCREENING_ROWS))
    x, weights = _standardize_columns(np.asarray(rows.x)), rows.row_weights.astype(np.float32)
    weights /= weights.sum()
    row_scales, squares = np.sqrt(weights), x * x
    outputs = _standardize_columns(rows.outputs.reshape(len(x), -1)).T
    residuals = (outputs - (outputs @ weights)[:, None]) * row_scales
    # A column's variance outside the span of `basis`, and an upper bound for each other term.
    variances = [weights @ squares - (weights @ x) ** 2, np.maximum(weights @ squares**2, 1)]
    partners = list[np.ndarray]()
    basis = np.zeros((min(2 * max_count + 1, len(x) // 2 + 1), len(x)), np.float32)
    basis[0] = row_scales
    is_selected = np.zeros(rows.feature_indices.max() + 1, bool)
    for step in range(1, len(basis)):
        weighted = residuals * row_scales
        products = [weighted @ x, weighted @ squares, *((weighted * p) @ x for p in partners)]
        gains = np.square(products).sum(axis=1) / np.maximum(variances, MIN_RESIDUAL_VARIANCE)
        gains[1:] *= NONLINEAR_DISCOUNT
        kind, column = np.unravel_index(gains.argmax(), gains.shape)
        term = row_scales * x[:, column] * [1, x[:, column], *partners][kind]
        term -= (basis @ term) @ basis
        min_gain = significance * math.log(x.shape[1]) * np.sum(residuals**2) / (len(x) - step)
        if gains[kind, column] <= max(min_gain, 1e-9) or (norm := np.linalg.norm(term)) < 1e-4:
            break
        basis[step] = term = term / norm
        residuals -= np.outer(residuals @ term, term)
        variances[0] -= ((term * row_scales) @ x) ** 2
        if not is_selected[rows.feature_indices[column]] and len(partners) < PARTNER_COUNT:
            partners.append(x[:, column])
            variances.append(np.maximum((weights * squares[:, column]) @ squares, 1))
        is_selected[rows.feature_indices[column]] = True
        if is_selected.sum() == max_count:
            break
    return is_selected[rows.feature_indices]


def mask_unselected_features(dataset: Dataset, max_count: int | None) -> Dataset:
    """Make the other features' columns missing, so that XGBoost neither bins nor splits them."""
    if max_count is None or dataset.feature_indices.max() < max_count:
        return dataset
    is_selected = select_features(dataset, max_count)
    return replace(dataset, x=np.where(is_selected, np.asarray(dataset.x), np.nan))


class PooledFeatures:
    """The features without a significant effect, which share one length scale and one slope.

    In `dataset`, which holds `row_indices`, a last column of zeros stands for them. Their `gram`
    and `distances` are computed once, so that the likelihood's cost is independent of their count.
    """

    def __init__(self, dataset: Dataset, row_indices: np.ndarray) -> None:
        is_own = select_features(dataset, MAX_UNPOOLED_FEATURES, UNPOOLED_SIGNIFICANCE)
        own_features, indices = np.unique(dataset.feature_indices[is_own], return_inverse=True)
        pooled_count = dataset.feature_indices.max() + 1 - len(own_features)
        # A priori, the pool explains as much as all other features together.
        scale = math.sqrt((len(own_features) + 1) / pooled_count)
        self._scales = np.where(is_own, 1.0, scale)
        self._source_indices = np.where(is_own, is_own.cumsum() - 1, -1)
        rows = dataset.select_rows(row_indices)
        pooled = rows.x[:, ~is_own] * scale
        self.gram, self.distances = pooled @ pooled.T, compute_squared_distances(pooled, pooled)
        self.dataset = replace(
            rows,
            x=np.column_stack([rows.x[:, is_own], np.zeros(len(pooled))]),
            feature_indices=np.append(indices, len(own_features)),
        )

    def expand_scales(
        self, length_scales: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert values for the columns of `dataset` to those for the original columns."""
        indices, scales = self._source_indices, self._scales
        return length_scales[indices] / scales, slopes[indices] * scales**2


def _standardize_columns(values: np.ndarray) -> np.ndarray:
    """Return z-scores of the winsorised columns as float32, with 0 where missing or constant."""
    is_present = ~np.isnan(values)
    counts = np.maximum(is_present.sum(axis=0), 1)
    values = np.where(is_present, values, 0)
    values -= values.sum(axis=0) / counts
    values *= is_present
    for limit in (MAX_Z_SCORE, np.inf):
        values -= values.mean(axis=0)
        deviations = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
        values /= np.where(deviations > 0, deviations, 1)
        values = values.clip(-limit, limit, out=values).astype(np.float32, copy=False)
    return values
