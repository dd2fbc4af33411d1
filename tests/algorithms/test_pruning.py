"""The pruners and the learning-curve model, on synthetic curves."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.algorithms.goals import Outcome, find_pareto_front
from raysearch.algorithms.pruners import create_pruner
from raysearch.errors import InputError
from tests.algorithms.synthetic_curves import (
    MAX_STEPS,
    SPACE,
    STEPS,
    compute_crossing_loss,
    compute_parallel_loss,
    create_search,
    run_trial,
    run_trials,
)


def assert_best_trial_completes(trials, compute_loss, max_step_fraction, step_count=MAX_STEPS):
    best = min(trials, key=lambda trial: compute_loss(trial.params, MAX_STEPS))
    assert not best.is_pruned
    assert np.mean([trial.step_count for trial in trials]) < max_step_fraction * step_count


@pytest.mark.parametrize("pruner", ["surrogate", "asha"])
@pytest.mark.parametrize("max_steps", [MAX_STEPS, None])
def test_pruner_saves_steps_and_keeps_best_trial(pruner, max_steps):
    trials = run_trials(
        create_search(pruner=pruner, max_steps=max_steps), compute_parallel_loss, 24
    )
    assert_best_trial_completes(trials, compute_parallel_loss, 0.5)


def test_best_trial_completes_when_curves_cross():
    trials = run_trials(create_search(), compute_crossing_loss, 24)
    assert_best_trial_completes(trials, compute_crossing_loss, 0.5)


def test_first_slow_starter_completes_although_asha_stops_it():
    def compute_fast_loss(params, step):
        return 0.3 + 0.3 * params["y"] + 0.4 * math.exp(-step / 1.5)

    for pruner, expected in [("surrogate", False), ("asha", True)]:
        search = create_search(pruner=pruner)
        run_trials(search, compute_fast_loss, 12)
        assert run_trial(search, lambda _, step: 1.5 - 1.4 * step / MAX_STEPS).is_pruned == expected
        assert run_trial(search, lambda _, step: 1.5 - 0.01 * step).is_pruned


@pytest.mark.parametrize(("pruner", "last_step"), [("surrogate", 1), ("surrogate", 4), ("asha", 1)])
def test_uninformative_first_steps_do_not_stop_best_trial(pruner, last_step):
    def compute_reported_loss(params, step):
        loss = compute_parallel_loss(params, step)
        return loss if step > last_step else 2 + math.sin(1e4 * params["y"] * step)

    trials = run_trials(create_search(pruner=pruner), compute_reported_loss, 24)
    assert_best_trial_completes(trials, compute_parallel_loss, 0.6)


@pytest.mark.parametrize(("scale", "offset"), [(1.0, 0.0), (1e-9, 0.0), (1e6, -1e8)])
def test_noisy_curves_are_pruned_in_any_units(scale, offset):
    rng = np.random.default_rng(0)

    def compute_noisy_loss(params, step):
        return offset + scale * (compute_parallel_loss(params, step) + rng.normal(0, 0.01))

    trials = run_trials(create_search(), compute_noisy_loss, 20)
    assert_best_trial_completes(trials, compute_parallel_loss, 0.55)


@pytest.mark.parametrize(
    "steps",
    [
        range(600),
        [7, 9, 30, 31, 80, 200, 230, 420, 600, 650, 800, 900, 1000],
        np.linspace(0.05, 1, 20).tolist(),
    ],
)
def test_steps_can_be_many_irregular_or_fractional(steps):
    def compute_loss(params, step):
        return compute_parallel_loss(params, MAX_STEPS * step / steps[-1])

    trials = run_trials(create_search(max_steps=None), compute_loss, 14, steps)
    assert_best_trial_completes(trials, compute_parallel_loss, 0.7, len(steps))


def test_diverged_trial_is_stopped_but_one_nan_is_tolerated():
    search = create_search()
    run_trials(search, compute_parallel_loss, 6)
    assert run_trial(search, lambda _, step: math.nan).step_count <= 4
    assert not run_trial(search, lambda _, step: math.nan if step == 4 else 0.01).is_pruned


def test_objective_reported_at_end_protects_pareto_front():
    def compute_outcome(params, step):
        loss = 1 - params["x"] + 2 * params["y"] + math.exp(-step / 3)
        return Outcome((loss, params["x"] if step == MAX_STEPS else math.nan))

    trials = run_trials(create_search(objective_count=2), compute_outcome, 30)
    front = find_pareto_front([compute_outcome(trial.params, MAX_STEPS) for trial in trials])
    assert len(front) >= 3
    assert not any(trials[index].is_pruned for index in front)
    assert sum(trial.is_pruned for trial in trials) >= 10


@pytest.mark.parametrize(("pruner", "first_step"), [("surrogate", MAX_STEPS), ("asha", 1)])
def test_infeasible_trials_do_not_stop_best_feasible_trial(pruner, first_step):
    def compute_outcome(params, step):
        violation = 0.5 - params["y"] if step >= first_step else math.nan
        return Outcome((compute_parallel_loss(params, step),), (violation,))

    trials = run_trials(create_search(pruner=pruner, constraint_count=1), compute_outcome, 24)
    [best] = find_pareto_front([compute_outcome(trial.params, MAX_STEPS) for trial in trials])
    assert not trials[best].is_pruned
    assert sum(trial.is_pruned for trial in trials) >= 5


def test_concurrent_trials_are_pruned_before_any_completes():
    search = create_search()
    running = {candidate.index: candidate.params for candidate in (search.ask() for _ in range(32))}
    best_index = min(running, key=lambda index: compute_parallel_loss(running[index], MAX_STEPS))
    for step in STEPS[:-1]:
        for index, params in list(running.items()):
            outcomes = [Outcome((compute_parallel_loss(params, item),)) for item in STEPS[:step]]
            search.report(index, step, outcomes[-1])
            rule = search.build_stopping_rule(index)
            if rule and rule.should_stop(STEPS[:step], outcomes):
                search.tell(index, outcomes[-1], is_pruned=True)
                del running[index]
    assert best_index in running
    assert len(running) <= 8


def test_estimates_approach_final_losses_and_ignore_first_step():
    pruner, rng = create_pruner("none", SPACE), np.random.default_rng(0)
    final_losses, estimates = [], {}
    for index, step_count in enumerate([MAX_STEPS] * 4 + [1, 4] * 8 + [MAX_STEPS]):
        pruner.add_trial(index, point := rng.random(2))
        params = SPACE.decode(point)
        for step in STEPS[:step_count]:
            outcome = Outcome(
                (5 + rng.random() if step == 1 else compute_parallel_loss(params, step),)
            )
            pruner.add_report(index, step, outcome)
        pruner.finish_trial(index, outcome, is_pruned=step_count < MAX_STEPS)
        final_losses.append(compute_parallel_loss(params, MAX_STEPS))
        estimates |= pruner.revise_estimates()
    assert sorted(estimates) == list(range(4, 20))
    errors = [item.outcome.losses[0] - final_losses[index] for index, item in estimates.items()]
    assert np.abs(errors).mean() < 0.05
    variances = [estimates[index].relative_variance for index in range(4, 20)]
    assert np.mean(variances[::2]) > np.mean(variances[1::2])


def test_search_finds_optimum_where_scheduler_stops_most_trials_at_first_step():
    search, losses = create_search("issa", "none"), []
    for index in range(45):
        candidate = search.ask()
        is_pruned = index % 3 > 0
        for step in STEPS[: 1 if is_pruned else MAX_STEPS]:
            loss = compute_parallel_loss(candidate.params, step)
            search.report(index, step, loss := 5 - loss if step == 1 else loss)
        search.tell(index, loss, is_pruned=is_pruned)
        losses.append(loss)
    assert min(losses) < 0.105


def test_search_leaves_region_where_every_trial_is_stopped_at_first_step():
    search, is_pruned = create_search("issa", "none"), []
    for index in range(60):
        params = search.ask().params
        is_pruned.append(params["y"] < 0.3)
        for step in STEPS[: 1 if is_pruned[-1] else MAX_STEPS]:
            search.report(
                index, step, loss := 5 if step == 1 else compute_parallel_loss(params, step)
            )
        search.tell(index, loss, is_pruned=is_pruned[-1])
    assert 0 < sum(is_pruned[30:]) <= 24


def test_rules_pickle_and_building_them_does_not_change_search():
    searches = create_search("issa"), create_search("issa")
    for index in range(14):
        first, second = (search.ask() for search in searches)
        assert first.params == second.params
        outcomes = [Outcome((compute_parallel_loss(first.params, step),)) for step in STEPS]
        step_count = 4 if index % 2 else MAX_STEPS
        for step, outcome in zip(STEPS[:step_count], outcomes, strict=False):
            rule = searches[0].build_stopping_rule(index)
            for search in searches:
                search.report(index, step, outcome)
        for search in searches:
            search.tell(index, outcome, is_pruned=step_count < MAX_STEPS)
    assert len(pickled := pickle.dumps(rule)) < 4000
    assert pickle.loads(pickled).should_stop(STEPS[:8], [Outcome((9.0,))] * 8)


def test_retained_curves_are_bounded():
    pruner, outcome = create_pruner("none", SPACE), Outcome((1.0,))
    for index in range(400):
        pruner.add_trial(index, np.full(2, 0.5))
        pruner.add_report(index, 1, outcome)
        pruner.finish_trial(index, outcome)
    assert len(pruner.finished) <= 160


values = st.floats() | st.sampled_from([0.0, 1.0])
curves = st.lists(st.tuples(values, values), max_size=9)


@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(st.sampled_from(["surrogate", "asha"]), st.lists(curves, min_size=4, max_size=8))
def test_any_reports_leave_search_usable(pruner, trials):
    search = create_search(pruner=pruner, constraint_count=1, max_steps=9)
    for reports in filter(None, trials):
        outcomes = [Outcome((loss,), (violation,)) for loss, violation in reports]
        trial = run_trial(search, lambda _, step, rows=outcomes: rows[step], range(len(outcomes)))
        assert not trial.is_pruned or trial.step_count > 1
    assert search.ask() is not None


def test_unknown_pruner_is_refused_by_name():
    with pytest.raises(InputError, match="median"):
        create_search(pruner="median")
