"""The base class of the five population algorithms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.constants import Constants, RangeConstraint

COMMON_CONSTANTS: Constants = {
    "population": RangeConstraint(20, 2, 100_000),
    "horizon": RangeConstraint(30, 1, 10**9),
}


@dataclass(frozen=True)
class Population:
    """The best points known, best first: the population when there are no generations."""

    points: np.ndarray
    scores: np.ndarray
    scale: np.ndarray  # the standard deviation of each coordinate; always positive
    iteration: int  # from 1 to the horizon


class PopulationAlgorithm(ABC):
    """A population algorithm in the unit cube. Lower scores are better, and a failure is +inf.

    As published, it runs in phases: `initialize_population`, then `tell_phase` and `ask_phase` in
    turn. `sample_offspring` applies the same rules to any `Population`, without changing state.
    """

    constants: ClassVar[Constants] = COMMON_CONSTANTS
    phase_count: ClassVar[int] = 1
    # Set if another algorithm shares these rules, so that one seed would give equal offspring.
    needs_separate_rng: ClassVar[bool] = False

    def __init__(
        self, dimensions: int, rng: np.random.Generator, settings: Mapping[str, Any]
    ) -> None:
        self.dimension_count = dimensions
        self.rng = rng
        self.settings = settings
        self.points = np.empty((0, dimensions))
        self.scores = np.empty(0)
        self.completed_iterations = 0
        self.phase = 0

    @property
    def population_size(self) -> int:
        """How many points the published algorithm keeps."""
        return self.settings["population"]

    @property
    def iteration(self) -> int:
        """The t of the equations. Past the horizon, schedules start again."""
        return self.completed_iterations % self.settings["horizon"] + 1

    def initialize_population(self, initial_points: np.ndarray) -> np.ndarray:
        """The initial population: `initial_points`, padded with uniform samples."""
        return np.vstack(
            [
                initial_points,
                self.sample_uniform(max(0, self.population_size - len(initial_points))),
            ]
        )

    def ask_phase(self) -> np.ndarray:
        """The candidates of the next phase, of which there may be none."""
        return self._generate_candidates().clip(0.0, 1.0)

    def tell_phase(self, points: np.ndarray, scores: np.ndarray) -> None:
        """Take the results of a whole phase, in candidate order."""
        if not len(self.points):
            selected = np.sort(np.argsort(scores, kind="stable")[: self.population_size])
            self.points, self.scores = points[selected], scores[selected]
            self._initialize_state()
            return
        self._update_population(points, scores)
        self.phase = (self.phase + 1) % self.phase_count
        self.completed_iterations += self.phase == 0

    def sample_uniform(self, count: int) -> np.ndarray:
        return self.rng.random((count, self.dimension_count))

    def _initialize_state(self) -> None:  # noqa: B027 - optional
        """Initialise any state that depends on the initial population."""

    @abstractmethod
    def _generate_candidates(self) -> np.ndarray:
        """The current phase's moves, before clipping."""

    @abstractmethod
    def _update_population(self, points: np.ndarray, scores: np.ndarray) -> None:
        """Update the population from the current phase's results."""

    @abstractmethod
    def sample_offspring(self, population: Population, count: int) -> np.ndarray:
        """`count` independent moves from a population of two or more, before clipping."""
