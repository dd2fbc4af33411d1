"""The reported error, against scikit-learn's arithmetic and against leaks."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression

import raysearch
from tests.engine.runs import QUICK_SETTINGS, make_projects, user_code


def test_held_out_metrics_pool_outer_fold_predictions(tmp_path):
    table = make_projects().drop(columns="frame")
    table["cost"] += 5000  # so that no straight line goes below zero
    space = {"shrink": [0.2, 0.6, 1.0]}
    model = {"estimator": user_code.get_import_path("ShrunkRegressor"), "space": space}
    run = raysearch.fit(table, "cost", model=model, metric="rmse", out=tmp_path / "run")
    x, y = table[["area", "floors"]].to_numpy(), table["cost"].to_numpy()
    assert sorted(run.held_out["position"]) == list(range(40))
    estimate, baseline = np.zeros(40), np.zeros(40)
    for fold, (_, rows) in zip(run.summary["folds"], run.held_out.groupby("fold"), strict=True):
        test = np.isin(np.arange(40), rows["position"])
        baseline[test] = mean = y[~test].mean()
        linear_prediction = LinearRegression().fit(x[~test], y[~test]).predict(x[test])
        estimate[test] = mean + fold["params"]["shrink"] * (linear_prediction - mean)
    for name, values in [("held_out", estimate), ("baseline", baseline)]:
        expected = {
            "mape": 100 * metrics.mean_absolute_percentage_error(y, values),
            "maer": 100 * np.max(np.abs(values / y - 1)),
            "mae": metrics.mean_absolute_error(y, values),
            "mse": metrics.mean_squared_error(y, values),
            "rmse": metrics.root_mean_squared_error(y, values),
            "r2": metrics.r2_score(y, values),
            "adjusted_r2": 1 - (1 - metrics.r2_score(y, values)) * 39 / 37,
        }
        assert {key: run.summary[name][key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "settings",
    [
        QUICK_SETTINGS | {"searcher": ["ga", "pso"]},
        QUICK_SETTINGS | {"model": ["lssvm", "loglinear", "lssvm-ard"], "automatic": True},
        QUICK_SETTINGS | {"preparation": ["outliers", {"step": "grey", "top": 2}]},
    ],
    ids=["several searches", "automatic", "steps that read the target"],
)
def test_outer_fold_targets_do_not_leak_into_selection(settings, tmp_path):
    table = make_projects()
    first = raysearch.fit(table, "cost", out=tmp_path / "first", **settings)
    held_indices = first.held_out.query("fold == 1 and chosen")["position"].to_numpy()
    table.loc[held_indices, "cost"] = np.random.default_rng(0).uniform(1, 1e5, len(held_indices))
    second = raysearch.fit(table, "cost", out=tmp_path / "second", **settings)
    assert second.summary["folds"][0] == first.summary["folds"][0]
    assert second.summary["folds"][1] != first.summary["folds"][1]
    estimates = [run.held_out.query("fold == 1")["estimate"].tolist() for run in (first, second)]
    assert estimates[0] == estimates[1]


def test_outer_folds_do_not_split_groups(tmp_path):
    table = make_projects().assign(client=[f"firm {n % 8}" for n in range(40)])
    run = raysearch.fit(table, "cost", group="client", out=tmp_path / "run", **QUICK_SETTINGS)
    assert set(run.held_out.groupby(run.held_out["position"] % 8)["fold"].nunique()) == {1}
    assert run.predict(make_projects(3))["estimate"].notna().all()


def test_ordered_folds_do_not_train_on_later_rows(tmp_path):
    days = np.random.default_rng(0).permutation(40) * 30
    table = make_projects().assign(start=pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D"))
    first = raysearch.fit(table, "cost", order_by="start", out=tmp_path / "first", **QUICK_SETTINGS)
    earliest = first.held_out.query("fold == 1")
    table.loc[days >= days[earliest["position"]].min(), "cost"] *= 3
    second = raysearch.fit(
        table, "cost", order_by="start", out=tmp_path / "second", **QUICK_SETTINGS
    )
    assert second.held_out.query("fold == 1")["estimate"].tolist() == earliest["estimate"].tolist()
    assert second.predict(table.head(3))["estimate"].notna().all()
