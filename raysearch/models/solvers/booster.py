"""XGBoost's native booster, without the per-round work that its wrappers add."""

import json
import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import xgboost

from raysearch.errors import InputError
from raysearch.models.base import Dataset, Params, State, subsample_indices
from raysearch.models.deadline import check_deadline
from raysearch.models.resources import get_resources
from raysearch.models.solvers.bins import bin_by_importance, compute_tail_edges
from raysearch.models.trees import Tree, pack_trees

DEFAULT_BINS = 256
OWN_PARAMS = ("n_estimators", "screened_features")  # not passed to XGBoost
# A split costs O(bins + rows). In this range of row counts the bins dominate, so they are reduced.
MIN_ADAPTIVE_ROWS, MAX_ADAPTIVE_ROWS = 41, 2000
PILOT_PARAMS, PILOT_BINS, PILOT_ROUNDS = {"max_depth": 4}, 32, 15
# The cells that are copied at once, to find bin edges or to fill a matrix.
MAX_COPIED_CELLS = 4_000_000
MIN_PROBABILITY = 1e-6  # XGBoost clips a binary intercept to it


# Each round reads both objects' feature names and types through the C API, which is a fifth of the
# round on a small table. There are none, so class attributes replace the properties.
class TrainingMatrix(xgboost.QuantileDMatrix):
    feature_names = feature_types = None

    def __init__(self, data: Any, bins: int, class_count: int, **options: Any) -> None:
        super().__init__(data, max_bin=bins, nthread=get_resources().thread_count, **options)
        self.bins, self.class_count = bins, class_count


class Booster(xgboost.Booster):
    feature_names = feature_types = None


class _RowChunks(xgboost.DataIter):
    """Some rows of a dataset, passed in chunks so that they are never all copied."""

    def __init__(self, dataset: Dataset, indices: np.ndarray, chunk_size: int) -> None:
        super().__init__(release_data=True)
        self._dataset, self._indices, self._chunk_size = dataset, indices, chunk_size
        self._start = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        if self._start >= len(self._indices):
            return False
        rows = self._dataset.select_rows(self._indices[self._start :][: self._chunk_size])
        input_data(data=np.asarray(rows.x), label=rows.y_scaled, weight=rows.sample_weight)
        self._start += self._chunk_size
        return True

    def reset(self) -> None:
        self._start = 0


def build_training_matrix(dataset: Dataset, bins: int | None) -> TrainingMatrix:
    """If `bins` is None, allocate a mid-sized table's bins by column gain in a pilot fit."""

    def build_matrix(x: np.ndarray, bins: int) -> TrainingMatrix:
        labels = {"label": dataset.y_scaled, "weight": dataset.sample_weight}
        return TrainingMatrix(x, bins, dataset.class_count, **labels)

    x = np.asarray(dataset.x)
    if bins is not None or not MIN_ADAPTIVE_ROWS <= len(x) <= MAX_ADAPTIVE_ROWS:
        return build_matrix(x, bins or DEFAULT_BINS)
    pilot = Trainer(build_matrix(x, PILOT_BINS), PILOT_PARAMS, seed=0).train_until(PILOT_ROUNDS)
    gains = pilot.get_score(importance_type="total_gain")
    importances = np.array([gains.get(f"f{column}", 0.0) for column in range(x.shape[1])], float)
    return build_matrix(bin_by_importance(x, importances), DEFAULT_BINS)


def build_long_matrix(dataset: Dataset, indices: np.ndarray, bins: int | None) -> TrainingMatrix:
    """Return the rows at `indices`, in bins that resolve each column's tails."""
    bins, chunk_size = bins or DEFAULT_BINS, max(MAX_COPIED_CELLS // dataset.x.shape[1], 1000)
    sample = dataset.x[indices[subsample_indices(len(indices), chunk_size)]]
    edges = TrainingMatrix(compute_tail_edges(sample, bins), bins, dataset.class_count)
    del sample
    chunks = _RowChunks(dataset, indices, chunk_size)
    return TrainingMatrix(chunks, bins, dataset.class_count, ref=edges)


def get_objective(class_count: int) -> str:
    """Return XGBoost's objective. `class_count` is 0 for regression."""
    return {0: "reg:squarederror", 2: "binary:logistic"}.get(class_count, "multi:softprob")


class Trainer:
    """Adds rounds to a booster, on the current threads and device."""

    def __init__(self, matrix: TrainingMatrix, params: Params, seed: int) -> None:
        resources = get_resources()
        settings = {k: v for k, v in params.items() if k not in OWN_PARAMS and v is not None}
        settings |= {"max_bin": matrix.bins, "seed": seed, "verbosity": 0}
        settings |= {"nthread": resources.thread_count}
        settings["objective"] = get_objective(matrix.class_count)
        if matrix.class_count > 2:
            settings["num_class"] = matrix.class_count
        if "max_leaves" in settings:
            settings["grow_policy"] = "lossguide"
        if resources.uses_gpu:
            check_gpu()
            settings["device"] = "cuda"
        self._booster, self._matrix, self._round_count = Booster(settings, [matrix]), matrix, 0

    def train_until(self, round_count: int) -> Booster:
        while self._round_count < round_count:
            check_deadline()
            self._booster.update(self._matrix, self._round_count)
            self._round_count += 1
        return self._booster


def check_gpu() -> None:
    """Raise InputError unless XGBoost can train on a GPU in this process."""
    if cause := _find_gpu_problem():
        raise InputError(
            f"`gpus` is set, but XGBoost cannot train with device='cuda': {cause}. "
            "Remove --gpus, or use a machine with an NVIDIA GPU."
        )


@cache
def _find_gpu_problem() -> str | None:
    """XGBoost falls back to the CPU with only a warning, so its configuration is read back."""
    if not xgboost.build_info().get("USE_CUDA"):
        return "the installed xgboost was built without CUDA"
    matrix = xgboost.DMatrix(np.eye(2), np.arange(2), nthread=1)
    try:
        with warnings.catch_warnings(action="ignore"):
            booster = xgboost.train({"device": "cuda", "nthread": 1}, matrix, 1)
    except xgboost.core.XGBoostError as error:
        return str(error).splitlines()[0]
    device = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    return None if device.startswith("cuda") else "no CUDA device is visible"


def export_tree_arrays(booster: xgboost.Booster, class_count: int) -> State:
    """Return a state for `predict_trees`, which then gives the booster's margin."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = learner["gradient_booster"]["model"]
    trees = []
    for tree in model["trees"]:
        conditions = np.array(tree["split_conditions"], np.float32)  # for a leaf, its value
        arrays = (
            np.array(tree[key]) for key in ("left_children", "right_children", "split_indices")
        )
        # XGBoost sends a value equal to the threshold right, and `Tree` sends it left.
        left, right, feature = arrays
        trees.append(Tree(left, right, feature, np.nextafter(conditions, -np.inf), conditions))

    def concatenate_nodes(key: str) -> np.ndarray:
        return np.concatenate([np.array(tree[key], np.float32) for tree in model["trees"]])

    text = learner["learner_model_param"]["base_score"]
    scores = [float(score) for score in text.strip("[]").split(",")]
    offset: Any = np.resize(scores, class_count) if class_count > 2 else scores[0]
    if class_count == 2:
        probability = float(np.float32(min(max(offset, MIN_PROBABILITY), 1 - MIN_PROBABILITY)))
        offset = math.log(probability / (1 - probability))
    state = pack_trees(trees, offset)
    state["missing_goes_right"] = concatenate_nodes("default_left") == 0
    state["cover"], state["gain"] = map(concatenate_nodes, ["sum_hessian", "loss_changes"])
    if class_count:
        state["class_count"] = np.array(class_count)
    if class_count > 2:
        state["tree_outputs"] = np.array(model["tree_info"], np.int32)
    return state
