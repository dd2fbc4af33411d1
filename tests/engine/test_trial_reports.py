"""What an objective returns, reports and raises, as a worker records it."""

import asyncio
import math
import threading
from decimal import Decimal
from functools import partial, wraps

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray.tune import report as report_to_tune

from raysearch.algorithms.goals import Goals
from raysearch.backends.report_stream import ReportFileWriter, ReportRelay
from raysearch.engine.executor import FunctionEvaluator, TaskExecutor
from raysearch.engine.task_types import EvaluationTask, Split
from raysearch.engine.trial import Trial
from raysearch.errors import TrialPruned
from raysearch.models.user_code import UserCode
from raysearch.storage.records import TrialStatus
from tests.engine.runs import user_code

GOALS = Goals("loss", "min")
STOP_AT_STEP_2 = user_code.StepRule(2)


def evaluate_function(function, goals=GOALS, rule=None, max_steps=None):
    task = EvaluationTask(Split("all"), "", "objective", {"x": 3}, stopping_rule=rule)
    executor = TaskExecutor(FunctionEvaluator(UserCode("<train>", function), goals, max_steps))
    return executor.run_tasks([task], math.inf)[0]


def report_four_steps(params, trial):
    for step in range(1, 5):
        trial.report(1 / step)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda params: params["x"], 3),
        (lambda params, scale=2: params["x"] * scale, 6),
        (lambda params, handle: handle.report(4), 4),
        (lambda params, trial=None: trial.report(5), 5),
        (lambda params, *, trial: trial.report(6), 6),
        (partial(lambda offset, params, trial: trial.report(offset), 7), 7),
        (wraps(lambda params, data: 0)(lambda params: 8), 8),
        (wraps(report_four_steps)(lambda *arguments, trial=None: trial.report(9)), 9),
        (len, 1),
    ],
)
def test_trial_is_passed_according_to_signature(function, expected):
    assert evaluate_function(function).score == expected


def test_coroutine_function_is_awaited_with_or_without_running_event_loop():
    async def train(params):
        await asyncio.sleep(0)
        return params["x"]

    async def evaluate_in_loop():
        return evaluate_function(train)

    assert evaluate_function(train).score == asyncio.run(evaluate_in_loop()).score == 3


def test_numbers_are_kept_and_other_values_are_dropped():
    def train(params, trial):
        trial.report({"loss": 9, "rate": np.float32(0.5)})
        others = {"name": "3", "weights": np.ones(3), "model": object(), "phase": 1j}
        numbers = {"valid": {"hits": np.int64(2)}, "converged": np.True_, "cost": Decimal(4)}
        return {"loss": np.array([1.0])} | others | numbers

    result = evaluate_function(train)
    assert result.metrics == {"loss": 1, "rate": 0.5, "valid/hits": 2, "converged": 1, "cost": 4}
    assert set(map(type, result.metrics.values())) == {float}


def test_sequence_gives_one_value_per_objective():
    result = evaluate_function(lambda params: (1, 2), Goals(["error", "latency"], "min"))
    assert result.metrics == {"error": 1, "latency": 2}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda params: None, "returned None, not a number, and reported nothing"),
        (lambda params: np.ones(3), "ndarray of shape (3,), not a number"),
        (lambda params: {"loss": "low"}, "str for 'loss', not a number"),
        (lambda params: {"error": 1}, "no number for 'loss', which `metric` names. It gave: error"),
        (lambda params: 1, "no number for 'size', which `constraints` names"),
        (lambda params: {"loss": math.nan, "size": 1}, "not a finite number"),
        (lambda params, trial: trial.report(1, step="last"), "not step='last'"),
        (lambda params, trial: [trial.report(1, s) for s in (2, 1)], "step=1 after step=2"),
        (lambda x, y, z: 1, "must take (params) or (params, trial), not (x, y, z)"),
    ],
)
def test_invalid_result_fails_trial_with_cause(function, message):
    result = evaluate_function(function, Goals("loss", "min", {"size": {"max": 1}}))
    assert result.status is TrialStatus.FAILED
    assert message in result.error


def test_rule_prunes_before_last_step_only():
    pruned = evaluate_function(report_four_steps, rule=STOP_AT_STEP_2)
    assert (pruned.status, pruned.score, len(pruned.reports)) == (TrialStatus.PRUNED, 0.5, 2)
    finished = evaluate_function(report_four_steps, rule=user_code.StepRule(4), max_steps=4)
    assert (finished.status, finished.score) == (TrialStatus.OK, 0.25)


def test_trial_that_catches_trial_pruned_is_still_pruned():
    def train(params, trial):
        try:
            report_four_steps(params, trial)
        except TrialPruned:
            return 0.5

    assert evaluate_function(train, rule=STOP_AT_STEP_2).status is TrialStatus.PRUNED


@pytest.mark.parametrize(
    ("error", "status"), [(TrialPruned, TrialStatus.PRUNED), (KeyError, TrialStatus.FAILED)]
)
def test_reports_are_kept_when_objective_raises(error, status):
    def train(params, trial):
        trial.report(2, step=10)
        raise error

    result = evaluate_function(train)
    assert (result.status, result.reports) == (status, [(10, {"loss": 2})])


def test_tune_report_imported_by_name_acts_as_trial_report():
    def train(config):
        thread = threading.Thread(target=report_to_tune, args=({"loss": 3},))
        thread.start()
        thread.join()
        for loss in (2, 1):
            report_to_tune({"loss": loss}, checkpoint=None)

    result = evaluate_function(train, rule=STOP_AT_STEP_2)
    assert result.status is TrialStatus.PRUNED
    assert result.reports == [(1, {"loss": 3}), (2, {"loss": 2})]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["loss", "size"]), st.booleans())))
def test_relay_reads_same_reports_as_trial_records(calls):
    relay = ReportRelay(None)
    trial, step = Trial(GOALS, channel=ReportFileWriter(relay.fd)), 0
    for index, (increment, name, is_read) in enumerate(calls):
        trial.report({name: index}, step := step + increment)
        if is_read:
            relay.read_reports()
    assert relay.read_reports() == trial.reports
    assert len({step for step, _ in trial.reports}) == len(trial.reports)
    relay.reset_trial()
    assert relay.read_reports() == []
    relay.close()
