"""XGBoost on a long table: its space, its cost, and its parameters at each row count."""

import math
from collections.abc import Sequence
from typing import Any

from raysearch.algorithms.space import Choice, Dimension, Integer, Real
from raysearch.data.encoding import MAX_LEVELS
from raysearch.models.base import Params
from raysearch.models.fidelity import EarlierFit, ScalableModel, TableShape, TrialSize

# The best leaf count and the useful bin count grow as this power of the row count.
CAPACITY_EXPONENT = 0.5
# A path length is a learning rate times its best tree count. It grows as a power of the row count
# between these, and falls as this power of the leaf count.
MIN_PATH_EXPONENT, MAX_PATH_EXPONENT, LEAF_EXPONENT = 0.3, 0.8, 0.7
DEFAULT_PATH_LENGTH = 25.0
MIN_SCALED_VALUES = {"max_leaves": 4, "max_bin": 64}
# A fit of effort 1 costs as much as this many rounds of the default configuration.
STANDARD_ROUNDS, MIN_ROUNDS, MAX_ROUNDS = 100, 60, 10_000
MIN_LEARNING_RATE, MAX_LEARNING_RATE, MAX_SHORTENED_LEARNING_RATE = 0.03, 0.3, 0.5
# Rounds beyond the expected best one, so that early stopping ends the fit rather than the limit.
ROUND_HEADROOM = 1.4


class LeafwiseBoosting(ScalableModel):
    """A `learning_rate` or an `n_estimators` of None is derived from a trial's size.

    Neither is searched, since a lower rate with more trees always scores better and costs more.
    """

    def get_long_table_space(self, shape: TableShape) -> dict[str, Dimension]:
        leaf_count = _get_default_leaf_count(shape)
        space: dict[str, Dimension] = {
            "max_leaves": Integer(max(leaf_count // 8, 4), 4 * leaf_count, log=True),
            "min_child_weight": Real(0.1, max(shape.row_count / 1000, 20), log=True),
            "reg_lambda": Real(0.1, 100.0, log=True),
            "subsample": Real(0.6, 1.0),
            "colsample_bytree": Real(0.4, 1.0),
            "max_bin": Integer(128, min(max(shape.row_count // 200, 256), 2048), log=True),
        }
        if shape.category_count:
            has_effects = shape.category_count > MAX_LEVELS
            space["category_encoding"] = Choice(("target", "ordinal", *["offset"] * has_effects))
        return space

    def get_long_table_defaults(self, shape: TableShape) -> dict[str, Any]:
        return {
            "learning_rate": None,
            "n_estimators": None,
            "max_depth": 16,
            "max_leaves": _get_default_leaf_count(shape),
            "min_child_weight": 1.0,
            "reg_lambda": 3.0,
            "colsample_bytree": 0.9,
            "max_bin": 256,
            "category_encoding": "target",
        }

    def get_long_table_starts(self, shape: TableShape) -> list[dict[str, Any]]:
        regularised = {"min_child_weight": 10.0, "reg_lambda": 20.0, "colsample_bytree": 0.7}
        regularised["max_leaves"] = max(_get_default_leaf_count(shape) // 4, 4)
        has_effects = shape.category_count > MAX_LEVELS
        return [regularised, *[{"category_encoding": "offset"}] * has_effects]

    def scale_params(
        self, params: Params, shape: TableShape, size: TrialSize, earlier: Sequence[EarlierFit]
    ) -> dict[str, Any]:
        scaled, defaults = dict(params), self.get_long_table_defaults(shape)
        factor = min(size.row_count / shape.row_count, 1) ** CAPACITY_EXPONENT
        for values in (scaled, defaults):
            for name, minimum in MIN_SCALED_VALUES.items():
                if value := values.get(name):
                    values[name] = max(round(value * factor), min(minimum, value))
        standard_ms = STANDARD_ROUNDS * _estimate_round_ms(defaults, shape, size.row_count)
        cost_ms = min(size.effort * standard_ms, size.max_cost_ms)
        round_count = cost_ms / _estimate_round_ms(scaled, shape, size.row_count)
        round_count = params["n_estimators"] or min(max(round_count, MIN_ROUNDS / 3), MAX_ROUNDS)
        if (rate := params["learning_rate"]) is None:
            path_length = _estimate_path_length(scaled, size.row_count, earlier)
            rate = min(max(path_length / round_count, MIN_LEARNING_RATE), MAX_LEARNING_RATE)
            rate = float(f"{rate:.2g}")
        elif params["n_estimators"] is None and size.max_cost_ms == math.inf:
            # The user's rate may be too low to converge within the effort.
            round_count = min(round_count * max(MAX_LEARNING_RATE / rate / 3, 1), MAX_ROUNDS)
        return scaled | {"learning_rate": rate, "n_estimators": round(round_count)}

    def limit_fit(self, params: Params, row_count: int, earlier: EarlierFit) -> dict[str, Any]:
        growth = (row_count / earlier.row_count) ** ((MIN_PATH_EXPONENT + MAX_PATH_EXPONENT) / 2)
        round_count = math.ceil(growth * _get_path_length(earlier) / params["learning_rate"])
        return {**params, "n_estimators": min(params["n_estimators"], round_count)}

    def shorten_fit(self, params: Params, fraction: float) -> dict[str, Any]:
        round_count = max(round(params["n_estimators"] * fraction), 1)
        rate = params["learning_rate"]
        raised = min(rate * params["n_estimators"] / round_count, MAX_SHORTENED_LEARNING_RATE)
        return {**params, "n_estimators": round_count, "learning_rate": max(rate, round(raised, 3))}

    def estimate_fit_ms(self, params: Params, shape: TableShape, row_count: int) -> float:
        round_count = params["n_estimators"] or STANDARD_ROUNDS
        return round_count * _estimate_round_ms(params, shape, row_count)

    def count_affordable_rows(self, shape: TableShape, max_cost_ms: float) -> int:
        return int(max_cost_ms / (MIN_ROUNDS * shape.output_count * _estimate_row_ms(shape)))


def _get_path_length(fit: EarlierFit) -> float:
    return fit.params["learning_rate"] * fit.params["n_estimators"]


def _estimate_path_length(params: Params, row_count: int, earlier: Sequence[EarlierFit]) -> float:
    """Prefer too long a path: a high learning rate loses far less than a fit that stops short."""
    lengths = list(map(_get_path_length, earlier))
    is_measured = any(fit.row_count >= row_count for fit in earlier)
    for index, fit in enumerate(earlier):
        if fit.row_count < row_count:
            exponent = MIN_PATH_EXPONENT if is_measured else MAX_PATH_EXPONENT
            lengths[index] *= (row_count / fit.row_count) ** exponent
        elif params.get("max_leaves") and fit.params.get("max_leaves"):
            lengths[index] *= (fit.params["max_leaves"] / params["max_leaves"]) ** LEAF_EXPONENT
    return ROUND_HEADROOM * max(lengths) if lengths else DEFAULT_PATH_LENGTH


def _get_default_leaf_count(shape: TableShape) -> int:
    return min(max(round(shape.row_count**CAPACITY_EXPONENT / 4), 8), 512)


def _estimate_row_ms(shape: TableShape) -> float:
    return 1.4e-5 + 1.6e-6 * shape.feature_count


def _estimate_round_ms(params: Params, shape: TableShape, row_count: int) -> float:
    """Rows fill the histograms, and each leaf scans them. About two thirds of the bins exist."""
    leaf_count = min(params.get("max_leaves") or math.inf, 2.0 ** min(params["max_depth"], 12))
    leaf_ms = 0.013 + 1.3e-5 * shape.feature_count * (params["max_bin"] or 256)
    return shape.output_count * (0.15 + row_count * _estimate_row_ms(shape) + leaf_count * leaf_ms)
