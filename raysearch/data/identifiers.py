"""Detection of identifier columns, which would bias the measured error downwards."""

import re

import numpy as np
import pandas as pd

from raysearch.data.limits import MAX_CATEGORIES
from raysearch.data.names import normalize_text

IDENTIFIER_NAME = re.compile(
    r"(?:.*[ _.-])?(?:id|no|nr|num|number|ref|code|key|serial)\.?|id[ _].*|#|s/n|sn|idx|index|row"
    r"|rownames|case|item|project|record|sample|obs|unnamed: \d+|.*(?:序号|编号|代码|编码)"
)
CAMEL_CASE_IDENTIFIER = re.compile(r".*[a-z](?:ID|Id|No)")
MAYBE_QUANTITY = re.compile(r"index|.*[ _.-](?:no|nr|num|number)\.?")
SAMPLE_SIZE = 2_000
MIN_REPEATED_ROWS = 200  # enough for target encoding to learn from a long tail of rare labels


def is_text_identifier(distinct_count: int, non_missing_count: int) -> bool:
    """Whether so few rows share a label that nothing could be learned from one."""
    is_learnable = (
        non_missing_count - distinct_count >= MIN_REPEATED_ROWS and distinct_count <= MAX_CATEGORIES
    )
    return distinct_count >= 0.9 * non_missing_count or (
        distinct_count > max(0.6 * non_missing_count, 20) and not is_learnable
    )


def is_number_identifier(name: str, values: np.ndarray, target: np.ndarray) -> bool:
    """Whether nearly unique integer `values` have an identifier's `name` or are row numbers."""
    is_present = ~np.isnan(values)
    if (values[:SAMPLE_SIZE] % 1 > 0).any() or is_present.sum() < 0.8 * len(values):
        return False
    values, target = values[is_present], target[is_present]
    head = values[:SAMPLE_SIZE]
    if len(np.unique(head)) < 0.9 * len(head) or (values % 1).any():
        return False
    if IDENTIFIER_NAME.fullmatch(normalize_text(name)) or CAMEL_CASE_IDENTIFIER.fullmatch(name):
        # A 'pile number' may be a count and an 'index' a price; those correlate with the target.
        is_ambiguous = MAYBE_QUANTITY.fullmatch(normalize_text(name)) and not _is_consecutive(
            values
        )
        return not (is_ambiguous and _compute_rank_correlation(values, target) > 0.4)
    if values.min() >= 1800 and values.max() <= 2200:  # one project a year
        return False
    is_zero_or_one_based = values.min() in (0, 1)
    if is_zero_or_one_based and len(values) >= 50 and np.ptp(values) == len(values) - 1:
        return True
    if not _is_consecutive(values):
        return False
    # 1, 2, 3 may be storeys. A row number correlates with the target only if the rows were
    # sorted by it, and then the rank correlation is 1.
    correlation = _compute_rank_correlation(values, target)
    return correlation < 0.7 or (is_zero_or_one_based and correlation > 0.9995)


def _compute_rank_correlation(values: np.ndarray, target: np.ndarray) -> float:
    """Return the absolute Spearman correlation of `values` with `target`, on a sample."""
    sample = slice(None, None, max(len(values) // SAMPLE_SIZE, 1))
    ranks = pd.DataFrame(values[sample]).rank()
    return abs(compute_correlations(ranks, pd.Series(target[sample]).rank()).iloc[0])


def _is_consecutive(values: np.ndarray) -> bool:
    """Whether at least 60% of adjacent `values` differ by 1."""
    return bool(np.mean(np.abs(np.diff(values)) == 1) >= 0.6)


def compute_correlations(numbers: pd.DataFrame, target: pd.Series) -> pd.Series:
    """Return each column's Pearson correlation with `target`, over its non-missing rows."""
    x = numbers.to_numpy(dtype=float)
    y = np.where(np.isnan(x), np.nan, target.to_numpy()[:, None])
    x, y = x - np.nanmean(x, axis=0), y - np.nanmean(y, axis=0)
    norms = np.sqrt(np.nansum(x * x, axis=0) * np.nansum(y * y, axis=0))
    return pd.Series(np.nansum(x * y, axis=0) / np.where(norms, norms, 1), numbers.columns)
