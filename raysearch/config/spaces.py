"""Search spaces in the experiment file's notation, and the conversion of any space to it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from raysearch.algorithms.conditions import parse_conditions
from raysearch.algorithms.dimensions import (
    Choice,
    Dimension,
    HalfOpenReal,
    Integer,
    QuantileReal,
    is_number,
)
from raysearch.algorithms.nested_choice import contains_dimension, iterate_children
from raysearch.algorithms.space_notation import (
    INNER_CHOICE_KEY,
    flatten_params,
    get_parameter_paths,
    is_group,
    is_inner_dimension,
    is_range,
    nest_params,
    parse_parameter,
    split_space,
)
from raysearch.algorithms.space_objects import register_object, replace_objects
from raysearch.algorithms.tune_domains import is_grid_search
from raysearch.errors import InputError

__all__ = [
    "convert_space",
    "flatten_params",
    "get_parameter_paths",
    "is_range",
    "list_boundary_values",
    "nest_params",
    "split_space",
    "to_spec",
]


def convert_space(
    space: object, conditions: object, user_objects: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return `space` and `conditions` as JSON data in the experiment file's notation.

    `space` may also hold dimensions, Tune domains and SciPy distributions. A value that is not JSON
    becomes a placeholder, which is added to `user_objects`. `restore_objects` reverses that.
    """
    if not isinstance(space, Mapping):
        raise InputError(f"space must map parameter names to ranges or choices, not {space!r}.")
    specs = {key: _convert_spec(str(key), spec, user_objects) for key, spec in space.items()}
    stored_conditions = replace_objects(parse_conditions(conditions), user_objects)
    split_space(specs, stored_conditions)
    return specs, stored_conditions


def to_spec(dimension: Dimension) -> Any:
    if isinstance(dimension, Choice):
        return list(dimension.values)
    settings = {key: value for key, value in asdict(dimension).items() if value is not None}
    if isinstance(dimension, HalfOpenReal):
        settings["include_high"] = False
    if isinstance(dimension, QuantileReal):
        settings["quantiles"] = list(dimension.quantiles)
    return settings | {"integer": isinstance(dimension, Integer)}


def list_boundary_values(name: str, spec: Any) -> list[Any]:
    """Return distinct values of parameter `name` that cover each bound and choice in `spec`."""
    (space, fixed), paths = split_space({name: spec}), get_parameter_paths({name: spec})
    dimensions = space.dimensions.values()
    choice_count = max((dimension.cardinality or 0 for dimension in dimensions), default=0)
    values = [
        nest_params(fixed | space.decode([position] * len(dimensions)), paths)[name]
        for position in np.linspace(0, 1, 2 * min(choice_count, 100) + 2)
    ]
    return list({repr(value): value for value in values}.values())


def _convert_spec(name: str, spec: Any, user_objects: dict[str, Any]) -> Any:
    if is_range(spec):
        return replace_objects(dict(spec), user_objects)
    if isinstance(spec, tuple) and len(spec) == 2 and all(map(is_number, spec)):
        low, high = spec
        raise InputError(
            f"Parameter {name!r} is the tuple {spec}, which is ambiguous. Write a range such as "
            f"{{'low': {low}, 'high': {high}}}, the choices {list(spec)}, or the constant [{spec}]."
        )
    if is_grid_search(spec):
        spec = Choice(tuple(spec["grid_search"]))
    if is_group(spec):
        return {k: _convert_spec(f"{name}/{k}", item, user_objects) for k, item in spec.items()}
    return _encode_parameter(name, parse_parameter(name, spec), user_objects)


def _encode_parameter(name: str, value: Any, user_objects: dict[str, Any]) -> Any:
    if not contains_dimension(value):
        if isinstance(value, dict):
            return [replace_objects(value, user_objects)]
        encoded = _encode_option(value, user_objects)
        return [encoded] if isinstance(encoded, list) else encoded
    if isinstance(value, dict):
        return {k: _encode_parameter(name, item, user_objects) for k, item in value.items()}
    if not isinstance(value, Choice):
        encoded = _encode_option(value, user_objects)
        return encoded if isinstance(value, Dimension) else [encoded]
    if value.get_validation_error():
        raise InputError(f"Parameter {name!r} cannot be {value!r}: {value.get_validation_error()}.")
    if len(value.values) == 1:
        return _encode_parameter(name, value.values[0], user_objects)
    return [_encode_option(option, user_objects) for option in value.values]


def _encode_option(node: Any, user_objects: dict[str, Any]) -> Any:
    if isinstance(node, Choice):
        return {INNER_CHOICE_KEY: [_encode_option(item, user_objects) for item in node.values]}
    if isinstance(node, Dimension):
        return replace_objects(to_spec(node), user_objects)
    if is_inner_dimension(node):  # a literal, which the notation would take for a dimension
        return register_object(node, user_objects)
    has_text_keys = type(node) is dict and all(isinstance(key, str) for key in node)
    if not (has_text_keys or type(node) is list or contains_dimension(node)):
        return replace_objects(node, user_objects)
    children = {key: _encode_option(child, user_objects) for key, child in iterate_children(node)}
    return children if isinstance(node, dict) else list(children.values())
