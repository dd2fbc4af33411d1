"""Estimator instances, conditions and callbacks in runs on a table."""

from pathlib import Path

import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler
from sklearn.svm import SVR

import raysearch
from raysearch import InputError
from tests.engine.runs import make_projects

SETTINGS = {"outer_folds": 2, "folds": 2, "workers": 1}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_estimator(fit_intercept=False):
    return make_pipeline(FunctionTransformer(lambda x: x**2), Ridge(fit_intercept=fit_intercept))


def test_estimator_instance_is_needed_again_to_resume_and_predict():
    rows, estimator = make_projects(), make_estimator()
    model = {"estimator": estimator, "space": {"ridge__alpha": {"low": 0.1, "high": 9.0}}}
    path = raysearch.fit(rows, "cost", model=model, evaluations=2, **SETTINGS).path
    assert not hasattr(estimator[-1], "coef_")
    with pytest.raises(InputError, match="model="):
        raysearch.resume(path, evaluations=3)
    with pytest.raises(InputError, match=r"Ridge\(fit_intercept=False\).*, not "):
        raysearch.resume(path, evaluations=3, model=make_estimator(fit_intercept=True))
    run = raysearch.resume(path, evaluations=3, model=model)
    assert raysearch.load(path, model=make_estimator()).predict(rows).equals(run.predict(rows))
    with pytest.raises(InputError, match="model="):
        raysearch.load(path).predict(rows)
    assert Path(raysearch.load(path).report()).exists()


@pytest.mark.parametrize(
    "source", [{"name": "svr"}, {"estimator": SVR()}], ids=["name", "instance"]
)
def test_model_conditions_omit_inactive_parameter(source):
    space = {"kernel": ["rbf", "linear"], "gamma": {"low": 0.01, "high": 1.0}, "C": [1.0, 2.0]}
    model = source | {"space": space, "conditions": {"gamma": {"kernel": ["rbf"]}}}
    run = raysearch.fit(make_projects(), "cost", model=model, evaluations=6, **SETTINGS)
    trials = run.get_trials()
    assert set(trials["kernel"]) == {"rbf", "linear"}
    assert "failed" not in set(trials["status"])
    assert (trials["gamma"].isna() == (trials["kernel"] == "linear")).all()
    assert sum(run.get_param_importances().values()) == pytest.approx(1)
    assert run.best_params == run.summary["best"]["params"]


def test_estimator_receives_tuple_and_object_choices():
    estimator = make_pipeline(MinMaxScaler(), Ridge())
    space = {"minmaxscaler__feature_range": [(0, 1), (0, 9)], "ridge": [Ridge(alpha=2.0)]}
    model = {"estimator": estimator, "space": space}
    run = raysearch.fit(make_projects(), "cost", model=model, **SETTINGS | {"outer_folds": 0})
    assert run.best_params["minmaxscaler__feature_range"] == (0, 9)
    assert not hasattr(space["ridge"][0], "coef_")
    assert raysearch.load(run.path, model=model).predict(make_projects())["estimate"].notna().all()


def test_callback_stops_every_search_with_usable_model():
    run = raysearch.fit(
        make_projects(), "cost", model="lssvm", callbacks=[lambda _: True], **SETTINGS
    )
    assert run.summary["evaluations"] <= 3 * 4
    assert run.summary["held_out"]["rows"] == 40
