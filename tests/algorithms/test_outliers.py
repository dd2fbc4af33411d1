"""A very bad score does no more harm than a failure."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.outliers import find_worst_inlier
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Real, Space

CUBE = Space(dict.fromkeys("abcdef", Real(0, 1)))
OPTIMUM = np.array([0.3, 0.6, 0.4, 0.7, 0.65, 0.2])


def run_search(name, get_penalty, evaluation_count, *, seed=0, offset=0.0, guided=True):
    """The scores on a sphere of which 87.5% is infeasible, with infinity for those points."""
    search, scores = Search(CUBE, name, seed=seed, guided=guided), []
    for _ in range(evaluation_count):
        candidate = search.ask()
        displacement = candidate.point - OPTIMUM
        violation = abs(displacement[:3]).max() - 0.25
        scores.append(math.inf if violation > 0 else (displacement**2).sum())
        score = get_penalty(violation) if violation > 0 else scores[-1]
        search.tell(candidate.index, score + offset)
    return scores


@pytest.mark.parametrize("name", SWARMS)
@pytest.mark.parametrize("guided", [True, False])
def test_search_treats_a_constant_penalty_exactly_as_a_failure(name, guided):
    options = {"offset": -5.0, "guided": guided}
    expected = run_search(name, lambda _: math.inf, 30, **options)
    assert math.inf in expected
    for penalty in (1e3, 1e300):
        assert run_search(name, lambda _, size=penalty: size, 30, **options) == expected


@pytest.mark.parametrize(
    "get_penalty",
    [
        lambda violation: 1e3 * (1 + violation),
        lambda violation: 1 + 1e9 * violation**2,
        lambda violation: math.exp(40 * violation),
        lambda violation: 10 ** (3 + 1e6 * violation % 297),
    ],
    ids=["linear", "quadratic", "exponential", "erratic"],
)
def test_search_converges_despite_graded_penalties_and_divergence(get_penalty):
    best_scores = [min(run_search("ga", get_penalty, 60, seed=seed)) for seed in range(5)]
    assert np.median(best_scores) < 0.002  # random search reaches about 0.1


@settings(max_examples=40, derandomize=True)
@given(
    st.lists(st.floats(1e6, 1.7e308), min_size=1, max_size=40),
    st.floats(-1e3, 1e3),
)
def test_find_worst_inlier_ignores_the_size_and_count_of_outliers(outliers, offset):
    scores = np.array([*(offset + np.arange(5.0)), *outliers, math.inf])
    assert find_worst_inlier(scores, np.eye(len(scores))) == offset + 4


def test_find_worst_inlier_keeps_distant_points_after_convergence():
    points = np.array([0, *np.geomspace(1e-4, 1e-3, 20), 0.5, 0.9])[:, None]
    assert find_worst_inlier(points[:, 0] ** 2, points) == 0.9**2
