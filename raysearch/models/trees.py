"""Tree ensembles as flat arrays, so that predicting needs NumPy alone.

Beside the arrays of `pack_trees`, a state may hold:

- `missing_goes_right`, by node: the branch of a missing value, which is otherwise the left one.
- `tree_outputs`, by tree: the one output that it adds to. `offset` then has a value per output.
- `cover` and `gain`, by node: XGBoost's training statistics, for importances in a native booster.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raysearch.models.base import State, predict_in_chunks

# XGBoost traverses trees several times faster than NumPy, but must be imported and given the trees.
# That pays from a row count, or from a smaller one if the rows take this many steps in total.
MIN_NATIVE_ROWS = 20_000
MIN_NATIVE_STEP_ROWS, MIN_NATIVE_STEPS = 2_000, 100_000_000


class Tree(NamedTuple):
    """A row goes right where its feature exceeds the threshold. A leaf's children are -1."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray  # by node, optionally with a trailing axis of outputs


def pack_trees(trees: Sequence[Tree], offset: float | np.ndarray = 0.0) -> State:
    """Return the state of an ensemble that predicts `offset` plus the sum of `trees`."""
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, threshold, value = map(np.concatenate, zip(*trees, strict=True))
    is_leaf = left < 0
    children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
    # A leaf is its own child, so that every row can be traversed for `depth` steps.
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    depth, level = 0, roots
    while len(level := children[level[~is_leaf[level]]].ravel()):
        depth += 1
    return {
        "roots": roots,
        "children": children.astype(np.int32),
        "feature": np.where(is_leaf, 0, feature).astype(np.int32),
        "threshold": threshold,
        "value": value,
        "depth": np.array(depth),
        "offset": np.array(offset),
    }


def _get_output_shape(state: State) -> tuple[int, ...]:
    """Return the shape of one row's prediction."""
    return state["offset"].shape if "tree_outputs" in state else state["value"].shape[1:]


def predict_trees(state: State, x: np.ndarray) -> np.ndarray:
    """Return `offset` plus the sum of the trees, with any outputs on a trailing axis."""
    step_count = len(x) * len(state["roots"]) * int(state["depth"])
    if len(x) >= (MIN_NATIVE_STEP_ROWS if step_count >= MIN_NATIVE_STEPS else MIN_NATIVE_ROWS):
        from raysearch.models.solvers.native_trees import predict_natively

        return predict_natively(state, x).reshape(len(x), *_get_output_shape(state))
    return _traverse_trees(state, x)


def _traverse_trees(state: State, x: np.ndarray) -> np.ndarray:
    children, feature = state["children"].ravel().astype(np.intp), state["feature"].astype(np.intp)
    output_count = math.prod(_get_output_shape(state))

    def predict_chunk(rows: np.ndarray) -> np.ndarray:
        # XGBoost and scikit-learn both learn thresholds on float32 inputs.
        cells = rows.astype(np.float32).ravel()
        has_missing = "missing_goes_right" in state and np.isnan(cells).any()
        starts = np.arange(len(rows)) * rows.shape[1]
        nodes = np.repeat(state["roots"][:, None], len(rows), axis=1)
        for _ in range(int(state["depth"])):
            values = cells.take(feature.take(nodes) + starts)
            right = values > state["threshold"].take(nodes)
            if has_missing:
                right |= np.isnan(values) & state["missing_goes_right"].take(nodes)
            nodes = children.take(2 * nodes + right)
        leaves = state["value"].take(nodes, axis=0)
        if "tree_outputs" in state:
            return leaves.T @ np.eye(output_count)[state["tree_outputs"]] + state["offset"]
        return leaves.sum(axis=0, dtype=float) + state["offset"]

    cells_per_tree = 3 + state["value"][0].size
    return predict_in_chunks(predict_chunk, x, cells_per_tree * len(state["roots"]))
