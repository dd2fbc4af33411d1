"""The distribution of a programme's total, allowing for the errors that its rows share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd


class RowErrors(NamedTuple):
    """`widths` are of prediction intervals. Each of `clusters` labels rows by group or year."""

    expected: np.ndarray
    widths: np.ndarray
    clusters: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class TotalDistribution:
    """A Student's t distribution: of the total's logarithm if it `is_positive`."""

    expected: float
    std: float
    degrees_of_freedom: int
    is_positive: bool

    def compute_quantile(self, probability: float) -> float:
        from scipy.special import stdtrit

        t_score = float(stdtrit(self.degrees_of_freedom, probability))
        if not self.is_positive:
            return self.expected + t_score * self.std
        log_variance = math.log1p((self.std / self.expected) ** 2)
        return self.expected * math.exp(t_score * math.sqrt(log_variance) - log_variance / 2)


def fit_total_distribution(
    rows: RowErrors, held_out: RowErrors, actual: np.ndarray, drift_stds: np.ndarray
) -> TotalDistribution:
    """Add the variances of the rows, of their clusters, of the bias and of the price level.

    `actual` belongs to `held_out`. `drift_stds` are relative, and common to all later `rows`.
    """
    residuals, has_width = actual - held_out.expected, held_out.widths > 0
    scores = np.divide(residuals, held_out.widths, out=np.zeros(len(actual)), where=has_width)
    # The second estimate weights the widest rows most, as a total does.
    weighted_variance = residuals @ residuals / (held_out.widths @ held_out.widths or 1)
    scale = math.sqrt(max(np.mean(scores**2), weighted_variance))
    correlations = [estimate_cluster_correlation(scores, labels) for labels in held_out.clusters]

    def compute_sum_variance(errors: RowErrors) -> float:
        stds = scale * errors.widths
        variance = stds @ stds
        for correlation, labels in zip(correlations, errors.clusters, strict=True):
            variance += correlation * _sum_pair_products(stds, labels)
        return float(variance)

    total = float(rows.expected.sum())
    is_positive = bool(actual.min() >= 0 and total > 0 and actual.any())
    # The correction of the bias was estimated from the held-out total, and every row shares it.
    exposure = total / actual.sum() if is_positive else len(rows.expected) / len(actual)
    bias_variance = exposure**2 * compute_sum_variance(held_out)
    drifts = rows.expected * drift_stds  # each row's width already has its own drift
    variance = compute_sum_variance(rows) + bias_variance + drifts.sum() ** 2 - drifts @ drifts
    counts = [
        len(np.unique(labels))
        for labels, correlation in zip(held_out.clusters, correlations, strict=True)
        if correlation > 0.1
    ]
    degrees_of_freedom = max(min([len(actual), *counts]) - 1, 3)
    return TotalDistribution(total, math.sqrt(max(variance, 0)), degrees_of_freedom, is_positive)


def estimate_cluster_correlation(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the correlation of two `scores` with the same label, or 0 if it is negative."""
    centred, pair_count = scores - scores.mean(), _sum_pair_products(np.ones(len(scores)), labels)
    if not pair_count or not centred.any():
        return 0.0
    return float(np.clip(_sum_pair_products(centred, labels) / pair_count / centred.var(), 0, 1))


def _sum_pair_products(values: np.ndarray, labels: np.ndarray) -> float:
    """Sum the products of all ordered pairs of different rows with the same non-missing label."""
    codes = pd.factorize(labels)[0]
    values, codes = values[codes >= 0], codes[codes >= 0]
    return float(np.sum(np.bincount(codes, values) ** 2) - values @ values)
