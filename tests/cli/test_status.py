import io
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import raysearch
from raysearch import InputError
from raysearch.report.status import read_status
from raysearch.storage import lease
from raysearch.storage.directory import RunDirectory
from raysearch.storage.live_status import read_live_status
from tests.engine.runs import wait_until

POINTS = [{"x": x} for x in (3, -1, 2, 5, 4)]
SETTINGS = {"space": {"x": {"low": -9, "high": 9, "integer": True}}, "evaluations": 5}


def test_status_trials_and_load_follow_live_run(tmp_path, cli):
    path, is_released = tmp_path / "run", threading.Event()

    def train(params):
        if params["x"] < 0:
            raise ValueError("x is negative")
        if params["x"] == 5:
            assert is_released.wait(60)
        return params["x"]

    def is_blocked():
        live = read_live_status(RunDirectory(path).location)
        is_running = live and [trial["params"] for trial in live["running"]] == [{"x": 5}]
        return is_running and read_status(RunDirectory(path))["evaluations"] == 3

    with ThreadPoolExecutor() as executor:
        future = executor.submit(
            raysearch.optimize, train, points_to_evaluate=POINTS, out=path, **SETTINGS
        )
        try:
            wait_until(is_blocked)
            status = json.loads(cli("status", path, "--json").out)
            text = cli("status", path).out
            top = pd.read_csv(io.StringIO(cli("trials", path, "--top", 9).out))
            live_run = raysearch.load(path)
            assert live_run.best_params == {"x": 2}
            with pytest.raises(InputError, match="still running"):
                live_run.report()
        finally:
            is_released.set()
        future.result()
    expected = {"state": "running", "ok": 2, "failed": 1, "planned_evaluations": 5}
    assert status.items() >= (expected | {"workers": 1, "busy_workers": 1}).items()
    assert status["best"]["params"] == {"x": 2}
    for part in ("3 of 5 trials", "1 of 1 busy", "x=5", "1 x ValueError: x is negative"):
        assert part in text
    assert top["x"].tolist() == [2, 3]
    assert live_run.summary["evaluations"] == 5
    assert read_status(RunDirectory(path))["state"] == "finished"
    events = EventAccumulator(str(path / "tensorboard/workers")).Reload()
    assert max(point.value for point in events.Scalars("workers/utilisation")) == 1


@pytest.mark.parametrize("is_remote", [False, True])
def test_status_of_killed_run_is_interrupted(tmp_path, cli, monkeypatch, is_remote):
    path = tmp_path / "it's a run"
    script = f"""
import os, time, raysearch
def train(params):
    if params["x"] == 5:
        while not os.path.exists({str(path / "journal/status.json")!r}):
            time.sleep(0.05)
        os._exit(9)
    return params["x"]
raysearch.optimize(train, points_to_evaluate={POINTS}, out={str(path)!r}, **{SETTINGS})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    if is_remote:
        monkeypatch.setattr(lease, "_get_pid_namespace", lambda: "another host")
        monkeypatch.setattr(lease, "FRESH_STATUS_SECONDS", 0)
        monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.1)
    assert "interrupted; continue it with: raysearch resume '" in cli("status", path).out
    with pytest.raises(InputError, match="raysearch resume"):
        raysearch.load(path)
