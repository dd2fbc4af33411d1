"""Converts Ray Tune's domains to dimensions, without importing Ray."""

import math
import sys
from typing import Any

from raysearch.algorithms.dimensions import Choice, Dimension, HalfOpenReal, Integer, Real
from raysearch.algorithms.nested_choice import map_leaves
from raysearch.errors import InputError

# A caller that holds a domain has imported this module.
SAMPLE_MODULE = "ray.tune.search.sample"


def is_domain(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get(SAMPLE_MODULE), "Domain", ()))


def is_grid_search(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"grid_search"}


def convert_domain(name: str, domain: Any) -> Dimension:
    """Return the dimension with exactly the values that Tune samples from `domain`."""
    sample = sys.modules[SAMPLE_MODULE]
    if is_grid_search(domain) or domain.is_grid():
        raise _make_unsupported_error(name, "grid_search", "tune.choice")
    if domain.is_function():
        raise _make_unsupported_error(name, "sample_from", "a domain or a constant")
    sampler, step = domain.get_sampler(), None
    if isinstance(sampler, sample.Quantized):
        sampler, step = sampler.get_sampler(), sampler.q
    log = isinstance(sampler, sample.LogUniform)
    if isinstance(sampler, sample.Normal):
        raise _make_unsupported_error(name, "an unbounded normal distribution", "tune.uniform")
    if log or isinstance(sampler, sample.Uniform):
        if isinstance(domain, sample.Categorical):
            return Choice(tuple(convert_inner_domains(name, item) for item in domain.categories))
        if isinstance(domain, sample.Float):
            if step is None:  # only quantisation makes the upper bound inclusive
                return HalfOpenReal(domain.lower, domain.upper, log)
            return Real(domain.lower, domain.upper, log, step)
        if isinstance(domain, sample.Integer):
            if step in (None, 1):  # the upper bound is exclusive, unless the step is larger
                return Integer(math.ceil(domain.lower), math.floor(domain.upper) - 1, log)
            return Integer(-(-domain.lower // step) * step, domain.upper // step * step, log, step)
    kind = f"a {type(domain).__name__} domain with the sampler {type(sampler).__name__}"
    raise _make_unsupported_error(name, kind, "a uniform, logarithmic, integer or choice domain")


def convert_inner_domains(name: str, value: Any) -> Any:
    """Return `value` with every domain in its dicts, lists and tuples converted."""
    return map_leaves(
        value,
        lambda node: is_domain(node) or is_grid_search(node),
        lambda _, domain: convert_domain(name, domain),
    )


def _make_unsupported_error(name: str, kind: str, alternative: str) -> InputError:
    return InputError(
        f"Parameter {name!r} is {kind}, which a swarm cannot search. Use {alternative}."
    )
