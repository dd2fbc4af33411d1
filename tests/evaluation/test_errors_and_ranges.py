import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.errors import InputError
from raysearch.evaluation.calibration import PooledCalibration
from raysearch.evaluation.conformal import compute_residuals
from raysearch.evaluation.importance import predict_with_permuted_columns
from raysearch.evaluation.intervals import bootstrap_metric_interval, get_min_calibration_size
from raysearch.evaluation.metrics import METRICS
from raysearch.tasks.base import Predictions
from raysearch.tasks.regression import Regression, get_accuracy_class

Y_TRUE, Y_PRED = np.array([100.0, 200, 300, 400, 500]), np.array([110.0, 190, 330, 380, 500])


def test_metrics_match_a_worked_example():
    expected = {"mape": 6, "maer": 10, "mae": 14, "mse": 300, "rmse": 17.320508, "r2": 0.985}
    assert Regression().compute_metrics(
        Predictions(Y_TRUE, Y_PRED), 2, len(Y_TRUE)
    ) == pytest.approx(expected | {"adjusted_r2": 0.97})


@pytest.mark.parametrize(
    ("actual", "features", "undefined"),
    [
        (Y_TRUE - 100, 2, {"mape", "maer"}),
        (np.full(5, 0.1), 2, {"r2", "adjusted_r2"}),
        (Y_TRUE, 4, {"adjusted_r2"}),
    ],
)
def test_metrics_are_none_when_undefined(actual, features, undefined):
    metrics = Regression().compute_metrics(Predictions(actual, Y_PRED), features, len(actual))
    assert {name for name, value in metrics.items() if value is None} == undefined


def test_accuracy_classes_include_their_bounds():
    rates = [0, 100 * (110 / 100 - 1), 10.01, -20, 30, 30.01, None]
    assert [get_accuracy_class(rate) for rate in rates] == [10, 10, 20, 20, 30, None, None]


def test_min_calibration_size_grows_with_coverage():
    assert [get_min_calibration_size(coverage) for coverage in (0.5, 0.8, 0.9, 0.95, 0.99)] == [
        1,
        4,
        9,
        19,
        99,
    ]
    with pytest.raises(InputError, match=r"coverage .* not 90"):
        get_min_calibration_size(90)


@given(st.integers(0, 99), st.integers(20, 60), st.sampled_from([0.5, 0.8, 0.9]), st.booleans())
def test_pooled_calibration_has_nominal_leave_one_out_coverage(seed, rows, coverage, relative):
    actual, estimate = np.random.default_rng(seed).lognormal(size=(2, rows))
    covered = 0
    for row in range(rows):
        others = compute_residuals(np.delete(actual, row), np.delete(estimate, row), relative)
        calibration = PooledCalibration(np.abs(others), relative)
        (lower,), (upper,) = calibration.compute_complete_bounds(estimate[[row]], coverage)
        covered += lower <= actual[row] <= upper
    assert coverage <= covered / rows + 1e-9 <= coverage + 1 / rows


def test_metric_interval_has_approximately_nominal_coverage():
    rng, expected = np.random.default_rng(0), np.sqrt(2 / np.pi)
    intervals = [
        bootstrap_metric_interval(np.zeros(60), rng.normal(size=60), np.arange(60), METRICS["mae"])
        for _ in range(50)
    ]
    assert 0.78 <= np.mean([low <= expected <= high for low, high in intervals]) < 1


def test_metric_interval_is_unchanged_by_repeated_rows():
    errors, group_ids = np.random.default_rng(0).normal(size=30), np.tile(np.arange(30), 5)
    once = bootstrap_metric_interval(np.zeros(30), errors, np.arange(30), METRICS["mae"])
    assert bootstrap_metric_interval(
        np.zeros(150), errors[group_ids], group_ids, METRICS["mae"]
    ) == pytest.approx(once)


def test_permutation_affects_only_columns_that_the_model_reads():
    frame = pd.DataFrame({"read": np.arange(20.0), "ignored": pd.Categorical(list("ab") * 10)})
    train, test = np.arange(19), np.array([19])
    rows, (baseline, read, ignored) = predict_with_permuted_columns(
        lambda batch: batch["read"].to_numpy(), frame, train, test, 0
    )
    assert set(rows) == set(baseline) == set(ignored) == {19}
    assert (read < 19).all()
