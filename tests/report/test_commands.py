import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import raysearch
from raysearch.cli.commands import app
from raysearch.errors import InputError
from tests.report.projects import AREA, FORMULA, MARKUP, TARGET, Page, make_projects

FIT = ["fit", "example:nuclear", "--target", "cost", "--model", "loglinear", "--engine", "local"]


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_cli_regenerates_report_only_when_results_change(tmp_path):
    output_path = tmp_path / "run"
    page = output_path / "report.html"
    assert (
        str(page)
        in run_command(*FIT, "--evaluations", 3, "--outer-folds", 0, "--out", output_path).stdout
    )
    assert "3 candidates were scored" in Page(page).text

    modified_time = page.stat().st_mtime_ns
    resumed = run_command("resume", output_path, "--json")
    assert json.loads(resumed.stdout)["evaluations"] == 3
    assert str(page) in resumed.stderr
    assert page.stat().st_mtime_ns == modified_time

    (output_path / "figures" / "mine.png").write_text("kept")
    raysearch.resume(output_path, evaluations=5, engine="local")
    assert not page.exists()
    assert [file.name for file in (output_path / "figures").iterdir()] == ["mine.png"]
    assert run_command("report", output_path).stdout == f"{page}\n"
    assert "5 candidates were scored" in Page(page).text


def test_cli_prints_summary_when_report_fails(minimal_run, tmp_path):
    output_path = Path(shutil.copytree(minimal_run.path, tmp_path / "run"))
    (output_path / "report.html").unlink(missing_ok=True)
    shutil.rmtree(output_path / "figures", ignore_errors=True)
    (output_path / "figures").write_text("a file that blocks the directory")
    result = run_command("resume", output_path)
    assert result.exit_code == 0
    assert "Held-out error" in result.stdout
    assert "No report was written" in result.stderr
    assert not (output_path / "report.html").exists()


def test_control_assigns_status_from_band_and_keeps_interval(minimal_run, tmp_path):
    rows = make_projects()[:5].drop(columns=TARGET)
    predicted = minimal_run.predict(rows)
    spent = predicted["estimate"] * [1, 1.08, 1.08, 1.2, 0.85]
    done = ["yes", "no", "no", "no", "yes"]
    rows = rows.assign(Spent=spent, done=done, before=spent * [1, 0.9, 1, 0.9, 1])
    rows.to_csv(tmp_path / "running.csv", index=False)
    options = ["--actual", "spent", "--finished", "done", "--previous", "before", "--band", 10]
    result = run_command("control", minimal_run.path, tmp_path / "running.csv", *options)
    result = pd.read_csv(io.StringIO(result.stdout))
    assert list(result["status"]) == ["controlled", "at risk", "controlled", "overrun", "saving"]
    np.testing.assert_allclose(result["band_upper"], 1.1 * predicted["estimate"])
    np.testing.assert_allclose(result["upper"], predicted["upper"])


def test_control_defaults_band_to_held_out_mape(minimal_run):
    result = minimal_run.control(make_projects(), TARGET)
    percent = np.ceil(minimal_run.summary["held_out"]["mape"])
    np.testing.assert_allclose(result["band_lower"], result["estimate"] * (1 - percent / 100))
    with pytest.raises(InputError, match="Did you mean 'spent'"):
        minimal_run.control(make_projects().assign(spent=1), "spend")
    with pytest.raises(InputError, match="different columns"):
        minimal_run.control(make_projects(), TARGET, previous=TARGET)


def test_explain_effects_multiply_to_estimate_and_export_as_text(minimal_run, tmp_path):
    rows = make_projects().nlargest(2, AREA)
    for explanation, estimate in zip(
        minimal_run.explain(rows), minimal_run.predict(rows)["estimate"], strict=True
    ):
        assert explanation.typical * (
            1 + explanation.effects["effect"] / 100
        ).prod() == pytest.approx(estimate)
        assert explanation.similar[TARGET].min() > make_projects()[TARGET].median()
    rows.assign(**{MARKUP: FORMULA}).to_parquet(tmp_path / "new.parquet")
    output_path = tmp_path / "out.xlsx"
    run_command(
        "predict", minimal_run.path, tmp_path / "new.parquet", "--explain", "--out", output_path
    )
    header, first_row, _ = openpyxl.load_workbook(output_path).active.iter_rows()
    assert [cell.value for cell in header[-2:]] == ["drivers", "similar_projects"]
    assert f"{AREA} = " in first_row[-2].value
    assert all(cell.data_type != "f" for cell in first_row)


def test_predict_command_avoids_slow_imports(minimal_run, tmp_path):
    make_projects()[:1].to_csv(tmp_path / "one.csv", index=False)
    script = (
        "import atexit, sys; from raysearch.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    arguments = [sys.executable, "-c", script, "predict", minimal_run.path, tmp_path / "one.csv"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    modules = set(process.stdout.splitlines()[-1].split())
    assert "pandas" in modules
    assert not modules & {"sklearn", "scipy", "xgboost", "matplotlib", "jinja2", "ray"}
