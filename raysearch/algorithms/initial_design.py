"""The points that a guided search evaluates before its first fit."""

import numpy as np

from raysearch.algorithms.features import is_unordered
from raysearch.algorithms.space import Dimension, Space
from raysearch.algorithms.steady_state import sample_latin_hypercube

DESIGN_POINT_COUNT, DESIGN_WIDTH = 5, 0.8


def sample_guided_design(space: Space, limit: int, rng: np.random.Generator) -> np.ndarray:
    """The centre of `space` and a Latin hypercube around it, in at most `limit` points."""
    design = sample_latin_hypercube(min(DESIGN_POINT_COUNT, limit), len(space.dimensions), rng)
    design = 0.5 + DESIGN_WIDTH * (design - 0.5)
    design[:1] = 0.5
    for column, dimension in enumerate(space.dimensions.values()):
        if is_unordered(dimension) and len(design):
            design[1:, column] = _sample_choice_positions(dimension, len(design) - 1, rng)
    return design


def _sample_choice_positions(
    dimension: Dimension, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` positions that cycle through the values, ending with that of the centre."""
    codes = rng.permutation(dimension.cardinality or 1)
    is_central = codes == dimension.to_codes(np.array([0.5]))
    return dimension.to_unit_positions(np.resize(codes[is_central.argsort(kind="stable")], count))
