import numpy as np
import pandas as pd
import pytest

import raysearch

FEATURES = ["area", "volume", "soil", "noise"]


def make_projects(row_count, seed):
    random = np.random.default_rng(seed)
    area, soil = random.lognormal(5, 0.6, row_count), random.integers(10, size=row_count)
    volume = area * random.lognormal(0, 0.4, row_count)
    cost = area**0.6 * volume**0.4 * np.exp(soil / 10) * random.lognormal(0, 0.1, row_count)
    columns = {"area": area, "volume": volume, "soil": [f"type {code}" for code in soil]}
    return pd.DataFrame(columns | {"noise": random.normal(size=row_count), "cost": cost})


def fit_run(table, output_directory):
    return raysearch.fit(
        table, "cost", model="loglinear", evaluations=4, workers=1, out=output_directory
    )


def measure_coverage(result):
    return result["cost"].between(result["lower"], result["upper"]).mean()


def measure_width(result):
    return np.log(result["upper"] / result["lower"]).median()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fit_run(make_projects(500, 0), tmp_path_factory.mktemp("missing") / "run")


@pytest.mark.parametrize(
    "changes",
    [{}, {"area": np.nan}, {"area": np.nan, "volume": np.nan}, {"soil": None}, {"soil": "new"}],
    ids=str,
)
def test_predict_covers_rows_that_lack_important_features(run, changes):
    assert 0.85 < measure_coverage(run.predict(make_projects(1000, 1).assign(**changes))) < 0.95


def test_predict_barely_widens_rows_that_lack_an_unimportant_feature(run):
    rows = make_projects(100, 1)
    ratio = measure_width(run.predict(rows.assign(noise=np.nan))) / measure_width(run.predict(rows))
    assert 1 - 1e-3 <= ratio < 1.1


def test_predict_gives_a_row_the_same_interval_in_any_batch(run):
    rows = make_projects(12, 1)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    single = pd.concat([run.predict(rows[index : index + 1]) for index in range(len(rows))])
    assert single["upper"].to_numpy() == pytest.approx(run.predict(rows)["upper"], nan_ok=True)


def test_predict_covers_rows_beyond_the_pattern_limit(run, monkeypatch):
    monkeypatch.setattr("raysearch.evaluation.calibration.MAX_PATTERN_COUNT", 5)
    rows = make_projects(1000, 1)
    rows[FEATURES] = rows[FEATURES].mask(np.random.default_rng(0).random((1000, 4)) < 0.3)
    assert 0.85 < measure_coverage(run.predict(rows).dropna(subset="estimate")) < 0.98


def test_predict_separates_complete_rows_from_incomplete_training_rows(tmp_path):
    table, rows = make_projects(600, 0), make_projects(1000, 1)
    table.loc[::3, "soil"] = None
    run = fit_run(table, tmp_path / "run")
    assert 0.85 < measure_coverage(run.predict(rows)) < 0.95
    assert 0.85 < measure_coverage(run.predict(rows.assign(soil=None))) < 0.95


def test_predict_widens_an_unseen_label_but_not_an_empty_cell_that_is_a_category(tmp_path):
    table, rows = (make_projects(500, seed).replace({"soil": {"type 9": None}}) for seed in (0, 1))
    run = fit_run(table, tmp_path / "run")
    result, is_empty = run.predict(rows), rows["soil"].isna()
    assert measure_width(result[is_empty]) < 1.2 * measure_width(result[~is_empty])
    assert measure_coverage(run.predict(rows[~is_empty].assign(soil="new"))) > 0.85


@pytest.mark.parametrize("complete_count", [0, 2])
def test_run_gives_an_empty_row_no_estimate(run, complete_count):
    rows = make_projects(1 + complete_count, 1)
    rows.loc[0, FEATURES] = None
    predicted, controlled = run.predict(rows, explain=True), run.control(rows, "cost")
    for result in (predicted, controlled):
        assert result.loc[0, ["estimate", "lower", "upper"]].isna().all()
        assert result.loc[1:, ["estimate", "lower", "upper"]].notna().all(axis=None)
        assert "every feature is empty" in result.loc[0, "warning"]
    assert predicted.loc[0, ["drivers", "similar_projects"]].tolist() == ["", ""]
    assert controlled.loc[0, ["status", "meaning"]].tolist() == ["", "No estimate."]
    empty, *others = run.explain(rows)
    assert np.isnan(empty.estimate)
    assert "every feature is empty" in str(empty)
    assert [row.estimate for row in others] == pytest.approx(predicted["estimate"][1:].tolist())
