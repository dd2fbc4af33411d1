"""The embedded Ray, started from a script that has already imported Ray with its defaults."""

import ipaddress
import json
import os
import select
import signal
import socket
import tempfile
from pathlib import Path

import psutil
import pytest

from raysearch.backends.ray.embedded import ISOLATION_ENVIRONMENT
from tests.engine.runs import filter_running, launch_process, wait_until

# Loaded by every Python process, to record and block each connection to another host.
AUDIT_HOOK = """
import os, sys

def audit_socket(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (None, "localhost", "::1", os.uname().nodename) and host[:4] != "127.":
        with open(os.environ["ATTEMPTS"], "a") as file:
            print(host, file=file)
        raise OSError("blocked by the test")

sys.addaudithook(audit_socket)
"""
OBJECTIVE = """
import json, os, pathlib, sys, time

def objective(params):
    observed = {"proxy": os.environ.get("http_proxy"), "file": __file__}
    observed["paths"] = [os.getcwd(), *sys.path]
    pathlib.Path("observed.part").write_text(json.dumps(observed))
    os.rename("observed.part", "observed.json")
    while not os.path.exists("unblock"):
        time.sleep(0.05)
    return params["x"]
"""
SCRIPT = """
import os, ray, raysearch
before = dict(os.environ)
try:
    settings = {"objective": "user_module:objective", "space": {"x": [1, 2]}}
    raysearch.run(settings, out="run", engine="ray", workers=1)
except KeyboardInterrupt:
    print("interrupted")
assert not ray.is_initialized()
assert not [name for name in os.environ.keys() - before.keys() if name.startswith("RAY")]
"""


@pytest.fixture
def decoy_server():
    """A port that simulates the user's proxy and cluster. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def temp_directory():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        yield Path(directory)


@pytest.fixture
def script(tmp_path, decoy_server, temp_directory):
    """The script's process and its descendants, while the objective waits for `unblock`."""
    address = f"127.0.0.1:{decoy_server.getsockname()[1]}"
    for directory in ("site", "home", "user_tmp/ray"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "user_tmp/ray/ray_current_cluster").write_text(address)
    (tmp_path / "site/sitecustomize.py").write_text(AUDIT_HOOK)
    (tmp_path / "user_module.py").write_text(OBJECTIVE)
    env = dict.fromkeys([*ISOLATION_ENVIRONMENT, "RAY_AUTH_TOKEN", "no_proxy", "NO_PROXY"]) | {
        "RAY_ADDRESS": address,
        "RAY_TMPDIR": tmp_path / "user_tmp",
        "http_proxy": f"http://{address}",
        "ATTEMPTS": tmp_path / "attempts",
        "HOME": tmp_path / "home",
        "TMPDIR": temp_directory,
        "PYTHONPATH": f"{tmp_path / 'site'}:{Path(__file__).parents[2]}",
    }
    process = launch_process(program=("-c", SCRIPT), env=env, cwd=tmp_path)
    try:
        wait_until(lambda: (tmp_path / "observed.json").exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()[1]
        yield process, psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
        process.communicate()


def test_embedded_ray_uses_only_loopback_and_cleans_up(
    script, tmp_path, decoy_server, temp_directory
):
    process, descendants = script
    sockets = [
        connection
        for child in filter_running(descendants)
        for connection in child.net_connections()
    ]
    listening = [connection for connection in sockets if connection.status == psutil.CONN_LISTEN]
    assert len(listening) >= 4
    for endpoint in [connection.laddr for connection in listening] + [
        connection.raddr for connection in sockets if connection.raddr
    ]:
        assert ipaddress.ip_address(endpoint.ip.removeprefix("::ffff:")).is_loopback
    observed = json.loads((tmp_path / "observed.json").read_text())
    assert observed["proxy"] == f"http://127.0.0.1:{decoy_server.getsockname()[1]}"
    assert observed["file"] == str(tmp_path / "user_module.py")
    # Ray would unpack an uploaded working_dir or py_modules in its session directory.
    assert not [path for path in observed["paths"] if path.startswith(str(temp_directory))]

    (tmp_path / "unblock").touch()
    assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
    assert json.loads((tmp_path / "run/summary.json").read_text())["engine"] == "ray"
    assert not select.select([decoy_server], [], [], 0)[0], decoy_server.accept()[0].recv(200)
    assert not (tmp_path / "attempts").exists(), (tmp_path / "attempts").read_text()
    assert not filter_running(descendants)
    assert not [*temp_directory.iterdir(), *(tmp_path / "home").iterdir()]


@pytest.mark.ray_faults
def test_embedded_ray_stops_on_sigint(script, tmp_path, temp_directory):
    process, descendants = script
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60) == ("interrupted\n", "")
    assert not filter_running(descendants)
    assert not [*temp_directory.iterdir(), *tmp_path.glob("run/journal/*.lease")]
