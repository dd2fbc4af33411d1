"""TensorBoard event files, written live to a disk or a bucket.

tensorboardX's writers need a thread and an open file per run, and have their own S3 client. So only
its protobuf messages and checksum are used, and one thread writes the files of all runs.
"""

import struct
import time
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from raysearch.data.storage_path import StoragePath
from raysearch.storage.periodic import PeriodicThread

FLUSH_SECONDS = 1.0
# TensorBoard follows one growing object per run, and GCS and R2 allow a key one write a second.
# A write that a crash truncates loses nothing, since a resumed run rewrites all curves.
UPLOAD_SECONDS = 2.0
OBJECT_BYTES = 64 * 1024
MAX_CONCURRENT_UPLOADS = 8
FILE_VERSION = "brain.Event:2"


class EventWriter:
    """Writes the events of each TensorBoard run to `log_directory / run_name`."""

    def __init__(self, log_directory: StoragePath) -> None:
        self.log_directory = log_directory
        self._pending: deque[tuple[str, bytes]] = deque()
        self._files: dict[str, _EventFile] = {}
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_UPLOADS)
        interval_seconds = FLUSH_SECONDS if log_directory.is_local else UPLOAD_SECONDS
        self._thread = PeriodicThread(self._flush_events, interval_seconds)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._executor:
            self._thread.stop_and_flush(suppress_errors=error_type is not None)

    def write_event(self, run_name: str, event: Event) -> None:
        self._thread.raise_if_failed()
        self._pending.append((run_name, _encode_tfrecord(event)))

    def _flush_events(self) -> None:
        events_by_run: defaultdict[str, bytearray] = defaultdict(bytearray)
        for _ in range(len(self._pending)):
            run_name, event = self._pending.popleft()
            events_by_run[run_name] += event
        for run_name in events_by_run.keys() - self._files.keys():
            self._files[run_name] = _EventFile(self.log_directory / run_name)
        files = [self._files[run_name] for run_name in events_by_run]
        apply = map if self.log_directory.is_local else self._executor.map
        list(apply(_EventFile.add_events, files, events_by_run.values()))


class _EventFile:
    """A run's events: one growing file on a disk, a series of small objects in a bucket."""

    def __init__(self, directory: StoragePath) -> None:
        self._directory = directory
        self._file = self._make_file_path()
        self._is_new = True
        # SessionLog.START makes a running TensorBoard discard an earlier driver's points.
        self._buffer = _encode_tfrecord(Event(wall_time=time.time(), file_version=FILE_VERSION))
        self._buffer += _encode_tfrecord(Event(session_log=SessionLog(status=SessionLog.START)))

    def add_events(self, events: bytearray) -> None:
        self._buffer += events
        if self._file.is_local:
            # TensorBoard keeps a local file open, so it would never see a replacement.
            self._file.call_with_retry("write", self._append_buffer)
            self._buffer = b""
            return
        if self._is_new:
            self._clear_objects()
            self._is_new = False
        self._file.write_bytes(self._buffer)
        if len(self._buffer) >= OBJECT_BYTES:
            self._file, self._buffer = self._make_file_path(), b""

    def _clear_objects(self) -> None:
        """Pad the last object: TensorBoard stops reading if that one is deleted or shrinks."""
        objects = [file for file in self._directory.list_directory() if ".tfevents." in file.name]
        for file in objects[:-1]:
            file.remove()
        for file in objects[-1:]:
            file.write_bytes(
                _encode_tfrecord(Event(file_version=FILE_VERSION.ljust(file.get_size())))
            )

    def _append_buffer(self) -> None:
        Path(self._directory.key).mkdir(parents=True, exist_ok=True)
        with open(self._file.key, "ab") as file:
            file.write(self._buffer)

    def _make_file_path(self) -> StoragePath:
        return self._directory / f"events.out.tfevents.{time.time():.6f}.raysearch"


def _encode_tfrecord(event: Event) -> bytes:
    data = event.SerializeToString()
    length = struct.pack("<Q", len(data))
    return struct.pack(
        f"<8sI{len(data)}sI", length, masked_crc32c(length), data, masked_crc32c(data)
    )
