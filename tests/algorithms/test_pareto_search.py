"""Searches with several objectives and constraints, on synthetic functions."""

import math
import pickle
from collections import deque

import numpy as np
import pytest

from raysearch.algorithms.goals import Outcome, is_feasible
from raysearch.algorithms.hypervolume import compute_hypervolume
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Integer, Real, Space

SEARCHERS = ["ssa", "issa", "pso", "abc", "ga"]
MODES = {"guided": {}, "unguided": {"guided": False}, "published": {"published": True}}
SPACE = Space({f"x{axis}": Real(0, 1) for axis in range(4)})


def evaluate_distances(x, objective_count=2):
    """Each objective is the distance from its own centre."""
    centres = 0.15 + 0.3 * np.eye(4)[:objective_count]
    return Outcome(tuple(np.linalg.norm(x - centres, axis=1)))


def evaluate_constrained(x):
    """The feasible region is 0.4% of the space, and its best loss is 2.86."""
    return Outcome((x.sum(),), (np.linalg.norm(x - 0.8) - 0.17,))


def create_search(evaluate, searcher="issa", space=SPACE, **options):
    losses, violations = evaluate(np.zeros(len(space.dimensions)))
    counts = {"objective_count": len(losses), "constraint_count": len(violations)}
    return Search(space, searcher, seed=0, **counts, **options)


def run_trials(search, evaluate, trial_count, width=1):
    pending, outcomes = deque(), []
    while len(outcomes) < trial_count:
        while len(pending) < min(width, trial_count - len(outcomes)) and (asked := search.ask()):
            pending.append(asked)
        candidate = pending.popleft()
        outcomes.append(evaluate(candidate.point))
        search.tell(candidate.index, outcomes[-1])
    return outcomes


def run_search(evaluate, trial_count, searcher="issa", width=1, **options):
    return run_trials(create_search(evaluate, searcher, **options), evaluate, trial_count, width)


def compute_volume(outcomes):
    losses = np.array([outcome.losses for outcome in outcomes if is_feasible(outcome)])
    return compute_hypervolume(losses, np.full(losses.shape[1], 0.6))


def find_best_loss(outcomes):
    return min((item.losses[0] for item in outcomes if is_feasible(item)), default=math.inf)


@pytest.mark.parametrize("searcher", SEARCHERS)
@pytest.mark.parametrize(("mode", "count"), [("guided", 25), ("unguided", 200), ("published", 500)])
def test_two_objectives_beat_random_search(searcher, mode, count):
    outcomes = run_search(evaluate_distances, count, searcher, **MODES[mode])
    baseline = run_search(evaluate_distances, max(count, 200), "random")
    assert compute_volume(outcomes) > compute_volume(baseline)


@pytest.mark.parametrize("searcher", SEARCHERS)
@pytest.mark.parametrize(("mode", "count"), [("guided", 30), ("unguided", 300), ("published", 700)])
def test_a_small_feasible_region_is_found(searcher, mode, count):
    assert find_best_loss(run_search(evaluate_constrained, count, searcher, **MODES[mode])) < 3.15


@pytest.mark.parametrize(
    ("objective_count", "width", "count"), [(3, 1, 35), (4, 1, 35), (2, 32, 96)]
)
def test_many_objectives_and_wide_searches_beat_random_search(objective_count, width, count):
    def evaluate(x):
        return evaluate_distances(x, objective_count)

    outcomes = run_search(evaluate, count, width=width)
    assert compute_volume(outcomes) > compute_volume(run_search(evaluate, 4 * count, "random"))


@pytest.mark.parametrize("mode", MODES)
def test_the_history_does_not_depend_on_units(mode):
    def run_scaled(scales):
        points = []

        def evaluate(x):
            points.append(x)
            values = np.array([*evaluate_distances(x).losses, 0.6 - x[0], x[1] - 0.3]) * scales
            return Outcome(tuple(values[:2]), tuple(values[2:]))

        run_search(evaluate, 20 if mode == "guided" else 80, **MODES[mode])
        return points

    np.testing.assert_array_equal(run_scaled(1), run_scaled(2.0 ** np.array([40, -30, -20, 25])))


@pytest.mark.parametrize(
    "penalty",
    [
        Outcome((math.nan, 0.0), (-1.0,)),
        Outcome((0.0, 0.0), (math.nan,)),
        Outcome((0.0, 0.0), (1.0,)),
        Outcome((1e308, 1e308), (1e308,)),
    ],
)
def test_failing_and_infeasible_regions_are_avoided(penalty):
    def evaluate(x):
        return penalty if x[3] < 0.35 else Outcome(evaluate_distances(x).losses, (0.0,))

    outcomes = run_search(evaluate, 36)
    assert sum(outcome is not penalty for outcome in outcomes[16:]) >= 8


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("violation", [math.nan, math.inf, -math.inf, 1.0])
def test_a_discrete_space_is_exhausted_whatever_the_violations(mode, violation):
    def evaluate(x):
        return Outcome((x[0], 1.0), (violation, x[1] - 0.5))

    space = Space({"a": Integer(1, 4), "b": Integer(1, 4)})
    search = create_search(evaluate, space=space, **MODES[mode])
    while candidate := search.ask():
        search.tell(candidate.index, evaluate(candidate.point))
    assert search.exhausted


def test_added_results_guide_the_first_candidates():
    search = create_search(evaluate_constrained)
    for point in np.random.default_rng(0).uniform(0.4, 1, (40, 4)):
        search.add_result(SPACE.decode(point), evaluate_constrained(point))
    assert find_best_loss(run_trials(search, evaluate_constrained, 5)) < 2.95


def test_a_pickled_search_continues_identically():
    search = create_search(evaluate_distances)
    run_trials(search, evaluate_distances, 10)
    restored = pickle.loads(pickle.dumps(search))
    assert run_trials(restored, evaluate_distances, 3) == run_trials(search, evaluate_distances, 3)


@pytest.mark.parametrize("pruner", ["asha", "surrogate"])
def test_pruning_keeps_the_front_and_saves_steps(pruner):
    def evaluate(x, step=9):
        losses = np.array(evaluate_distances(x).losses) * (1 + 1 / step - 1 / 9)
        return Outcome(tuple(losses), (x[3] - 0.5,))

    search, completed = create_search(evaluate, max_steps=9, pruner=pruner), []
    for _ in range(40):
        candidate, steps, outcomes = search.ask(), [], []
        rule = search.build_stopping_rule(candidate.index)
        for step in range(1, 10):
            steps.append(step)
            outcomes.append(evaluate(candidate.point, step))
            search.report(candidate.index, step, outcomes[-1])
            if step < 9 and rule and rule.should_stop(steps, outcomes):
                break
        else:
            completed.append(outcomes[-1])
        search.tell(candidate.index, outcomes[-1], is_pruned=step < 9)
    assert len(completed) < 40
    assert compute_volume(completed) > compute_volume(run_search(evaluate, 200, "random"))
