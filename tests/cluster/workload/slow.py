"""User code that is slow while the block file exists."""

import os
import time
from pathlib import Path

import psutil
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info


class SlowRidge(Ridge):
    def fit(self, x, y):
        if Path("/run/shared/block").exists():
            Path("/tmp/worker.pid").write_text(str(os.getpid()))
            for process in psutil.Process().parents():
                if process.name().startswith("ray::"):
                    Path("/tmp/actor.pid").write_text(str(process.pid))
            time.sleep(0.4)
        return super().fit(x, y)


def count_threads(_):
    return max(pool["num_threads"] for pool in threadpool_info())
