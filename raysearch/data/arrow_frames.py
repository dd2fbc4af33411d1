"""Conversion of Parquet columns to a DataFrame, without a second copy of the table."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

MAX_GROUP_CELLS = 4_000_000


def read_column_groups(
    read_columns: Callable[[list[str]], pa.Table],
    names: Sequence[str],
    row_count: int,
    **options: Any,
) -> pd.DataFrame:
    """Read and convert a few of `names` at a time. `options` are those of `Table.to_pandas`."""
    size = max(MAX_GROUP_CELLS // max(row_count, 1), 1)
    frames = []
    for start in range(0, max(len(names), 1), size):
        table = read_columns(list(names[start : start + size]))
        frames.append(table.to_pandas(split_blocks=True, self_destruct=True, **options))
        del table
        if len(names) > size:  # Arrow's allocator would keep the chunks that were concatenated
            pa.default_memory_pool().release_unused()
    if len(frames) == 1:
        return frames[0]
    return pd.DataFrame({n: column for frame in frames for n, column in frame.items()}, copy=False)
