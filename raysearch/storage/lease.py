"""Mutual exclusion between the drivers of a run, using only write, list and remove.

A driver takes the next epoch number, writes a lease file named after it, and then lists the
directory. Of two drivers that do so concurrently, at least one sees the other and backs off. Clocks
are not compared between hosts: a lease expires when its heartbeat is observed not to increase.

The lease file, `EPOCH-TOKEN.lease`, is written once, and heartbeats alternate between the files
`EPOCH-TOKEN-SLOT.lease`. So a store that truncates or deletes a file to replace it never hides a
live lease, and no key is written as often as once a second, which is the limit on GCS and R2.
"""

import json
import os
import random
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, RaysearchError
from raysearch.storage.live_status import get_age_seconds, read_live_status
from raysearch.storage.periodic import PeriodicThread
from raysearch.storage.records import LeaseRecord

HEARTBEAT_SECONDS = 1.0
HEARTBEAT_SLOT_COUNT = 2
EXPIRY_SECONDS = 12.0
POLL_SECONDS = 0.2
FRESH_STATUS_SECONDS = 3.0
EPOCH_PATTERN = re.compile(r"(\d+)-")

LeaseRecords = dict[tuple[str, ...], LeaseRecord]  # by epoch and token


def parse_epoch(file: StoragePath) -> int:
    """Return the epoch in the name of a file in `journal/`, or 0 if it has none."""
    match = EPOCH_PATTERN.match(file.name)
    return int(match[1]) if match else 0


class Lease:
    """Exclusive write access to the run at `run_path`, held for a `with` block."""

    def __init__(self, run_path: StoragePath) -> None:
        self.epoch = 0
        self._run_path = run_path
        self._directory = run_path / "journal"
        self._token = os.urandom(6).hex()
        self._record = LeaseRecord(
            socket.gethostname(), os.getpid(), _get_pid_namespace(), heartbeat=0
        )
        self._renewal_time = 0.0
        self._renewal_lock = threading.Lock()
        self._heartbeat = PeriodicThread(self._renew_lease, HEARTBEAT_SECONDS)

    def __enter__(self) -> Self:
        while not self._try_acquire():
            time.sleep(random.SystemRandom().uniform(0, POLL_SECONDS))
        self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._heartbeat.stop()
        # A lease that cannot be removed expires. Its error must not mask the run's own.
        with suppress(RaysearchError):
            self._heartbeat.raise_if_failed()
            for slot in range(min(self._record.heartbeat, HEARTBEAT_SLOT_COUNT)):
                self._get_slot_file(slot).remove()
            self._file.remove()

    def check_ownership(self) -> None:
        """Raise if another driver may have taken over. Reads storage only if renewal is late."""
        self._heartbeat.raise_if_failed()
        # The wall clock, unlike the monotonic one, includes time spent suspended.
        if abs(time.time() - self._renewal_time) > EXPIRY_SECONDS / 2:
            self._renew_lease()

    @property
    def _file(self) -> StoragePath:
        return self._directory / f"{self.epoch:06d}-{self._token}.lease"

    def _get_slot_file(self, slot: int) -> StoragePath:
        return self._directory / f"{self.epoch:06d}-{self._token}-{slot}.lease"

    def _try_acquire(self) -> bool:
        holder, files, expired = _watch_leases(self._directory)
        if holder:
            raise InputError(
                f"The run {self._run_path} is in use by process {holder.pid} on {holder.host}. "
                "Wait for it to finish, or stop it first."
            )
        self.epoch = max(map(parse_epoch, files), default=0) + 1
        self._write_record(self._file)
        files = [file for file in self._directory.list_directory() if file != self._file]
        if (
            any(parse_epoch(file) >= self.epoch for file in files)
            or _read_live_leases(files) != expired
        ):
            self._file.remove()
            return False
        for file in files:
            if file.name.endswith(".lease"):
                file.remove()
        self._renewal_time = time.time()
        return True

    def _write_heartbeat(self) -> None:
        slot = self._record.heartbeat % HEARTBEAT_SLOT_COUNT
        self._record = replace(self._record, heartbeat=self._record.heartbeat + 1)
        self._write_record(self._get_slot_file(slot))

    def _write_record(self, file: StoragePath) -> None:
        file.write_bytes(json.dumps(self._record.to_stored()).encode())

    def _renew_lease(self) -> None:
        with self._renewal_lock:
            start_time = time.time()
            self._check_not_superseded()  # or a heartbeat would recreate a removed lease
            self._write_heartbeat()
            self._check_not_superseded()
            self._renewal_time = start_time

    def _check_not_superseded(self) -> None:
        files = self._directory.list_directory()
        if self._file not in files or any(parse_epoch(file) > self.epoch for file in files):
            raise RaysearchError(
                f"This driver lost its lease on {self._run_path} and has stopped: another driver "
                "took over the run, or the directory was removed."
            )


def has_driver(run_path: StoragePath) -> bool:
    """Whether a driver is working on the run. Telling that a remote one has died takes seconds."""
    directory = run_path / "journal"
    files = directory.list_directory()
    is_leased = any(file.name.endswith(".lease") for file in files)
    status_age_seconds = get_age_seconds(read_live_status(run_path))
    if not is_leased:  # while a subprocess takes over, only the status shows that the run is live
        return status_age_seconds < EXPIRY_SECONDS
    if status_age_seconds < FRESH_STATUS_SECONDS:
        return bool(_read_live_leases(files))
    return _watch_leases(directory)[0] is not None


def _watch_leases(
    directory: StoragePath,
) -> tuple[LeaseRecord | None, list[StoragePath], LeaseRecords]:
    """Wait for a heartbeat, or until no lease is live.

    Return the record with that heartbeat or None, the journal's files, and the leases in them.
    """
    previous_records: LeaseRecords = {}
    last_change_time = time.monotonic()
    while True:
        files = directory.list_directory()
        records = _read_live_leases(files)
        for holder, record in records.items():
            if record.heartbeat > previous_records.get(holder, record).heartbeat:
                return record, files, records
        if records != previous_records:
            previous_records, last_change_time = records, time.monotonic()
        if not records or time.monotonic() - last_change_time > EXPIRY_SECONDS:
            return None, files, records
        time.sleep(POLL_SECONDS)


def _read_live_leases(files: list[StoragePath]) -> LeaseRecords:
    """Return the latest record among `files` of each holder that may still be running."""
    records: LeaseRecords = {}
    for file in files:
        if file.name.endswith(".lease"):
            holder = tuple(file.name.removesuffix(".lease").split("-")[:2])
            # A live holder has an intact lease file, so a corrupt or deleted file is skipped.
            with suppress(ValueError, KeyError, TypeError, OverflowError):
                record = LeaseRecord.from_stored(json.loads(file.read_bytes()))
                is_latest = record.heartbeat >= records.get(holder, record).heartbeat
                if is_latest and not _has_exited(record):
                    records[holder] = record
    return records


def _has_exited(record: LeaseRecord) -> bool:
    if os.name != "posix" or record.pid_namespace != _get_pid_namespace():
        return False
    try:
        os.kill(record.pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _get_pid_namespace() -> str:
    """Identify this process's PID namespace. Containers may share a host name, but not this."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot_id} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()
