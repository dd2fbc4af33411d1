import io

import numpy as np
import pandas as pd
import pytest

import raysearch
from raysearch.cli.summary import print_summary
from raysearch.config.experiment import Experiment
from raysearch.config.resolve import resolve_defaults
from raysearch.data.training import training_table
from raysearch.report.table_formats import render_csv, render_latex, render_markdown
from raysearch.report.tables import build_result_tables, write_tables


def make_nonlinear_table(seed=0, rows=60):
    """Return a table whose cost is quadratic in one feature."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 2))
    return pd.DataFrame(x, columns=["a", "b"]).assign(
        cost=10 + 3 * x[:, 0] ** 2 + x[:, 1] + rng.normal(0, 0.2, rows)
    )


def fit_nonlinear_table(output_directory, **options):
    options = {"model": "lssvm", "evaluations": 8, "engine": "local"} | options
    return raysearch.fit(make_nonlinear_table(), "cost", out=output_directory, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compare")
    return fit_nonlinear_table(
        directory, model=["lssvm", "loglinear"], searcher="pso", compare=True, repeats=3
    )


def test_compare_shares_splits_and_budget_between_entries(run):
    comparison = run.summary["comparison"]
    names = {"lssvm-pso", "lssvm-random", "loglinear-pso", "loglinear-random"}
    assert {entry["entry"] for entry in comparison["entries"]} == names
    assert set(run.trials.groupby("search").size()) == {8}
    assert not any(note.startswith("Fewer than") for note in comparison["notes"])
    test_rows = run.held_out.groupby(["repeat", "fold", "entry"], observed=True)["row"].agg(tuple)
    assert (test_rows.groupby(["repeat", "fold"]).nunique() == 1).all()


def test_compare_statistics_match_stored_rows(run):
    for entry in run.summary["comparison"]["entries"]:
        rows = run.held_out[run.held_out["entry"] == entry["entry"]]
        errors = (100 * (rows["estimate"] / rows["actual"] - 1).abs()).groupby(rows["repeat"])
        assert entry["by_repeat"] == pytest.approx(list(errors.mean()))
        assert entry["median"] == pytest.approx(errors.mean().median())
        trials = run.trials[run.trials["search"].str.startswith(f"{entry['entry']}/repeat")]
        best_scores = trials[trials["status"] == "ok"].groupby("search")["score"].min()
        assert entry["convergence"]["median"][-1] == pytest.approx(best_scores.median())
        assert (np.diff(entry["convergence"]["q3"]) <= 0).all()
        assert entry["seconds"] == pytest.approx(trials.groupby("search")["seconds"].sum().median())


def test_compare_separates_real_differences_from_noise(run, capsys):
    comparison = run.summary["comparison"]
    assert len(comparison["tests"]) == 6
    for test in comparison["tests"]:
        assert test["differs"] == (test["entry"].split("-")[0] != test["other"].split("-")[0])
    print_summary(run, as_json=False, report=None)
    output = " ".join(capsys.readouterr().out.split())
    assert "over 3 repeats" in output
    assert "by more than noise. Its lead over lssvm-" in output
    assert "Within noise of random search: lssvm-pso and loglinear-pso." in output


def test_tensorboard_runs_are_named_by_entry_then_split(run):
    files = (run.directory / "tensorboard/lssvm-random/repeat-2/fold-5").list_directory()
    assert [".tfevents." in file.name for file in files] == [True]


def test_compare_skips_tests_for_one_fixed_split(tmp_path):
    run = fit_nonlinear_table(tmp_path, compare=True, repeats=4, test=10, test_rows="last")
    assert set(run.held_out["position"]) == set(range(50, 60))
    assert run.summary["comparison"]["tests"] == []
    assert "cannot test" in run.summary["comparison"]["verdicts"][0]


def test_compare_supports_leave_one_out_with_r2(tmp_path):
    options = {"model": ["lssvm", "loglinear"], "folds": "loo", "outer_folds": "loo"}
    run = raysearch.fit(
        make_nonlinear_table(rows=20),
        "cost",
        metric="r2",
        evaluations=6,
        engine="local",
        out=tmp_path,
        **options,
    )
    assert sorted(run.held_out.loc[run.held_out["chosen"], "position"]) == list(range(20))
    best, worst = run.summary["comparison"]["entries"]
    assert best["model"] == "lssvm"
    assert best["median"] > worst["median"]
    assert (np.diff(best["convergence"]["median"]) >= 0).all()


def test_compare_notes_searches_that_ended_early(tmp_path):
    searchers = [{"name": "grid", "points": 2}, "random"]
    model = {"name": "lssvm", "space": {"log_target": False}}
    run = fit_nonlinear_table(tmp_path / "grid", model=model, searcher=searchers, published=True)
    assert run.summary["comparison"]["notes"] == [
        "Fewer than 8 evaluations, since the grid or the space ran out: lssvm-grid (4)."
    ]
    run = fit_nonlinear_table(tmp_path / "stop", model=["lssvm", "loglinear"], stop_at=8)
    note = run.summary["comparison"]["notes"][0]
    assert "stop_at was reached: lssvm-" in note


def test_fit_has_no_comparison_for_one_entry(tmp_path):
    assert fit_nonlinear_table(tmp_path).summary["comparison"] is None


@pytest.mark.parametrize(
    ("settings", "test", "evaluations"),
    [
        ({}, 0.2, 30),
        ({"models": "svr"}, 0.2, 60),
        ({"outer_folds": 5}, None, 30),
        ({"repeats": 2}, None, 30),
        ({"order_by": "a"}, None, 30),
    ],
)
def test_resolve_defaults_uses_one_split_per_repeat_for_many_repeats(settings, test, evaluations):
    experiment = Experiment(**{"target": "cost", "compare": True, "repeats": 11} | settings)
    resolved = resolve_defaults(experiment, training_table(make_nonlinear_table(), target="cost"))
    assert (resolved.test, resolved.evaluations) == (test, evaluations)


def test_write_tables_exports_three_formats_from_stored_run(run):
    directory = raysearch.load(run.path).directory
    write_tables(directory)
    names = ["best-parameters", "comparison", "convergence", "held-out-parameters"]
    names += ["metrics", "row-errors", "tests"]
    file_names = sorted(file.name for file in (directory / "tables").list_directory())
    assert file_names == [
        f"{name}.{extension}" for name in names for extension in ("csv", "md", "tex")
    ]
    stored = pd.read_csv(f"{run.path}/tables/comparison.csv")
    medians = [entry["median"] for entry in run.summary["comparison"]["entries"]]
    assert list(stored["mape_median"]) == pytest.approx(medians)
    errors = build_result_tables(directory)["row-errors"]
    first = next(
        entry for entry in run.summary["comparison"]["entries"] if entry["entry"] == "lssvm-pso"
    )
    assert errors["error_percent lssvm-pso"].abs().mean() == pytest.approx(first["by_repeat"][0])


def test_result_tables_list_ensemble_members(tmp_path):
    run = fit_nonlinear_table(tmp_path, model=["lssvm", "loglinear"], automatic=True, outer_folds=0)
    tables = build_result_tables(run.directory)
    assert list(tables) == ["best-parameters"]
    assert tables["best-parameters"]["weight"].sum() == pytest.approx(1)


def test_table_formats_escape_user_text():
    table = pd.DataFrame({"=name": ["=1+1", "[a](b)|<i>\n\\input{x} 5%_造价"], "r": [-0.5, np.nan]})
    cells = pd.read_csv(io.BytesIO(render_csv(table, None)))
    assert list(cells) == ["'=name", "r"]
    assert cells.iloc[0].tolist() == ["'=1+1", -0.5]
    markdown = render_markdown(table, None).decode().splitlines()
    assert markdown[3] == r"| \[a\](b)\|\<i\> \\input{x} 5%\_造价 |  |"
    assert render_latex(table, None).decode().splitlines()[5] == (
        r"{[}a{]}(b)\textbar{}\textless{}i\textgreater{} "
        r"\textbackslash{}input\{x\} 5\%\_造价 &  \\"
    )
