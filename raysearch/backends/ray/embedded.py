"""An embedded Ray: loopback only, with no telemetry, and shut down when its block ends."""

import inspect
import json
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from subprocess import DEVNULL, PIPE
from typing import Any

from raysearch.errors import RaysearchError

MULTI_NODE_VARIABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# Ray reads these as it is imported.
ISOLATION_ENVIRONMENT = {
    MULTI_NODE_VARIABLE: "0",  # on any system: listen on loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working directory
    "RAY_ADDRESS": None,
    "RAY_RUNTIME_ENV_HOOK": None,
    "RAY_AUTH_MODE": "token",
}
# Ray has no switch for its cloud-metadata probes, but makes them with `requests`, which rejects
# a proxy without a host before it opens a socket or looks up a name. gRPC must not try that proxy.
NO_PROBE_ENVIRONMENT = {
    "http_proxy": "http://",
    "no_proxy": None,
    "NO_PROXY": None,
    "grpc_proxy": "",
}
AUTH_TOKEN = secrets.token_hex(32)  # one per process, since Ray caches the first that it reads
SAVED_PROXIES_VARIABLE = "RAYSEARCH_PROXIES"
MAX_TEMP_ROOT_BYTES = 16
SHUTDOWN_TIMEOUT_SECONDS = 5.0
# Its stdin closes when the driver exits. On Linux, Ray's two agents would outlive a killed driver
# by a minute: they are the processes of the driver's group with an open file in the directory.
CLEANUP_SCRIPT = """
import contextlib, glob, os, shutil, sys, time
directory = os.path.realpath(sys.argv[1])
group = os.name == "posix" and os.getpgid(int(sys.argv[2]))
sys.stdin.read()
for delay in (0.2, 2.5):
    time.sleep(delay)
    for file in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            pid = int(file.split("/")[2])
            if os.getpgid(pid) == group and os.readlink(file).startswith(directory + "/"):
                os.kill(pid, 9)
    shutil.rmtree(directory, ignore_errors=True)
"""


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def override_environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables for a block; None unsets one."""
    previous_values = {name: os.environ.get(name) for name in values}
    _set_environment(values)
    try:
        yield
    finally:
        _set_environment(previous_values)


def restore_proxies() -> None:
    """Restore the user's proxy variables in a worker, since user code may need them."""
    _set_environment(json.loads(os.environ.get(SAVED_PROXIES_VARIABLE, "{}")))


def get_isolation_environment() -> dict[str, str | None]:
    return ISOLATION_ENVIRONMENT | {"RAY_AUTH_TOKEN": AUTH_TOKEN}


def can_embed() -> bool:
    """Return whether Ray is not yet imported, or was restricted to loopback on import."""
    if "ray" not in sys.modules:
        return True
    import ray

    # Older versions default to no token authentication, and read RAY_AUTH_MODE only on import.
    version = tuple(int(number) for number in ray.__version__.split(".")[:2])
    if version < (2, 61) and os.environ.get("RAY_AUTH_MODE") != "token":
        return False
    return (
        os.environ.get(MULTI_NODE_VARIABLE) == "0"
        and ip_address(ray.util.get_node_ip_address()).is_loopback
    )


@contextmanager
def create_temp_directory() -> Iterator[str]:
    """Create a temporary directory that is removed even if this process is killed."""
    # Ray creates Unix sockets in it, whose paths are limited to about 100 bytes.
    root = tempfile.gettempdir()
    root = "/tmp" if os.name == "posix" and len(os.fsencode(root)) > MAX_TEMP_ROOT_BYTES else root
    directory = tempfile.mkdtemp(prefix="rs", dir=root)
    command = [sys.executable, "-I", "-S", "-c", CLEANUP_SCRIPT, directory, str(os.getpid())]
    with subprocess.Popen(
        command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
    ) as cleanup_process:
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
            cleanup_process.kill()
            cleanup_process.wait()


def init_ray(**options: Any) -> None:
    """Call `ray.init(**options)` without its logs and deprecation warnings."""
    import ray

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module=r"ray\.")
        ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)


@contextmanager
def start_embedded_ray(cpus: int) -> Iterator[None]:
    """Start Ray for this process alone."""
    if not can_embed():
        raise RaysearchError("Ray was imported before it could be confined to this machine.")
    proxies = {
        SAVED_PROXIES_VARIABLE: json.dumps(
            {name: os.environ.get(name) for name in NO_PROBE_ENVIRONMENT}
        )
    }
    # Ray prints warnings once it has four times as many processes as it may start at once.
    concurrency = {
        "RAY_worker_maximum_startup_concurrency": str(max(os.cpu_count() or 1, cpus // 2))
    }
    # Ray 2.52 would otherwise send its loopback metrics through the user's proxy.
    direct_hosts = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    bypass = {"no_grpc_proxy": ",".join(filter(None, ["127.0.0.1", direct_hosts]))}
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    with (
        create_temp_directory() as temp_directory,
        override_environment(get_isolation_environment() | bypass | {"RAY_TMPDIR": temp_directory}),
    ):
        try:
            with override_environment(NO_PROBE_ENVIRONMENT | proxies | concurrency):
                init_ray(
                    address="local",
                    num_cpus=cpus,
                    include_dashboard=False,
                    object_store_memory=256 * 2**20,
                )
            if callable(sigterm_handler):
                signal.signal(signal.SIGTERM, sigterm_handler)  # ray.init replaced the handler
            yield
        finally:
            _shutdown_ray(temp_directory)


def _shutdown_ray(temp_directory: str) -> None:
    """Stop the Ray whose session is in `temp_directory`, and wait for its processes to exit."""
    import psutil
    import ray

    if "wait_for_processes" in inspect.signature(ray.shutdown).parameters:  # Ray 2.57 and later
        ray.shutdown(wait_for_processes=True)
        return
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(temp_directory + os.sep in argument for argument in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    ray.shutdown()
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    for process in processes:
        with suppress(psutil.Error):  # psutil.wait_procs would also wait for orphaned zombies
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
