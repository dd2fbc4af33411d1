"""Background work that continues while the driver is busy or blocked."""

import threading
from collections.abc import Callable

from raysearch.errors import RaysearchError


class PeriodicThread:
    """Calls `action` every `interval_seconds`, until it is stopped or `action` raises."""

    def __init__(self, action: Callable[[], None], interval_seconds: float) -> None:
        self._action = action
        self._interval_seconds = interval_seconds
        self._error: Exception | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run_periodically, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def stop_and_flush(self, suppress_errors: bool) -> None:
        """Stop, then call `action` once more. `suppress_errors` preserves an earlier exception."""
        self.stop()
        try:
            self.raise_if_failed()
            self._action()
        except RaysearchError:
            if not suppress_errors:
                raise

    def raise_if_failed(self) -> None:
        """Raise, in the caller's thread, the exception that `action` raised."""
        if self._error is not None:
            raise self._error

    def _run_periodically(self) -> None:
        try:
            while not self._stopped.wait(self._interval_seconds):
                self._action()
        except Exception as error:
            self._error = error
