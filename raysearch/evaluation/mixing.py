"""Predicting rows whose cells come from several source rows, in batches of bounded size."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Predict = Callable[[pd.DataFrame], np.ndarray]

BATCH_CELL_COUNT = 2_000_000


def predict_mixed_rows(
    predict: Predict,
    frame: pd.DataFrame,
    row_count: int,
    get_sources: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Predict `row_count` mixed rows, materialising one batch at a time.

    `get_sources` maps indices of mixed rows to an array of shape (columns, indices) that holds,
    for each cell, the index of its source row in `frame`.
    """
    arrays = {name: column.array for name, column in frame.items()}
    batch_size = max(1, BATCH_CELL_COUNT // len(arrays))
    estimates = []
    for start in range(0, row_count, batch_size):
        indices = np.arange(start, min(start + batch_size, row_count))
        sources = zip(arrays.items(), get_sources(indices), strict=True)
        batch = {name: array.take(source) for (name, array), source in sources}
        estimates.append(predict(pd.DataFrame(batch, copy=False)))
    return np.concatenate(estimates or [np.zeros(0)])
