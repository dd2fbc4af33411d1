"""The interface between a search and its algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from raysearch.algorithms.observations import EncodedPoint, Observations


class Sampler(ABC):
    """Samples points one at a time, after the search's initial configurations."""

    def __init__(self, observations: Observations, rng: np.random.Generator) -> None:
        self.observations = observations
        self.rng = rng
        self.dimension_count = len(observations.space.dimensions)
        self.queue: Iterator[EncodedPoint] = iter(())
        self.move_count = 0  # candidates that a swarm's update rule has chosen
        self._population = np.empty((0, self.dimension_count))
        self._population_std: float | None = 0.0

    @abstractmethod
    def sample_point(self) -> EncodedPoint | None:
        """The next point, or None while that depends on pending results."""

    def on_result(self, index: int, score: float) -> None:  # noqa: B027 - optional
        """Handle a result, which `observations` already holds."""

    def on_scores_revised(self) -> None:  # noqa: B027 - optional
        """Handle a change to earlier entries of `observations.scores`."""

    def on_warm_start(self, start_count: int) -> None:
        """Handle earlier results in `observations`. `start_count` includes queued start points."""
        self.on_scores_revised()

    def skip_point(self) -> None:  # noqa: B027 - optional
        """Account for an initial configuration, which replaces a sampled point."""

    @property
    def iteration(self) -> int | None:
        """In published mode, the iteration now being asked. The initial population's is 0."""
        return None

    @property
    def is_move_due(self) -> bool:
        """Whether the next candidate is reserved for the algorithm's update rule."""
        return False

    @property
    def is_exhausted(self) -> bool:
        """Whether it has no more points, regardless of pending results."""
        return False

    @property
    def population_std(self) -> float:
        """The population's standard deviation in the unit cube, averaged over coordinates."""
        if self._population_std is None:
            points = self._population
            self._population_std = float(points.std(axis=0).mean()) if points.size else 0.0
        return self._population_std

    def _set_population(self, points: np.ndarray) -> None:
        self._population, self._population_std = points, None
