"""Quantiles and means of each row's target, consistent with its prediction interval."""

from collections.abc import Iterable
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from raysearch.errors import InputError

# Quantiles outside this interval are bounds of wider intervals. Those inside are scaled to it.
REFERENCE_COVERAGE = 0.9
REFERENCE_WIDTH_IN_STDS = 2 * NormalDist().inv_cdf((1 + REFERENCE_COVERAGE) / 2)


def name_quantiles(quantiles: float | Iterable[float] | None) -> dict[str, float]:
    """Return the validated `quantiles` by column name, such as p80, in ascending order."""
    if quantiles is None:
        return {}
    is_sequence = isinstance(quantiles, Iterable) and not isinstance(quantiles, str)
    values: list[Any] = list(quantiles) if is_sequence else [quantiles]  # type: ignore[arg-type]
    for value in values:
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise InputError(
                f"A quantile is a number between 0 and 1, such as 0.8 for P80, not {value!r}."
            )
    return {f"p{100 * value:.6g}": value for value in sorted(map(float, values))}


def stretch_quantile(
    quantile: np.ndarray, median: np.ndarray, complete_bounds: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Move a complete row's `quantile` from its `median` as `bounds` exceed `complete_bounds`."""
    is_upper = quantile >= median
    old, new = (np.where(is_upper, upper, lower) for lower, upper in (complete_bounds, bounds))
    with np.errstate(all="ignore"):
        scaled = median * (new / median) ** (np.log(quantile / median) / np.log(old / median))
        shifted = median + (new - median) * (quantile - median) / (old - median)
    stretched = np.where(bounds[0] > 0, scaled, shifted)
    return np.clip(np.where(np.isfinite(stretched) & (old != new), stretched, quantile), *bounds)


def compute_mean_factors(complete_bounds: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the growth of a log-normal's mean as its interval widens to `bounds`."""
    factors, is_positive = np.ones(bounds.shape[1]), bounds[0] > 0
    old, new = (
        np.log(upper[is_positive] / lower[is_positive]) / REFERENCE_WIDTH_IN_STDS
        for lower, upper in (complete_bounds, bounds)
    )
    factors[is_positive] = np.exp(np.minimum(new**2 - old**2, 1) / 2)
    return factors
