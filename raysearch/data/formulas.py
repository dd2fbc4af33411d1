"""Testing whether arithmetic on a given set of columns reproduces the target."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysearch.data.limits import MIN_ROWS
from raysearch.data.precision import estimate_rounding_error

# By column count. `k` joins two terms: a sign, times a power of ten for percent or thousands.
FORMS: dict[int, dict[str, Callable[..., np.ndarray]]] = {
    1: {"{0}": lambda k, a: a},
    2: {
        "{0} * {1}": lambda k, a, b: a * b,
        "{0} / {1}": lambda k, a, b: a / b,
        "{0} {k}{1}": lambda k, a, b: a + k * b,
        "{0} * (1 {k}{1})": lambda k, a, b: a * (1 + k * b),
        "{0} / (1 {k}{1})": lambda k, a, b: a / (1 + k * b),
        "({0} {k}{1}) / {1}": lambda k, a, b: (a + k * b) / b,
    },
    3: {
        "{0} * {1} * {2}": lambda k, a, b, c: a * b * c,
        "{0} * {1} / {2}": lambda k, a, b, c: a * b / c,
        "{0} / ({1} * {2})": lambda k, a, b, c: a / (b * c),
        "{0} + {1} {k}{2}": lambda k, a, b, c: a + b + k * c,
        "{0} - {1} {k}{2}": lambda k, a, b, c: a - b + k * c,
        "{0} * {1} {k}{2}": lambda k, a, b, c: a * b + k * c,
        "{0} / {1} {k}{2}": lambda k, a, b, c: a / b + k * c,
        "{0} * ({1} {k}{2})": lambda k, a, b, c: a * (b + k * c),
        "({0} {k}{1}) / {2}": lambda k, a, b, c: (a + k * b) / c,
        "{0} / ({1} {k}{2})": lambda k, a, b, c: a / (b + k * c),
        "{0} * {1} * (1 {k}{2})": lambda k, a, b, c: a * b * (1 + k * c),
    },
}
COEFFICIENTS = np.outer(10.0 ** np.array([0, 2, -2, 3, -3, 4, -4, 6, -6]), [1, -1]).reshape(-1, 1)
MIN_MATCHING_SHARE, MIN_EFFECT_SHARE = 0.9, 0.1
MIN_TOLERANCE, MAX_TOLERANCE = 1e-3, 0.05  # relative to the target
MAX_EXACT_INTEGER = 20
MAX_FIT_ROWS = 31


class Candidate(NamedTuple):
    error: float
    template: str
    order: tuple[int, ...]
    coefficient: float


def find_formula(
    x: np.ndarray, y: np.ndarray, names: Sequence[str], min_evidence: float
) -> str | None:
    """Return a formula in all columns of `x` that equals `y` up to rounding and a constant factor.

    `min_evidence` is the negative log probability that the match must have under chance.
    """
    is_complete = ~np.isnan(x).any(axis=1)
    x, y = x[is_complete], y[is_complete]
    if len(y) < MIN_ROWS or y.min() == y.max():
        return None
    errors = np.array([_estimate_input_error(column) for column in x.T])
    y_error = _estimate_input_error(y)
    with np.errstate(all="ignore"):
        for _, template, order, coefficient in _fit_candidates(x, y):
            form = partial(FORMS[len(order)][template], coefficient)
            inputs = x.T[list(order)]
            values = form(*inputs)
            rounding = np.sum(_compute_changes(form, inputs, inputs + errors[list(order)]), axis=0)
            medians = np.broadcast_to(np.median(inputs, axis=1, keepdims=True), inputs.shape)
            effects = _compute_changes(form, inputs, medians)
            ratios = (y / values)[(y != 0) & (values != 0) & np.isfinite(values)]
            median = float(np.median(ratios)) if len(ratios) else np.nan
            for factor in (float(f"{median:.1g}"), median):
                tolerance = _compute_tolerance(y, abs(factor) * np.nan_to_num(rounding) + y_error)
                # A term too small to matter would attach any column to a shorter formula.
                shares = [
                    np.mean(abs(factor) * effect[y != 0] > tolerance[y != 0]) for effect in effects
                ]
                is_minimal = len(order) == 1 or min(shares) >= MIN_EFFECT_SHARE
                if is_minimal and _is_match(factor * values, tolerance, y, min_evidence):
                    return _format_formula(template, [names[i] for i in order], coefficient, factor)
    return None


def _compute_changes(
    form: Callable[..., np.ndarray], inputs: np.ndarray, replacements: np.ndarray
) -> list[np.ndarray]:
    """Return the absolute change in `form` as each input in turn takes its replacement."""
    return [
        np.abs(form(*inputs[:index], replacement, *inputs[index + 1 :]) - form(*inputs))
        for index, replacement in enumerate(replacements)
    ]


def _estimate_input_error(values: np.ndarray) -> np.ndarray:
    is_count = np.abs(values).max() <= MAX_EXACT_INTEGER and not (values % 1).any()
    return np.zeros(len(values)) if is_count else estimate_rounding_error(values)


def _fit_candidates(x: np.ndarray, y: np.ndarray) -> list[Candidate]:
    """Return the forms, simplest first, that some order and coefficient make proportional to y."""
    rows = np.flatnonzero(y)
    rows = rows[:: -(-len(rows) // MAX_FIT_ROWS)]
    x, y, candidates = x[rows], y[rows], []
    for template, form in FORMS[x.shape[1]].items():
        variants = []
        for order in permutations(range(x.shape[1])):
            ratios = np.sort(np.atleast_2d(form(COEFFICIENTS, *x.T[list(order)]) / y))
            deviations = np.sort(np.abs(ratios / ratios[:, [len(y) // 2]] - 1))
            errors = np.nan_to_num(deviations[:, 3 * len(y) // 4], nan=np.inf).round(9)
            best = errors.argmin()
            variants.append(Candidate(errors[best], template, order, COEFFICIENTS[best, 0]))
        candidates.append(min(variants))
    return [candidate for candidate in candidates if candidate.error < 2 * MAX_TOLERANCE]


def _compute_spread(y: np.ndarray) -> float:
    return float(np.abs(y - np.median(y)).mean())


def _compute_tolerance(y: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """Return the difference from `y` that an error of `rounding` can explain."""
    spread = _compute_spread(y)
    tolerance = 1.2 * rounding
    tolerance += MIN_TOLERANCE * np.minimum(np.abs(y), spread)
    return np.minimum(tolerance, MAX_TOLERANCE * np.maximum(np.abs(y), spread))


def _is_match(
    values: np.ndarray, tolerance: np.ndarray, y: np.ndarray, min_evidence: float
) -> bool:
    is_equal = np.abs(values - y) <= tolerance
    # The most frequent value is judged apart: most rows of a rare 0/1 target equal any zero.
    tie_counts = pd.Series(y).groupby(y).transform("size").to_numpy()
    is_mode = y == y[tie_counts.argmax()]
    for rows in (slice(None), ~is_mode):
        if np.count_nonzero(~is_equal[rows]) > max((1 - MIN_MATCHING_SHARE) * len(y[rows]), 1):
            return False
    if not is_equal[~is_mode].any():
        return False
    chance = np.maximum((tie_counts - 1) / len(y), tolerance / _compute_spread(y))
    evidence = -np.log(np.clip(chance[is_equal], 1e-3, 1))
    # One row fixes the constant factor, and each mismatch could have been any row.
    return evidence.sum() - evidence.max() - (~is_equal).sum() * np.log(len(y)) >= min_evidence


def _format_formula(template: str, names: Sequence[str], coefficient: float, factor: float) -> str:
    operator = "+ " if coefficient > 0 else "- "
    operator += f"{abs(coefficient):g} * " * int(abs(coefficient) != 1)
    formula = template.format(*map(repr, names), k=operator)
    if f"{factor:.4g}" == "1":
        return formula
    return f"{float(f'{factor:.4g}'):g} * " + (f"({formula})" if "{k}" in template else formula)
