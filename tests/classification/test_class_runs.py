"""Whole runs of classifiers and of weighted models, on synthetic tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import raysearch
from raysearch.errors import InputError
from tests.classification.synthetic import make_synthetic_classes


@pytest.fixture
def fit_run(tmp_path_factory):
    def fit(frame, target="label", **options):
        defaults = {"model": "lssvm", "evaluations": 4, "outer_folds": 3, "workers": 1}
        return raysearch.fit(
            frame, target, out=tmp_path_factory.mktemp("run"), **defaults | options
        )

    return fit


def test_automatic_mode_stores_weighted_scores_and_predicts_labels(fit_run):
    frame = make_synthetic_classes(60, (30, 4, 100)).assign(w=np.linspace(1, 5, 60))
    options = {"model": None, "evaluations": 7, "outer_folds": 2, "folds": 2}
    run = fit_run(frame, task="classification", weight="w", **options)
    assert (run.summary["classes"], run.summary["failures"]) == ([4, 30, 100], [])
    held_out, names = run.held_out, ["probability_4", "probability_30", "probability_100"]
    expected = metrics.log_loss(
        held_out["actual"], held_out[names], sample_weight=frame["w"][held_out["position"]]
    )
    assert run.summary["held_out"]["log_loss"] == pytest.approx(expected)
    assert expected < run.summary["baseline"]["log_loss"]
    rows = frame.drop(columns=["w", "label"])
    result = raysearch.load(run.path).predict(rows)
    assert list(result.columns[3:]) == ["prediction", *names]
    assert result[names].sum(axis=1).to_numpy() == pytest.approx(1)
    assert result["prediction"].dtype == np.int64
    assert (result["prediction"] == frame["label"]).mean() > 0.65


def test_threshold_decides_predictions_and_ignores_held_out_labels(fit_run):
    frame = make_synthetic_classes(200, range(8))
    frame["label"] = frame["label"] == 0
    options = {"metric": "f1", "test": 50, "test_rows": "last"}
    run = fit_run(frame, **options)
    result, threshold = run.predict(frame), run.summary["threshold"]
    assert threshold < 0.45
    assert result["prediction"].equals(result["probability_True"] > threshold)
    expected = metrics.f1_score(run.held_out["actual"], run.held_out["prediction"])
    assert run.summary["held_out"]["f1"] == pytest.approx(expected)
    frame.loc[150:, "label"] = ~frame["label"][150:]
    columns = ["prediction", "probability_True"]
    pd.testing.assert_frame_equal(
        fit_run(frame, **options).held_out[columns], run.held_out[columns]
    )


def test_shuffled_labels_show_no_skill(fit_run):
    frame = make_synthetic_classes(300)
    frame["label"] = np.random.default_rng(0).permutation(frame["label"])
    summary = fit_run(frame, evaluations=12).summary
    assert 0.99 < summary["held_out"]["log_loss"] / summary["baseline"]["log_loss"] < 1.02
    assert summary["baseline"]["roc_auc"] == 0.5


def test_ordered_comparison_allows_a_class_that_starts_late(fit_run):
    frame = make_synthetic_classes(90, ("a", "b", "c")).sort_values("label", key=lambda s: s == "c")
    frame["day"] = np.arange(90.0)
    options = {"model": ["lssvm", "logistic"], "evaluations": 2, "metric": "roc_auc"}
    summary = fit_run(frame, order_by="day", **options).summary
    assert (summary["comparison"]["tested_as"], summary["failures"]) == ("log_loss", [])


def test_class_confined_to_one_group_is_rejected(fit_run):
    frame = make_synthetic_classes(40)
    frame["site"] = np.where(frame["label"] == "yes", -1, np.arange(40))
    with pytest.raises(InputError, match=r"3 values of 'site'.*'yes' occurs with 1"):
        fit_run(frame, group="site")


def test_boolean_labels_of_a_text_file_equal_their_predictions(fit_run, tmp_path):
    make_synthetic_classes(40, (False, True)).to_csv(file := tmp_path / "table.csv", index=False)
    result = fit_run(file, outer_folds=0).predict(file)
    assert (result["prediction"] == result["label"]).mean() > 0.7


def test_row_without_features_gets_no_prediction(fit_run):
    frame = make_synthetic_classes(40)
    result = fit_run(frame, outer_folds=0).predict(frame.reindex([0, -1]))
    assert result["prediction"].isna().tolist() == [False, True]


def test_regression_weights_act_in_fitting_and_scoring(fit_run):
    x, is_trusted = np.linspace(1, 2, 60), np.arange(60) % 2 == 0
    frame = pd.DataFrame({"x": x, "cost": np.sin(x) + 5 * is_trusted, "w": 1 + 999 * is_trusted})
    run = fit_run(frame, "cost", weight="w", metric="mae", keep=["cost"])
    errors = (run.held_out["actual"] - run.held_out["estimate"]).abs()
    expected = np.average(errors, weights=run.held_out["weight"])
    assert run.summary["held_out"]["mae"] == pytest.approx(expected)
    assert expected < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 11}, "at least 11 rows.*'a' has 10 rows.*--folds 10"),
        ({"metric": "rmse"}, "rmse is not for classification"),
        ({"target": "first", "metric": "f1"}, "f1 is not for regression"),
        ({"model": "adaboost"}, "adaboost does not support"),
        ({"target": "first", "model": "logistic"}, "logistic does not support"),
        ({"model": {"name": "lssvm", "space": {"log_target": True}}}, "log_target"),
        ({"model": {"estimator": "sklearn.linear_model:Ridge"}}, "neither predict_proba"),
        ({"preparation": [{"step": "outliers"}]}, "Set the step's `column`"),
        ({"preparation": [{"step": "per_unit", "by": "first"}]}, "`target` to false"),
        ({"preparation": [{"step": "pearson"}]}, "has 3 classes"),
    ],
)
def test_unsuitable_settings_are_rejected(fit_run, options, message):
    with pytest.raises(InputError, match=message):
        fit_run(make_synthetic_classes(30, ("a", "b", "c")), **options)
