"""Signal handling for a process that runs a driver."""

import signal
from typing import Any


def install_termination_handlers() -> None:
    """Handle SIGTERM and SIGHUP as SIGINT, so that they trigger the same cleanup as Ctrl-C."""

    def handle_as_sigint(_: int, frame: Any) -> None:
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, handle_as_sigint)
