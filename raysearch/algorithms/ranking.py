"""Constrained non-dominated ranking, as in NSGA-II (Deb et al., 2002)."""

import numpy as np

from raysearch.algorithms.dominance import find_non_dominated


def rank_outcomes(losses: np.ndarray, violations: np.ndarray) -> np.ndarray:
    """Return the row indices, best first. The order does not depend on any column's units.

    Feasible rows come first, by front and then by crowding distance. Infeasible rows follow, by
    their number of unknown violations and then their total violation. Failures are last.
    """
    is_valid = np.isfinite(losses).all(axis=1)
    is_feasible = is_valid & (violations <= 0).all(axis=1)
    feasible, infeasible = np.flatnonzero(is_feasible), np.flatnonzero(is_valid & ~is_feasible)
    return np.concatenate(
        [
            feasible[_rank_by_dominance(losses[feasible])],
            infeasible[_rank_by_violation(losses[infeasible], violations[infeasible])],
            np.flatnonzero(~is_valid),
        ]
    )


def compute_total_violations(violations: np.ndarray) -> np.ndarray:
    """Return each row's sum of known violations, each relative to its column's median violation."""
    excess = np.where(violations < np.inf, violations, 0.0).clip(0.0)
    positives = [np.sort(column[column > 0]) for column in excess.T]
    scales = [values[(len(values) - 1) // 2] if len(values) else 1.0 for values in positives]
    with np.errstate(over="ignore"):
        return np.nan_to_num((excess / scales).sum(axis=1))


def compute_crowding_distances(front: np.ndarray) -> np.ndarray:
    """Return the gap between each row's neighbours, summed over the normalised objectives."""
    distances = np.zeros(len(front))
    for values in front.T / 2:  # halved, so that differences cannot overflow
        order = np.argsort(values, kind="stable")
        ordered = values[order]
        if ordered[-1] > ordered[0]:
            distances[order[1:-1]] += (ordered[2:] - ordered[:-2]) / (ordered[-1] - ordered[0])
            distances[order[[0, -1]]] = np.inf
    return distances


def _rank_by_dominance(losses: np.ndarray) -> np.ndarray:
    if losses.shape[1] == 1:
        return np.argsort(losses[:, 0], kind="stable")
    remaining, fronts = np.arange(len(losses)), [np.empty(0, dtype=int)]
    while len(remaining):
        rows = find_non_dominated(losses[remaining])
        front = remaining[rows]
        if len(front) > 2:
            front = front[np.argsort(-compute_crowding_distances(losses[front]), kind="stable")]
        fronts.append(front)
        remaining = np.delete(remaining, rows)
    return np.concatenate(fronts)


def _rank_by_violation(losses: np.ndarray, violations: np.ndarray) -> np.ndarray:
    unknown_counts = (~(violations < np.inf)).sum(axis=1)
    return np.lexsort((losses[:, 0], compute_total_violations(violations), unknown_counts))
