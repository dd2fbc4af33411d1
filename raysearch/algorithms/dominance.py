"""Pareto dominance among rows of finite losses, all minimised."""

import numpy as np


def find_non_dominated(losses: np.ndarray) -> np.ndarray:
    """Return the ascending indices of the rows that no other row dominates."""
    if len(losses) <= 1:
        return np.arange(len(losses))
    # In lexicographic order, a distinct row can be dominated only by an earlier one.
    order = np.lexsort(losses.T[::-1])
    ordered = losses[order]
    is_distinct = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    rows = ordered[is_distinct]
    if rows.shape[1] <= 2:
        is_kept = np.append(True, rows[1:, -1] < np.minimum.accumulate(rows[:-1, -1]))
    else:
        is_kept, remaining = np.zeros(len(rows), dtype=bool), np.arange(len(rows))
        while len(remaining):
            is_kept[remaining[0]] = True
            remaining = remaining[(rows[remaining] < rows[remaining[0]]).any(axis=1)]
    return np.sort(order[is_kept[is_distinct.cumsum() - 1]])
