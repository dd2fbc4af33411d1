"""Pickling the user's functions and estimators for workers that may lack their modules."""

import hashlib
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

PACKAGE_DIRECTORIES = {"site-packages", "dist-packages"}


class PickledObject(NamedTuple):
    """`by_reference` imports the user's own modules, and `by_value` contains their code."""

    by_reference: bytes
    by_value: bytes | None
    module_digests: dict[str, str]

    def load_object(self) -> Any:
        # Importing is preferred, since a class that is pickled by value is a different class.
        if self.by_value is None or all(map(_has_same_module, self.module_digests.items())):
            return pickle.loads(self.by_reference)
        return pickle.loads(self.by_value)


def pickle_object(value: object, is_for_cluster: bool) -> PickledObject:
    """Without `is_for_cluster`, the reader has this process's files and `sys.path`."""
    by_reference, modules = _pickle_with_modules(value, [])
    by_value = None
    if modules and (is_for_cluster or not all(map(_is_importable, modules))):
        with suppress(Exception):  # a global cannot be pickled, so its module must be imported
            included: set[str] = set()
            while not modules <= included:
                included |= modules
                payload, modules = _pickle_with_modules(value, included)
            by_value, modules = payload, included
    digests = {name: compute_module_digest(sys.modules[name]) for name in modules if by_value}
    return PickledObject(by_reference, by_value, digests)


def compute_module_digest(module: ModuleType | None) -> str:
    source = Path(getattr(module, "__file__", None) or "")
    has_source = source.suffix == ".py" and source.is_file()
    return hashlib.sha256(source.read_bytes()).hexdigest() if has_source else ""


class _ModuleRecordingPickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.module_names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.module_names.add(value.__name__)
        elif isinstance(value, FunctionType | type):
            self.module_names.add(value.__module__)
        return super().reducer_override(value)


def _pickle_with_modules(value: object, included: Iterable[str]) -> tuple[bytes, set[str]]:
    """Return the pickle, with the modules in `included` by value, and the user modules in it."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in included if name not in registered]
    pickler = _ModuleRecordingPickler(buffer := io.BytesIO())
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler.dump(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue(), set(filter(_is_user_module, pickler.module_names))


def _is_user_module(name: str) -> bool:
    """Return whether `name` is a source file outside the installed packages."""
    source = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    return (
        source.suffix == ".py"
        and name.partition(".")[0] not in ("__main__", "raysearch")
        and PACKAGE_DIRECTORIES.isdisjoint(source.parts)
        and not source.is_relative_to(sysconfig.get_path("stdlib"))
    )


def _is_importable(name: str) -> bool:
    package = name.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _has_same_module(item: tuple[str, str]) -> bool:
    name, digest = item
    try:
        return compute_module_digest(import_module(name)) == digest
    except (Exception, SystemExit):
        return False
