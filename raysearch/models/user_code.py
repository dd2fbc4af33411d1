"""The user's functions and estimators, which an experiment names by import path or placeholder."""

import os
import pkgutil
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from raysearch.algorithms.space_objects import list_object_placeholders, restore_objects
from raysearch.errors import InputError, format_exception, sanitize_message

if TYPE_CHECKING:
    from raysearch.models.pickling import PickledObject

_user_objects = ContextVar[Mapping[str, Any]]("user_objects")
_pickling_lock = threading.Lock()


def import_object(path: str) -> Any:
    """Import the class or function at `path`, written as `package.module:name`."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a local file cannot shadow a package
    try:
        target = pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot import {path!r}: {sanitize_message(str(error))}.") from error
    if not callable(target):
        raise InputError(f"{path!r} is not a class or a function.")
    return target


def is_importable_reference(reference: str) -> bool:
    """Return whether another process can import `reference`, and so needs no pickle of it."""
    return not reference.startswith(("<", "__main__"))


class UserCode:
    """One function or estimator. It is pickled once, and unpickled only where it is loaded."""

    def __init__(
        self, reference: str, value: Any = None, pickled: "PickledObject | None" = None
    ) -> None:
        self.reference, self._value, self._pickled = reference, value, pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return UserCode, (self.reference, None, self.serialize_object(is_for_cluster=False))

    def load_object(self) -> Any:
        if self._value is not None:
            return self._value
        if self._pickled is not None:
            try:
                self._value = self._pickled.load_object()
            except (Exception, SystemExit) as error:
                raise InputError(
                    f"A worker cannot unpickle {self.reference} ({format_exception(error)}). "
                    "Install the modules that it uses on every node."
                ) from None
        elif self.reference.startswith("<"):
            raise InputError(f"This run stores no code for {self.reference}. Pass it again.")
        else:
            self._value = import_object(self.reference)
        return self._value

    def serialize_object(self, is_for_cluster: bool) -> "PickledObject | None":
        """Return the cached pickle, or None for an object that workers import."""
        with _pickling_lock:
            if self._pickled is None and not is_importable_reference(self.reference):
                from raysearch.models.pickling import pickle_object

                value = self.load_object()
                try:
                    self._pickled = pickle_object(value, is_for_cluster)
                except Exception as error:
                    raise InputError(
                        f"Cannot pickle {self.reference} for worker processes "
                        f"({format_exception(error)}). Create locks, connections and open files "
                        "inside it, or run it without `workers`, `trial_timeout` and Ray."
                    ) from None
            return self._pickled


@contextmanager
def provide_user_objects(user_objects: Mapping[str, Any]) -> Iterator[None]:
    """Make `get_user_code` find `user_objects`, which are objects or `UserCode` by reference."""
    token = _user_objects.set({**_user_objects.get({}), **user_objects})
    try:
        yield
    finally:
        _user_objects.reset(token)


def get_user_code(reference: str) -> UserCode:
    """Return the code for `reference`. It stays valid outside `provide_user_objects`."""
    value = _user_objects.get({}).get(reference)
    return value if isinstance(value, UserCode) else UserCode(reference, value)


class SpaceObjects:
    """The objects that are provided when it is created, for a space's choices such as classes."""

    def __init__(self) -> None:
        names = list_object_placeholders(list(_user_objects.get({})))
        self._codes = {name: get_user_code(name) for name in names}

    def restore_params(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return `params` with each placeholder replaced by its object."""
        codes = {n: self._codes.get(n) or UserCode(n) for n in list_object_placeholders(params)}
        return restore_objects(params, {name: code.load_object() for name, code in codes.items()})


def serialize_user_objects(
    references: Iterable[str], user_objects: Mapping[str, Any]
) -> dict[str, UserCode]:
    """Return `user_objects` and the `__main__` code in `references`, for `pickle` and any node."""
    with provide_user_objects(user_objects):
        codes = [get_user_code(r) for r in references if not is_importable_reference(r)]
    for code in codes:
        code.serialize_object(is_for_cluster=True)
    return {code.reference: code for code in codes}
