"""An algorithm's constants: defaults, bounds and validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from raysearch.algorithms.space import is_number
from raysearch.errors import InputError, format_names, make_unknown_name_error


@dataclass(frozen=True)
class RangeConstraint:
    """A number within inclusive bounds, which must be an integer if `default` is."""

    default: float
    low: float
    high: float

    def validate_value(self, name: str, value: Any) -> Any:
        is_integer = isinstance(self.default, int)
        if is_number(value) and self.low <= value <= self.high and not (is_integer and value % 1):
            return int(value) if is_integer else float(value)
        kind = "a whole number" if is_integer else "a number"
        raise InputError(f"{name} must be {kind} from {self.low} to {self.high}, not {value!r}.")


@dataclass(frozen=True)
class OptionsConstraint:
    """A string that is `default` or one of `alternatives`."""

    default: str
    alternatives: tuple[str, ...]

    def validate_value(self, name: str, value: Any) -> Any:
        options = (self.default, *self.alternatives)
        if value not in options:
            raise InputError(f"{name} must be one of {format_names(options)}, not {value!r}.")
        return value


@dataclass(frozen=True)
class PerParameterConstraint:
    """A number for all parameters, or a mapping from their names to numbers."""

    element_constraint: RangeConstraint
    default: None = None

    def validate_value(self, name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {
                axis: self.element_constraint.validate_value(f"{name}[{axis!r}]", count)
                for axis, count in value.items()
            }
        return self.element_constraint.validate_value(name, value)


Constants = Mapping[str, RangeConstraint | OptionsConstraint | PerParameterConstraint]


def resolve_constants(
    searcher: str, constraints: Constants, user_values: Mapping[str, Any]
) -> dict[str, Any]:
    """Every constant of a searcher: the validated user value, or else the default."""
    for name in user_values:
        if name not in constraints:
            raise make_unknown_name_error(f"{searcher} constant", name, constraints)
    return {
        name: constraint.default
        if user_values.get(name) is None
        else constraint.validate_value(name, user_values[name])
        for name, constraint in constraints.items()
    }
