"""Permutation importance: the increase in held-out error when a column is permuted."""

import numpy as np
import pandas as pd

from raysearch.evaluation.mixing import Predict, predict_mixed_rows

MAX_CELLS, MIN_ROWS, MAX_ROWS = 2_000_000, 8, 200
MAX_PERMUTATION_COUNT = 512


def predict_with_permuted_columns(
    predict: Predict,
    frame: pd.DataFrame,
    train: np.ndarray,
    test: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return sampled `test` rows and their predictions: unchanged, then per permuted column.

    Replacement values come from `train`, so that a fold of one row can be permuted too.
    Above MAX_PERMUTATION_COUNT columns, blocks of columns are permuted first, which keeps the time
    linear in the column count. The columns of the most influential blocks are then permuted
    individually, and those of each other block share its effect equally.
    """
    rng = np.random.default_rng(seed)
    column_count = frame.shape[1]
    row_count = min(max(MAX_CELLS // column_count**2, MIN_ROWS), MAX_ROWS, 8 * len(test))
    rows = np.resize(rng.permutation(test), row_count)
    donors = rng.choice(train, row_count)

    def predict_permuted(column_groups: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return predictions per element of `groups`. Group -1 permutes no column."""

        def get_sources(indices: np.ndarray) -> np.ndarray:
            group, row = np.divmod(indices, row_count)
            return np.where(column_groups[:, None] == groups[group], donors[row], rows[row])

        predictions = predict_mixed_rows(predict, frame, len(groups) * row_count, get_sources)
        return predictions.reshape(len(groups), row_count, *predictions.shape[1:])

    if column_count <= MAX_PERMUTATION_COUNT:
        return rows, predict_permuted(np.arange(column_count), np.arange(-1, column_count))
    block_count = MAX_PERMUTATION_COUNT // 2
    blocks = np.arange(column_count) * block_count // column_count
    by_block = predict_permuted(blocks, np.arange(-1, block_count))
    baseline, shifts = by_block[0], by_block[1:] - by_block[0]
    predictions = baseline + (shifts.T / np.bincount(blocks)).T[blocks]
    ranking = np.argsort(
        -np.abs(shifts).reshape(block_count, -1).mean(axis=1)[blocks], kind="stable"
    )
    influential = ranking[: MAX_PERMUTATION_COUNT - block_count]
    predictions[influential] = predict_permuted(np.arange(column_count), influential)
    return rows, np.concatenate([baseline[None], predictions])
