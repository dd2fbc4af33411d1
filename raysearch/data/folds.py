"""Cross-validation folds and holdout splits that respect groups, duplicates and time order."""

import heapq
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from raysearch.data.stratification import assign_stratified_folds, permute_stratified
from raysearch.errors import InputError

Split = tuple[np.ndarray, np.ndarray]
Seed = int | Sequence[int]
MIN_TRAINING_ROWS = 2
# Equal rows are copies if independent columns would give fewer than this many such rows.
MAX_EXPECTED_COPIES = 0.05


def compute_group_ids(
    frame: pd.DataFrame, group: str | None, separates_coincidences: bool = False
) -> np.ndarray:
    """Return an ID per row, shared by duplicate rows and by rows with the same `group` value.

    With `separates_coincidences`, rows that are likely to be equal by chance are not duplicates.
    """
    hashes = np.zeros(len(frame), dtype=np.uint64)
    for name, column in frame.items():
        if name != group:
            if column.dtype == np.float64:  # adding 0 turns -0.0 into 0.0
                cells = np.nan_to_num(column.to_numpy() + 0.0, nan=np.inf)
            else:
                cells = pd.factorize(column)[0]
            hashes = pd.util.hash_array(hashes + pd.util.hash_array(cells))
    duplicate_ids = pd.factorize(hashes)[0]
    if separates_coincidences and duplicate_ids.max() + 1 < len(frame):
        is_coincidence = _find_coincidences(frame, group, duplicate_ids)
        duplicate_ids[is_coincidence] = len(frame) + np.flatnonzero(is_coincidence)
        duplicate_ids = pd.factorize(duplicate_ids)[0]
    if group is None:
        return duplicate_ids
    groups = pd.factorize(frame[group])[0]
    is_ungrouped = groups < 0
    groups[is_ungrouped] = groups.max() + 1 + np.arange(is_ungrouped.sum())

    # Union-find: groups that contain duplicates of the same row are merged.
    parents = np.arange(groups.max() + 1)

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    first_groups = groups[np.unique(duplicate_ids, return_index=True)[1]][duplicate_ids]
    for left, right in np.unique(
        np.column_stack([groups, first_groups])[groups != first_groups], axis=0
    ):
        parents[find_root(left)] = find_root(right)
    while (parents != parents[parents]).any():
        parents = parents[parents]
    return pd.factorize(parents[groups])[0]


def _find_coincidences(
    frame: pd.DataFrame, group: str | None, duplicate_ids: np.ndarray
) -> np.ndarray:
    """Mask the rows that are very frequent, or whose values are each common in other rows."""
    copy_counts = np.bincount(duplicate_ids)[duplicate_ids] - 1
    counts = np.full(len(frame), float(len(frame)))  # expected, if the columns were independent
    for name, column in frame.items():
        if name != group and counts.max() >= MAX_EXPECTED_COPIES:
            codes = pd.factorize(column, use_na_sentinel=False)[0]
            counts *= (np.bincount(codes)[codes] - copy_counts) / len(frame)
    return (counts >= MAX_EXPECTED_COPIES) | (copy_counts**2 > len(frame))


def make_folds(
    group_ids: np.ndarray,
    count: int | Literal["loo"],
    seed: Seed,
    order: np.ndarray | None = None,
    strata: np.ndarray | None = None,
) -> list[Split]:
    """Return (train, test) indices per fold. With `order`, training rows precede test rows.

    Otherwise the folds have equal proportions of `strata`, each row's class, as groups allow.
    """
    group_ids, sizes = _factorize_groups(group_ids)
    if count != "loo" and count < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {count}.")
    fold_count = len(sizes) if count == "loo" else min(count, len(sizes))
    if order is not None:
        return _make_forward_folds(group_ids, np.asarray(order), fold_count)
    rng = np.random.default_rng(seed)
    if count == "loo":
        folds = group_ids
    elif strata is None:
        folds = _assign_folds(sizes, fold_count, rng)[group_ids]
    else:
        folds = assign_stratified_folds(group_ids, strata, fold_count, rng)[group_ids]
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def make_holdout_split(
    group_ids: np.ndarray,
    test: int | float,
    seed: Seed,
    order: np.ndarray | None = None,
    last: bool = False,
    strata: np.ndarray | None = None,
) -> Split:
    """Return (train, test) indices, where `test` is a row count or a fraction of the rows.

    The test rows are the latest by `order`, else the final rows if `last`, else a random sample,
    which keeps the proportions of `strata`.
    """
    group_ids, sizes = _factorize_groups(group_ids)
    test_size = max(round(test * len(group_ids)), 1) if 0 < test < 1 else int(test)
    if not 1 <= test_size <= len(group_ids) - MIN_TRAINING_ROWS:
        raise InputError(
            f"Cannot test on {test!r} of {len(group_ids)} rows. Set `test` to a fraction between "
            f"0 and 1, or a count that leaves {MIN_TRAINING_ROWS} rows to train on."
        )
    if order is not None:
        starts, ends = _compute_time_spans(group_ids, np.asarray(order))
        times = np.unique(starts)
        test_sizes = len(group_ids) - np.searchsorted(np.sort(starts), times)
        is_valid = times > ends.min()
        if not is_valid.any():
            raise _make_time_split_error()
        cutoff = times[is_valid][np.argmin(np.abs(test_sizes[is_valid] - test_size))]
        return np.flatnonzero(ends < cutoff), np.flatnonzero(starts >= cutoff)
    rng = np.random.default_rng(seed)
    if last:
        queue = pd.unique(group_ids[::-1])
    elif strata is None:
        queue = rng.permutation(len(sizes))
    else:
        queue = permute_stratified(group_ids, strata, rng)
    cumulative_sizes = np.cumsum(sizes[queue])[:-1]
    is_test = np.isin(group_ids, queue[: np.argmin(np.abs(cumulative_sizes - test_size)) + 1])
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def _factorize_groups(group_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return IDs renumbered from 0 in order of appearance, and the size of each group.

    Renumbering makes a split independent of the rows that are absent from a subset.
    """
    group_ids = pd.factorize(np.asarray(group_ids))[0]
    sizes = np.bincount(group_ids)
    if len(sizes) < 2:
        raise InputError(
            f"Cannot split {len(group_ids)} rows that are all duplicates or all of one group."
        )
    return group_ids, sizes


def _assign_folds(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each group's fold, assigning groups by descending size to the smallest fold."""
    shuffled = rng.permutation(len(sizes))
    queue = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    folds = np.empty(len(sizes), dtype=np.intp)
    loads, assigned_count = [(0, fold) for fold in range(count)], 0
    while assigned_count < len(queue) and (
        sizes[queue[assigned_count]] > 1 or loads[0][0] < max(loads)[0]
    ):
        load, fold = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[queue[assigned_count]]), fold))
        folds[queue[assigned_count]] = fold
        assigned_count += 1
    # The folds now have equal sizes, so the remaining single rows are assigned round-robin.
    folds[queue[assigned_count:]] = np.arange(len(queue) - assigned_count) % count
    return folds


def _make_forward_folds(group_ids: np.ndarray, order: np.ndarray, count: int) -> list[Split]:
    """Test a group in the fold where it starts, and train on it in folds after its end."""
    starts, ends = _compute_time_spans(group_ids, order)
    times = np.unique(starts)
    times = times[np.searchsorted(np.sort(ends), times) >= MIN_TRAINING_ROWS]
    if not len(times):
        raise _make_time_split_error()
    if len(times) > count:
        train_sizes = np.searchsorted(np.sort(starts), times)
        min_train_size = max(len(group_ids) / (count + 1), train_sizes[0])
        indices: list[int] = []
        for fold, ideal_size in enumerate(
            np.linspace(min_train_size, len(group_ids), count + 1)[:-1]
        ):
            nearest = int(np.argmin(np.abs(train_sizes - ideal_size)))
            min_index = indices[-1] + 1 if indices else 0
            indices.append(min(max(nearest, min_index), len(times) - count + fold))
        times = times[indices]
    blocks = np.searchsorted(times, starts, side="right") - 1
    return [(np.flatnonzero(ends < t), np.flatnonzero(blocks == k)) for k, t in enumerate(times)]


def _compute_time_spans(group_ids: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row, the minimum and maximum of `order` in its group."""
    times = pd.Series(order).groupby(group_ids)
    return times.transform("min").to_numpy(), times.transform("max").to_numpy()


def _make_time_split_error() -> InputError:
    return InputError(
        "Cannot split forward in time: too few rows or groups end before another starts. "
        "Order by a finer column, or leave out --order-by or --group."
    )
