"""Start points from earlier results whose configurations do not belong to the current space."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.ranking import rank_outcomes
from raysearch.algorithms.steady_state import sample_latin_hypercube

MAX_START_COUNT = 6
MIN_START_DISTANCE = 0.1  # the best results of a converged search are almost equal


class PriorResult(NamedTuple):
    point: np.ndarray  # the nearest in the current space, with NaN where a value is missing
    outcome: Outcome
    is_exact: bool  # whether the outcome is complete, and is that of exactly this point


def _rank_priors(priors: list[PriorResult]) -> list[PriorResult]:
    """The `priors` that have a finite loss, best first."""
    losses = np.array([prior.outcome.losses for prior in priors])
    violations = np.array([prior.outcome.violations for prior in priors])
    is_finite = np.isfinite(losses)
    if not is_finite.any():
        return []
    order = rank_outcomes(losses[:, is_finite.any(axis=0)], violations)
    return [priors[index] for index in order[is_finite.any(axis=1)[order]]]


def select_known_points(priors: list[PriorResult]) -> list[np.ndarray]:
    """The points of the exact `priors`, best first."""
    return [np.nan_to_num(prior.point, nan=0.5) for prior in _rank_priors(priors) if prior.is_exact]


def select_start_points(priors: list[PriorResult], rng: np.random.Generator) -> np.ndarray:
    """A few well-separated points near the inexact `priors` that beat every exact one.

    An inexact result may be unattainable, so the surrogate gets a new evaluation instead.
    A missing coordinate comes from a Latin hypercube.
    """
    if all(prior.is_exact for prior in priors):
        return np.empty((0, 0))
    best_priors = takewhile(lambda prior: not prior.is_exact, _rank_priors(priors))
    best_points = [prior.point for prior in best_priors]
    points = np.reshape(best_points, (len(best_points), len(priors[0].point)))
    starts = sample_latin_hypercube(MAX_START_COUNT, points.shape[1], rng)
    for count, design_point in enumerate(starts):
        filled = np.where(np.isnan(points), design_point, points)
        is_separated = np.ones(len(points), dtype=bool)
        for start in starts[:count]:
            is_separated &= np.linalg.norm(filled - start, axis=1) >= MIN_START_DISTANCE
        if not is_separated.any():
            return starts[:count]
        starts[count] = filled[is_separated.argmax()]
        points = np.delete(points, is_separated.argmax(), axis=0) if len(points) > 1 else points
    return starts
