"""Leaf-wise boosting, label codes and native prediction, on synthetic data."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from raysearch.data.encoding import Encoder
from raysearch.models import get_builtin_model
from raysearch.models.base import Dataset, Fold, Folds
from raysearch.models.resources import Resources, use_resources
from raysearch.models.solvers import booster
from raysearch.models.solvers.bins import compute_tail_edges
from raysearch.models.solvers.native_trees import build_booster
from raysearch.models.trees import MIN_NATIVE_ROWS, Tree, pack_trees, predict_trees

MODEL = get_builtin_model("xgboost")
PARAMS = MODEL.get_default_params(3) | {"max_leaves": 8, "n_estimators": 12}


def make_dataset(class_count=0, row_count=600, missing_fraction=0.1):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 3)).round(1)
    y = x[:, 0] + x[:, 1] ** 2 + rng.normal(size=row_count)
    if class_count:
        y = np.digitize(y, [0, 1, 2][: class_count - 1]).astype(float)
    x[rng.random(x.shape) < missing_fraction] = np.nan
    return Dataset(x, y, np.arange(3), class_count=class_count)


def make_single_fold(dataset):
    rows = np.arange(len(dataset.x))
    return Folds([Fold(dataset, rows[:400], rows[400:])], rows)


@pytest.mark.parametrize("class_count", [0, 2, 4])
def test_arrays_and_rebuilt_booster_predict_as_the_original(class_count):
    dataset, objective = make_dataset(class_count), booster.get_objective(class_count)
    params = {"objective": objective, "nthread": 1, "num_class": class_count * (class_count > 2)}
    original = xgboost.train(params, xgboost.DMatrix(dataset.x, dataset.y_scaled), 4)
    state = booster.export_tree_arrays(original, class_count)
    for x in (dataset.x, np.resize(dataset.x, (MIN_NATIVE_ROWS, 3))):
        expected = original.inplace_predict(x, predict_type="margin")
        np.testing.assert_allclose(predict_trees(state, x), expected, atol=1e-5)
    rebuilt = build_booster(state, 3, objective).inplace_predict(dataset.x)
    np.testing.assert_allclose(rebuilt, original.inplace_predict(dataset.x), atol=1e-5)


def test_long_input_to_vector_leaves_equals_scikit_learn_including_at_thresholds():
    dataset = make_dataset(4, missing_fraction=0)
    estimator = DecisionTreeClassifier(max_depth=7, random_state=0).fit(dataset.x, dataset.y_scaled)
    tree = estimator.tree_
    links = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
    state = pack_trees([Tree(*links, tree.value[:, 0])])
    x = np.random.default_rng(0).choice(tree.threshold, (MIN_NATIVE_ROWS, 3))
    np.testing.assert_allclose(predict_trees(state, x), estimator.predict_proba(x), atol=1e-6)


@pytest.mark.parametrize("class_count", [0, 2, 4])
def test_early_stopping_omits_stages_and_each_stage_equals_a_fit(class_count):
    dataset, params = make_dataset(class_count), PARAMS | {"n_estimators": 300}
    folds = make_single_fold(dataset)
    (staged,) = MODEL.cross_val_predict_stages(folds, params, 0)
    assert len(staged) < len(MODEL.get_stages(params))
    stage = params | MODEL.get_stages(params)[1]
    for source in (folds, make_single_fold(dataset)):  # the trial's booster, then a new fit
        predictions = MODEL.predict(MODEL.fit_first_fold(source, stage, 0), dataset.x[400:])
        np.testing.assert_allclose(predictions, staged[1], atol=1e-5)


@pytest.mark.parametrize("max_leaves", [None, 8])
@pytest.mark.parametrize("class_count", [0, 2])
def test_weights_move_the_prediction_to_the_weighted_mean(class_count, max_leaves):
    y = np.tile([0.0, 1.0], 100)
    dataset = Dataset(
        np.zeros((200, 1)), y, np.arange(1), sample_weight=0.5 + y, class_count=class_count
    )
    state = MODEL.fit(dataset, PARAMS | {"max_leaves": max_leaves}, 0)
    assert MODEL.predict(state, dataset.x[:1]).flat[-1] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("xgboost", PARAMS | {"subsample": 0.7}),
        ("forest", {"n_estimators": 5, "max_features": 0.5}),
    ],
)
def test_thread_count_does_not_change_a_fit(name, params):
    model, dataset = get_builtin_model(name), make_dataset(row_count=3000, missing_fraction=0)
    params = model.get_default_params(3) | params
    with use_resources(Resources(thread_count=2)):
        threaded = model.fit(dataset, params, 0)
    np.testing.assert_equal(threaded, model.fit(dataset, params, 0))


def test_tail_edges_resolve_a_heavy_tail_and_keep_few_values():
    heavy = np.random.default_rng(0).pareto(1, 50_000)
    edges = compute_tail_edges(np.column_stack([heavy, heavy > 1, heavy * np.nan]), 256)
    assert (edges[:, 0] > np.quantile(heavy, 255 / 256)).sum() >= 10
    assert edges[:2, 1].tolist() == [0, 1]
    assert np.isnan(edges[2:, 1:]).all()


def fit_encoder(frame, encoding, target):
    return Encoder.fit(
        frame, log_inputs=False, standardize=False, category_encoding=encoding, target=target
    )


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.permutations(range(5)))
def test_target_codes_follow_the_mean_target_and_ordinal_codes_the_name(ranks):
    frame = pd.DataFrame({"label": list("abcde") * 4})
    target = np.tile(ranks, 4).astype(float)[:, None]
    assert fit_encoder(frame, "target", target).transform(frame).tolist() == target.tolist()
    assert fit_encoder(frame, "ordinal", target).transform(frame)[:5, 0].tolist() == [*range(5)]


def test_missing_value_stays_missing_only_if_training_had_one():
    complete = pd.DataFrame({"number": [1.0, 2.0, 9.0], "label": ["a", "b", "c"]})
    incomplete = pd.DataFrame({"number": [1.0, np.nan, 9.0], "label": ["a", None, "c"]})
    new = pd.DataFrame({"number": [np.nan], "label": ["unseen"]})
    target = np.arange(3.0)[:, None]
    assert fit_encoder(complete, "target", target).transform(new).tolist() == [[2, 1]]
    assert np.isnan(fit_encoder(incomplete, "target", target).transform(new)).all()
