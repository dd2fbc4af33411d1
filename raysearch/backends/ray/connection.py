"""Connecting to a Ray cluster by its address."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from raysearch.backends.ray.embedded import MULTI_NODE_VARIABLE, init_ray, override_environment
from raysearch.errors import InputError, RaysearchError

CONNECT_TIMEOUT_SECONDS = 5.0


def is_connected() -> bool:
    """Return whether the caller has already started or joined a Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    check_address(address)
    with override_environment({"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}):
        import ray
    from ray.exceptions import RayError

    from raysearch.backends.ray.driver_node import start_driver_node

    with nullcontext() if address == "auto" else start_driver_node(address):
        try:
            init_ray(address=address)
        except (OSError, RuntimeError, ValueError, RayError) as error:
            raise RaysearchError(f"Cannot join the Ray cluster at {address}: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()


def check_address(address: str | None) -> None:
    """Raise if this machine cannot join `address`, which Ray might retry for many minutes."""
    if address is None:
        return
    if address == "auto":
        if endpoint := _parse_endpoint(auto_address := _find_auto_address()):
            _check_reachable(auto_address, endpoint)
        return
    if not (endpoint := _parse_endpoint(address)):
        raise InputError(
            f"--address takes auto or the head's HOST:PORT, not {address!r}. "
            "Where only ssh or the dashboard can be reached, use `ray submit` or `ray job submit`."
        )
    _check_multi_node_support(address)
    _check_reachable(address, endpoint)


def _parse_endpoint(address: str) -> tuple[str, int] | None:
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        return None
    return host.strip("[]"), int(port)


def _find_auto_address() -> str:
    """Return the address that `ray.init("auto")` would use, or "" if it would find a live node.

    A head that was killed, or whose machine restarted, leaves its address in a file.
    """
    from raysearch.backends.ray.driver_node import has_local_node

    if address := os.environ.get("RAY_ADDRESS"):
        return address
    if not has_local_node():
        directory = os.environ.get("RAY_TMPDIR") or (
            "/tmp" if sys.platform == "darwin" else tempfile.gettempdir()
        )
        with suppress(OSError):
            return Path(directory, "ray", "ray_current_cluster").read_text(encoding="utf-8").strip()
    return ""


def _check_reachable(address: str, endpoint: tuple[str, int]) -> None:
    try:
        socket.create_connection(endpoint, CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise RaysearchError(f"Cannot reach the Ray cluster at {address}: {error}.") from None


def _check_multi_node_support(address: str) -> None:
    """Raise if `ray start` would refuse to make this machine a node of the cluster."""
    from raysearch.backends.ray.driver_node import has_local_node

    system = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform)
    is_enabled = os.environ.get(MULTI_NODE_VARIABLE, "").lower() in ("1", "true")
    if system and not is_enabled and not has_local_node():
        raise InputError(
            f"--address {address} makes this machine a node of the cluster, and Ray does not "
            f"support that on {system}. Use `ray job submit` or `ray submit`, which run the driver "
            f"on the head, or set {MULTI_NODE_VARIABLE}=1 to try it anyway."
        )
