"""A deterministic run has the same history on every backend."""

import threading
import warnings

import numpy as np
import psutil
import pytest
from sklearn.svm import SVR

import raysearch
from raysearch import RaysearchError
from raysearch.backends import selection
from raysearch.backends.ray.backend import RayBackend
from raysearch.engine.worker_context import WorkerContext
from tests.engine.runs import (
    filter_running,
    get_comparable_results,
    make_objective_settings,
    make_projects,
    user_code,
)

MIXED = {"target": "cost", "evaluations": 14, "outer_folds": 2}
EXPERIMENTS = {
    "guided": make_objective_settings(
        "variable_delay_objective", searcher=["ssa", "abc", "ga"], evaluations=25
    ),
    "published": MIXED
    | {
        "model": "lssvm",
        "published": True,
        "evaluations": 40,
        "searchers": [{"name": name, "population": 6} for name in ("issa", "pso", "abc")],
    },
    "automatic": MIXED | {"models": ["lssvm", "loglinear", "lssvm-ard"], "automatic": True},
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_history_is_identical_locally_in_pool_and_on_ray(name, tmp_path, shared_ray, monkeypatch):
    monkeypatch.setattr("raysearch.backends.ray.backend.MIN_TUNER_WORK_SECONDS", 0)
    if name != "published":  # which the driver evaluates while Ray's workers start
        monkeypatch.setattr(RayBackend, "_count_driver_threads", lambda _: 0)
    table = {"data": make_projects()} if "target" in EXPERIMENTS[name] else {}
    inline, pool, ray = (
        raysearch.run(EXPERIMENTS[name], engine=engine, workers=n, out=tmp_path / str(n), **table)
        for engine, n in [("local", 1), ("local", 3), ("ray", 2)]
    )
    assert [run.summary["engine"] for run in (inline, pool, ray)] == ["local", "local", "ray"]
    assert (
        get_comparable_results(inline)
        == get_comparable_results(pool)
        == get_comparable_results(ray)
    )
    assert set(inline.trials.groupby("search").size()) == {EXPERIMENTS[name]["evaluations"]}


def test_history_depends_on_seed(tmp_path):
    runs = [
        raysearch.run(make_objective_settings("quadratic_objective", seed=n), out=tmp_path / str(n))
        for n in (0, 1)
    ]
    assert get_comparable_results(runs[0]) != get_comparable_results(runs[1])


def test_failed_trials_rank_last_and_are_counted_by_cause(tmp_path):
    run = raysearch.run(
        make_objective_settings("flaky_objective", evaluations=80), out=tmp_path / "run"
    )
    n = run.trials["params"].str.extract(r'"n": (\d)')[0].astype(int)
    assert ((run.trials["status"] == "failed") == (n <= 5)).all()
    assert run.summary["best"]["params"]["n"] > 5
    assert run.trials["traceback"][n == 1].str.contains("in flaky_objective").all()
    counts = {failure["cause"].split()[0]: failure["count"] for failure in run.summary["failures"]}
    assert counts == {
        "ValueError:": (n == 1).sum(),
        "SystemExit:": (n == 2).sum(),
        "The": n.isin([3, 5]).sum(),
        "TypeError:": (n == 4).sum(),
    }


def test_run_reports_cause_when_all_trials_fail(tmp_path):
    with pytest.raises(RaysearchError, match="Every candidate failed: 30 x ZeroDivisionError"):
        raysearch.run(make_objective_settings("always_raise"), out=tmp_path / "run")
    assert (tmp_path / "run/trials.parquet").exists()


def test_pool_retries_trial_after_single_crash(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", str(tmp_path / "died"))
    before = set(psutil.Process().children())
    run = raysearch.run(
        make_objective_settings("exit_process_once"), workers=2, out=tmp_path / "run"
    )
    assert (tmp_path / "died").exists()
    assert get_comparable_results(run) == get_comparable_results(
        raysearch.run(make_objective_settings("quadratic_objective"), out=tmp_path / "reference")
    )
    assert not filter_running(set(psutil.Process().children()) - before)


def test_svr_with_huge_c_stops_at_iteration_limit(tmp_path, monkeypatch):
    fit, iteration_counts = SVR.fit, []

    def record_iterations(estimator, *args):
        iteration_counts.append(fit(estimator, *args).n_iter_)
        return estimator

    monkeypatch.setattr(SVR, "fit", record_iterations)
    space = {"C": 1e15, "kernel": "linear", "epsilon": 0.0, "log_target": False}
    settings = {"model": {"name": "svr", "space": space}, "outer_folds": 0, "workers": 1}
    run = raysearch.fit(make_projects(100), "cost", out=tmp_path / "run", **settings)
    assert "failed" not in set(run.trials["status"])
    assert max(iteration_counts) == 20_000


@pytest.mark.parametrize("cpus", [1, 2])
def test_worker_limits_user_threads_to_cpus(cpus, tmp_path):
    settings = make_objective_settings("count_threads", metric="threads", cpus=cpus, evaluations=2)
    assert set(raysearch.run(settings, out=tmp_path / "run").trials["score"]) == {cpus}


def test_main_module_objective_runs_inline_or_on_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("__main__.mine", user_code.quadratic_objective, raising=False)
    settings = make_objective_settings("quadratic_objective") | {"objective": "__main__:mine"}
    assert raysearch.run(settings, time=60, out=tmp_path / "run").summary["evaluations"] == 30
    wide = raysearch.run(settings, workers=2, out=tmp_path / "wide")
    assert get_comparable_results(wide) == get_comparable_results(raysearch.load(tmp_path / "run"))


@pytest.mark.parametrize("saving", [np.inf, 0.0], ids=["threads", "threads, then a pool"])
def test_thread_pool_preserves_history_of_small_tree_search(saving, tmp_path, monkeypatch):
    settings = {"model": "xgboost", "evaluations": 8, "outer_folds": 2}
    serial = raysearch.fit(make_projects(), "cost", workers=1, out=tmp_path / "serial", **settings)
    threads, run, filters = set(), WorkerContext.run_tasks, list(warnings.filters)

    def record_thread(context, tasks, seconds_left):
        threads.add(threading.get_ident())
        if len(threads) == 3:
            monkeypatch.setattr(selection, "MIN_POOL_SAVING_SECONDS", saving)
        return run(context, tasks, seconds_left)

    monkeypatch.setattr(selection, "MIN_POOL_SAVING_SECONDS", np.inf)
    monkeypatch.setattr(WorkerContext, "run_tasks", record_thread)
    shared = raysearch.fit(make_projects(), "cost", workers=2, out=tmp_path / "shared", **settings)
    assert get_comparable_results(shared) == get_comparable_results(serial)
    assert len(threads) == 3
    assert warnings.filters == filters
