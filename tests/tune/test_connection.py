import socket
from types import SimpleNamespace

import pytest

from raysearch.backends.ray import connection, driver_node
from raysearch.backends.ray.connection import check_address
from raysearch.backends.ray.embedded import MULTI_NODE_VARIABLE
from raysearch.errors import InputError, RaysearchError


@pytest.mark.parametrize(("platform", "system"), [("darwin", "macOS"), ("win32", "Windows")])
def test_check_address_explains_unsupported_platform(platform, system, monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setattr(connection, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(driver_node, "has_local_node", lambda: False)
    monkeypatch.delenv(MULTI_NODE_VARIABLE, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(InputError, match=f"on {system}. Use `ray job submit`"):
            check_address(address)
        check_address("auto")
        monkeypatch.setenv(MULTI_NODE_VARIABLE, "1")
        check_address(address)
        monkeypatch.delenv(MULTI_NODE_VARIABLE)
        monkeypatch.setattr(driver_node, "has_local_node", lambda: True)
        check_address(address)


@pytest.mark.parametrize("source", ["file", "variable"])
def test_check_address_rejects_stale_auto_address(source, monkeypatch, tmp_path):
    monkeypatch.setattr(driver_node, "has_local_node", lambda: False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        if source == "file":
            (tmp_path / "ray").mkdir()
            (tmp_path / "ray/ray_current_cluster").write_text(address)
        else:
            monkeypatch.setenv("RAY_ADDRESS", address)
        check_address("auto")
    with pytest.raises(RaysearchError, match=f"Cannot reach the Ray cluster at {address}"):
        check_address("auto")
