"""Feature screening on synthetic wide matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.models import get_builtin_model
from raysearch.models.base import Dataset
from raysearch.models.solvers.likelihood import NegativeLogPosterior
from raysearch.models.solvers.screening import PooledFeatures, select_features

COLUMN_COUNT = 140


def make_dataset(compute_target, row_count=150, seed=0, **options):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, COLUMN_COUNT))
    y = compute_target(x) + 0.05 * rng.normal(size=row_count)
    return Dataset(x, y / y.std(), np.arange(COLUMN_COUNT), **options)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, COLUMN_COUNT - 1), min_size=3, max_size=3, unique=True))
def test_selection_finds_linear_quadratic_and_interaction_effects(columns):
    a, b, c = columns
    dataset = make_dataset(lambda x: 2 * x[:, a] + x[:, b] ** 2 + x[:, a] * x[:, c])
    assert set(np.flatnonzero(select_features(dataset, 3))) == set(columns)


def test_selection_keeps_whole_features_and_tolerates_missing_and_constant_columns():
    x = make_dataset(lambda x: x[:, 0]).x
    labels = np.digitize(x[:, 7], [-0.5, 0.5]).astype(float)
    x[::9, 7], x[:, 0], x[:, 1] = np.nan, np.nan, 0.1
    dataset = Dataset(x, labels, np.arange(COLUMN_COUNT) // 2, class_count=4)
    assert np.flatnonzero(select_features(dataset, 1)).tolist() == [6, 7]


def test_selection_follows_the_sample_weights():
    is_heavy = np.arange(150) < 50
    dataset = make_dataset(
        lambda x: np.where(is_heavy, x[:, 3], x[:, 4]), sample_weight=np.where(is_heavy, 2.9, 0.05)
    )
    assert np.flatnonzero(select_features(dataset, 1)).tolist() == [3]


def test_pooled_likelihood_has_the_gradient_of_its_value():
    pool = PooledFeatures(make_dataset(lambda x: x[:, 5] + x[:, 9]), np.arange(40))
    objective = NegativeLogPosterior(pool.dataset, "matern52", 1.5, pool)
    vector = np.random.default_rng(0).normal(0, 0.5, objective.parameter_count)
    steps = 1e-5 * np.eye(len(vector))
    expected = [(objective(vector + s)[0] - objective(vector - s)[0]) / 2e-5 for s in steps]
    assert objective(vector)[1] == pytest.approx(expected, abs=1e-4)


def test_ard_learns_from_pooled_features():
    dataset = make_dataset(lambda x: x.sum(axis=1), row_count=300)
    model, test = get_builtin_model("lssvm-ard"), dataset.select_rows(np.arange(220, 300))
    state = model.fit(dataset.select_rows(np.arange(220)), model.get_default_params(140), 0)
    assert np.std(model.predict(state, test.x) - test.y_scaled) < 0.2


@pytest.mark.parametrize("is_constant", [False, True])
def test_xgboost_splits_only_screened_features(is_constant):
    dataset, model = make_dataset(lambda x: x[:, 100] + x[:, 120]), get_builtin_model("xgboost")
    dataset.y_scaled[:] *= not is_constant
    params = model.get_default_params(140) | {"n_estimators": 5, "screened_features": 2}
    state = model.fit(dataset, params, 0)
    is_split = state["children"][:, 0] != state["children"][:, 1]
    assert set(state["feature"][is_split]) == (set() if is_constant else {100, 120})
