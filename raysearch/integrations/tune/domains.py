"""Conversion between Tune's search spaces and `Space`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from ray import tune
from ray.tune.search import sample
from ray.tune.search.variant_generator import parse_spec_vars

from raysearch.algorithms.conditions import Conditions, parse_conditions
from raysearch.algorithms.containers import copy_containers
from raysearch.algorithms.nested_choice import (
    ABSENT,
    KeyPath,
    NestedChoice,
    format_path,
    is_equal,
    is_nested_choice,
    iterate_children,
    rebuild_container,
)
from raysearch.algorithms.space import (
    Choice,
    Dimension,
    Integer,
)
from raysearch.algorithms.space_notation import build_space
from raysearch.algorithms.tune_domains import convert_domain
from raysearch.errors import InputError, make_unknown_name_error
from raysearch.integrations.tune.placeholders import contains_placeholder, is_placeholder


def convert_domains(distributions: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flat mapping `distributions` with each Tune domain converted to a dimension."""
    return {
        name: convert_domain(name, value) if isinstance(value, sample.Domain) else value
        for name, value in distributions.items()
    }


def convert_dimension(dimension: Dimension) -> sample.Domain:
    """Return the Tune domain of a choice, or of a range without a step."""
    if isinstance(dimension, Choice):
        return tune.choice(list(dimension.values))
    if isinstance(dimension, Integer):
        create_domain = tune.lograndint if dimension.log else tune.randint
        return create_domain(dimension.low, dimension.high + 1)
    return (tune.loguniform if dimension.log else tune.uniform)(dimension.low, dimension.high)


def _is_container(node: Any) -> bool:
    return isinstance(node, dict | list | tuple) and not is_placeholder(node)


def _iterate_descendants(node: Any, path: KeyPath) -> Iterator[tuple[str, Any]]:
    for key, child in iterate_children(node) if _is_container(node) else ():
        yield format_path((*path, key)), child
        yield from _iterate_descendants(child, (*path, key))


def _substitute_values(node: Any, path: KeyPath, values: Mapping[KeyPath, Any]) -> Any:
    if path in values:
        return values[path]
    if not any(value_path[: len(path)] == path for value_path in values):
        return node
    children = {
        key: _substitute_values(child, (*path, key), values)
        for key, child in iterate_children(node)
    }
    return rebuild_container(node, children)


def _iterate_leaves(
    node: Any, path: KeyPath, variables: set[KeyPath]
) -> Iterator[tuple[KeyPath, Any]]:
    """Descend into dicts, and into the lists and tuples that contain one of `variables`."""
    has_variables = any(other[: len(path)] == path != other for other in variables)
    if path in variables or not (
        _is_container(node) and node and (has_variables or isinstance(node, dict))
    ):
        yield path, node
        return
    for key, child in iterate_children(node):
        yield from _iterate_leaves(child, (*path, key), variables)


class TuneSpaceAdapter:
    """A Tune config, nested or not, whose domains form a flat `space` with names like "a/b"."""

    def __init__(self, config: dict[str, Any], conditions: Conditions | None = None) -> None:
        if not isinstance(config, dict):
            raise InputError(f"A search space must be a dict of Tune domains, not {config!r}.")
        self._config: dict[str, Any] = copy_containers(config)
        self.conditions = parse_conditions(conditions)
        _, domains, grids = parse_spec_vars(self._config)
        self._functions = {path: domain for path, domain in domains if domain.is_function()}
        paths: dict[str, KeyPath] = {}
        parameters: dict[str, Any] = {}
        for path, domain in [*domains, *grids]:
            if path in self._functions:
                continue
            if paths.setdefault(name := format_path(path), path) != path:
                raise InputError(f"Two parameters are both called {name!r}. Rename one.")
            parameters[name] = convert_domain(name, domain)
        self._choices = {
            name: NestedChoice(name, dimension)
            for name, dimension in parameters.items()
            if is_nested_choice(dimension)
        }
        variable_paths = {path for path, _ in domains}
        for path, node in _iterate_leaves(self._config, (), variable_paths) if config else ():
            paths.setdefault(format_path(path), path)
            parameters.setdefault(format_path(path), node)
        for parent in set().union(*self.conditions.values()):
            _check_parent(parent, parameters.get(parent), self.conditions)
        self.space, self._constants = build_space(parameters, self.conditions)
        self._paths = {name: path for name, path in paths.items() if name in self.space.dimensions}
        self.placeholder_names = [key for key in config if contains_placeholder(config[key])]

    def __getstate__(self) -> dict[str, Any]:
        return {"_config": self._config, "conditions": self.conditions}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Everything else is derived, so a pickle is independent of the other attributes.
        TuneSpaceAdapter.__init__(self, state["_config"], state.get("conditions"))

    @property
    def conditional_keys(self) -> set[Any]:
        """The top-level keys of the config under which a parameter can be absent."""
        return {path[0] for name, path in self._paths.items() if name in self.space.conditions}

    def has_parameter(self, name: str) -> bool:
        return name in self.space.dimensions or name in self._constants

    def translate_conditions(self, other: "TuneSpaceAdapter") -> Conditions:
        """Return `conditions` for `other`, in which Tune may have replaced this space's objects."""

        def translate_value(parent: str, value: Any) -> Any:
            own, replaced = (item.space.dimensions.get(parent) for item in (self, other))
            if isinstance(own, Choice) and isinstance(replaced, Choice):
                code = own.find_code(value)
                return replaced.decode_value(code) if code < replaced.cardinality else value
            return value

        return {
            child: {name: [translate_value(name, v) for v in parents[name]] for name in parents}
            for child, parents in self.conditions.items()
        }

    def build_config(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return a complete config, because Tune merges dicts but replaces lists.

        A value in `params` for a `sample_from` parameter replaces the call of its function.
        """
        values = {path: params.get(name, ABSENT) for name, path in self._paths.items()}
        for name, choice in self._choices.items():
            if name in params:
                values[self._paths[name]] = choice.build_value(params)
        config = _substitute_values(self._config, (), values)
        config = {} if config is ABSENT else copy_containers(dict(config))
        # Tune resolves `sample_from` in its own `param_space`; these are from `space`.
        for path, function in self._functions.items():
            if values.get(path) is not ABSENT:
                value = params.get(format_path(path), function)
                value = function.sample(config) if value is function else value
                config = _substitute_values(config, (), {path: copy_containers(value)})
        return config

    def flatten_config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Return a config of any space by flat name, without the constants that match this one."""
        params: dict[str, Any] = {}
        for name, value in ((str(key), value) for key, value in config.items()):
            if name in self._choices:
                params |= self._choices[name].flatten_value(value)
            elif name in self._constants:
                if _is_plain(constant := self._constants[name]) and not is_equal(constant, value):
                    params[name] = value
            elif name not in self.space.dimensions and _is_container(value):
                children = {f"{name}/{key}": child for key, child in iterate_children(value)}
                params |= self.flatten_config(children)
            else:
                params[name] = value
        return params

    def serialize_point(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Return the searched parameters of `point` as flat JSON data, with choices encoded."""
        record = {
            name: value
            for name, value in self._flatten_point(point)
            if name in self.space.dimensions
        }
        for name, value in record.items():
            if isinstance(choice := self.space.dimensions[name], Choice):
                record[name] = _encode_choice(name, choice, value)
            elif isinstance(value, np.generic):
                record[name] = value.item()
        return record

    def extract_overrides(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values of `sample_from` parameters in `point`, by flat name."""
        return {
            name: value
            for name, value in self._flatten_point(point)
            if name not in self.space.dimensions
        }

    def deserialize_point(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Invert `serialize_point`. A missing parameter takes the midpoint of its range."""
        params = {}
        for name, value in record.items():
            dimension = self.space.dimensions.get(name)
            if dimension is None and name not in map(format_path, self._functions):
                raise _make_placeholder_error(name, value)
            params[name] = dimension.decode_value(value) if isinstance(dimension, Choice) else value
        return self.space.complete_params(params)

    def _flatten_point(self, point: Any) -> Iterator[tuple[str, Any]]:
        """Yield the values of searched and `sample_from` parameters, and validate the constants."""
        if not isinstance(point, Mapping):
            raise InputError(f"Each of points_to_evaluate must be a dict, not {point!r}.")
        nodes = dict(_iterate_descendants(self._config, ()))
        variable_names = [*self.space.dimensions, *map(format_path, self._functions)]
        for name, value in point.items():
            if (name := str(name)) not in nodes and name not in variable_names:
                raise make_unknown_name_error("parameter", name, variable_names)
            node = nodes.get(name)
            has_variables = any(other.startswith(f"{name}/") for other in variable_names)
            if name in self._choices:
                for inner_name, item in self._choices[name].flatten_value(value).items():
                    if inner_name not in variable_names:
                        raise InputError(
                            f"points_to_evaluate has {name}={value!r}, which is not a choice."
                        )
                    yield inner_name, item
            elif name in variable_names:
                yield name, value
            elif _is_container(value) and (
                has_variables or (isinstance(value, dict) and isinstance(node, dict))
            ):
                children = {f"{name}/{key}": child for key, child in iterate_children(value)}
                yield from self._flatten_point(children)
            elif contains_placeholder(node):
                raise _make_placeholder_error(name, value)
            elif not is_equal(value, node):
                raise InputError(
                    f"points_to_evaluate has {name}={value!r}, but the space fixes {name} as "
                    f"{node!r}. Remove it from the point, or make it a tune.choice."
                )


def _check_parent(name: str, parent: Any, conditions: Conditions) -> None:
    """Raise if a condition lists an object that Tune has replaced with a placeholder."""
    options = list(parent.values) if isinstance(parent, Choice) else [parent]
    values = [value for parents in conditions.values() for value in parents.get(name, ())]
    if contains_placeholder(options) and not all(
        _is_plain(value) or contains_placeholder(value) for value in values
    ):
        raise InputError(
            f"conditions lists an object as a value of {name!r}. Tune replaces objects in "
            "param_space with placeholders, so also pass space to the searcher."
        )


def _is_plain(constant: Any) -> bool:
    """Whether `constant` is comparable with its value in another run, unlike an object."""
    if _is_container(constant):
        return all(_is_plain(child) for _, child in iterate_children(constant))
    return isinstance(constant, str | int | float | None)


def _make_placeholder_error(name: str, value: Any) -> InputError:
    return InputError(
        f"points_to_evaluate has {name}={value!r}, but a searcher cannot set a sample_from "
        "parameter or a constant object of the Tuner's param_space. Remove it from the point, "
        "or pass the space to the searcher instead of the Tuner."
    )


def _encode_choice(name: str, choice: Choice, value: Any) -> float:
    if not math.isnan(code := choice.find_code(value)):
        return code
    raise InputError(
        f"points_to_evaluate has {name}={value!r}, which is not one of its choices. Tune replaces "
        "objects in param_space with placeholders: to select one, also pass space to the searcher."
    )
