"""The threads and GPUs of the workers on this machine."""

import os
import subprocess
from functools import cache
from itertools import takewhile

from raysearch.errors import InputError

GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"
GPU_QUERY_TIMEOUT_SECONDS = 30.0


def build_thread_environment(thread_count: int) -> dict[str, str]:
    """Return the variables that limit the numerical libraries that are loaded later."""
    limits = {f"{pool}_NUM_THREADS": str(thread_count) for pool in ("OMP", "OPENBLAS", "MKL")}
    # A one-thread worker borrows idle cores for a last fit. If other programs need those cores,
    # threads that spin at each barrier make it ten times slower than one thread.
    return limits | ({"OMP_WAIT_POLICY": "passive"} if thread_count == 1 else {})


@cache
def get_cpu_count() -> int:
    from joblib import cpu_count  # it respects CPU affinity and container limits

    return cpu_count()


def assign_gpus(gpus_per_worker: float) -> list[dict[str, str]]:
    """Return the environment of each worker that this machine's GPUs can hold. Raise if none."""
    gpu_ids = _list_gpu_ids()
    if len(gpu_ids) < gpus_per_worker:
        raise InputError(
            f"`gpus` is {gpus_per_worker:g}, and this machine has {len(gpu_ids) or 'no'} visible "
            f"NVIDIA GPU{'s' * (len(gpu_ids) > 1)}. Check nvidia-smi and {GPU_VARIABLE}, remove "
            "--gpus, or name a cluster with --address."
        )
    if gpus_per_worker < 1:  # round robin, so that few workers do not share one GPU
        assignments = gpu_ids * int(1 / gpus_per_worker)
    else:
        size = int(gpus_per_worker)
        starts = range(0, len(gpu_ids) - size + 1, size)
        assignments = [",".join(gpu_ids[start : start + size]) for start in starts]
    return [{GPU_VARIABLE: assignment} for assignment in assignments]


def _list_gpu_ids() -> list[str]:
    try:
        output = subprocess.check_output(
            ["nvidia-smi", "-L"],
            text=True,
            stderr=subprocess.DEVNULL,
            timeout=GPU_QUERY_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    count = sum(line.startswith("GPU ") for line in output.splitlines())
    if GPU_VARIABLE not in os.environ or not count:
        return list(map(str, range(count)))

    def is_valid(gpu_id: str) -> bool:
        return int(gpu_id) < count if gpu_id.isdecimal() else gpu_id.startswith(("GPU-", "MIG-"))

    # CUDA ignores an invalid entry and all that follow it.
    return list(takewhile(is_valid, map(str.strip, os.environ[GPU_VARIABLE].split(","))))
