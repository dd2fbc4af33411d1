import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.data.storage_path import StoragePath
from raysearch.errors import RaysearchError
from raysearch.storage import journal as journal_module
from raysearch.storage import lease as lease_module
from raysearch.storage.journal import Journal, read_journal
from raysearch.storage.lease import Lease
from tests.engine.runs import wait_until

RECORDS = st.lists(
    st.dictionaries(st.text(max_size=3), st.floats(allow_nan=False) | st.text(), max_size=3),
    min_size=1,
    max_size=5,
)


@pytest.fixture
def run_path(tmp_path):
    return StoragePath.from_uri(tmp_path)


def write_records(run_path, records):
    with Lease(run_path) as lease, Journal(run_path, lease) as journal:
        for record in records:
            journal.append(record)


def list_segments(run_path):
    return sorted(Path(str(run_path)).glob("journal/*.jsonl"))


def test_journal_keeps_order_across_drivers_and_segments(run_path, monkeypatch):
    monkeypatch.setattr(journal_module, "SEGMENT_BYTES", 100)
    assert list(read_journal(run_path)) == []
    for driver in range(3):
        with Lease(run_path) as lease, Journal(run_path, lease) as journal:
            for number in range(12):
                journal.append({"number": driver * 12 + number})
                journal.flush()
    assert [record["number"] for record in read_journal(run_path)] == list(range(36))
    assert len(list_segments(run_path)) == 9


@given(records=RECORDS, data=st.data())
def test_journal_truncated_at_any_byte_keeps_complete_records(tmp_path_factory, records, data):
    run_path = StoragePath.from_uri(tmp_path_factory.mktemp("cut"))
    write_records(run_path, records)
    (segment,) = list_segments(run_path)
    content = segment.read_bytes()
    for length in range(len(content)):
        record_count = content[: length + 1].count(b"\n")
        assert list(journal_module._decode_records(content[:length])) == records[:record_count]
    length = data.draw(st.integers(0, len(content)))
    segment.write_bytes(content[:length])
    write_records(run_path, [{"resumed": True}])
    record_count = content[: length + 1].count(b"\n")
    assert list(read_journal(run_path)) == [*records[:record_count], {"resumed": True}]


def test_journal_skips_only_the_corrupt_record(run_path):
    write_records(run_path, [{"score": 1.25}, {"score": 2.25}, {"score": 3.25}])
    (segment,) = list_segments(run_path)
    segment.write_bytes(segment.read_bytes().replace(b"2.25", b"0.25"))
    assert list(read_journal(run_path)) == [{"score": 1.25}, {"score": 3.25}]


def test_journal_with_corrupt_inherited_file_loses_nothing(run_path):
    write_records(run_path, [{"driver": 1}])
    write_records(run_path, [{"driver": 2}])
    (run_path / "journal/000002-inherited.json").write_bytes(b'["0')
    assert list(read_journal(run_path)) == [{"driver": 1}, {"driver": 2}]


def test_journal_flushes_in_background(run_path):
    with Lease(run_path) as lease, Journal(run_path, lease) as journal:
        journal.append({"last": True})
        wait_until(lambda: list(read_journal(run_path)))
        assert list(read_journal(run_path)) == [{"last": True}]


def test_journal_ignores_writes_of_superseded_driver(run_path, monkeypatch):
    monkeypatch.setattr(lease_module, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(lease_module, "EXPIRY_SECONDS", 0.1)
    with Lease(run_path) as stalled, Journal(run_path, stalled) as old:
        old.append({"old": 1})
        old.flush()
        write_records(run_path, [{"new": 1}])
        # As if it had stalled between checking its lease and writing.
        monkeypatch.setattr(stalled, "check_ownership", lambda: None)
        monkeypatch.setattr(journal_module, "SEGMENT_BYTES", 1)
        for late in (2, 3):
            old.append({"old": late})
            old.flush()
    assert len(list_segments(run_path)) == 3
    write_records(run_path, [{"new": 2}])
    assert list(read_journal(run_path)) == [{"old": 1}, {"new": 1}, {"new": 2}]


def test_journal_raises_write_error_on_append_and_exit(run_path, monkeypatch):
    monkeypatch.setattr(journal_module, "FLUSH_SECONDS", 0.01)

    def append_until_error(journal):
        while True:
            journal.append({})
            time.sleep(0.01)

    with Lease(run_path) as lease:
        journal = Journal(run_path, lease).__enter__()
        (run_path / "journal/000001-000000.jsonl/file").write_bytes(b"")
        with pytest.raises(RaysearchError, match="Cannot write"):
            append_until_error(journal)
        with pytest.raises(RaysearchError, match="Cannot write"):
            journal.__exit__(None)
