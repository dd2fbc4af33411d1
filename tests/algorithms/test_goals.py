"""Goals, dominance, ranking and hypervolume, on synthetic outcomes."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from raysearch.algorithms.goals import Goals, Outcome, find_pareto_front, is_feasible
from raysearch.algorithms.hypervolume import NonDominatedRegion, compute_hypervolume
from raysearch.algorithms.ranking import rank_outcomes
from raysearch.errors import InputError

quick = settings(max_examples=40, derandomize=True, deadline=None)
integer_losses = arrays(
    float, st.tuples(st.integers(1, 12), st.integers(1, 4)), elements=st.integers(0, 4)
)


def is_dominating(a, b):
    return (a <= b).all() and (a < b).any()


def test_metrics_become_losses_and_violations():
    goals = Goals(["accuracy", "time"], ["max", "min"], {"size": {"min": 2, "max": 5}})
    outcomes = [goals.to_outcome({"accuracy": 0.9, "time": 3, "size": s}) for s in (1, 2, 5, 7)]
    assert outcomes[0].losses == (-0.9, 3.0)
    assert [outcome.violations for outcome in outcomes] == [(1,), (0,), (0,), (2,)]
    assert list(map(is_feasible, outcomes)) == [False, True, True, False]


@pytest.mark.parametrize("metrics", [{}, {"size": math.nan}, {"size": None}, {"size": "large"}])
def test_an_unknown_constraint_metric_is_infeasible(metrics):
    outcome = Goals("loss", "min", {"size": {"min": 0, "max": 5}}).to_outcome({"loss": 1} | metrics)
    assert not is_feasible(outcome)
    assert find_pareto_front([outcome]) == []


@pytest.mark.parametrize(
    ("metric", "mode", "constraints", "message"),
    [
        ([], "min", None, "non-empty list"),
        (["a", 1], "min", None, "non-empty string, not 1"),
        (["a", "a"], "min", None, "'a' more than once"),
        ("a", "minimize", None, "not 'minimize'"),
        ("a", None, None, "mode must be"),
        (["a", "b"], ["min"], None, "one entry per metric"),
        ("a", "min", ["b"], "must map metric names"),
        ("a", "min", {"b": 5}, "takes 'min', 'max' or both"),
        ("a", "min", {"b": {"below": 5}}, "takes 'min', 'max' or both"),
        ("a", "min", {"b": {"max": math.nan}}, "finite number"),
        ("a", "min", {"b": {"min": 2, "max": 1}}, "cannot hold"),
    ],
)
def test_invalid_goals_are_rejected(metric, mode, constraints, message):
    with pytest.raises(InputError, match=message):
        Goals(metric, mode, constraints)


@quick
@given(integer_losses)
def test_the_front_matches_the_definition(losses):
    expected = [i for i, a in enumerate(losses) if not any(is_dominating(b, a) for b in losses)]
    assert find_pareto_front([Outcome(tuple(row)) for row in losses]) == expected


@quick
@given(integer_losses)
def test_no_row_ranks_above_one_that_dominates_it(losses):
    order = rank_outcomes(losses, np.empty((len(losses), 0)))
    assert sorted(order) == list(range(len(losses)))
    for position, row in enumerate(order):
        assert not any(is_dominating(later, losses[row]) for later in losses[order[position:]])


def test_ranking_orders_feasible_infeasible_unknown_and_failed_rows():
    losses = np.array([[math.inf], [0.0], [1.0], [2.0], [9.0], [8.0]])
    violations = np.array([[-1.0], [math.nan], [5.0], [1.0], [-3.0], [0.0]])
    assert rank_outcomes(losses, violations).tolist() == [5, 4, 3, 2, 1, 0]


def test_crowded_rows_rank_last_in_their_front():
    first = np.array([0.5, 0.0, 0.51, 1.0, 0.52])
    order = rank_outcomes(np.column_stack([first, 1 - first]), np.empty((5, 0)))
    assert (set(order[:2]), order[-1]) == ({1, 3}, 2)


@quick
@given(integer_losses)
def test_hypervolume_counts_the_dominated_unit_cells(losses):
    corners = np.indices((4,) * losses.shape[1]).reshape(losses.shape[1], -1).T
    expected = (losses[:, None] <= corners).all(axis=2).any(axis=0).sum()
    assert compute_hypervolume(losses, np.full(losses.shape[1], 4.0)) == expected


@pytest.mark.parametrize(
    ("objective_count", "row_count"), [(1, 3), (2, 0), (2, 6), (3, 5), (3, 25)]
)
def test_expected_improvement_matches_simulation(objective_count, row_count):
    rng = np.random.default_rng(0)
    front = rng.dirichlet(np.ones(objective_count), row_count) * 0.9
    reference, mean = np.ones(objective_count), np.full(objective_count, 0.2)
    std = np.full(objective_count, 0.15)
    # The improvement is the non-dominated volume that a sampled outcome dominates.
    corners = rng.uniform(-0.5, 1, (100_000, objective_count))
    is_improved = (rng.normal(mean, std, corners.shape) <= corners).all(axis=1)
    is_improved &= ~(front[:, None] <= corners).all(axis=2).any(axis=0)
    values = [
        NonDominatedRegion(front, reference, rng).compute_expected_improvement(
            mean[None], std[None]
        )
        for _ in range(10)
    ]
    assert np.mean(values) == pytest.approx(is_improved.mean() * 1.5**objective_count, rel=0.05)
