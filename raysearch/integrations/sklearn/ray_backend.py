"""A joblib backend that runs tasks on the Ray cluster that the caller is connected to."""

import io
import pickle
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import ray
from joblib.parallel import ParallelBackendBase
from ray import cloudpickle

from raysearch.errors import InputError


class _TaskPickler(cloudpickle.CloudPickler):
    """Writes the index of a shared object instead of its contents."""

    index_by_id: dict[int, int]

    def persistent_id(self, value: Any) -> int | None:
        return self.index_by_id.get(id(value))


class _TaskUnpickler(pickle.Unpickler):
    shared_objects: tuple[Any, ...]

    def persistent_load(self, index: int) -> Any:
        return self.shared_objects[index]


@ray.remote
def _run_task(payload: bytes, *shared_objects: Any) -> tuple[Any, Exception | None]:
    unpickler = _TaskUnpickler(io.BytesIO(payload))
    unpickler.shared_objects = shared_objects
    try:
        return unpickler.load()(), None
    except Exception as error:  # returned, because Ray would raise it as a RayTaskError
        return None, error


class RayTaskBackend(ParallelBackendBase):
    """Runs each joblib task as a Ray task, and transfers `shared_objects` once per node.

    Ray's own joblib backend starts an actor per CPU on every use, and copies the data per task.
    After an error, submitted tasks run to completion: `ray.cancel` on a task that is finishing can
    abort the calling process.
    """

    supports_retrieve_callback = True

    def __init__(self, shared_objects: Iterable[Any]) -> None:
        if not ray.is_initialized():
            raise InputError("engine='ray' needs a connection. Call ray.init(address=...) first.")
        super().__init__()
        # Holding the objects keeps their ids unique.
        self._shared_objects = [item for item in shared_objects if hasattr(item, "__len__")]
        self._object_refs = [ray.put(item) for item in self._shared_objects]
        self._index_by_id = {id(item): index for index, item in enumerate(self._shared_objects)}

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs is None or n_jobs > 0:
            return n_jobs or 1
        # With one worker, joblib would run the tasks in the calling process.
        return max(2, int(ray.cluster_resources().get("CPU", 0)))

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Future[Any]:
        pickler = _TaskPickler(payload := io.BytesIO())
        pickler.index_by_id = self._index_by_id
        pickler.dump(func)
        result_ref = _run_task.remote(payload.getvalue(), *self._object_refs)
        future: Future[Any] = result_ref.future()
        future.add_done_callback(callback)
        return future

    apply_async = submit  # the name before joblib 1.5

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        result, error = future.result()
        if error is not None:
            raise error
        return result
