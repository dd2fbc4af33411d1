"""The order of the classes, and of their rows, in synthetic tables."""

import numpy as np
import pandas as pd
import pytest

import raysearch
from raysearch.data.training import training_table
from raysearch.errors import InputError

FRAME = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200), "day": np.arange(200)})


def test_case_does_not_decide_the_positive_class():
    frame = FRAME.assign(y=np.resize(["Yes", "no"], 200))
    assert training_table(frame, target="y").classes == ["no", "Yes"]


def test_ordered_rows_without_later_positives(tmp_path):
    frame = FRAME.assign(y=(FRAME["day"] < 12) & (FRAME["day"] % 2 == 0))
    options = {"order_by": "day", "model": "logistic", "evaluations": 1, "engine": "local"}
    with pytest.raises(InputError, match="roc_auc is undefined"):
        raysearch.fit(frame, "y", metric="roc_auc", out=tmp_path / "auc", **options)
    run = raysearch.fit(frame, "y", out=tmp_path / "run", **options)
    run.report()
    assert "not clearly better" in run._repr_html_()


def test_sklearn_estimator_sorts_classes_as_numpy_does(tmp_path):
    frame = FRAME[["x"]].assign(
        y=np.select([FRAME["x"] > 0.5, FRAME["x"] < -0.5], ["Up", "down"], "flat")
    )
    run = raysearch.fit(
        frame, "y", model="logistic", evaluations=1, outer_folds=0, out=tmp_path / "r"
    )
    estimator, expected = run.to_sklearn(), run.predict(frame)
    assert estimator.classes_.tolist() == ["Up", "down", "flat"]
    columns = [f"probability_{label}" for label in estimator.classes_]
    assert estimator.predict_proba(frame[["x"]]) == pytest.approx(expected[columns].to_numpy())
    assert estimator.predict(frame[["x"]]).tolist() == expected["prediction"].tolist()
