"""The inputs of a Gaussian process, computed from points of the unit cube."""

import numpy as np

from raysearch.algorithms.space import Choice, Dimension, Integer, Real, Space

# A linear range with at least this ratio of its bounds also gets a logarithmic feature.
MIN_LOG_RATIO = 100


def is_unordered(dimension: Dimension) -> bool:
    """Whether adjacent values of `dimension` are no more alike than any others."""
    return isinstance(dimension, Choice) and not dimension.is_ordered


def _get_bound_ratio(dimension: Dimension) -> float:
    """The ratio of the bounds of a positive linear range, and 1 for any other dimension."""
    if isinstance(dimension, Real | Integer) and not dimension.log and dimension.low > 0:
        return min(dimension.high / dimension.low, 1e12)
    return 1.0


class FeatureMap:
    """Maps points to centred features, which are equal wherever the configurations are equal.

    There is one feature per parameter. A parameter that spans orders of magnitude on a linear
    scale often acts by its logarithm, so that follows as an extra feature, with its own length
    scale. The features of an inactive parameter are constant.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        dimensions = list(space.dimensions.values())
        self._discrete_dimensions = [
            (column, item) for column, item in enumerate(dimensions) if item.cardinality
        ]
        ratios = np.array(list(map(_get_bound_ratio, dimensions)))
        self._log_columns = np.flatnonzero(ratios >= MIN_LOG_RATIO)
        self._log_ratios = ratios[self._log_columns]
        self._source_columns = np.append(np.arange(len(dimensions)), self._log_columns)
        self.is_unordered = np.array(
            [is_unordered(dimensions[column]) for column in self._source_columns], dtype=bool
        )

    def compute_features(self, points: np.ndarray) -> np.ndarray:
        positions = points.copy()
        for column, dimension in self._discrete_dimensions:
            codes = dimension.to_codes(points[:, column])
            positions[:, column] = dimension.to_unit_positions(codes)
        if len(self._log_columns):
            logarithms = np.log1p(positions[:, self._log_columns] * (self._log_ratios - 1))
            positions = np.hstack([positions, logarithms / np.log(self._log_ratios)])
        if not self._space.conditions:
            return positions - 0.5
        is_active = self._space.compute_active_mask(points)[:, self._source_columns]
        # An inactive range is at its centre, and an inactive choice differs from every value.
        return np.where(is_active, positions - 0.5, self.is_unordered / 2)
