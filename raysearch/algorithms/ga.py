"""A real-coded genetic algorithm: tournaments, arithmetic crossover, non-uniform mutation."""

from typing import ClassVar

import numpy as np

from raysearch.algorithms.constants import Constants, RangeConstraint
from raysearch.algorithms.swarm import COMMON_CONSTANTS, Population, PopulationAlgorithm


def select_by_tournament(scores: np.ndarray, contestants: np.ndarray) -> np.ndarray:
    """The better of each pair of individuals; `contestants` has two rows."""
    return np.where(
        scores[contestants[0]] <= scores[contestants[1]], contestants[0], contestants[1]
    )


def apply_crossover(
    first_parents: np.ndarray, second_parents: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Both offspring of each pair. A `weight` of 1 copies the parents."""
    step = (1 - weight) * (
        second_parents - first_parents
    )  # in this form, a copy is exact to the last bit
    return np.vstack([first_parents + step, second_parents - step])


def apply_mutation(
    x: np.ndarray, progress: float, u: np.ndarray, is_upward: np.ndarray
) -> np.ndarray:
    """A step towards one bound, which shrinks as `progress`, t / T, nears 1."""
    delta = 1 - u ** ((1 - progress) ** 3)
    return np.where(is_upward, x + delta * (1 - x), x - delta * x)


class GeneticAlgorithm(PopulationAlgorithm):
    """Each generation is the best individual and the children of tournament winners."""

    constants: ClassVar[Constants] = {
        **COMMON_CONSTANTS,
        "crossover": RangeConstraint(0.8, 0, 1),
        "mutation": RangeConstraint(0.1, 0, 1),
    }

    def _generate_candidates(self) -> np.ndarray:
        return self._generate_offspring(
            self.points, self.scores, self.population_size - 1, self.iteration, blend=False
        )

    def _update_population(self, points: np.ndarray, scores: np.ndarray) -> None:
        elite = self.scores.argmin()
        self.points = np.vstack([self.points[elite], points])
        self.scores = np.append(self.scores[elite], scores)

    def sample_offspring(self, population: Population, count: int) -> np.ndarray:
        return self._generate_offspring(
            population.points, population.scores, count, population.iteration, blend=True
        )

    def _generate_offspring(
        self, points: np.ndarray, scores: np.ndarray, count: int, iteration: int, blend: bool
    ) -> np.ndarray:
        pair_count = (count + 1) // 2
        contestants = self.rng.integers(len(points), size=(2, 2 * pair_count))
        parents = points[select_by_tournament(scores, contestants)]
        is_crossed = self.rng.random((pair_count, 1)) < self.settings["crossover"]
        # Averaging the best points would only contract the population. Blend crossover (BLX-0.5)
        # samples a weight for each gene from [-0.5, 1.5].
        weight = (
            2 * self.sample_uniform(pair_count) - 0.5 if blend else self.rng.random((pair_count, 1))
        )
        weight = np.where(is_crossed, weight, 1)
        children = apply_crossover(parents[:pair_count], parents[pair_count:], weight)[:count]
        progress = iteration / self.settings["horizon"]
        mutants = apply_mutation(
            children, progress, self.sample_uniform(count), self.sample_uniform(count) < 0.5
        )
        return np.where(self.sample_uniform(count) < self.settings["mutation"], mutants, children)
