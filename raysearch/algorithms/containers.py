"""Copies of parameter values that an objective may mutate."""

import copy
from collections import deque
from typing import Any

import numpy as np


def copy_containers(value: Any) -> Any:
    """Copy nested containers and arrays. Other objects keep their identity.

    `copy.deepcopy` would also clone models and sentinels, which a `Choice` matches by identity.
    """
    if isinstance(value, dict | list | deque):
        duplicate = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            duplicate[key] = copy_containers(item)
        return duplicate
    if type(value) is tuple:
        return tuple(map(copy_containers, value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(copy_containers, value))
    return copy.copy(value) if isinstance(value, set | bytearray | np.ndarray) else value
