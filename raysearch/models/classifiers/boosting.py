"""XGBoost's search space for the log loss."""

from collections.abc import Hashable
from typing import Any

from raysearch.algorithms.space import Dimension, Real
from raysearch.models.base import Params
from raysearch.models.boosting import XGBoost, get_screening_params


class XGBoostClassifier(XGBoost):
    """A row's Hessian is at most 1/4, so `min_child_weight` and `reg_lambda` matter more."""

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        space = super().get_search_space(feature_count)
        del space["reg_alpha"]
        return space | {
            "colsample_bytree": Real(0.2, 1.0),
            "min_child_weight": Real(0.05, 20.0, log=True),
            "reg_lambda": Real(0.1, 50.0, log=True),
        }

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        names = ["max_depth", "learning_rate", "n_estimators", "subsample", "colsample_bytree"]
        names += ["min_child_weight", "reg_lambda"]
        starts = [
            (4, 0.08, 160, 0.7, 0.4, 0.5, 3.0),
            (7, 0.06, 160, 0.8, 0.8, 0.2, 1.0),
            (2, 0.12, 250, 0.6, 0.3, 0.2, 5.0),
        ]
        first, *others = [dict(zip(names, start, strict=True)) for start in starts]
        return [first | get_screening_params(feature_count), *others]

    def get_diversity_key(self, params: Params) -> Hashable:
        """Shallow trees fit additive effects, and deep ones interactions."""
        return (params["max_depth"] > 2) + (params["max_depth"] > 5)
