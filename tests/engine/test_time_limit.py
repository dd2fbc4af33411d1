"""A stalled candidate would take ten minutes, so a run that ends has interrupted it."""

import json
import time

import pytest

import raysearch
from raysearch import RaysearchError
from raysearch.config.invocation import Invocation
from raysearch.engine.task_types import EvaluationTask
from raysearch.engine.worker_context import WorkerContext
from raysearch.runner import Runner
from tests.engine.runs import QUICK_SETTINGS, make_objective_settings, make_projects, user_code
from tests.engine.simulation import simulate_run


def test_time_limit_stops_searches_and_reserves_time_for_refits(tmp_path):
    settings = QUICK_SETTINGS | {
        "data": make_projects(),
        "target": "cost",
        "evaluations": 10**6,
        "time": 2.0,
    }
    run, _ = simulate_run(settings, 1, lambda _: 0.01, out=tmp_path)
    assert run.summary["out_of_time"]
    assert run.summary["held_out"]["rows"] == 40
    assert 1.6 < run.summary["seconds"] <= 2.0
    assert 150 < run.summary["evaluations"] < 180


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_time_limit_abandons_stalled_estimator_and_refits_best(engine, tmp_path, shared_ray):
    marker = tmp_path / "stalled"
    space = {"shrink": {"low": 0.5, "high": 1.0}, "stall": ["", str(marker)]}
    model = {"estimator": user_code.get_import_path("ShrunkRegressor"), "space": space}
    settings = {"model": model, "outer_folds": 0, "engine": engine, "workers": 1, "time": 500}
    runner = Runner(Invocation(), clock=lambda: time.monotonic() + 600 * marker.exists())
    run = runner.start_run(
        settings, {"data": make_projects(), "target": "cost", "out": tmp_path / "run"}
    )
    assert run.summary["out_of_time"]
    assert {json.loads(params)["stall"] for params in run.trials["params"]} == {""}
    assert run.predict(make_projects(3))["estimate"].notna().all()


def test_time_limit_too_short_for_one_candidate_raises_and_leaves_nothing(tmp_path):
    with pytest.raises(RaysearchError, match="--time ran out before any candidate"):
        raysearch.run(make_objective_settings("block_forever", time=0.5), out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_run_tasks_returns_no_score_when_deadline_passes_between_folds(tmp_path, monkeypatch):
    model = {"estimator": user_code.get_import_path("ShrunkRegressor")}
    run = raysearch.fit(make_projects(), "cost", model=model, outer_folds=0, out=tmp_path / "run")
    context = WorkerContext.from_directory(run.directory)
    task, fit_calls = EvaluationTask(context.plan.splits[0], "", "ShrunkRegressor", {}), []
    assert context.run_tasks([task], 60)[0].status == "ok"
    read_clock, fit = time.monotonic, user_code.ShrunkRegressor.fit
    monkeypatch.setattr(
        user_code.ShrunkRegressor, "fit", lambda *args: fit_calls.append(1) or fit(*args)
    )
    monkeypatch.setattr(time, "monotonic", lambda: read_clock() + 40 * len(fit_calls))
    assert context.run_tasks([task], 60) == [None]
    assert len(fit_calls) == 2
