"""The metrics of regression and classification."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raysearch.evaluation import class_scores

Weights = np.ndarray | None
ScoreFunction = Callable[[np.ndarray, np.ndarray, Weights], np.ndarray]


@dataclass(frozen=True)
class Metric:
    """A metric of `(y_true, y_pred, weights)`. Leading axes of `y_pred` are scored separately.

    For classification, `y_true` holds class indices and `y_pred` has a trailing class axis.
    `is_percentage` metrics divide by the target. `is_quadratic` ones are minimised by the mean,
    and the others by about the median. The loss grows as the errors to the power `error_degree`.
    """

    name: str
    label: str
    score_function: ScoreFunction
    is_percentage: bool = False
    is_quadratic: bool = False
    error_degree: int = 1
    greater_is_better: bool = False
    uses_decision: bool = False  # whether it scores the predicted class, the argmax of `y_pred`

    @property
    def change_label(self) -> str:
        """The label of a deterioration in this metric."""
        return f"{'Fall' if self.greater_is_better else 'Rise'} in {self.label}"

    @property
    def proxy(self) -> "Metric":
        """A metric that ranks models in the same order, and is defined on any subset of rows."""
        return self

    @property
    def test_metric(self) -> "Metric":
        """The metric on which paired tests compare models."""
        return METRICS["mse"] if self.is_quadratic else self

    def from_proxy_score(self, score: float, y_true: np.ndarray, weights: Weights = None) -> float:
        """Convert the loss of `proxy` to a score of this metric."""
        return 1 - score if self.greater_is_better else score

    def to_loss(self, score: float) -> float:
        """Convert a score so that lower is better and zero is perfect."""
        return 1 - score if self.greater_is_better else score

    def compute_score(
        self, y_true: np.ndarray, y_pred: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        return self.score_function(y_true, y_pred, weights)

    def compute_loss(
        self, y_true: np.ndarray, y_pred: np.ndarray, weights: Weights = None
    ) -> np.ndarray:
        score = self.score_function(y_true, y_pred, weights)
        return 1 - score if self.greater_is_better else score


class _RSquared(Metric):
    @property
    def proxy(self) -> Metric:
        return METRICS["mse"]

    def from_proxy_score(self, score: float, y_true: np.ndarray, weights: Weights = None) -> float:
        return float(1 - score / _compute_variance(y_true, weights))


def select_weights(weights: Weights, indices: np.ndarray | slice) -> Weights:
    return None if weights is None else weights[indices]


def compute_median(values: np.ndarray, weights: Weights) -> float:
    if weights is None:
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _compute_mean(values: np.ndarray, weights: Weights) -> np.ndarray:
    if weights is not None:
        return values @ weights / weights.sum()
    return values.sum(axis=-1) / values.shape[-1]  # twice as fast as mean() on a few rows


def _compute_variance(y_true: np.ndarray, weights: Weights) -> np.ndarray:
    if weights is None:
        return y_true.var(axis=-1)
    return _compute_mse(y_true, _compute_mean(y_true, weights), weights)


def _compute_mape(y_true: np.ndarray, y_pred: np.ndarray, weights: Weights) -> np.ndarray:
    return 100 * _compute_mean(np.abs((y_pred - y_true) / y_true), weights)


def _compute_maer(y_true: np.ndarray, y_pred: np.ndarray, weights: Weights) -> np.ndarray:
    return 100 * np.abs((y_pred - y_true) / y_true).max(axis=-1)


def _compute_mae(y_true: np.ndarray, y_pred: np.ndarray, weights: Weights) -> np.ndarray:
    return _compute_mean(np.abs(y_pred - y_true), weights)


def _compute_mse(y_true: np.ndarray, y_pred: np.ndarray, weights: Weights) -> np.ndarray:
    return _compute_mean((y_pred - y_true) ** 2, weights)


def _compute_rmse(y_true: np.ndarray, y_pred: np.ndarray, weights: Weights) -> np.ndarray:
    return np.sqrt(_compute_mse(y_true, y_pred, weights))


def _compute_r2(y_true: np.ndarray, y_pred: np.ndarray, weights: Weights) -> np.ndarray:
    return 1 - _compute_mse(y_true, y_pred, weights) / _compute_variance(y_true, weights)


@dataclass(frozen=True)
class _ClassScore:
    """Adapts a function of `class_scores` to stacked predictions and optional weights."""

    function: Callable[[np.ndarray, np.ndarray, np.ndarray], float]

    def __call__(self, y_true: np.ndarray, y_pred: np.ndarray, weights: Weights) -> np.ndarray:
        y_true = y_true.astype(np.intp)
        weights = np.ones(len(y_true)) if weights is None else weights
        stacked = y_pred.reshape(-1, *y_pred.shape[-2:])
        scores = np.array([self.function(y_true, matrix, weights) for matrix in stacked])
        scores[np.isnan(stacked).any(axis=(1, 2))] = np.nan  # argmax and ranks would hide it
        return scores.reshape(y_pred.shape[:-2])[()]


def _make_class_metric(
    name: str, label: str, function: Callable[..., float], uses_decision: bool
) -> Metric:
    return Metric(
        name, label, _ClassScore(function), greater_is_better=True, uses_decision=uses_decision
    )


REGRESSION_METRICS = {
    metric.name: metric
    for metric in (
        Metric("mape", "MAPE %", _compute_mape, is_percentage=True),
        Metric("maer", "MAER % (worst row)", _compute_maer, is_percentage=True),
        Metric("mae", "MAE", _compute_mae),
        Metric("mse", "MSE", _compute_mse, is_quadratic=True, error_degree=2),
        Metric("rmse", "RMSE", _compute_rmse, is_quadratic=True),
        _RSquared(
            "r2", "R²", _compute_r2, is_quadratic=True, error_degree=2, greater_is_better=True
        ),
    )
}
LOG_LOSS = Metric("log_loss", "Log loss", _ClassScore(class_scores.compute_log_loss))
CLASSIFICATION_METRICS = {"log_loss": LOG_LOSS} | {
    name: _make_class_metric(name, label, function, uses_decision)
    for name, label, function, uses_decision in (
        ("roc_auc", "ROC AUC", class_scores.compute_roc_auc, False),
        ("average_precision", "Average precision", class_scores.compute_average_precision, False),
        ("accuracy", "Accuracy", class_scores.compute_accuracy, True),
        ("balanced_accuracy", "Balanced accuracy", class_scores.compute_balanced_accuracy, True),
        ("f1", "F1", class_scores.compute_f1, True),
    )
}
METRICS = REGRESSION_METRICS | CLASSIFICATION_METRICS
