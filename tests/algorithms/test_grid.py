import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.algorithms.grid import compute_grid_levels
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Integer, Real, Space
from raysearch.errors import InputError

POWERS = Space(dict.fromkeys(["C", "g"], Real(2**-8, 2**8, log=True)))


def run_stage(search, objective):
    candidates = list(iter(search.ask, None))
    for candidate in candidates:
        search.tell(candidate.index, objective(**candidate.params))
    return [tuple(candidate.params.values()) for candidate in candidates]


def test_grid_refines_around_the_coarse_best():
    search = Search(POWERS, "grid", seed=0, constants={"points": 17, "refine": 21})
    coarse = run_stage(search, lambda C, g: abs(C - 1) + abs(g - 1))
    assert sorted(coarse) == list(itertools.product(2.0 ** np.arange(-8, 9), repeat=2))
    assert not search.exhausted
    fine = run_stage(search, lambda C, g: 0)
    expected = list(itertools.product(np.arange(-5, 5.5, 0.5), repeat=2))
    np.testing.assert_allclose(np.log2(sorted(fine)), expected, atol=1e-12)
    assert search.exhausted


def test_grid_breaks_ties_by_first_parameter_and_refines_within_bounds():
    search = Search(POWERS, "grid", seed=0, first=[{"C": 3}], constants={"refine": 3})
    run_stage(search, lambda C, g=None: -1 if g is None else (C, g) not in [(2, 256), (4, 1)])
    fine = np.log2(run_stage(search, lambda C, g: 0)).round(9)
    assert (set(fine[:, 0]), set(fine[:, 1])) == ({0.5, 1, 1.5}, {7, 7.5, 8})


def test_grid_accepts_a_point_count_per_parameter():
    space = Space(
        {"x": Real(0, 1), "n": Integer(1, 2), "m": Integer(0, 99), "k": Choice((*"abc",))}
    )
    search = Search(space, "grid", seed=0, constants={"points": {"x": 3, "m": 2, "k": 2}})
    expected = itertools.product([0, 0.5, 1], [1, 2], [0, 99], "abc")
    assert sorted(run_stage(search, lambda **params: 0)) == list(expected)
    with pytest.raises(InputError, match="no parameter 'y'"):
        Search(space, "grid", seed=0, constants={"points": {"y": 3}})


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_compute_grid_levels_visits_every_point_once(lengths):
    lengths.sort(reverse=True)
    visited = [tuple(compute_grid_levels(step, lengths)) for step in range(math.prod(lengths))]
    assert sorted(visited) == list(itertools.product(*map(range, lengths)))


def test_grid_prefix_covers_every_axis_evenly():
    space = Space({f"x{n}": Real(0, 1) for n in range(20)})
    search = Search(space, "grid", seed=0, constants={"points": 5})
    points = np.array([search.ask().point for _ in range(200)])
    assert all(list(np.unique(axis, return_counts=True)[1]) == [40] * 5 for axis in points.T)
    assert abs(np.corrcoef(points.T) - np.eye(20)).max() < 0.4
