"""Converts SciPy distributions, and scikit-learn's `param_distributions`, to dimensions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raysearch.algorithms.dimensions import QuantileReal
from raysearch.algorithms.nested_choice import is_nested_choice
from raysearch.algorithms.space import Choice, Dimension, Integer, Real, Space, is_number
from raysearch.errors import InputError

# Swarms often propose a bound, where a distribution may be infinite or, like C = 0, invalid.
TAIL_PROBABILITY = 1e-3
MIN_SAMPLE_COUNT = 1000
QUANTILE_COUNT = 65


def _build_choice(values: Sequence[Any] | np.ndarray) -> Choice:
    # Sorted numbers let the surrogate treat adjacent values as similar.
    return Choice(tuple(sorted(values) if all(map(is_number, values)) else values))


def _compute_quantiles(name: str, distribution: Any, quantile_count: int) -> np.ndarray | None:
    """Evenly spaced quantiles, or None if `distribution` has no working `ppf`."""
    if not hasattr(distribution, "ppf"):
        return None
    try:
        quantiles = distribution.ppf(
            np.linspace(TAIL_PROBABILITY, 1 - TAIL_PROBABILITY, quantile_count)
        )
    except (RecursionError, NotImplementedError):
        # A SciPy subclass that defines only `_rvs` inherits a `ppf` that recurses infinitely.
        return None
    if not np.isfinite(quantiles).all():
        raise InputError(f"Parameter {name!r} has a distribution with invalid arguments.")
    return quantiles


def _get_family(distribution: Any) -> str | None:
    return getattr(getattr(distribution, "dist", distribution), "name", None)


def _build_discrete_dimension(
    name: str, domain: Any, rng: np.random.RandomState, sample_count: int
) -> Dimension:
    if isinstance(domain, range) and len(domain):
        low, high = sorted((domain[0], domain[-1]))
        return Integer(low, high, step=abs(domain.step))
    if (quantiles := _compute_quantiles(name, domain, sample_count)) is not None:
        if _get_family(domain) == "randint":
            low, high = domain.support()
            return Integer(int(low), int(high))
        values = quantiles.tolist()
        return _build_choice([int(value) if value % 1 == 0 else value for value in values])
    if hasattr(domain, "rvs"):
        return _build_choice([domain.rvs(random_state=rng) for _ in range(sample_count)])
    if isinstance(domain, Sequence | np.ndarray) and not isinstance(domain, str):
        return _build_choice(domain)
    raise InputError(
        f"Parameter {name!r} needs a list, a distribution or a Tune domain, not {domain!r}."
    )


def is_distribution(value: object) -> bool:
    return hasattr(value, "rvs") and not isinstance(value, type)


def convert_distribution(name: str, distribution: Any) -> Dimension:
    """Return a self-contained dimension for a SciPy distribution or a `range`."""
    try:
        is_discrete = hasattr(distribution, "pmf")
        quantiles = None if is_discrete else _compute_quantiles(name, distribution, QUANTILE_COUNT)
        if quantiles is None:
            rng = np.random.RandomState(0)
            return _build_discrete_dimension(name, distribution, rng, MIN_SAMPLE_COUNT)
    except TypeError as error:  # such as `loguniform` without its bounds
        raise InputError(f"Parameter {name!r} has an incomplete distribution: {error}.") from None
    low, high = map(float, distribution.support()) if _get_family(distribution) else (0.0, 0.0)
    if _get_family(distribution) == "uniform":
        # `uniform(0, 10)` is common for parameters that must be positive.
        return Real(low or high * 1e-6, high)
    if _get_family(distribution) in ("loguniform", "reciprocal") and not _is_shifted(quantiles):
        return Real(low, high, log=True)
    values = tuple(quantiles.tolist())
    return QuantileReal(values[0], values[-1], quantiles=values)


def _is_shifted(quantiles: np.ndarray) -> bool:
    """Whether a `loc` argument has moved a log-uniform distribution off its geometric grid."""
    return quantiles[0] <= 0 or not np.isclose(*(quantiles[[1, -1]] / quantiles[[0, -2]]))


class DistributionSpace:
    """A space over lists, dimensions and distributions.

    A distribution is searched by quantile if it has a `ppf`, and else over samples from `rvs`.
    """

    def __init__(
        self, distributions: Mapping[str, Any], rng: np.random.RandomState, candidate_count: int
    ) -> None:
        self._rng, self._sample_count = rng, max(MIN_SAMPLE_COUNT, candidate_count)
        self._continuous_distributions: dict[str, Any] = {}
        # Sorted, so that the candidates do not depend on the key order.
        names = sorted(distributions)
        self.space = Space({key: self._build_dimension(key, distributions[key]) for key in names})

    def to_params(self, configuration: Mapping[str, Any]) -> dict[str, Any]:
        """The estimator's parameters for a configuration of `space`."""
        params = dict(configuration)
        for name, distribution in self._continuous_distributions.items():
            params[name] = float(distribution.ppf(params[name]))
        return params

    def _build_dimension(self, name: str, domain: Any) -> Dimension:
        if is_nested_choice(domain):
            raise InputError(
                f"Parameter {name!r} is a choice with domains inside it. Use a list of dicts as "
                "param_distributions."
            )
        if isinstance(domain, Dimension):
            return domain
        if not hasattr(domain, "pmf") and _compute_quantiles(name, domain, 2) is not None:
            self._continuous_distributions[name] = domain
            return Real(TAIL_PROBABILITY, 1 - TAIL_PROBABILITY)
        return _build_discrete_dimension(name, domain, self._rng, self._sample_count)
