"""The kinds of parameter, and their mapping to the unit interval.

A position in the interval maps to a parameter's value through a *code*: the value itself on a
continuous range, and the index of the level on a discrete one. Equal codes mean equal values.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real as Number
from typing import Any

import numpy as np

from raysearch.algorithms.containers import copy_containers


def is_number(value: object) -> bool:
    """Whether `value` is a finite number, and not a boolean."""
    return isinstance(value, Number) and not isinstance(value, bool) and math.isfinite(value)


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None

    def get_validation_error(self) -> str | None:
        """Why this dimension is invalid, or None if it is valid."""
        if not (is_number(self.low) and is_number(self.high) and is_number(self.high - self.low)):
            return "its bounds must be finite numbers"
        if self.low > self.high:
            return "its lower bound must not exceed its upper bound"
        if self.log and self.low <= 0:
            return "a logarithmic range must start above zero"
        if self.step is not None and not (is_number(self.step) and self.step > 0):
            return "its step must be a positive number"
        return None

    @cached_property
    def cardinality(self) -> int | None:
        if self.step is None:
            return 1 if self.low == self.high else None
        return (
            int(
                (_to_decimal(self.high) - _to_decimal(self.low)) / _to_decimal(self.step)
                + _STEP_TOLERANCE
            )
            + 1
        )

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        # The last level gets a whole step of the interval, like every other.
        upper = self.high if self.step is None else self.low + (self.cardinality or 1) * self.step
        return (math.log2(self.low), math.log2(upper)) if self.log else (self.low, upper)

    def to_codes(self, positions: np.ndarray) -> np.ndarray:
        start, end = self._bounds
        values = start + positions * float(end - start)
        if self.log:
            values = np.exp2(values)
        if self.step is not None:
            return ((values - self.low) // self.step).clip(0.0, (self.cardinality or 1) - 1.0)
        values[positions <= 0] = self.low
        values[positions >= 1] = self.high
        return values.clip(float(self.low), float(self.high))

    def to_unit_positions(self, codes: np.ndarray) -> np.ndarray:
        start, end = self._bounds
        if start == end:
            return np.full(len(codes), 0.5)
        values = codes if self.step is None else self.low + (codes + 0.5) * self.step
        if self.log:
            values = np.log2(np.maximum(values, float(self.low)))
        return ((values - start) / float(end - start)).clip(0.0, 1.0)

    def encode_value(self, value: Any) -> float:
        if not is_number(value):
            return math.nan
        return float(value if self.step is None else round((value - self.low) / self.step))

    def find_code(self, value: Any) -> float:
        """The code of exactly `value`, or NaN if this dimension cannot take it."""
        if not (is_number(value) and self.low <= value <= self.high):
            return math.nan
        code = self.encode_value(value)
        is_on_lattice = self.step is None or (
            code < (self.cardinality or 1) and self.decode_value(code) == value
        )
        return code if is_on_lattice else math.nan

    def decode_value(self, code: float) -> Any:
        if self.step is None:
            return code
        return float(
            min(_to_decimal(self.low) + int(code) * _to_decimal(self.step), _to_decimal(self.high))
        )


_STEP_TOLERANCE = Decimal("1e-9")  # lets a computed step such as 1/3 reach the upper bound


def _to_decimal(number: float) -> Decimal:
    return Decimal(str(number))


@dataclass(frozen=True)
class Real(_Range):
    """A range of floats.

    Parameters
    ----------
    low, high : float
        The inclusive bounds.
    log : bool, default False
        Search on a logarithmic scale, which requires `low` > 0.
    step : float, optional
        Restrict the values to `low + k * step`.

    Examples
    --------
    >>> from raysearch.algorithms.space import Space
    >>> Space({"dropout": Real(0, 0.5, step=0.1)}).decode([0.4])
    {'dropout': 0.2}
    """


@dataclass(frozen=True)
class HalfOpenReal(Real):
    """Floats from `low` up to, but excluding, `high`. Equal bounds give that one value."""

    def decode_value(self, code: float) -> Any:
        return min(super().decode_value(code), math.nextafter(self.high, self.low))


@dataclass(frozen=True)
class QuantileReal(Real):
    """Floats from a distribution, given by evenly spaced `quantiles` from `low` to `high`."""

    quantiles: tuple[float, ...] = ()

    def get_validation_error(self) -> str | None:
        values = list(self.quantiles)
        is_sorted = all(map(is_number, values)) and values == sorted(values)
        if not is_sorted or values[:1] + values[-1:] != [self.low, self.high] or self.step:
            return "its quantiles must ascend from low to high, with no step"
        return super().get_validation_error()

    def to_codes(self, positions: np.ndarray) -> np.ndarray:
        return np.interp(positions, np.linspace(0, 1, len(self.quantiles)), self.quantiles)

    def to_unit_positions(self, codes: np.ndarray) -> np.ndarray:
        return np.interp(codes, self.quantiles, np.linspace(0, 1, len(self.quantiles)))


@dataclass(frozen=True)
class Integer(_Range):
    """A range of integers.

    Parameters
    ----------
    low, high : int
        The inclusive bounds.
    log : bool, default False
        Search on a logarithmic scale, which requires `low` > 0.
    step : int, default 1
        Restrict the values to `low + k * step`.

    Examples
    --------
    >>> from raysearch.algorithms.space import Space
    >>> Space({"depth": Integer(2, 10, step=2)}).decode([0.5])
    {'depth': 6}
    """

    low: int
    high: int
    step: int = 1

    def get_validation_error(self) -> str | None:
        if not all(is_number(item) and item % 1 == 0 for item in (self.low, self.high, self.step)):
            return "its bounds and step must be integers"
        return super().get_validation_error()

    def decode_value(self, code: float) -> int:
        return min(int(self.low) + int(code) * int(self.step), int(self.high))


@dataclass(frozen=True)
class Choice:
    """A categorical parameter.

    Parameters
    ----------
    values : sequence
        The values, of any type. Sorted numbers are treated as ordinal. A container is copied each
        time that it is returned.

    Examples
    --------
    >>> from raysearch.algorithms.space import Space
    >>> Space({"kernel": Choice(("rbf", "linear"))}).decode([0.9])
    {'kernel': 'linear'}
    """

    values: Sequence[Any]

    def get_validation_error(self) -> str | None:
        if isinstance(self.values, str) or not hasattr(self.values, "__len__"):
            return "its values must be a list or a tuple"
        return None if len(self.values) else "it needs at least one value"

    @cached_property
    def _unique_values(self) -> list[Any]:
        return list({_make_hash_key(value): value for value in self.values}.values())

    @property
    def cardinality(self) -> int:
        return len(self._unique_values)

    @cached_property
    def is_ordered(self) -> bool:
        """Whether these are numbers in order, so that neighbours should score alike."""
        values = self._unique_values
        return all(map(is_number, values)) and sorted(values) in (values, values[::-1])

    def to_codes(self, positions: np.ndarray) -> np.ndarray:
        return np.floor(positions * self.cardinality).clip(0.0, self.cardinality - 1.0)

    def to_unit_positions(self, codes: np.ndarray) -> np.ndarray:
        return (codes + 0.5) / self.cardinality

    def encode_value(self, value: Any) -> float:
        keys, key = (
            self._plain_keys or list(map(_make_hash_key, self._unique_values)),
            _make_hash_key(value),
        )
        return float(keys.index(key)) if key in keys else math.nan

    def find_code(self, value: Any) -> float:
        """The code of `value` or else of an equal number, or NaN if there is neither."""
        code = self.encode_value(value)
        if math.isnan(code) and is_number(value):
            matches = (is_number(item) and item == value for item in self._unique_values)
            return next((float(index) for index, match in enumerate(matches) if match), code)
        return code

    @cached_property
    def _plain_keys(self) -> list[Any] | None:
        # The key of any other object is its id, which does not survive pickling.
        is_plain = all(isinstance(value, str | int | float | None) for value in self.values)
        return list(map(_make_hash_key, self._unique_values)) if is_plain else None

    def decode_value(self, code: float) -> Any:
        return copy_containers(self._unique_values[int(code)])


def _make_hash_key(value: Any) -> Any:
    """A key that keeps 1, 1.0 and True apart, as estimators do, and suits unhashable values."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        return np.ndarray, value.dtype, value.shape, value.tobytes()
    if isinstance(value, set):
        return set, frozenset(map(_make_hash_key, value))
    if isinstance(value, list | tuple | deque | bytearray):
        return type(value), tuple(map(_make_hash_key, value))
    if isinstance(value, dict):
        return dict, frozenset((key, _make_hash_key(item)) for key, item in value.items())
    return (type(value), value) if isinstance(value, str | int | float | None) else id(value)


Dimension = Real | Integer | Choice
