"""Rewriting the splits of XGBoost's JSON trees, from matrix columns to their variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from raysearch.data.schema import Feature
from raysearch.integrations.xgboost.inputs import Column, InputTracer

JsonTree = dict[str, Any]
MAX_FLOAT32 = float(np.finfo(np.float32).max)
# A categorical split lists its categories. A column that would list more in total becomes a step.
MAX_LISTED_CATEGORIES = 2_000_000
# A feature with at most this many labels also accepts them in other letter cases.
MAX_RECASED_LABELS = 64


class SplitRewriter:
    """`variables` are the exported model's features: the raw columns, then outputs of steps."""

    def __init__(self, tracer: InputTracer) -> None:
        self._tracer = tracer
        self.variables = {feature.name: index for index, feature in enumerate(tracer.features)}
        self._categories = {
            feature.name: _list_categories(feature)
            for feature in tracer.features
            if feature.kind == "category"
        }

    @property
    def feature_types(self) -> list[str]:
        return ["c" if name in self._categories else "float" for name in self.variables]

    def rewrite_trees(self, trees: Sequence[JsonTree], columns: Sequence[Column]) -> None:
        """Change `trees`, which split on `columns`, in place."""
        indices, conditions, default_left, left_children = (
            np.concatenate([np.array(tree[key], dtype) for tree in trees])
            for key, dtype in [
                ("split_indices", np.int32),
                ("split_conditions", np.float32),
                ("default_left", np.int32),
                ("left_children", np.int32),
            ]
        )
        splits = np.flatnonzero(left_children >= 0)
        splits = splits[np.argsort(indices[splits], kind="stable")]
        used, starts = np.unique(indices[splits], return_index=True)
        categories: dict[int, list[int]] = {}
        for index, nodes in zip(used, np.split(splits, starts)[1:], strict=True):
            cuts, cut_indices = np.unique(conditions[nodes], return_inverse=True)
            column = columns[index]
            if column.table is not None:
                values = column.table[[*self._categories[column.variable].values()]]
                values = values.astype(np.float32)
                right_counts = len(values) - np.searchsorted(np.sort(values), conditions[nodes])
                # NaN is sorted last, so the labels without a value are counted too.
                if right_counts.sum() <= MAX_LISTED_CATEGORIES:
                    keys = zip(cut_indices.tolist(), default_left[nodes].tolist(), strict=True)
                    categories |= zip(
                        nodes.tolist(), _list_right_categories(values, cuts, [*keys]), strict=True
                    )
                else:
                    column = Column(self._tracer.materialize_column(column))
            if column.table is None:
                missing_value = column.compute_values(np.array([np.nan]))[0]
                conditions[nodes] = invert_thresholds(column, cuts)[cut_indices]
            else:
                missing_value = column.table[-1]
            if not np.isnan(missing_value):
                default_left[nodes] = np.float32(missing_value) < cuts[cut_indices]
            indices[nodes] = self.variables.setdefault(column.variable, len(self.variables))
        start = 0
        for tree in trees:
            end = start + len(tree["left_children"])
            tree["split_indices"] = indices[start:end].tolist()
            tree["split_conditions"] = conditions[start:end].tolist()
            tree["default_left"] = default_left[start:end].tolist()
            if categories:
                _write_categories(tree, [categories.get(node) for node in range(start, end)])
            start = end

    def build_category_index(self) -> dict[str, Any]:
        """Return the labels with which XGBoost 3.1 and later recodes a DataFrame's categories."""
        encodings, sorted_indices, segments = [], [], [0]
        for name in self.variables:
            # XGBoost stores and compares the bytes as signed integers.
            labels = [
                np.frombuffer(label.encode(), np.int8).tolist()
                for label in self._categories.get(name, ())
            ]
            offsets = np.cumsum([0, *map(len, labels)]).tolist() if labels else []
            encodings.append({"offsets": offsets, "values": [b for bs in labels for b in bs]})
            sorted_indices += sorted(range(len(labels)), key=labels.__getitem__)
            segments.append(len(sorted_indices))
        return {"enc": encodings, "feature_segments": segments, "sorted_idx": sorted_indices}


def invert_thresholds(column: Column, cuts: np.ndarray) -> np.ndarray:
    """Return, for each cut, the smallest input at which `column` reaches it, as float32.

    It bisects on the real function, since a closed form would round differently, and XGBoost
    places its cuts exactly on training values.
    """

    def to_floats(ranks: np.ndarray) -> np.ndarray:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    # The bits of a positive float64 increase with its value.
    high = np.full(len(cuts), MAX_FLOAT32).view(np.int64)
    low = -high
    with np.errstate(over="ignore"):
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            is_reached = column.compute_values(to_floats(middle)).astype(np.float32) >= cuts
            low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
    return to_floats(high).astype(np.float32)


def _list_categories(feature: Feature) -> dict[str, int]:
    """Map each native category to its index in `levels`, which holds only lowercase labels."""
    categories = {label: code for code, label in enumerate(feature.levels)}
    if len(categories) <= MAX_RECASED_LABELS:
        for code, label in enumerate(feature.levels):
            for spelling in (label.capitalize(), label.title(), label.upper()):
                if spelling.casefold() == label:
                    categories.setdefault(spelling, code)
    return categories


def _list_right_categories(
    values: np.ndarray, cuts: np.ndarray, keys: list[tuple[int, int]]
) -> list[list[int]]:
    """Return the categories that go right, for each pair of a cut index and `default_left`."""
    # XGBoost rejects an empty list, so it gets a code that no label has.
    by_key = {
        (index, is_left): np.flatnonzero(
            np.where(np.isnan(values), not is_left, values >= cuts[index])
        ).tolist()
        or [len(values)]
        for index, is_left in set(keys)
    }
    return [by_key[key] for key in keys]


def _write_categories(tree: JsonTree, by_node: list[list[int] | None]) -> None:
    listed = {node: categories for node, categories in enumerate(by_node) if categories is not None}
    sizes = [len(categories) for categories in listed.values()]
    tree["split_type"] = [int(categories is not None) for categories in by_node]
    tree["categories"] = [category for categories in listed.values() for category in categories]
    tree["categories_nodes"], tree["categories_sizes"] = list(listed), sizes
    tree["categories_segments"] = np.cumsum([0, *sizes])[:-1].tolist()
