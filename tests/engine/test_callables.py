"""Where a callable runs, how it reaches workers, and what they exchange with the driver."""

import importlib.util
import json
import os
import pickle
import sys
import threading
import time
import warnings

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import raysearch
from raysearch import InputError
from raysearch.backends import resources
from raysearch.engine.coordinator import Coordinator
from raysearch.engine.search_runner import SearchRunner
from raysearch.engine.task_types import RefitTask
from raysearch.engine.worker_context import WorkerContext
from raysearch.models.user_code import serialize_user_objects
from raysearch.storage.directory import RunDirectory
from raysearch.storage.journal import read_trial_records
from tests.engine.runs import launch_process, make_projects, user_code

GRID = {"space": {"x": [1, 2]}, "searcher": "grid"}
SCRIPT = """
import os, sys
sys.path.insert(0, os.path.dirname(__file__))  # as Python does without -P
import raysearch
from neighbour import shift

def train(config):
    from ray import tune
    tune.report({"score": shift(config["x"]), "pid": os.getpid()})

run = raysearch.optimize(train, {"x": [1]}, trial_timeout=100, out="run")
trial = run.get_trials().iloc[0]
print(trial["score"], trial["pid"] != os.getpid(), "ray" in sys.modules)
"""


def read_records(path):
    return sorted(read_trial_records(RunDirectory(path).location), key=lambda r: r.params["x"])


def test_callable_runs_in_caller_with_its_warnings_and_threads(tmp_path):
    lock, thread_counts = threading.Lock(), set()

    def train(params):
        with lock:
            thread_counts.update(library["num_threads"] for library in threadpool_info())
        warnings.warn("from the objective", stacklevel=1)
        return params["x"]

    import scipy.linalg  # noqa: F401 (only a loaded library can be limited)

    with threadpool_limits(2), pytest.warns(UserWarning, match="from the objective"):
        raysearch.optimize(train, **GRID, out=tmp_path / "inline")
    assert thread_counts == {2}
    with pytest.raises(InputError, match=r"Cannot pickle <train>.*_thread\.lock"):
        raysearch.optimize(train, **GRID, workers=2, out=tmp_path / "workers")
    assert not (tmp_path / "workers").exists()


def test_script_without_main_guard_reports_through_tune_in_worker(tmp_path):
    (tmp_path / "neighbour.py").write_text("def shift(x):\n    return x + 10\n")
    (tmp_path / "script.py").write_text(SCRIPT)
    process = launch_process(program=("script.py",), cwd=tmp_path)
    output, errors = process.communicate()
    assert output.split() == ["11.0", "True", "False"], errors


@pytest.mark.parametrize("copy_on_node", [None, "def train(params): return -1"])
def test_user_module_is_sent_by_value_to_node_without_same_copy(
    copy_on_node, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_helper.py").write_text("def double(x): return 2 * x")
    source = "from own_helper import double\ndef train(params): return double(params['x'])"
    (file := tmp_path / "own_training.py").write_text(source)
    function = importlib.import_module("own_training").train
    payload = pickle.dumps(serialize_user_objects(["<train>"], {"<train>": function}))
    assert pickle.loads(payload)["<train>"].load_object() is function
    del sys.modules["own_training"], sys.modules["own_helper"]
    (tmp_path / "own_helper.py").unlink()
    file.write_text(copy_on_node) if copy_on_node else file.unlink()
    importlib.invalidate_caches()
    assert pickle.loads(payload)["<train>"].load_object()({"x": 4}) == 8
    sys.modules.pop("own_training", None)


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_running_trials_receive_refreshed_rules(engine, tmp_path, monkeypatch, shared_ray):
    running, receive_reports, step_seconds = {}, Coordinator.receive_reports, 0.02

    def train(params, trial):
        for _ in range(10_000):
            trial.report(params["x"])
            if params["x"] == 1 and len(trial.reports) == 3:
                os._exit(1)
            time.sleep(step_seconds)

    def record_activity(coordinator, trial_id, reports):
        rule = receive_reports(coordinator, trial_id, reports)
        trials = coordinator.get_activity().running_trials
        running.update({t.params["x"]: t.last_report for t in trials if t.last_report})
        return rule

    monkeypatch.setattr(Coordinator, "receive_reports", record_activity)
    monkeypatch.setattr(SearchRunner, "receive_reports", lambda *_: user_code.StepRule(1, 1.5))
    settings = {"engine": engine, "workers": 2, "out": tmp_path}
    with pytest.raises(raysearch.RaysearchError, match="1 x pruned"):
        raysearch.optimize(train, **GRID, **settings)
    crashed, pruned = read_records(tmp_path)
    assert (crashed.status.label, len(crashed.reports)) == ("failed", 3)
    assert (pruned.status.label, pruned.score) == ("pruned", 2)
    assert running[2][1] == {"score": 2}


def test_estimator_instance_is_cloned_and_gives_same_trials_on_workers(tmp_path):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    estimator = make_pipeline(FunctionTransformer(lambda x: x * 2), Ridge())
    model = {"estimator": estimator, "space": {"ridge__alpha": [0.1, 10.0]}}
    settings = {"model": model, "searcher": "grid", "outer_folds": 0}
    inline = raysearch.fit(make_projects(), "cost", out=tmp_path / "inline", **settings)
    pooled = raysearch.fit(make_projects(), "cost", workers=2, out=tmp_path / "pool", **settings)
    assert sorted(pooled.trials["score"]) == pytest.approx(sorted(inline.trials["score"]))
    assert not hasattr(estimator[-1], "coef_")


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    script = tmp_path / "nvidia-smi"
    script.write_text("#!/bin/sh\necho 'GPU 0: Mock'\necho 'GPU 1: Mock'\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv(resources.GPU_VARIABLE, raising=False)


@pytest.mark.parametrize(
    ("visible", "gpus", "expected"),
    [(None, 1, "0 1"), (None, 2, "0,1"), (None, 0.5, "0 1 0 1"), ("1,-1,0", 1, "1")],
)
def test_assign_gpus_divides_visible_gpus(visible, gpus, expected, two_gpus, monkeypatch):
    if visible:
        monkeypatch.setenv(resources.GPU_VARIABLE, visible)
    assigned = [environment[resources.GPU_VARIABLE] for environment in resources.assign_gpus(gpus)]
    assert assigned == expected.split()


def test_local_worker_sees_only_its_gpus(two_gpus, tmp_path):
    def count_gpus(params):
        return len(json.loads(f"[{os.environ['CUDA_VISIBLE_DEVICES']}]"))

    settings = GRID | {"engine": "local", "workers": 4}
    run = raysearch.optimize(count_gpus, **settings, gpus=2, out=tmp_path / "run")
    assert {record.score for record in read_records(run.path)} == {2}
    assert len({record.worker for record in read_records(run.path)}) == 1
    with pytest.raises(InputError, match="`gpus` is 3, and this machine has 2 visible"):
        raysearch.optimize(count_gpus, **settings, gpus=3, out=tmp_path / "too-many")


def test_ray_that_cannot_grow_rejects_missing_gpus(tmp_path, shared_ray):
    with pytest.raises(InputError, match="`gpus` is 64, and no node of the Ray cluster"):
        raysearch.optimize(len, **GRID, gpus=64, out=tmp_path / "run")


@pytest.mark.parametrize(("workers", "expected"), [(None, 6), (1, 1)])
def test_refit_gets_idle_cores(workers, expected, tmp_path, monkeypatch):
    thread_counts, run_tasks = [], WorkerContext.run_tasks

    def record_thread_counts(context, tasks, seconds_left):
        thread_counts.extend(task.thread_count for task in tasks if isinstance(task, RefitTask))
        return run_tasks(context, tasks, seconds_left)

    monkeypatch.setattr("raysearch.backends.selection.get_cpu_count", lambda: 6)
    monkeypatch.setattr(WorkerContext, "run_tasks", record_thread_counts)
    settings = {"model": "lssvm", "evaluations": 3, "outer_folds": 0, "workers": workers}
    raysearch.fit(make_projects(), "cost", out=tmp_path, **settings)
    assert thread_counts == [expected]
