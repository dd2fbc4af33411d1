"""Preconditions of prediction intervals, and the confidence interval of a metric."""

import math

import numpy as np
import pandas as pd

from raysearch.errors import InputError
from raysearch.evaluation.metrics import Metric, Weights, select_weights

MAX_RESAMPLED_VALUES, MAX_RESAMPLES, MIN_RESAMPLES = 2_000_000, 1000, 40
NO_ESTIMATE_WARNING = "no estimate: every feature is empty or was not seen in training"


def find_empty_rows(features: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows in which every feature is missing. They get no prediction."""
    return features.isna().to_numpy().all(axis=1)


def get_min_calibration_size(coverage: float) -> int:
    """Return the minimum number of held-out residuals for an interval with `coverage`."""
    if not (isinstance(coverage, float | int) and 0 < coverage < 1):
        raise InputError(f"coverage is a fraction between 0 and 1, such as 0.9, not {coverage!r}.")
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def bootstrap_metric_interval(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    group_ids: np.ndarray,
    metric: Metric,
    level: float = 0.9,
    weights: Weights = None,
) -> list[float] | None:
    """Return a bootstrap confidence interval of `metric`, resampling whole groups of rows."""
    order = np.argsort(group_ids, kind="stable")
    _, starts, sizes = np.unique(group_ids[order], return_index=True, return_counts=True)
    rng = np.random.default_rng(0)
    scores = []
    for _ in range(min(MAX_RESAMPLES, max(MIN_RESAMPLES, MAX_RESAMPLED_VALUES // y_pred.size))):
        sample = rng.integers(len(sizes), size=len(sizes))
        if len(sizes) < len(group_ids):
            counts = sizes[sample]
            sample = np.repeat(starts[sample] - counts.cumsum() + counts, counts)
            sample += np.arange(len(sample))
        rows = order[sample]
        with np.errstate(all="ignore"):
            scores.append(
                metric.compute_score(y_true[rows], y_pred[rows], select_weights(weights, rows))
            )
    finite = np.array(scores)[np.isfinite(scores)]
    if len(sizes) < 2 or not len(finite):
        return None
    return np.quantile(finite, [(1 - level) / 2, (1 + level) / 2]).tolist()
