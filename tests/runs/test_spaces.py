"""Nested spaces, mutable parameters and initial configurations in runs."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import raysearch
from raysearch.config.spaces import flatten_params, get_parameter_paths, nest_params, split_space
from tests.engine.runs import make_projects

OBJECTIVE = "__main__:objective"


@pytest.fixture
def search(tmp_path, monkeypatch):
    def run_search(objective, space, **settings):
        monkeypatch.setattr("__main__.objective", objective, raising=False)
        return raysearch.run({"objective": OBJECTIVE, "space": space}, out=tmp_path, **settings)

    return run_search


def test_nested_ranges_and_choices_are_searched(search):
    net = {"layers": {"low": 1, "high": 4}, "unit": ["relu", "tanh"], "step": 2, "sizes": [[8, 4]]}
    run = search(
        lambda p: abs(p["net"]["layers"] - 3) + (p["net"]["unit"] == "relu"),
        {"net": net, "clip": [{"low": 0, "high": 1}]},
    )
    assert len(run.trials) == 8
    assert run.summary["best"]["params"] == {
        "net": {"layers": 3, "unit": "tanh", "step": 2, "sizes": [8, 4]},
        "clip": {"low": 0, "high": 1},
    }


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ([None, {"low": 1, "high": 2}], [None, 1, 2]),
        ([[{"low": 1, "high": 2}, 8]], [[1, 8], [2, 8]]),
    ],
)
def test_range_inside_choices_is_searched(search, spec, expected):
    run = search(lambda _: 0, {"net": {"depth": spec}})
    depths = [json.loads(params)["net"]["depth"] for params in run.trials["params"]]
    assert sorted(depths, key=repr) == sorted(expected, key=repr)


@given(
    st.dictionaries(
        st.sampled_from("abc"),
        st.recursive(st.integers(), lambda inner: st.dictionaries(st.sampled_from("xyz"), inner)),
    )
)
def test_nest_params_inverts_flatten_params(params):
    paths = get_parameter_paths(params)
    assert flatten_params(params, paths) == split_space(params)[1]
    assert nest_params(flatten_params(params, paths), paths) == params


def test_objective_that_mutates_params_changes_no_result(search):
    def objective(params):
        params["fixed"].append(0)
        return params["sizes"].pop() + len(params["fixed"]) + params["x"]

    run = search(objective, {"sizes": [[3, 2], [4, 1]], "fixed": [[7]], "x": {"low": 0, "high": 3}})
    assert set(run.trials["status"]) == {"ok"}
    assert run.summary["best"]["params"] == {"sizes": [4, 1], "fixed": [7], "x": 0}
    assert run.summary["best"]["cv_score"] == 3


def test_format_1_run_keeps_nested_mapping_constant_on_resume(search, tmp_path):
    constant = {"layers": {"low": 1, "high": 4}, "sizes": [8, 4]}
    search(lambda p: p["x"], {"net": [constant], "x": {"low": 0.0, "high": 1.0}}, evaluations=3)
    settings = yaml.safe_load((tmp_path / "experiment.yaml").read_text()) | {"format": 1}
    settings["space"]["net"] = constant
    (tmp_path / "experiment.yaml").write_text(yaml.safe_dump(settings))
    run = raysearch.resume(tmp_path, evaluations=6, trust=OBJECTIVE)
    assert [json.loads(params)["net"] for params in run.trials["params"]] == [constant] * 6


@pytest.mark.parametrize(
    "model",
    [
        {"name": "lssvm"},
        {"name": "svr"},
        {"name": "forest"},
        {"name": "xgboost", "space": {"n_estimators": 200}},
        {"name": "bpnet", "space": {"init": "ga", "init_constants": {"population": [4, 6]}}},
        {"estimator": "sklearn.linear_model:Ridge", "space": {"alpha": [1, 2], "tol": 0.1}},
    ],
    ids=lambda model: model.get("name", "estimator"),
)
def test_best_params_are_accepted_as_starts(model, tmp_path):
    settings = {"evaluations": 4, "outer_folds": 0, "workers": 1}
    first_run = raysearch.fit(
        make_projects(), "cost", model=model, out=tmp_path / "first", **settings
    )
    best = first_run.summary["best"]["params"]
    second_run = raysearch.fit(
        make_projects(),
        "cost",
        model=model | {"starts": [best]},
        out=tmp_path / "second",
        **settings,
    )
    assert json.loads(second_run.trials["params"][0]) == best
    assert second_run.trials["score"][0] == pytest.approx(first_run.trials["score"].min(), rel=1e-5)
