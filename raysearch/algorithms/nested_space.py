"""A space as the caller of `Search` wrote it, with the `Space` that is searched."""

from collections.abc import Mapping
from typing import Any

from raysearch.algorithms.conditions import Conditions, parse_conditions
from raysearch.algorithms.containers import copy_containers
from raysearch.algorithms.nested_choice import is_equal
from raysearch.algorithms.space import Space
from raysearch.algorithms.space_notation import (
    flatten_params,
    get_parameter_paths,
    nest_params,
    split_space,
)
from raysearch.errors import InputError


class NestedSpace:
    """Converts between the caller's parameters and the flat, searched ones of `space`."""

    def __init__(self, space: Space | Mapping[str, Any], conditions: Conditions | None) -> None:
        self._fixed: dict[str, Any] = {}
        self._paths = {}
        if isinstance(space, Space):
            self.space = space
            if conditions:
                self.space = Space(
                    space.dimensions, space.conditions | parse_conditions(conditions)
                )
        elif isinstance(space, Mapping):
            self.space, self._fixed = split_space(space, conditions)
            self._paths = get_parameter_paths(space)
        else:
            raise InputError(f"space must be a dict or a Space, not {space!r}.")

    def nest_params(self, searched: dict[str, Any]) -> dict[str, Any]:
        if not self._paths:
            return searched
        return nest_params(copy_containers(self._fixed) | searched, self._paths)

    def flatten_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """A flat copy of the active `params`, without those that repeat a fixed value."""
        if not isinstance(params, Mapping):
            raise InputError(f"A configuration must be a dict, not {params!r}.")
        searched = {
            name: value
            for name, value in flatten_params(params, self._paths).items()
            if not (name in self._fixed and is_equal(value, self._fixed[name]))
        }
        return copy_containers(self.space.drop_inactive(searched))

    def prepare_start(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Flatten an initial configuration. Only that of a dict space is completed."""
        searched = self.flatten_params(params)
        return self.space.complete_params(searched) if self._paths else searched
