"""Regression: its default metric, its valid targets, its baseline and its reported errors."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from raysearch.algorithms.space import Choice
from raysearch.data.training import TrainingTable
from raysearch.errors import InputError
from raysearch.evaluation.ensemble import EnsembleWeights, fit_ensemble_weights
from raysearch.evaluation.metrics import (
    REGRESSION_METRICS,
    Metric,
    Weights,
    compute_median,
    select_weights,
)
from raysearch.tasks.base import Predictions, Task

ACCURACY_CLASSES = (10, 20, 30)
CLASS_COVERAGE = 0.8  # the fraction of held-out rows for which the headline class holds
# The labels of the reported errors: every metric, and one that depends on the feature count.
METRIC_LABELS = {name: m.label for name, m in REGRESSION_METRICS.items()} | {
    "adjusted_r2": "Adjusted R²"
}


class TargetRequirement(NamedTuple):
    is_valid: Callable[[np.ndarray], np.ndarray]  # elementwise, on the target values
    reason: str
    remedy: str


def get_metric_requirements(metric: Metric) -> list[TargetRequirement]:
    if not metric.is_percentage:
        return []
    reason = f"{metric.name} divides by the target"
    return [TargetRequirement(lambda y: y != 0, reason, "Use --metric rmse or mae.")]


def get_space_requirements(specs: Mapping[str, Any]) -> list[TargetRequirement]:
    """Return what a search space requires of the target, if it fixes `log_target` to true."""
    if specs.get("log_target") not in (True, [True]):
        return []
    reason = "log_target needs a target of 0 or more"
    return [TargetRequirement(lambda y: y >= 0, reason, "Set it to false.")]


def check_target(
    name: str, y: np.ndarray, row_numbers: np.ndarray, requirements: Iterable[TargetRequirement]
) -> None:
    """Raise InputError for the first requirement that `y` violates, naming the first such row."""
    for requirement in requirements:
        is_valid = requirement.is_valid(y)
        if not is_valid.all():
            index = is_valid.argmin()
            raise InputError(
                f"{requirement.reason}, but {name!r} is {y[index]:g} in row {row_numbers[index]}. "
                f"{requirement.remedy}"
            )


def get_forced_params(y_train: np.ndarray) -> dict[str, Any]:
    """Return the parameters that the training targets leave only one valid value for."""
    return {"log_target": False} if y_train.min() < 0 else {}


def compute_baseline_prediction(
    y_train: np.ndarray, metric: Metric, weights: Weights = None
) -> float:
    """Return the constant that suits `metric`: the mean or the median of `y_train`."""
    if metric.is_quadratic:
        return float(np.average(y_train, weights=weights))
    return compute_median(y_train, weights)


def get_accuracy_class(percent: float | None) -> int | None:
    """Return the smallest of `ACCURACY_CLASSES` that is at least the percentage error."""
    if percent is None:
        return None
    return next((bound for bound in ACCURACY_CLASSES if abs(percent) <= bound + 1e-9), None)


def compute_error_bound(y_true: np.ndarray, y_pred: np.ndarray) -> float | None:
    """Return the smallest percentage error that `CLASS_COVERAGE` of the rows do not exceed."""
    if not y_true.all():
        return None
    errors = 100 * np.abs(y_pred / y_true - 1)
    return float(np.quantile(errors, CLASS_COVERAGE, method="inverted_cdf"))


def compute_bias_percent(y_true: np.ndarray, y_pred: np.ndarray) -> float | None:
    """Return the percentage by which the total of `y_pred` exceeds that of `y_true`."""
    if y_true.min() < 0 or not y_true.any():
        return None
    return float(100 * (y_pred.sum() / y_true.sum() - 1))


class Regression(Task):
    name = "regression"
    metrics = REGRESSION_METRICS
    metric_labels = METRIC_LABELS
    param_defaults: ClassVar = {"log_target": False}
    param_space: ClassVar = {"log_target": Choice((False, True))}
    has_intervals = True

    def get_forced_params(self, y_train: np.ndarray) -> dict[str, Any]:
        return get_forced_params(y_train)

    def select_default_metric(self, y: np.ndarray) -> Metric:
        return self.metrics["mape" if y.min() > 0 else "rmse"]

    def score_candidate(self, predictions: Predictions, metric: Metric) -> float:
        y_true, y_pred, weights, _ = predictions
        loss = float(metric.proxy.compute_loss(y_true, y_pred, weights))
        return metric.from_proxy_score(loss, y_true, weights)

    def fit_ensemble(
        self, predictions: Predictions, rows: np.ndarray, metric: Metric
    ) -> EnsembleWeights:
        y_true, y_pred, weights, _ = predictions
        return fit_ensemble_weights(y_true, y_pred, rows, metric, weights)

    def predict_baseline(
        self, table: TrainingTable, train: np.ndarray, metric: Metric
    ) -> np.ndarray:
        y, weights = table.frame[table.target].to_numpy(), table.sample_weight
        return np.array(
            compute_baseline_prediction(y[train], metric, select_weights(weights, train))
        )

    def compute_metrics(
        self, predictions: Predictions, feature_count: int, row_count: int
    ) -> dict[str, float | None]:
        scores = super().compute_metrics(predictions, feature_count, row_count)
        if predictions.y_true.min() == predictions.y_true.max():
            scores["r2"] = None
        scores["adjusted_r2"] = None
        if scores["r2"] is not None and (degrees_of_freedom := row_count - feature_count - 1) > 0:
            scores["adjusted_r2"] = 1 - (1 - scores["r2"]) * (row_count - 1) / degrees_of_freedom
        return scores

    def grade_metrics(self, metrics: Mapping[str, float | None]) -> dict[str, Any]:
        return {"accuracy_class": get_accuracy_class(metrics["mape"])}
