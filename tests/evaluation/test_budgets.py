"""Means, quantiles, totals, trends and cost control, on synthetic projects."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysearch
from raysearch.data.time_columns import find_time_features
from raysearch.data.training import training_table
from raysearch.data.writers import write_table
from raysearch.errors import InputError
from raysearch.evaluation.expectation import compute_expected
from raysearch.evaluation.totals import RowErrors, fit_total_distribution

STORED_RUNS = Path(__file__).parents[1] / "runs"
INFLATION = 0.08


def make_projects(row_count, years, seed):
    rng = np.random.default_rng(seed)
    area, year = rng.lognormal(5, 0.5, row_count), rng.integers(*years, row_count)
    cost = 1e4 * area * np.exp(INFLATION * (year - 2010) + rng.normal(0, 0.15, row_count))
    names = [f"Site {index}" for index in range(row_count)]
    return pd.DataFrame({"name": names, "area": area, "year": year, "cost": cost})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    projects, directory = make_projects(120, (2010, 2023), 0), tmp_path_factory.mktemp("budgets")
    options = {"model": "xgboost", "evaluations": 2, "workers": 1, "out": directory / "run"}
    return raysearch.fit(projects, "cost", **options)


def test_expected_is_unbiased_where_the_error_depends_on_size():
    rng = np.random.default_rng(0)
    estimate = rng.lognormal(0, 0.7, 8000)
    actual = estimate * rng.lognormal(0, 0.4 * estimate**0.25)
    expected = compute_expected(estimate[4000:], actual[:4000], estimate[:4000])
    for mask in (estimate[4000:] < 1, estimate[4000:] >= 1):
        assert expected[mask].sum() == pytest.approx(actual[4000:][mask].sum(), rel=0.03)


@given(st.lists(st.tuples(st.integers(-5, 1000), st.integers(-5, 1000)), min_size=1))
def test_expected_adds_up_to_the_held_out_total(pairs):
    actual, estimate = np.array(pairs, float).T
    estimate = np.minimum(estimate, actual.max())
    expected = compute_expected(estimate, actual, estimate)
    assert expected.sum() == pytest.approx(actual.sum(), abs=1e-6)


def test_expected_resists_a_runaway_held_out_estimate():
    actual = np.linspace(100, 1000, 40)
    held_out = np.r_[actual[:-1], 1e6]
    assert compute_expected(actual, actual, held_out).sum() == pytest.approx(actual.sum(), rel=0.02)


@pytest.mark.parametrize("group_std", [0, 0.15])
def test_total_interval_allows_for_shared_errors(group_std):
    rng, is_covered = np.random.default_rng(0), []
    groups = np.arange(160) // 8
    for _ in range(200):
        estimate = rng.lognormal(0, 0.5, 160)
        actual = estimate * rng.lognormal(rng.normal(0, group_std, 20)[groups], 0.15)
        expected = compute_expected(estimate, actual[:80], estimate[:80])
        past, new = (
            RowErrors(expected[rows], estimate[rows], [groups[rows]])
            for rows in (slice(80), slice(80, None))
        )
        total = fit_total_distribution(new, past, actual[:80], np.zeros(80))
        lower, upper = map(total.compute_quantile, (0.05, 0.95))
        is_covered.append(lower <= actual[80:].sum() <= upper)
    assert 0.85 <= np.mean(is_covered) <= 0.97


def test_estimates_follow_the_trend_for_two_years(run):
    later = make_projects(400, (2023, 2025), 1)
    result = run.predict(later, quantiles=[0.8])
    assert result["expected"].sum() == pytest.approx(later["cost"].sum(), rel=0.06)
    assert later["cost"].between(result["lower"], result["upper"]).mean() >= 0.85
    assert 0.72 <= (later["cost"] <= result["p80"]).mean() <= 0.92
    assert run.summary["forward"]["trend_percent"] == pytest.approx(100 * INFLATION, abs=1.5)
    np.testing.assert_allclose(run.to_sklearn().predict(later), result["estimate"])


def test_quantiles_are_ordered_and_agree_with_the_interval(run):
    rows = make_projects(30, (2015, 2026), 2)
    rows.loc[:5, "area"] = np.nan
    result = run.predict(rows, quantiles=[0.95, 0.5, 0.8, 0.05])
    assert (np.diff(result[["p5", "p50", "p80", "p95"]]) > 0).all()
    np.testing.assert_allclose(result[["p5", "p95"]], result[["lower", "upper"]])


@pytest.mark.parametrize("quantile", [0, 1, 80, float("nan"), "0.8"])
def test_predict_rejects_an_invalid_quantile(run, quantile):
    with pytest.raises(InputError, match="between 0 and 1"):
        run.predict(make_projects(3, (2015, 2020), 0), quantiles=[quantile])


def test_total_is_a_formatted_last_row_with_named_similar_projects(run, tmp_path):
    result = run.predict(make_projects(6, (2015, 2020), 3), total=True, explain=True)
    rows, total = result[:-1], result.iloc[-1]
    assert total["name"] == "Total"
    assert total["expected"] == pytest.approx(rows["expected"].sum())
    assert rows["lower"].sum() < total["lower"] < total["upper"] < rows["upper"].sum()
    assert rows["similar_projects"].str.startswith("Site ").all()
    write_table(result, tmp_path / "budget.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "budget.xlsx").active
    cells = dict(zip(result.columns, sheet[2], strict=True))
    assert (cells["estimate"].number_format, cells["year"].number_format) == ("#,##0", "0")
    assert cells["drivers"].alignment.wrap_text


def test_total_has_no_interval_with_too_few_held_out_rows(tmp_path):
    projects = make_projects(20, (2010, 2020), 0)
    options = {"model": "lssvm", "evaluations": 1, "test": 3, "out": tmp_path / "run"}
    total = raysearch.fit(projects, "cost", **options).predict(projects, total=True).attrs["total"]
    assert np.isnan(total["upper"])
    assert total["expected"] > 0


def test_headline_class_holds_for_80_percent_of_rows(run):
    rows, summary = run.held_out, run.summary["held_out"]
    errors = 100 * (rows["estimate"] / rows["actual"] - 1).abs()
    assert (errors <= summary["error_p80"] + 1e-9).mean() == pytest.approx(0.8, abs=0.01)
    assert summary["headline_class"] is None or summary["headline_class"] >= summary["error_p80"]


@pytest.mark.parametrize("progress", [[0.3, 0.5, 0, 1], [30, 50, None, 100]])
def test_control_judges_the_forecast_at_completion(run, progress):
    rows = make_projects(4, (2015, 2020), 4)
    rows["spent"] = run.predict(rows)["estimate"] * [0.81, 0.5, 0.1, 0.85]
    rows = rows.assign(complete=progress, done=["no", "no", "no", "yes"])
    result = run.control(rows, "spent", progress="complete", band=10)
    assert list(result["status"]) == ["overrun", "controlled", "in progress", "saving"]
    assert result["forecast"][0] == pytest.approx(2.7 * result["estimate"][0])
    result = run.control(rows, "spent", "done", band=10)
    assert list(result["status"]) == ["in progress"] * 3 + ["saving"]
    with pytest.raises(InputError, match="'complete' holds 130"):
        run.control(rows.assign(complete=130), "spent", progress="complete")


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_stored_run_gets_a_budget_and_keeps_its_estimate(version):
    stored = raysearch.load(STORED_RUNS / version / "finished")
    rows = stored.directory.read_table().frame[:5]
    result = stored.predict(rows, quantiles=[0.8], total=True)
    np.testing.assert_array_equal(result["estimate"][:-1], stored.predict(rows)["estimate"])
    assert result["p80"].between(result["lower"], result["upper"]).all()


def test_id_column_names_rows_and_is_not_a_feature():
    projects = make_projects(20, (2010, 2020), 0).assign(lot=[7, 8, None, 9] * 5)
    table = training_table(projects, target="cost", id_column="lot")
    assert "lot" not in table.features
    assert [table.get_row_name(index) for index in (0, 2)] == ["lot 7", f"row {table.rows[2]}"]


def test_time_features_exclude_durations_and_rank_origins_last():
    projects = make_projects(20, (2010, 2020), 0)
    projects.insert(0, "Year_Built", projects["year"] - np.arange(20) % 7)
    table = training_table(projects.assign(years=np.arange(20) % 9), target="cost")
    assert find_time_features(table.frame, table.schema.features) == ["year", "Year_Built"]
