"""What `Search.ask` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Candidate:
    """A configuration to evaluate, as returned by `Search.ask`.

    Parameters
    ----------
    index : int
        The number of earlier candidates. `Search.tell` takes it with the score.
    point : ndarray
        The position in the unit cube.
    params : dict
        The parameter values, by name.
    duplicate_of : int or None
        The index of the first candidate with the same values, if there is an earlier one.

    Examples
    --------
    >>> from raysearch.algorithms.space import Real, Space
    >>> from raysearch.algorithms.search import Search
    >>> candidate = Search(Space({"x": Real(0, 10)}), "ga", seed=0).ask()
    >>> candidate.index, candidate.params
    (0, {'x': 5.0})
    """

    index: int
    point: np.ndarray
    params: dict[str, Any]
    duplicate_of: int | None
