"""Synthetic objectives for scale.py. Workers import this module, so it has no heavy imports."""

import os
import random
import time
from pathlib import Path

DIMENSIONS = [f"x{index}" for index in range(6)]
SPACE = {name: {"low": 0.0, "high": 1.0} for name in DIMENSIONS}


def evaluate_quadratic(params):
    return sum((params[name] - 0.1 * index) ** 2 for index, name in enumerate(DIMENSIONS, 2))


def sleep_and_evaluate(params):
    """Sleep for a log-normal time (σ = 1) and log it. Return -1 once the file `stop` exists."""
    log_directory = Path(params["log_directory"])
    if (log_directory / "stop").exists():
        return -1.0
    start_time, seconds = time.time(), params["median_seconds"] * random.lognormvariate(0, 1)
    with open(log_directory / f"{os.getpid()}.sleeps", "a") as file:
        print(start_time, start_time + seconds, file=file)
    while (remaining := start_time + seconds - time.time()) > 0:
        time.sleep(min(remaining, 0.5))
        if (log_directory / "stop").exists():
            break
    return evaluate_quadratic(params)
