"""A published run shows the search that gave its held-out error."""

import json

import pandas as pd
import pytest

import raysearch
from raysearch.cli.summary import print_summary
from raysearch.evaluation.formatting import format_params
from raysearch.report import charts, plotting
from raysearch.report.report_data import ReportData
from raysearch.report.search_figures import plot_searches


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    grid = {"name": "grid", "points": 3}
    models = [{"name": "lssvm", "searchers": [{"name": "pso", "population": 12}, grid]}]
    options = {"published": True, "test": 0.4, "stop_at": 20, "out": tmp_path_factory.mktemp("run")}
    return raysearch.fit("example:nuclear", "cost", model=models, workers=1, **options)


def get_search_trials(run, name):
    return run.trials[run.trials["search"] == name]


def test_iteration_figure_shows_the_candidates_of_the_training_split(run, monkeypatch):
    rendered_axes = []
    monkeypatch.setattr(plotting, "render_svg", rendered_axes.append)
    with plotting.use_plot_style(""):
        plot_searches(ReportData(run.directory, ()))
    candidates, best, stop_line = rendered_axes[0].lines
    scores = get_search_trials(run, "lssvm-pso/split")["score"]
    assert sorted(candidates.get_ydata()) == sorted(scores)
    assert best.get_ydata()[-1] == scores.min()
    assert stop_line.get_ydata()[0] == 20


def test_grid_figure_marks_the_best_point_of_the_training_split(run, monkeypatch):
    grids = []
    monkeypatch.setattr(charts, "plot_score_grid", grids.append)
    with plotting.use_plot_style(""):
        plot_searches(ReportData(run.directory, ()))
    ranked = {}
    for split in ("split", "all"):
        texts = get_search_trials(run, f"lssvm-grid/{split}").sort_values("score")["params"]
        params = pd.DataFrame(map(json.loads, texts))[grids[0].columns]
        ranked[split] = params.dropna().drop_duplicates().to_numpy().tolist()
    assert grids[0].to_numpy().tolist() == ranked["split"] != ranked["all"]


def test_summary_separates_saved_from_tested_parameters(run, capsys):
    print_summary(run, False, None)
    text = " ".join(capsys.readouterr().out.split())
    saved, tested = text.split("Saved model:")[1].split("search on the training rows:")
    assert format_params(run.summary["best"]["params"]) in saved
    assert format_params(run.summary["folds"][0]["params"]) in tested
