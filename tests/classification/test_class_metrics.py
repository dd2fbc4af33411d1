"""Metrics, calibration and decision rules, on synthetic predictions."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from raysearch.evaluation.class_ensemble import fit_class_ensemble
from raysearch.evaluation.decisions import fit_decision_weights
from raysearch.evaluation.metrics import LOG_LOSS, METRICS
from raysearch.evaluation.probabilities import compute_softmax, fit_logit_scaling


def draw_calibrated_rows(row_count, offsets, seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(row_count, len(offsets))) + offsets
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), logits


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(2, 4), st.booleans(), st.integers(0, 1000))
def test_class_metrics_equal_scikit_learn(class_count, is_weighted, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.r_[np.arange(class_count), rng.integers(class_count, size=30)])
    probabilities = compute_softmax(rng.integers(3, size=(len(y), class_count)).astype(float))
    weights = rng.uniform(0.1, 3, len(y)) if is_weighted else None
    scores = probabilities[:, 1] if class_count == 2 else probabilities
    predicted, average = probabilities.argmax(axis=1), "binary" if class_count == 2 else "macro"
    references = {
        "log_loss": partial(metrics.log_loss, y, probabilities),
        "roc_auc": partial(metrics.roc_auc_score, y, scores, multi_class="ovr"),
        "average_precision": partial(metrics.average_precision_score, y, scores),
        "accuracy": partial(metrics.accuracy_score, y, predicted),
        "balanced_accuracy": partial(metrics.balanced_accuracy_score, y, predicted),
        "f1": partial(metrics.f1_score, y, predicted, average=average),
    }
    for name, reference in references.items():
        score = METRICS[name].compute_score(y.astype(float), probabilities, weights)
        assert score == pytest.approx(reference(sample_weight=weights)), name


@pytest.mark.parametrize("name", ["mape", "maer", "mae", "mse", "rmse", "r2"])
def test_regression_weights_equal_repeated_rows(name):
    rng = np.random.default_rng(0)
    y_true, y_pred = rng.uniform(1, 9, (2, 20))
    counts = rng.integers(1, 5, 20)
    expected = METRICS[name].compute_score(y_true.repeat(counts), y_pred.repeat(counts))
    assert METRICS[name].compute_score(y_true, y_pred, counts) == pytest.approx(expected)


@pytest.mark.parametrize("offsets", [[0, -2], [1, 0, -1]])
def test_calibration_undoes_overconfidence_and_bias(offsets):
    y, logits = draw_calibrated_rows(4000, offsets)
    distorted = 5 * logits + 3 * np.arange(len(offsets))
    scale, fitted_offsets = fit_logit_scaling(y, distorted)
    calibrated = compute_softmax(scale * distorted + fitted_offsets)
    assert np.abs(calibrated - compute_softmax(logits)).mean() < 0.015


def test_calibration_of_inverted_scores_gives_class_frequencies():
    y, logits = draw_calibrated_rows(500, [0, -1])
    scale, offsets = fit_logit_scaling(y, -logits)
    assert scale == 0
    assert compute_softmax(offsets)[1] == pytest.approx(y.mean())


def test_calibration_of_separable_rows_stays_uncertain():
    y = np.arange(40) % 2
    scale, offsets = fit_logit_scaling(y, np.eye(2)[y])
    assert 0.95 < compute_softmax(scale * np.eye(2) + offsets)[0, 0] < 0.9995


@pytest.mark.parametrize("name", ["f1", "balanced_accuracy"])
@pytest.mark.parametrize("offsets", [[0, -3], [2, 0, -1.5]])
def test_decision_rule_improves_new_imbalanced_rows(name, offsets):
    (y, logits), (y_new, new_logits) = (draw_calibrated_rows(3000, offsets, s) for s in (0, 1))
    rule = fit_decision_weights(y, compute_softmax(logits), METRICS[name])
    untuned, tuned = (
        METRICS[name].compute_score(y_new, compute_softmax(new_logits) * r) for r in (1, rule)
    )
    assert tuned > untuned + 0.015


def test_ensemble_ignores_a_noise_member():
    y, logits = draw_calibrated_rows(600, [0, 0, 0])
    noise = draw_calibrated_rows(600, [0, 0, 0], seed=1)[1]
    members = compute_softmax(np.array([9 * noise, logits / 4]))
    ensemble = fit_class_ensemble(y, members, np.arange(600), LOG_LOSS)
    best_loss = LOG_LOSS.compute_score(y, compute_softmax(logits))
    assert LOG_LOSS.compute_score(y, ensemble.combine_predictions(members)) < 1.01 * best_loss
