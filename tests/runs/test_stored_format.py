"""Runs of each format, on synthetic tables, which every later version must still read.

Never regenerate them. Nothing here may depend on what the algorithms would propose today.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.random import default_rng

import raysearch
from raysearch import InputError
from raysearch.storage.directory import RunDirectory
from raysearch.storage.saved_model import SavedModel

ROW_COUNTS = {"format-1": 40, "format-2": 210, "format-3": 60}
FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).parent / name for name in ROW_COUNTS)
PREDICTION_COLUMNS = ["estimate", "lower", "upper"]


@pytest.fixture(params=[FORMAT_1, FORMAT_2, FORMAT_3], ids=lambda path: path.name)
def stored_runs(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


def assert_trials_preserved(run, journal):
    """Assert that each journal record is in the results, with its stored score and duration."""
    trials = run.trials.set_index(["search", "evaluation"])
    assert len(journal) >= 10
    for record in journal:
        row = trials.loc[record["search"], record["evaluation"]]
        assert (row["score"], row["seconds"]) == (record["score"], record["seconds"])
        assert json.loads(row["params"]) == record["params"] | (record["changes"] or {})


def read_records(directory):
    files = directory.glob("journal/*.jsonl")
    return [json.loads(line)[1] for file in files for line in file.read_text().splitlines()]


def assert_predictions_plausible(run, stored_runs):
    rows = pd.read_csv(stored_runs / "estimates.csv")
    estimates = run.predict(rows.drop(columns=PREDICTION_COLUMNS))
    assert estimates["estimate"].tolist() == pytest.approx(rows["estimate"].tolist(), rel=0.5)


def test_stored_finished_run_predicts_recorded_values(stored_runs):
    run, rows = raysearch.load(stored_runs / "finished"), pd.read_csv(stored_runs / "estimates.csv")
    assert len(run.trials) == run.summary["evaluations"]
    assert len(run.held_out) == run.summary["rows"] == ROW_COUNTS[stored_runs.name]
    assert run.experiment.target == "cost"
    estimates = run.predict(rows.drop(columns=PREDICTION_COLUMNS))
    assert estimates[PREDICTION_COLUMNS].to_numpy() == pytest.approx(
        rows[PREDICTION_COLUMNS].to_numpy(), rel=1e-6
    )
    assert raysearch.resume(stored_runs / "finished").summary == run.summary
    assert "cost" in Path(run.report()).read_text()


def test_stored_finished_run_extends(stored_runs):
    journal = read_records(stored_runs / "finished")
    run = raysearch.resume(stored_runs / "finished", evaluations=14, workers=1)
    assert set(run.trials.groupby("search").size()) == {14}
    assert_trials_preserved(run, journal)
    assert_predictions_plausible(run, stored_runs)


def test_stored_interrupted_run_resumes_with_different_rng(stored_runs, monkeypatch):
    monkeypatch.setattr("raysearch.algorithms.search.create_rng", lambda _: default_rng(99))
    journal = read_records(stored_runs / "interrupted")
    with pytest.raises(InputError, match="has not finished"):
        raysearch.load(stored_runs / "interrupted")
    run = raysearch.resume(stored_runs / "interrupted", workers=1)
    assert set(run.trials.groupby("search").size()) == {12}
    assert len(run.trials) > len(journal)
    assert_trials_preserved(run, journal)
    assert_predictions_plausible(run, stored_runs)


def test_format_1_models_and_steps_predict_recorded_values():
    model = SavedModel.load(RunDirectory(FORMAT_1 / "every-model"), trust=[])
    rows = pd.read_csv(FORMAT_1 / "every-model/estimates.csv")
    features = model.schema.parse_prediction_input(rows).features
    assert len(model.ensemble.members) == 8
    for member in model.ensemble.members:
        assert member.predict(features) == pytest.approx(rows[member.name].to_numpy(), rel=1e-6)


def test_format_2_runs_cover_target_encoding_calibration_and_asynchronous_records():
    model = SavedModel.load(RunDirectory(FORMAT_2 / "finished"), trust=[])
    assert model.ensemble.members[0].encoder.effect_indices
    assert len(model.calibration.actual) == ROW_COUNTS["format-2"]
    assert any(record.get("asynchronous") for record in read_records(FORMAT_2 / "interrupted"))


@pytest.mark.parametrize("name", ["classifier", "long"])
def test_format_3_run_predicts_recorded_values_and_extends(name, tmp_path):
    path = shutil.copytree(FORMAT_3 / name, tmp_path / name)
    expected, journal = pd.read_csv(path / "estimates.csv"), read_records(path)
    result = raysearch.load(path).predict(expected[["area", "floors", "frame", "year"]])
    pd.testing.assert_frame_equal(result[expected.columns], expected, check_dtype=False, rtol=1e-6)
    run = raysearch.resume(path, evaluations=12, workers=1)
    assert set(run.trials.groupby("search").size()) == {12}
    assert_trials_preserved(run, journal)


def test_format_3_function_run_resumes_with_its_reports_and_conditions(tmp_path):
    path = shutil.copytree(FORMAT_3 / "function", tmp_path / "function")
    journal = read_records(path)
    assert {record["status"] for record in journal} == {"ok", "dropped"}
    run = raysearch.resume(path, objective=lambda params: {"loss": 9.0, "latency": 1.0})
    trials = run.get_trials()
    assert len(trials) == 16
    assert (trials["momentum"].isna() == (trials["solver"] == "adam")).all()
    assert len(run.get_learning_curves()) == sum(len(record["reports"]) for record in journal)
    assert_trials_preserved(run, journal)
