"""Constraints on the values of a model's parameters."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from raysearch.algorithms.space import is_number
from raysearch.errors import format_names


class Constraint(NamedTuple):
    description: str  # completes the error message "<parameter> must be ..."
    is_valid: Callable[[Any], bool]
    is_integer: bool = False


BOOLEAN = Constraint("true or false", lambda value: isinstance(value, bool))
STRING = Constraint("a name", lambda value: isinstance(value, str))
NON_NEGATIVE = Constraint("a number, 0 or more", lambda value: is_number(value) and value >= 0)
POSITIVE = Constraint("a number above 0", lambda value: is_number(value) and value > 0)
FRACTION = Constraint("above 0 and at most 1", lambda value: is_number(value) and 0 < value <= 1)


def make_integer_constraint(low: int, high: int) -> Constraint:
    """Accept the integers from `low` to `high`, inclusive."""
    return Constraint(
        f"a whole number from {low} to {high:,}",
        lambda value: is_number(value) and isinstance(value, int) and low <= value <= high,
        is_integer=True,
    )


def make_choice_constraint(choices: Iterable[str]) -> Constraint:
    names = list(choices)
    return Constraint(f"one of {format_names(names)}", lambda value: value in names)


def infer_constraint(default: Any) -> Constraint:
    """Return the constraint of a parameter that declares none, from the type of its default."""
    if isinstance(default, bool):
        return BOOLEAN
    return STRING if isinstance(default, str) else NON_NEGATIVE
