"""The forward-in-time test: refit on earlier rows, and estimate those of the next two years."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from raysearch.data.robust_regression import sample_rows
from raysearch.evaluation.trend import PriceTrend, winsorize_residuals

HORIZON_YEARS = 2
# The fractions of the rows before each cutoff. A longer table needs only one.
TRAIN_FRACTIONS, SINGLE_TRAIN_FRACTION, MAX_ROLLING_ROWS = (0.55, 0.7, 0.85), 0.8, 2_000
MIN_TRAIN_ROWS, MAX_TRAIN_ROWS, MIN_TEST_ROWS, MAX_TEST_ROWS = 10, 10_000, 3, 10_000
# Prices depart from any trend, also where past rows happen not to show it.
MIN_ANNUAL_DRIFT_STD = 0.02


class Backtest(NamedTuple):
    """A row that follows several cutoffs occurs once for each."""

    column: str
    row_indices: np.ndarray
    estimates: np.ndarray
    horizons: np.ndarray  # years after the last training row


def run_backtest(
    column: str,
    times: np.ndarray,
    group_ids: np.ndarray,
    fit_predict: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Backtest | None:
    """`fit_predict` takes training and test indices. Return None if too few rows can be tested."""
    dated = times[~np.isnan(times)]
    distinct = np.unique(dated)
    if len(distinct) < 2:
        return None
    fractions = TRAIN_FRACTIONS if len(times) <= MAX_ROLLING_ROWS else [SINGLE_TRAIN_FRACTION]
    parts = []
    for cutoff in np.unique(
        np.minimum(np.quantile(dated, fractions, method="lower"), distinct[-2])
    ):
        end = max(cutoff + HORIZON_YEARS, distinct[distinct > cutoff][0])
        test = sample_rows(np.flatnonzero((times > cutoff) & (times <= end)), MAX_TEST_ROWS)
        train = np.flatnonzero((times <= cutoff) & ~np.isin(group_ids, group_ids[test]))
        if len(train) >= MIN_TRAIN_ROWS:
            estimates = fit_predict(sample_rows(train, MAX_TRAIN_ROWS), test)
            parts.append((test, estimates, times[test] - cutoff))
    if sum(len(test) for test, *_ in parts) < MIN_TEST_ROWS:
        return None
    backtest = Backtest(column, *map(np.concatenate, zip(*parts, strict=True)))
    return backtest if np.isfinite(backtest.estimates).all() else None


def estimate_drift_variance(backtest: Backtest, y: np.ndarray, held_out: np.ndarray) -> float:
    """Return the variance of log errors that each year adds to that of the `held_out` estimates.

    `held_out` has a value for each row of `y`, which is NaN if the row was never held out.
    """
    actual, interpolated = y[backtest.row_indices], held_out[backtest.row_indices]
    is_valid = (actual > 0) & (interpolated > 0) & (backtest.estimates > 0)
    if is_valid.sum() < MIN_TEST_ROWS:
        return 0.0
    forward, baseline = (
        np.mean(winsorize_residuals(np.log(actual[is_valid] / estimates[is_valid])) ** 2)
        for estimates in (backtest.estimates, interpolated)
    )
    return float(max(forward - baseline, 0) / backtest.horizons[is_valid].mean())


def compute_drift_stds(
    trend: PriceTrend, drift_variance: float, horizons: np.ndarray
) -> np.ndarray:
    """Return the deviation of the log price level at each horizon: a random walk, and the rate."""
    annual_variance = max(drift_variance, MIN_ANNUAL_DRIFT_STD**2)
    return np.sqrt(annual_variance * horizons + (trend.rate_std * horizons) ** 2)


def widen_bounds(
    estimate: np.ndarray, bounds: np.ndarray, drift_stds: np.ndarray, coverage: float
) -> np.ndarray:
    """Add the drift to the log distance of each bound from its estimate, in quadrature."""
    if not len(rows := np.flatnonzero((drift_stds > 0) & (estimate > 0))):
        return bounds
    with np.errstate(divide="ignore"):
        distances = np.log(np.maximum(bounds[:, rows], 0) / estimate[rows])
    margins = NormalDist().inv_cdf((1 + coverage) / 2) * drift_stds[rows]
    widened = bounds.copy()
    widened[:, rows] = estimate[rows] * np.exp([[-1], [1]] * np.hypot(distances, margins))
    return widened
