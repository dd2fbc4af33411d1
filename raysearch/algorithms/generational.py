"""Published mode: each phase waits for all the results of the previous phase."""

import numpy as np

from raysearch.algorithms.observations import EncodedPoint, Observations
from raysearch.algorithms.sampler import Sampler
from raysearch.algorithms.swarm import PopulationAlgorithm

STALLED_GENERATIONS = 10


class GenerationalSampler(Sampler):
    """Runs a population algorithm phase by phase."""

    def __init__(
        self, observations: Observations, algorithm: PopulationAlgorithm, initial_points: np.ndarray
    ) -> None:
        super().__init__(observations, algorithm.rng)
        self.algorithm = algorithm
        self._duplicate_count = 0
        self._max_duplicate_count = STALLED_GENERATIONS * max(20, algorithm.population_size)
        points = algorithm.initialize_population(initial_points)
        self._start_phase(points)
        self._set_population(points)
        self._is_initial_phase = True

    @property
    def iteration(self) -> int:
        return 0 if self._is_initial_phase else self.algorithm.completed_iterations + 1

    def skip_point(self) -> None:
        next(self.queue)
        self._phase_rows.append(self.observations.ask_count)

    def sample_point(self) -> EncodedPoint | None:
        encoded_point = next(self.queue, None)
        if encoded_point is None:
            return None
        self._phase_rows.append(self.observations.ask_count)
        self.move_count += not self._is_initial_phase
        is_unseen = self.observations.is_unseen(encoded_point[1])
        self._duplicate_count = 0 if is_unseen else self._duplicate_count + 1
        # A collapsed population yields only duplicates, so the search would never terminate.
        if self._duplicate_count > self._max_duplicate_count:
            return self.observations.sample_unseen(self.rng)
        return encoded_point

    def on_result(self, index: int, score: float) -> None:
        observations, phase = self.observations, self._phase_rows
        if observations.in_flight or len(phase) < self._phase_size or observations.covers_space:
            return
        self.algorithm.tell_phase(observations.points[phase], self._score_phase(phase))
        self._is_initial_phase = False
        while not len(points := self.algorithm.ask_phase()):
            self.algorithm.tell_phase(points, np.empty(0))
        self._start_phase(points)
        self._set_population(self.algorithm.points)

    def _score_phase(self, phase: list[int]) -> np.ndarray:
        return self.observations.scores[phase]

    def _start_phase(self, points: np.ndarray) -> None:
        self._phase_size, self._phase_rows = len(points), list[int]()
        self.queue = self.observations.encode_points(points)
