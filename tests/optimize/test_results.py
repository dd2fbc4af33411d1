"""Trials, the Pareto front and parameter importances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysearch
from raysearch import InputError
from raysearch.config.spaces import split_space
from raysearch.evaluation.param_importance import compute_param_importances
from raysearch.report.trial_history import _build_columns
from tests.optimize.functions import SPACE, UNIT, measure_tradeoff

ISHIGAMI_RANGE = {"low": -np.pi, "high": np.pi}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pareto_front_is_feasible_non_dominated_trials():
    run = raysearch.optimize(
        measure_tradeoff,
        SPACE,
        metric=["cost", "quality"],
        mode=["min", "max"],
        constraints={"size": {"min": 0.2}},
        evaluations=20,
    )
    feasible = run.get_trials().query("size >= 0.2")
    expected = {
        row.evaluation
        for row in feasible.itertuples()
        if not (
            (feasible.cost <= row.cost)
            & (feasible.quality >= row.quality)
            & ((feasible.cost < row.cost) | (feasible.quality > row.quality))
        ).any()
    }
    assert 1 < len(expected) <= len(feasible) < 20
    assert set(run.get_pareto_front()["evaluation"]) == expected
    assert {row["evaluation"] for row in run.summary["pareto_front"]} == expected
    with pytest.raises(InputError, match="get_pareto_front"):
        run.best_params  # noqa: B018


@pytest.mark.parametrize("metric", ["cost", ["cost", "quality"]], ids=["one", "two"])
def test_infeasible_run_names_no_best(metric, caplog):
    constraints = {"size": {"max": -1}}
    run = raysearch.optimize(
        measure_tradeoff, SPACE, metric=metric, constraints=constraints, evaluations=5
    )
    assert run.summary["best"] is None
    assert run.get_pareto_front().empty
    assert "No trial is feasible" in run.summary["notes"][0]
    assert "No trial is feasible" in caplog.text
    with pytest.raises(InputError, match=r"No trial is feasible.*size \(max -1\)"):
        run.best_params  # noqa: B018


def test_trials_have_column_for_each_colliding_and_nested_name():
    space = {"status": ["a"], "loss": ["huber"], "net": {"depth": [1, 2]}}
    run = raysearch.optimize(
        lambda p: {"loss": p["net"]["depth"], "seconds": 7}, space, metric="loss"
    )
    row = run.get_trials().set_index("net/depth").loc[2]
    assert row[["status", "params/status", "params/loss"]].tolist() == ["ok", "a", "huber"]
    assert row[["loss", "metrics/seconds"]].tolist() == [2, 7]


@given(*[st.sets(st.sampled_from(["a", "b", "p/a", "p/p/a", "p/b"]))] * 2)
def test_columns_never_overwrite_each_other(names, taken):
    columns = _build_columns([{name: name for name in sorted(names)}], [], "p/", taken)
    assert sorted(values[0] for values in columns.values()) == sorted(names)
    assert taken.isdisjoint(columns)
    assert all(columns[name] == [name] for name in names - taken)


@pytest.mark.parametrize(
    ("specs", "conditions", "function", "total_effects"),
    [
        (
            {"x": UNIT, "y": UNIT, "unused": UNIT},
            {},
            lambda p: 2 * p["x"] + p["y"],
            {"x": 4, "y": 1, "unused": 0},
        ),
        (
            dict.fromkeys("abc", ISHIGAMI_RANGE),
            {},
            lambda p: np.sin(p["a"]) * (1 + 0.1 * p["c"] ** 4) + 7 * np.sin(p["b"]) ** 2,
            {"a": 0.558, "b": 0.442, "c": 0.244},
        ),
        (
            {"kind": ["p", "q", "r"], "unused": ["p", "q", "r"], "x": UNIT},
            {},
            lambda p: (p["kind"] == "q") + p["x"],
            {"kind": 2 / 9, "x": 1 / 12, "unused": 0},
        ),
        (
            {"kind": ["p", "q"], "child": UNIT, "x": UNIT},
            {"child": {"kind": ["p"]}},
            lambda p: 2 * p.get("child", 0.5) + p["x"],
            {"child": 1 / 6, "kind": 1 / 12, "x": 1 / 12},
        ),
    ],
    ids=["linear", "ishigami", "categorical", "conditional"],
)
def test_importances_match_analytic_total_effects(specs, conditions, function, total_effects):
    space = split_space(specs, conditions)[0]
    points = np.random.default_rng(1).random((200, 3))
    losses = np.array([function(space.decode(point)) for point in points])
    importances = compute_param_importances(space, points, losses, np.ones(len(points)))
    expected = {name: v / sum(total_effects.values()) for name, v in total_effects.items()}
    assert importances == pytest.approx(expected, abs=0.05)
    assert sum(importances.values()) == pytest.approx(1)


def test_importances_of_adaptive_run_by_metric():
    def measure(params):
        return {"score": 3 * params["x"] + params["y"], "size": params["y"], "constant": 1}

    run = raysearch.optimize(measure, SPACE, evaluations=15)
    assert run.get_param_importances() == pytest.approx({"x": 0.9, "y": 0.1}, abs=0.03)
    assert run.get_param_importances("size")["y"] > 0.99
    assert run.get_param_importances("constant") == {"x": 0.5, "y": 0.5}
    with pytest.raises(InputError, match="Did you mean 'size'"):
        run.get_param_importances("sise")
