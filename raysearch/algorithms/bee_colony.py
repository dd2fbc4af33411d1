"""The artificial bee colony."""

from typing import ClassVar

import numpy as np

from raysearch.algorithms.constants import Constants, RangeConstraint
from raysearch.algorithms.swarm import COMMON_CONSTANTS, Population, PopulationAlgorithm

EMPLOYED, ONLOOKERS, SCOUT = range(3)


def compute_neighbour_move(
    x: np.ndarray, partner: np.ndarray, phi: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Step towards or away from another source, in the coordinates of `mask` only."""
    return np.where(mask, x + phi * (x - partner), x)


def compute_onlooker_probabilities(scores: np.ndarray) -> np.ndarray:
    """Each source's selection probability, which is 0 for a failure unless all have failed."""
    fitness = np.where(scores >= 0, 1 / (1 + np.abs(scores)), 1 + np.abs(scores))
    fitness = fitness / fitness.max() if fitness.any() else np.ones(len(scores))
    return fitness / fitness.sum()


class ArtificialBeeColony(PopulationAlgorithm):
    """Employed bees perturb every source, onlookers the fittest, and a scout resamples one."""

    constants: ClassVar[Constants] = {**COMMON_CONSTANTS, "limit": RangeConstraint(20, 1, 10**9)}
    phase_count = 3

    @property
    def population_size(self) -> int:
        return max(2, self.settings["population"] // 2)

    def _initialize_state(self) -> None:
        self.failure_counts = np.zeros(self.population_size, dtype=int)

    def _generate_candidates(self) -> np.ndarray:
        if self.phase == SCOUT:
            stalled_sources = self.failure_counts.argmax(axis=0, keepdims=True)
            self._sources = stalled_sources[
                self.failure_counts[stalled_sources] >= self.settings["limit"]
            ]
            return self.sample_uniform(len(self._sources))
        self._sources = np.arange(self.population_size)
        if self.phase == ONLOOKERS:
            self._sources = self._sample_onlookers(self.scores, self.population_size)
        return self._perturb_sources(
            self.points, self._sources, self._sample_coordinate_mask(self.population_size)
        )

    def _update_population(self, points: np.ndarray, scores: np.ndarray) -> None:
        is_scout_phase = self.phase == SCOUT
        for source, point, score in zip(self._sources.tolist(), points, scores, strict=True):
            is_improved = is_scout_phase or score < self.scores[source]
            self.failure_counts[source] = 0 if is_improved else self.failure_counts[source] + 1
            if is_scout_phase or score <= self.scores[source]:
                self.points[source], self.scores[source] = point, score

    def sample_offspring(self, population: Population, count: int) -> np.ndarray:
        # Ranks replace scores, whose units would otherwise change the selection probabilities.
        sources = self._sample_onlookers(np.arange(len(population.points), dtype=float) ** 2, count)
        # The elite converges quickly and single-coordinate moves are slow, so partners get
        # Gaussian noise at `population.scale`, and half the coordinates change.
        partner_noise = (
            2 * population.scale * self.rng.standard_normal((count, self.dimension_count))
        )
        mask = self._sample_coordinate_mask(count) | (self.sample_uniform(count) < 0.5)
        moved = self._perturb_sources(population.points, sources, mask, partner_noise)
        is_scout = self.rng.random((count, 1)) < 1 / (1 + self.settings["limit"])
        return np.where(is_scout, self.sample_uniform(count), moved)

    def _sample_onlookers(self, scores: np.ndarray, count: int) -> np.ndarray:
        return self.rng.choice(len(scores), count, p=compute_onlooker_probabilities(scores))

    def _sample_coordinate_mask(self, count: int) -> np.ndarray:
        columns = np.arange(self.dimension_count)
        return self.rng.integers(self.dimension_count, size=(count, 1)) == columns

    def _perturb_sources(
        self,
        points: np.ndarray,
        sources: np.ndarray,
        mask: np.ndarray,
        partner_noise: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        partners = (sources + self.rng.integers(1, len(points), len(sources))) % len(points)
        phi = 2 * self.sample_uniform(len(sources)) - 1
        return compute_neighbour_move(points[sources], points[partners] + partner_noise, phi, mask)
