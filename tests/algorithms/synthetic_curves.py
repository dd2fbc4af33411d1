"""Synthetic learning curves, and a loop that trains them under a pruner."""

import math
from typing import NamedTuple

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Real, Space

SPACE = Space({"x": Real(0, 1), "y": Real(0, 1)})
MAX_STEPS = 30
STEPS = range(1, MAX_STEPS + 1)


class TrialRecord(NamedTuple):
    params: dict
    step_count: int
    is_pruned: bool


def compute_parallel_loss(params, step):
    """Curves that never cross."""
    return 0.1 + (params["x"] - 0.3) ** 2 + 0.5 * params["y"] + math.exp(-step / 3)


def compute_crossing_loss(params, step):
    """`x` acts as a learning rate: a small one starts slowly and ends with a low loss."""
    floor, rate = 0.05 + 0.4 * params["x"] + 0.3 * params["y"], 0.12 * 10 ** params["x"]
    return floor + (1 - floor) * math.exp(-rate * step)


def create_search(searcher="random", pruner="surrogate", **options):
    options = {"seed": 0, "max_steps": MAX_STEPS, "thorough": False} | options
    return Search(SPACE, searcher, pruner=pruner, **options)


def run_trial(search, compute_result, steps=STEPS):
    candidate, outcomes = search.ask(), []
    rule = search.build_stopping_rule(candidate.index)
    for step in steps:
        result = compute_result(candidate.params, step)
        outcomes.append(result if isinstance(result, Outcome) else Outcome((result,)))
        search.report(candidate.index, step, outcomes[-1])
        if is_pruned := bool(rule and rule.should_stop(steps[: len(outcomes)], outcomes)):
            break
    search.tell(candidate.index, outcomes[-1], is_pruned=is_pruned)
    return TrialRecord(candidate.params, len(outcomes), is_pruned)


def run_trials(search, compute_result, trial_count, steps=STEPS):
    return [run_trial(search, compute_result, steps) for _ in range(trial_count)]
