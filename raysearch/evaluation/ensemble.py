"""Ensemble weights fitted to out-of-fold predictions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from raysearch.evaluation.metrics import METRICS, Metric, Weights, compute_median, select_weights
from raysearch.evaluation.probabilities import ProbabilityCalibration

BOOTSTRAP_COUNT, SELECTION_STEPS = 40, 8
# With fewer rows the model ranking is noisy, so each bootstrap sample uses a subset of models.
MIN_ROWS_FOR_ALL_MODELS = 200
MIN_WEIGHT = 0.03
MAX_ROWS = 3000


class EnsembleWeights(NamedTuple):
    weights: np.ndarray
    geometric: bool
    factor: float = 1.0
    calibration: ProbabilityCalibration | None = None  # combines the members of a classifier

    def select_members(self, indices: list[int]) -> "EnsembleWeights":
        calibration = self.calibration
        if calibration is not None:
            calibration = calibration._replace(scales=calibration.scales[indices])
        return self._replace(weights=self.weights[indices], calibration=calibration)

    def compute_decision_scores(self, combined: np.ndarray) -> np.ndarray | None:
        """Return the scores whose argmax is the predicted class, or None for regression."""
        return None if self.calibration is None else combined * self.calibration.decision_weights

    def predict_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the predicted class index for each row of a classifier's combined output."""
        scores = self.compute_decision_scores(probabilities)
        return (probabilities if scores is None else scores).argmax(axis=-1)

    def combine_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """Return the weighted mean of `predictions`, which has one row per member."""
        if self.calibration is not None:
            return self.calibration.combine_probabilities(predictions)
        if len(self.weights) == 1:
            return self.factor * predictions[0]
        if self.geometric:
            return self.factor * np.exp(self.weights @ np.log(predictions))
        return self.weights @ predictions


def fit_ensemble_weights(
    y_true: np.ndarray,
    predictions: np.ndarray,
    rows: np.ndarray,
    metric: Metric,
    weights: Weights = None,
) -> EnsembleWeights:
    """Weight regressors. `rows` is the row of each prediction, since folds may be repeated."""
    y_true, predictions, rows = y_true[:MAX_ROWS], predictions[:, :MAX_ROWS], rows[:MAX_ROWS]
    geometric = bool(y_true.min() > 0 and predictions.min() > 0)
    values = np.log(predictions) if geometric else predictions
    # A few gross overestimates of tiny costs would decide MAPE, but not a log ratio.
    uses_log_ratio = geometric and metric is METRICS["mape"]
    loss = (METRICS["mae"] if uses_log_ratio else metric.proxy).compute_loss
    loss_target = np.log(y_true) if uses_log_ratio else y_true

    def compute_losses(sample: np.ndarray, averages: np.ndarray) -> np.ndarray:
        y_pred = np.exp(averages) if geometric and not uses_log_ratio else averages
        return loss(loss_target[sample], y_pred, select_weights(weights, sample))

    ensemble = EnsembleWeights(run_bagged_selection(values, rows, compute_losses), geometric)
    if not geometric:
        return ensemble
    y_pred = ensemble.combine_predictions(predictions)
    weights = select_weights(weights, slice(MAX_ROWS))
    return ensemble._replace(factor=_compute_bias_factor(y_true, y_pred, metric, weights))


def run_bagged_selection(
    values: np.ndarray,
    rows: np.ndarray,
    compute_losses: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return each model's share of greedy selections with replacement, over bootstrap samples.

    With few rows the samples disagree, which shrinks the shares towards uniform. The first axis
    of `values` is the model and the last the prediction. `compute_losses` takes the sampled
    indices and each model's candidate average.
    """
    unique_rows, row_codes = np.unique(rows, return_inverse=True)
    rng = np.random.default_rng(0)
    selection_counts = np.zeros(len(values))
    candidate_count = max(
        2, math.ceil(len(values) * max(0.5, len(unique_rows) / MIN_ROWS_FOR_ALL_MODELS))
    )
    for _ in range(BOOTSTRAP_COUNT):
        counts = rng.multinomial(len(unique_rows), np.full(len(unique_rows), 1 / len(unique_rows)))
        sample = np.repeat(np.arange(len(rows)), counts[row_codes])
        models = np.sort(rng.permutation(len(values))[:candidate_count])
        candidates = values[models].take(sample, axis=-1)
        total = np.zeros_like(candidates[0])
        for step in range(1, SELECTION_STEPS + 1):
            best = compute_losses(sample, (total + candidates) / step).argmin()
            total += candidates[best]
            selection_counts[models[best]] += 1
    selection_counts[
        selection_counts < min(MIN_WEIGHT * selection_counts.sum(), selection_counts.max())
    ] = 0
    return selection_counts / selection_counts.sum()


def _compute_bias_factor(
    y_true: np.ndarray, y_pred: np.ndarray, metric: Metric, weights: Weights
) -> float:
    """Return the factor that aims positive predictions at `metric`."""
    if metric.is_percentage:  # it penalises overestimates more; this suits log-normal errors
        sigma = compute_median(np.abs(np.log(y_true / y_pred)), weights) / 0.6745
        return float(np.exp(-(min(sigma, 1.0) ** 2)))
    if metric.is_quadratic:  # members predict the median if fitted on logarithms, else the mean
        return float(np.average(y_true, weights=weights) / np.average(y_pred, weights=weights))
    return 1.0
