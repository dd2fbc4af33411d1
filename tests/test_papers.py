import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder
from typer.testing import CliRunner

import raysearch
from raysearch.cli.commands import app
from raysearch.config.papers import PAPERS, get_paper_path
from raysearch.data.examples.generate import GENERATORS, generate_example
from raysearch.data.readers.examples import EXAMPLES, find_example
from raysearch.errors import InputError
from raysearch.report.tables import build_result_tables, write_tables

# Each paper's entries, and the tables that it adds to the common ones.
EXPECTED = {
    "expressway": (
        ["xgboost-issa", "xgboost-ssa", "xgboost-pso", "forest-issa", "svr-issa"],
        ["step2-pearson-correlations", "step2-pearson-pairs", "step3-importance-ranking"],
    ),
    "reservoir": (["lssvm-abc", "lssvm-grid", "lssvm-ga", "lssvm-pso", "bpnet"], []),
    "industrial": (
        [
            f"{branch}-{model}"
            for branch, ga_bp in [("pca", "ga-bp-50"), ("grey", "ga-bp-80")]
            for model in ["bp-grid", ga_bp, "pso-bp", "svr-grid", "svr-ga", "svr-pso"]
        ],
        [
            *("pca-step3-outliers-fences", "pca-step5-pca-adequacy", "pca-step5-pca-eigenvalues"),
            *("grey-step5-grey-ranking", "hidden-sizes", "weight-search-pca-pso-bp", "tests"),
        ],
    ),
    "adaboost-vip": (
        ["adaboost", "lssvm-grid"],
        ["step2-vip-ranking", "step2-vip-curve", "learners-adaboost"],
    ),
    "tunnel": (["default", "svr-pso"], []),
}
QUICK_SETTINGS = {"evaluations": 2, "folds": 2, "repeats": 1, "engine": "local"}


def make_user_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 9, (24, 3)), columns=["km", "挖方", "depth"])
    frame["soil"] = rng.choice(["clay", "rock"], 24)
    return frame.assign(造价=frame["km"] * (20 + frame["挖方"] + rng.normal(0, 1, 24)))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    def run_paper(name):
        options = QUICK_SETTINGS | ({"repeats": 2} if name == "industrial" else {})
        return raysearch.run(f"paper:{name}", out=tmp_path_factory.mktemp(name), **options)

    return {name: run_paper(name) for name in PAPERS}


@pytest.mark.parametrize("name", PAPERS)
def test_paper_runs_its_entries_and_builds_its_tables(runs, name):
    run, (entries, tables) = runs[name], EXPECTED[name]
    assert run.experiment.published
    assert run.summary["failures"] == []
    assert sorted(row["entry"] for row in run.summary["comparison"]["entries"]) == sorted(entries)
    common_tables = {"best-parameters", "comparison", "convergence", "metrics", "row-errors"}
    assert build_result_tables(run.directory).keys() >= {*common_tables, *tables}


@pytest.mark.parametrize("name", PAPERS)
def test_paper_runs_on_table_with_other_columns(tmp_path, name):
    run = raysearch.run(
        f"paper:{name}", data=make_user_table(), target="造价", out=tmp_path, **QUICK_SETTINGS
    )
    assert not run.summary["synthetic"]
    assert run.summary["failures"] == []
    assert len(run.summary["comparison"]["entries"]) == len(EXPECTED[name][0])
    skipped = [note.partition(":")[0] for note in run.summary["notes"] if "Skipped" in note]
    assert skipped == {
        "expressway": ["Skipped the per_unit step"],
        "industrial": ["Skipped the per_unit step", "Skipped the ordinal step"],
        "reservoir": ["Skipped `drop`"],
    }.get(name, [])


def test_column_option_maps_example_columns(tmp_path):
    options = {"data": make_user_table(), "target": "造价", "model": "lssvm", **QUICK_SETTINGS}
    pairs = ["length=KM", "earthwork=挖方"]
    run = raysearch.run("paper:expressway", column=pairs, out=tmp_path / "run", **options)
    step = run.experiment.preparation[0]
    assert (step.by, step.columns) == ("km", ["挖方"])
    assert any("in part" in note and "'permanent_land'" in note for note in run.summary["notes"])
    assert "estimate_per_unit" in run.predict(make_user_table())
    for pair, message in [
        ("lenght=km", "Did you mean 'length'"),
        ("length=kn", "no column 'kn'"),
        ("length", "THEIRS=YOURS"),
    ]:
        with pytest.raises(InputError, match=message):
            raysearch.run("paper:expressway", column=pair, out=tmp_path / "rejected", **options)


def test_paper_rejects_misspelled_user_column(tmp_path):
    options = {"data": make_user_table(), "target": "造价", "out": tmp_path}
    with pytest.raises(InputError, match="Did you mean 'depth'"):
        raysearch.run("paper:reservoir", drop="dept", **options)
    settings = {"data": "roads.csv", "preparation": {"step": "per_unit", "by": "dept"}}
    with pytest.raises(InputError, match="Did you mean 'depth'"):
        raysearch.run(settings, **options)


def test_searcher_option_overrides_model_searchers(tmp_path):
    run = raysearch.run("paper:tunnel", searcher="abc", out=tmp_path, **QUICK_SETTINGS)
    assert {row["entry"] for row in run.summary["leaderboard"]} == {"default", "svr-abc"}


def test_weight_search_improves_over_published_generations(runs):
    tables = build_result_tables(runs["industrial"].directory)
    for entry, generations in [("pca-ga-bp-50", 50), ("grey-ga-bp-80", 80), ("grey-pso-bp", 80)]:
        curve = tables[f"weight-search-{entry}"]["best_scaled_mse"]
        assert len(curve) == generations + 1
        assert curve.is_monotonic_decreasing
        assert curve.iloc[-1] < curve.iloc[0] / 2


def test_tunnel_paper_stops_at_target_and_tests_last_rows(tmp_path):
    run = raysearch.run("paper:tunnel", engine="local", out=tmp_path)
    for split in ("all", "split"):
        scores = run.trials.loc[run.trials["search"] == f"svr-pso/{split}", "score"]
        assert scores.iloc[-30:].min() <= 5
        assert (scores.iloc[:-30] > 5).all()
    assert set(run.held_out["position"]) == {18, 19, 20, 21}
    default = next(row for row in run.summary["leaderboard"] if row["entry"] == "default")
    assert default["params"]["gamma"] == 1 / 9
    write_tables(run.directory)
    assert all("Synthetic" in file.read_text() for file in (tmp_path / "tables").iterdir())


def test_default_budget_covers_both_grid_stages(tmp_path):
    powers = {"low": 2.0**-8, "high": 2.0**8, "log": True}
    model = {"name": "lssvm", "space": {"C": powers, "sigma": powers, "log_target": False}}
    options = {"model": model, "searcher": {"name": "grid", "points": 17, "refine": 21}}
    options |= {"published": True, "outer_folds": 0, "engine": "local"}
    run = raysearch.fit("example:tunnel", "cost", out=tmp_path / "whole", **options)
    exponents = np.log2(pd.DataFrame(map(json.loads, run.trials["params"]))[["C", "sigma"]]).round(
        6
    )
    coarse, fine = exponents[:289], exponents[289:]
    assert sorted(set(coarse["C"])) == list(range(-8, 9))
    assert len(fine.drop_duplicates()) == len(fine) == 441
    assert set(np.diff(np.unique(fine["C"]))) == {0.5}
    assert (fine == coarse.loc[run.trials["score"][:289].idxmin()]).all(axis=1).any()
    assert not any("fine grid" in note for note in run.summary["notes"])
    truncated = raysearch.fit(
        "example:tunnel", "cost", evaluations=300, out=tmp_path / "cut", **options
    )
    assert any("before its fine grid" in note for note in truncated.summary["notes"])


def test_example_tables_match_generators():
    assert GENERATORS.keys() == {name for name, example in EXAMPLES.items() if example.synthetic}
    for name in GENERATORS:
        shipped = pd.read_parquet(find_example(name)[0])
        pd.testing.assert_frame_equal(shipped, generate_example(name), check_dtype=False)


def test_paper_files_are_printable_and_packaged(tmp_path):
    assert (
        CliRunner().invoke(app, ["paper", "tunnel"]).stdout == get_paper_path("tunnel").read_text()
    )
    with pytest.raises(InputError, match="Did you mean 'tunnel'"):
        raysearch.run("paper:tunel")
    builder = WheelBuilder(str(Path(__file__).parent.parent))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert {f"raysearch/experiments/{name}.yaml" for name in PAPERS} <= set(archive.namelist())


def test_held_out_parameters_reproduce_the_reported_error(runs, tmp_path):
    run = runs["tunnel"]
    table = build_result_tables(run.directory)["held-out-parameters"].set_index("entry")
    params = table.loc["svr-pso", ["C", "gamma"]].astype(float).to_dict()
    model = {"name": "svr", "space": params | {"nu": 0.5, "log_target": False}}
    repeated = raysearch.run("paper:tunnel", model=model, out=tmp_path, **QUICK_SETTINGS)
    (row,) = (row for row in run.summary["leaderboard"] if row["entry"] == "svr-pso")
    assert repeated.summary["held_out"]["mape"] == pytest.approx(row["held_out"]["mape"])


def test_adjusted_r2_counts_the_kept_features(runs):
    held_out = runs["expressway"].summary["held_out"]
    assert held_out["rows"] == 13
    assert held_out["adjusted_r2"] == pytest.approx(1 - (1 - held_out["r2"]) * 12 / (13 - 8 - 1))


def test_published_report_has_iterations_pdf_and_readable_headers(tmp_path):
    model = {"name": "lssvm", "searchers": {"name": "pso", "population": 4}}
    options = {"published": True, "evaluations": 12, "test": 0.2, "workers": 1, "out": tmp_path}
    run = raysearch.fit(make_user_table(), "造价", model=model, **options)
    assert run.trials["iteration"].tolist() == 2 * ([0] * 4 + [1] * 4 + [2] * 4)
    run.report()
    assert ">Iteration<" in (tmp_path / "figures/convergence.svg").read_text()
    assert (tmp_path / "figures/convergence.pdf").read_bytes().startswith(b"%PDF")
    header = (tmp_path / "tables/metrics.tex").read_text().splitlines()[2]
    for label in (r"MAPE (\%)", "RMSE (造价 units)", "Adjusted R²"):
        assert label in header
