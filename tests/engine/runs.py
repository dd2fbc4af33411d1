"""Small synthetic runs, and helpers that run the program as a subprocess."""

import os
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pandas as pd
import psutil
import yaml

ROOT, HERE = Path(__file__).parents[2], Path(__file__).parent
# Imported as a top-level module, since in a worker `tests` may be some installed package's.
sys.path.append(str(HERE))
user_code = import_module("user_code")
QUICK_SETTINGS = {"model": "lssvm", "evaluations": 8, "outer_folds": 3}


def make_projects(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    area, floors = rng.uniform(100, 900, rows).round(1), rng.integers(1, 9, rows)
    frame = rng.choice(["steel", "timber", "brick"], rows)
    cost = area * (3 + floors) * np.where(frame == "steel", 1.5, 1) * rng.lognormal(0, 0.05, rows)
    return pd.DataFrame({"area": area, "floors": floors, "frame": frame, "cost": cost.round()})


def make_objective_settings(objective, **settings):
    defaults = {
        "space": user_code.SPACE,
        "searcher": "random",
        "evaluations": 30,
        "deterministic": True,
    }
    return {"objective": user_code.get_import_path(objective)} | defaults | settings


def write_yaml(file, settings):
    file.write_text(yaml.safe_dump(settings, sort_keys=False))
    return file


def get_comparable_results(run):
    """The results that must not depend on the backend, the worker count or interruptions."""
    trials = run.trials.drop(columns=["seconds", "node", "start_time", "worker"]).to_csv()
    return trials, run.summary["best"], run.summary["held_out"]


def snapshot_directory(directory):
    return {file: file.is_file() and file.read_bytes() for file in Path(directory).rglob("*")}


def restore_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it ignored


def launch_process(*arguments, program=("-m", "raysearch"), env=None, **options):
    defaults = {"stdout": PIPE, "stderr": PIPE, "text": True, "preexec_fn": restore_sigint}
    variables = os.environ | {"PYTHONPATH": f"{ROOT}:{HERE}"} | (env or {})
    return subprocess.Popen(
        [sys.executable, "-P", *program, *map(str, arguments)],
        env={name: str(value) for name, value in variables.items() if value is not None},
        start_new_session=True,
        **defaults | options,
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition is false after {seconds} s"
        time.sleep(0.05)


def filter_running(processes):
    def is_running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_running, processes))
