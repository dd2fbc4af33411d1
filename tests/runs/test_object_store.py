"""The journal and the lease on a store that limits rewrites, or does not replace atomically."""

import json
from pathlib import Path

import pytest

import raysearch
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError
from raysearch.storage import journal as journal_module
from raysearch.storage import lease as lease_module
from raysearch.storage.journal import Journal, read_journal
from raysearch.storage.lease import Lease
from tests.data.object_store import serve_object_store
from tests.engine.runs import QUICK_SETTINGS, get_comparable_results, make_projects, wait_until

RUN_PATH = StoragePath.from_uri("s3://bucket/run")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(journal_module, "MAX_PART_COUNT", 4)
    with serve_object_store(monkeypatch) as store:
        yield store


def write_numbers(journal, numbers):
    for number in numbers:
        journal.append({"number": number})
        journal.flush()


def read_numbers():
    return [record["number"] for record in read_journal(RUN_PATH)]


def list_keys(keys, suffix):
    return sorted(key for key in list(keys) if key.endswith(suffix))


def test_journal_writes_each_object_once_and_bounds_their_count(store, monkeypatch):
    monkeypatch.setattr(journal_module, "SEGMENT_BYTES", 500)
    store.min_write_interval_seconds = 1.0
    with Lease(RUN_PATH) as lease, Journal(RUN_PATH, lease) as journal:
        for number in range(50):
            write_numbers(journal, [number])
            assert read_numbers() == list(range(number + 1))
        wait_until(lambda: len(list_keys(store.objects, ".jsonl")) <= 2 + 4)
    assert read_numbers() == list(range(50))
    names = [Path(key).name for key in list_keys(store.objects, ".jsonl")]
    assert names == [f"000001-00000{index}.jsonl" for index in range(3)]
    assert {store.write_counts[key] for key in list_keys(store.write_counts, ".jsonl")} == {1}
    assert not list_keys(store.throttle_counts, (".jsonl", ".lease"))


@pytest.mark.parametrize("written_fraction", [0.0, 0.5, 1.0])
def test_journal_survives_crash_during_any_write(store, monkeypatch, written_fraction):
    snapshots, put_object = [], store.put_object

    def put_and_snapshot(key, body):
        if key.endswith(".jsonl"):
            objects = {k: v for k, v in store.objects.items() if not k.endswith(".lease")}
            snapshots.append(objects | {key: body[: int(len(body) * written_fraction)]})
        return put_object(key, body)

    with monkeypatch.context() as patch:
        patch.setattr(store, "put_object", put_and_snapshot)
        with Lease(RUN_PATH) as lease, Journal(RUN_PATH, lease) as journal:
            write_numbers(journal, range(6))
    assert len(snapshots) == 7
    for flushed_count, objects in enumerate(snapshots):
        store.objects = objects
        with Lease(RUN_PATH) as lease, Journal(RUN_PATH, lease) as journal:
            write_numbers(journal, [-1])
        expected_count = min(6, flushed_count + (written_fraction == 1.0))
        assert read_numbers() == [*range(expected_count), -1]


def test_journal_ignores_later_merge_by_superseded_driver(store, monkeypatch):
    monkeypatch.setattr(lease_module, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(lease_module, "EXPIRY_SECONDS", 0.1)
    with Lease(RUN_PATH) as stalled_lease, Journal(RUN_PATH, stalled_lease) as stalled_journal:
        write_numbers(stalled_journal, range(3))
        with Lease(RUN_PATH) as lease, Journal(RUN_PATH, lease) as journal:
            write_numbers(journal, [-1])
        monkeypatch.setattr(stalled_lease, "check_ownership", lambda: None)
        write_numbers(stalled_journal, range(3, 9))
    assert read_numbers() == [0, 1, 2, -1]


def test_read_journal_follows_merge_after_listing(store, monkeypatch):
    read_bytes = StoragePath.read_bytes

    def merge_and_read(file):
        if file.name.endswith(".jsonl"):
            monkeypatch.setattr(StoragePath, "read_bytes", read_bytes)
            write_numbers(journal, [4])
            wait_until(lambda: not file.exists())
        return read_bytes(file)

    with Lease(RUN_PATH) as lease, Journal(RUN_PATH, lease) as journal:
        write_numbers(journal, range(4))
        monkeypatch.setattr(StoragePath, "read_bytes", merge_and_read)
        assert read_numbers() == list(range(5))


def test_lease_is_never_throttled_at_one_write_per_second(store):
    store.min_write_interval_seconds = 1.0
    with Lease(RUN_PATH):
        wait_until(lambda: 2 in store.write_counts.values())
    assert not list_keys(store.throttle_counts, ".lease")
    assert not list_keys(store.objects, ".lease")


def test_lease_is_held_while_its_files_are_being_replaced(store, monkeypatch):
    monkeypatch.setattr(lease_module, "HEARTBEAT_SECONDS", 0.02)
    put_object = store.put_object

    def truncate_until_next_write(key, body):
        store.objects.update(uncommitted)
        uncommitted.clear()
        if key in store.objects and key.endswith(".lease"):
            uncommitted[key], body = body, b""
        return put_object(key, body)

    uncommitted = {}
    monkeypatch.setattr(store, "put_object", truncate_until_next_write)
    with Lease(RUN_PATH) as lease:
        wait_until(lambda: uncommitted)
        with pytest.raises(InputError, match="in use by process"), Lease(RUN_PATH):
            pass
        lease.check_ownership()


def test_lease_with_truncated_heartbeat_expires(store, monkeypatch):
    monkeypatch.setattr(lease_module, "EXPIRY_SECONDS", 0.2)
    record = {"host": "remote", "pid": 1, "space": "remote"}
    store.objects = {
        "run/journal/000004-abc.lease": json.dumps(record | {"beat": 0}).encode(),
        "run/journal/000004-abc-0.lease": json.dumps(record | {"beat": 7}).encode(),
        "run/journal/000004-abc-1.lease": b"",
    }
    with Lease(RUN_PATH) as lease:
        assert lease.epoch == 5
    assert not list_keys(store.objects, ".lease")


def test_fit_and_resume_finish_at_one_write_per_second(store, tmp_path):
    store.min_write_interval_seconds = 1.0
    raysearch.fit(make_projects(), "cost", out=str(RUN_PATH), **QUICK_SETTINGS)
    run = raysearch.resume(str(RUN_PATH), evaluations=12)
    settings = QUICK_SETTINGS | {"evaluations": 12}
    expected = raysearch.fit(make_projects(), "cost", out=tmp_path / "run", **settings)
    assert get_comparable_results(run) == get_comparable_results(expected)
