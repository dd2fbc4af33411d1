"""The histogram bins of XGBoost's features, where its own quantiles are too slow or too coarse."""

import numpy as np

MIN_BINS, MAX_BINS = 32, 160


def bin_by_importance(x: np.ndarray, importances: np.ndarray) -> np.ndarray:
    """Give each column of a small table a number of bins that grows with its importance."""
    fractions = importances / (importances.sum() or 1)
    counts = np.maximum(MAX_BINS * np.sqrt(fractions), MIN_BINS).astype(int)
    return np.column_stack([_bin_column(c, count) for c, count in zip(x.T, counts, strict=True)])


def _bin_column(column: np.ndarray, bins: int) -> np.ndarray:
    """Replace values by their bin's lower edge, so that thresholds also apply to raw values."""
    observed = column[~np.isnan(column)]
    if not len(levels := np.unique(observed)):
        return column
    edges = (levels[1:] + levels[:-1]) / 2
    if len(levels) > bins:
        quantiles = np.quantile(observed, _list_quantile_levels(bins + 1)[1:-1], method="lower")
        edges = edges[np.unique(np.minimum(np.searchsorted(levels, quantiles), len(edges) - 1))]
    binned = np.r_[levels[0], edges][np.searchsorted(edges, column, side="right")]
    return np.where(np.isnan(column), np.nan, binned)


def compute_tail_edges(x: np.ndarray, bins: int) -> np.ndarray:
    """Return fewer than `bins` edges for each column, padded with NaN and dense in its tails."""
    levels = _list_quantile_levels(max(bins - 2, 2))
    edges = np.full((len(levels), x.shape[1]), np.nan, np.float32)
    for index, column in enumerate(x.T):
        values = np.sort(column[~np.isnan(column)].astype(np.float32))
        distinct = values[np.r_[True, values[1:] != values[:-1]]] if len(values) else np.zeros(1)
        if len(distinct) > len(levels):
            distinct = np.unique(values[np.round(levels * (len(values) - 1)).astype(int)])
        edges[: len(distinct), index] = distinct
    return edges


def _list_quantile_levels(count: int) -> np.ndarray:
    """Return Chebyshev points from 0 to 1, since equal quantiles put a heavy tail in one bin.

    The outermost of 256 bins then holds as few rows as one of 25,000 equal bins, and the widest as
    many as one of 160.
    """
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2
