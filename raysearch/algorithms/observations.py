"""The points and scores of a search."""

import math
from collections.abc import Hashable, Iterator

import numpy as np

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.space import Space

EncodedPoint = tuple[np.ndarray, np.ndarray]  # a point and its codes


def _double_rows(array: np.ndarray, fill_value: float = math.nan) -> np.ndarray:
    return np.concatenate([array, np.full_like(array, fill_value)])


class Observations:
    """Every point and its result, by row. A failure scores +inf, and NaN is in flight.

    Results from a warm start have rows too, and count in `ask_count`.
    """

    def __init__(self, space: Space, objective_count: int = 1, constraint_count: int = 0) -> None:
        self.space = space
        self.ask_count = 0
        self.points = np.empty((64, len(space.dimensions)))
        self.scores = np.empty(64)
        self.losses = np.full((64, objective_count), math.nan)
        self.violations = np.full((64, constraint_count), math.nan)
        self.is_pruned = np.zeros(64, dtype=bool)
        # The variance of each estimated result, as a fraction of the variance among results.
        self.relative_variances: dict[int, float] = {}
        self.in_flight: set[int] = set()
        self._index_by_key: dict[Hashable, int] = {}
        self._unique_count = 0  # distinct configurations that belong to the space
        self._enumerated_codes = space.graph.compute_next_codes(None) if space.cardinality else None

    @property
    def result_count(self) -> int:
        return self.ask_count - len(self.in_flight)

    @property
    def covers_space(self) -> bool:
        return self._unique_count == self.space.cardinality

    def add_point(self, point: np.ndarray, key: bytes | str) -> int | None:
        """Record a candidate, and return the index of an earlier one with the same key.

        The key is the bytes of its codes, or text for a configuration outside the space.
        """
        index = self.ask_count
        if index == len(self.scores):
            self.points, self.scores = _double_rows(self.points), _double_rows(self.scores)
            self.losses, self.violations = _double_rows(self.losses), _double_rows(self.violations)
            self.is_pruned = _double_rows(self.is_pruned, False)
        self.points[index], self.scores[index] = point, math.nan
        self.in_flight.add(index)
        self.ask_count += 1
        first_index = self._index_by_key.setdefault(key, index)
        if first_index != index:
            return first_index
        self._unique_count += isinstance(key, bytes)
        return None

    def set_outcome(self, index: int, outcome: Outcome, is_pruned: bool = False) -> None:
        """Record a result. Its score is its first loss, and +inf unless every loss is finite."""
        self.in_flight.discard(index)
        losses = outcome.losses if all(map(math.isfinite, outcome.losses)) else (math.inf,)
        self.scores[index], self.losses[index] = losses[0], losses if len(losses) > 1 else losses[0]
        self.is_pruned[index] = is_pruned
        if outcome.violations:
            self.violations[index] = outcome.violations

    def revise_outcome(self, index: int, outcome: Outcome, relative_variance: float) -> None:
        """Replace a pruned trial's result with an estimate of its final result."""
        self.set_outcome(index, outcome, is_pruned=True)
        self.relative_variances[index] = relative_variance

    def get_outcome(self, index: int) -> Outcome:
        return Outcome(tuple(self.losses[index].tolist()), tuple(self.violations[index].tolist()))

    def is_unseen(self, codes: np.ndarray) -> bool:
        return codes.tobytes() not in self._index_by_key

    def encode_points(self, points: np.ndarray) -> Iterator[EncodedPoint]:
        return zip(points, self.space.to_codes(points), strict=True)

    def find_first_unseen(self, encoded_points: Iterator[EncodedPoint]) -> EncodedPoint | None:
        """Consume `encoded_points` up to the first that was never asked, and return it."""
        return next(
            (encoded_point for encoded_point in encoded_points if self.is_unseen(encoded_point[1])),
            None,
        )

    def sample_unseen(self, rng: np.random.Generator) -> EncodedPoint:
        """A configuration that was never asked: a random one, or else the next in order."""
        points = rng.random((16, len(self.space.dimensions)))
        if encoded_point := self.find_first_unseen(self.encode_points(points)):
            return encoded_point
        while (codes := self._enumerated_codes) is not None:
            if self.is_unseen(codes):
                return self.space.to_unit_positions(codes[None])[0], codes
            self._enumerated_codes = self.space.graph.compute_next_codes(codes)
        # Conditions can make the continuous part of a space improbable.
        if self.space.conditions:
            points = rng.random((1024, points.shape[1]))
        # None is unseen if a range holds only a few floats.
        return self.find_first_unseen(self.encode_points(points)) or next(
            self.encode_points(points)
        )
