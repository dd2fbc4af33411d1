"""The contract of every classifier, and sample weights in every model, on synthetic tables."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from raysearch.data.folds import make_folds
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.metrics import METRICS
from raysearch.models import get_builtin_model, list_model_names, lssvm, svr
from raysearch.models.base import Dataset
from raysearch.models.custom import SklearnEstimatorModel
from raysearch.models.cv_data import CrossValidationData
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData
from raysearch.storage.saved_model import Ensemble
from tests.classification.synthetic import make_synthetic_classes

CLASSIFIERS = list_model_names("classification")
SHORT_FITS = {
    "xgboost": {"n_estimators": 20},
    "forest": {"n_estimators": 30},
    "adaboost": {"rounds": 1},
}


def get_model(name, task="classification"):
    model = get_builtin_model(name, task)
    return model, model.get_default_params(2) | SHORT_FITS.get(name, {})


def make_dataset(class_count, row_count=90, seed=0):
    frame = make_synthetic_classes(row_count, range(class_count), seed)
    x, y = frame[["first", "second"]].to_numpy(), frame["label"].to_numpy(float)
    return Dataset(x, y, np.arange(2), class_count=class_count)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_cross_validation_has_skill_and_equals_refitting(name, class_count):
    (model, params), dataset = get_model(name), make_dataset(class_count)
    frame, y, rows = pd.DataFrame(dataset.x, columns=["a", "b"]), dataset.y_scaled, np.arange(90)
    weights, splits = np.linspace(0.5, 1.5, 90), make_folds(rows, 3, 0, strata=y)
    data = CrossValidationData(
        frame, y, rows, splits, sample_weight=weights, class_count=class_count
    )
    probabilities = np.concatenate([chunk[0] for chunk in data.cross_val_predict(model, params)])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert METRICS["roc_auc"].compute_score(data.y_true, probabilities) > 0.8
    if name in ("lssvm", "svr"):
        folds = data._get_encoded_folds(model, params).folds
        refitted = np.concatenate(list(model.refit_folds(folds, params, 0)))
        assert probabilities == pytest.approx(refitted, abs=1e-6)


@pytest.mark.parametrize("present", [[0, 2], [1]])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_class_absent_from_training_is_possible_but_never_predicted(name, present):
    (model, params), dataset = get_model(name), make_dataset(3, 45)
    train = dataset.select_rows(np.flatnonzero(np.isin(dataset.y_scaled, present)))
    probabilities = model.predict(model.fit(train, params, 0), train.x)
    assert probabilities.shape == (len(train.x), 3)
    assert (probabilities > 0).all()
    assert set(probabilities.argmax(axis=1)) <= set(present)


@pytest.mark.parametrize(
    ("name", "task"),
    [(name, task) for task in ("regression", "classification") for name in list_model_names(task)],
)
def test_heavy_rows_outweigh_light_rows_with_opposite_targets(name, task):
    (model, params), x = get_model(name, task), np.random.default_rng(0).normal(size=(60, 2))
    is_high = np.arange(60) % 2
    y = is_high + (1.0 if task == "regression" else 0.0)
    dataset = Dataset(x, y, np.arange(2), class_count=2 * (task == "classification"))
    means = []
    for is_heavy in (is_high, 1 - is_high):
        weighted = replace(dataset, sample_weight=np.where(is_heavy, 1.98, 0.02))
        predictions = model.predict(model.fit(weighted, params, 0), x + 0.3)
        means.append(predictions.reshape(60, -1)[:, -1].mean())
    assert means[0] > means[1] + 0.35


def test_svm_scores_equal_scikit_learn():
    (model, params), dataset = get_model("svr"), make_dataset(2)
    probabilities = model.predict(model.fit(dataset, params, 0), dataset.x)
    expected = SVC(gamma=params["gamma"]).fit(dataset.x, dataset.y_scaled).decision_function
    log_odds = np.log(probabilities[:, 1] / probabilities[:, 0])
    assert log_odds == pytest.approx(expected(dataset.x), abs=0.03)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("name", ["lssvm", "svr"])
def test_landmark_fit_agrees_with_exact_fit(name, class_count, monkeypatch):
    (model, params), dataset = get_model(name), make_dataset(class_count)
    exact = model.predict(model.fit(dataset, params, 0), dataset.x)
    for module in (lssvm, svr):
        monkeypatch.setattr(module, "MAX_EXACT_ROWS", 10)
    approximate = model.predict(model.fit(dataset, params, 0), dataset.x)
    assert (approximate.argmax(axis=1) == exact.argmax(axis=1)).mean() > 0.9


@pytest.mark.parametrize("class_count", [2, 4])
def test_many_labels_predict_every_class_after_serialization(class_count):
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=800)
    frame = pd.DataFrame({"supplier": pd.Categorical(codes.astype(str)), "x": rng.random(800)})
    y, (model, params) = (codes % class_count).astype(float), get_model("logistic")
    prepared = PreprocessedData.fit(frame, y, np.arange(600), [], 0, class_count=class_count)
    options = EncodingOptions.from_params(model, params, [])
    pipeline = Pipeline.fit("logistic", model, params, prepared, options, 0)
    stored, arrays = Ensemble([pipeline], EnsembleWeights(np.ones(1), False)).serialize()
    loaded = Ensemble.deserialize(json.loads(json.dumps(stored)), arrays, ())
    assert (loaded.predict(frame[600:]).argmax(axis=1) == y[600:]).mean() > 0.9


@pytest.mark.parametrize("path", ["sklearn.tree:DecisionTreeClassifier", "sklearn.svm:LinearSVC"])
def test_custom_classifier_gives_a_probability_to_every_class(path):
    model, dataset = SklearnEstimatorModel(path), make_dataset(3)
    train = dataset.select_rows(np.flatnonzero(dataset.y_scaled != 1))
    state = model.fit(replace(train, sample_weight=np.linspace(0.5, 1.5, 60)), {}, 0)
    probabilities = model.predict(state, train.x)
    assert (probabilities > 0).all()
    assert (probabilities.argmax(axis=1) == train.y_scaled).mean() > 0.7
