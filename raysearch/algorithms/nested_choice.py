"""Choices whose options contain dimensions, as flat parameters with conditions."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from raysearch.algorithms.containers import copy_containers
from raysearch.algorithms.dimensions import Choice, Dimension
from raysearch.errors import InputError

KeyPath = tuple[Any, ...]
ABSENT = object()  # the value of an inactive parameter


def format_path(path: KeyPath) -> str:
    return "/".join(map(str, path))


def iterate_children(node: Any) -> Iterator[tuple[Any, Any]]:
    """The keys and items of a dict, list or tuple. Any other value has none."""
    if isinstance(node, dict):
        return iter(node.items())
    return enumerate(node if isinstance(node, list | tuple) else ())


def map_leaves(
    node: Any,
    is_leaf: Callable[[Any], bool],
    convert: Callable[[KeyPath, Any], Any],
    path: KeyPath = (),
) -> Any:
    """Convert each leaf, and omit it if that gives `ABSENT`. Unchanged containers are shared."""
    if is_leaf(node):
        return convert(path, node)
    children = {
        key: map_leaves(child, is_leaf, convert, (*path, key))
        for key, child in iterate_children(node)
    }
    if all(children[key] is child for key, child in iterate_children(node)):
        return node
    return rebuild_container(node, children)


def rebuild_container(node: Any, children: dict[Any, Any]) -> Any:
    """A container like `node` with `children`, or `ABSENT` if all of them are absent."""
    present = {key: child for key, child in children.items() if child is not ABSENT}
    if children and not present:
        return ABSENT
    if isinstance(node, dict):
        return present
    return tuple(present.values()) if isinstance(node, tuple) else list(present.values())


def contains_dimension(node: Any) -> bool:
    return isinstance(node, Dimension) or any(
        contains_dimension(child) for _, child in iterate_children(node)
    )


def is_nested_choice(value: Any) -> bool:
    is_choice = isinstance(value, Choice) and not value.get_validation_error()
    return is_choice and any(map(contains_dimension, value.values))


def is_equal(left: Any, right: Any) -> bool:
    if Choice((left, right)).cardinality == 1:
        return True
    try:
        return bool(left == right)
    except (TypeError, ValueError):  # an elementwise comparison has no truth value
        return False


class NestedChoice:
    """The parameter `name` selects an option, and each dimension in it is a conditional parameter.

    An option with dimensions is represented by a label: the string that distinguishes it, or its
    index. So ``{"type": "sgd", "rate": Real(0, 1)}`` under "solver" adds "solver/sgd/rate".
    """

    def __init__(self, name: str, choice: Choice) -> None:
        self.name = name
        self._branches: dict[str, Any] = {}  # the options that have dimensions, by label
        self._prefixes: dict[str, KeyPath] = {}
        self._inner_choices: dict[str, NestedChoice] = {}
        options = list(choice.values)
        values = [
            _select_label(options, index) if contains_dimension(option) else option
            for index, option in enumerate(options)
        ]
        self._selector = Choice(tuple(values))
        self.dimensions: dict[str, Dimension] = {name: self._selector}
        self.conditions: dict[str, dict[str, list[Any]]] = {}
        for label, option in zip(values, options, strict=True):
            if contains_dimension(option):
                self._branches[label] = option
                self._prefixes[label] = (
                    (name, label) if len(options) > 1 or isinstance(option, Dimension) else (name,)
                )
                self._add_dimensions(label, option, self._prefixes[label])

    def build_value(self, params: Mapping[str, Any]) -> Any:
        """The selected option, filled in from the flat `params`."""
        if not self._is_label(label := params[self.name]):
            return label

        def get_value(path: KeyPath, _: Dimension) -> Any:
            name = format_path(path)
            if name in self._inner_choices and name in params:
                return self._inner_choices[name].build_value(params)
            return params.get(name, ABSENT)

        option = self._branches[label]
        value = map_leaves(option, _is_dimension, get_value, self._prefixes[label])
        return None if value is ABSENT else copy_containers(value)

    def flatten_value(self, value: Any) -> dict[str, Any]:
        """Invert `build_value`, with the closest option if the space has changed."""
        return self._match_options(value)[0]

    def _is_label(self, value: Any) -> bool:
        return isinstance(value, str) and value in self._branches

    def _add_dimensions(self, label: str, node: Any, path: KeyPath) -> None:
        for key, child in iterate_children(node):
            self._add_dimensions(label, child, (*path, key))
        if not isinstance(node, Dimension):
            return
        if (name := format_path(path)) in self.dimensions:
            raise InputError(f"Two parameters are both called {name!r}. Rename one.")
        self.conditions[name] = {self.name: [label]}
        self.dimensions[name] = node
        if isinstance(node, Choice) and is_nested_choice(node):
            inner = self._inner_choices[name] = NestedChoice(name, node)
            self.dimensions |= inner.dimensions
            self.conditions |= inner.conditions

    def _match_options(self, value: Any) -> tuple[dict[str, Any], float]:
        """The flat parameters of `value`, and the number of its differences from their option."""
        if not math.isnan(self._selector.find_code(value)):
            return {self.name: value}, 0
        best, min_mismatch_count = {self.name: value}, math.inf
        for label, option in self._branches.items():
            params = {self.name: label}
            mismatch_count = self._match_node(option, value, self._prefixes[label], params)
            if mismatch_count < min_mismatch_count:
                best, min_mismatch_count = params, mismatch_count
        return best, min_mismatch_count

    def _match_node(self, node: Any, value: Any, path: KeyPath, params: dict[str, Any]) -> float:
        """Add `value` to `params`, and count its differences from `node`."""
        name = format_path(path)
        if isinstance(node, Dimension):
            if name in self._inner_choices:
                inner_params, mismatch_count = self._inner_choices[name]._match_options(value)
                params |= inner_params
                return min(mismatch_count, 1)
            params[name] = value
            return math.isnan(node.find_code(value))
        if not contains_dimension(node):
            if is_equal(node, value):
                return 0
            params[name] = value  # not a dimension, so `params` is outside the space
            return math.inf if isinstance(node, str) else 1
        if not isinstance(value, dict if isinstance(node, dict) else list | tuple):
            return math.inf
        children, items = dict(iterate_children(node)), dict(iterate_children(value))
        params |= {format_path((*path, key)): items[key] for key in items if key not in children}
        return len(children.keys() ^ items.keys()) + sum(
            self._match_node(child, items[key], (*path, key), params)
            for key, child in children.items()
            if key in items
        )


def _is_dimension(node: Any) -> bool:
    return isinstance(node, Dimension)


def _select_label(options: list[Any], index: int) -> str:
    def list_strings(option: Any) -> list[str]:
        items = [option, *(child for _, child in iterate_children(option))]
        return [item for item in items if isinstance(item, str)]

    taken = {
        text for other in options[:index] + options[index + 1 :] for text in list_strings(other)
    }
    names = [text for text in list_strings(options[index]) if text[:1].isalpha()]
    label = next((text for text in names if text not in taken), str(index))
    while label in taken:
        label += "_"
    return label
