"""`--deterministic` and `--trial-timeout`, and how their results are displayed."""

from pathlib import Path

import pytest

import raysearch
from tests.engine.runs import make_objective_settings, write_yaml
from tests.report.projects import Page


@pytest.mark.parametrize(
    ("options", "is_deterministic"), [([], False), (["--deterministic"], True)]
)
def test_deterministic_option_sets_ordering_and_rerun_text(options, is_deterministic, cli):
    settings = make_objective_settings("quadratic_objective", evaluations=4, deterministic=False)
    result = cli(
        "run", write_yaml(Path("e.yaml"), settings), "--out", "run", "--workers", 1, *options
    )
    assert result.status == 0
    assert raysearch.load("run").summary["deterministic"] is is_deterministic
    assert (", asynchronous)" not in result.out) is is_deterministic
    assert ("Add --deterministic" not in Page("run/report.html").text) is is_deterministic


def test_report_treats_missing_deterministic_key_as_true(tmp_path):
    settings = make_objective_settings("quadratic_objective", evaluations=4, deterministic=False)
    run = raysearch.run(settings, workers=1, out=tmp_path / "run")
    assert run.summary.pop("deterministic") is False
    run.directory.write_summary(run.summary)
    assert "Add --deterministic" not in Page(run.report()).text


def test_trial_timeout_option_reports_timeouts_separately_from_failures(cli, tmp_path):
    space = {
        "x": 0,
        "n": [4, 9],
        "kind": "a",
        "mode": ["hang", "exit"],
        "log": str(tmp_path / "log"),
    }
    settings = make_objective_settings("fail_by_mode", space=space, searcher="grid", workers=1)
    result = cli("run", write_yaml(Path("e.yaml"), settings), "--trial-timeout", 2, "--out", "run")
    assert result.status == 0
    assert sorted(raysearch.load("run").trials["status"]) == ["failed", "ok", "ok", "timeout"]
    page_text = Page("run/report.html").text
    for output in (" ".join(result.out.split()), page_text):
        assert "timed out. It exceeded trial_timeout=2 s." in output
        assert "failed. It crashed its worker" in output
    assert "Of those, 1 timed out and got no score." in page_text
