"""A random forest classifier. Squared error on class indicators is the Gini impurity."""

from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Choice, Dimension, Integer, Real
from raysearch.evaluation.probabilities import smooth_votes
from raysearch.models.base import Dataset, Params
from raysearch.models.constraints import make_choice_constraint
from raysearch.models.forest import Forest

SPLITTERS = ("best", "random")


class ForestClassifier(Forest):
    """The splitter `random` draws each threshold, as in extremely randomised trees."""

    needs_calibration = True
    constraints: ClassVar = Forest.constraints | {"splitter": make_choice_constraint(SPLITTERS)}

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return super().get_search_space(feature_count) | {
            "min_samples_leaf": Integer(1, 20, log=True),
            "max_features": Real(0.05, 1.0, log=True),
            "splitter": Choice(SPLITTERS),
        }

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        overrides = {"max_features": round(feature_count**-0.5, 3), "splitter": "best"}
        return super().get_default_params(feature_count) | overrides

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        fraction = min(round(2 * feature_count**-0.5, 3), 1.0)
        return [
            {"min_samples_leaf": 3, "max_features": fraction},
            {"min_samples_leaf": 2, "max_features": fraction, "splitter": "random"},
        ]

    def get_diversity_key(self, params: Params) -> Hashable:
        return params["splitter"]

    def apply_link(self, outputs: np.ndarray) -> np.ndarray:
        fractions = np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs
        fractions = np.maximum(fractions, 0)
        return smooth_votes(fractions / fractions.sum(axis=1, keepdims=True))

    def _get_tree_targets(self, dataset: Dataset) -> np.ndarray:
        return (dataset.outputs + 1) / 2
