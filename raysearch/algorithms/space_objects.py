"""Readable placeholders for the parameter values that are not JSON, such as classes and tuples."""

import ast
import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from raysearch.algorithms.nested_choice import iterate_children, map_leaves
from raysearch.errors import sanitize_message

PLACEHOLDER_PATTERN = re.compile(r"<(class|function|object|tuple) (.+)>", re.DOTALL)
MAX_DESCRIPTION_LENGTH = 60


def replace_objects(value: Any, user_objects: dict[str, Any]) -> Any:
    """Return `value` as JSON data, with a placeholder from `register_object` for anything else."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if type(value) is list:
        return [replace_objects(item, user_objects) for item in value]
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: replace_objects(item, user_objects) for key, item in value.items()}
    if value is None or type(value) in (bool, int, float, str):
        return value
    return register_object(value, user_objects)


def register_object(value: Any, user_objects: dict[str, Any]) -> str:
    """Return the placeholder of `value`, which is the same whenever a space is converted.

    A tuple of literals is restored from its placeholder. Any other value joins `user_objects`.
    """
    if type(value) is tuple and _parse_tuple(placeholder := f"<tuple {value!r}>") is not None:
        return placeholder
    description, count = _describe_object(value), 1
    placeholder = f"<{description}>"
    while user_objects.setdefault(placeholder, value) is not value:
        if isinstance(value, dict | tuple) and repr(user_objects[placeholder]) == repr(value):
            break
        count += 1
        placeholder = f"<{description} #{count}>"
    return placeholder


def restore_objects(params: Any, user_objects: Mapping[str, Any]) -> Any:
    """Invert `replace_objects`. The placeholder of an object that is not available remains."""

    def restore_object(_: object, placeholder: str) -> Any:
        literal = _parse_tuple(placeholder)
        return user_objects.get(placeholder, placeholder) if literal is None else literal

    return map_leaves(params, _is_placeholder, restore_object)


def list_object_placeholders(spec: Any) -> list[str]:
    """Return the placeholders in `spec` that need an entry in `user_objects`."""
    if _is_placeholder(spec):
        return [spec] if _parse_tuple(spec) is None else []
    return [name for _, item in iterate_children(spec) for name in list_object_placeholders(item)]


def _is_placeholder(value: object) -> bool:
    return isinstance(value, str) and PLACEHOLDER_PATTERN.fullmatch(value) is not None


def _parse_tuple(placeholder: str) -> tuple[Any, ...] | None:
    if not placeholder.startswith("<tuple ("):
        return None
    try:
        value = ast.literal_eval(placeholder.removeprefix("<tuple ")[:-1])
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
    return value if isinstance(value, tuple) else None


def _describe_object(value: Any) -> str:
    if inspect.isclass(value):
        return f"class {value.__name__}"
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        return f"function {name.strip('<>')}"
    text = sanitize_message(repr(value))
    # An address, or the order of a set, differs in the process that resumes the run.
    is_stable = text and "0x" not in text and not isinstance(value, set | frozenset)
    is_usable = is_stable and len(text) <= MAX_DESCRIPTION_LENGTH
    return f"object {text if is_usable else type(value).__name__}"
