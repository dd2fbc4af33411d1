"""Runs a published population algorithm on a vectorised objective."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from raysearch.algorithms import ALGORITHMS
from raysearch.algorithms.constants import RangeConstraint
from raysearch.algorithms.search import create_rng, resolve_algorithm_settings
from raysearch.algorithms.swarm import PopulationAlgorithm
from raysearch.errors import make_unknown_name_error

SWARMS = {
    name: algorithm
    for name, algorithm in ALGORITHMS.items()
    if issubclass(algorithm, PopulationAlgorithm)
}


def minimise(
    objective: Callable[[np.ndarray], np.ndarray],
    dimensions: int,
    searcher: str,
    *,
    seed: int | Sequence[int],
    iterations: int,
    constants: Mapping[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise a vectorised function over the unit cube with a published population algorithm.

    Parameters
    ----------
    objective : callable
        Maps an array of shape (point_count, dimensions) to one score per row. A non-finite score
        ranks last.
    dimensions : int
        The number of coordinates.
    searcher : {"ssa", "issa", "pso", "abc", "ga"}
        The algorithm.
    seed : int or sequence of int
        The seed of the random number generator.
    iterations : int
        The number of iterations after the initial population.
    constants : mapping, optional
        The algorithm's constants. `horizon` defaults to `iterations`.

    Returns
    -------
    best_point : ndarray of shape (dimensions,)
        The point with the lowest score.
    best_scores : ndarray of shape (iterations + 1,)
        The lowest score after the initial population and after each iteration.

    Examples
    --------
    >>> best_point, best_scores = minimise(
    ...     lambda x: ((x - 0.3) ** 2).sum(axis=1), 2, "pso", seed=0, iterations=60
    ... )
    >>> best_point.round(2).tolist(), len(best_scores)
    ([0.3, 0.3], 61)
    """
    if searcher not in SWARMS:
        raise make_unknown_name_error("swarm", searcher, SWARMS)
    iterations = RangeConstraint(1, 0, 10**7).validate_value("iterations", iterations)
    settings = resolve_algorithm_settings(
        searcher, {"horizon": max(1, iterations), **(constants or {})}
    )
    algorithm = SWARMS[searcher](dimensions, create_rng(seed), settings)
    points = algorithm.initialize_population(np.empty((0, dimensions)))
    best_point, best_score = points[0].copy(), np.inf
    best_scores = np.empty(iterations + 1)
    while True:
        scores = np.asarray(objective(points.copy()) if len(points) else (), dtype=float)
        scores = np.where(np.isfinite(scores), scores, np.inf)
        if scores.min(initial=np.inf) < best_score:
            best_point, best_score = points[scores.argmin()].copy(), scores.min()
        algorithm.tell_phase(points, scores)
        if algorithm.phase == 0:
            best_scores[algorithm.completed_iterations] = best_score
            if algorithm.completed_iterations == iterations:
                return best_point, best_scores
        points = algorithm.ask_phase()
