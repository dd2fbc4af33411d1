"""Assigning rows and groups of rows so that every part has the table's class proportions."""

import numpy as np

# Larger groups are assigned one at a time. The others are too small to unbalance a fold.
MAX_GREEDY_GROUPS = 2000


def assign_stratified_folds(
    group_ids: np.ndarray, strata: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each group's fold. `group_ids` count from 0, and `strata` holds each row's class."""
    strata = strata.astype(np.intp)
    sizes, totals = np.bincount(group_ids), np.bincount(strata)
    shuffled = rng.permutation(len(sizes))
    queue = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    greedy_count = min(int(np.count_nonzero(sizes > 1)), MAX_GREEDY_GROUPS)
    ranks = np.argsort(queue)[group_ids]
    counts = np.zeros((greedy_count, len(totals)))
    np.add.at(counts, (ranks[ranks < greedy_count], strata[ranks < greedy_count]), 1)
    folds, loads = np.empty(len(sizes), np.intp), np.zeros((fold_count, len(totals)))
    for group, class_counts in zip(queue, counts, strict=False):
        imbalance = loads @ (class_counts / np.maximum(totals, 1) ** 2)
        folds[group] = np.lexsort((loads.sum(axis=1), imbalance))[0]
        loads[folds[group]] += class_counts
    remaining = shuffled[np.isin(shuffled, queue[greedy_count:])]
    remaining_strata = _get_group_strata(group_ids, strata)[remaining]
    for stratum in np.unique(remaining_strata):
        groups = remaining[remaining_strata == stratum]
        ends = np.cumsum(sizes[groups])
        quotas = _compute_quotas(loads[:, stratum], loads.sum(axis=1), int(ends[-1]))
        folds[groups] = np.searchsorted(np.cumsum(quotas), ends)
        loads[:, stratum] += quotas
    return folds


def permute_stratified(
    group_ids: np.ndarray, strata: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the groups in a random order whose every prefix has about the same class mix."""
    group_strata = _get_group_strata(group_ids, strata.astype(np.intp))
    shuffled = rng.permutation(len(group_strata))
    quantiles = np.empty(len(shuffled))
    for stratum, count in zip(*np.unique(group_strata, return_counts=True), strict=True):
        quantiles[group_strata[shuffled] == stratum] = (np.arange(count) + 0.5) / count
    return shuffled[np.argsort(quantiles, kind="stable")]


def sample_stratified(
    strata: np.ndarray, max_count: int, seed: int, min_class_size: int = 10
) -> np.ndarray:
    """Return sorted indices of about `max_count` rows, with `min_class_size` or all of a class."""
    if len(strata) <= max_count:
        return np.arange(len(strata))
    rng, samples = np.random.default_rng(seed), []
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        count = max(len(rows) * max_count // len(strata), min_class_size)
        samples.append(rng.permutation(rows)[:count])
    return np.sort(np.concatenate(samples))


def _get_group_strata(group_ids: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return the rarest class that each group contains."""
    by_rarity = np.argsort(np.bincount(strata), kind="stable")
    rarest = np.full(group_ids.max() + 1, len(by_rarity) - 1)
    np.minimum.at(rarest, group_ids, np.argsort(by_rarity)[strata])
    return by_rarity[rarest]


def _compute_quotas(class_loads: np.ndarray, loads: np.ndarray, row_count: int) -> np.ndarray:
    """Distribute `row_count` rows to equalise `class_loads`, and then the folds' total `loads`."""
    ascending = np.sort(class_loads)
    level = ((row_count + ascending.cumsum()) // np.arange(1, len(ascending) + 1)).min()
    quotas = np.maximum(level - class_loads, 0)
    priority = np.lexsort((loads + quotas, class_loads + quotas))
    quotas[priority[: row_count - int(quotas.sum())]] += 1
    return quotas
