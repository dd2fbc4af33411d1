"""The features that only suit regression refuse a classifier."""

import numpy as np
import pandas as pd
import pytest

import raysearch
from raysearch.data.readers.examples import find_example
from raysearch.errors import InputError

TABLE = "example:breast_cancer"


def test_regression_methods_refuse_a_classifier(tmp_path):
    options = {"model": "logistic", "evaluations": 1, "outer_folds": 0, "engine": "local"}
    run = raysearch.fit(TABLE, "diagnosis", out=tmp_path / "run", **options)
    for name, call in [
        ("coverage", lambda: run.predict(TABLE, coverage=0.9)),
        ("explain", lambda: run.predict(TABLE, explain=True)),
        ("explain", lambda: run.explain(TABLE)),
        ("quantile", lambda: run.predict(TABLE, quantiles=[0.8])),
        ("total", lambda: run.predict(TABLE, total=True)),
        ("control", lambda: run.control(TABLE, "mean_area")),
    ]:
        with pytest.raises(InputError, match=f"`{name}` is only for regression"):
            call()
    assert "was not measured" in run._repr_html_()


def test_paper_workflow_refuses_a_classifier(tmp_path):
    path, _ = find_example("example:tunnel")
    frame = pd.read_parquet(path)
    frame["cost"] = np.resize(["low", "high"], len(frame))
    with pytest.raises(InputError, match="paper:tunnel is a regression workflow"):
        raysearch.run("paper:tunnel", data=frame, out=tmp_path / "run")
