import json

import numpy as np
import pytest

import raysearch
from raysearch.models import AUTOMATIC_MODELS
from tests.models.tables import make_synthetic_costs


def fit(directory, frame, y, **options):
    return raysearch.fit(frame.assign(cost=y), "cost", out=directory, workers=1, **options)


@pytest.fixture(scope="module")
def power_law(tmp_path_factory):
    directory = tmp_path_factory.mktemp("automatic")
    return fit(directory, *make_synthetic_costs(90, messy=True), evaluations=40, outer_folds=3)


def test_automatic_mode_tries_all_models_and_favours_accurate_ones(power_law):
    trials = power_law.trials
    assert (trials.groupby("search").size() == 40).all()
    evaluation_counts = trials["model"].value_counts()
    assert set(evaluation_counts.index) == set(AUTOMATIC_MODELS)
    assert evaluation_counts["loglinear"] > 3 * evaluation_counts["forest"]


def test_automatic_mode_fits_power_law_with_calibrated_intervals(power_law):
    assert power_law.summary["best"]["params"]["log_target"]
    assert power_law.summary["held_out"]["mape"] < 9
    frame, y = make_synthetic_costs(1000, seed=1, messy=True)
    rows = power_law.predict(frame, coverage=0.8)
    assert 0.72 < np.mean((rows["lower"] <= y) & (y <= rows["upper"])) < 0.97


def test_importance_uses_original_column_names(power_law):
    importance = power_law.summary["importance"]
    assert (next(iter(importance)), next(reversed(importance))) == ("length", "depth")


def test_automatic_mode_shows_no_skill_on_shuffled_targets(tmp_path):
    frame, y = make_synthetic_costs(90)
    shuffled = np.random.default_rng(0).permutation(y)
    run = fit(tmp_path, frame, shuffled, evaluations=24, outer_folds=3, metric="rmse")
    assert run.summary["held_out"]["r2"] < 0.05


def test_automatic_mode_uses_absolute_errors_for_signed_targets(tmp_path):
    frame, y = make_synthetic_costs(90)
    signed = np.log(y / y[0])
    run = fit(tmp_path, frame, signed, evaluations=20, outer_folds=2)
    assert (run.summary["metric"], run.summary["held_out"]["mape"]) == ("rmse", None)
    assert run.summary["held_out"]["r2"] > 0.9
    rows = run.predict(frame)
    assert rows["estimate"].min() < 0
    widths = rows["upper"] - rows["lower"]
    assert 0 < widths.max() < 3 * widths.min()


def test_log_target_accepts_zeros_and_gives_no_negative_bound(tmp_path):
    frame, y = make_synthetic_costs(120)
    y = np.where(y < np.quantile(y, 0.02), 0, y)
    run = fit(tmp_path, frame, y, model="loglinear", keep="cost")
    assert run.summary["best"]["params"]["log_target"]
    assert run.predict(frame * 0.01)[["estimate", "lower"]].min(axis=None) == 0


@pytest.mark.parametrize("power_of_target", [True, False])
def test_log_target_is_selected_only_if_it_validates_better(tmp_path, power_of_target):
    frame, y = make_synthetic_costs(80)
    y = y if power_of_target else 1 + 30 * frame["length"] + 20 * frame["width"]
    run = fit(tmp_path, frame, y, model="lssvm", evaluations=120, outer_folds=0)
    assert run.summary["best"]["params"]["log_target"] is power_of_target


def test_racing_prunes_candidates_except_in_published_mode(tmp_path):
    frame, y = make_synthetic_costs(200)
    options = {"model": "svr", "evaluations": 20, "outer_folds": 0}
    raced = fit(tmp_path / "raced", frame, y, **options)
    dropped = raced.trials.query("status == 'dropped'")
    assert len(dropped) > 0
    assert (dropped["score"] > raced.summary["best"]["cv_score"]).all()
    published = fit(tmp_path / "published", frame, y, published=True, **options)
    assert set(published.trials["status"]) == {"ok"}


def test_staged_scoring_selects_smaller_tree_count(tmp_path):
    frame, _ = make_synthetic_costs(40)
    noise = np.random.default_rng(1).normal(size=40)
    model = {"name": "xgboost", "space": {"n_estimators": 100}}
    run = fit(tmp_path, frame, noise, model=model, evaluations=4, outer_folds=0)
    counts = [json.loads(params)["n_estimators"] for params in run.trials["params"]]
    assert counts[0] == 100
    trees = len(run.model.ensemble.members[0].state["roots"])
    assert trees == run.summary["best"]["params"]["n_estimators"] < 100
