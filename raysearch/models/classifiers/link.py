"""From a model's decision scores to class probabilities."""

import numpy as np

from raysearch.evaluation.probabilities import compute_softmax


def to_probabilities(scores: np.ndarray) -> np.ndarray:
    """`scores` are logits by row and class, or by row alone the log odds of class 1."""
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return compute_softmax(scores)


def expand_classes(
    values: np.ndarray, present: np.ndarray, class_count: int, fill_value: float
) -> np.ndarray:
    """Widen the last axis of `values`, from the classes `present` in training to all."""
    expanded = np.full((*values.shape[:-1], class_count), fill_value)
    expanded[..., present.astype(np.intp)] = values
    return expanded
