"""Forwarding of the public Searchers' arguments, whose signatures list every keyword."""

from collections.abc import Mapping
from typing import Any

from raysearch.algorithms import ALGORITHMS


def group_arguments(algorithm: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of `RestorableSearcher`, from `locals()` at the top of an `__init__`."""
    keywords = {name: arguments[name] for name in arguments if name not in ("self", "__class__")}
    constant_names = [name for name in keywords if name in ALGORITHMS[algorithm].constants]
    constants = {name: keywords.pop(name) for name in constant_names}
    return keywords | {"algorithm": algorithm, "constants": constants}
