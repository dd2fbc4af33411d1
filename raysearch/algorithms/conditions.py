"""Conditions: a parameter is active only while each of its parents has one of the listed values."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from raysearch.algorithms.dimensions import Choice, Dimension
from raysearch.errors import InputError, make_unknown_name_error

Conditions = Mapping[str, Mapping[str, Any]]


def parse_conditions(conditions: object) -> dict[str, dict[str, list[Any]]]:
    """Validate the structure of `conditions`, and wrap each single value in a list."""
    if conditions is None:
        return {}
    example = "such as {'gamma': {'kernel': ['rbf']}}"
    if not isinstance(conditions, Mapping):
        raise InputError(f"conditions must be a mapping, {example}, not {conditions!r}.")
    parsed: dict[str, dict[str, list[Any]]] = {}
    for child, parents in conditions.items():
        if not isinstance(parents, Mapping) or not parents:
            raise InputError(
                f"The condition on {child!r} must map parents to values, {example}, "
                f"not {parents!r}."
            )
        parsed[str(child)] = {}
        for parent, values in parents.items():
            is_collection = isinstance(values, list | tuple | set | frozenset | range | np.ndarray)
            if is_collection and not len(values):
                raise InputError(f"The condition on {child!r} lists no value of {parent!r}.")
            parsed[str(child)][str(parent)] = list(values) if is_collection else [values]
    return parsed


class ConditionGraph:
    """The conditions of a space, by column. The code of an inactive parameter is NaN."""

    def __init__(
        self, dimensions: Mapping[str, Dimension], conditions: dict[str, dict[str, list[Any]]]
    ) -> None:
        _check_names(dimensions, conditions)
        columns = {name: column for column, name in enumerate(dimensions)}
        self._dimensions = list(dimensions.values())
        # By child and parent: the parent's codes that activate the child.
        self.allowed_codes = {
            columns[child]: {
                columns[parent]: _encode_values(child, parent, dimensions[parent], values)
                for parent, values in parents.items()
            }
            for child, parents in conditions.items()
        }
        self._order = self._sort_columns()

    def mask_inactive(self, codes: np.ndarray) -> np.ndarray:
        """Overwrite the inactive entries of the rows `codes` with NaN, and return them."""
        for child in self._order if self.allowed_codes else ():
            for parent, allowed in self.allowed_codes.get(child, {}).items():
                codes[~(codes[:, parent, None] == allowed).any(axis=1), child] = math.nan
        return codes

    def find_active(self, codes: np.ndarray) -> np.ndarray:
        """Which parameters are active in one row of `codes`, where NaN is an unknown value."""
        return ~np.isnan(self.mask_inactive(np.nan_to_num(codes, nan=-math.inf)[None])[0])

    def count_configurations(self) -> int | None:
        """The number of distinct configurations, or None if it is infinite."""
        # Partial configurations are grouped by the later columns that they deactivate.
        counts: dict[frozenset[int], int] = {frozenset(): 1}
        for column in self._order:
            allowed = {
                child: set(parents[column].tolist())
                for child, parents in self.allowed_codes.items()
                if column in parents
            }
            children, listed_codes = frozenset(allowed), set().union(*allowed.values())
            cardinality = self._dimensions[column].cardinality
            level_counts = Counter(
                frozenset(child for child in allowed if code not in allowed[child])
                for code in listed_codes
            )
            level_counts[children] += (cardinality or 0) - len(listed_codes)
            next_counts: defaultdict[frozenset[int], int] = defaultdict(int)
            for inactive, count in counts.items():
                if column in inactive:
                    next_counts[inactive - {column} | children] += count
                    continue
                if cardinality is None:
                    return None
                for deactivated, level_count in (+level_counts).items():
                    next_counts[inactive | deactivated] += count * level_count
            counts = next_counts
        return sum(counts.values())

    def compute_next_codes(self, codes: np.ndarray | None) -> np.ndarray | None:
        """Enumerate a finite space: the configuration after `codes`, or with None the first."""
        following = np.array([item.to_codes(np.zeros(1))[0] for item in self._dimensions]) + 0.0
        if codes is None:
            return self.mask_inactive(following[None])[0]
        for position, column in reversed(list(enumerate(self._order))):
            cardinality = self._dimensions[column].cardinality or 1
            if cardinality > 1 and codes[column] + 1 < cardinality:
                following[self._order[:position]] = codes[self._order[:position]]
                following[column] = codes[column] + 1
                return self.mask_inactive(following[None])[0]
        return None

    def _sort_columns(self) -> list[int]:
        """Parents first. Depth-first order keeps the groups of `count_configurations` few."""
        sorter = TopologicalSorter(
            {column: self.allowed_codes.get(column, ()) for column in range(len(self._dimensions))}
        )
        sorter.prepare()
        order, stack = [], list(sorter.get_ready())
        while stack:
            order.append(stack.pop())
            sorter.done(order[-1])
            stack.extend(sorter.get_ready())
        return order


def _check_names(dimensions: Mapping[str, Dimension], conditions: Conditions) -> None:
    for child, parents in conditions.items():
        if child not in dimensions:
            raise make_unknown_name_error("parameter, in conditions,", child, dimensions)
        for parent in parents:
            if parent not in dimensions:
                kind = f"parent, in the condition on {child!r},"
                raise make_unknown_name_error(kind, parent, dimensions)
    try:
        TopologicalSorter(conditions).prepare()
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise InputError(f"conditions has a cycle: {cycle}.") from None


def _encode_values(child: str, parent: str, dimension: Dimension, values: list[Any]) -> np.ndarray:
    if dimension.cardinality is None:
        raise InputError(
            f"The condition on {child!r} has the continuous parent {parent!r}. A parent must be a "
            "choice, an integer range or a range with a step."
        )
    codes = np.array([dimension.find_code(value) for value in values])
    # Fixing a parent is a way to disable its children, so that needs no edit of the conditions.
    if dimension.cardinality > 1 and np.isnan(codes).any():
        domain = list(dimension.values) if isinstance(dimension, Choice) else dimension
        raise InputError(
            f"The condition on {child!r} lists {values[np.isnan(codes).argmax()]!r}, which its "
            f"parent {parent!r} cannot take: {parent!r} is {domain!r}."
        )
    return np.unique(codes[~np.isnan(codes)])
