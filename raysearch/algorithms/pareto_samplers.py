"""The three modes of a population algorithm, for several objectives or for constraints."""

from collections import deque
from dataclasses import replace

import numpy as np

from raysearch.algorithms.dominance import find_non_dominated
from raysearch.algorithms.gaussian_process import limit_blas_threads
from raysearch.algorithms.generational import GenerationalSampler
from raysearch.algorithms.initial_design import sample_guided_design
from raysearch.algorithms.observations import EncodedPoint, Observations
from raysearch.algorithms.pareto_surrogate import ParetoSurrogate
from raysearch.algorithms.ranking import rank_outcomes
from raysearch.algorithms.steady_state import SteadyStateSampler
from raysearch.algorithms.swarm import Population, PopulationAlgorithm

ARCHIVE_SIZE, RECENT_COUNT = 64, 24
MAX_UNRANKED_COUNT = 256
# Infeasible results with good losses stay in the surrogate's data, since they mark the boundary.
BOUNDARY_COUNT = 16
POPULATION_COUNT = 4  # in the first generation, each with a random member of the front as its best
# A generation has this many predictions, one per offspring and process, to bound its cost.
PREDICTION_COUNT, MIN_OFFSPRING_COUNT = 300, 32
# The algorithm runs one generation on the surrogate per entry, which is its minimum scale.
GENERATION_MIN_SCALES = (0.6, 0.4, 0.25, 0.12, 0.04)
# Candidates alternate between these factors on the posterior standard deviation.
STD_INFLATIONS = (1.0, 2.0, 4.0)
PENDING_PER_BATCH_POINT, MAX_BATCH_SIZE, SHORTLIST_SIZE = 8, 16, 128


class GenerationalParetoSampler(GenerationalSampler):
    """Runs an algorithm as published, with ranks in place of its scores.

    After each phase, the members and the phase's results are ranked together.
    """

    def __init__(
        self, observations: Observations, algorithm: PopulationAlgorithm, initial_points: np.ndarray
    ) -> None:
        super().__init__(observations, algorithm, initial_points)
        self._indices_by_rank = np.empty(0, dtype=int)

    def _score_phase(self, phase: list[int]) -> np.ndarray:
        member_scores, losses = self.algorithm.scores, self.observations.losses
        is_valid = np.isfinite(member_scores)
        members = self._indices_by_rank[member_scores[is_valid].astype(int)]
        indices = np.append(members, phase)
        # A front's extremes tie, so the shuffle lets each of them lead in turn.
        shuffled = self.rng.permutation(len(indices))
        rows = indices[shuffled]
        order = shuffled[rank_outcomes(losses[rows], self.observations.violations[rows])]
        self._indices_by_rank = indices[order]
        ranks = np.where(np.isfinite(losses[indices]).all(axis=1), order.argsort(), np.inf)
        member_scores[is_valid] = ranks[: len(members)]
        return ranks[len(members) :]


class ParetoSampler(SteadyStateSampler):
    """A steady-state sampler whose population is the best results by `rank_outcomes`."""

    def __init__(
        self, observations: Observations, algorithm: PopulationAlgorithm, start_count: int
    ) -> None:
        super().__init__(observations, algorithm, start_count)
        self._archive = np.empty(0, dtype=int)  # indices of results, best first
        self._unranked: list[int] = []
        self._recent: deque[int] = deque(maxlen=RECENT_COUNT)
        self._first_outcome: bytes | None = None
        self._warm_start_index = 0  # the first index that no warm start has covered

    def on_result(self, index: int, score: float) -> None:
        self._unranked.append(index)
        self._recent.append(index)
        if not self._is_ranked:
            outcome = np.append(
                self.observations.losses[index], self.observations.violations[index]
            )
            key = np.where(np.isfinite(outcome), outcome, np.inf).tobytes()
            self._first_outcome = self._first_outcome or key
            self._is_ranked = key != self._first_outcome
        if len(self._unranked) >= MAX_UNRANKED_COUNT:
            self._update_archive()

    def on_warm_start(self, start_count: int) -> None:
        observations = self.observations
        for index in range(self._warm_start_index, observations.ask_count):
            if index not in observations.in_flight:
                self.on_result(index, observations.scores[index])
        self._warm_start_index = observations.ask_count
        super().on_warm_start(start_count)

    def on_scores_revised(self) -> None:
        """Do nothing, since each proposal ranks the archive and the recent results again."""

    def get_population(self) -> Population:
        """Return the population, with a random member of its first front ranked best."""
        members = self._archive[: self.population_size].copy()
        losses, violations = (
            self.observations.losses[members],
            self.observations.violations[members],
        )
        is_feasible = np.isfinite(losses).all(axis=1) & (violations <= 0).all(axis=1)
        front_size = len(find_non_dominated(losses[is_feasible]))
        best_index = int(self.rng.integers(max(1, front_size)))
        members[[0, best_index]] = members[[best_index, 0]]
        ranks = np.arange(len(members), dtype=float)
        return self._build_population(self.observations.points[members], ranks)

    def _update_archive(self) -> None:
        observations = self.observations
        indices = np.unique([*self._archive, *self._unranked, *self._recent])
        order = rank_outcomes(observations.losses[indices], observations.violations[indices])
        self._archive = indices[order[: max(ARCHIVE_SIZE, self.population_size)]]
        self._unranked = []
        self._set_population(observations.points[self._archive[: self.population_size]])

    def _propose_candidate(self) -> EncodedPoint | None:
        self._update_archive()
        count = (len(self._population) + 1) // 2
        offspring = self._sample_offspring(self.get_population(), count)
        self.queue = self.observations.encode_points(offspring)
        return self.observations.find_first_unseen(self.queue)


class GuidedParetoSampler(ParetoSampler):
    """Evaluates only the offspring that a `ParetoSurrogate` rates highest."""

    def __init__(
        self,
        observations: Observations,
        algorithm: PopulationAlgorithm,
        start_count: int,
        *,
        thorough: bool = True,
    ) -> None:
        super().__init__(observations, algorithm, start_count)
        self._min_scales = GENERATION_MIN_SCALES[:: 1 if thorough else 2]
        process_count = observations.losses.shape[1] + observations.violations.shape[1]
        self._offspring_count = max(MIN_OFFSPRING_COUNT, PREDICTION_COUNT // process_count)
        self.surrogate = ParetoSurrogate(observations, self.rng)
        self._boundary = np.empty(0, dtype=int)
        self._shortlist = np.empty((0, self.dimension_count))
        self._batch_end_index = 0  # the first candidate index that needs a new fit

    def _sample_initial_design(self, limit: int) -> np.ndarray:
        return sample_guided_design(self.observations.space, limit, self.rng)

    def _update_archive(self) -> None:
        losses, violations = self.observations.losses, self.observations.violations
        indices = np.unique([*self._boundary, *self._unranked]).astype(int)
        indices = indices[~(violations[indices] <= 0).all(axis=1)]
        order = rank_outcomes(losses[indices], np.empty((len(indices), 0)))
        self._boundary = indices[order[:BOUNDARY_COUNT]]
        super()._update_archive()

    def _propose_candidate(self) -> EncodedPoint | None:
        observations = self.observations
        std_inflation = STD_INFLATIONS[observations.ask_count % len(STD_INFLATIONS)]
        with limit_blas_threads():
            if observations.ask_count < self._batch_end_index:
                self.surrogate.add_pending(observations.points[[observations.ask_count - 1]])
                values = self.surrogate.compute_acquisition(self._shortlist, std_inflation)
                points = self._shortlist[np.argsort(-values, kind="stable")]
            else:
                self._update_archive()
                modelled = [*self._archive[:ARCHIVE_SIZE], *self._boundary, *self._recent]
                if not self.surrogate.fit(np.unique(modelled)):
                    return None
                points = self._evolve_offspring(std_inflation)
                self._start_batch(points)
        return observations.find_first_unseen(observations.encode_points(points))

    def _start_batch(self, points: np.ndarray) -> None:
        """With many trials pending, select the next few candidates from `points` too."""
        observations = self.observations
        size = len(observations.in_flight) // PENDING_PER_BATCH_POINT
        self._batch_end_index = observations.ask_count + min(size, MAX_BATCH_SIZE)
        # The best offspring are nearly equal, so the stride keeps a variety.
        self._shortlist = points[:: max(1, len(points) // SHORTLIST_SIZE)]

    def _evolve_offspring(self, std_inflation: float) -> np.ndarray:
        """Run the algorithm on the acquisition function, and return all offspring, best first."""
        populations = [self.get_population() for _ in range(POPULATION_COUNT)]
        points, values = np.empty((0, self.dimension_count)), np.empty(0)
        for min_scale in self._min_scales:
            offspring = np.vstack(
                [
                    self._sample_offspring(
                        replace(parents, scale=np.maximum(self._min_scale, min_scale)),
                        self._offspring_count // len(populations),
                    )
                    for parents in populations
                ]
            )
            points = np.vstack([points, offspring])
            values = np.append(values, self.surrogate.compute_acquisition(offspring, std_inflation))
            order = np.argsort(-values, kind="stable")
            elite = order[: self.population_size]
            populations = [replace(populations[0], points=points[elite], scores=-values[elite])]
        return points[order]
