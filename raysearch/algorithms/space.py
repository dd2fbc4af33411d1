"""Search spaces, and their mapping to the unit cube in which every algorithm moves.

A point maps to one *code* per parameter, which is NaN if the parameter is inactive. Equal codes
mean equal configurations.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from raysearch.algorithms.conditions import ConditionGraph, Conditions, parse_conditions
from raysearch.algorithms.dimensions import (
    Choice,
    Dimension,
    HalfOpenReal,
    Integer,
    Real,
    is_number,
)
from raysearch.errors import InputError

__all__ = ["Choice", "Dimension", "HalfOpenReal", "Integer", "Real", "Space", "is_number"]


class Space:
    """A search space, which maps configurations to and from the unit cube.

    Parameters
    ----------
    dimensions : mapping of str to Real, Integer or Choice
        The parameters, by name. An invalid dimension raises `InputError`.
    conditions : mapping, optional
        ``{"gamma": {"kernel": ["rbf"]}}`` omits ``gamma`` unless ``kernel`` is active and is
        ``"rbf"``. With several parents, all must match.

    Attributes
    ----------
    cardinality : int or None
        The number of configurations, or None if a dimension is continuous.

    Examples
    --------
    >>> from raysearch.algorithms.space import Choice, Integer
    >>> space = Space({"depth": Integer(1, 4), "kernel": Choice(("rbf", "linear"))})
    >>> space.cardinality, space.decode([0.0, 1.0])
    (8, {'depth': 1, 'kernel': 'linear'})
    >>> Space(space.dimensions, {"depth": {"kernel": ["rbf"]}}).decode([0.0, 1.0])
    {'kernel': 'linear'}
    """

    def __init__(
        self, dimensions: Mapping[str, Dimension], conditions: Conditions | None = None
    ) -> None:
        self.dimensions = dict(dimensions)
        for name, dimension in self.dimensions.items():
            is_dimension = isinstance(dimension, Dimension)
            if (
                error := dimension.get_validation_error()
                if is_dimension
                else "use Real, Integer or Choice"
            ):
                raise InputError(f"Parameter {name!r} cannot be {dimension!r}: {error}.")
        self.conditions = parse_conditions(conditions)
        self.graph = ConditionGraph(self.dimensions, self.conditions)
        self.cardinality = self.graph.count_configurations()

    def __repr__(self) -> str:
        conditions = f", {self.conditions!r}" if self.conditions else ""
        return f"Space({self.dimensions!r}{conditions})"

    def decode(self, point: Any) -> dict[str, Any]:
        """The configuration at a point of the unit cube."""
        return self.decode_codes(self.to_codes(np.asarray(point, dtype=float)[None])[0])

    def encode(self, params: Mapping[str, Any]) -> np.ndarray:
        """The nearest point; a missing or unknown value maps to 0.5."""
        return np.nan_to_num(self.locate_params(params), nan=0.5)

    def to_codes(self, points: np.ndarray) -> np.ndarray:
        """A row of codes for each point."""
        codes = np.empty(points.shape)
        for column, dimension in enumerate(self.dimensions.values()):
            codes[:, column] = dimension.to_codes(points[:, column])
        # No negative zero, so that equal rows have equal bytes.
        return self.graph.mask_inactive(codes + 0.0)

    def to_unit_positions(self, codes: np.ndarray) -> np.ndarray:
        """A point for each row of codes, in the middle of its cell where that is discrete."""
        return np.nan_to_num(self._compute_positions(codes), nan=0.5)

    def compute_active_mask(self, points: np.ndarray) -> np.ndarray:
        """Whether each coordinate of each point belongs to an active parameter."""
        codes = np.zeros(points.shape)
        dimensions = list(self.dimensions.values())
        for column in set().union(*self.graph.allowed_codes.values()):
            codes[:, column] = dimensions[column].to_codes(points[:, column])
        return ~np.isnan(self.graph.mask_inactive(codes))

    def decode_codes(self, codes: np.ndarray) -> dict[str, Any]:
        """The configuration that one row of codes represents."""
        pairs = zip(self.dimensions.items(), codes.tolist(), strict=True)
        return {
            name: dimension.decode_value(code)
            for (name, dimension), code in pairs
            if not math.isnan(code)
        }

    def encode_exactly(self, params: Mapping[str, Any]) -> np.ndarray | None:
        """The codes of a configuration, or None if it is outside this space."""
        codes = self._find_exact_codes(params)
        is_active = self.graph.find_active(codes)
        if len(params) != is_active.sum() or np.isnan(codes[is_active]).any():
            return None
        return codes + 0.0

    def locate_params(self, params: Mapping[str, Any]) -> np.ndarray:
        """The nearest point, with NaN for a missing or unknown value."""
        return self._compute_positions(self._find_nearest_codes(params)[None])[0]

    def drop_inactive(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """`params` without those whose conditions do not hold."""
        if not self.conditions:
            return dict(params)
        is_active = dict(
            zip(
                self.dimensions, self.graph.find_active(self._find_exact_codes(params)), strict=True
            )
        )
        return {name: value for name, value in params.items() if is_active.get(name, True)}

    def complete_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The active `params`, and the midpoint of each other active parameter."""
        midpoints = {
            name: dimension.decode_value(dimension.to_codes(np.full(1, 0.5)).item())
            for name, dimension in self.dimensions.items()
        }
        return self.drop_inactive(midpoints | dict(params))

    def _compute_positions(self, codes: np.ndarray) -> np.ndarray:
        points = np.empty(codes.shape)
        for column, dimension in enumerate(self.dimensions.values()):
            points[:, column] = dimension.to_unit_positions(codes[:, column])
        return points

    def _find_exact_codes(self, params: Mapping[str, Any]) -> np.ndarray:
        codes = [
            dimension.find_code(params[name]) if name in params else math.nan
            for name, dimension in self.dimensions.items()
        ]
        return np.array(codes)

    def _find_nearest_codes(self, params: Mapping[str, Any]) -> np.ndarray:
        codes = [
            (dimension.find_code if isinstance(dimension, Choice) else dimension.encode_value)(
                params[name]
            )
            if name in params
            else math.nan
            for name, dimension in self.dimensions.items()
        ]
        return np.array(codes)
