"""Target leakage in classification: columns from which the class can be read."""

import numpy as np
import pandas as pd

from raysearch.data.identifiers import SAMPLE_SIZE
from raysearch.data.leakage import MAX_CORRELATION_WARNINGS, Leak
from raysearch.data.stratification import sample_stratified

# Rows with adjacent values of a leaking column differ in class at most this often, against chance.
MAX_DISAGREEMENT_RATIO = 0.05
# With fewer disagreements expected, a column could have none by chance.
MIN_EXPECTED_DISAGREEMENTS = 9
MIN_SAMPLED_CLASS_SIZE = 100


def find_label_leaks(features: pd.DataFrame, target: pd.Series) -> tuple[list[Leak], list[str]]:
    """Return the columns that only rename the classes, and warnings for others that decide them."""
    y = target.to_numpy(np.intp)
    rows = sample_stratified(y, SAMPLE_SIZE, 0, MIN_SAMPLED_CLASS_SIZE)
    rows = np.random.default_rng(0).permutation(rows)  # the table may be sorted by class
    y, class_count = y[rows], y.max() + 1
    chance_rate = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
    leaks, warnings = [], []
    for name, column in features.iloc[rows].items():
        codes = pd.factorize(column, sort=True)[0]
        order = np.argsort(codes, kind="stable")
        is_disagreement, is_tie = np.diff(y[order]) != 0, np.diff(codes[order]) == 0
        is_renaming = np.count_nonzero(~is_tie) <= class_count
        if is_renaming or not pd.api.types.is_numeric_dtype(column):
            count, pair_count = is_disagreement[is_tie].sum(), is_tie.sum()
        else:
            count, pair_count = is_disagreement.sum() - (class_count - 1), len(is_tie)
        expected = chance_rate * pair_count
        if expected < MIN_EXPECTED_DISAGREEMENTS or count > MAX_DISAGREEMENT_RATIO * expected:
            continue
        if is_renaming:
            leaks.append(Leak((str(name),), f"{name!r} reproduces {target.name!r}."))
        elif pair_count >= len(y) / 2:
            warnings.append(
                f"{name!r} alone all but determines {target.name!r}. If it is not known before "
                "the target is, the measured error is too low: leave it out with --drop."
            )
    return leaks, warnings[:MAX_CORRELATION_WARNINGS]
