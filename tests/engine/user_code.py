"""A user's objective functions. Workers import this, so it stays light."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

SPACE = {"x": {"low": -3.0, "high": 3.0}, "n": {"low": 1, "high": 9}, "kind": ["a", "b"]}


def get_import_path(name):
    return f"{__name__}:{name}"


def quadratic_objective(params):
    return (params["x"] - 1) ** 2 + abs(params["n"] - 4) + (params["kind"] == "b")


def variable_delay_objective(params):
    """Results arrive out of order."""
    time.sleep(0.004 * (params["n"] % 3))
    return quadratic_objective(params)


def counting_objective(params):
    """Adds a byte to the file CALLS. Past STALL_AFTER bytes it hangs, and past STOP_AFTER stops."""
    with open(os.environ["CALLS"], "ab", buffering=0) as file:
        file.write(b".")
        calls = file.tell()
    if calls > int(os.environ.get("STALL_AFTER", calls)):
        time.sleep(600)
    if calls > int(os.environ.get("STOP_AFTER", calls)):
        raise KeyboardInterrupt
    return quadratic_objective(params)


def flaky_objective(params):
    if params["n"] == 1:
        raise ValueError(f"diverged at {params['x']}")
    if params["n"] == 2:
        sys.exit(3)
    return {3: float("nan"), 4: "good", 5: -float("inf")}.get(
        params["n"], quadratic_objective(params)
    )


def always_raise(params):
    raise ZeroDivisionError("never works")


def fail_by_mode(params):
    """If n is 9, fails in the way that params["mode"] names, and logs the call."""
    if params["n"] == 9:
        with open(params["log"], "a") as file:
            print(params["mode"], file=file)
        if params["mode"] == "segfault":
            ctypes.string_at(0)
        elif params["mode"] == "exit":
            os._exit(0)
        elif params["mode"] == "memory":
            raise MemoryError
        ctypes.PyDLL(None).sleep(600)  # native code that holds the GIL
    return quadratic_objective(params)


def spawn_daemon_and_block(params):
    """Starts a process in a new session, writes its pid to CALLS, and blocks holding the GIL."""
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path(os.environ["CALLS"]).write_text(f"{daemon.pid} {os.getpid()}")
    ctypes.PyDLL(None).sleep(600)


def block_if_requested(params):
    """Blocks for as long as the file in params["blocker"] exists."""
    while os.path.exists(params.get("blocker", "")):
        time.sleep(0.01)
    return params["x"]


def exit_process_once(params):
    if params["n"] > 6 and not Path(os.environ["CALLS"]).exists():
        Path(os.environ["CALLS"]).touch()
        os._exit(7)
    return quadratic_objective(params)


def slow_objective(params):
    time.sleep(0.3)
    return quadratic_objective(params)


def block_forever(params):
    time.sleep(600)


def printing_objective(params):
    print("chatter")
    os.write(1, b"chatter\n")
    ctypes.CDLL(None).puts(b"chatter")
    return quadratic_objective(params)


def count_threads(params):
    import threadpoolctl

    return {"threads": max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())}


class ShrunkRegressor:
    """Least squares, shrunk. Given a file as `stall`, it creates that and hangs."""

    def __init__(self, shrink=1.0, stall=""):
        self.shrink, self.stall = shrink, stall

    def get_params(self):
        return {"shrink": self.shrink, "stall": self.stall}

    def set_params(self, **params):
        vars(self).update(params)
        return self

    def fit(self, x, y):
        import numpy as np

        if self.stall:
            Path(self.stall).touch()
            time.sleep(600)
        self.centre, self.mean = x.mean(axis=0), y.mean()
        self.slopes = np.linalg.lstsq(x - self.centre, y - self.mean)[0]
        return self

    def predict(self, x):
        return self.mean + self.shrink * (x - self.centre) @ self.slopes


class StepRule:
    """A stopping rule for trials whose loss is above `max_loss` at `step` or later."""

    def __init__(self, step, max_loss=0.0):
        self.step, self.max_loss = step, max_loss

    def should_stop(self, steps, outcomes):
        return steps[-1] >= self.step and outcomes[-1].losses[0] > self.max_loss
