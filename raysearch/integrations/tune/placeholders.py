"""The tuples that Tune substitutes for the objects and `sample_from` functions of a `param_space`.

A searcher never receives the originals. Only a Tuner that has the `param_space` resolves them.
"""

from typing import Any

from ray.tune.search.sample import Categorical

PLACEHOLDER_TOKENS = ("__fn_ph", "__ref_ph")


def is_placeholder(value: Any) -> bool:
    token = value[0] if isinstance(value, tuple) and len(value) == 2 else None
    return isinstance(token, str) and token in PLACEHOLDER_TOKENS


def contains_placeholder(value: Any) -> bool:
    if isinstance(value, Categorical):
        value = value.categories
    elif isinstance(value, dict):
        value = list(value.values())
    return is_placeholder(value) or (
        isinstance(value, list | tuple) and any(map(contains_placeholder, value))
    )
