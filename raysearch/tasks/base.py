"""`Task`: the interface to everything that depends on the kind of target."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from raysearch.algorithms.space import Dimension
from raysearch.data.required_columns import TaskName
from raysearch.data.steps import Step
from raysearch.data.training import TrainingTable
from raysearch.errors import InputError, format_names
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.metrics import Metric, Weights


class Predictions(NamedTuple):
    """Predictions and their targets. For classification, `y_pred` holds probabilities.

    `decision_scores` has the same shape, and its argmax is the predicted class.
    """

    y_true: np.ndarray
    y_pred: np.ndarray
    weights: Weights = None
    decision_scores: np.ndarray | None = None

    @classmethod
    def concatenate(cls, parts: Sequence["Predictions"]) -> "Predictions":
        columns: list[Any] = [
            None if arrays[0] is None else np.concatenate(arrays)
            for arrays in zip(*parts, strict=True)
        ]
        return cls(*columns)

    def get_scored_values(self, metric: Metric) -> np.ndarray:
        if metric.uses_decision and self.decision_scores is not None:
            return self.decision_scores
        return self.y_pred

    def compute_score(self, metric: Metric) -> float:
        with np.errstate(all="ignore"):
            values = self.get_scored_values(metric)
            return float(metric.compute_score(self.y_true, values, self.weights))


class Task(ABC):
    name: ClassVar[TaskName]
    metrics: ClassVar[Mapping[str, Metric]]
    metric_labels: ClassVar[Mapping[str, str]]  # for each key of `compute_metrics`
    # The target transformation's parameters, which every model accepts.
    param_defaults: ClassVar[dict[str, Any]] = {}
    param_space: ClassVar[dict[str, Dimension]] = {}
    # Whether a single model needs `fit_ensemble` too, and so its out-of-fold predictions.
    calibrates: ClassVar[bool] = False
    has_intervals: ClassVar[bool] = False  # whether predictions get `lower` and `upper`

    def check_metric(self, metric: Metric, target: str) -> None:
        if metric.name not in self.metrics:
            raise InputError(
                f"The metric {metric.name} is not for {self.name}, the task of {target!r}. "
                f"Use one of {format_names(self.metrics)}, or set --task."
            )

    def check_table(  # noqa: B027
        self, table: TrainingTable, steps: Sequence[Step], fold_count: int
    ) -> None:
        """Raise InputError if `table` does not suit `steps` or `fold_count` folds."""

    def get_forced_params(self, y_train: np.ndarray) -> dict[str, Any]:
        """Return the parameters that the training targets leave only one valid value for."""
        return {}

    def get_stage_metric(self, metric: Metric) -> Metric:
        """Return the metric that selects a stage. Racing needs it to be `metric.proxy`."""
        return metric.proxy

    @abstractmethod
    def select_default_metric(self, y: np.ndarray) -> Metric: ...

    @abstractmethod
    def score_candidate(self, predictions: Predictions, metric: Metric) -> float:
        """Return the score of a candidate's out-of-fold predictions."""

    @abstractmethod
    def fit_ensemble(
        self, predictions: Predictions, rows: np.ndarray, metric: Metric
    ) -> EnsembleWeights:
        """`predictions.y_pred` has a leading axis of members. `rows` is each prediction's row."""

    @abstractmethod
    def predict_baseline(
        self, table: TrainingTable, train: np.ndarray, metric: Metric
    ) -> np.ndarray:
        """Return the constant prediction that suits `metric`, from the rows `train`."""

    def compute_metrics(
        self, predictions: Predictions, feature_count: int, row_count: int
    ) -> dict[str, float | None]:
        """Return every metric, or None where it is undefined. `row_count` excludes repeats."""
        scores = {name: predictions.compute_score(m) for name, m in self.metrics.items()}
        return {name: score if math.isfinite(score) else None for name, score in scores.items()}

    def compute_baseline_metrics(
        self, predictions: Predictions, feature_count: int, row_count: int
    ) -> dict[str, float | None]:
        """Like `compute_metrics`, for the pooled results of `predict_baseline`."""
        return self.compute_metrics(predictions, feature_count, row_count)

    def grade_metrics(self, metrics: Mapping[str, float | None]) -> dict[str, Any]:
        """Return what the held-out record adds to the result of `compute_metrics`."""
        return {}
