"""`Run.to_sklearn`, on synthetic tables."""

import pickle
import shutil

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

import raysearch
from raysearch import InputError
from tests.export.synthetic import TARGETS, fit_run, make_new_rows, make_synthetic_table
from tests.runs.test_stored_format import FORMAT_1, FORMAT_2

TABLE = make_synthetic_table()
FEATURES = TABLE.drop(columns=TARGETS)
CASES = {
    "lssvm": ("cost", "lssvm"),
    "logistic": ("tier", "logistic"),
    "custom-regressor": ("cost", {"estimator": Ridge(), "space": {"alpha": [1.0, 2.0]}}),
    "custom-classifier": (
        "is_late",
        {"estimator": RidgeClassifier(), "space": {"alpha": [1.0, 2.0]}},
    ),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    """An unpickled estimator whose run is deleted, its target, and the run's predictions."""
    (target, model), directory = CASES[request.param], tmp_path_factory.mktemp("estimator")
    run = fit_run(TABLE, target, directory / "run", model=model)
    expected = run.predict(make_new_rows())
    joblib.dump(run.to_sklearn(), directory / "model.joblib")
    shutil.rmtree(run.path)
    return pickle.loads(pickle.dumps(joblib.load(directory / "model.joblib"))), target, expected


def assert_predictions_equal(estimator, rows, expected):
    if is_classifier(estimator):
        assert estimator.predict(rows).tolist() == expected["prediction"].tolist()
        assert estimator.classes_.tolist() == sorted(estimator.classes_)
        columns = [f"probability_{label}" for label in estimator.classes_]
        np.testing.assert_allclose(estimator.predict_proba(rows), expected[columns], atol=1e-9)
    else:
        assert is_regressor(estimator)
        np.testing.assert_allclose(estimator.predict(rows), expected["estimate"], rtol=1e-9)


def test_estimator_equals_run_predict_on_frames_and_arrays(case):
    estimator, _, expected = case
    check_is_fitted(estimator)
    rows = make_new_rows()
    assert estimator.feature_names_in_.tolist() == list(FEATURES)
    array = rows[list(FEATURES)].to_numpy()
    for given in (rows.iloc[:, ::-1], array, array.tolist(), pd.DataFrame(array)):
        assert_predictions_equal(estimator, given, expected)
    assert_predictions_equal(make_pipeline(estimator), array[:1], expected[:1])
    for start, stop in [(0, 30), *((index, index + 1) for index in range(8))]:
        assert_predictions_equal(estimator, rows[start:stop], expected[start:stop])
    with pytest.raises(InputError, match="is infinite"):
        estimator.predict(rows[:1].assign(length=np.inf))
    with pytest.raises(InputError, match=r"10 columns.*shape is \(200, 9\)"):
        estimator.predict(array[:, 1:])


def test_clone_is_unfitted_and_learns_from_the_given_rows(case):
    estimator, target, _ = case
    with pytest.raises(NotFittedError):
        clone(estimator).predict(FEATURES)
    before = estimator.predict(FEATURES)
    renamed = FEATURES.assign(vendor="new " + FEATURES["vendor"], city="new " + FEATURES["city"])
    refitted = make_pipeline(clone(estimator)).fit(renamed, TABLE[target])
    assert refitted.score(renamed, TABLE[target]) > estimator.score(renamed, TABLE[target])
    shuffled = np.random.default_rng(0).permutation(TABLE[target])
    scores = [
        cross_val_score(estimator, FEATURES, y, cv=2).mean() for y in (TABLE[target], shuffled)
    ]
    assert scores[0] > scores[1] + 0.1
    assert (estimator.predict(FEATURES) == before).all()
    with pytest.raises(InputError, match="'other'"):
        clone(estimator).fit(FEATURES, np.full(len(FEATURES), "other"))


def test_custom_estimator_pickle_omits_training_rows(tmp_path):
    run = fit_run(TABLE, "cost", tmp_path / "run", model=CASES["custom-regressor"][1])
    estimator = run.to_sklearn()
    assert len(pickle.dumps(estimator)) < run.model.ensemble.members[0].state["x"].nbytes / 3
    result = permutation_importance(estimator, FEATURES, TABLE["cost"], n_repeats=1, random_state=0)
    assert result.importances_mean[0] > 0.05


@pytest.mark.parametrize("path", [FORMAT_1 / "finished", FORMAT_2 / "finished"])
def test_stored_blend_equals_run_predict_and_refits(path):
    run = raysearch.load(path)
    table = run.directory.read_table()
    estimator = pickle.loads(pickle.dumps(run.to_sklearn()))
    assert_predictions_equal(estimator, table.frame, run.predict(table.frame))
    assert_predictions_equal(estimator, table.frame[:5], run.predict(table.frame[:5]))
    refitted = clone(estimator).fit(table.frame, 2 * table.frame[table.target])
    ratios = refitted.predict(table.frame) / estimator.predict(table.frame)
    assert np.median(ratios) == pytest.approx(2, rel=0.1)


def test_objective_run_has_no_model_to_export(tmp_path):
    space = {"x": {"low": 0.0, "high": 1.0}}
    run = raysearch.optimize(lambda params: params["x"], space, evaluations=2, out=tmp_path / "run")
    for export in (run.to_sklearn, lambda: run.export_model(tmp_path / "model.json")):
        with pytest.raises(InputError, match="objective function, so it has no model"):
            export()
