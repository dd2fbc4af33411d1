"""`journal/status.json`: what only a run's driver knows, published for `raysearch status`."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from raysearch.data.storage_path import StoragePath
from raysearch.errors import RaysearchError
from raysearch.storage.periodic import PeriodicThread

STATUS = "journal/status.json"
# GCS and R2 allow a key one write a second.
LOCAL_SECONDS, UPLOAD_SECONDS = 0.5, 2.0


class RunningTrialRecord(TypedDict):
    search: str
    evaluation: int
    params: dict[str, Any]
    seconds: float
    step: float | None
    metrics: dict[str, float]


class LiveStatus(TypedDict):
    time: float  # Unix seconds on the driver's host
    seconds: float
    seconds_left: float | None
    planned_count: int | None
    worker_count: int
    busy_count: int
    running: list[RunningTrialRecord]


class StatusPublisher:
    """Writes `get_status()` from a thread, which continues while the driver evaluates a trial.

    A failed write is skipped, since a run does not depend on the file.
    """

    def __init__(self, run_path: StoragePath, get_status: Callable[[], LiveStatus]) -> None:
        self.is_handed_over = False  # to a subprocess, which takes seconds to acquire the lease
        self._file, self._get_status = run_path / STATUS, get_status
        interval_seconds = LOCAL_SECONDS if run_path.is_local else UPLOAD_SECONDS
        self._thread = PeriodicThread(self._write_status, interval_seconds)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.stop()
        with suppress(RaysearchError):
            if self.is_handed_over:
                self._write_status()
            else:
                self._file.remove()

    def _write_status(self) -> None:
        with suppress(RaysearchError):
            self._file.write_bytes(json.dumps(self._get_status()).encode())


def read_live_status(run_path: StoragePath) -> LiveStatus | None:
    """Return the latest status, or None if the file is absent or is being replaced."""
    try:
        return TypeAdapter(LiveStatus).validate_python(json.loads((run_path / STATUS).read_bytes()))
    except (RaysearchError, ValueError):
        return None


def get_age_seconds(status: LiveStatus | None) -> float:
    return abs(time.time() - status["time"]) if status else float("inf")
