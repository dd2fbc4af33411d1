"""Conformal prediction intervals whose width and asymmetry depend on the estimate."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# With fewer expected misses than this, one symmetric quantile replaces the two tail quantiles.
MIN_ASYMMETRIC_MISS_COUNT = 5
# A window holds WINDOW_FACTOR * n^(2/3) of n rows, the usual rate for a histogram's bins.
WINDOW_FACTOR, MIN_WINDOW_MISS_COUNT = 3, 8
EXPONENTS = np.linspace(-1.5, 1.5, 61)
# The exponent's prior widens with the row count, so that a small sample keeps a simple scale.
PRIOR_ROW_COUNTS, PRIOR_STDS = (15, 30), (0.25, 0.5)
# The scale of log ratios has exponent 0 under multiplicative noise and -1 under additive noise.
MIN_LOG_RATIO_EXPONENT = -0.5
OFFSET_FACTORS = np.array([0.03, 0.3])  # of the median absolute estimate


class ScaleFit(NamedTuple):
    exponent: float
    scores: np.ndarray  # each held-out residual over the scale fitted without it
    scales: np.ndarray  # one per new estimate


def compute_residuals(actual: np.ndarray, estimate: np.ndarray, relative: bool) -> np.ndarray:
    """Log ratios if `relative`, otherwise differences."""
    return np.log(actual / estimate) if relative else actual - estimate


def add_residuals(estimate: np.ndarray, residuals: np.ndarray, relative: bool) -> np.ndarray:
    """The inverse of `compute_residuals`."""
    return estimate * np.exp(residuals) if relative else estimate + residuals


def compute_symmetric_quantiles(residuals: np.ndarray, coverage: float) -> np.ndarray:
    """A column of ∓ the ⌈(n + 1)·coverage⌉-th smallest of n absolute residuals.

    n must be at least `get_min_calibration_size(coverage)`.
    """
    rank = math.ceil((len(residuals) + 1) * coverage - 1e-9)
    return np.array([[-1], [1]]) * np.sort(np.abs(residuals))[rank - 1]


def compute_bounds(
    estimate: np.ndarray,
    actual: np.ndarray,
    held_out: np.ndarray,
    min_target: float,
    coverage: float,
) -> np.ndarray:
    """The lower and upper bound of each `estimate`, as an array of shape (2, estimates).

    The residuals of the `held_out` estimates of `actual` are divided by a fitted scale. Each
    tail's quantile is taken in overlapping windows of `held_out`, and interpolated between them.
    `min_target` is the smallest training target, whose sign says which bounds are possible.
    """
    fit, max_log_ratio = _fit_residual_scale(estimate, actual, held_out, min_target)
    if len(actual) * min(1 - coverage, 0.1) < MIN_ASYMMETRIC_MISS_COUNT - 1e-9:
        quantiles = compute_symmetric_quantiles(fit.scores, coverage)
    else:
        is_zero = (actual == 0) & (min_target == 0)
        quantiles = _compute_local_quantiles(estimate, held_out, fit.scores, is_zero, 1 - coverage)
    return _apply_offsets(estimate, quantiles * fit.scales, max_log_ratio, min_target)


def compute_quantile(
    estimate: np.ndarray,
    actual: np.ndarray,
    held_out: np.ndarray,
    min_target: float,
    probability: float,
) -> np.ndarray:
    """One quantile of the target at each `estimate`, by the scale and windows of the bounds."""
    fit, max_log_ratio = _fit_residual_scale(estimate, actual, held_out, min_target)
    size = _get_window_size(len(actual), 2 * min(probability, 1 - probability))
    by_median = {
        median: np.quantile(fit.scores[mask], probability, method="weibull")
        for median, mask in _iterate_windows(held_out, size)
    }
    quantiles = np.interp(estimate, list(by_median), list(by_median.values()))
    return _apply_offsets(estimate, quantiles * fit.scales, max_log_ratio, min_target)


def _fit_residual_scale(
    estimate: np.ndarray, actual: np.ndarray, held_out: np.ndarray, min_target: float
) -> tuple[ScaleFit, float | None]:
    """The scale, and the largest absolute log ratio, or None if the residuals are differences."""
    if min(min_target, held_out.min()) > 0:
        log_ratios = compute_residuals(actual, held_out, True)
        fit = fit_scale(estimate, held_out, log_ratios, True)
        if fit.exponent >= MIN_LOG_RATIO_EXPONENT:
            return fit, float(np.abs(log_ratios).max())
    return fit_scale(estimate, held_out, actual - held_out, False), None


def _get_window_size(row_count: int, miss_rate: float) -> float:
    return max(WINDOW_FACTOR * row_count ** (2 / 3), MIN_WINDOW_MISS_COUNT / miss_rate)


def _apply_offsets(
    estimate: np.ndarray, offsets: np.ndarray, max_log_ratio: float | None, min_target: float
) -> np.ndarray:
    if max_log_ratio is not None:  # exp() would amplify any error in an extreme scale
        offsets = np.clip(offsets, -2 * max_log_ratio, 2 * max_log_ratio)
    bounds = add_residuals(estimate, offsets, max_log_ratio is not None)
    return np.maximum(bounds, 0) if min_target >= 0 else bounds


def fit_scale(
    estimate: np.ndarray, held_out: np.ndarray, residuals: np.ndarray, relative: bool
) -> ScaleFit:
    """Fit (|estimate - origin| + offset)^exponent to the residuals' size: the MAP on a grid."""
    if not residuals.any() or not np.ptp(held_out):
        return ScaleFit(0.0, residuals, np.ones(len(estimate)))
    origins, offsets = np.array(_list_scale_bases(held_out, relative)).T
    logs = np.log(np.abs(held_out - origins[:, None]) + offsets[:, None])
    centres = logs.mean(axis=1)
    log_scales = EXPONENTS[:, None, None] * (logs - centres[:, None])  # exponent, basis, row
    # The mean of sqrt|r| resists the single outliers that would set a variance. The factor 4
    # gives its logarithm the curvature of a Laplace log-likelihood.
    terms = np.sqrt(np.abs(residuals)) * np.exp(-log_scales / 2)
    totals, weight = terms.sum(axis=2, keepdims=True), 4 * len(residuals)
    # Differences of a non-negative target lie between additive (0) and multiplicative (1) noise.
    prior_mean = 0.0 if relative or held_out.min() < 0 else 0.5
    prior_std = np.interp(len(residuals), PRIOR_ROW_COUNTS, PRIOR_STDS)
    prior = 0.5 * ((EXPONENTS[:, None, None] - prior_mean) / prior_std) ** 2
    with np.errstate(divide="ignore"):
        # Without row i, the centred log scales sum to -log_scales[i], and no longer to 0.
        losses = (weight - 4) * np.log(totals - terms) - 2 * log_scales + prior
    # Leave-one-out scores keep the fit from shrinking the quantiles of a small sample.
    choices = losses.reshape(-1, len(residuals)).argmin(axis=0)
    scores = residuals / np.exp(log_scales.reshape(-1, len(choices))[choices, range(len(choices))])
    index, basis = divmod(int((weight * np.log(totals) + prior).argmin()), len(origins))
    exponent = float(EXPONENTS[index])
    # Beyond the held-out estimates, only the growth of differences is extrapolated.
    max_log = math.inf if exponent > 0 and not relative else logs[basis].max()
    distances = np.abs(estimate - origins[basis]) + offsets[basis]
    new_logs = np.log(np.clip(distances, *np.exp([logs[basis].min(), max_log])))
    return ScaleFit(exponent, scores, np.exp(exponent * (new_logs - centres[basis])))


def _list_scale_bases(held_out: np.ndarray, relative: bool) -> list[tuple[float, float]]:
    """Candidate (origin, offset) pairs. A signed target's noise may grow from either end."""
    if relative:
        return [(0.0, 0.0)]
    median = np.median(np.abs(held_out[held_out != 0]))
    bases = [(0.0, offset) for offset in median * OFFSET_FACTORS]
    if held_out.min() < 0:
        bases += [(end, np.ptp(held_out) / 10) for end in (held_out.min(), held_out.max())]
    return bases


def _compute_local_quantiles(
    estimate: np.ndarray,
    held_out: np.ndarray,
    scores: np.ndarray,
    is_zero: np.ndarray,
    miss_rate: float,
) -> np.ndarray:
    """Both tail quantiles of `scores` near each estimate. The lower is -inf where 0 is common."""
    size = _get_window_size(len(scores), miss_rate)
    # A lower bound of 0 is never missed, so part of its miss rate moves to the upper tail.
    probabilities = [miss_rate / 2, 1 - miss_rate / 2, 1 - miss_rate * 2 / 3]
    # The Weibull plotting position k / (n + 1) gives the nominal coverage in expectation.
    tails = {
        median: np.quantile(scores[mask], probabilities, method="weibull")
        for median, mask in _iterate_windows(held_out, size)
    }
    *two_sided, upper_above_zero = np.array(list(tails.values())).T
    lower, upper = (np.interp(estimate, list(tails), tail) for tail in two_sided)
    if is_zero.any():
        rates = {x: is_zero[mask].mean() for x, mask in _iterate_windows(held_out, size / 3)}
        includes_zero = np.interp(estimate, list(rates), list(rates.values())) > miss_rate / 2
        lower[includes_zero] = -np.inf
        upper[includes_zero] = np.interp(estimate[includes_zero], list(tails), upper_above_zero)
    return np.array([np.minimum(lower, 0), np.maximum(upper, 0)])


def _iterate_windows(values: np.ndarray, window_size: float) -> Iterator[tuple[float, np.ndarray]]:
    """The median and the row mask of overlapping windows of `values`, in ascending order."""
    ordered, size = np.sort(values), min(round(window_size), len(values))
    for start in np.linspace(0, len(values) - size, math.ceil(3 * len(values) / size)).astype(int):
        # Selecting by value keeps equal values in the same windows.
        low, median, high = ordered[[start, start + size // 2, start + size - 1]]
        yield median, (values >= low) & (values <= high)
