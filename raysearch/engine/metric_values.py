"""Converting what an objective returns or reports to metrics."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from raysearch.errors import format_names

DEFAULT_METRIC = "score"


def convert_to_metrics(value: object, names: Sequence[str], action: str) -> dict[str, float]:
    """Return the numbers in `value` by metric. `names` are the objectives.

    A mapping is flattened with "/", and its other values are dropped, unless they are objectives.
    `action` starts the message of a TypeError.
    """
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        metrics: dict[str, float] = {}
        for name, item in _flatten_mapping(value, "").items():
            if (number := convert_to_number(item)) is not None:
                metrics[name] = number
            elif name in names:
                raise TypeError(f"{action} {_describe_type(item)} for {name!r}, not a number")
        if len(metrics) == 1 and tuple(names) == (DEFAULT_METRIC,):  # the only number is the score
            metrics[DEFAULT_METRIC] = next(iter(metrics.values()))
        return metrics
    if (number := convert_to_number(value)) is not None:
        return {names[0]: number}
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(items, list | tuple) and len(items) == len(names):
        return convert_to_metrics(dict(zip(names, items, strict=True)), names, action)
    expected = "a number" if len(names) == 1 else f"one number for each of {format_names(names)}"
    raise TypeError(f"{action} {_describe_type(value)}, not {expected} or a dict of metrics")


def convert_to_number(value: Any) -> float | None:
    """Return a real number, or an array or tensor with one element, as a float. Otherwise None."""
    try:
        if not isinstance(value, float | int | Number):
            value = value.item() if hasattr(value, "item") else value.numpy().item()
        is_real = isinstance(value, Number) and not isinstance(value, complex | np.complexfloating)
        return float(value) if is_real else None
    except Exception:  # each array library has its own error for several elements
        return None


def _flatten_mapping(mapping: Mapping[Any, Any], prefix: str) -> dict[str, Any]:
    flattened: dict[str, Any] = {}
    for key, item in mapping.items():
        if isinstance(item, Mapping):
            flattened |= _flatten_mapping(item, f"{prefix}{key}/")
        else:
            flattened[f"{prefix}{key}"] = item
    return flattened


def _describe_type(value: object) -> str:
    name = "None" if value is None else type(value).__name__
    if isinstance(value, list | tuple):
        return f"a {name} of length {len(value)}"
    shape = getattr(value, "shape", None)
    return f"{name} of shape {tuple(shape)}" if isinstance(shape, tuple) and shape else name
