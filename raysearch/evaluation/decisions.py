"""The rule that turns probabilities into a class, tuned on out-of-fold predictions."""

import numpy as np

from raysearch.evaluation.metrics import Metric, Weights
from raysearch.evaluation.probabilities import compute_class_priors

# Offsets from the theoretical threshold, in log odds.
THRESHOLD_SHIFTS = np.linspace(-3, 3, 49)
# With more than two classes, each probability is divided by its class's frequency to this power.
PRIOR_EXPONENTS = np.linspace(0, 1.25, 6)
F1_THRESHOLDS = np.geomspace(0.002, 0.5, 40)


def fit_decision_weights(
    y_true: np.ndarray, probabilities: np.ndarray, metric: Metric, weights: Weights = None
) -> np.ndarray:
    """Return the factor on each class's probability whose argmax scores best on `metric`.

    The best threshold of a sample is noisy. So the rule that is optimal for calibrated
    probabilities is kept, unless another gains more than its standard error.
    """
    class_count = probabilities.shape[1]
    if not metric.uses_decision:
        return np.full(class_count, 1 / class_count)
    priors = compute_class_priors(y_true, class_count, weights)

    def compute_scores(rules: np.ndarray) -> np.ndarray:
        return np.array([metric.compute_score(y_true, probabilities * r, weights) for r in rules])

    default = 1 / priors if metric.name == "balanced_accuracy" else np.ones(class_count)
    if class_count > 2:
        rules = priors ** -PRIOR_EXPONENTS[:, None]
    else:
        if metric.name == "f1":  # Lipton et al. (2014): the threshold is half the best F1
            best_f1 = compute_scores(np.column_stack([F1_THRESHOLDS, 1 - F1_THRESHOLDS])).max()
            threshold = max(best_f1 / 2, F1_THRESHOLDS[0])
            default = np.array([threshold, 1 - threshold])
        rules = default * np.exp(np.outer(THRESHOLD_SHIFTS, [1, 0]))
    scores = compute_scores(rules)
    best = rules[scores.argmax()]
    gain = scores.max() - metric.compute_score(y_true, probabilities * default, weights)
    is_changed = (probabilities * best).argmax(axis=1) != (probabilities * default).argmax(axis=1)
    # Each changed row moves the score up or down by about its share of the metric.
    shares = np.ones(len(y_true)) if weights is None else weights
    shares = shares / shares.sum()
    if metric.name != "accuracy":
        shares = shares / (class_count * priors[y_true.astype(np.intp)])
    rule = best if gain > np.linalg.norm(shares[is_changed]) > 0 else default
    return rule / rule.sum()
