"""`lssvm-robust` and `extra-trees`, on synthetic matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.models import get_builtin_model
from raysearch.models.base import Dataset
from raysearch.models.pipeline import get_model_params
from raysearch.models.robust import RobustLSSVM
from raysearch.models.solvers.additive import AdditivePosterior, CurveBasis


def fit_and_predict(name, x, y, x_test, **params):
    model, dataset = get_builtin_model(name), Dataset(x, y, np.arange(x.shape[1]))
    params = get_model_params(model.get_default_params(x.shape[1])) | params
    return model.predict(model.fit(dataset, params, 0), x_test)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 99))
def test_additive_posterior_has_the_gradient_of_its_value(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(20, 2)), np.eye(2)[rng.integers(2, size=20)]])
    dataset = Dataset(x, rng.normal(size=20), np.array([0, 1, 2, 2]))
    posterior = AdditivePosterior(dataset, "matern32", 1.0, CurveBasis.fit(x))
    vector = rng.normal(0, 0.5, posterior.parameter_count)
    steps = 1e-5 * np.eye(len(vector))
    expected = [(posterior(vector + s)[0] - posterior(vector - s)[0]) / 2e-5 for s in steps]
    assert posterior(vector)[1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("likelihood_rows", [400, 50])
def test_robust_lssvm_resists_outlying_targets(likelihood_rows, monkeypatch):
    monkeypatch.setattr(RobustLSSVM, "max_likelihood_rows", likelihood_rows)
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, (180, 3))
    expected = np.sin(2 * x[:, 0]) + 0.5 * x[:, 1]
    y = expected[:80] + 0.05 * rng.normal(size=80)
    y[::16] += 4
    robust_error, ard_error = (
        np.abs(fit_and_predict(name, x[:80], y, x[80:]) - expected[80:]).mean()
        for name in ("lssvm-robust", "lssvm-ard")
    )
    assert robust_error < 0.5 * ard_error


def test_robust_lssvm_fits_binary_columns_without_curves():
    x = np.random.default_rng(0).integers(2, size=(30, 2)).astype(float)
    y = x[:, 0] - x[:, 1]
    assert fit_and_predict("lssvm-robust", x, y, x) == pytest.approx(y, abs=0.02)


def test_extra_trees_extrapolate_only_with_linear():
    x = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    x_test = np.array([[3.0, 0.0]])
    assert fit_and_predict("extra-trees", x, x[:, 0], x_test) == pytest.approx(3, abs=0.05)
    assert fit_and_predict("extra-trees", x, x[:, 0], x_test, linear=False) < 1
