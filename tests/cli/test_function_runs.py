"""The features of `optimize` in an experiment file, on the command line."""

from pathlib import Path

import raysearch
from tests.engine.runs import write_yaml

TRAINING = """
def train(params, trial):
    for step in range(1, 10):
        metrics = {"loss": params["x"] + params.get("y", 0.2) + 1 / step, "size": 1 - params["x"]}
        trial.report(metrics)
"""
SETTINGS = {
    "objective": "file_training:train",
    "space": {"x": {"low": 0.0, "high": 1.0}, "kind": ["a", "b"], "y": [0.1, 0.3]},
    "conditions": {"y": {"kind": "a"}},
    "metric": ["loss", "size"],
    "max_steps": 9,
    "evaluations": 4,
    "workers": 1,
}


def test_summary_shows_front_or_says_that_none_is_feasible(cli, monkeypatch):
    monkeypatch.setattr("raysearch.run_result.Run.report", lambda run: "report.html")
    Path("files").mkdir()
    Path("files/file_training.py").write_text(TRAINING)
    result = cli("run", write_yaml(Path("files/first.yaml"), SETTINGS), "--out", "files/first")
    assert result.status == 0
    assert f"Pareto front ({len(raysearch.load('files/first').get_pareto_front())}" in result.out
    changes = {"metric": "loss", "constraints": {"size": {"min": 2}}, "warm_start": "first"}
    result = cli("run", write_yaml(Path("files/second.yaml"), SETTINGS | changes))
    assert result.status == 0
    assert "No trial is feasible" in result.out
    assert "Leaderboard" not in result.out


def test_resume_of_callable_names_python_call(cli):
    run = raysearch.optimize(lambda p: p["x"], {"x": [1, 2, 3]}, evaluations=1)
    result = cli("resume", run.path, "--evaluations", 2)
    assert result.status == 2
    assert "raysearch.resume(..., objective=...)" in result.err
