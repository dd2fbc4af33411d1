"""Feature relevance scores."""

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from raysearch.data.encoding import MAX_LEVELS
from raysearch.data.folds import make_folds
from raysearch.data.preparation.statistics import (
    compute_mean_and_std,
    compute_z_scores,
    get_numeric_columns,
    to_matrix,
)

VIP_THRESHOLDS = np.arange(101) / 100
FOLD_COUNT = 5
MAX_ROWS_PER_TREE = 2_000
MAX_FEATURES_PER_SPLIT = 50


def encode_numeric(frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Return one numeric column per feature. Categorical features are target-encoded."""
    names = get_numeric_columns(frame)
    if len(names) == frame.shape[1]:
        return to_matrix(frame, names)
    x, numeric = np.empty(frame.shape), frame.columns.isin(names)
    x[:, numeric] = to_matrix(frame, names)
    for index in np.flatnonzero(~numeric):
        x[:, index] = _compute_label_means(pd.factorize(frame.iloc[:, index])[0], y - y.mean())
    return x


def _compute_label_means(codes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each label's out-of-fold mean target. An in-fold mean would leak for rare labels."""
    codes = np.where(codes < 0, codes.max() + 1, codes)
    label_count = codes.max() + 1
    if label_count <= 2:
        return (np.bincount(codes, y) / np.bincount(codes))[codes]
    folds = np.arange(len(y)) % FOLD_COUNT
    # Labels that repeat periodically would each fall in a single fold.
    if label_count > MAX_LEVELS:
        folds = np.random.default_rng(0).permutation(folds)
    sums, counts = (
        np.bincount(folds * label_count + codes, weights, FOLD_COUNT * label_count).reshape(
            FOLD_COUNT, label_count
        )
        for weights in (y, None)
    )
    return ((sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + 1))[folds, codes]


def compute_forest_importances(
    x: np.ndarray, y: np.ndarray, tree_count: int, seed: int
) -> np.ndarray:
    """A random forest's impurity importances, without RandomForestRegressor's cost per tree."""
    x, y = compute_z_scores(x).astype(np.float32), compute_z_scores(y)
    rng = np.random.RandomState(np.random.MT19937(seed))
    tree = DecisionTreeRegressor(
        max_features=min(x.shape[1], MAX_FEATURES_PER_SPLIT), random_state=rng
    )
    total = np.zeros(x.shape[1])
    with config_context(skip_parameter_validation=True):
        for _ in range(tree_count):
            rows = rng.randint(len(y), size=min(len(y), MAX_ROWS_PER_TREE))
            total += tree.fit(x[rows], y[rows], check_input=False).feature_importances_
    return total / (total.sum() or 1)


def compute_grey_grades(x: np.ndarray, y: np.ndarray, rho: float) -> np.ndarray:
    """Grey relational grades of z-scored columns, each over its non-missing rows."""
    is_observed = ~np.isnan(x)
    distance = np.abs(compute_z_scores(x) - compute_z_scores(y)[:, None])
    max_distance = distance[is_observed].max(initial=0)
    if max_distance < 1e-12:
        return np.ones(x.shape[1])
    coefficients = (distance[is_observed].min() + rho * max_distance) / (
        distance + rho * max_distance
    )
    return (coefficients * is_observed).sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)


def compute_vip_scores(x: np.ndarray, y: np.ndarray, components: int) -> np.ndarray:
    """Variable importance in a partial least squares projection."""
    all_features = np.ones((1, x.shape[1]))
    _, scores = _fit_pls(compute_z_scores(x), compute_z_scores(y), all_features, components)
    return scores[0]


def score_vip_thresholds(x: np.ndarray, y: np.ndarray, components: int, seed: int) -> np.ndarray:
    """Return, for each of VIP_THRESHOLDS, the cross-validated RMSE of PLS on its features."""
    units = np.unique(y, return_inverse=True)[1]  # duplicate rows share their target
    if not units.any():
        return np.zeros(len(VIP_THRESHOLDS))
    if units.max() == 1:  # two classes, each of which must be in every fold
        units = np.arange(len(y))
    squared_errors = np.zeros(len(VIP_THRESHOLDS))
    for train, test in make_folds(units, FOLD_COUNT, seed):
        means, stds = compute_mean_and_std(x[train])
        z = np.nan_to_num((x - means) / np.where(stds, stds, np.inf))
        centred = y - y[train].mean()
        scores = compute_vip_scores(x[train], y[train], components)
        feature_masks = scores >= np.minimum(VIP_THRESHOLDS, scores.max())[:, None]
        slopes = _fit_pls(z[train], centred[train], feature_masks, components)[0]
        squared_errors += ((z[test] @ slopes.T - centred[test, None]) ** 2).sum(axis=0)
    return np.sqrt(squared_errors / len(y))


def _fit_pls(
    z: np.ndarray, y: np.ndarray, feature_masks: np.ndarray, components: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return PLS coefficients and VIP scores for each feature subset in `feature_masks`.

    With one target, PLS is conjugate gradients on the normal equations: each residual is a
    component's weight vector before scaling. That fits every subset at once, with no deflation.
    """
    gram = z.T @ z
    residual = direction = (z.T @ y) * feature_masks
    slopes, explained = np.zeros(feature_masks.shape), np.zeros(feature_masks.shape)
    negligible = 1e-20 * (residual**2).sum(axis=1, keepdims=True)
    for _ in range(min(components, z.shape[1])):
        squared_norm = (residual**2).sum(axis=1, keepdims=True)
        is_active = squared_norm > negligible
        gram_direction = (direction @ gram) * feature_masks
        step = squared_norm / np.where(
            is_active, (direction * gram_direction).sum(axis=1, keepdims=True), np.inf
        )
        slopes += step * direction
        explained += step * residual**2
        residual = residual - step * gram_direction
        beta = (residual**2).sum(axis=1, keepdims=True) / np.where(is_active, squared_norm, np.inf)
        direction = residual + beta * direction
    total = explained.sum(axis=1, keepdims=True)
    return slopes, np.sqrt(z.shape[1] * explained / np.where(total, total, 1))
