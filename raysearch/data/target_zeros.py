"""Evidence that the zeros in a non-negative target are real values and not placeholders."""

from math import comb

import numpy as np
import pandas as pd

from raysearch.data.precision import estimate_resolution

# In steps of the target's resolution: zero is a count's next value, or is isolated for certain.
COUNT_STEPS, ISOLATED_STEPS = 3, 100
# An integer target is a count if its smallest positive value and its median are at most these.
MAX_COUNT_MINIMUM, MAX_COUNT_MEDIAN = 10, 30
ZERO_SIGMAS = 7  # a count's lower tail is long on the log scale
MIN_ROWS_FOR_TWO_ZEROS = 12
ZERO_INFLATED_FRACTION = 0.05  # three or more zeros at this fraction are part of the distribution
MIN_FRACTION_FOR_EVIDENCE = 0.02  # below it, a few zeros are errors whatever correlates with them
NEAR_ZERO_RATIO = 1 / 20
SIGNIFICANCE = 0.01


def has_placeholder_zeros(
    features: pd.DataFrame,
    y: np.ndarray,
    is_regular: np.ndarray,
    log_prediction: np.ndarray,
    sigma: float,
) -> bool:
    """Whether `y` has a few zeros, and nothing in the table suggests that they are real.

    `is_regular` marks the positive rows that are not outliers. `log_prediction` and `sigma` are
    the predictions and the residual standard deviation of a regression of log(y) on those rows.
    """
    is_zero, positives = y == 0, y[is_regular]
    if not 0 < is_zero.sum() <= _get_max_zero_count(len(y)):
        return False
    if _is_count_target(positives, log_prediction[is_zero].min() - ZERO_SIGMAS * sigma):
        return False
    return bool(is_zero.mean() < MIN_FRACTION_FOR_EVIDENCE) or not (
        _has_values_near_zero(positives, log_prediction[is_regular])
        or _has_explanatory_feature(features, is_zero)
    )


def _get_max_zero_count(row_count: int) -> int:
    if row_count < MIN_ROWS_FOR_TWO_ZEROS:
        return 1
    if ZERO_INFLATED_FRACTION * row_count <= 3:
        return 2
    return max(3, round(np.sqrt(row_count) / 3))


def _is_count_target(positives: np.ndarray, log_lower_bound: float) -> bool:
    """Whether `positives` are small integers, or are rounded so coarsely that zero is plausible."""
    step, smallest = estimate_resolution(positives), positives.min()
    if smallest >= ISOLATED_STEPS * step:
        return False
    if step == 1 and smallest <= MAX_COUNT_MINIMUM and np.median(positives) <= MAX_COUNT_MEDIAN:
        return True
    return bool(smallest <= COUNT_STEPS * step or log_lower_bound <= np.log(step))


def _has_values_near_zero(positives: np.ndarray, log_prediction: np.ndarray) -> bool:
    """Whether a value is far below both the median and its prediction, unlike a small project."""
    log_expected = np.minimum(log_prediction, np.log(np.median(positives)))
    return bool((np.log(positives) - log_expected).min() < np.log(NEAR_ZERO_RATIO))


def _has_explanatory_feature(features: pd.DataFrame, is_zero: np.ndarray) -> bool:
    """Whether the zeros share a rare value of a feature, or have its lowest values.

    The p-value is the probability that random rows all fall in a subset that small, with a
    Bonferroni correction. The highest values do not count: placeholders are often the latest rows.
    """
    zero_count = int(is_zero.sum())
    if zero_count < 2:
        return False
    subset_size = len(is_zero)
    for _, column in features.items():
        values = column[is_zero]
        if values.isna().any():
            continue
        if values.nunique() == 1:
            subset_size = min(subset_size, int((column == values.iloc[0]).sum()))
        elif not isinstance(column.dtype, pd.CategoricalDtype):
            subset_size = min(subset_size, int((column <= values.max()).sum()))
    p_value = comb(subset_size, zero_count) / comb(len(is_zero), zero_count)
    return p_value * features.shape[1] < SIGNIFICANCE
