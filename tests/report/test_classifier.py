"""What a user sees of a classifier, on synthetic tables."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import raysearch
from raysearch.cli.summary import print_summary
from raysearch.data.inspection import inspect_table
from raysearch.errors import InputError
from raysearch.report.class_predictions import ClassPredictions

LABELS = ["<script>", "=1+1", "[red]$x$"]
OPTIONS = {"model": "lssvm", "evaluations": 2, "outer_folds": 3, "engine": "local"}


def generate_table(labels, signal=3.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=150), "noise": rng.choice(list("abc"), 150)})
    latent = signal * frame["x"] + rng.normal(size=150)
    y = np.array(labels)[pd.qcut(latent, len(labels), labels=False)]
    return frame.assign(w=rng.uniform(0.2, 3, 150), y=y)


@pytest.fixture(scope="module")
def binary_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("binary") / "run"
    frame = generate_table([False, True])
    return raysearch.fit(frame, "y", weight="w", metric="f1", out=output_directory, **OPTIONS)


def test_binary_report_has_weighted_figures_and_no_cost_wording(binary_run):
    page = Path(binary_run.report()).read_text()
    for name in ("confusion-matrix", "roc", "precision-recall", "calibration", "effect-01"):
        assert f'id="figure-{name}"' in page
    assert page.index("The task is classification") < page.index("<h1>")
    assert f"threshold of {binary_run.summary['threshold']:.3g}" in page
    assert not re.search(r"(?i)\b(cost|project|estimate|MAPE)", page)
    rows = binary_run.held_out
    expected = metrics.confusion_matrix(rows.actual, rows.prediction, sample_weight=rows.weight)
    exported = pd.read_csv(Path(binary_run.path, "tables/confusion-matrix.csv"), index_col=0)
    np.testing.assert_allclose(exported, expected)
    assert f"{np.trace(expected) / expected.sum():.1%} correct" in binary_run._repr_html_()


def test_multiclass_comparison_escapes_labels_and_signs_differences(tmp_path, capsys):
    options = OPTIONS | {"model": ["lssvm", "logistic"], "searcher": "random", "repeats": 1}
    frame = generate_table(LABELS)
    run = raysearch.compare(frame, "y", metric="roc_auc", out=tmp_path / "run", **options)
    page = Path(run.report()).read_text()
    assert "<script>" not in page + run._repr_html_()
    assert all(html.escape(label) in page for label in LABELS)
    assert pd.read_csv(tmp_path / "run/tables/tests.csv")["roc_auc_difference"][0] > 0
    print_summary(run, False, None)
    assert capsys.readouterr().out.split("Confusion matrix")[1].count("[red]$x$") == 2


def test_headline_claims_no_skill_on_noise(tmp_path):
    run = raysearch.fit(generate_table(["no", "yes"], 0), "y", out=tmp_path / "run", **OPTIONS)
    assert "not clearly better than the baseline" in run._repr_html_()


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_curves_and_class_scores_equal_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    y, weights = np.arange(60) % class_count, rng.uniform(0.1, 5, 60)
    probabilities = rng.dirichlet(np.ones(class_count), 60).round(1)
    rows = pd.DataFrame(probabilities).add_prefix("probability_")
    rows = rows.assign(actual=y, prediction=probabilities.argmax(axis=1), weight=weights)
    predictions = ClassPredictions(rows, list(range(class_count)))
    curve = predictions.compute_curve(1)
    area = np.trapezoid(np.r_[0, curve.recall], np.r_[0, curve.false_positive_rate])
    arguments = {"y_true": y == 1, "y_score": probabilities[:, 1], "sample_weight": weights}
    assert area == pytest.approx(metrics.roc_auc_score(**arguments))
    average_precision = np.diff(curve.recall, prepend=0) @ curve.precision
    assert average_precision == pytest.approx(metrics.average_precision_score(**arguments))
    expected = metrics.f1_score(y, rows.prediction, average=None, sample_weight=weights)
    np.testing.assert_allclose(predictions.compute_class_scores()["f1"], expected)


def test_inspection_counts_classes_and_ranks_features():
    frame = generate_table([2, 1, 3])
    assert inspect_table(frame, "y")["task"] == "regression"
    inspection = inspect_table(frame, "y", task="classification")
    assert inspection["classes"] == [{"label": label, "rows": 50} for label in (1, 2, 3)]
    assert inspection["rankings"][0]["feature"] == "x"
    with pytest.raises(InputError, match="Did you mean 'classification'"):
        inspect_table(frame, "y", task="clasification")
