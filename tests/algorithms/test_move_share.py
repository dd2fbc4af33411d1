"""Each algorithm's update rule chooses at least half of any budget from 20 up."""

import math
from collections import deque
from itertools import combinations

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Integer, Real, Space

OBJECTIVES = {
    "sphere": lambda point: ((point - 0.37) ** 2).sum(),
    "constant": lambda point: 1.0,
    "failing": lambda point: math.nan,
}


def create_search(name, dimension_count, start_count, **options):
    space = Space({f"x{index}": Real(0, 1) for index in range(dimension_count)})
    starts = list(
        map(space.decode, np.random.default_rng(1).random((start_count, dimension_count)))
    )
    return Search(space, name, seed=0, first=starts, **options), starts


def collect_candidates(search, objective, count, in_flight_count):
    candidates, pending = [], deque()
    for _ in range(count):
        if len(pending) == in_flight_count:
            oldest = pending.popleft()
            search.tell(oldest.index, objective(oldest.point))
        candidates.append(search.ask())
        pending.append(candidates[-1])
    return candidates


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(list(SWARMS)),
    guided=st.booleans(),
    dimension_count=st.sampled_from([1, 2, 6, 30]),
    start_count=st.integers(0, 25),
    in_flight_count=st.sampled_from([1, 4, 16, 64]),
    population=st.sampled_from([None, 2, 50]),
    objective=st.sampled_from(list(OBJECTIVES)),
)
@example("pso", False, 4, 3, 16, None, "sphere")
def test_search_takes_half_of_every_budget_from_the_update_rule(
    name, guided, dimension_count, start_count, in_flight_count, population, objective
):
    options = {"guided": guided, "interleave_first": True, "constants": {"population": population}}
    search, _ = create_search(name, dimension_count, start_count, **options)
    moves, generate_moves = set(), SWARMS[name].sample_offspring

    def record_moves(self, population, count):
        points = generate_moves(self, population, count)
        moves.update(point.tobytes() for point in points.clip(0, 1))
        return points

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SWARMS[name], "sample_offspring", record_moves)
        candidates = collect_candidates(search, OBJECTIVES[objective], 36, in_flight_count)
    move_counts = np.cumsum([candidate.point.tobytes() in moves for candidate in candidates])
    assert all(2 * move_counts[budget - 1] >= budget for budget in range(20, 37))
    assert 18 <= search.move_count <= move_counts[-1]  # a move can coincide with a design point


@pytest.mark.parametrize("guided", [True, False])
@pytest.mark.parametrize("in_flight_count", [4, 20])
def test_search_shares_at_most_ten_of_twenty_candidates_between_algorithms(guided, in_flight_count):
    point_sets = []
    for name in SWARMS:
        search, _ = create_search(name, 4, 7, guided=guided)
        candidates = collect_candidates(search, OBJECTIVES["sphere"], 20, in_flight_count)
        point_sets.append({candidate.point.tobytes() for candidate in candidates})
    assert {len(left & right) for left, right in combinations(point_sets, 2)} == {10}


@pytest.mark.parametrize(
    ("interleave_first", "expected_indices"), [(False, [10, 11, 12]), (True, [21, 23, 25])]
)
def test_search_evaluates_every_start(interleave_first, expected_indices):
    search, starts = create_search("pso", 2, 13, interleave_first=interleave_first)
    candidates = collect_candidates(search, OBJECTIVES["sphere"], 30, 4)
    indices = [candidate.index for candidate in candidates if candidate.params in starts]
    assert indices == [*range(10), *expected_indices]


def test_search_evaluates_deferred_starts_after_the_space_is_exhausted():
    starts = [{"n": value} for value in range(20, 32)]
    search = Search(Space({"n": Integer(1, 3)}), "ga", seed=0, first=starts, interleave_first=True)
    candidates = collect_candidates(search, OBJECTIVES["sphere"], 15, 4)
    assert sorted(candidate.params["n"] for candidate in candidates) == [1, 2, 3, *range(20, 32)]
    assert search.exhausted
