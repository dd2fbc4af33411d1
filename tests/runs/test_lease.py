import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, RaysearchError
from raysearch.storage import lease as lease_module
from raysearch.storage.lease import Lease


@pytest.fixture
def run_path(tmp_path, monkeypatch):
    monkeypatch.setattr(lease_module, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(lease_module, "POLL_SECONDS", 0.01)
    return StoragePath.from_uri(tmp_path)


@pytest.fixture
def forbid_sleep(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("waited for the lease"))


def test_lease_refuses_second_driver(run_path):
    with Lease(run_path) as first:
        with pytest.raises(InputError, match=r"in use by process \d+ on "), Lease(run_path):
            pass
        first.check_ownership()


@pytest.mark.parametrize("attempt", range(5))
def test_lease_admits_one_concurrent_driver(run_path, attempt):
    start, end_barrier = threading.Barrier(4), threading.Barrier(4, timeout=60)

    def run_driver(_):
        start.wait()
        try:
            with Lease(run_path):
                end_barrier.wait()
                return True
        except InputError:
            end_barrier.wait()
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(run_driver, range(4))) == 1


def test_lease_is_free_after_clean_exit(run_path, forbid_sleep):
    for _ in range(2):
        with Lease(run_path) as lease:
            lease.check_ownership()
    assert (run_path / "journal").list_directory() == []


def test_lease_is_free_after_local_holder_dies(run_path, request):
    program = f"""
import os
from raysearch.storage.lease import Lease, StoragePath
Lease(StoragePath.from_uri({str(run_path)!r})).__enter__()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    request.getfixturevalue("forbid_sleep")
    with Lease(run_path) as lease:
        assert lease.epoch == 2


def test_lease_of_remote_holder_expires(run_path, monkeypatch):
    monkeypatch.setattr(lease_module, "EXPIRY_SECONDS", 0.2)
    record = {"host": "remote", "pid": 2**22 + 1, "space": "remote", "beat": 7}
    (run_path / "journal/000004-abc.lease").write_bytes(json.dumps(record).encode())
    start_time = time.monotonic()
    with Lease(run_path) as lease:
        assert time.monotonic() - start_time >= 0.2
        assert lease.epoch == 5


@pytest.mark.parametrize("content", [b"", b'{"host": "fa', b"[]", b"{}", b"\xff\0"])
def test_lease_ignores_corrupt_file(run_path, forbid_sleep, content):
    (run_path / "journal/000001-abc.lease").write_bytes(content)
    with Lease(run_path) as lease:
        assert lease.epoch == 2


def test_lease_detects_successor_that_has_exited(run_path, monkeypatch):
    monkeypatch.setattr(lease_module, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(lease_module, "EXPIRY_SECONDS", 0.1)
    with Lease(run_path) as stalled:
        with Lease(run_path):
            pass
        with pytest.raises(RaysearchError, match="lost its lease"):
            stalled.check_ownership()
