"""Steady-state search: the population is the best points so far, so `ask` never waits."""

import math
from bisect import insort

import numpy as np

from raysearch.algorithms.features import is_unordered
from raysearch.algorithms.observations import EncodedPoint, Observations
from raysearch.algorithms.sampler import Sampler
from raysearch.algorithms.space import Dimension
from raysearch.algorithms.surrogate import rank_results
from raysearch.algorithms.swarm import Population, PopulationAlgorithm

MIN_SCALE = 1e-3
STALLED_GENERATIONS = 15
# Starts and design points are the same for every algorithm. They may number this many, or half of
# the candidates so far if that is more, so the update rule chooses half of any budget from 20 up.
MAX_SHARED_POINTS = 10
EXPLORATION_OFFSPRING_COUNT = 80
MIN_WARM_START_COUNT = 6  # earlier results and start points that replace the design


def sample_latin_hypercube(count: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Points that fall one in each of `count` equal strata of every coordinate."""
    strata = rng.random((count, dimensions)).argsort(axis=0)
    return (strata + rng.random((count, dimensions))) / count


def _compute_min_scale(dimension: Dimension) -> float:
    """The scale at which a converged population can still reach other discrete values."""
    if is_unordered(dimension):
        return 0.25
    return max(0.4 / dimension.cardinality, MIN_SCALE) if dimension.cardinality else MIN_SCALE


class SteadyStateSampler(Sampler):
    """Samples a space-filling design, then the population's offspring, with no duplicates."""

    def __init__(
        self, observations: Observations, algorithm: PopulationAlgorithm, start_count: int
    ) -> None:
        super().__init__(observations, algorithm.rng)
        self.algorithm = algorithm
        self.population_size: int = algorithm.settings["population"]
        self._elite: list[tuple[float, int]] = []
        self._is_ranked = False  # whether two results have differed since the last restart
        self._min_scale = np.array(
            list(map(_compute_min_scale, observations.space.dimensions.values()))
        )
        self._restart_index = self._improvement_index = 0
        self._last_best_point = np.full(self.dimension_count, math.inf)
        self._design_queue = observations.encode_points(
            self._sample_initial_design(max(0, MAX_SHARED_POINTS - start_count))
        )
        if algorithm.needs_separate_rng:
            algorithm.rng = self.rng.spawn(1)[0]

    @property
    def is_move_due(self) -> bool:
        ask_count = self.observations.ask_count
        return ask_count - self.move_count >= max(MAX_SHARED_POINTS, (ask_count + 1) // 2)

    def sample_point(self) -> EncodedPoint:
        observations = self.observations
        if self.is_move_due:
            self._design_queue = iter(())
        elif encoded_point := observations.find_first_unseen(self._design_queue):
            return encoded_point
        elif not self._is_ranked:
            self._design_queue = observations.encode_points(
                self._sample_design(self.population_size)
            )
            return observations.find_first_unseen(self._design_queue) or observations.sample_unseen(
                self.rng
            )
        encoded_point = None
        if self._is_ranked:
            encoded_point = observations.find_first_unseen(self.queue) or self._propose_candidate()
        if encoded_point is None and self.is_move_due:
            encoded_point = self._sample_exploratory_move()
        self.move_count += encoded_point is not None
        return encoded_point or observations.sample_unseen(self.rng)

    def on_result(self, index: int, score: float) -> None:
        if index < self._restart_index:
            return
        self._update_elite(index, score)
        if self._elite and self._elite[0][1] == index:
            point = self.observations.points[index]
            if (abs(point - self._last_best_point) > MIN_SCALE).any():
                self._last_best_point, self._improvement_index = point.copy(), index
        # Restart when the best point has stalled, since it may be a local minimum.
        if index - self._improvement_index > STALLED_GENERATIONS * max(20, self.population_size):
            self._elite, self._restart_index, self._is_ranked = (
                [],
                self.observations.ask_count,
                False,
            )
            self._improvement_index, self.queue = self._restart_index, iter(())

    def on_scores_revised(self) -> None:
        self._elite = rank_results(self.observations, self.population_size, self._restart_index)
        if self._elite:
            self._is_ranked |= self._elite[0][0] != self._elite[-1][0]
            self._set_population(self.observations.points[[index for _, index in self._elite]])

    def on_warm_start(self, start_count: int) -> None:
        super().on_warm_start(start_count)
        self._improvement_index = self.observations.ask_count
        if start_count >= MIN_WARM_START_COUNT:
            self._design_queue = iter(())

    def get_population(self) -> Population:
        scores = np.array([score for score, _ in self._elite])
        return self._build_population(self._population, scores)

    def _build_population(self, points: np.ndarray, scores: np.ndarray) -> Population:
        scale = np.maximum(points.std(axis=0), self._min_scale)
        generation = (self.observations.ask_count - self._restart_index) // self.population_size
        return Population(
            points, scores, scale, generation % self.algorithm.settings["horizon"] + 1
        )

    def _update_elite(self, index: int, score: float) -> None:
        # The elite uses only ranks and includes failures, so a penalty acts exactly as a failure.
        if self._elite and score != self._elite[0][0]:
            self._is_ranked = True
        if len(self._elite) < self.population_size or score < self._elite[-1][0]:
            insort(self._elite, (score, index))
            del self._elite[self.population_size :]
            self._set_population(self.observations.points[[index for _, index in self._elite]])

    def _sample_design(self, count: int) -> np.ndarray:
        return sample_latin_hypercube(count, self.dimension_count, self.rng)

    def _sample_initial_design(self, limit: int) -> np.ndarray:
        """The initial design, of at most `limit` points."""
        return self._sample_design(min(self.population_size, limit))

    def _sample_offspring(self, population: Population, count: int) -> np.ndarray:
        return self.algorithm.sample_offspring(population, count).clip(0.0, 1.0)

    def _propose_candidate(self) -> EncodedPoint | None:
        # Sample a batch, since one offspring costs as much as twenty.
        offspring = self._sample_offspring(self.get_population(), len(self._elite))
        self.queue = self.observations.encode_points(offspring)
        return self.observations.find_first_unseen(self.queue)

    def _sample_exploratory_move(self) -> EncodedPoint | None:
        """A move from the latest candidates, if the elite is unranked or has no unseen move.

        The move nearest to a uniform point is taken, so that the search still fills the space.
        """
        points = self.observations.points[: self.observations.ask_count][-MAX_SHARED_POINTS:]
        population = self._build_population(points, np.zeros(len(points)))
        offspring = self._sample_offspring(population, EXPLORATION_OFFSPRING_COUNT)
        distances = np.linalg.norm(offspring - self.algorithm.sample_uniform(1), axis=1)
        return self.observations.find_first_unseen(
            self.observations.encode_points(offspring[distances.argsort(kind="stable")])
        )
