"""A trial cannot end the run, and no process outlives it."""

import json
import math
import signal
import sys
from types import SimpleNamespace

import psutil
import pytest

import raysearch
from raysearch import InputError, RaysearchError
from raysearch.backends.pool import ProcessPoolBackend
from raysearch.engine.retry import MAX_WORKER_FAILURES, record_worker_failure
from raysearch.engine.task_queue import Batch, QueuedTask
from raysearch.engine.task_types import EvaluationTask, Split
from raysearch.engine.worker_context import WorkerContext
from tests.engine.runs import (
    filter_running,
    launch_process,
    make_objective_settings,
    make_projects,
    wait_until,
    write_yaml,
)

EXPECTED_FAILURES = {
    "segfault": ("failed", "It crashed its worker 2 times: Segmentation fault"),
    "exit": ("failed", "It crashed its worker 2 times: exit status 0"),
    "memory": ("failed", "It crashed its worker 2 times: MemoryError"),
    "hang": ("timeout", "It exceeded trial_timeout=2 s."),
}


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.ray_faults)])
def test_crashes_and_timeouts_are_recorded_and_search_continues(engine, tmp_path, request):
    if engine == "ray":
        request.getfixturevalue("shared_ray")
    log = tmp_path / "calls"
    space = {"x": 0, "n": [4, 9], "kind": "a", "mode": list(EXPECTED_FAILURES), "log": str(log)}
    experiment = make_objective_settings("fail_by_mode", space=space, searcher="grid")
    run = raysearch.run(experiment, trial_timeout=2, engine=engine, workers=2, out=tmp_path / "run")
    assert len(run.trials) == 8
    for trial in run.trials.itertuples():
        params = json.loads(trial.params)
        if params["n"] == 4:
            assert (trial.status, trial.score) == ("ok", 1)
        else:
            assert (trial.status, trial.error) == EXPECTED_FAILURES[params["mode"]]
            assert params["mode"] == "exit" or "fail_by_mode" in trial.traceback
    (tmp_path / "run/summary.json").unlink()
    resumed = raysearch.resume(run.path, trust=experiment["objective"])
    assert resumed.trials.equals(run.trials)
    assert sorted(log.read_text().split()) == sorted(
        [*EXPECTED_FAILURES, "segfault", "exit", "memory"]
    )


def test_trial_timeout_applies_to_builtin_model_but_not_to_its_imports(tmp_path):
    model = {"name": "xgboost", "space": {"n_estimators": [5, 100_000]}}
    model["starts"] = [{"n_estimators": 5}, {"n_estimators": 100_000}]
    settings = {"model": model, "evaluations": 2, "outer_folds": 0, "workers": 1}
    run = raysearch.fit(make_projects(), "cost", trial_timeout=1.5, out=tmp_path, **settings)
    assert list(run.trials["status"]) == ["ok", "timeout"]


def test_worker_names_module_that_exists_only_in_driver(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "generated", SimpleNamespace(objective=abs))
    experiment = make_objective_settings("") | {"objective": "generated:objective"}
    with pytest.raises(InputError, match="worker process cannot import 'generated:objective'"):
        raysearch.run(experiment, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("engine", "signal_number"),
    [
        ("local", signal.SIGKILL),
        ("local", signal.SIGINT),
        pytest.param("ray", signal.SIGKILL, marks=pytest.mark.ray_faults),
    ],
)
def test_trial_processes_end_with_driver(engine, signal_number, tmp_path):
    pid_file = tmp_path / "pids"
    experiment = write_yaml(tmp_path / "e.yaml", make_objective_settings("spawn_daemon_and_block"))
    options = ["--engine", engine, "--workers", 1, "--out", tmp_path / "run"]
    driver = launch_process("run", experiment, *options, env={"CALLS": pid_file})
    try:
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        processes = [psutil.Process(int(pid)) for pid in pid_file.read_text().split()]
        driver.send_signal(signal_number)
        wait_until(lambda: not filter_running(processes), 30)
    finally:
        driver.kill()
        driver.communicate()


def test_slow_trial_releases_other_tasks_of_its_batch(tmp_path):
    experiment = make_objective_settings("block_if_requested", evaluations=1)
    plan = WorkerContext.from_directory(
        raysearch.run(experiment, out=tmp_path / "run").directory
    ).plan
    (blocker := tmp_path / "blocker").touch()
    configs = [{"x": 1}, {"x": 2, "blocker": str(blocker)}, {"x": 3}]
    items = [QueuedTask(EvaluationTask(Split("all"), "", "objective", c), print) for c in configs]
    with ProcessPoolBackend(plan, 1) as backend:
        backend.submit(Batch(items, math.inf))
        (partial,) = backend.poll(120)
        blocker.unlink()
        (rest,) = backend.poll(120)
    assert [result and result.score for result in partial.results] == [1, None, None]
    assert rest.batch is partial.continuation
    assert (rest.batch.items, rest.results[0].score) == ([items[1]], 2)


def test_record_worker_failure_raises_at_limit_and_names_params():
    batch = Batch([QueuedTask(EvaluationTask(Split("all"), "", "svr", {"C": 3}), print)], math.inf)
    for _ in range(MAX_WORKER_FAILURES - 1):
        record_worker_failure(batch, "node died")
    assert batch.is_retry
    with pytest.raises(RaysearchError, match=r"svr with params=\{'C': 3\} \(node died\)"):
        record_worker_failure(batch, "node died")
