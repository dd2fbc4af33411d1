"""Parses a space that is written as a nested mapping, into a flat `Space` and fixed values."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from raysearch.algorithms.conditions import Conditions, parse_conditions
from raysearch.algorithms.dimensions import (
    Choice,
    Dimension,
    HalfOpenReal,
    Integer,
    QuantileReal,
    Real,
)
from raysearch.algorithms.distributions import convert_distribution, is_distribution
from raysearch.algorithms.nested_choice import (
    NestedChoice,
    contains_dimension,
    is_equal,
    is_nested_choice,
    map_leaves,
)
from raysearch.algorithms.space import Space
from raysearch.algorithms.tune_domains import convert_domain, convert_inner_domains, is_domain
from raysearch.errors import InputError, make_unknown_name_error

Path = tuple[str, ...]
RANGE_KEYS = ("low", "high", "log", "step", "integer")
FLOAT_RANGE_KEYS = ("include_high", "quantiles")
INNER_CHOICE_KEY = "one_of"  # inside an option, where a list is a literal


class _ChoicePath(tuple[str, ...]):
    """The path of a nested choice, with what converts its value to and from flat parameters."""

    choice: NestedChoice


def is_range(spec: object) -> bool:
    """Whether `spec` is meant as a range: it has a bound, or only a range's keys."""
    if not isinstance(spec, Mapping) or not spec:
        return False
    values = [spec.get(key) for key in RANGE_KEYS]
    if any(isinstance(item, Mapping | list) or _is_searched_object(item) for item in values):
        return False  # a nested parameter that happens to be called `low` or `step`
    return "low" in spec or "high" in spec or spec.keys() <= set(RANGE_KEYS)


def is_group(spec: object) -> bool:
    """Whether `spec` is a mapping of nested parameters."""
    if not isinstance(spec, Mapping) or not spec or is_range(spec):
        return False
    return all(isinstance(key, str) for key in spec)


def is_inner_dimension(node: object) -> bool:
    """Whether `node`, inside an option of a list, is the notation of a range or a choice."""
    return isinstance(node, Mapping) and (
        (is_range(node) and {"low", "high"} <= node.keys())
        or (node.keys() == {INNER_CHOICE_KEY} and isinstance(node[INNER_CHOICE_KEY], list))
    )


def parse_parameter(name: str, spec: Any) -> Any:
    """Return the dimension that `spec` describes, or else its fixed value."""
    if is_range(spec):
        return _parse_range(name, spec)
    if isinstance(spec, range):
        return convert_distribution(name, spec)
    if _is_searched_object(spec):
        return _parse_option(name, spec)
    if not isinstance(spec, list) or any(map(is_domain, spec)):
        # As in Tune, this is one value with searched elements.
        value = convert_inner_domains(name, spec)
        return Choice((value,)) if contains_dimension(value) else value
    if len(spec) == 1 and isinstance(spec[0], dict):
        return spec[0]  # the notation of a fixed mapping
    options = tuple(_parse_option(name, option) for option in spec)
    return options[0] if len(options) == 1 and not contains_dimension(options) else Choice(options)


def get_parameter_paths(specs: Mapping[str, Any]) -> dict[str, Path]:
    """Map each parameter's flat name, such as "net/layers", to its keys in the nested space."""
    paths: dict[str, Path] = {}
    for name, (path, spec) in _index_leaves(specs).items():
        paths[name] = path
        if not is_range(spec) and is_nested_choice(value := parse_parameter(name, spec)):
            paths[name] = choice_path = _ChoicePath(path)
            choice_path.choice = NestedChoice(name, value)
            paths |= {inner: tuple(inner.split("/")) for inner in choice_path.choice.conditions}
    return paths


def nest_params(params: Mapping[str, Any], paths: Mapping[str, Path]) -> dict[str, Any]:
    """Turn parameters with flat names into the nested dict that user code receives."""
    values = dict(params)
    for name in params:
        if isinstance(path := paths.get(name), _ChoicePath):
            values[name] = path.choice.build_value(params)
            values = {
                key: item for key, item in values.items() if key not in path.choice.conditions
            }
    nested: dict[str, Any] = {}
    for name, value in values.items():
        *parents, key = paths.get(name, (name,))
        node = nested
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = value
    return nested


def flatten_params(params: Mapping[str, Any], paths: Mapping[str, Path]) -> dict[str, Any]:
    """The inverse of `nest_params`. Names that are flat already are kept."""
    flat: dict[str, Any] = {}
    for name, value in params.items():
        if isinstance(path := paths.get(name), _ChoicePath):
            flat |= path.choice.flatten_value(value)
        elif isinstance(value, Mapping) and any(other.startswith(f"{name}/") for other in paths):
            flat |= flatten_params({f"{name}/{key}": item for key, item in value.items()}, paths)
        else:
            flat[name] = value
    return flat


def split_space(
    specs: Mapping[str, Any], conditions: Conditions | None = None
) -> tuple[Space, dict[str, Any]]:
    """Return the searched space and the values of the fixed parameters, by flat name."""
    leaves = _index_leaves(specs)
    return build_space(
        {name: parse_parameter(name, leaves[name][1]) for name in leaves}, conditions
    )


def build_space(
    parameters: Mapping[str, Any], conditions: Conditions | None
) -> tuple[Space, dict[str, Any]]:
    """Split dimensions and fixed values, by flat name, into a space and the fixed rest.

    A fixed parameter that a condition names joins the space, as a choice of one value. A condition
    on a group, such as "net", applies to all its members.
    """
    values: dict[str, Any] = {}
    merged: dict[str, dict[str, list[Any]]] = {}
    for name, value in parameters.items():
        members = {name: value}
        if is_nested_choice(value):
            choice = NestedChoice(name, value)
            members, merged = choice.dimensions, merged | choice.conditions
        for member in members.keys() & values.keys():
            raise InputError(f"Two parameters are both called {member!r}. Rename one.")
        values |= members
    for child, parents in parse_conditions(conditions).items():
        for parent in parents:
            if parent not in values:
                kind = f"parent, in the condition on {child!r},"
                raise make_unknown_name_error(kind, parent, values)
        group = [name for name in values if name.startswith(f"{child}/")]
        if child not in values and not group:
            raise make_unknown_name_error("parameter, in conditions,", child, values)
        for name in [child] if child in values else group:
            own = merged.setdefault(name, {})
            for parent, allowed in parents.items():
                others = own.get(parent, allowed)
                own[parent] = [a for a in allowed if any(is_equal(a, b) for b in others)]
    named = set(merged).union(*merged.values())
    dimensions = {
        name: value if isinstance(value, Dimension) else Choice((value,))
        for name, value in values.items()
        if isinstance(value, Dimension) or name in named
    }
    return Space(dimensions, merged), {k: v for k, v in values.items() if k not in dimensions}


def _is_searched_object(value: object) -> bool:
    return isinstance(value, Dimension) or is_domain(value) or is_distribution(value)


def _iterate_leaves(specs: Mapping[str, Any], parents: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, spec in specs.items():
        if not isinstance(key, str):
            raise InputError(f"A parameter's name must be a string, not {key!r}.")
        if is_group(spec):
            yield from _iterate_leaves(spec, (*parents, key))
        else:
            yield (*parents, key), spec


def _index_leaves(specs: Mapping[str, Any]) -> dict[str, tuple[Path, Any]]:
    leaves: dict[str, tuple[Path, Any]] = {}
    for path, spec in _iterate_leaves(specs):
        if (name := "/".join(path)) in leaves:
            raise InputError(f"Two parameters are both called {name!r}. Rename one.")
        leaves[name] = path, spec
    return leaves


def _parse_option(name: str, option: Any) -> Any:
    def parse_leaf(_: object, node: Any) -> Dimension:
        if isinstance(node, Choice) and not node.get_validation_error():
            return Choice(tuple(_parse_option(name, item) for item in node.values))
        if isinstance(node, Dimension):
            return node
        if is_range(node):
            return _parse_range(name, node)
        if isinstance(node, Mapping):
            return Choice(tuple(_parse_option(name, item) for item in node[INNER_CHOICE_KEY]))
        return (convert_domain if is_domain(node) else convert_distribution)(name, node)

    return map_leaves(
        option, lambda node: _is_searched_object(node) or is_inner_dimension(node), parse_leaf
    )


def _parse_range(name: str, spec: Mapping[str, Any]) -> Dimension:
    for key in spec.keys() - {*RANGE_KEYS, *FLOAT_RANGE_KEYS}:
        raise make_unknown_name_error(f"setting, in the range of {name},", key, RANGE_KEYS)
    if not {"low", "high"} <= spec.keys():
        raise InputError(f"The range of {name!r} needs both low and high, not just {dict(spec)}.")
    for key in ("log", "integer", "include_high"):
        if not isinstance(flag := spec.get(key, False), bool):
            raise InputError(f"In the range of {name!r}, {key} takes true or false, not {flag!r}.")
    low, high, log, step = spec["low"], spec["high"], spec.get("log", False), spec.get("step")
    is_whole = all(isinstance(value, int | np.integer) for value in (low, high, step or 1))
    is_integer = spec.get("integer", is_whole)
    for key in FLOAT_RANGE_KEYS:
        if key in spec and (is_integer or step is not None):
            raise InputError(f"In the range of {name!r}, {key} requires floats with no step.")
    if is_integer:
        return Integer(low, high, log, 1 if step is None else step)
    if "quantiles" in spec:
        quantiles = spec["quantiles"] if isinstance(spec["quantiles"], list) else ()
        return QuantileReal(low, high, log, None, tuple(quantiles))
    return (Real if spec.get("include_high", True) else HalfOpenReal)(low, high, log, step)
