"""Synthetic classification tables."""

import numpy as np
import pandas as pd


def make_synthetic_classes(row_count=120, labels=("no", "yes"), seed=0):
    """Return two informative numbers, a noise category, and `label`, with overlapping classes."""
    rng = np.random.default_rng(seed)
    indices = rng.permutation(row_count) % len(labels)
    angles = 2 * np.pi * indices / len(labels)
    return pd.DataFrame(
        {
            "first": 1.3 * np.cos(angles) + rng.normal(size=row_count),
            "second": 1.3 * np.sin(angles) + rng.normal(size=row_count),
            "kind": rng.choice(["a", "b", "c"], row_count),
            "label": pd.Series(labels).to_numpy()[indices],
        }
    )
