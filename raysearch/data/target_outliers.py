"""Finding the few rows whose target is a placeholder or a typing error."""

import shlex
from collections.abc import Sequence
from math import isqrt

import numpy as np
import pandas as pd

from raysearch.data.limits import MIN_ROWS
from raysearch.data.precision import estimate_resolution
from raysearch.data.raw import format_rows
from raysearch.data.robust_regression import compute_residuals, estimate_sigma
from raysearch.data.target_zeros import has_placeholder_zeros

# The smallest log ratio of target to prediction that is an error and not merely a hard row:
# for a target outside the range of the other rows, and for one inside it.
MIN_RESIDUAL_OUTSIDE, MIN_RESIDUAL_INSIDE = np.log(15), np.log(50)
MIN_GAP = np.log(4)
SIGNIFICANCE = 1e-3
MAX_TAIL_ROWS = 30
MIN_TAIL_SCALE = 0.1
PLAUSIBLE_SIGMAS = 5


def find_target_outliers(features: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose target neither the features nor the other rows make likely.

    The mask is empty if such rows are too many to be data-entry errors.
    """
    is_outlier = np.zeros(len(y), dtype=bool)
    if y.min() > 0 and np.log(y.max() / y.min()) < MIN_RESIDUAL_OUTSIDE:
        return is_outlier
    is_signed = np.count_nonzero(y < 0) > _get_max_negative_count(len(y))
    is_fitted = y != 0 if is_signed else y > 0
    if is_fitted.sum() < MIN_ROWS:
        return is_outlier
    log_y = np.full(len(y), np.nan)
    fitted = y[is_fitted]
    log_y[is_fitted] = (
        np.arcsinh(fitted / np.median(np.abs(fitted))) if is_signed else np.log(fitted)
    )
    log_prediction, residuals = compute_residuals(features, log_y, log_features=True)
    is_outlier[is_fitted] = _find_gross_errors(log_y[is_fitted], residuals[is_fitted])
    is_outlier &= ~_find_explained_rows(features, is_outlier, residuals)

    is_regular = is_fitted & ~is_outlier
    if not is_signed:
        sigma = estimate_sigma(residuals[is_regular])
        is_low = (is_outlier & (residuals < 0)) | (y < 0)
        if has_placeholder_zeros(features, y, is_regular, log_prediction, sigma):
            is_low |= y == 0
        if is_low.any():
            # In the target's units by the Jacobian, which makes the two likelihoods comparable.
            log_model_error = residuals[is_regular].std() * np.exp(log_y[is_regular].mean())
            is_noise = _find_additive_noise(features, y, is_regular, log_model_error)
            is_outlier[is_low] = ~is_noise[is_low]
    remaining = y[~is_outlier]
    return is_outlier & (len(remaining) >= MIN_ROWS and remaining.min() < remaining.max())


def describe_exclusion(rows: Sequence[int], target: str) -> str:
    """Return the sentence that accompanies every error measured without `rows`."""
    return (
        f"These errors exclude {format_rows(rows)}, where {target!r} looks like a placeholder or a "
        f"typing error. To include every row, add --keep {shlex.quote(target)}."
    )


def _get_max_negative_count(row_count: int) -> int:
    """Return how many negative values can be errors, and not part of the distribution."""
    return max(min(row_count // 4, 3), round(np.sqrt(row_count) / 3))


def _find_gross_errors(log_y: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    is_error = np.zeros(len(log_y), dtype=bool)
    max_count = min(len(log_y) // 4, max(5, isqrt(len(log_y)) // 2, len(log_y) // 50))
    for sign in (1, -1):
        rows = _find_detached_tail(sign * residuals, max_count)
        is_outside = sign * log_y[rows] > np.delete(sign * log_y, rows).max()
        threshold = np.where(is_outside, MIN_RESIDUAL_OUTSIDE, MIN_RESIDUAL_INSIDE)
        is_error[rows] = sign * residuals[rows] >= threshold
    return is_error


def _find_detached_tail(residuals: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices of the largest residuals, down to the last significant gap.

    Under a power-law tail the scaled spacings of log residuals are exponential, so the ratio of
    one to the mean of the next ones (the Hill estimator) has a known F distribution. The test
    thus adapts to the table's own tail, and is conservative for a lighter one.
    """
    order = np.argsort(-residuals)[: max_count + MAX_TAIL_ROWS + 1]
    tail = residuals[order]
    for count in np.flatnonzero(-np.diff(tail)[:max_count] >= MIN_GAP)[::-1] + 1:
        size = min(MAX_TAIL_ROWS, (len(residuals) - count) // 2)
        scale = max(tail[count : count + size].mean() - tail[count + size], MIN_TAIL_SCALE)
        ratio = count * (tail[count - 1] - tail[count]) / scale
        if (1 + ratio / size) ** -size < SIGNIFICANCE:
            return order[:count]
    return order[:0]


def _find_explained_rows(
    features: pd.DataFrame, is_outlier: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Return a mask of outliers that a feature explains in a way the regression cannot learn."""
    is_explained = np.zeros(len(features), dtype=bool)
    rows = np.flatnonzero(is_outlier)
    for _, column in features.items() if len(rows) else ():
        is_numeric = not isinstance(column.dtype, pd.CategoricalDtype)
        values = column.to_numpy() if is_numeric else column.cat.codes.replace(-1, np.nan).values
        others = pd.Series(values[~is_outlier]).dropna()
        if is_numeric and others.max() > 0:  # a size as extreme as the target
            log_excess = np.log(np.fmax(values[rows] / others.max(), 1))
            is_large = (residuals[rows] > 0) & (log_excess > MIN_GAP)
            is_explained[rows] |= is_large & (residuals[rows] - log_excess < MIN_RESIDUAL_OUTSIDE)
        is_unseen = ~np.isin(values[rows], others) & ~np.isnan(values[rows])
        if is_unseen.any() and 0 < others.nunique() <= len(others) / 4:
            # A class of its own: several outliers share it, or no other class is as rare.
            is_shared = pd.Series(values[rows]).duplicated(keep=False).to_numpy()
            is_class = not is_numeric or others.nunique() == 1
            is_only_rare = is_class and others.value_counts().min() >= 5
            is_explained[rows] |= is_unseen & (is_shared | is_only_rare)
    return is_explained


def _find_additive_noise(
    features: pd.DataFrame, y: np.ndarray, is_regular: np.ndarray, log_model_error: float
) -> np.ndarray:
    """Return a mask of the rows that additive noise could have brought near or below zero."""
    prediction, residuals = compute_residuals(
        features, np.where(is_regular, y, np.nan), log_features=False
    )
    sigma = residuals[is_regular].std()
    if sigma > 1.2 * log_model_error:
        return np.zeros(len(y), dtype=bool)
    # Noise seldom lands much closer to zero than any other row does, unless it is censored there.
    magnitudes = np.maximum(np.abs(y), estimate_resolution(y[is_regular]))
    is_near_others = magnitudes > 0.002 * y[is_regular].min()
    is_informative = sigma < 0.7 * y[is_regular].std()
    is_censored = (y == 0) & is_informative & (prediction[y == 0] < 2.5 * sigma).any()
    return is_censored | (is_near_others & (np.abs(y - prediction) < PLAUSIBLE_SIGMAS * sigma))
