"""Calibration of class probabilities: a scale on their logarithms, and an offset per class."""

from typing import NamedTuple

import numpy as np

from raysearch.evaluation.metrics import Weights

MIN_LOG_ARGUMENT = 1e-100
# The pseudo-rows of other classes in each class's targets. They bound the scale on separable rows.
SMOOTHING_ROWS = 0.15
SCALE_PENALTY, OFFSET_PENALTY = 0.01, 0.05
MAX_ITERATIONS, MAX_STEP_HALVINGS, TOLERANCE = 30, 20, 1e-3
# The share of a uniform distribution that keeps the logarithm of a vote fraction of 0 finite.
VOTE_SMOOTHING = 0.01


class ProbabilityCalibration(NamedTuple):
    """Probabilities are softmax(Σ scale·log(a member's probabilities) + offsets).

    The predicted class maximises its probability times its entry in `decision_weights`.
    """

    scales: np.ndarray  # by member
    offsets: np.ndarray  # by class
    decision_weights: np.ndarray  # by class

    @property
    def threshold(self) -> float | None:
        """The probability above which class 1 is predicted, or None with more than two classes."""
        weights = self.decision_weights
        return float(weights[0] / weights.sum()) if len(weights) == 2 else None

    def combine_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """`probabilities` has shape (members, rows, classes)."""
        return compute_softmax(
            np.tensordot(self.scales, to_logits(probabilities), 1) + self.offsets
        )


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def to_logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, MIN_LOG_ARGUMENT))


def smooth_votes(fractions: np.ndarray) -> np.ndarray:
    return (1 - VOTE_SMOOTHING) * fractions + VOTE_SMOOTHING / fractions.shape[-1]


def compute_class_priors(y: np.ndarray, class_count: int, weights: Weights = None) -> np.ndarray:
    """Return each class's weighted share of `y`. An absent class counts as half a row."""
    totals = np.bincount(y.astype(np.intp), weights, class_count).astype(float)
    totals[totals == 0] = 0.5 * totals.sum() / len(y)
    return totals / totals.sum()


def fit_logit_scaling(
    y_true: np.ndarray, logits: np.ndarray, weights: Weights = None
) -> tuple[float, np.ndarray]:
    """Return the scale, 0 or more, and the offsets that minimise the log loss, by Newton's method.

    This is Platt scaling for any class count. A scale of 0 predicts the class frequencies.
    """
    labels, (row_count, class_count) = y_true.astype(np.intp), logits.shape
    weights = (
        np.ones(row_count) if weights is None else weights * weights.sum() / (weights @ weights)
    )
    log_priors = np.log(compute_class_priors(labels, class_count, weights))
    smoothing = SMOOTHING_ROWS / (np.bincount(labels)[labels] + 2 * SMOOTHING_ROWS)
    # Classes are the first axis, since NumPy reduces a short last axis slowly.
    targets = np.tile(smoothing / (class_count - 1), (class_count, 1))
    targets[labels, np.arange(row_count)] = 1 - smoothing
    means = weights @ logits / weights.sum()
    features = np.ascontiguousarray((logits - means).T)
    features -= features.mean(axis=0)
    spread = max(float(features.std()), 1e-9)
    features /= spread
    targets *= weights
    statistics = np.r_[np.vdot(targets, features), targets.sum(axis=1)]
    penalties = np.r_[SCALE_PENALTY, np.full(class_count, OFFSET_PENALTY)]
    prior_point = np.r_[0.0, log_priors]

    def compute_objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = point[0] * features + point[1:, None]
        maxima = scores.max(axis=0)
        odds = np.exp(scores - maxima)
        totals = odds.sum(axis=0)
        value = weights @ (np.log(totals) + maxima) - statistics @ point
        return value + penalties @ (point - prior_point) ** 2 / 2, odds / totals

    point = np.r_[1.0, log_priors]
    value, probabilities = compute_objective(point)
    for _ in range(MAX_ITERATIONS):
        weighted = probabilities * weights
        expected = (probabilities * features).sum(axis=0)
        deviations, totals = features - expected, weighted.sum(axis=1)
        gradient = np.r_[weights @ expected, totals] - statistics
        gradient += penalties * (point - prior_point)
        hessian = np.diag(np.r_[np.vdot(weighted, deviations**2), totals] + penalties)
        hessian[1:, 1:] -= weighted @ probabilities.T
        hessian[0, 1:] = hessian[1:, 0] = (weighted * deviations).sum(axis=1)
        step = np.linalg.solve(hessian, gradient)
        if not step @ gradient > TOLERANCE:
            break
        for _ in range(MAX_STEP_HALVINGS):
            new_value, probabilities = compute_objective(point - step)
            if new_value < value:
                break
            step /= 2
        point, value = point - step, new_value
    if point[0] <= 0 or spread <= 1e-9:
        return 0.0, log_priors
    scale = float(point[0] / spread)
    return scale, point[1:] - scale * means


def calibrate_probabilities(
    y_true: np.ndarray, probabilities: np.ndarray, weights: Weights = None
) -> np.ndarray:
    """Return out-of-fold `probabilities` after a calibration that is fitted to them."""
    logits = to_logits(probabilities)
    scale, offsets = fit_logit_scaling(y_true, logits, weights)
    return compute_softmax(scale * logits + offsets)
