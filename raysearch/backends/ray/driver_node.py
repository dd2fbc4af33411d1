"""A Ray node without CPUs, for a driver on a machine that is not part of the cluster.

Ray lets a driver connect only through a node on its own machine.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points

import psutil

from raysearch.errors import RaysearchError

START_OPTIONS = ["--num-cpus=0", "--num-gpus=0", "--object-store-memory=268435456", "--block"]


@contextmanager
def start_driver_node(address: str) -> Iterator[None]:
    """Make this machine a node of the cluster for a block, unless it is a node already."""
    if has_local_node():
        yield
        return
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, "start", f"--address={address}", *START_OPTIONS],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # it must survive Ctrl-C until the driver disconnects
        ) as node_process,
    ):
        while not has_local_node():
            if node_process.poll() is not None:
                log.seek(0)
                cause = " ".join(log.read().rpartition("Error: ")[2].split())[-600:]
                raise RaysearchError(f"Cannot join the Ray cluster at {address}: {cause}")
            time.sleep(0.2)
        yield


def has_local_node() -> bool:
    processes = (process.info for process in psutil.process_iter(["name", "status"]))
    return any(
        process["name"] in ("raylet", "raylet.exe") and process["status"] != psutil.STATUS_ZOMBIE
        for process in processes
    )


def _terminate_with_driver() -> None:
    os.read(0, 1)  # returns when the driver closes the pipe, or dies
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_terminate_with_driver, daemon=True).start()
    entry_points(group="console_scripts")["ray"].load()()
