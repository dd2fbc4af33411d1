"""Selects the sampler for an algorithm, a mode and a kind of goal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raysearch.algorithms import ALGORITHMS
from raysearch.algorithms.generational import GenerationalSampler
from raysearch.algorithms.grid import GridSampler
from raysearch.algorithms.observations import Observations
from raysearch.algorithms.pareto_samplers import (
    GenerationalParetoSampler,
    GuidedParetoSampler,
    ParetoSampler,
)
from raysearch.algorithms.sampler import Sampler
from raysearch.algorithms.steady_state import SteadyStateSampler
from raysearch.algorithms.surrogate_assisted import SurrogateAssistedSampler
from raysearch.algorithms.swarm import PopulationAlgorithm


def create_sampler(
    searcher: str,
    observations: Observations,
    rng: np.random.Generator,
    settings: Mapping[str, Any],
    first: Sequence[Mapping[str, Any]],
    *,
    published: bool,
    guided: bool,
    thorough: bool,
) -> Sampler:
    algorithm_class, space = ALGORITHMS[searcher], observations.space
    if issubclass(algorithm_class, GridSampler):
        return algorithm_class(observations, rng, settings)
    if not issubclass(algorithm_class, PopulationAlgorithm):
        return algorithm_class(observations, rng)
    algorithm = algorithm_class(len(space.dimensions), rng, settings)
    is_scalar = observations.losses.shape[1] == 1 and not observations.violations.shape[1]
    if published:
        points = np.reshape(list(map(space.encode, first)), (len(first), len(space.dimensions)))
        generational_class = GenerationalSampler if is_scalar else GenerationalParetoSampler
        return generational_class(observations, algorithm, points)
    if guided:
        guided_class = SurrogateAssistedSampler if is_scalar else GuidedParetoSampler
        return guided_class(observations, algorithm, len(first), thorough=thorough)
    return (SteadyStateSampler if is_scalar else ParetoSampler)(observations, algorithm, len(first))
