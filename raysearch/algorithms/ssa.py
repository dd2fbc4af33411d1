"""The sparrow search algorithm (Xue and Shen, 2020)."""

from typing import ClassVar

import numpy as np

from raysearch.algorithms.constants import Constants, OptionsConstraint, RangeConstraint
from raysearch.algorithms.swarm import COMMON_CONSTANTS, Population, PopulationAlgorithm

EPSILON = 1e-50
PRODUCERS, SCROUNGERS, SCOUTS = range(3)


def compute_producer_move(
    x: np.ndarray,
    rank: np.ndarray,
    horizon: int,
    is_safe: np.ndarray,
    alpha: np.ndarray,
    q: np.ndarray,
) -> np.ndarray:
    """Contract towards the origin where `is_safe`, and elsewhere add the Gaussian step `q`."""
    return np.where(is_safe, x * np.exp(-rank / (alpha * horizon)), x + q)


def compute_far_scrounger_move(
    x: np.ndarray, worst: np.ndarray, rank: np.ndarray, q: np.ndarray
) -> np.ndarray:
    """Resample a scrounger of the worse half around the origin."""
    return q * np.exp((worst - x) / rank**2)


def compute_near_scrounger_move(
    x: np.ndarray, producer: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Move to the best producer, plus the same offset in every coordinate."""
    return producer + (signs * np.abs(x - producer)).mean(axis=-1, keepdims=True)


def compute_scout_move(x: np.ndarray, best: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Resample a scout around `best`, at the scale of its distance from it."""
    return best + beta * np.abs(x - best)


def compute_best_scout_move(
    x: np.ndarray, worst: np.ndarray, gap: float, k: np.ndarray
) -> np.ndarray:
    """Perturb the best individual; `gap` is its score minus the worst score."""
    return x + k * np.abs(x - worst) / (gap + EPSILON or EPSILON)


class SparrowAlgorithm(PopulationAlgorithm):
    """Each iteration moves the producers, then the scroungers, then a random set of scouts."""

    constants: ClassVar[Constants] = {
        **COMMON_CONSTANTS,
        "producers": RangeConstraint(0.2, 0, 1),
        "scouts": RangeConstraint(0.1, 0, 1),
        "safety": RangeConstraint(0.8, 0.5, 1),
        "frame": OptionsConstraint("centred", ("unit",)),
    }
    phase_count = 3

    def _count_role(self, role: str, population_size: int) -> int:
        return max(1, round(self.settings[role] * population_size))

    def _generate_candidates(self) -> np.ndarray:
        origin, scale = (0.5, 0.5) if self.settings["frame"] == "centred" else (0.0, 1.0)
        if self.phase == PRODUCERS:
            order = np.argsort(self.scores, kind="stable")
            self.points, self.scores = self.points[order], self.scores[order]
        x = (self.points - origin) / scale
        producer_count = self._count_role("producers", self.population_size)
        if self.phase == PRODUCERS:
            self._updated_indices = np.arange(producer_count)
            self._worst = x[-1]
            is_safe = self.rng.random(1) < self.settings["safety"]
            moved = self._move_producers(
                x, self._updated_indices, is_safe, self.iteration, sample_count=1
            )
        elif self.phase == SCROUNGERS:
            self._updated_indices = np.arange(producer_count, self.population_size)
            best_producer = x[self.scores[:producer_count].argmin()]
            moved = self._move_scroungers(
                x, self._updated_indices, best_producer, self._worst, sample_count=1
            )
        else:
            scout_count = self._count_role("scouts", self.population_size)
            self._updated_indices = self.rng.permutation(self.population_size)[:scout_count]
            moved = self._move_scouts(x, self._updated_indices, self.scores)
        return origin + scale * moved

    def _update_population(self, points: np.ndarray, scores: np.ndarray) -> None:
        is_improved = scores < self.scores[self._updated_indices]
        self.points[self._updated_indices[is_improved]] = points[is_improved]
        self.scores[self._updated_indices[is_improved]] = scores[is_improved]

    def sample_offspring(self, population: Population, count: int) -> np.ndarray:
        # The rules are biased to the origin and along the diagonal. With the origin on the best
        # point and a sample for each coordinate, that bias becomes a local search.
        x = (population.points - population.points[0]) / population.scale
        indices = self.rng.integers(len(x), size=count)
        is_scout = self.rng.random(count) < self.settings["scouts"]
        is_producer = ~is_scout & (indices < self._count_role("producers", len(x)))
        is_scrounger = ~is_scout & ~is_producer
        is_safe = self.rng.random((is_producer.sum(), 1)) < self.settings["safety"]
        best_producers = x[
            self.rng.integers(self._count_role("producers", len(x)), size=is_scrounger.sum())
        ]
        sample_count = self.dimension_count
        moved = np.empty((count, sample_count))
        moved[is_producer] = self._move_producers(
            x, indices[is_producer], is_safe, population.iteration, sample_count
        )
        moved[is_scrounger] = self._move_scroungers(
            x, indices[is_scrounger], best_producers, x[-1], sample_count
        )
        moved[is_scout] = self._move_scouts(x, indices[is_scout], np.arange(len(x), dtype=float))
        return population.points[0] + population.scale * moved

    def _move_producers(
        self,
        x: np.ndarray,
        indices: np.ndarray,
        is_safe: np.ndarray,
        iteration: int,
        sample_count: int,
    ) -> np.ndarray:
        alpha = 1 - self.rng.random((len(indices), sample_count))
        q = self.rng.standard_normal((len(indices), sample_count))
        return compute_producer_move(
            x[indices], indices[:, None] + 1, self.settings["horizon"], is_safe, alpha, q
        )

    def _move_scroungers(
        self,
        x: np.ndarray,
        indices: np.ndarray,
        best_producer: np.ndarray,
        worst: np.ndarray,
        sample_count: int,
    ) -> np.ndarray:
        rank = indices[:, None] + 1
        q = self.rng.standard_normal((len(indices), sample_count))
        far = compute_far_scrounger_move(x[indices], worst, rank, q)
        return np.where(rank > len(x) / 2, far, self._move_followers(x[indices], best_producer))

    def _move_followers(self, x: np.ndarray, best_producer: np.ndarray) -> np.ndarray:
        signs = np.where(self.rng.random(x.shape) < 0.5, -1, 1)
        return compute_near_scrounger_move(x, best_producer, signs)

    def _move_scouts(self, x: np.ndarray, indices: np.ndarray, scores: np.ndarray) -> np.ndarray:
        finite = scores[np.isfinite(scores)]
        gap = float(finite.min()) - float(finite.max()) if len(finite) else 0.0
        beta = self.rng.standard_normal((len(indices), self.dimension_count))
        k = self.rng.uniform(-1, 1, (len(indices), 1))
        return np.where(
            scores[indices, None] > scores.min(),
            compute_scout_move(x[indices], x[scores.argmin()], beta),
            compute_best_scout_move(x[indices], x[scores.argmax()], gap, k),
        )
