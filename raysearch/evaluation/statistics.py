"""Paired tests between methods that were scored on the same, overlapping splits of one table."""

from typing import NamedTuple

import numpy as np

SIGNIFICANCE_LEVEL = 0.05
# A smaller relative difference between two losses is floating-point error.
RELATIVE_TOLERANCE = 1e-9
# On simulated tables of 40 rows, the Nadeau-Bengio correction alone had a type I error rate of up
# to 7.5%. Multiplying its term by 1.5 kept that below SIGNIFICANCE_LEVEL.
VARIANCE_INFLATION = 1.5


class PairwiseTestResults(NamedTuple):
    """Parallel arrays with one element per pair. `difference` is `first` minus `second`."""

    first: np.ndarray
    second: np.ndarray
    difference: np.ndarray
    standard_error: np.ndarray
    p: np.ndarray
    p_adjusted: np.ndarray


def run_paired_tests(
    losses: np.ndarray, test_rows: float, train_rows: float
) -> PairwiseTestResults:
    """Test all pairs among the rows of `losses`, which has a column for each distinct split.

    Splits share their rows, so more of them cannot make a difference certain. Nadeau and Bengio's
    correction (2003) adds test_rows / train_rows to the variance factor 1 / split_count.
    """
    from scipy.special import stdtr

    split_count = losses.shape[1]
    first, second = np.triu_indices(len(losses), 1)
    split_differences = losses[first] - losses[second]
    split_differences[np.abs(split_differences) <= RELATIVE_TOLERANCE * np.abs(losses[first])] = 0
    difference = split_differences.mean(axis=1)
    standard_error = np.sqrt(
        split_differences.var(axis=1, ddof=1)
        * (1 / split_count + VARIANCE_INFLATION * test_rows / train_rows)
    )
    with np.errstate(all="ignore"):
        t = np.nan_to_num(difference / standard_error)
    p = 2 * stdtr(split_count - 1, -np.abs(t))
    return PairwiseTestResults(
        first, second, difference, standard_error, p, apply_holm_correction(p)
    )


def apply_holm_correction(p: np.ndarray) -> np.ndarray:
    """Return p-values adjusted by Holm's method, which bounds the family-wise error rate."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def compute_mean_ranks(losses: np.ndarray) -> np.ndarray:
    """Return each row's mean rank over the columns. Rank 1 is the lowest; ties are averaged."""
    tie_masks = (np.isclose(losses, row, rtol=RELATIVE_TOLERANCE, atol=0) for row in losses)
    ranks = [
        ((losses < row) & ~is_tied).sum(axis=0) + (is_tied.sum(axis=0) + 1) / 2
        for row, is_tied in zip(losses, tie_masks, strict=True)
    ]
    return np.mean(ranks, axis=1)
