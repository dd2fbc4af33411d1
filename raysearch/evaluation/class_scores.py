"""Classification scores, with scikit-learn's definitions and without its overhead per call.

`y_true` holds class indices, `probabilities` has shape (rows, classes), and `weights` is per row.
With two classes, class 1 is the positive one. With more, the classes' scores are averaged.
"""

from collections.abc import Callable

import numpy as np

MIN_PROBABILITY = float(np.finfo(float).eps)
BinaryScore = Callable[[np.ndarray, np.ndarray], float]


def compute_log_loss(y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    likelihoods = probabilities[np.arange(len(y_true)), y_true]
    return -weights @ np.log(likelihoods.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)) / weights.sum()


def compute_confusion_matrix(
    y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the total weight by true class (rows) and most probable class (columns)."""
    class_count = probabilities.shape[1]
    cells = y_true * class_count + probabilities.argmax(axis=1)
    return np.bincount(cells, weights, class_count**2).reshape(class_count, class_count)


def compute_accuracy(y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    return weights[probabilities.argmax(axis=1) == y_true].sum() / weights.sum()


def compute_balanced_accuracy(
    y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> float:
    matrix = compute_confusion_matrix(y_true, probabilities, weights)
    totals = matrix.sum(axis=1)
    return (matrix.diagonal()[totals > 0] / totals[totals > 0]).mean()


def compute_f1(y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    matrix = compute_confusion_matrix(y_true, probabilities, weights)
    totals = matrix.sum(axis=0) + matrix.sum(axis=1)
    scores = 2 * matrix.diagonal() / np.where(totals > 0, totals, 1)
    return scores[1] if len(scores) == 2 else scores[totals > 0].mean()


def compute_roc_auc(y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    def compute_area(positives: np.ndarray, negatives: np.ndarray) -> float:
        return negatives @ (positives.cumsum() - positives / 2) / positives.sum() / negatives.sum()

    return _average_over_classes(compute_area, y_true, probabilities, weights)


def compute_average_precision(
    y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> float:
    def compute_area(positives: np.ndarray, negatives: np.ndarray) -> float:
        return positives @ (positives.cumsum() / (positives + negatives).cumsum()) / positives.sum()

    return _average_over_classes(compute_area, y_true, probabilities, weights)


def sum_weights_by_threshold(
    is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct `scores`, descending, and the positive and negative weight at each."""
    negated, ranks = np.unique(-scores, return_inverse=True)
    positives, negatives = (np.bincount(ranks, weights * m) for m in (is_positive, ~is_positive))
    return -negated, positives, negatives


def _average_over_classes(
    compute_area: BinaryScore, y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> float:
    """Score each class in `y_true` against the rest. The result is NaN if it has only one."""
    classes = np.unique(y_true)
    if len(classes) < 2:
        return np.nan
    areas = [
        compute_area(*sum_weights_by_threshold(y_true == k, probabilities[:, k], weights)[1:])
        for k in (classes if probabilities.shape[1] > 2 else [1])
    ]
    return float(np.mean(areas))
