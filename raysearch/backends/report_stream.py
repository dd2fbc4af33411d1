"""Carrying a running trial's reports from its process to the driver, and stopping rules back.

The trial appends to a temporary file, which never blocks and survives a crash. The owner of its
process reads the file, and has at most one request to the driver pending.
"""

import io
import math
import os
import pickle
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from raysearch.engine.task_types import Report, TrialId
from raysearch.engine.trial import ReportChannel, append_report

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.05, 1.0
# A trial whose reports are this far apart gets a second rule, shortly before its next report.
MIN_REFRESH_INTERVAL_SECONDS, REFRESH_FRACTION = 0.5, 0.8

# A pickled rule or None for no change, and the seconds to wait before the next request.
RuleReply = tuple[bytes | None, float]
ReportSender = Callable[[TrialId, list[Report]], Future[RuleReply]]


class ReportRequest(NamedTuple):
    """A running trial's new reports, as the driver receives them."""

    trial_id: TrialId
    reports: list[Report]
    send_reply: Callable[[RuleReply], object]


class ReportFileWriter(ReportChannel):
    def __init__(self, fd: int) -> None:
        self._fd = fd

    def publish_report(self, report: Report) -> None:
        with suppress(OSError):  # the result has every report, even if the disk is full
            os.write(self._fd, pickle.dumps(report))


class ReportRelay:
    """Reads the file of one worker process, which inherits `fd`."""

    def __init__(self, send_reports: ReportSender | None) -> None:
        self._send_reports = send_reports
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.fd = self._file.fileno()
        self.reset_trial()

    def reset_trial(self) -> None:
        """Forget the last trial. The process must be idle."""
        if self._file.tell():  # the offset is shared with the process
            self._file.seek(0)
            self._file.truncate()
        self._reports: list[Report] = []
        self._unsent: list[Report] = []
        self._reply: Future[RuleReply] | None = None
        self._offset = 0
        self._last_report_time = self._next_send_time = time.monotonic()
        self._refresh_time = math.inf

    def get_poll_seconds(self) -> float:
        """Return how long to wait for the result before the next `exchange_reports`."""
        if self._reports:
            return MIN_POLL_SECONDS
        silent_seconds = time.monotonic() - self._last_report_time
        return min(max(silent_seconds / 10, MIN_POLL_SECONDS), MAX_POLL_SECONDS)

    def read_reports(self) -> list[Report]:
        """Return all reports of the current trial."""
        if (size := os.fstat(self.fd).st_size - self._offset) <= 0:
            return self._reports
        start_offset, buffer = self._offset, io.BytesIO(os.pread(self.fd, size, self._offset))
        with suppress(EOFError, pickle.UnpicklingError):  # the last record may be incomplete
            while True:
                report = pickle.load(buffer)
                append_report(self._reports, report)
                append_report(self._unsent, report)
                self._offset = start_offset + buffer.tell()
        now = time.monotonic()
        interval, self._last_report_time = now - self._last_report_time, now
        is_slow = interval >= MIN_REFRESH_INTERVAL_SECONDS
        self._refresh_time = now + REFRESH_FRACTION * interval if is_slow else math.inf
        return self._reports

    def exchange_reports(self, trial_id: TrialId) -> bytes | None:
        """Send new reports if a request is due, and return a pickled rule if one has arrived."""
        self.read_reports()
        now, pickled_rule = time.monotonic(), None
        if self._reply and self._reply.done():
            reply, self._reply = self._reply, None
            is_lost = reply.exception() is not None  # the trial keeps its rule
            pickled_rule, wait_seconds = (None, MAX_POLL_SECONDS) if is_lost else reply.result()
            self._next_send_time += wait_seconds
        is_due = now >= self._next_send_time and (self._unsent or now >= self._refresh_time)
        if is_due and self._send_reports and not self._reply:
            self._reply, self._unsent = self._send_reports(trial_id, self._unsent), []
            self._next_send_time = now
            if now >= self._refresh_time:
                self._refresh_time = math.inf
        return pickled_rule

    def close(self) -> None:
        self._file.close()
