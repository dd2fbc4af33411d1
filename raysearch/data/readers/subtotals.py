"""Subtotal rows, found by their arithmetic whatever their label and position.

A row is a subtotal if it equals the sum of adjacent rows, or of the rows that share a value,
more exactly than chance explains. Each match has a probability of arising by chance, which
depends on how coarsely its column is rounded.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

ROUNDING_TOLERANCE = 2e-3
# A column is evidence only if one of its matches is at most this probable.
MAX_MATCH_PROBABILITY = 0.1
# Limits on the expected number of chance matches among the rows that resemble the candidate.
MAX_CHANCE_COMPLETE_ROW = 1e-6
MAX_CHANCE_INCOMPLETE_ROW = 1e-4
MAX_CHANCE_MARKED_ROW = 1e-2
MAX_CHANCE_PARTITION = 1e-6
MAX_NESTING_DEPTH = 4
MAX_GROUP_COUNT = 100
MAX_GROUP_CANDIDATES = 200


@dataclass(frozen=True)
class _Rows:
    """The rows to search. `values` has 0 where missing; the last two fields are by column."""

    values: np.ndarray
    blanks: np.ndarray  # by cell, in the columns that most rows fill
    marked: np.ndarray  # labelled as a total, or with several blanks
    resolution: np.ndarray
    tie_probability: np.ndarray

    def select_rows(self, indices: np.ndarray) -> "_Rows":
        return _Rows(
            self.values[indices],
            self.blanks[indices],
            self.marked[indices],
            self.resolution,
            self.tie_probability,
        )


def find_subtotals(
    numbers: np.ndarray, blanks: np.ndarray, labelled: np.ndarray, keys: list[pd.Series]
) -> np.ndarray:
    """Return a mask of the subtotal rows.

    `numbers` holds the numeric columns, `blanks` marks the empty cells of all columns, `labelled`
    marks the rows with a word such as 'total', and `keys` are columns that may define groups.
    """
    blanks = blanks[:, blanks.mean(axis=0) < 0.5]
    resolution, tie_probability = np.array([_measure_column(column) for column in numbers.T]).T
    marked = labelled | (blanks.sum(axis=1) >= max(2, blanks.shape[1] / 3))
    rows = _Rows(np.nan_to_num(numbers), blanks, marked, resolution, tie_probability)
    is_subtotal = _find_group_totals(rows, keys)
    for _ in range(MAX_NESTING_DEPTH):
        remaining = np.flatnonzero(~is_subtotal & rows.values.any(axis=1))
        for indices in (remaining, remaining[::-1]) if len(remaining) > 2 else ():
            is_subtotal[indices] |= _find_trailing_totals(rows.select_rows(indices))
        if not is_subtotal[remaining].any():
            break
    return is_subtotal | _find_same_layout(blanks, is_subtotal)


def _measure_column(column: np.ndarray) -> tuple[float, float]:
    """Return the resolution of `column`, and the probability that two nonzero cells are equal."""
    distinct, counts = np.unique(column[np.nan_to_num(column) != 0], return_counts=True)
    if len(distinct) < 2:
        return 1.0, 1.0
    step, cell_count = np.diff(distinct).min(), counts.sum()
    # In a small sample the minimum step overestimates the resolution; trailing zeros do not.
    sample = distinct[:: len(distinct) // 50 + 1]
    for power in 10.0 ** (np.floor(np.log10(step)) - np.arange(9)):
        multiples = sample / power
        if np.abs(multiples).max() > 1e11:
            break
        if np.abs(multiples - multiples.round()).max() < 1e-4:
            step = power * np.gcd.reduce(multiples.round().astype(np.int64))
            break
    return step, (counts * (counts - 1.0)).sum() / (cell_count * (cell_count - 1.0))


def _compute_match_probabilities(
    rows: _Rows, totals: np.ndarray, sums: np.ndarray, counts: np.ndarray, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, by cell, whether `totals` equals `sums` and the probability of so close a match.

    `counts` holds the number of nonzero terms in each sum, and `terms` one of those terms.
    """
    size, error = np.abs(totals), np.abs(totals - sums)
    tolerance = np.clip(
        rows.resolution * np.sqrt(counts), ROUNDING_TOLERANCE * size, 10 * ROUNDING_TOLERANCE * size
    )
    matched = (error <= tolerance) & (size > 0)
    # A duplicate row matches its original, so the other terms must make the difference.
    scale = np.minimum(size / np.maximum(counts, 1), np.abs(totals - terms))
    with np.errstate(divide="ignore", over="ignore"):
        probabilities = np.maximum((rows.resolution + 2 * error) / scale, rows.tie_probability)
    informative = matched & (counts > 1) & (probabilities <= MAX_MATCH_PROBABILITY)
    return matched, np.where(informative, probabilities, 1.0)


def _combine_probabilities(
    probabilities: np.ndarray, totals: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """Return, by row, the joint probability of the best two non-proportional matches."""
    shares = terms / np.where(totals == 0, 1, totals)
    best = np.take_along_axis(shares, probabilities.argmin(axis=1)[:, None], axis=1)
    independent = np.abs(shares - best) > 5 * ROUNDING_TOLERANCE * np.abs(best)
    return probabilities.min(axis=1) * np.where(independent, probabilities, 1.0).min(axis=1)


def _find_trailing_totals(rows: _Rows) -> np.ndarray:
    """Return a mask of the rows that equal the sum of the rows directly before them."""
    values = rows.values
    sums = np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0)
    counts = np.cumsum(np.pad(values != 0, ((1, 0), (0, 0))), axis=0)
    ends, starts = _propose_ranges(rows, sums)
    totals, terms = values[ends], values[ends - 1]
    range_sums, term_counts = sums[ends] - sums[starts], counts[ends] - counts[starts]
    matched, probabilities = _compute_match_probabilities(
        rows, totals, range_sums, term_counts, terms
    )
    probability = _combine_probabilities(probabilities, totals, terms)
    # Years and rates are not added up; a subtotal leaves them blank or shows their mean.
    means = range_sums / np.maximum(term_counts, 1)
    explained = matched | (np.abs(totals - means) <= 0.01 * np.abs(means)) | (totals == 0)
    mostly_explained = 2 * (~explained).sum(axis=1) <= (totals != 0).sum(axis=1)

    blank_counts = rows.blanks.sum(axis=1)
    candidate_counts = np.bincount(blank_counts)[::-1].cumsum()[::-1][blank_counts[ends]]
    limit = np.where(blank_counts[ends] > 0, MAX_CHANCE_INCOMPLETE_ROW, MAX_CHANCE_COMPLETE_ROW)
    marked = rows.marked[ends] & explained.all(axis=1)
    limit[marked], candidate_counts[marked] = MAX_CHANCE_MARKED_ROW, rows.marked.sum()
    is_subtotal = np.zeros(len(values), dtype=bool)
    is_subtotal[ends[mostly_explained & (probability * candidate_counts <= limit)]] = True

    # Small integers match by chance, but not in most of the ranges between marked rows.
    all_matched = (matched | (totals == 0)).all(axis=1)
    is_sum = all_matched & (matched & (term_counts > 1)).any(axis=1)
    error = np.maximum(np.abs(totals - means), rows.resolution)
    is_mean = (error < 0.01 * np.abs(terms - means)) & (totals != 0)
    delimited = marked & (is_sum | is_mean.any(axis=1)) & np.append(True, rows.marked)[starts]
    if len(np.unique(ends[delimited])) > max(rows.marked.sum() / 2, 1):
        is_subtotal[ends[delimited]] = True

    # The subtotal of a single row repeats it, and is no evidence by itself.
    repeats = (ends - starts == 1) & all_matched
    links = (probability < 1) | repeats
    shares = terms / np.where(totals == 0, 1, totals)
    shares = np.take_along_axis(shares, probabilities.argmin(axis=1)[:, None], axis=1)[links, 0]
    ends, starts, last = ends[links], starts[links], len(values) - 1
    for first_rows, last_rows in (
        (starts, ends),
        (last - ends, last - starts),
    ):  # from either table edge
        is_subtotal[
            ends[_find_partition(first_rows, last_rows, probability[links], shares, len(values))]
        ] = True
    return is_subtotal


def _propose_ranges(rows: _Rows, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted `(ends, starts)` such that rows `start:end` may sum to row `end`."""
    row_count = len(rows.values)
    marked = np.flatnonzero(rows.marked)
    pairs = [marked * row_count, marked * row_count + np.append(0, marked[:-1] + 1)]
    for index in np.flatnonzero(rows.tie_probability <= MAX_MATCH_PROBABILITY):
        column = rows.values[:, index]
        cumulative = sums[:, index] * np.sign(sums[-1, index])
        size = column * np.sign(sums[-1, index])
        tolerance = np.clip(
            2 * rows.resolution[index], ROUNDING_TOLERANCE * size, 10 * ROUNDING_TOLERANCE * size
        )
        ends = np.flatnonzero((size > 0) & (size + tolerance >= np.append(np.inf, size[:-1])))
        expected = cumulative[ends] - size[ends]
        upper = np.searchsorted(np.maximum.accumulate(cumulative), expected).clip(max=row_count)
        for starts in (upper, (upper - 1).clip(min=0)):
            close = np.abs(cumulative[starts] - expected) <= tolerance[ends]
            pairs.append(ends[close] * row_count + starts[close])
    ends, starts = np.divmod(np.unique(np.concatenate(pairs)), row_count)
    return ends[starts < ends], starts[starts < ends]


def _find_partition(
    first_rows: np.ndarray,
    last_rows: np.ndarray,
    probabilities: np.ndarray,
    shares: np.ndarray,
    row_count: int,
) -> list[int]:
    """Return the indices of consecutive ranges from row 0 whose matches are jointly improbable.

    `shares` holds one term's share of each total. A grid of sizes such as 10, 20, 30 repeats both
    its coincidence and that share, so each share is evidence only once.
    """
    # By last row: the best chain's log probability, and the index of its last range.
    chains: dict[int, tuple[float, int]] = {-1: (0.0, -1)}
    seen_shares: set[int] = set()
    for index in np.argsort(last_rows).tolist():
        if previous := chains.get(first_rows[index] - 1):
            key = round(shares[index] * 50)
            link = (previous[0] + (key not in seen_shares) * np.log(probabilities[index]), index)
            chains[last_rows[index]] = min(link, chains.get(last_rows[index], link))
            if probabilities[index] < 1:
                seen_shares.add(key)
    # A chain is cut at its last evidence, unless it covers the whole table.
    last = min(chains, key=lambda row: (chains[row][0], row != row_count - 1))
    log_probability, chain = chains[last][0], []
    while last >= 0:
        chain.append(chains[last][1])
        last = first_rows[chain[-1]] - 1
    return chain if len(chain) > 1 and log_probability <= np.log(MAX_CHANCE_PARTITION) else []


def _find_group_totals(rows: _Rows, keys: list[pd.Series]) -> np.ndarray:
    """Return a mask of the marked rows that sum the unmarked rows of a group in `keys`."""
    is_subtotal = np.zeros(len(rows.values), dtype=bool)
    candidates = np.flatnonzero(rows.marked & rows.values.any(axis=1))
    if not 0 < len(candidates) <= MAX_GROUP_CANDIDATES:
        return is_subtotal
    records, totals = pd.DataFrame(rows.values[~rows.marked]), rows.values[candidates]
    for key in keys:
        codes, levels = pd.factorize(key[~rows.marked])
        if not 1 < len(levels) <= MAX_GROUP_COUNT:
            continue
        groups = records.groupby(codes)
        counts = records.ne(0).groupby(codes).sum().to_numpy()
        for sums, count, terms in zip(
            groups.sum().to_numpy(), counts, groups.max().to_numpy(), strict=True
        ):
            matched, probabilities = _compute_match_probabilities(rows, totals, sums, count, terms)
            probability = (
                _combine_probabilities(probabilities, totals, terms) * len(levels) * len(candidates)
            )
            all_matched = (matched | (totals == 0)).all(axis=1)
            is_subtotal[candidates] |= all_matched & (
                probability <= MAX_CHANCE_MARKED_ROW / len(keys)
            )
    return is_subtotal


def _find_same_layout(blanks: np.ndarray, is_subtotal: np.ndarray) -> np.ndarray:
    """Return a mask that adds stale subtotals: rows whose blanks mostly occur in subtotals."""
    same_layout = np.zeros(len(is_subtotal), dtype=bool)
    patterns, counts = np.unique(blanks[is_subtotal], axis=0, return_counts=True)
    for pattern in patterns[(counts > 1) & (patterns.sum(axis=1) > 1)]:
        similar = (blanks == pattern).all(axis=1)
        if is_subtotal[similar].mean() >= 0.5:
            same_layout |= similar
    return same_layout
