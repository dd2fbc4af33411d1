"""Target leakage: columns that reproduce the target, or that correlate almost perfectly with it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysearch.data.features import format_columns
from raysearch.data.formula_screening import screen_column_sets
from raysearch.data.formulas import find_formula
from raysearch.data.identifiers import SAMPLE_SIZE, compute_correlations
from raysearch.data.limits import MIN_ROWS
from raysearch.data.robust_regression import sample_rows
from raysearch.errors import InputError

HIGH_CORRELATION = 0.98
MIN_ROWS_FOR_RANKS = 20  # fewer rows often fall in the same order by chance
MAX_FORMULA_ROWS = 400
MAX_VERIFIED_SETS = 8
MAX_CORRELATION_WARNINGS = 5
MIN_EVIDENCE = 7.0  # a negative log probability, before the allowance for the number of formulas


class Leak(NamedTuple):
    columns: tuple[str, ...]
    description: str


def find_leaks(features: pd.DataFrame, target: pd.Series) -> list[Leak]:
    """Return the sets of up to three columns that reproduce `target` by arithmetic."""
    is_zero = target.to_numpy() == 0  # sampled separately, since they may be nearly all rows
    rows = np.concatenate(
        [sample_rows(np.flatnonzero(mask), MAX_FORMULA_ROWS) for mask in (~is_zero, is_zero)]
    )
    numbers, y = features.iloc[rows].select_dtypes("number"), target.to_numpy()[rows]
    numbers = numbers.loc[:, (numbers.count() >= MIN_ROWS) & (numbers.min() < numbers.max())]
    numbers = numbers.iloc[:, _order_by_relevance(numbers, y)]
    evidence_per_column = np.log(4 * max(numbers.shape[1], 1))
    leaks: list[Leak] = []
    for size in (1, 2, 3):
        if numbers.shape[1] < size:
            break
        x, failure_count = numbers.to_numpy(), 0
        for indices in _list_candidates(x[y != 0], y[y != 0], size):
            names = tuple(sorted(numbers.columns[list(indices)], key=features.columns.get_loc))
            if len(names) < size or any(set(leak.columns) <= set(names) for leak in leaks):
                continue
            min_evidence = MIN_EVIDENCE + size * evidence_per_column
            if formula := find_formula(numbers[list(names)].to_numpy(), y, names, min_evidence):
                leaks.append(Leak(names, f"{formula} reproduces {target.name!r}."))
            else:
                failure_count += 1
            if failure_count >= MAX_VERIFIED_SETS or (size > 1 and len(leaks) >= MAX_VERIFIED_SETS):
                break
        numbers = numbers.drop(columns=[leak.columns[0] for leak in leaks if size == 1])
    return leaks


def reject_leaks(leaks: Sequence[Leak]) -> None:
    """Raise InputError unless `leaks` is empty."""
    if leaks:
        names = list(dict.fromkeys(name for leak in leaks for name in leak.columns))
        raise InputError(
            f"{' '.join(leak.description for leak in leaks)} A model would learn that arithmetic, "
            f"and its measured error would be misleadingly low. Check {format_columns(names)}: use "
            "--drop COL for a column that is not known before the target is, or --keep COL if "
            "the whole formula is (in Python and experiment files, `drop` and `keep`)."
        )


def describe_high_correlations(features: pd.DataFrame, target: pd.Series) -> list[str]:
    """Return a warning for each of the columns that correlate most nearly perfectly."""
    rows = sample_rows(np.arange(len(target)), SAMPLE_SIZE)
    numbers, target = features.iloc[rows].select_dtypes("number"), target.iloc[rows]
    numbers = numbers.loc[:, numbers.count() >= max(len(numbers) / 2, 3)]
    strength = compute_correlations(numbers, target).abs()
    if len(target) >= MIN_ROWS_FOR_RANKS:
        strength = np.fmax(strength, compute_correlations(numbers.rank(), target.rank()).abs())
    strongest = strength[strength >= HIGH_CORRELATION].nlargest(MAX_CORRELATION_WARNINGS)
    return [
        f"{name!r} all but reproduces {target.name!r} (correlation {value:.3f}). If it is not "
        "known before the target is, the measured error is too low: leave it out with --drop."
        for name, value in strongest.items()
    ]


def _list_candidates(x: np.ndarray, y: np.ndarray, size: int) -> list[frozenset[int]]:
    if size > 1:
        return screen_column_sets(x, y, size)
    ratios = pd.DataFrame(x / y[:, None])
    errors = (ratios / ratios.median() - 1).abs().median()
    return [frozenset([index]) for index in errors[errors < 0.05].sort_values(kind="stable").index]


def _order_by_relevance(numbers: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """Order the columns by rank correlation with `y`, alone or given the best column."""
    if numbers.empty:
        return np.arange(0)
    ranks, y_ranks = numbers.rank(pct=True), pd.Series(y).rank(pct=True)
    marginal = compute_correlations(ranks, y_ranks).to_numpy()
    best = np.abs(marginal).argmax()
    residuals = y_ranks - marginal[best] * ranks.iloc[:, best].fillna(0.5).to_numpy()
    partial = compute_correlations(ranks, residuals).to_numpy()
    strength = np.maximum(np.abs(marginal), np.abs(partial))
    return np.argsort(-strength, kind="stable")
