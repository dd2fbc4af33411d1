import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.evaluation.ensemble import fit_ensemble_weights
from raysearch.evaluation.metrics import METRICS


def generate_predictions(row_count, sigmas, seed=0):
    rng = np.random.default_rng(seed)
    y_true = rng.lognormal(5, 1, row_count)
    return y_true, y_true * rng.lognormal(0, np.array(sigmas)[:, None], (len(sigmas), row_count))


def test_ensemble_weights_favor_accurate_independent_models():
    y_true, predictions = generate_predictions(500, [0.1, 0.1, 1.0])
    ensemble = fit_ensemble_weights(y_true, predictions, np.arange(500), METRICS["mape"])
    assert ensemble.weights == pytest.approx([0.5, 0.5, 0], abs=0.1)
    errors = METRICS["mape"].compute_score(y_true, predictions)
    assert (
        METRICS["mape"].compute_score(y_true, ensemble.combine_predictions(predictions))
        < 0.8 * errors.min()
    )


@pytest.mark.parametrize(("metric", "sign"), [("mape", -1), ("mae", 0), ("rmse", 1)])
def test_ensemble_factor_reduces_the_metric(metric, sign):
    rng = np.random.default_rng(0)
    y_true, predictions = 100 * rng.lognormal(0, 0.4, 3000), np.full((2, 3000), 100.0)
    ensemble = fit_ensemble_weights(y_true, predictions, np.arange(3000), METRICS[metric])
    assert np.sign(round(ensemble.factor - 1, 6)) == sign
    corrected, uncorrected = METRICS[metric].compute_score(
        y_true, np.array([ensemble.combine_predictions(predictions), predictions[0]])
    )
    assert corrected <= uncorrected + 1e-9


@given(st.integers(0, 99), st.integers(4, 40), st.sampled_from(["mae", "rmse", "r2"]))
def test_ensemble_of_a_signed_target_is_bounded_by_its_members(seed, row_count, metric):
    y_true, predictions = generate_predictions(row_count, [0.1, 0.3, 0.5], seed)
    y_true, predictions = y_true - np.median(y_true), predictions - np.median(y_true)
    combined = fit_ensemble_weights(
        y_true, predictions, np.arange(row_count), METRICS[metric]
    ).combine_predictions(predictions)
    assert (predictions.min(axis=0) - 1e-9 <= combined).all()
    assert (combined <= predictions.max(axis=0) + 1e-9).all()


def test_ensemble_weights_shrink_towards_uniform_on_small_tables():
    def compute_best_model_weight(row_count):
        y_true, (shared,) = generate_predictions(row_count, [0.2])
        # Each model makes the same errors, a little larger than the one before.
        predictions = y_true * (shared / y_true) ** np.array([[1], [1.05], [1.1], [1.15]])
        return fit_ensemble_weights(
            y_true, predictions, np.arange(row_count), METRICS["mape"]
        ).weights[0]

    assert compute_best_model_weight(400) == 1
    assert 0.3 < compute_best_model_weight(30) < 0.7


def test_ensemble_of_mean_predictions_is_not_scaled_for_squared_error():
    y_true = 100 * np.random.default_rng(0).lognormal(0, 0.8, 3000)
    predictions = np.full((2, 3000), y_true.mean())
    ensemble = fit_ensemble_weights(y_true, predictions, np.arange(3000), METRICS["rmse"])
    assert ensemble.factor == pytest.approx(1)
