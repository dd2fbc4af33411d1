"""A calibrated ensemble of classifiers, fitted to their out-of-fold probabilities."""

import numpy as np

from raysearch.data.stratification import sample_stratified
from raysearch.evaluation.decisions import fit_decision_weights
from raysearch.evaluation.ensemble import MIN_WEIGHT, EnsembleWeights, run_bagged_selection
from raysearch.evaluation.metrics import LOG_LOSS, Metric, Weights, select_weights
from raysearch.evaluation.probabilities import (
    ProbabilityCalibration,
    compute_class_priors,
    compute_softmax,
    fit_logit_scaling,
    to_logits,
)

MAX_SELECTION_CELLS, MIN_SELECTION_ROWS = 8000, 1000
# Greedy selection overfits a short table. So this fraction of the weight follows each member's own
# loss instead, and falls by a factor of e for every LOSS_SCALE / √rows of relative excess.
PRIOR_FRACTION, LOSS_SCALE = 0.4, 2.0
# About the deviance that the best of a search's candidates explains in labels that are noise.
CHANCE_DEVIANCE = 4.0


def fit_class_ensemble(
    y_true: np.ndarray,
    probabilities: np.ndarray,
    rows: np.ndarray,
    metric: Metric,
    weights: Weights = None,
) -> EnsembleWeights:
    """Calibrate each member, average the logits, calibrate again, and tune the decision rule.

    `probabilities` has shape (members, predictions, classes), and `rows` each prediction's row.
    Members are weighted by log loss under any `metric`, since it is the least noisy.
    """
    logits = to_logits(probabilities)
    shares, scales = np.ones(1), np.ones(1)
    if len(logits) > 1:
        fits = [fit_logit_scaling(y_true, member, weights) for member in logits]
        scales, offsets = map(np.array, zip(*fits, strict=True))
        max_rows = max(MAX_SELECTION_CELLS // logits.shape[2], MIN_SELECTION_ROWS)
        sample = sample_stratified(y_true, max_rows, seed=0)
        calibrated = scales[:, None, None] * logits[:, sample] + offsets[:, None]
        shares = _select_members(
            y_true[sample], calibrated, rows[sample], select_weights(weights, sample)
        )
    scale, offsets = _fit_shrunken_scaling(
        y_true, np.tensordot(shares * scales, logits, 1), rows, weights
    )
    calibration = ProbabilityCalibration(scale * shares * scales, offsets, np.ones(len(offsets)))
    combined = calibration.combine_probabilities(probabilities)
    decision_weights = fit_decision_weights(y_true, combined, metric, weights)
    return EnsembleWeights(
        shares, geometric=True, calibration=calibration._replace(decision_weights=decision_weights)
    )


def _fit_shrunken_scaling(
    y_true: np.ndarray, logits: np.ndarray, rows: np.ndarray, weights: Weights
) -> tuple[float, np.ndarray]:
    """Calibrate, then shrink to the class frequencies by the share of the gain due to chance."""
    scale, offsets = fit_logit_scaling(y_true, logits, weights)
    priors = compute_class_priors(y_true, len(offsets), weights)
    predictions = [np.broadcast_to(priors, logits.shape), compute_softmax(scale * logits + offsets)]
    baseline_loss, loss = LOG_LOSS.compute_loss(y_true, np.array(predictions), weights)
    deviance = 2 * len(np.unique(rows)) * (baseline_loss - loss)
    factor = 1 - (CHANCE_DEVIANCE / max(deviance, CHANCE_DEVIANCE)) ** 2
    return factor * scale, factor * offsets + (1 - factor) * np.log(priors)


def _select_members(
    y_true: np.ndarray, logits: np.ndarray, rows: np.ndarray, weights: Weights
) -> np.ndarray:
    labels, class_count = y_true.astype(np.intp), logits.shape[2]
    # Each other class's logit relative to the true one, with shape (members, classes - 1, rows).
    relative = logits - logits[:, np.arange(len(labels)), labels, None]
    others = (labels + np.arange(1, class_count)[:, None]) % class_count
    margins = np.minimum(relative[:, np.arange(len(labels)), others], 50).astype(np.float32)

    def compute_losses(sample: np.ndarray, averages: np.ndarray) -> np.ndarray:
        losses = np.log1p(np.exp(averages).sum(axis=1))
        return losses.sum(axis=1) if weights is None else losses @ weights[sample]

    losses = compute_losses(np.arange(len(labels)), margins).astype(float) + 1e-9
    priors = np.exp((1 - losses / losses.min()) * np.sqrt(len(np.unique(rows))) / LOSS_SCALE)
    shares = (1 - PRIOR_FRACTION) * run_bagged_selection(margins, rows, compute_losses)
    shares += PRIOR_FRACTION * priors / priors.sum()
    shares[shares < min(MIN_WEIGHT, shares.max())] = 0
    return shares / shares.sum()
