"""A cooperative deadline, with which a long fit is interrupted at the `--time` limit."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar[Callable[[], float]]("deadline", default=lambda: math.inf)


class DeadlineExceeded(BaseException):
    """Derives from BaseException, so that `except Exception` does not record a failed trial."""


@contextmanager
def enforce_deadline(deadline: Callable[[], float]) -> Iterator[None]:
    """Make `check_deadline` raise once `time.monotonic()` exceeds the current `deadline()`."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    if time.monotonic() > _deadline.get()():
        raise DeadlineExceeded
