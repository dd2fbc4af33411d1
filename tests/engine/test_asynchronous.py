"""Asynchronous scheduling, on a virtual clock."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raysearch
from raysearch.data.storage_path import StoragePath
from raysearch.report.progress import ProgressDisplay
from raysearch.storage.journal import read_trial_records
from tests.engine.runs import get_comparable_results, make_objective_settings, make_projects
from tests.engine.simulation import simulate_run

TRUST = "user_code:quadratic_objective"


def make_settings(**overrides):
    defaults = {"searcher": "ga", "deterministic": None}
    return make_objective_settings("quadratic_objective", **defaults | overrides)


def make_lognormal_durations(seed=0):
    rng = np.random.default_rng(seed)
    return lambda _: rng.lognormal()


def compute_busy_fraction(backend, worker_count):
    """Measured until the last trial starts, after which no work is left to give out."""
    intervals = np.array(backend.intervals)
    end_time = intervals[:, 0].max()
    return np.diff(intervals.clip(0, end_time)).sum() / worker_count / end_time


def test_default_search_keeps_all_workers_busy(tmp_path):
    experiment = make_settings(evaluations=300, out=tmp_path)
    run, backend = simulate_run(experiment, 32, make_lognormal_durations())
    assert compute_busy_fraction(backend, 32) > 0.99
    assert list(run.trials["evaluation"]) == list(range(300))
    assert run.summary["deterministic"] is False


@pytest.mark.parametrize(
    ("overrides", "worker_count", "expected"),
    [
        ({}, 6, True),
        ({}, 7, False),
        ({"deterministic": False}, 2, False),
        ({"deterministic": True}, 7, True),
        ({"published": True, "deterministic": False}, 7, True),
    ],
    ids=str,
)
def test_builtin_run_is_ordered_while_windows_cover_workers_twice(
    overrides, worker_count, expected, tmp_path
):
    experiment = {"data": make_projects(), "target": "cost", "model": "lssvm", "outer_folds": 2}
    experiment |= {"evaluations": 20, "in_flight": 4} | overrides
    run, _ = simulate_run(experiment, worker_count, make_lognormal_durations(), out=tmp_path / "a")
    assert run.summary["deterministic"] is expected
    if expected:
        serial = raysearch.run(experiment, workers=1, out=tmp_path / "b")
        assert get_comparable_results(run) == get_comparable_results(serial)


@pytest.mark.parametrize("deterministic", [True, False])
def test_hung_trial_hides_no_finished_trial_at_time_limit(deterministic, tmp_path):
    durations = iter([1, 1, 1, 1, math.inf])
    experiment = make_settings(deterministic=deterministic, evaluations=1000, time=30, out=tmp_path)
    run, _ = simulate_run(experiment, 4, lambda _: next(durations, 1))
    records = list(read_trial_records(StoragePath.from_uri(tmp_path)))
    assert 4 not in set(run.trials["evaluation"])
    assert len(run.trials) == len(records) > (6 if deterministic else 80)
    assert run.summary["best"]["cv_score"] == min(record.score for record in records)


@pytest.mark.parametrize("deterministic", [True, None])
def test_stop_at_keeps_every_finished_trial(deterministic, tmp_path):
    experiment = make_settings(deterministic=deterministic, evaluations=500, stop_at=0.01)
    histories = []
    for seed in range(3):
        directory = tmp_path / str(seed)
        run, _ = simulate_run(experiment, 4, make_lognormal_durations(seed), out=directory)
        assert len(run.trials) == len(list(read_trial_records(run.directory.location))) < 500
        histories.append(get_comparable_results(run))
    assert (histories[0] == histories[1] == histories[2]) is bool(deterministic)


@settings(max_examples=12)
@given(
    searcher=st.sampled_from(["issa", "abc", "grid", "random"]),
    is_discrete=st.booleans(),
    worker_counts=st.tuples(st.integers(2, 24), st.integers(1, 24)),
    seed=st.integers(0, 99),
)
def test_resume_keeps_every_finished_asynchronous_trial(
    tmp_path_factory, searcher, is_discrete, worker_counts, seed
):
    experiment = make_settings(searcher=searcher, evaluations=40, time=3)
    if is_discrete:  # 54 configurations, of which the default grid has 42
        experiment["space"] = experiment["space"] | {"x": [0, 1, 2]}
    directory, get_duration = tmp_path_factory.mktemp("run"), make_lognormal_durations(seed)
    durations = iter([0.1])  # at least one trial finishes
    first, _ = simulate_run(
        experiment,
        worker_counts[0],
        lambda task: next(durations, 0) or get_duration(task),
        out=directory,
    )
    finished = first.trials
    resumed, _ = simulate_run(
        directory, worker_counts[1], get_duration, evaluations=41, trust=TRUST
    )
    assert list(resumed.trials["evaluation"]) == list(range(41))
    assert resumed.trials.iloc[finished["evaluation"]].to_csv(index=False) == finished.to_csv(
        index=False
    )
    assert resumed.summary["best"]["cv_score"] == resumed.trials["score"].min()


def test_progress_names_trial_far_slower_than_its_peers(tmp_path, monkeypatch):
    texts, update_progress = [], ProgressDisplay.update_progress

    def record_text(display, snapshot):
        update_progress(display, snapshot)
        texts.append(display._text)

    monkeypatch.setattr(ProgressDisplay, "update_progress", record_text)
    durations = iter([0.1, 0.1, 0.1, 20])
    experiment = make_settings(evaluations=10, verbose=True, out=tmp_path)
    run, _ = simulate_run(experiment, 2, lambda _: next(durations, 0.1))
    assert "slow trial" not in texts[10]
    assert f"slow trial: objective {json.loads(run.trials['params'][3])} has run 20 s" in texts[-1]
