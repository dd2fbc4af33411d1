"""The objectives and constraints of a search, and a trial's outcome in terms of them."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from raysearch.algorithms.dominance import find_non_dominated
from raysearch.errors import InputError, format_names

# Multiplying by the sign turns a metric into a loss.
MODE_SIGNS = {"min": 1.0, "max": -1.0}


class Outcome(NamedTuple):
    """The result of one trial, with every objective minimised.

    Parameters
    ----------
    losses : tuple of float
        One value per objective. NaN is unknown.
    violations : tuple of float, optional
        One value per constraint, which holds if the value is at most 0. NaN is unknown, and
        never holds.

    Examples
    --------
    >>> from raysearch.algorithms.goals import is_feasible
    >>> is_feasible(Outcome(losses=(0.1, 12.0), violations=(-3.0,)))
    True
    """

    losses: tuple[float, ...]
    violations: tuple[float, ...] = ()


class Goals:
    """Validated objectives and constraints, which convert a trial's metrics to an `Outcome`.

    Parameters
    ----------
    metric : str or sequence of str
        The name of each objective.
    mode : {"min", "max"} or sequence of them
        The direction of each objective. A single string applies to all.
    constraints : mapping, optional
        Inclusive bounds by metric name, such as ``{"latency": {"max": 5}}``. A metric with both
        "min" and "max" is one constraint.

    Examples
    --------
    >>> goals = Goals(["accuracy", "latency"], ["max", "min"], {"memory": {"max": 8}})
    >>> goals.to_outcome({"accuracy": 0.9, "latency": 3, "memory": 10})
    Outcome(losses=(-0.9, 3.0), violations=(2.0,))
    """

    def __init__(
        self,
        metric: str | Sequence[str],
        mode: str | Sequence[str],
        constraints: Mapping[str, Mapping[str, float]] | None = None,
    ) -> None:
        self.metrics = _parse_metrics(metric)
        self.modes = _parse_modes(mode, self.metrics)
        self.constraints = parse_constraints(constraints)

    @property
    def objective_count(self) -> int:
        """The length of `Outcome.losses`."""
        return len(self.metrics)

    @property
    def constraint_count(self) -> int:
        """The length of `Outcome.violations`."""
        return len(self.constraints)

    def to_outcome(self, metrics: Mapping[str, Any]) -> Outcome:
        """Convert `metrics`. One that is missing or not a number gives NaN."""
        losses = (
            MODE_SIGNS[mode] * _read_metric(metrics, name)
            for name, mode in zip(self.metrics, self.modes, strict=True)
        )
        violations = (
            _compute_violation(_read_metric(metrics, name), bounds)
            for name, bounds in self.constraints.items()
        )
        return Outcome(tuple(losses), tuple(violations))


def is_feasible(outcome: Outcome) -> bool:
    """Return whether every constraint is known to hold."""
    return all(violation <= 0 for violation in outcome.violations)


def find_pareto_front(outcomes: Sequence[Outcome]) -> list[int]:
    """Return the ascending indices of the feasible, non-dominated `outcomes`.

    An outcome with a loss that is not finite is left out. Equal outcomes are all kept.
    """
    eligible = [
        index
        for index, outcome in enumerate(outcomes)
        if is_feasible(outcome) and all(map(math.isfinite, outcome.losses))
    ]
    if not eligible:
        return []
    losses = np.array([outcomes[index].losses for index in eligible], dtype=float)
    return [eligible[row] for row in find_non_dominated(losses)]


def parse_constraints(constraints: object) -> dict[str, dict[str, float]]:
    """Validate `constraints`, and return them as plain dictionaries of floats."""
    if constraints is None:
        return {}
    if not isinstance(constraints, Mapping):
        raise InputError(
            "constraints must map metric names to bounds, such as {'latency': {'max': 5}}, "
            f"not {constraints!r}."
        )
    return {name: _parse_bounds(name, bounds) for name, bounds in constraints.items()}


def _parse_bounds(name: object, bounds: object) -> dict[str, float]:
    if not isinstance(name, str) or not name:
        raise InputError(f"A key of constraints must be a metric name, not {name!r}.")
    if not isinstance(bounds, Mapping) or not bounds or not set(bounds) <= {"min", "max"}:
        raise InputError(
            f"The constraint on {name!r} takes 'min', 'max' or both, such as {{'max': 5}}, "
            f"not {bounds!r}."
        )
    for key, bound in bounds.items():
        if isinstance(bound, bool) or not isinstance(bound, Real) or not math.isfinite(bound):
            raise InputError(
                f"The {key!r} of the constraint on {name!r} must be a finite number, not {bound!r}."
            )
    if bounds.get("min", -math.inf) > bounds.get("max", math.inf):
        raise InputError(
            f"The constraint on {name!r} cannot hold: 'min' ({bounds['min']}) is above "
            f"'max' ({bounds['max']})."
        )
    return {key: float(bound) for key, bound in bounds.items()}


def _parse_metrics(metric: object) -> tuple[str, ...]:
    names = [metric] if isinstance(metric, str) else metric
    if not isinstance(names, Sequence) or not names:
        raise InputError(f"metric must be a name or a non-empty list of names, not {metric!r}.")
    for index, name in enumerate(names):
        if not isinstance(name, str) or not name:
            raise InputError(f"Each metric must be a non-empty string, not {name!r}.")
        if name in names[:index]:
            raise InputError(f"metric lists {name!r} more than once.")
    return tuple(names)


def _parse_modes(mode: object, metrics: tuple[str, ...]) -> tuple[str, ...]:
    modes = [mode] * len(metrics) if isinstance(mode, str) else mode
    if not isinstance(modes, Sequence):
        raise InputError(f"mode must be 'min', 'max' or a list of them, not {mode!r}.")
    for value in modes:
        if not isinstance(value, str) or value not in MODE_SIGNS:
            raise InputError(f"mode must be 'min' or 'max', not {value!r}.")
    if len(modes) != len(metrics):
        raise InputError(
            f"mode needs one entry per metric ({format_names(metrics)}), but is {list(modes)}."
        )
    return tuple(modes)


def _read_metric(metrics: Mapping[str, Any], name: str) -> float:
    try:
        return float(metrics[name])
    except (KeyError, TypeError, ValueError, OverflowError):
        return math.nan


def _compute_violation(value: float, bounds: Mapping[str, float]) -> float:
    return max(value - bound if key == "max" else bound - value for key, bound in bounds.items())
