"""The threads and the device that the current fit may use."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple

from threadpoolctl import threadpool_limits


class Resources(NamedTuple):
    thread_count: int = 1
    uses_gpu: bool = False


_resources = ContextVar("resources", default=Resources())  # noqa: B039 (it is immutable)


@contextmanager
def use_resources(resources: Resources) -> Iterator[None]:
    token = _resources.set(resources)
    thread_count = resources.thread_count
    try:
        # XGBoost takes no more threads than OpenMP's limit, which a worker sets to `cpus`.
        with threadpool_limits(thread_count, "openmp") if thread_count > 1 else nullcontext():
            yield
    finally:
        _resources.reset(token)


def get_resources() -> Resources:
    return _resources.get()
