"""A random forest, scored from one fit by its out-of-bag predictions."""

import copy
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Dimension, Integer, Real
from raysearch.models.base import Dataset, Folds, Model, Params, State
from raysearch.models.constraints import FRACTION, make_integer_constraint
from raysearch.models.deadline import check_deadline
from raysearch.models.diagnostics import TreeLayout
from raysearch.models.resources import get_resources
from raysearch.models.trees import Tree, pack_trees, predict_trees

# Bounds the size of a tree, and so the forest's memory, on a large table.
MAX_BOOTSTRAP_SIZE = 20_000


class Forest(Model):
    scales_inputs = False
    validates_exactly = False
    min_rows_for_threads = 250
    lazy_imports = ("sklearn.tree",)
    constraints: ClassVar = {
        "n_estimators": make_integer_constraint(1, 100_000),
        "max_depth": make_integer_constraint(1, 10_000),
        "min_samples_leaf": make_integer_constraint(1, 1_000_000),
        "max_features": FRACTION,
    }
    tree_layout = TreeLayout("n_estimators", split_operator="≤", is_additive=False)

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {
            "n_estimators": Integer(50, 500),
            "max_depth": Integer(2, 20),
            "min_samples_leaf": Integer(1, 5),
            "max_features": Real(0.3, 1.0),
        }

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {"n_estimators": 100, "max_depth": None, "min_samples_leaf": 1, "max_features": 1.0}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        feature_fraction = 0.6 if feature_count < 50 else 0.3
        return [{"log_target": True, "n_estimators": 60, "max_features": feature_fraction}]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        depth = min(params["max_depth"] or row_count, math.log2(row_count))
        split_cost = 2 + feature_count * min(params["max_features"], 1)
        return params["n_estimators"] * (0.12 + 2e-5 * row_count * depth * split_cost)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        return fit_forest(dataset, self._get_tree_targets(dataset), params, seed)

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return self.apply_link(predict_trees(state, x))

    def cross_val_predict(self, folds: Folds, params: Params, seed: int) -> Iterator[np.ndarray]:
        dataset = folds.shared_dataset
        if dataset is not None:
            # Groups are drawn whole, so no tree predicts a row from a group that it was fitted on.
            group_indices = np.unique(folds.group_ids, return_inverse=True)[1]
            x, y = dataset.x.astype(np.float32), self._get_tree_targets(dataset)
            total, vote_counts = np.zeros(y.T.shape), np.zeros(len(x))
            for draw_counts, tree in _fit_trees(dataset, y, group_indices, params, seed):
                is_out_of_bag = draw_counts == 0
                total += is_out_of_bag * tree.predict(x).reshape(y.shape).T
                vote_counts += is_out_of_bag
            if vote_counts.all():
                yield self.apply_link((total / vote_counts).T[folds.test_indices])
                return
        yield from self.refit_folds(folds, params, seed)

    def _get_tree_targets(self, dataset: Dataset) -> np.ndarray:
        return dataset.y_scaled


def fit_forest(dataset: Dataset, y: np.ndarray, params: Params, seed: int) -> State:
    trees = []
    for _, tree in _fit_trees(dataset, y, np.arange(len(y)), params, seed):
        values = tree.value.reshape(-1, *y.shape[1:]) / params["n_estimators"]
        arrays = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
        left, right, feature, threshold = map(np.array, arrays)
        trees.append(Tree(left, right, feature, threshold, values))
    return pack_trees(trees)


def _fit_trees(
    dataset: Dataset, y: np.ndarray, group_indices: np.ndarray, params: Params, seed: int
) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield each row's bootstrap weight and the fitted tree, for each tree.

    RandomForestRegressor clones and validates an estimator per tree, which on a small table takes
    several times longer than fitting it.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    x = np.asfortranarray(dataset.x, np.float32)
    group_count = group_indices.max() + 1
    row_weights, probabilities = dataset.row_weights, None
    if dataset.sample_weight is not None:
        # Weights decide the draws, since they would have no effect in a leaf of one row.
        means = np.bincount(group_indices, row_weights) / np.bincount(group_indices)
        row_weights, probabilities = row_weights / means[group_indices], means / means.sum()
    rng = np.random.default_rng(seed)
    random_state, thread_count = np.random.RandomState(seed), get_resources().thread_count
    settings = {name: params[name] for name in ("max_depth", "min_samples_leaf", "max_features")}
    settings["splitter"] = params.get("splitter", "best")

    # Unequal weights and long tables need draws, for the reasons above.
    is_drawn = params.get("bootstrap", True) or probabilities is not None
    is_drawn = is_drawn or group_count > MAX_BOOTSTRAP_SIZE

    def draw_weights() -> np.ndarray:
        if not is_drawn:
            return row_weights
        draws = rng.choice(group_count, min(group_count, MAX_BOOTSTRAP_SIZE), p=probabilities)
        return np.bincount(draws, minlength=group_count)[group_indices] * row_weights

    def fit_tree(index: int, weights: np.ndarray, state: np.random.RandomState) -> Any:
        estimator = DecisionTreeRegressor(**settings, random_state=state)
        with config_context(assume_finite=True, skip_parameter_validation=index > 0):
            return weights, estimator.fit(x, y, sample_weight=weights, check_input=False).tree_

    def fork_random_state() -> np.random.RandomState:
        """A fit draws one seed, so this gives each tree the state that it has on one thread."""
        state = copy.deepcopy(random_state)
        random_state.randint(0, 2**31 - 1)
        return state

    with ThreadPoolExecutor(thread_count) as pool:  # it starts no thread until it is used
        for start in range(0, params["n_estimators"], thread_count):
            check_deadline()
            if thread_count == 1:
                yield fit_tree(start, draw_weights(), random_state)
                continue
            indices = range(start, min(start + thread_count, params["n_estimators"]))
            futures = [
                pool.submit(fit_tree, i, draw_weights(), fork_random_state()) for i in indices
            ]
            yield from (future.result() for future in futures)
