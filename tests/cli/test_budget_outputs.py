"""What `predict` and `control` hand to a cost engineer, on synthetic projects."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import raysearch
from raysearch.errors import InputError


def make_projects(row_count, years):
    rng = np.random.default_rng(0)
    area, year = rng.lognormal(5, 0.3, row_count), rng.integers(*years, row_count)
    cost = 6 * area * np.exp(0.05 * (year - 2010) + rng.normal(0, 0.1, row_count))
    names = [f"Site {index}" for index in range(row_count)]
    return pd.DataFrame({"name": names, "area": area, "year": year, "cost": cost})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    options = {"model": "loglinear", "evaluations": 1, "out": tmp_path_factory.mktemp("run")}
    return raysearch.fit(make_projects(40, (2010, 2021)), "cost", **options)


def test_workbook_is_readable_without_the_run(run, cli):
    rows = make_projects(3, (2010, 2012)).drop(columns="cost").assign(forecast="own column")
    rows.to_csv("new.csv", index=False)
    options = ["--quantile", 0.8, "--coverage", 0.95, "--total", "--explain", "--out", "out.xlsx"]
    assert cli("predict", run.path, "new.csv", *options).status == 0
    sheet, notes_sheet = openpyxl.load_workbook("out.xlsx").worksheets
    cells = dict(zip([cell.value for cell in sheet[1]], sheet[2], strict=True))
    amount_names = ["estimate", "lower", "upper", "expected", "p80"]
    assert cells["lower"].value < 1000 < cells["upper"].value
    assert len({cells[name].number_format for name in amount_names}) == 1
    assert sheet.row_dimensions[2].height >= 30  # `drivers` wraps
    assert [cell.font.bold for cell in sheet["A"]] == [True, False, False, False, True]
    notes = dict(notes_sheet.values)
    assert "95% prediction interval" in notes["upper"]
    assert "80% of such projects" in notes["p80"]
    assert "trained on 40 rows" in notes["Model"]
    assert "forecast" not in notes


@pytest.mark.parametrize(
    ("name", "values", "expected_first"),
    [
        ("progress", [0.3, 1], "in progress"),
        ("% Complete", ["1%", "100%"], "in progress"),
        ("PercentDone", [30, 100], "in progress"),
        ("finished", [False, True], "in progress"),
        ("Status", ["Under construction", "Handed over"], "in progress"),
        ("completed", [2019, 2020], "investigate"),
        ("status", [0, 1], "investigate"),
        ("discount", [0.3, 1], "investigate"),
    ],
)
def test_control_recognizes_unfinished_projects_without_options(run, name, values, expected_first):
    rows = make_projects(2, (2012, 2020)).assign(cost=10.0, **{name: values})
    assert run.control(rows, "cost")["status"].tolist() == [expected_first, "investigate"]


def test_later_date_alone_is_not_counted_as_a_difference(run):
    years = run.model.ensemble.trend.last_time + np.array([1, 2, 1, 10])
    rows = pd.DataFrame({"area": [150, 150, 9000, 150], "year": years})
    notes = run.predict(rows).attrs["notes"]
    assert any(note.startswith("2 of 4 rows differ") for note in notes)
    assert not any("differ" in note for note in run.predict(rows[:2]).attrs["notes"])


@pytest.mark.parametrize("command", [["predict"], ["control", "--actual", "cost"]])
def test_output_never_replaces_the_input_table(run, cli, tmp_path, command):
    make_projects(2, (2012, 2020)).to_csv(path := tmp_path / "new.csv")
    expected = path.read_bytes()
    result = cli(*command, run.path, "new.csv", "--out", path)
    assert (result.status, path.read_bytes()) == (2, expected)
    assert "overwrite the input table" in result.err


@pytest.mark.parametrize("keyword", ["actual", "previous", "progress"])
def test_control_rejects_a_text_column(run, keyword):
    with pytest.raises(InputError, match="'name' must hold numbers"):
        run.control(make_projects(2, (2012, 2020)), **{"actual": "cost", keyword: "name"})
