"""The public ask/tell loop and its warm starts, on synthetic objectives."""

import math

import numpy as np
import pytest

from raysearch.algorithms import ALGORITHMS
from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Integer, Real
from raysearch.errors import InputError

SPACE = dict.fromkeys("abc", Real(0, 1))


def compute_loss(params):
    return sum((value - 0.85) ** 2 for value in params.values())


def run_search(search, count):
    candidates = []
    while len(candidates) < count and (candidate := search.ask()):
        candidates.append(candidate)
        search.tell(candidate, compute_loss(candidate.params))
    return candidates


def add_random_results(search, count, names="abc"):
    for row in np.random.default_rng(0).random((count, len(names))).tolist():
        params = dict(zip(names, row, strict=True))
        search.add_result(params, compute_loss(params))
    return search


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("searcher", ALGORITHMS)
def test_known_points_are_never_asked(searcher, published):
    space = dict.fromkeys("ab", Integer(0, 3))
    search = Search(space, searcher, seed=0, published=published, first=[{"a": 0, "b": 0}])
    known = [{"a": a, "b": b} for a in range(3) for b in range(4)]
    for params in known:
        search.add_result(params, compute_loss(params))
    candidates = run_search(search, 2000)
    assert [candidate.index for candidate in candidates] == list(range(len(candidates)))
    assert {tuple(item.params.values()) for item in candidates} == {(3, b) for b in range(4)}
    assert search.exhausted
    assert search.best_params == {"a": 1, "b": 1}


@pytest.mark.parametrize("options", [{}, {"guided": False}, {"published": True}])
@pytest.mark.parametrize("count", [40, 1000])
def test_prior_results_replace_the_initial_design(options, count):
    warm = add_random_results(Search(SPACE, "pso", seed=0, **options), count)
    cold = Search(SPACE, "pso", seed=0, **options)
    warm_loss, cold_loss = (
        np.median([compute_loss(item.params) for item in run_search(search, 6)])
        for search in (warm, cold)
    )
    assert warm_loss < 0.7 * cold_loss
    assert warm.move_count >= 6


def test_result_outside_the_range_guides_but_is_neither_asked_nor_best():
    search = add_random_results(Search(dict.fromkeys("abc", Real(0, 0.6)), seed=0), 100)
    candidates = run_search(search, 8)
    assert max(value for item in candidates for value in item.params.values()) <= 0.6
    assert candidates[0].params == search.best_params == dict.fromkeys("abc", 0.6)
    assert search.best_score == compute_loss(search.best_params)


@pytest.mark.parametrize("names", ["ab", "abcd"])
def test_results_guide_after_a_parameter_was_added_or_removed(names):
    search = add_random_results(Search(SPACE, seed=0), 300, names)
    with pytest.raises(InputError, match="no best"):
        _ = search.best_params
    candidates = run_search(search, 4)
    assert all(item.params.keys() == SPACE.keys() for item in candidates)
    assert all(min(item.params["a"], item.params["b"]) > 0.6 for item in candidates)
    assert len({item.params["c"] for item in candidates}) == 4


def test_result_can_be_added_while_candidates_are_pending():
    search = Search(SPACE, seed=0)
    pending = search.ask()
    add_random_results(search, 20)
    assert search.ask().index == 1
    search.tell(pending.index, -1.0)
    assert search.best_params == pending.params


def test_mode_applies_to_scores_and_front_excludes_pruned_and_infeasible_results():
    search = Search({"n": Integer(0, 9), "tag": "x"}, mode=["max", "min"], constraint_count=1)
    candidates = [search.ask() for _ in range(5)]
    search.tell(candidates[0], Outcome((-1, 1), (0,)))
    search.tell(candidates[1], Outcome((-2, 2), (0,)))
    search.tell(candidates[2], Outcome((-9, 0), (1,)))
    search.tell(candidates[3], Outcome((-9, 0), (0,)), is_pruned=True)
    search.tell(candidates[4], math.nan)
    expected = [(candidates[1].params, (2, 2)), (candidates[0].params, (1, 1))]
    assert search.get_pareto_front() == expected
    maximizer = Search(SPACE, mode="max", seed=0)
    losses = [compute_loss(item.params) for item in run_search(maximizer, 5)]
    assert maximizer.best_score == max(losses)


def test_should_prune_stops_only_a_losing_curve():
    search, last_steps = Search(SPACE, seed=0, pruner="asha", max_steps=8), []
    for level in (3, 2, 1, 9):
        candidate = search.ask()
        for step in range(1, 9):
            search.report(candidate, step, level + 1 / step)
            if search.should_prune(candidate):
                break
        search.tell(candidate, level + 1 / step, is_pruned=step < 8)
        last_steps.append(step)
    assert last_steps[:3] == [8, 8, 8]
    assert last_steps[3] < 8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda search: search.tell(0, None), "score must be a number"),
        (lambda search: search.tell(0, [1, 2]), "needs 1 objectives"),
        (lambda search: search.report(0, "first", 1), "step must be"),
        (lambda search: search.add_result([1], 1), "must be a dict"),
        (lambda _: Search(SPACE, mode="minimize"), "mode must be"),
        (lambda _: Search([1]), "space must be"),
    ],
)
def test_invalid_calls_are_refused(call, message):
    search = Search(SPACE)
    search.ask()
    with pytest.raises(InputError, match=message):
        call(search)
