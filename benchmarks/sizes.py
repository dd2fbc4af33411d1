"""Every entry point, from the shell and from Python, on synthetic tables of five shapes.

    python benchmarks/sizes.py [--shape 1000x10]...

Shell times include starting Python and writing the report. Memory is the peak of any one process.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from scipy.stats import loguniform
from sklearn.linear_model import Ridge

import raysearch

SHAPES = ["30x10", "1000x10", "10000x10", "1000000x10", "1000x500"]
EXPERIMENT = {"target": "cost", "models": ["lssvm"], "evaluations": 20}
COMPARISON = {"model": "loglinear", "evaluations": 10, "repeats": 3}


def make_synthetic_table(row_count, column_count):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.5, (row_count, column_count - 1)).round(4)
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(column_count - 1)])
    ground = rng.integers(3, size=row_count)
    cost = 100 * x[:, 0] ** 0.8 * (1 + np.tanh(x[:, 1] * x[:, 2])) * (1 + 0.3 * ground)
    extra_columns = {"ground": np.array(["clay", "sand", "rock"])[ground]}
    extra_columns["cost"] = (cost * rng.lognormal(0, 0.1, row_count)).round(2)
    return pd.concat([frame, pd.DataFrame(extra_columns)], axis=1)


def time_command(*arguments):
    """Run a command. Return its seconds and the peak megabytes of it or of any of its workers."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "raysearch", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(errors.decode())
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def time_call(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def measure_entry_points(frame):
    frame.to_csv("table.csv", index=False)
    frame[:1].to_csv("row.csv", index=False)
    with open("experiment.yaml", "w") as file:
        print(EXPERIMENT | {"data": "table.csv"}, file=file)
    table = ("table.csv", "--target", "cost")
    compare_flags = [f"--{name}={value}" for name, value in COMPARISON.items()]
    from_shell = {
        "fit": time_command("fit", *table, "--out", "fitted"),
        "run": time_command("run", "experiment.yaml", "--out", "ran"),
        "resume": time_command("resume", "ran", "--evaluations", 30),
        "compare": time_command("compare", *table, *compare_flags, "--out", "compared"),
        "predict 1 row": time_command("predict", "fitted", "row.csv"),
        "predict all": time_command("predict", "fitted", "table.csv", "--out", "estimates.csv"),
        "inspect": time_command("inspect", *table),
    }
    result = {name: f"{seconds:.1f}" for name, (seconds, _) in from_shell.items()}
    search = raysearch.SwarmSearchCV(Ridge(), {"alpha": loguniform(1e-3, 1e3)}, n_iter=20)
    from_python = {
        "run": time_call(raysearch.run, EXPERIMENT, data=frame, out="ran-2"),
        "resume": time_call(raysearch.resume, "ran-2", evaluations=30),
        "compare": time_call(raysearch.compare, frame, "cost", out="compared-2", **COMPARISON),
        "predict 1 row": time_call(raysearch.load("fitted").predict, frame[:1]),
    }
    for name, seconds in from_python.items():
        result[name] += f" ({seconds:.2f})"
    result["SwarmSearchCV"] = f"({time_call(search.fit, frame.iloc[:, :-2], frame['cost']):.2f})"
    result["Table, MB"] = f"{frame.memory_usage(deep=True).sum() / 2**20:.1f}"
    return result | {"Peak in fit, MB": f"{from_shell['fit'][1]:.0f}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append")
    logging.getLogger("raysearch").setLevel(logging.ERROR)
    for number, shape in enumerate(parser.parse_args().shape or SHAPES):
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            result = measure_entry_points(make_synthetic_table(*map(int, shape.split("x"))))
        if not number:
            print("| Shape |", " | ".join(result), "|\n" + "|---" * (len(result) + 1) + "|")
        print(f"| {shape} |", " | ".join(result.values()), "|", flush=True)


if __name__ == "__main__":
    main()
