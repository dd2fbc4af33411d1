"""The price trend that carries estimates beyond the last training date.

Trees and RBF kernels are constant there. So a later row is estimated as of the last date, and
then escalated at a rate that is fitted separately.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysearch.data.robust_regression import compute_residuals, estimate_sigma, sample_rows
from raysearch.evaluation.mixing import Predict

MAX_FIT_ROWS, MIN_FIT_ROWS = 2_000, 8
RATE_PRIOR_STD = 0.1  # of the annual change in the logarithm
# A feature that is this correlated with time, such as a cost index, moves with the date.
MIN_DRIFT_CORRELATION, MIN_DRIFT_Z_SCORE = 0.2, 4
# Shifting a count or a flag would move it across a tree's threshold, so that needs more evidence.
MAX_DISCRETE_VALUES, MIN_DISCRETE_DRIFT_CORRELATION = 20, 0.9
MIN_UNEXPLAINED_TIME_FRACTION = 0.5
# The level follows recent rows: weights halve in this fraction of the time span.
HALF_LIFE_FRACTION = 0.25
MAX_HORIZON_YEARS = 50  # bounds the effect of a mistyped year
WINSOR_SIGMAS = 3


@dataclass(frozen=True)
class PriceTrend:
    """Rates and `offset` are in logarithms, and times in years.

    `offset` corrects the model's level at `last_time`, which shrinkage pulls towards the past.
    `drifts` and `log_drifts` are the annual changes of the features that move with the date.
    """

    column: str
    last_time: float
    rate: float
    rate_std: float
    offset: float
    drifts: dict[str, float]
    log_drifts: dict[str, float]

    @property
    def time_names(self) -> list[str]:
        """`column`, then the other dates that move with it."""
        return [name for name, drift in self.drifts.items() if drift == 1]

    def compute_horizons(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's years after `last_time`, or 0 if it is not later or has no date."""
        elapsed = np.nan_to_num(frame[self.column].to_numpy(float) - self.last_time)
        return np.clip(elapsed, 0, MAX_HORIZON_YEARS)

    def predict_escalated(self, predict: Predict, frame: pd.DataFrame) -> np.ndarray:
        horizons = self.compute_horizons(frame)
        if not horizons.any():
            return predict(frame)
        log_factors = np.where(horizons > 0, self.offset + self.rate * horizons, 0)
        return predict(_shift_dates(frame, -horizons, self.drifts, self.log_drifts)) * np.exp(
            log_factors
        )


def fit_price_trend(
    predict: Predict,
    frame: pd.DataFrame,
    y: np.ndarray,
    train: np.ndarray,
    time_names: Sequence[str],
) -> PriceTrend | None:
    """Fit the trend over `time_names[0]` of the `train` rows, which `predict` was trained on.

    Return None unless the target is positive and enough rows have dates.
    """
    column = time_names[0]
    times = frame[column].to_numpy(float)
    rows = sample_rows(train[~np.isnan(times[train])], MAX_FIT_ROWS)
    if y[train].min() <= 0 or len(rows) < MIN_FIT_ROWS or not np.ptp(times[rows]):
        return None
    last_time = float(np.nanmax(times[train]))
    frame, log_y, ages = frame.iloc[rows], np.log(y[rows]), last_time - times[rows]
    drifts, log_drifts = _fit_drifts(frame, -ages, time_names)
    # With detrended controls, the rate includes what the drift of those features adds.
    detrended = _shift_dates(frame, ages, drifts, log_drifts)
    rate, rate_std = _fit_rate(detrended.drop(columns=column), log_y, -ages)
    fitted, current = predict(frame), predict(detrended)
    if not min(fitted.min(), current.min()) > 0:
        return None
    # Centred, so that the offset keeps the factor that aims the estimates at the metric.
    residuals = winsorize_residuals(log_y - np.log(fitted))
    gaps = residuals - residuals.mean() + np.log(fitted / current) + rate * ages
    weights = 0.5 ** (ages / (HALF_LIFE_FRACTION * ages.max()))
    offset = float(np.average(gaps, weights=weights))
    return PriceTrend(column, last_time, rate, rate_std, offset, drifts, log_drifts)


def winsorize_residuals(residuals: np.ndarray) -> np.ndarray:
    median = np.median(residuals)
    limit = WINSOR_SIGMAS * estimate_sigma(residuals - median)
    return np.clip(residuals, median - limit, median + limit) if limit else residuals


def _shift_dates(
    frame: pd.DataFrame, years: np.ndarray, drifts: dict[str, float], log_drifts: dict[str, float]
) -> pd.DataFrame:
    """Return `frame` as it would be `years` later."""
    shifted = frame.copy(deep=False)
    for name, drift in drifts.items():
        shifted[name] = frame[name].to_numpy(float) + drift * years
    for name, drift in log_drifts.items():
        shifted[name] = frame[name].to_numpy(float) * np.exp(drift * years)
    return shifted


def _fit_drifts(
    frame: pd.DataFrame, times: np.ndarray, time_names: Sequence[str]
) -> tuple[dict[str, float], dict[str, float]]:
    drifts = {time_names[0]: 1.0}
    log_drifts: dict[str, float] = {}
    for name in frame.select_dtypes("number").columns.drop(time_names[0]):
        values = frame[name].to_numpy(float)
        is_present = ~np.isnan(values)
        values, present_times = values[is_present], times[is_present]
        if len(values) < MIN_FIT_ROWS or not np.ptp(values) or not np.ptp(present_times):
            continue
        is_log = name not in time_names and values.min() > 0
        covariance = np.cov(present_times, np.log(values) if is_log else values)
        correlation = abs(covariance[0, 1]) / math.sqrt(covariance.diagonal().prod())
        is_significant = correlation >= math.tanh(MIN_DRIFT_Z_SCORE / math.sqrt(len(values) - 3))
        is_discrete = name not in time_names and len(np.unique(values)) <= MAX_DISCRETE_VALUES
        threshold = MIN_DISCRETE_DRIFT_CORRELATION if is_discrete else MIN_DRIFT_CORRELATION
        if is_significant and correlation >= threshold:
            is_parallel = name in time_names and covariance[0, 1] > 0.5 * covariance[0, 0]
            slope = 1.0 if is_parallel else float(covariance[0, 1] / covariance[0, 0])
            (log_drifts if is_log else drifts)[name] = slope
    return drifts, log_drifts


def _fit_rate(controls: pd.DataFrame, log_y: np.ndarray, times: np.ndarray) -> tuple[float, float]:
    """Return the posterior mean and deviation of the slope of `log_y` on `times`, given `controls`.

    Both are residualized on the controls, so that their penalty does not shrink the slope.
    """

    def residualize(values: np.ndarray) -> np.ndarray:
        if controls.shape[1]:
            values = compute_residuals(controls, values, log_features=True)[1]
        return values - values.mean()

    time_residuals, centred_times = residualize(times), times - times.mean()
    # Many indices can jointly identify the date. The slope then takes all that is linear in it.
    if time_residuals.var() < MIN_UNEXPLAINED_TIME_FRACTION * times.var():
        time_residuals = centred_times
    rate = float(centred_times @ log_y / (centred_times @ centred_times))
    information = time_residuals @ time_residuals or 1e-12
    for _ in range(3):  # the controls fit better once the trend is removed
        residuals = winsorize_residuals(residualize(log_y - rate * times))
        rate += float(time_residuals @ residuals / information)
    variance = float(residuals.var() / information)
    shrinkage = RATE_PRIOR_STD**2 / (RATE_PRIOR_STD**2 + variance)
    return shrinkage * rate, math.sqrt(shrinkage * variance)
