import json

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter, ValidationError
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from raysearch.data.folds import make_folds
from raysearch.data.preparation import Preparation
from raysearch.data.preparation.rankings import compute_forest_importances, score_vip_thresholds
from raysearch.data.preparation.statistics import compute_correlations
from raysearch.data.steps import STEP_NAMES, Step, get_step_columns
from raysearch.errors import InputError
from raysearch.storage.preparation_records import PREPARATION

X = pd.DataFrame(
    {"x1": [1, 2, 3, 4, 5, 6], "x2": [2, 1, 4, 3, 7, 5], "x3": [5, 3, 6, 2, 4, 1]}, dtype=float
)
Y = np.array([3.0, 4, 8, 8, 13, 12])
SETTINGS = {
    "per_unit": {"by": "Size", "columns": ["incomplete"]},
    "rebase": {"index": "incomplete"},
    "ordinal": {"columns": {"finish": ["Shell", "basic", "fine"]}},
    "importance": {"top": 2, "trees": 10},
    "grey": {"top": 2},
    "vip": {"cut": "cv"},
}
parse_steps = TypeAdapter(list[Step]).validate_python


def fit_preparation(*steps, frame=X, y=Y):
    return Preparation(parse_steps(steps), seed=0).fit(frame, y)


def fit_tables(*steps, **data):
    return fit_preparation(*steps, **data).findings()[-1]["tables"]


def fit_scores(step):
    ranking = fit_tables(step)["ranking"]
    return [row["score"] for row in sorted(ranking, key=lambda row: row["feature"])]


def make_approx(expected):
    return pytest.approx(expected, abs=1e-5)


def make_mixed_table(row_count=40):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"size": rng.uniform(1, 3, row_count), "noise": rng.normal(size=row_count)}
    )
    frame["incomplete"] = np.where(
        rng.random(row_count) < 0.2, np.nan, rng.uniform(1, 2, row_count)
    )
    frame["finish"] = pd.Categorical(rng.choice(["shell", "basic", "fine", None], row_count))
    frame["fixed"], frame["empty"] = 0.1, np.nan
    return frame, (frame["size"] + 5 * (frame["finish"] == "fine")).to_numpy()


def test_outliers_step_matches_reference_fences():
    y = np.array([1.0, 2, 3, 4, 5, 6, 7, 8, 30])
    frame = pd.DataFrame({"x": y})
    preparation = fit_preparation("outliers", "scale", frame=frame, y=y)
    fences = preparation.findings()[0]["tables"]["fences"][0]
    assert [fences[key] for key in ("q1", "q3", "lower", "upper")] == [3, 7, -3, 13]
    assert preparation.kept.tolist() == [True] * 8 + [False]
    scaled = preparation.transform(frame)["x"]
    assert (len(scaled), scaled[:8].mean(), scaled[:8].std()) == make_approx((9, 0, 1))


def test_selectors_and_pca_match_reference_values():
    assert fit_tables("pearson")["correlations"][1]["r"] == make_approx(0.791795)
    assert fit_scores("grey") == make_approx([0.889093, 0.862970, 0.528593])
    assert fit_scores("vip") == make_approx([1.178439, 1.168310, 0.496320])
    pca_tables = fit_tables("pca")
    assert [x["eigenvalue"] for x in pca_tables["eigenvalues"]] == make_approx(
        [2.017641, 0.952366, 0.029993]
    )
    assert pca_tables["adequacy"][0] == make_approx(
        {"kmo": 0.282451, "chi_square": 9.036609, "df": 3, "p_value": 0.028808}
    )
    assert fit_preparation("pca").transform(X).var().tolist() == make_approx([2.017641, 0.952366])
    assert "may not suit" in fit_preparation("pca").findings()[0]["summary"]
    assert fit_tables("pca", frame=X.assign(sum=X.sum(axis=1)))["adequacy"][0]["kmo"] is None


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"step": "pearson"}, ["x1", "x2", "x3"]),
        ({"step": "pearson", "threshold": 0.7}, ["x1", "x3"]),
        ({"step": "pearson", "threshold": 0.7, "keep": ["x2"]}, ["x2", "x3"]),
        ({"step": "pearson", "threshold": 0.7, "drop": ["x1"]}, ["x2", "x3"]),
        ({"step": "grey", "top": 2, "drop": ["X1"], "keep": ["x3"]}, ["x2", "x3"]),
        ({"step": "vip"}, ["x1", "x2"]),
        ({"step": "vip", "cut": 0.47}, ["x1", "x2", "x3"]),
        ({"step": "vip", "cut": 9}, ["x1"]),
    ],
)
def test_selector_applies_threshold_top_keep_and_drop(step, expected):
    assert list(fit_preparation(step).transform(X)) == expected


@pytest.mark.parametrize("name", ["pearson", "importance", "grey", "vip"])
def test_selector_ranks_categorical_columns(name):
    frame, y = make_mixed_table()
    assert fit_tables(name, frame=frame, y=y)["ranking"][0]["feature"] == "finish"


def test_rankings_match_sklearn_and_pandas():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 5))
    y = x @ [3, 2, 1, 0, 0] + rng.normal(size=60)
    forest = RandomForestRegressor(random_state=0).fit(x, y)
    assert compute_forest_importances(x, y, 100, 0) == pytest.approx(
        forest.feature_importances_, abs=0.04
    )
    errors = [
        PLSRegression(2).fit(x[train], y[train]).predict(x[test]) - y[test]
        for train, test in make_folds(np.arange(60), 5, 0)
    ]
    assert score_vip_thresholds(x, y, 2, 0)[0] == make_approx(np.sqrt(np.mean(np.square(errors))))
    preparation = fit_preparation({"step": "vip", "cut": "cv"}, frame=pd.DataFrame(x), y=y)
    assert list(preparation.transform(pd.DataFrame(x))) == [0, 1, 2]
    x[rng.random(x.shape) < 0.2] = np.nan
    assert compute_correlations(x) == make_approx(pd.DataFrame(x).corr().to_numpy())


def test_ratio_steps_divide_columns_and_target():
    preparation = fit_preparation(
        {"step": "per_unit", "by": "x1", "columns": ["x2"]},
        {"step": "rebase", "index": "x3", "base": 2},
        "outliers",
    )
    assert preparation.transform(X)["x2"].tolist() == (X["x2"] / X["x1"]).tolist()
    assert preparation.get_unit_size(X).tolist() == X["x1"].tolist()
    assert preparation.target_factor(X).tolist() == (X["x1"] * X["x3"] / 2).tolist()
    values = [x["value"] for x in preparation.findings()[2]["tables"]["values"]]
    assert values == make_approx(sorted(Y / preparation.target_factor(X)))
    with pytest.raises(InputError, match="'x1': it must be positive, but a row holds 0"):
        preparation.target_factor(X - 1)
    incomplete = X.assign(x1=[np.nan, 2, 3, 4, 5, 6])
    preparation = fit_preparation({"step": "per_unit", "by": "x1"}, frame=incomplete)
    assert (preparation.kept[0], preparation.get_unit_size(incomplete)[0]) == (False, 4)


def test_ordinal_step_encodes_listed_labels_and_rejects_others():
    frame = pd.DataFrame({"f": pd.Categorical(["fine", "shell", None]), "g": [30.0, 10, 20]})
    step = {"step": "ordinal", "columns": {"f": ["Shell", "basic", "fine"], "g": [30, 20, 10]}}
    coded = fit_preparation(step, frame=frame, y=Y[:3]).transform(frame)
    np.testing.assert_array_equal(coded, [[3, 1], [1, 3], [np.nan, 2]])
    with pytest.raises(InputError, match="'shell'"):
        fit_preparation({"step": "ordinal", "columns": {"f": ["fine"]}}, frame=frame, y=Y[:3])


def test_scale_step_does_not_clip_new_values():
    preparation = fit_preparation(
        {"step": "scale", "method": "minmax", "low": -1}, frame=X.assign(x3=7.0)
    )
    assert preparation.transform(X.assign(x1=11.0)).iloc[1].tolist() == [3, -1, 0]


@pytest.mark.parametrize("name", STEP_NAMES)
def test_step_accepts_mixed_table_and_round_trips_through_json(name):
    frame, y = make_mixed_table()
    before = frame.copy()
    step = {"step": name, **SETTINGS.get(name, {})}
    preparation = fit_preparation(step, frame=frame[:30], y=y[:30])
    restored = PREPARATION.decode(
        json.loads(json.dumps(PREPARATION.encode(preparation), allow_nan=False))
    )
    pd.testing.assert_frame_equal(restored.transform(frame), preparation.transform(frame))
    pd.testing.assert_frame_equal(
        restored.transform(frame[35:36]), restored.transform(frame)[35:36]
    )
    pd.testing.assert_frame_equal(frame, before)
    assert restored.target_factor(frame).tolist() == preparation.target_factor(frame).tolist()
    assert restored.findings() == json.loads(json.dumps(preparation.findings(), allow_nan=False))
    for fitted, loaded in zip(preparation.transformers, restored.transformers, strict=True):
        assert vars(loaded) == vars(fitted)  # no fitted attribute is missing from its record
    other = fit_preparation(step, frame=frame[:30], y=y[:30][::-1] ** 2)
    assert (
        PREPARATION.encode(other) != PREPARATION.encode(preparation)
    ) == preparation.is_supervised


def test_transformers_work_in_sklearn_pipeline():
    preparation = fit_preparation("scale", "vip", "pca")
    pipeline = clone(make_pipeline(*preparation.transformers, Ridge())).fit(X, Y)
    prepared = preparation.transform(X)
    assert pipeline.predict(X) == make_approx(Ridge().fit(prepared, Y).predict(prepared))


def test_preparation_without_steps_is_identity():
    preparation = PREPARATION.decode(PREPARATION.encode(fit_preparation()))
    assert preparation.transform(X) is X
    assert preparation.target_factor(X).tolist() == [1] * 6
    assert (preparation.get_unit_size(X), preparation.is_supervised) == (None, False)
    assert fit_preparation().kept.all()


def test_get_step_columns_stops_at_pca():
    steps = [{"step": "per_unit", "by": "a", "columns": ["b", "a"]}, "pca"]
    assert get_step_columns(parse_steps([*steps, {"step": "grey", "keep": ["PC1"]}])) == ["a", "b"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"step": "person"}, "Did you mean 'pearson'"),
        ({"step": "pearson", "treshold": 1}, "Did you mean 'threshold'"),
        ({"step": "pearson", "threshold": 8}, "less than or equal to 1"),
        ({"step": "scale", "method": "minmax", "low": 2}, "low must be below high"),
        ({"step": "grey", "keep": ["a"], "drop": ["a"]}, "both keep and drop"),
    ],
)
def test_step_rejects_invalid_settings(step, message):
    with pytest.raises(ValidationError, match=message):
        parse_steps([step])
