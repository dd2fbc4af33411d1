"""`optimize` with any callable, its callbacks, and resuming it."""

import os
import re
import runpy
from functools import partial
from operator import methodcaller
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import raysearch
from raysearch import InputError, RaysearchError
from raysearch.backends.trial_relay import call_with_listener
from raysearch.backends.worker_process import WorkerProcess
from tests.engine.runs import ROOT, snapshot_directory
from tests.optimize.functions import (
    SPACE,
    UNIT,
    compute_distance,
    get_history,
    make_training,
    measure_tradeoff,
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Shifted:
    def __call__(self, params):
        return abs(params["x"] - 2)


@pytest.mark.parametrize(
    "objective",
    [
        lambda params: abs(params["x"] - 2),
        partial(lambda offset, params: {"score": abs(params["x"] - offset)}, 2),
        Shifted(),
    ],
    ids=["lambda", "partial", "object"],
)
def test_any_callable_is_minimised(objective):
    run = raysearch.optimize(objective, {"x": [1, 2, 3]})
    assert run.best_params == raysearch.load(run.path).best_params == {"x": 2}


def test_closure_runs_in_calling_process_with_distributions_and_python_values():
    calls = []

    def objective(params):
        calls.append((os.getpid(), params))
        return params["rate"]

    space = {
        "rate": stats.loguniform(0.01, 1),
        "size": [(8,), (8, 8)],
        "dtype": [np.int8, float],
        "seed": np.arange(3),
    }
    run = raysearch.optimize(objective, space, mode="max", evaluations=6)
    assert isinstance(calls[0][1]["size"], tuple)
    assert {pid for pid, _ in calls} == {os.getpid()}
    assert run.best_params == max((params for _, params in calls), key=lambda p: p["rate"])


@pytest.mark.parametrize(
    ("metric", "pruner", "deterministic"),
    [("loss", "surrogate", None), ("loss", "surrogate", True), (["loss", "size"], "asha", True)],
    ids=["serial", "deterministic", "two-objectives"],
)
def test_interrupted_run_resumes_to_same_history(metric, pruner, deterministic):
    train, calls = make_training(), []

    def interrupt(params, trial):
        calls.append(params)
        if len(calls) == 13:
            raise KeyboardInterrupt
        return train(params, trial)

    settings = {
        "space": SPACE | {"kind": ["a", "b"]},
        "conditions": {"y": {"kind": ["a"]}},
        "constraints": {"size": {"max": 0.8}},
        # Each is dominated by those before it, so that some are pruned.
        "points_to_evaluate": [{"x": 0.3 + i / 15, "y": i / 10, "kind": "a"} for i in range(11)],
        "metric": metric,
        "pruner": pruner,
        "max_steps": 9,
        "evaluations": 20,
        "deterministic": deterministic,
    }
    expected = raysearch.optimize(train, **settings)
    assert "pruned" in set(expected.get_trials()["status"])
    with pytest.raises(KeyboardInterrupt) as raised:
        raysearch.optimize(interrupt, out="interrupted", **settings)
    assert "interrupted" in raised.value.__notes__[0]
    assert len(raysearch.TrialHistory("interrupted").get_trials()) == 12
    assert get_history(raysearch.resume("interrupted", objective=train)) == get_history(expected)


def test_deterministic_pruned_history_is_same_in_worker_processes():
    settings = {"metric": "loss", "max_steps": 9, "evaluations": 16, "deterministic": True}
    runs = [raysearch.optimize(make_training(), SPACE, workers=n, **settings) for n in (1, 2)]
    assert get_history(runs[0]) == get_history(runs[1])


def test_resume_without_callable_is_refused_and_changes_nothing():
    run = raysearch.optimize(compute_distance, SPACE, evaluations=3)
    before = snapshot_directory(run.path)
    with pytest.raises(InputError, match=r"<compute_distance>.*objective="):
        raysearch.resume(run.path, evaluations=5)
    with pytest.raises(InputError, match=r"<compute_distance>.*objective="):
        raysearch.run(Path(run.path, "experiment.yaml"))
    assert snapshot_directory(run.path) == before
    assert raysearch.resume(run).summary == run.summary


def test_pruned_trial_is_never_best():
    def train(params, trial):
        trial.report(params["x"], step=1)
        if params["x"] == 0:
            raise raysearch.TrialPruned
        return params["x"]

    run = raysearch.optimize(train, {"x": [0, 1, 2]})
    assert run.best_params == {"x": 1}
    assert run.get_pareto_front()["x"].tolist() == [1]
    curves = run.get_learning_curves().set_index("score")
    assert curves["status"].to_dict() == {0: "pruned", 1: "ok", 2: "ok"}
    with pytest.raises(RaysearchError, match="No trial completed: 1 x pruned"):
        raysearch.optimize(train, {"x": 0})


def test_lone_metric_is_default_and_missing_metric_ends_run_early():
    assert raysearch.optimize(lambda p: {"loss": p["x"]}, {"x": [2, 1]}).best_params == {"x": 1}
    with pytest.raises(InputError, match="It gave: cost, quality, size"):
        raysearch.optimize(measure_tradeoff, SPACE, metric="loss", out="run")
    assert len(raysearch.TrialHistory("run").get_trials()) == 3


def test_class_in_space_is_needed_again_to_resume():
    space = {"x": UNIT, "dtype": [int, float]}
    run = raysearch.optimize(lambda p: p["dtype"](p["x"] / 2 + 0.1), space, evaluations=3)
    with pytest.raises(InputError, match=r"<class int>.*space="):
        raysearch.resume(run, objective=abs, evaluations=4)
    run = raysearch.resume(run, objective=lambda p: 1, space=space, evaluations=4)
    assert run.best_params["dtype"] is int


def test_callback_stops_run_and_resume_passes_only_new_trials():
    trials = []
    callbacks = [trials.append, lambda trial: 1, lambda trial: trial.evaluation == 3]
    run = raysearch.optimize(compute_distance, SPACE, evaluations=7, callbacks=callbacks)
    assert run.summary["stopped"]
    assert len(trials) == run.summary["evaluations"] == 4
    run = raysearch.resume(run, objective=compute_distance, callbacks=callbacks)
    assert "stopped" not in run.summary
    assert [trial.score for trial in trials] == run.get_trials()["score"].tolist()
    assert [trial.best_score for trial in trials] == run.get_trials()["score"].cummin().tolist()


def test_exception_in_callback_keeps_its_trial():
    with pytest.raises(ZeroDivisionError):
        raysearch.optimize(
            compute_distance, SPACE, out="run", callbacks=[lambda t: 1 / (t.evaluation - 2)]
        )
    assert len(raysearch.TrialHistory("run").get_trials()) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": 3}, "objective takes a function"),
        ({"objective": lambda: 0}, "must take"),
        ({"space": {}}, "space"),
        ({"space": [1, 2]}, "space"),
        ({"mode": "maximize"}, "mode must be"),
        ({"metric": ["a", "b"], "mode": ["min"]}, "one entry per metric"),
        ({"metric": ["a", "b"], "stop_at": 0}, "stop_at"),
        ({"constraints": {"size": 5}}, "constraint on 'size'"),
        ({"conditions": {"x": {"kernel": ["rbf"]}}}, "'kernel'"),
        ({"pruner": "median"}, "pruner"),
        ({"pruner": "surrogate"}, "max_steps"),
        ({"points_to_evaluate": [{"z": 1}]}, "'z'"),
        ({"points_to_evaluate": [{"x": "high"}]}, "'high'"),
        ({"evaluated_rewards": [1.0]}, "evaluated_rewards"),
        ({"points_to_evaluate": [{"x": 0.1}], "evaluated_rewards": ["low"]}, "'low'"),
        ({"warm_start": "missing"}, "no run at"),
        ({"warm_start": 3}, "warm_start takes"),
        ({"callbacks": [lambda study, trial: None]}, "one argument"),
        ({"n_trials": 5}, "Use `evaluations`"),
        ({"space": {"x": (0.0, 1.0)}}, "is ambiguous"),
    ],
)
def test_invalid_argument_is_refused_before_writing(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        raysearch.optimize(**{"objective": compute_distance, "space": {"x": UNIT}} | settings)
    assert not Path("runs").exists()


def test_network_example_gives_front_of_conditional_configurations():
    tune_network = runpy.run_path(str(ROOT / "experiments/tune_network.py"))["tune_network"]
    start = {"solver": "adam", "width": 32, "depth": 1, "learning_rate_init": 0.02, "alpha": 1e-4}
    run = tune_network(epochs=4, evaluations=10, points_to_evaluate=[start])
    trials, front = run.get_trials(), run.get_pareto_front()
    assert set(trials["status"]) <= {"ok", "pruned"}
    assert (trials["momentum"].notna() == (trials["solver"] == "sgd")).all()
    assert 0 < front["error"].max() <= 0.2
    assert front["latency_ms"].is_monotonic_decreasing


def test_relay_calls_listener_in_parent_process():
    trials, process = [], WorkerProcess({})
    try:
        call_with_listener(
            process, lambda trial: trials.append(trial) or True, methodcaller("__call__", "trial")
        )
    finally:
        process.close()
    assert trials == ["trial"]


@pytest.mark.parametrize("is_instance", [True, False])
def test_optimize_rejects_a_tune_searcher_by_name(is_instance, tmp_path):
    searcher = raysearch.SparrowSearch() if is_instance else [raysearch.SparrowSearch]
    with pytest.raises(raysearch.InputError, match="searcher takes a name, such as 'issa'"):
        raysearch.optimize(len, {"x": [1, 2]}, searcher=searcher, out=tmp_path)
