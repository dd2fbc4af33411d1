"""A cheap ridge regression that a few gross errors in the target cannot distort."""

from collections.abc import Iterator
from heapq import nlargest
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_FIT_ROWS = 2_000
MAX_TERMS = 40
MAX_LEVELS = 20
RIDGE_PENALTIES = np.logspace(-2, 4, 13)
TRIM_SIGMAS = 3.5
TRIM_ROUNDS = 6


class Term(NamedTuple):
    """A numeric column, or the indicator of one `level` code of a categorical column."""

    column: str
    level: int | None = None


def estimate_sigma(residuals: np.ndarray) -> float:
    """Return the standard deviation implied by the median absolute residual."""
    return 1.4826 * float(np.median(np.abs(residuals)))


def sample_rows(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` of `rows`, in order and the same on every call."""
    if len(rows) <= max_count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, max_count, replace=False))


def compute_residuals(
    features: pd.DataFrame, y: np.ndarray, *, log_features: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's prediction and out-of-sample residual. Rows with NaN `y` are not fitted.

    The residual is the smaller of those with and without extrapolation, so that neither an
    extreme feature value nor an error in one makes a correct target look wrong.
    """
    rows = sample_rows(np.flatnonzero(~np.isnan(y)), MAX_FIT_ROWS)
    sample = features.iloc[rows]
    terms = _select_terms(sample, y[rows])
    x = np.zeros((len(rows), len(terms)))
    for index, term in enumerate(terms):
        x[:, index] = _encode_term(sample, sample, term, log_features)
    is_inlier, weights, intercept, loo_residuals = _fit_trimmed(x, y[rows])

    prediction, clipped = np.full(len(y), intercept), np.full(len(y), intercept)
    for term, weight, fitted in zip(terms, weights, x[is_inlier].T, strict=True):
        values = _encode_term(features, sample, term, log_features)
        prediction += weight * values
        clipped += weight * np.clip(values, fitted.min(), fitted.max())
    residuals = y - np.clip(y, np.minimum(prediction, clipped), np.maximum(prediction, clipped))
    residuals[rows[is_inlier]] = loo_residuals
    return prediction, residuals


def _select_terms(sample: pd.DataFrame, y: np.ndarray) -> list[Term]:
    """Return the terms with the highest rank correlation with `y`."""
    y_ranks = pd.Series(y).rank().to_numpy()
    strengths = {}
    for term, values in _iterate_terms(sample):
        centered = values - values.mean()
        strengths[term] = abs(y_ranks @ centered) / (np.linalg.norm(centered) + 1e-9)
    return nlargest(min(MAX_TERMS, len(y) // 2), strengths, key=strengths.__getitem__)


def _iterate_terms(sample: pd.DataFrame) -> Iterator[tuple[Term, np.ndarray]]:
    """Yield each numeric column's ranks, and the indicator of each frequent level."""
    ranks = sample.select_dtypes("number").rank(pct=True)
    yield from zip(map(Term, ranks), np.nan_to_num(ranks.to_numpy().T, nan=0.5), strict=True)
    for name in sample.select_dtypes("category"):
        codes = sample[name].cat.codes
        counts = codes.value_counts().head(MAX_LEVELS)
        for level in counts.index[counts > 1]:
            yield Term(name, level), codes.to_numpy() == level


def _encode_term(
    features: pd.DataFrame, sample: pd.DataFrame, term: Term, log_features: bool
) -> np.ndarray:
    """Return the term's values in `features`, standardised as in `sample`."""
    if term.level is not None:
        return 2.0 * (features[term.column].cat.codes.to_numpy() == term.level)
    values, reference = features[term.column].to_numpy(), sample[term.column].dropna().to_numpy()
    if not reference.any():
        return np.zeros(len(values))
    if log_features:  # arcsinh is a logarithm that accepts zero and negative values
        magnitudes = np.abs(reference[reference != 0])
        is_positive = reference.min() > 0
        scale = magnitudes.min() / 2 if is_positive else np.median(magnitudes)
        values, reference = np.arcsinh(values / scale), np.arcsinh(reference / scale)
    center = np.median(reference)
    spread = estimate_sigma(reference - center) or reference.std() or 1.0
    return np.nan_to_num((values - center) / spread)


def _fit_trimmed(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """Refit without the worst rows. Return the inlier mask, then what `_fit_ridge` returns."""
    deviations = np.abs(y - np.median(y))
    is_inlier = deviations <= max(
        TRIM_SIGMAS * estimate_sigma(deviations), np.quantile(deviations, 0.75)
    )
    fit = _fit_ridge(x[is_inlier], y[is_inlier])
    for _ in range(TRIM_ROUNDS):
        errors = np.abs(fit[2])
        # A gross error inflates the other residuals, so only the largest go in each round.
        is_trimmed = errors > max(TRIM_SIGMAS * estimate_sigma(errors), 0.7 * errors.max())
        if not is_trimmed.any() or is_inlier.sum() - is_trimmed.sum() < 0.6 * len(y):
            break
        is_inlier[np.flatnonzero(is_inlier)[is_trimmed]] = False
        fit = _fit_ridge(x[is_inlier], y[is_inlier])
    return is_inlier, *fit


def _fit_ridge(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Return weights, intercept and leave-one-out residuals at the penalty that minimises them."""
    x_mean, y_mean = x.mean(axis=0), y.mean()
    u, singular, vt = np.linalg.svd(x - x_mean, full_matrices=False)
    projection = u.T @ (y - y_mean)
    shrinkage = singular**2 / (singular**2 + RIDGE_PENALTIES[:, None])
    leverage = shrinkage @ (u * u).T + 1 / len(y)
    residuals = (y - y_mean - (shrinkage * projection) @ u.T) / np.maximum(1 - leverage, 1e-12)
    best = np.abs(residuals).mean(axis=1).argmin()
    weights = vt.T @ (projection * singular / (singular**2 + RIDGE_PENALTIES[best]))
    return weights, float(y_mean - x_mean @ weights), residuals[best]
