"""Guided search: the algorithm proposes many offspring, and a surrogate selects among them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raysearch.algorithms.batch_surrogate import BatchSurrogate
from raysearch.algorithms.gaussian_process import limit_blas_threads
from raysearch.algorithms.initial_design import sample_guided_design
from raysearch.algorithms.observations import EncodedPoint, Observations
from raysearch.algorithms.steady_state import SteadyStateSampler
from raysearch.algorithms.surrogate import ResultWindow, SequentialSurrogate
from raysearch.algorithms.swarm import PopulationAlgorithm


class Effort(NamedTuple):
    """The generations that the algorithm runs on the surrogate for one candidate."""

    min_scales: tuple[float, ...]  # one per generation
    offspring_count: int


POPULATION_SIZE = 8
THOROUGH_EFFORT = Effort((0.8, 0.4, 0.25, 0.12, 0.04, 0.0), 112)
QUICK_EFFORT = Effort((0.4, 0.12, 0.0), 64)
MAX_THOROUGH_MOVE_COUNT = 300  # a longer search probably has cheap trials
# The best and the latest results that are modelled. Quick suggestions use the small window.
SMALL_WINDOW, LARGE_WINDOW = (64, 24), (128, 64)
LOW_DIMENSION_LIMIT, MIN_DISTANCE = 3, 0.04

# With more pending trials than this, a search is wide, and each fit selects a batch.
MAX_NARROW_PENDING_COUNT = 16
PENDING_PER_BATCH_POINT, MAX_BATCH_SIZE = 8, 128
MIN_BATCH_OFFSPRING_COUNT = 100
# A batch alternates between exploitation and exploration. Each has its own inflation of the
# posterior standard deviation, and its own generations, listed by minimum scale.
BATCH_STRATEGIES = {1.2: (0.2, 0.08, 0.0), 5.0: (0.5, 0.3, 0.2, 0.1)}


class SurrogateAssistedSampler(SteadyStateSampler):
    """A steady-state sampler that evaluates only the offspring with the best acquisition value.

    `thorough` spends several times as long on each suggestion, which suits expensive trials.
    """

    def __init__(
        self,
        observations: Observations,
        algorithm: PopulationAlgorithm,
        start_count: int,
        *,
        thorough: bool = True,
    ) -> None:
        super().__init__(observations, algorithm, start_count)
        self.thorough = thorough
        self.surrogate = SequentialSurrogate(observations)
        self._small_window = ResultWindow(*SMALL_WINDOW)
        self._large_window = ResultWindow(*LARGE_WINDOW)
        self.batch_surrogate = BatchSurrogate(observations)
        self._batch_end_index = 0  # the first candidate index after the current batch
        self._batch_expiry_count = 0  # the result count at which the current batch is discarded

    def on_result(self, index: int, score: float) -> None:
        self._update_elite(index, score)
        self._small_window.add_result(index, score)
        self._large_window.add_result(index, score)
        if self.observations.result_count == self._batch_expiry_count:
            self.queue, self._batch_end_index = iter(()), 0

    def on_scores_revised(self) -> None:
        super().on_scores_revised()
        self._small_window.rebuild_ranking(self.observations)
        self._large_window.rebuild_ranking(self.observations)

    def _sample_initial_design(self, limit: int) -> np.ndarray:
        return sample_guided_design(self.observations.space, limit, self.rng)

    def _propose_candidate(self) -> EncodedPoint | None:
        observations = self.observations
        if len(observations.in_flight) <= MAX_NARROW_PENDING_COUNT:
            return self._select_candidate()
        # A batch is short if few offspring are unseen, and an early refit would find no more.
        if observations.ask_count >= self._batch_end_index:
            # A fit to few results is soon outdated, so its batch is small.
            size = min(
                len(observations.in_flight) // PENDING_PER_BATCH_POINT,
                observations.result_count,
                MAX_BATCH_SIZE,
            )
            self.queue = observations.encode_points(self._select_batch(size))
            self._batch_end_index = observations.ask_count + size
            self._batch_expiry_count = observations.result_count + size + 1
        return observations.find_first_unseen(self.queue)

    def _select_batch(self, size: int) -> np.ndarray:
        surrogate, observations = self.batch_surrogate, self.observations
        # A generation of a wide search is one turnover of its pending trials.
        generation = observations.ask_count // len(observations.in_flight)
        iteration = generation % self.algorithm.settings["horizon"] + 1
        elite = replace(self.get_population(), iteration=iteration)
        offspring_count = max(MIN_BATCH_OFFSPRING_COUNT, 2 * size)
        with limit_blas_threads():
            surrogate.fit(self._large_window.get_indices())
            # Exploration goes first, so that exploitation can refine its offspring.
            for std_inflation, min_scales in reversed(BATCH_STRATEGIES.items()):
                parents = elite
                for min_scale in min_scales:
                    parents = replace(parents, scale=np.maximum(elite.scale, min_scale))
                    surrogate.extend_pool(self._sample_offspring(parents, offspring_count))
                    points, scores = surrogate.rank_pool(std_inflation, self.population_size)
                    parents = replace(parents, points=points, scores=scores)
            return surrogate.select_batch(np.resize(list(BATCH_STRATEGIES), size))

    def _select_candidate(self) -> EncodedPoint | None:
        observations, surrogate = self.observations, self.surrogate
        is_thorough = self.thorough and self.move_count < MAX_THOROUGH_MOVE_COUNT
        effort = THOROUGH_EFFORT if is_thorough else QUICK_EFFORT
        window = self._large_window if is_thorough else self._small_window
        # In few dimensions a search soon converges to one basin. From then on, every second
        # candidate must be at least MIN_DISTANCE from the modelled points.
        has_converged = (
            self.dimension_count <= LOW_DIMENSION_LIMIT
            and observations.ask_count > 6 * self.dimension_count
        )
        is_exploring = has_converged and observations.ask_count % 2 == 1
        parents = self.get_population()
        points, acquisition = np.empty((0, self.dimension_count)), np.empty(0)
        with limit_blas_threads():
            surrogate.fit(window.get_indices(), thorough=is_thorough)
            for min_scale in effort.min_scales:
                parents = replace(parents, scale=np.maximum(parents.scale, min_scale))
                offspring = self._sample_offspring(parents, effort.offspring_count)
                points = np.vstack([points, offspring])
                values = surrogate.compute_acquisition(offspring)
                if is_exploring:
                    values[surrogate.compute_min_distance(offspring) < MIN_DISTANCE] = -1.0
                acquisition = np.append(acquisition, values)
                order = np.argsort(-acquisition, kind="stable")
                elite = order[: self.population_size]
                parents = self._build_population(points[elite], -acquisition[elite])
        # The first few points nearly always include an unseen one, so they are encoded apart.
        for rows in (order[:4], order[4:]):
            if candidate := observations.find_first_unseen(
                observations.encode_points(points[rows])
            ):
                return candidate
        return None
