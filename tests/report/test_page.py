import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysearch
from raysearch.report import plotting
from raysearch.report.summary import classify_errors
from raysearch.storage.directory import HELD_OUT
from tests.report.projects import AREA, DOLLARS, MARKUP, QUICK_SETTINGS, TARGET, Page, make_projects


def read_svg_texts(page, name):
    root = ElementTree.parse(page.path.parent / "figures" / f"{name}.svg")
    return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]


def test_summary_states_error_class_gain_and_interval(minimal_run, minimal_page):
    error, baseline_error = (
        minimal_run.summary["held_out"]["mape"],
        minimal_run.summary["baseline"]["mape"],
    )
    summary_text = minimal_page.text.partition("How close the estimates come")[0]
    assert f"Estimates of {TARGET} are typically off by {error:.1f}%." in summary_text
    assert (
        f"Accuracy class within ±{minimal_run.summary['held_out']['headline_class']}%"
        in summary_text
    )
    assert f"{int(100 * (1 - error / baseline_error))}% less error" in summary_text
    _, middle, _ = re.findall(r"and ([\d,.]*\d) if its estimate is ([\d,.]*\d)", summary_text)
    upper, estimate = (float(text.replace(",", "")) for text in middle)
    rows = minimal_run.predict(make_projects())
    nearest = rows.iloc[(rows["estimate"] - estimate).abs().argmin()]
    assert upper / estimate == pytest.approx(nearest["upper"] / nearest["estimate"], rel=0.02)


def test_row_table_lists_held_out_rows_with_class(minimal_run, minimal_page):
    for row in minimal_run.held_out.itertuples():
        error = 100 * (row.estimate / row.actual - 1)
        bound = 10 * (int(abs(error) // 10) + 1)
        class_label = f"within ±{bound}%" if bound <= 30 else "beyond ±30%"
        assert f"{error:+.1f}% {class_label}" in minimal_page.text
    actual, estimate = np.full(4, 100.0), np.array([110, 110.1, 70, 131])
    assert classify_errors(actual, estimate).tolist() == [0, 1, 2, 3]


def test_report_includes_step_and_model_figures(full_page):
    assert full_page.figures >= {
        *("predicted-against-actual", "row-errors", "entry-estimates", "entry-errors"),
        *("comparison-spread", "comparison-ranks", "metric-maer", "convergence", "importance"),
        *("tree", "fitness", "grid-pca-lssvm-grid", "step-1-outliers-box"),
        *("step-screened-2-pearson-correlations", "step-screened-3-importance-ranking"),
        *("step-screened-4-vip-cuts", "step-pca-2-grey-ranking", "step-pca-3-pca-scree"),
    }
    # A feature that the final model dropped has no curve, so the numbering may have gaps.
    assert any(name.startswith("effect-") for name in full_page.figures)
    assert any(name.startswith("bands-") for name in full_page.figures)
    titles = ["KMO and Bartlett", "Eigenvalues", "hidden layer", "The learners of", "Paired tests"]
    assert [title for title in titles if title not in full_page.text] == []


def test_report_includes_comparison_conclusion_and_tables(full_run, full_page):
    assert full_run.summary["comparison"]["verdicts"][0] in full_page.text
    file_names = {file.name for file in (full_page.path.parent / "tables").iterdir()}
    assert file_names >= {"comparison.csv", "comparison.md", "comparison.tex"}


def test_report_writes_figures_as_valid_svg(full_page):
    assert {f.stem for f in (full_page.path.parent / "figures").iterdir()} == full_page.figures
    assert all(read_svg_texts(full_page, name) for name in full_page.figures)


def test_report_escapes_user_text_and_has_no_external_links(full_page):
    assert not full_page.tags & {"script", "img", "link", "iframe"}
    assert full_page.links
    assert all(link.startswith("#") for link in full_page.links)
    assert not re.search(r"<b>\$x|<i>岩", full_page.path.read_text(encoding="utf-8"))
    assert all(name in full_page.text for name in (AREA, MARKUP, DOLLARS))
    assert {AREA, MARKUP, DOLLARS} <= set(read_svg_texts(full_page, "importance"))


@pytest.mark.parametrize("model", ["xgboost", "forest"])
def test_tree_figure_uses_original_units(model, tmp_path):
    depth = np.tile([1.0, 2, 3, 4, 40, 50, 60, 70], 5)
    frame = pd.DataFrame(
        {"depth": depth, "cost": np.where(depth > 10, 900, 100) + np.arange(40) % 2}
    )
    space = {"n_estimators": 2, "max_depth": 1, "log_inputs": True, "log_target": False}
    options = QUICK_SETTINGS | {"outer_folds": 0, "evaluations": 1, "out": tmp_path / "run"}
    run = raysearch.fit(frame, "cost", models=[{"name": model, "space": space}], **options)
    page = Page(run.report())
    split_label, *other_labels = read_svg_texts(page, "tree")[::-1]
    assert 4 <= float(re.fullmatch(r"depth [<≤] (.+)\?", split_label)[1]) <= 40
    leaves = sorted(float(text) for text in other_labels if text not in ("yes", "no"))
    if model == "forest":
        assert leaves == pytest.approx([100.5, 900.5], abs=0.5)
    else:
        assert leaves == pytest.approx([-0.3 * 400 * 20 / 21, 0.3 * 400 * 20 / 21], rel=0.01)
    assert "was not measured" in page.text
    assert "row-errors" not in page.figures


def test_report_labels_synthetic_data(tmp_path):
    options = QUICK_SETTINGS | {"evaluations": 6, "out": tmp_path / "run"}
    models = ["lssvm", "loglinear"]
    run = raysearch.fit("example:tunnel", "cost", models=models, automatic=True, **options)
    page = Page(run.report())
    assert "Ensemble weight" in page.text
    assert "Synthetic data: these figures describe no real project." in page.text
    assert page.figures
    assert all("Synthetic data" in read_svg_texts(page, name) for name in page.figures)
    assert "(synthetic data)" in run._repr_html_()
    assert "learned from synthetic data" in run.predict("example:tunnel").attrs["notes"][-1]


def test_report_uses_absolute_errors_for_signed_target(tmp_path):
    frame = make_projects()[[AREA]].assign(
        margin=np.random.default_rng(1).normal(0, 50, 40).round()
    )
    run = raysearch.fit(frame, "margin", model="lssvm", out=tmp_path / "run", **QUICK_SETTINGS)
    page = Page(run.report())
    assert f"typically off by {run.summary['held_out']['mae']:.4g}." in page.text
    assert "Accuracy class" not in page.text
    assert run.summary["held_out"]["rmse"] > run.summary["baseline"]["rmse"]
    assert "no better than always guessing the past mean" in page.text


def test_report_does_not_import_objective(tmp_path):
    settings = {
        "objective": "tests.report.projects:quadratic_objective",
        "space": {"x": {"low": -3.0, "high": 3.0}},
    }
    run = raysearch.run(settings, mode="max", evaluations=9, engine="local", out=tmp_path / "run")
    file = tmp_path / "run" / "experiment.yaml"
    file.write_text(file.read_text().replace("tests.report.projects", "no_such_module"))
    page = Page(raysearch.load(run.path).report())
    assert f"The best score found is {run.trials['score'].max():.4g}." in page.text
    assert page.figures == {"convergence", "param-1", "worker-timeline"}


def test_report_imports_custom_estimator_only_when_trusted(tmp_path):
    path = "sklearn.linear_model:Ridge"
    models = [{"estimator": path, "space": {"alpha": [0.1, 1.0]}}]
    run = raysearch.fit(
        make_projects(), TARGET, models=models, out=tmp_path / "run", **QUICK_SETTINGS
    )
    untrusted_page = Page(raysearch.load(run.path).report())
    assert "importance" in untrusted_page.figures
    assert "effect-01" not in untrusted_page.figures
    assert f"would import {path}" in untrusted_page.text
    assert "effect-01" in Page(raysearch.load(run.path, trust=[path]).report()).figures


def test_report_size_is_bounded_for_a_million_rows(minimal_run, tmp_path):
    run = raysearch.load(shutil.copytree(minimal_run.path, tmp_path / "run"))
    positions = np.arange(1_000_000)
    rows = run.held_out.iloc[positions % len(run.held_out)].assign(
        position=positions, row=positions + 2
    )
    run.directory.write_parquet(HELD_OUT, pa.Table.from_pandas(rows, preserve_index=False))
    page = Page(run.report())
    assert "largest errors, of 1,000,000 rows" in page.text
    assert page.path.stat().st_size < 600_000


def test_report_ignores_and_preserves_rcparams(minimal_run, minimal_page):
    before = minimal_page.path.read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        minimal_run.report()
        assert matplotlib.rcParams["text.usetex"]
    assert minimal_page.path.read_bytes() == before


def test_report_sanitizes_figure_file_names(tmp_path):
    options = QUICK_SETTINGS | {"outer_folds": 0, "out": tmp_path / "deep" / "run"}
    run = raysearch.fit(make_projects(), TARGET, model="lssvm", searcher="grid", **options)
    run.summary["leaderboard"][0]["entry"] = "x/../../../outside"
    run.directory.write_summary(run.summary)
    figures = Page(run.report()).figures
    assert "grid-x/../../../outside" in figures
    assert len(figures) == len(list(tmp_path.glob("deep/run/figures/*.svg")))
    assert [path.name for path in (tmp_path / "deep").iterdir()] == ["run"]


def test_repr_html_escapes_summary(minimal_run):
    html = minimal_run._repr_html_()
    assert f"{minimal_run.summary['held_out']['mape']:.1f}%" in html
    assert "造价 &lt;b&gt;$x$&lt;/b&gt;" in html


@given(st.text(max_size=200), st.integers(40, 300))
def test_truncate_to_width_returns_printable_line_within_width(name, max_width):
    label = plotting.truncate_to_width(name, max_width)
    assert label.isprintable()
    assert plotting.estimate_text_width(label) <= max_width


@pytest.mark.parametrize("limits", [(0, 1), (-3e7, 5e7), (1e6, 1e6 + 3), (2e-9, 7e-9), (0, 2500)])
def test_tick_labels_match_tick_values(limits):
    with plotting.use_plot_style(""):
        axes = plotting.create_axes()
        axes.set_xlim(limits)
        labels = [element.get_text().replace("\u2212", "-") for element in axes.get_xticklabels()]
    values = [float(label.replace("k", "e3").replace("M", "e6")) for label in labels]
    assert values == pytest.approx(axes.get_xticks(), abs=1e-6 * (limits[1] - limits[0]))
