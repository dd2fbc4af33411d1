"""XGBoost: boosted trees for the squared error or the log loss.

With `max_leaves`, the default on a long table, trees grow leaf by leaf and validation stops early.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from raysearch.algorithms.space import Choice, Dimension, Integer, Real
from raysearch.data.encoding import CATEGORY_ENCODINGS
from raysearch.models.base import Dataset, Fold, Folds, Params, State
from raysearch.models.boosting_capacity import LeafwiseBoosting
from raysearch.models.constraints import (
    FRACTION,
    POSITIVE,
    make_choice_constraint,
    make_integer_constraint,
)
from raysearch.models.diagnostics import TreeLayout
from raysearch.models.fidelity import OptionalParam, TableShape
from raysearch.models.solvers.screening import MIN_WIDE_FEATURES, mask_unselected_features
from raysearch.models.trees import predict_trees

if TYPE_CHECKING:
    from raysearch.models.solvers.booster import Booster, TrainingMatrix

STAGE_FRACTIONS = (0.1, 0.2, 0.35, 0.5, 0.75)
LEAFWISE_STAGE_FRACTIONS = tuple(1.15**-power for power in range(1, 30))
# Training stops at this multiple of the best round, plus this number over the learning rate.
STOPPING_RATIO, STOPPING_PATH_LENGTH = 1.3, 1.5
# The boosters that a search with one fold keeps, so that its winner need not be trained again.
MAX_KEPT_BOOSTERS = 3
SCREENED_FEATURE_COUNT = 64


class XGBoost(LeafwiseBoosting):
    scales_inputs = False
    accepts_lazy_matrix = True
    min_rows_for_threads = 0
    lazy_imports = ("raysearch.models.solvers.booster",)
    constraints: ClassVar = {
        "learning_rate": POSITIVE,
        "n_estimators": make_integer_constraint(1, 100_000),
        "max_depth": make_integer_constraint(1, 10_000),
        "subsample": FRACTION,
        "colsample_bytree": FRACTION,
        "max_bin": make_integer_constraint(2, 65_536),
    }
    optional_params: ClassVar = {
        "max_leaves": OptionalParam(None, make_integer_constraint(2, 100_000)),
        "screened_features": OptionalParam(None, make_integer_constraint(1, 100_000)),
        "category_encoding": OptionalParam("one-hot", make_choice_constraint(CATEGORY_ENCODINGS)),
    }
    # Thresholds are stored one float32 step below the value at which XGBoost splits.
    tree_layout = TreeLayout("n_estimators", split_operator="<", is_additive=True)

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        space: dict[str, Dimension] = {
            "learning_rate": Real(0.01, 0.3, log=True),
            "n_estimators": Integer(50, 500),
            "max_depth": Integer(2, 10),
            "subsample": Real(0.5, 1.0),
            "colsample_bytree": Real(0.5, 1.0),
            "reg_alpha": Real(0.001, 10.0, log=True),
        }
        if feature_count >= MIN_WIDE_FEATURES:
            space["screened_features"] = Choice((SCREENED_FEATURE_COUNT, None))
        return space

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {
            "learning_rate": 0.3,
            "n_estimators": 100,
            "max_depth": 6,
            "subsample": 1.0,
            "colsample_bytree": 1.0,
            "reg_alpha": 0.0,
            "reg_lambda": 1.0,
            "min_child_weight": 1.0,
            "gamma": 0.0,
            "max_bin": None,
        }

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        regularised = {"subsample": 0.7, "colsample_bytree": 0.8, "reg_alpha": 0.01}
        regularised |= {"learning_rate": 0.08, "n_estimators": 250, "max_depth": 4}
        return [regularised | {"log_target": True} | get_screening_params(feature_count)]

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        if params.get("max_leaves") or params["n_estimators"] is None:
            return 4 * self.estimate_fit_ms(params, TableShape(row_count, feature_count), row_count)
        feature_count = min(feature_count, params.get("screened_features") or feature_count)
        node_count = min(2.0 ** min(params["max_depth"], 20), row_count / 4)
        ms_per_round = (
            0.04 + 3e-4 * node_count * feature_count + 1e-5 * row_count * (feature_count + 10)
        )
        return 5 * params["n_estimators"] * ms_per_round

    def get_stages(self, params: Params) -> list[dict[str, Any]]:
        tree_count = params["n_estimators"]
        fractions = LEAFWISE_STAGE_FRACTIONS if params.get("max_leaves") else STAGE_FRACTIONS
        tree_counts = {max(1, round(fraction * tree_count)) for fraction in (*fractions, 1)}
        return [{"n_estimators": count} for count in sorted(tree_counts)]

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        from raysearch.models.solvers.booster import Trainer, export_tree_arrays

        trainer = Trainer(_build_matrix(dataset, np.arange(len(dataset.x)), params), params, seed)
        return export_tree_arrays(trainer.train_until(params["n_estimators"]), dataset.class_count)

    def fit_first_fold(self, folds: Folds, params: Params, seed: int) -> State:
        from raysearch.models.solvers.booster import export_tree_arrays

        _, kept = _get_kept_boosters(folds).get(_get_booster_key(params), (0, None))
        if kept is None or kept.num_boosted_rounds() < params["n_estimators"]:
            return super().fit_first_fold(folds, params, seed)
        return export_tree_arrays(kept[: params["n_estimators"]], folds[0].dataset.class_count)

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return _apply_link(predict_trees(state, x), int(state.get("class_count", 0)))

    def cross_val_predict(self, folds: Folds, params: Params, seed: int) -> Iterator[np.ndarray]:
        return (
            rows[0] for rows in self._predict_folds(folds, params, seed, [params["n_estimators"]])
        )

    def cross_val_predict_stages(
        self, folds: Folds, params: Params, seed: int
    ) -> Iterator[np.ndarray]:
        """With `max_leaves`, the stages after the first fold's early stop are omitted."""
        tree_counts = [stage["n_estimators"] for stage in self.get_stages(params)]
        return self._predict_folds(folds, params, seed, tree_counts)

    def _predict_folds(
        self, folds: Folds, params: Params, seed: int, tree_counts: list[int]
    ) -> Iterator[np.ndarray]:
        from raysearch.models.solvers.booster import Trainer

        if params.get("max_leaves"):
            for fold in folds:
                staged = _predict_leafwise_fold(folds, fold, params, seed, tree_counts)
                tree_counts = tree_counts[: len(staged)]
                yield staged
            return
        for fold in folds:
            build_matrix = partial(_build_matrix, fold.dataset, fold.train_indices, params)
            key = fold, params["max_bin"], params.get("screened_features")
            matrix = folds.get_cached(key, build_matrix)
            trees = Trainer(matrix, params, seed).train_until(params["n_estimators"])
            x_test = fold.dataset.x[fold.test_indices].astype(np.float32)
            margins = [_predict_margins(trees, x_test, 0, count) for count in tree_counts]
            yield _apply_link(np.array(margins, float), fold.dataset.class_count)


def get_screening_params(feature_count: int) -> dict[str, int]:
    is_wide = feature_count >= MIN_WIDE_FEATURES
    return {"screened_features": SCREENED_FEATURE_COUNT} if is_wide else {}


def _build_matrix(dataset: Dataset, indices: np.ndarray, params: Params) -> "TrainingMatrix":
    from raysearch.models.solvers import booster

    if params.get("max_leaves"):
        return booster.build_long_matrix(dataset, indices, params["max_bin"])
    rows = dataset if len(indices) == len(dataset.x) else dataset.select_rows(indices)
    rows = mask_unselected_features(rows, params.get("screened_features"))
    return booster.build_training_matrix(rows, params["max_bin"])


def _predict_leafwise_fold(
    folds: Folds, fold: Fold, params: Params, seed: int, tree_counts: list[int]
) -> np.ndarray:
    """Return the fold's predictions at each of `tree_counts`. The first fold may stop early."""
    from raysearch.models.solvers.booster import Trainer

    trainer = Trainer(_build_matrix(fold.dataset, fold.train_indices, params), params, seed)
    test = fold.dataset.select_rows(fold.test_indices)
    x_test, margins, previous_count = np.asarray(test.x, np.float32), None, 0
    staged, best_loss, best_count = [], math.inf, 0
    for count in tree_counts:
        trees = trainer.train_until(count)
        margins = _predict_margins(trees, x_test, previous_count, count, margins)
        staged.append(_apply_link(margins.astype(float), test.class_count))
        previous_count = count
        if (loss := _compute_training_loss(test, staged[-1])) < best_loss:
            best_loss, best_count = loss, count
        limit = STOPPING_RATIO * best_count + STOPPING_PATH_LENGTH / params["learning_rate"]
        if fold is folds[0] and count >= limit:
            break
    if len(folds) == 1:
        kept = _get_kept_boosters(folds)
        kept[_get_booster_key(params)] = best_loss, trees.reset()  # frees the training caches
        if len(kept) > MAX_KEPT_BOOSTERS:
            del kept[max(kept, key=lambda key: kept[key][0])]
    return np.array(staged)


def _get_kept_boosters(folds: Folds) -> dict[str, tuple[float, Any]]:
    return folds.get_cached("boosters", dict)


def _get_booster_key(params: Params) -> str:
    return repr(sorted({**params, "n_estimators": None}.items()))


def _predict_margins(
    trees: "Booster", x: np.ndarray, start: int, stop: int, base_margin: np.ndarray | None = None
) -> np.ndarray:
    """Return the margins of rounds `start` to `stop`, added to `base_margin` or the intercept."""
    return trees.inplace_predict(
        x, iteration_range=(start, stop), predict_type="margin", base_margin=base_margin
    )


def _apply_link(margins: np.ndarray, class_count: int) -> np.ndarray:
    """Return the margins for regression, and otherwise probabilities on a trailing class axis."""
    if not class_count:
        return margins
    if class_count == 2:
        margins = np.stack([np.zeros_like(margins), margins], axis=-1)
    odds = np.exp(margins - margins.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _compute_training_loss(dataset: Dataset, predictions: np.ndarray) -> float:
    if dataset.class_count:
        losses = -np.log(predictions[np.arange(len(predictions)), dataset.y_scaled.astype(int)])
    else:
        losses = (predictions - dataset.y_scaled) ** 2
    return float(losses.mean() if dataset.sample_weight is None else losses @ dataset.sample_weight)
