"""A native XGBoost booster, rebuilt from the arrays of any tree ensemble."""

import json
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost

from raysearch.models.base import State

# The JSON layout that is written, which every later version loads.
MODEL_VERSION = [3, 0, 0]
NO_PARENT = 2**31 - 1
CHUNK_CELLS = 4_000_000
# By the identity of a state's `value` array, for as long as that array exists.
_boosters: dict[int, xgboost.Booster] = {}


def predict_natively(state: State, x: np.ndarray) -> np.ndarray:
    """Return the sum of the trees and the offset, computed in float32."""
    key = id(state["value"])
    if key not in _boosters:
        arrays = {name: array for name, array in state.items() if name not in ("cover", "gain")}
        _boosters[key] = build_booster(arrays, x.shape[1])
        weakref.finalize(state["value"], _boosters.pop, key, None)
    size = max(CHUNK_CELLS // x.shape[1], 1)
    chunks = (np.ascontiguousarray(x[i : i + size], np.float32) for i in range(0, len(x), size))
    return np.concatenate([_boosters[key].inplace_predict(c) for c in chunks], dtype=float)


def build_booster(
    state: State, feature_count: int, objective: str = "reg:squarederror"
) -> xgboost.Booster:
    """Return a booster whose margin equals `predict_trees(state, x)`.

    `objective` selects the link: "binary:logistic", "multi:softprob", or by default none.
    """
    return load_booster(build_model_document(state, feature_count, objective))


def load_booster(document: dict[str, Any]) -> xgboost.Booster:
    text = json.dumps(document, separators=(",", ":"), ensure_ascii=False)
    return xgboost.Booster(model_file=bytearray(text.encode()))


def build_model_document(state: State, feature_count: int, objective: str) -> dict[str, Any]:
    """Return the model of `build_booster` in XGBoost's JSON layout."""
    indexed_trees = list(_iterate_trees(state))
    outputs = [output for output, _ in indexed_trees]
    output_count = max(outputs) + 1
    class_count = output_count if objective == "multi:softprob" else 0
    trees: list[dict[str, Any]] = [
        tree | {"id": index} for index, (_, tree) in enumerate(indexed_trees)
    ]
    for tree in trees:
        tree["tree_param"]["num_feature"] = str(feature_count)
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, output_count)),
        "tree_info": outputs,
        "trees": trees,
    }
    objective_params: dict[str, Any] = {"reg_loss_param": {"scale_pos_weight": "1"}}
    if class_count:
        objective_params = {"softmax_multiclass_param": {"num_class": str(class_count)}}
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": "0.5" if objective == "binary:logistic" else "0",  # a margin of 0
            "boost_from_average": "0",
            "num_class": str(class_count),
            "num_feature": str(feature_count),
            "num_target": str(1 if class_count else output_count),
        },
        "objective": {"name": objective, **objective_params},
    }
    return {"learner": learner, "version": MODEL_VERSION}


def _iterate_trees(state: State) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each tree's output index and its JSON object. A vector leaf gives a tree per output.

    The offset is added to the leaves of each output's first tree, since XGBoost 3.0 has one
    intercept for all outputs.
    """
    values = state["value"].reshape(len(state["value"]), -1)
    remaining_offsets = dict(enumerate(np.resize(state["offset"], _count_outputs(state)).tolist()))
    conditions = _convert_thresholds(state["threshold"])
    missing_goes_right = state.get("missing_goes_right", np.zeros(len(values), bool))
    ends = [*state["roots"][1:], len(values)]
    for index, (root, end) in enumerate(zip(state["roots"], ends, strict=True)):
        nodes, links = _order_nodes(state["children"], root, end)
        is_leaf = links["left_children"] < 0
        arrays = links | {
            "split_indices": state["feature"][nodes],
            "default_left": (~missing_goes_right[nodes] & ~is_leaf).astype(int),
        }
        zeros = [0.0] * len(nodes)
        shared: dict[str, Any] = {key: array.tolist() for key, array in arrays.items()}
        shared["base_weights"], shared["split_type"] = zeros, [0] * len(nodes)
        for key, name in (("sum_hessian", "cover"), ("loss_changes", "gain")):
            shared[key] = state[name][nodes].tolist() if name in state else zeros
        for key in ("categories", "categories_nodes", "categories_segments", "categories_sizes"):
            shared[key] = []
        shared["tree_param"] = {
            "num_deleted": "0",
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        }
        for column, node_values in enumerate(values[nodes].T.astype(float)):
            output = int(state["tree_outputs"][index]) if "tree_outputs" in state else column
            leaves = node_values + remaining_offsets.pop(output, 0.0)
            split_conditions = np.where(is_leaf, leaves, conditions[nodes]).tolist()
            yield output, shared | {"split_conditions": split_conditions}


def _count_outputs(state: State) -> int:
    return max(state["offset"].size, state["value"][0].size)


def _order_nodes(
    children: np.ndarray, root: int, end: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return a tree's nodes with siblings adjacent, as XGBoost requires, and their links."""
    splits = root + np.flatnonzero(children[root:end, 0] != np.arange(root, end))
    nodes = np.r_[root, children[splits].ravel()]
    positions = np.zeros(end - root, int)
    positions[nodes - root] = np.arange(len(nodes))
    is_leaf = children[nodes, 0] == nodes
    left, right = np.where(is_leaf, -1, positions[children[nodes] - root].T)
    parents = np.r_[NO_PARENT, np.repeat(positions[splits - root], 2)]
    return nodes, {"left_children": left, "right_children": right, "parents": parents}


def _convert_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """Return the smallest float32 above each threshold, since XGBoost sends equal values right."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, rounded, np.nextafter(rounded, np.float32(np.inf)))
