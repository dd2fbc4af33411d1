"""Promotion through samples, on synthetic tables."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raysearch
from raysearch import InputError
from raysearch.config.resolve import resolve_defaults
from raysearch.engine.objectives.sample_splitter import (
    HELD_OUT_SPLIT,
    SampleSplitter,
    make_sample_split,
)
from raysearch.engine.promotion import PromotionSchedule, RungResult
from raysearch.engine.request import build_request
from raysearch.engine.worker_context import WorkerContext
from raysearch.models.solvers.booster import check_gpu
from tests.engine.runs import get_comparable_results, make_projects
from tests.engine.simulation import simulate_run

TABLE = make_projects(1200)
TABLE.loc[::9, "area"] = np.nan
# What a long table gets by default, at a size that is quick to test.
SETTINGS = {
    "data": TABLE,
    "target": "cost",
    "models": [{"name": "xgboost", "space": {"n_estimators": 15}}],
    "evaluations": 16,
    "sample_rows": [100, 300],
    "validation_rows": 150,
    "test": 200,
    "shared_search": True,
}


def resolve_settings(table, **options):
    request = build_request({"data": table, "target": "cost"}, options)
    return resolve_defaults(request.experiment, request.table), request.table


def get_duration(task):
    return 1.0 + getattr(task.split, "row_count", 0) / 100


@pytest.fixture(scope="module")
def long_table():
    table = make_projects(12_000)
    return table.assign(site=np.arange(len(table)) // 20, day=np.arange(len(table)) // 10)


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    return raysearch.run(SETTINGS, workers=1, out=tmp_path_factory.mktemp("long") / "run")


def test_winner_is_chosen_among_promotions_to_all_rows(reference_run):
    trials = reference_run.trials.set_index("evaluation")
    assert trials["rows"].value_counts().to_dict() == {100: 11, 300: 3, 1000: 2}
    promotions = trials.dropna(subset="promoted_from")
    parent_rows = trials.loc[promotions["promoted_from"], "rows"]
    assert set(zip(parent_rows, promotions["rows"], strict=True)) == {(100, 300), (300, 1000)}
    winner = trials[trials["rows"] == 1000].sort_values("score").iloc[0]
    assert reference_run.best_params == json.loads(winner["params"])
    assert reference_run.summary["held_out"]["rows"] == 200


def test_saved_model_predicts_missing_values_and_labels(reference_run):
    estimates = raysearch.load(reference_run.path).predict(TABLE)["estimate"]
    assert np.isfinite(estimates).all()
    assert (estimates / TABLE["cost"] - 1).abs().median() < 0.15


def test_ordered_run_is_the_same_on_other_workers(reference_run, tmp_path):
    run, _ = simulate_run(SETTINGS, 5, get_duration, deterministic=True, out=tmp_path / "run")
    assert get_comparable_results(run) == get_comparable_results(reference_run)


@pytest.mark.parametrize("allowed_count", [7, 15])
def test_resume_repeats_no_trial(allowed_count, reference_run, tmp_path, monkeypatch):
    run_tasks, trial_tasks = WorkerContext.run_tasks, []

    def run_one_task(self, tasks, *arguments):
        if hasattr(tasks[0], "params") and not tasks[0].is_rescoring:
            trial_tasks.append(tasks[0])
            if len(trial_tasks) == allowed_count + 1:
                raise KeyboardInterrupt
        return run_tasks(self, tasks[:1], *arguments) + [None] * (len(tasks) - 1)

    monkeypatch.setattr(WorkerContext, "run_tasks", run_one_task)
    with pytest.raises(KeyboardInterrupt):
        raysearch.run(SETTINGS, workers=1, out=tmp_path / "run")
    run = raysearch.resume(tmp_path / "run", workers=1)
    assert len(trial_tasks) == SETTINGS["evaluations"] + 1
    assert get_comparable_results(run) == get_comparable_results(reference_run)


def test_asynchronous_run_promotes_and_extends(tmp_path):
    run, _ = simulate_run(SETTINGS, 6, get_duration, out=tmp_path / "run")
    earlier = run.trials
    assert not run.summary["deterministic"]
    assert (earlier["rows"] == 1000).sum() == 2
    run, _ = simulate_run(run.path, 6, get_duration, evaluations=24, trust=())
    pd.testing.assert_frame_equal(run.trials[:16], earlier)
    assert len(run.trials) == 24


def test_run_that_ends_on_a_sample_scales_its_best_candidate_up(tmp_path):
    run = raysearch.run(SETTINGS, workers=1, stop_at=1000, out=tmp_path / "run")
    assert set(run.trials["rows"]) == {100}
    assert run.best_params["max_leaves"] > json.loads(run.trials["params"][0])["max_leaves"]
    assert any("before any trial on all rows" in note for note in run.summary["notes"])


def test_time_limit_shortens_the_last_fit(tmp_path):
    options = {"time": 2, "evaluations": None, "out": tmp_path / "run"}
    run, _ = simulate_run(SETTINGS | {"sample_rows": [100]}, 1, lambda _: 1.5, **options)
    assert run.summary["out_of_time"]
    assert run.best_params["n_estimators"] < 15
    assert run.summary["held_out"]["mape"] < run.summary["baseline"]["mape"]


def test_classifier_with_weights_is_promoted(tmp_path):
    table = TABLE.assign(cost=pd.qcut(TABLE["cost"], 3, labels=list("abc")), weight=TABLE["floors"])
    options = {"data": table, "weight": "weight", "evaluations": 6, "out": tmp_path / "run"}
    summary = raysearch.run(SETTINGS | options, workers=1).summary
    assert summary["held_out"]["log_loss"] < summary["baseline"]["log_loss"] / 2


def test_shared_search_compares_every_model_on_the_held_out_rows(tmp_path):
    options = {"models": [*SETTINGS["models"], "loglinear"], "evaluations": 6}
    run = raysearch.run(SETTINGS | options, workers=1, out=tmp_path / "run")
    assert [bool(row["held_out"]) for row in run.summary["leaderboard"]] == [True, True]
    assert run.trials.groupby("model")["rows"].max().tolist() == [1000, 1000]


def test_blend_validates_no_worse_than_its_best_model(tmp_path):
    noisy = TABLE.assign(cost=TABLE["cost"] * np.random.default_rng(0).lognormal(0, 0.9, 1200))
    options = {"data": noisy, "models": [*SETTINGS["models"], "loglinear"], "automatic": True}
    run = raysearch.run(SETTINGS | options, metric="rmse", workers=1, out=tmp_path / "run")
    assert run.summary["best"]["blend"]["cv_score"] <= run.summary["best"]["cv_score"]


def test_defaults_change_only_on_a_long_table_and_explicit_settings_win(long_table):
    short, _ = resolve_settings(long_table[:5000])
    assert (short.sample_rows, short.validation_rows, short.test) == (None, None, None)
    assert not any("max_leaves" in spec.space for spec in short.models)
    default, _ = resolve_settings(long_table, model="xgboost")
    assert (default.sample_rows, default.test, default.shared_search) == ([3000], 2400, True)
    assert default.models[0].space["max_leaves"]["high"] > 100
    explicit, _ = resolve_settings(long_table, folds=3, outer_folds=2)
    assert explicit.sample_rows
    assert (explicit.validation_rows, explicit.test, explicit.shared_search) == (None, None, False)


@pytest.mark.parametrize("row_count", [3000, 12_000])
@pytest.mark.parametrize("validation_rows", [1000, 8000])
def test_samples_respect_groups_time_and_held_out_rows(long_table, row_count, validation_rows):
    options = {"group": "site", "order_by": "day", "validation_rows": validation_rows}
    splitter = SampleSplitter(*resolve_settings(long_table, model="xgboost", **options))
    split = make_sample_split(HELD_OUT_SPLIT, row_count)
    rows, held_out = splitter.get_split_indices(split)
    folds = [(rows[train], rows[test]) for train, test in splitter.make_inner_folds(split)]
    for train, test in [*folds, (rows, held_out)]:
        assert long_table["day"][train].max() < long_table["day"][test].min()
        assert set(long_table["site"][train]).isdisjoint(long_table["site"][test])


def test_gpus_without_a_gpu_fails_before_the_run(tmp_path):
    try:
        check_gpu()
    except InputError:
        with pytest.raises(InputError, match=r"`gpus` is .* GPU"):
            raysearch.run(SETTINGS, gpus=1, engine="local", out=tmp_path / "run")
        assert not (tmp_path / "run").exists()
    else:
        pytest.skip("this machine has a GPU")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(6, 90), st.integers(2, 3), st.integers(1, 40), st.integers(0, 99))
def test_schedule_spends_the_budget_and_promotes_the_anchor_and_the_best(
    budget, rung_count, worker_count, seed
):
    rng, schedule = (
        np.random.default_rng(seed),
        PromotionSchedule(budget, rung_count, "m", 0, set()),
    )
    running, finished, evaluation = [], [], 0
    while True:
        parent = schedule.select_promotion()
        if len(running) < worker_count and (parent or schedule.needs_candidates):
            if parent:
                schedule.add_promotion(parent, parent.rung + 1)
                trial = (parent.loss, evaluation, parent.rung + 1, parent.is_anchor)
            else:
                schedule.add_candidate()
                trial = (rng.uniform(1, 2), evaluation, 0, evaluation == 0)
            running.append(trial)
            evaluation += 1
        elif running:
            loss, index, rung, is_anchor = running.pop(rng.integers(len(running)))
            finished.append(RungResult(loss, "m", {}, None, index, rung, 0, {}, [], is_anchor))
            schedule.add_completion(rung, finished[-1], is_anchor)
        else:
            break
    top = [result for result in finished if result.rung == rung_count - 1]
    assert len(finished) == budget
    assert any(result.is_anchor for result in top)
    assert min(result.loss for result in top) == min(result.loss for result in finished)
