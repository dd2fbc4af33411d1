import json
from pathlib import Path

import numpy as np
import pytest

import raysearch
from tests.data.test_target_outliers import generate_projects
from tests.report.projects import Page

QUICK_OPTIONS = {"model": "loglinear", "evaluations": 2, "outer_folds": 2, "workers": 1}
FIT = [
    "fit",
    "table.csv",
    "--target",
    "cost",
    "--out",
    "run",
    "--model",
    "loglinear",
    "--evaluations",
    "2",
    "--workers",
    "1",
]


def test_fit_rejects_leak_until_column_is_dropped_or_kept(cli):
    frame = generate_projects(24)
    frame.assign(rate=frame.eval("cost / length / lanes").round()).to_csv("table.csv", index=False)
    result = cli(*FIT)
    assert result.status != 0
    for text in ("'length' * 'lanes' * 'rate' reproduces 'cost'", "--drop", "--keep"):
        assert text in " ".join(result.err.split())
    assert not Path("run").exists()

    inspection = cli("inspect", "table.csv", "--target", "cost", "--json")
    assert "reproduces 'cost'" in json.loads(inspection.out)["notes"][0]
    assert (
        raysearch.fit("table.csv", "cost", drop="rate", **QUICK_OPTIONS).summary["warnings"] == []
    )
    raysearch.fit("table.csv", "cost", keep="rate", out="run", **QUICK_OPTIONS)
    assert "reproduces" in raysearch.run("run/experiment.yaml", workers=1).summary["warnings"][0]


def test_fit_prints_leak_warning_first_and_exclusion_with_error(cli):
    frame = generate_projects(24).assign(constant=1)
    frame["bid"] = frame["cost"] * np.random.default_rng(1).lognormal(0, 0.03, 24)
    frame.loc[7, "cost"] *= 1000
    frame.to_csv("table.csv", index=False)
    output = " ".join(cli(*FIT).out.split())
    assert output.startswith("Warning: 'bid' all but reproduces 'cost'")
    assert "exclude row 9," in output.partition("Held-out error")[2]
    before_headline, _, after_headline = Page("run/report.html").text.partition("Estimates of cost")
    assert "'bid' all but reproduces 'cost'" in before_headline
    assert "exclude row 9," in after_headline.partition("Typical error")[0]


def test_fit_excludes_zero_cost_row(tmp_path):
    frame, new_rows = generate_projects(30), generate_projects(5, seed=1)
    expected = raysearch.fit(frame[1:], "cost", out=tmp_path / "clean", **QUICK_OPTIONS)
    frame.loc[0, "cost"] = 0
    run = raysearch.fit(frame, "cost", out=tmp_path / "zero", **QUICK_OPTIONS)
    assert (run.summary["metric"], run.summary["excluded_rows"]) == ("mape", [1])
    assert run.predict(new_rows)["estimate"].tolist() == pytest.approx(
        expected.predict(new_rows)["estimate"].tolist()
    )
