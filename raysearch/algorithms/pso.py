"""Particle swarm optimisation with inertia and a velocity clamp."""

from typing import ClassVar

import numpy as np

from raysearch.algorithms.constants import Constants, RangeConstraint
from raysearch.algorithms.swarm import COMMON_CONSTANTS, Population, PopulationAlgorithm


def compute_velocity(
    x: np.ndarray,
    velocity: np.ndarray,
    personal_best: np.ndarray,
    global_best: np.ndarray,
    weights: tuple[float, float, float],
    r1: np.ndarray,
    r2: np.ndarray,
) -> np.ndarray:
    """Inertia plus the cognitive and social terms; `weights` are the inertia, c1 and c2."""
    inertia, c1, c2 = weights
    return inertia * velocity + c1 * r1 * (personal_best - x) + c2 * r2 * (global_best - x)


class ParticleSwarm(PopulationAlgorithm):
    """Each particle accelerates towards its personal best and the global best."""

    constants: ClassVar[Constants] = {
        **COMMON_CONSTANTS,
        "inertia": RangeConstraint(0.729, 0, 2),
        "c1": RangeConstraint(1.494, 0, 10),
        "c2": RangeConstraint(1.494, 0, 10),
        "max_velocity": RangeConstraint(0.2, 0.001, 1),
    }

    def _initialize_state(self) -> None:
        directions = 2 * self.sample_uniform(self.population_size) - 1
        self.velocities = self.settings["max_velocity"] * directions
        self.personal_bests = self.points.copy()  # `scores` holds their scores
        self.global_best_index = int(self.scores.argmin())

    def _generate_candidates(self) -> np.ndarray:
        bests = self.personal_bests
        self.velocities = self._update_velocity(
            self.points, self.velocities, bests, bests[self.global_best_index]
        )
        moved = self.points + self.velocities
        self.velocities[(moved < 0) | (moved > 1)] = 0
        return moved

    def _update_population(self, points: np.ndarray, scores: np.ndarray) -> None:
        if scores.min() < self.scores[self.global_best_index]:
            self.global_best_index = int(scores.argmin())
        is_improved = scores < self.scores
        self.points = points
        self.personal_bests[is_improved], self.scores[is_improved] = (
            points[is_improved],
            scores[is_improved],
        )

    def sample_offspring(self, population: Population, count: int) -> np.ndarray:
        # A member's velocity is sampled at `population.scale`, and its personal best is a
        # member that ranks at least as well.
        pairs = self.rng.integers(len(population.points), size=(2, count))
        x, personal_best = (
            population.points[pairs.max(axis=0)],
            population.points[pairs.min(axis=0)],
        )
        velocity = population.scale * self.rng.standard_normal(x.shape)
        return x + self._update_velocity(x, velocity, personal_best, population.points[0])

    def _update_velocity(
        self,
        x: np.ndarray,
        velocity: np.ndarray,
        personal_best: np.ndarray,
        global_best: np.ndarray,
    ) -> np.ndarray:
        weights = self.settings["inertia"], self.settings["c1"], self.settings["c2"]
        r1, r2 = self.sample_uniform(len(x)), self.sample_uniform(len(x))
        limit = self.settings["max_velocity"]
        return compute_velocity(x, velocity, personal_best, global_best, weights, r1, r2).clip(
            -limit, limit
        )
