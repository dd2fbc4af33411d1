"""Grid search, with an optional finer stage around the best point of the coarse one."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from raysearch.algorithms.constants import Constants, PerParameterConstraint, RangeConstraint
from raysearch.algorithms.observations import EncodedPoint, Observations
from raysearch.algorithms.sampler import Sampler
from raysearch.algorithms.space import Choice, Dimension, Space
from raysearch.algorithms.swarm import COMMON_CONSTANTS
from raysearch.errors import make_unknown_name_error

BATCH_SIZE = 64
DEFAULT_GRID_SIZE = 300


def compute_grid_levels(step: int, lengths: list[int]) -> list[int]:
    """The levels of a grid's point number `step`, for axes listed longest first.

    Each axis is shifted by the digits before it. That visits every point once, as counting would,
    but each run along the first axis passes through all the levels of all the others.
    """
    step, first_level = divmod(step, lengths[0])
    levels, digit_hash = [first_level], 0
    for length in lengths[1:]:
        step, digit = divmod(step, length)
        levels.append((first_level + digit + (digit_hash >> 33)) % length)
        digit_hash = (digit_hash + digit + 1) * 0x9E3779B97F4A7C15 % 2**64
    return levels


def _deduplicate_positions(dimension: Dimension, positions: np.ndarray) -> np.ndarray:
    return positions[np.unique(dimension.to_codes(positions), return_index=True)[1]]


class GridSampler(Sampler):
    """Every point of a grid, in an order that covers the space evenly at any budget."""

    constants: ClassVar[Constants] = {
        # Accepted and unused, so that one experiment can give them to all its searchers.
        **COMMON_CONSTANTS,
        "points": PerParameterConstraint(RangeConstraint(17, 2, 100_000)),
        "refine": RangeConstraint(0, 0, 100_000),
    }

    def __init__(
        self, observations: Observations, rng: np.random.Generator, settings: Mapping[str, Any]
    ) -> None:
        super().__init__(observations, rng)
        dimensions, points = observations.space.dimensions, settings["points"]
        counts_by_name = (
            points if isinstance(points, Mapping) else dict.fromkeys(dimensions, points)
        )
        for name in counts_by_name:
            if name not in dimensions:
                raise make_unknown_name_error("parameter", name, dimensions)
        default_count = min(
            17, max(3, round(DEFAULT_GRID_SIZE ** (1 / max(1, self.dimension_count))))
        )
        self._counts = [counts_by_name.get(name) or default_count for name in dimensions]
        self._refine_count: int = settings["refine"]
        self._rows: list[int] = []  # those of `observations` that are grid points
        axes = list(map(self._build_coarse_axis, dimensions.values(), self._counts))
        self._start_stage(self._add_condition_levels(axes))

    @property
    def max_point_count(self) -> int:
        """The size of the current stage, plus an upper bound for the remaining fine stage."""
        dimensions = self.observations.space.dimensions.values()
        widths = [
            1 if isinstance(dimension, Choice) else min(self._refine_count, 2 * count - 1)
            for dimension, count in zip(dimensions, self._counts, strict=True)
        ]
        return self._stage_size + (math.prod(widths) if self._refine_count else 0)

    @property
    def is_exhausted(self) -> bool:
        return self._sampled_count == self._stage_size and not self._refine_count

    def sample_point(self) -> EncodedPoint | None:
        if self._sampled_count == self._stage_size:
            if self.observations.in_flight:
                return None
            space, best = self.observations.space, self._find_coarse_best()
            axes = list(map(self._build_fine_axis, space.dimensions.values(), self._counts, best))
            for parent in set().union(*space.graph.allowed_codes.values()):
                axes[parent] = best[[parent]]
            self._start_stage(axes)
            self._refine_count = 0
        self._rows.append(self.observations.ask_count)
        if self._conditional_stage:
            self._queue_conditional_point(self._conditional_stage)
        elif self._sampled_count % BATCH_SIZE == 0:
            self._queue_batch()
        self._sampled_count += 1
        return next(self.queue)

    def _start_stage(self, axes: list[np.ndarray]) -> None:
        self._axes = [self.rng.permutation(axis) for axis in axes]
        self._stage_size = math.prod(len(axis) for axis in axes)
        self._sampled_count = 0
        self._conditional_stage = None
        if self.observations.space.conditions:
            self._conditional_stage = Observations(self._build_level_space())
            self._stage_size = self._conditional_stage.space.cardinality or 0

    def _add_condition_levels(self, axes: list[np.ndarray]) -> list[np.ndarray]:
        """Extend each parent's axis by the values that activate its children."""
        space = self.observations.space
        dimensions = list(space.dimensions.values())
        for parents in space.graph.allowed_codes.values():
            for parent, codes in parents.items():
                positions = np.append(axes[parent], dimensions[parent].to_unit_positions(codes))
                axes[parent] = _deduplicate_positions(dimensions[parent], positions)
        return axes

    def _build_level_space(self) -> Space:
        """The current stage as a finite space, whose values are the codes along each axis."""
        space = self.observations.space
        names = list(space.dimensions)
        dimensions = {
            name: Choice(dimension.to_codes(axis).tolist())
            for (name, dimension), axis in zip(space.dimensions.items(), self._axes, strict=True)
        }
        conditions = {
            # None matches no code, for a fixed parent that never activates its child.
            names[child]: {names[key]: codes.tolist() or None for key, codes in parents.items()}
            for child, parents in space.graph.allowed_codes.items()
        }
        return Space(dimensions, conditions)

    def _queue_conditional_point(self, stage: Observations) -> None:
        # In the product of the axes, most points would differ only in inactive parameters.
        level_point, levels = stage.sample_unseen(self.rng)
        stage.add_point(level_point, levels.tobytes())
        indices = np.nan_to_num(levels).astype(int)
        point = np.array([axis[index] for axis, index in zip(self._axes, indices, strict=True)])
        self._set_population(stage.points[: stage.ask_count][-BATCH_SIZE:])
        self.queue = self.observations.encode_points(point[None])

    def _queue_batch(self) -> None:
        steps = range(self._sampled_count, min(self._sampled_count + BATCH_SIZE, self._stage_size))
        columns = sorted(range(self.dimension_count), key=lambda column: -len(self._axes[column]))
        lengths = [len(self._axes[column]) for column in columns] or [1]
        levels = np.array([compute_grid_levels(step, lengths) for step in steps])
        points = np.empty((len(steps), self.dimension_count))
        for axis_index, column in enumerate(columns):
            points[:, column] = self._axes[column][levels[:, axis_index]]
        self._set_population(points)
        self.queue = self.observations.encode_points(points)

    def _find_coarse_best(self) -> np.ndarray:
        points, scores = self.observations.points[self._rows], self.observations.scores[self._rows]
        return points[np.lexsort([*points.T[::-1], scores])[0]]

    @staticmethod
    def _build_coarse_axis(dimension: Dimension, count: int) -> np.ndarray:
        cardinality = dimension.cardinality
        if cardinality and (cardinality <= count or isinstance(dimension, Choice)):
            return dimension.to_unit_positions(np.arange(cardinality, dtype=float))
        return _deduplicate_positions(dimension, np.arange(count) / (count - 1))

    def _build_fine_axis(self, dimension: Dimension, count: int, best: float) -> np.ndarray:
        if isinstance(dimension, Choice):
            return np.array([best])
        half_step_count = 2 * (count - 1)
        width = min(self._refine_count, half_step_count + 1)
        start = min(max(round(best * half_step_count) - width // 2, 0), half_step_count + 1 - width)
        return _deduplicate_positions(dimension, np.arange(start, start + width) / half_step_count)
