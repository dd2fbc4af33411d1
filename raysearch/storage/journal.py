"""The record of every finished evaluation, from which a run is resumed.

A driver's records form segments, `EPOCH-NUMBER.jsonl`, in which a line is `["CRC32",RECORD]`. On a
disk, each flush replaces the current segment atomically. Object stores limit the writes to one key
or do not replace atomically, so there a flush writes a new *part*, `EPOCH-NUMBER-START-END.jsonl`,
with that byte range of the segment. Parts are deleted once a larger object contains them.

Each driver first writes `EPOCH-inherited.json`, the length of every segment that it found. Bytes
that an earlier driver adds after that are never read.
"""

import json
import re
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, RaysearchError
from raysearch.storage.lease import Lease, parse_epoch
from raysearch.storage.periodic import PeriodicThread
from raysearch.storage.records import JournalRecord

FLUSH_SECONDS = 0.5
SEGMENT_BYTES = 512 * 1024
MAX_PART_COUNT = 32
MAX_CONCURRENT_DELETES = 8
SEGMENT_PATTERN = re.compile(r"(?P<segment>\d+-\d+)(-(?P<start>\d+)-\d+)?\.jsonl")
RECORD_START = len('["00000000",')

_to_json = json.JSONEncoder(separators=(",", ":")).encode


class _Part(NamedTuple):
    """A file with the bytes `start:end` of a segment. `end` follows from its actual size."""

    start: int
    end: int
    file: StoragePath


@dataclass
class _Segment:
    epoch: int
    inherited_length: int | None  # None if no later driver has limited it
    parts: list[_Part] = field(default_factory=list)

    @property
    def length(self) -> int:
        if self.inherited_length is not None:
            return self.inherited_length
        return max(part.end for part in self.parts)

    def read_bytes(self) -> bytes:
        data = b""
        for start, end, file in sorted(self.parts, key=lambda part: (part.start, -part.end)):
            if end > len(data):
                # Newlines replace a lost range, so that only its own records are missing.
                data = data[:start].ljust(start, b"\n") + file.read_bytes()
        return data[: self.inherited_length]


class Journal:
    """Adds records to the run at `run_path`. They reach storage within about a second."""

    def __init__(self, run_path: StoragePath, lease: Lease) -> None:
        self._directory = run_path / "journal"
        self._lease = lease
        self._pending: deque[bytes] = deque()
        self._segment = bytearray()
        self._segment_index = 0
        self._stored_length = 0
        self._part_files: list[StoragePath] = []
        self._flush_lock = threading.Lock()
        self._writer = PeriodicThread(self.flush, FLUSH_SECONDS)
        self._deleter = ThreadPoolExecutor(MAX_CONCURRENT_DELETES)
        self._is_closing = False

    def __enter__(self) -> Self:
        self._lease.check_ownership()
        segments = _list_segments(self._directory)
        epoch = self._lease.epoch
        self._segment_index = sum(segment.epoch == epoch for segment in segments.values())
        lengths = {name: s.length for name, s in segments.items() if s.epoch < epoch}
        (self._directory / f"{epoch:06d}-inherited.json").write_bytes(_encode_record(lengths))
        self._writer.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        has_error = error_type is not None
        self._is_closing = not has_error
        try:
            self._writer.stop_and_flush(suppress_errors=has_error)
        finally:
            self._deleter.shutdown(cancel_futures=has_error)

    def append(self, record: dict[str, Any]) -> None:
        self._writer.raise_if_failed()
        self._pending.append(_encode_record(record))

    def flush(self) -> None:
        """Return once everything appended so far is in storage."""
        with self._flush_lock:
            self._writer.raise_if_failed()
            for _ in range(len(self._pending)):
                self._segment += self._pending.popleft()
            is_complete = self._is_closing or len(self._segment) >= SEGMENT_BYTES
            if len(self._segment) == self._stored_length and not (is_complete and self._part_files):
                return
            self._lease.check_ownership()
            self._write_segment(is_complete)
            if is_complete:
                self._segment.clear()
                self._segment_index += 1
            self._stored_length = len(self._segment)

    def _write_segment(self, is_complete: bool) -> None:
        stem = f"{self._lease.epoch:06d}-{self._segment_index:06d}"
        is_part = not (is_complete or self._directory.is_local)
        start = self._stored_length if is_part and len(self._part_files) < MAX_PART_COUNT else 0
        byte_range = f"-{start}-{len(self._segment)}" if is_part else ""
        file = self._directory / f"{stem}{byte_range}.jsonl"
        file.write_bytes(bytes(self._segment[start:]))
        if start == 0:
            for part_file in self._part_files:
                self._deleter.submit(part_file.remove)  # readers skip it if this fails
            self._part_files.clear()
        if is_part:
            self._part_files.append(file)


def read_journal(run_path: StoragePath) -> Iterator[dict[str, Any]]:
    """Yield every intact record of the run at `run_path`, in the order written."""
    directory = run_path / "journal"
    for name, segment in _list_segments(directory).items():
        yield from _decode_records(_read_segment(directory, name, segment))


def read_trial_records(run_path: StoragePath) -> Iterator[JournalRecord]:
    for stored in read_journal(run_path):
        try:
            yield JournalRecord.from_stored(stored)
        except ValueError as error:
            journal = run_path / "journal"
            raise InputError(
                f"The run is damaged: cannot read a record in {journal} ({error})."
            ) from None


def _read_segment(directory: StoragePath, name: str, segment: _Segment) -> bytes:
    while True:
        try:
            return segment.read_bytes()
        except RaysearchError:
            # A running driver may have merged and deleted a part since it was listed.
            current = _list_segments(directory).get(name)
            if current is None or set(segment.parts) <= set(current.parts):
                raise
            segment = current


def _list_segments(directory: StoragePath) -> dict[str, _Segment]:
    """Return the segments by file name, in order, except those added by a superseded driver."""
    sizes = directory.list_file_sizes()
    epoch, lengths = 0, {}
    for file in reversed(sizes):
        if file.name.endswith("-inherited.json") and (
            records := list(_decode_records(file.read_bytes()))
        ):
            epoch, lengths = parse_epoch(file), records[0]
            break
    segments: dict[str, _Segment] = {}
    for file, size in sizes.items():
        if match := SEGMENT_PATTERN.fullmatch(file.name):
            name, start = f"{match['segment']}.jsonl", int(match["start"] or 0)
            if parse_epoch(file) >= epoch or name in lengths:
                segment = segments.setdefault(name, _Segment(parse_epoch(file), lengths.get(name)))
                segment.parts.append(_Part(start, start + size, file))
    return segments


def _encode_record(record: dict[str, Any]) -> bytes:
    return _add_checksum(_to_json(record).encode()) + b"\n"


def _add_checksum(text: bytes) -> bytes:
    return b'["%08x",%s]' % (zlib.crc32(text), text)


def _decode_records(data: bytes) -> Iterator[dict[str, Any]]:
    for line in data.splitlines():
        text = line[RECORD_START:-1]
        if text and line == _add_checksum(text):
            yield json.loads(text)
