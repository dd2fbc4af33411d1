"""Steps that rank the features and select a subset."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from raysearch.data.preparation import rankings
from raysearch.data.preparation.base import (
    Tables,
    Transformer,
    build_records,
    require_target,
    resolve_columns,
)
from raysearch.data.preparation.statistics import compute_correlations, get_numeric_columns
from raysearch.errors import InputError, format_names

MAX_ROWS = 50_000  # a larger sample would not change a ranking


class FeatureSelector(Transformer):
    """Selects the `top` eligible features, then removes `drop` and adds `keep`."""

    score_name: ClassVar[str]
    top: int | None
    keep: Sequence[str]
    drop: Sequence[str]

    @abstractmethod
    def _score_features(
        self, frame: pd.DataFrame, x: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's score, and a mask of the eligible features."""

    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        y = require_target(y)
        if len(frame) > MAX_ROWS:
            rows = np.linspace(0, len(frame) - 1, MAX_ROWS).astype(int)
            frame, y = frame.iloc[rows], y[rows]
        self.features_ = list(frame.columns)
        scores, is_eligible = self._score_features(frame, rankings.encode_numeric(frame, y), y)
        self.scores_ = scores.tolist()
        ranked = [self.features_[i] for i in np.argsort(-scores, kind="stable") if is_eligible[i]]
        selected = set(ranked[: self.top]) - {*resolve_columns(frame, self.drop)} | {
            *resolve_columns(frame, self.keep)
        }
        if not selected:
            raise InputError(
                f"Screening by {self.score_name} leaves no feature. "
                f"Remove a name from drop={list(self.drop)}."
            )
        self.selected_ = [name for name in self.features_ if name in selected]
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame[self.selected_]

    def format_summary(self) -> str:
        dropped = format_names(name for name in self.features_ if name not in self.selected_)
        criterion = self._format_criterion()
        summary = f"Kept {len(self.selected_)} of {len(self.features_)} features by {criterion}"
        return f"{summary}, leaving out {dropped}." if dropped else f"{summary}."

    def _format_criterion(self) -> str:
        return self.score_name

    def build_tables(self) -> Tables:
        kept = [name in self.selected_ for name in self.features_]
        ranking = build_records(feature=self.features_, score=self.scores_, kept=kept)
        return {"ranking": sorted(ranking, key=lambda record: -record["score"])}


class PearsonSelector(FeatureSelector):
    """Of two correlated numeric columns, drops the one less correlated with the target."""

    score_name = "Pearson correlation"

    def __init__(
        self,
        threshold: float = 0.8,
        top: int | None = None,
        keep: Sequence[str] = (),
        drop: Sequence[str] = (),
    ) -> None:
        self.threshold, self.top, self.keep, self.drop = threshold, top, keep, drop

    def _score_features(
        self, frame: pd.DataFrame, x: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        correlations = compute_correlations(np.column_stack([x, y]))
        feature_correlations, scores = correlations[:-1, :-1], np.abs(correlations[-1, :-1])
        self.numeric_columns_ = get_numeric_columns(frame)
        is_numeric = frame.columns.isin(self.numeric_columns_)
        self.correlations_ = feature_correlations[np.ix_(is_numeric, is_numeric)].tolist()
        # A feature in `drop` must not cause a feature correlated with it to be dropped.
        is_eligible = ~frame.columns.isin(resolve_columns(frame, self.drop))
        is_forced = frame.columns.isin(resolve_columns(frame, self.keep))
        strength = np.abs(np.triu(feature_correlations, 1)).round(12) * np.outer(
            is_numeric, is_numeric
        )
        pairs = np.argwhere(strength >= self.threshold)
        self.correlated_pairs_ = []
        for pair in pairs[np.argsort(-strength[tuple(pairs.T)], kind="stable")]:
            if is_eligible[pair].all() and not is_forced[pair].all():
                worse, better = sorted(pair, key=lambda i: (is_forced[i], round(scores[i], 12), -i))
                is_eligible[worse] = False
                names = {"kept": self.features_[better], "dropped": self.features_[worse]}
                self.correlated_pairs_.append(
                    names | {"r": float(feature_correlations[better, worse])}
                )
        return scores, is_eligible

    def _format_criterion(self) -> str:
        return f"{self.score_name} (no two with |r| of {self.threshold:g} or more)"

    def build_tables(self) -> Tables:
        cells = [
            {"feature": feature, "other": other, "r": r}
            for feature, row in zip(self.numeric_columns_, self.correlations_, strict=True)
            for other, r in zip(self.numeric_columns_, row, strict=True)
        ]
        return super().build_tables() | {"pairs": self.correlated_pairs_, "correlations": cells}


class ImportanceSelector(FeatureSelector):
    """Ranks by a random forest's impurity importance."""

    score_name = "random-forest importance"

    def __init__(
        self,
        trees: int = 100,
        top: int | None = None,
        keep: Sequence[str] = (),
        drop: Sequence[str] = (),
        random_state: int = 0,
    ) -> None:
        self.trees, self.top, self.keep, self.drop = trees, top, keep, drop
        self.random_state = random_state

    def _score_features(
        self, frame: pd.DataFrame, x: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = rankings.compute_forest_importances(x, y, self.trees, self.random_state)
        return scores, np.ones(len(scores), dtype=bool)


class GreyRelationalSelector(FeatureSelector):
    """Ranks by grey relational grade. A negatively correlated feature scores low."""

    score_name = "grey relational grade"

    def __init__(
        self,
        rho: float = 0.5,
        top: int | None = None,
        keep: Sequence[str] = (),
        drop: Sequence[str] = (),
    ) -> None:
        self.rho, self.top, self.keep, self.drop = rho, top, keep, drop

    def _score_features(
        self, frame: pd.DataFrame, x: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return rankings.compute_grey_grades(x, y, self.rho), np.ones(x.shape[1], dtype=bool)


class VipSelector(FeatureSelector):
    """Keeps the features whose PLS-VIP score reaches `cut`, and always the best one."""

    score_name = "PLS-VIP"

    def __init__(
        self,
        cut: float | Literal["cv"] = 1.0,
        components: int = 2,
        top: int | None = None,
        keep: Sequence[str] = (),
        drop: Sequence[str] = (),
        random_state: int = 0,
    ) -> None:
        self.cut, self.components, self.random_state = cut, components, random_state
        self.top, self.keep, self.drop = top, keep, drop

    def _score_features(
        self, frame: pd.DataFrame, x: np.ndarray, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = rankings.compute_vip_scores(x, y, self.components)
        self.cv_errors_: list[float] = []
        if self.cut == "cv":
            errors = rankings.score_vip_thresholds(x, y, self.components, self.random_state)
            self.cv_errors_ = errors.tolist()
            self.threshold_ = float(
                rankings.VIP_THRESHOLDS[errors <= errors.min() * (1 + 1e-9)].max()
            )
        else:
            self.threshold_ = float(self.cut)
        return scores, scores >= min(self.threshold_, scores.max())

    def _format_criterion(self) -> str:
        suffix = ", chosen by cross-validation" if self.cv_errors_ else ""
        return f"{self.score_name} (a cut of {self.threshold_:g}{suffix})"

    def build_tables(self) -> Tables:
        tables = super().build_tables() | {"cut": [{"cut": self.threshold_}]}
        if self.cv_errors_:
            counts = [int((np.array(self.scores_) >= cut).sum()) for cut in rankings.VIP_THRESHOLDS]
            tables["curve"] = build_records(
                cut=rankings.VIP_THRESHOLDS.tolist(), rmse=self.cv_errors_, features=counts
            )
        return tables
