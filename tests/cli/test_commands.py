import io
import json
import os
import pickle
import pty
import re
import select
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import raysearch
from tests.engine.runs import (
    QUICK_SETTINGS,
    get_comparable_results,
    launch_process,
    make_objective_settings,
    make_projects,
    snapshot_directory,
    user_code,
    wait_until,
    write_yaml,
)

OPTIONS = ["--target", "cost", "--model", "lssvm", "--evaluations", 8, "--outer-folds", 3]


def test_cli_yaml_and_python_give_identical_runs(cli, tmp_path):
    table = make_projects()
    table.loc[[3, 9], "area"], table.loc[5, "frame"] = np.nan, None
    (tmp_path / "in").mkdir()
    table.to_csv("in/t.csv", index=False)
    table.to_parquet("in/t.parquet")
    file = write_yaml(
        tmp_path / "in/experiment.yaml", QUICK_SETTINGS | {"data": "t.csv", "target": "cost"}
    )
    output = cli("fit", "in/t.csv", *OPTIONS, "--out", "csv").out
    for text in ("Leaderboard", "Held-out error", "Naive baseline", "tensorboard --logdir"):
        assert text in output
    summary = json.loads(cli("fit", "in/t.parquet", *OPTIONS, "--out", "parquet", "--json").out)
    assert summary == json.loads((tmp_path / "parquet/summary.json").read_text())
    assert cli("run", file, "--out", "yaml").status == 0
    assert cli("run", "csv/experiment.yaml", "--out", "again").status == 0
    expected = raysearch.fit(table, "cost", out="python", **QUICK_SETTINGS)
    for name in ("csv", "parquet", "yaml", "again"):
        assert get_comparable_results(raysearch.load(name)) == get_comparable_results(expected), (
            name
        )
    assert raysearch.load("again").experiment == raysearch.load("csv").experiment

    printed = pd.read_csv(io.StringIO(cli("predict", "csv", "in/t.parquet").out))
    result_columns = ["estimate", "lower", "upper"]
    assert printed[result_columns].to_numpy() == pytest.approx(
        expected.predict(table)[result_columns].to_numpy()
    )
    assert (printed["estimate"] / table["cost"] - 1).abs().median() < 0.1


@pytest.mark.parametrize(
    "settings",
    [
        {"model": None, "evaluations": 10, "outer_folds": 0},
        {"published": True, "searcher": "pso", "test": 0.25, "outer_folds": None},
        {"model": {"name": "lssvm", "space": {"C": [1, 10], "sigma": {"low": 5, "high": 9}}}},
    ],
)
def test_stored_experiment_reproduces_run(settings, tmp_path):
    first = raysearch.fit(make_projects(), "cost", out=tmp_path / "a", **QUICK_SETTINGS | settings)
    second = raysearch.run(tmp_path / "a/experiment.yaml", out=tmp_path / "b")
    assert (get_comparable_results(second), second.experiment) == (
        get_comparable_results(first),
        first.experiment,
    )


def test_saved_model_includes_preparation(tmp_path):
    table = make_projects(60).assign(index=np.tile([100.0, 125.0, 160.0], 20))
    table["cost"] *= table["index"] / 100
    steps = [
        {"step": "rebase", "index": "index"},
        {"step": "per_unit", "by": "area"},
        {"step": "ordinal", "columns": {"frame": ["brick", "timber", "steel"]}},
        "outliers",
        "scale",
    ]
    raysearch.fit(table, "cost", preparation=steps, out=tmp_path / "run", **QUICK_SETTINGS)
    new_rows = make_projects(20, seed=1).assign(index=200.0)
    estimates = raysearch.load(tmp_path / "run").predict(new_rows.drop(columns="cost"))
    assert (estimates["estimate"] / (2 * new_rows["cost"]) - 1).abs().mean() < 0.12
    assert estimates["estimate"].tolist() == pytest.approx(
        (estimates["estimate_per_unit"] * new_rows["area"]).tolist()
    )


def test_fit_never_overwrites_output(cli, tmp_path):
    make_projects().to_csv("t.csv", index=False)
    for _ in range(2):
        assert cli("fit", "t.csv", *OPTIONS).status == 0
    first, _ = (tmp_path / "runs").iterdir()
    before = snapshot_directory(tmp_path)
    for out, message in [
        (first, "already holds a run"),
        ("t.csv", "is a file"),
        (".", "not empty"),
    ]:
        result = cli("fit", "t.csv", *OPTIONS, "--out", out)
        assert result.status == 2
        assert message in result.err
    assert snapshot_directory(tmp_path) == before


def test_run_directory_contains_no_pickle(tmp_path):
    models = ["lssvm", {"estimator": user_code.get_import_path("ShrunkRegressor")}]
    raysearch.fit(
        make_projects(), "cost", out=tmp_path / "run", **QUICK_SETTINGS | {"model": models}
    )
    files = snapshot_directory(tmp_path / "run")
    assert any(file.suffix == ".json" for file in files)
    for file, content in files.items():
        if content:
            assert file.suffix in {".yaml", ".json", ".jsonl", ".parquet", ".npz", ".raysearch"}
            assert not content.startswith(pickle.PROTO)
            if zipfile.is_zipfile(file):
                assert all(array.dtype != object for array in np.load(file).values())


def test_user_module_is_imported_only_when_trusted(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "my_model.py").write_text(
        "from user_code import ShrunkRegressor\nopen('imported', 'w').close()\n"
    )
    make_projects().to_csv("t.csv", index=False)
    model = {
        "estimator": "my_model:ShrunkRegressor",
        "space": {"shrink": {"low": 0.5, "high": 1.0}},
    }
    write_yaml(
        tmp_path / "e.yaml", QUICK_SETTINGS | {"data": "t.csv", "target": "cost", "model": model}
    )
    assert cli("run", "e.yaml", "--out", "run", "--workers", 2).status == 0
    (tmp_path / "copy.yaml").write_bytes((tmp_path / "run/experiment.yaml").read_bytes())
    for command in (
        ["predict", "run", "t.csv"],
        ["resume", "run", "--evaluations", 9],
        ["run", "run/experiment.yaml"],
        ["run", "copy.yaml", "--data", "t.csv"],
    ):
        (tmp_path / "imported").unlink()
        monkeypatch.delitem(sys.modules, "my_model")
        for trust_options in ([], ["--trust", "my_model"]):
            result = cli(*command, *trust_options)
            assert (result.status, "--trust" in result.err) == (2, True)
        assert raysearch.load("run").summary["best"]["model"] == "ShrunkRegressor"
        assert not (tmp_path / "imported").exists()
        assert cli(*command, "--trust", "my_model:ShrunkRegressor").status == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_json_stdout_excludes_user_output(workers, tmp_path):
    file = write_yaml(
        tmp_path / "e.yaml",
        make_objective_settings("printing_objective", evaluations=4, workers=workers),
    )
    out, err = launch_process("run", file, "--json", "--out", tmp_path / "run").communicate()
    assert json.loads(out)["evaluations"] == 4
    assert err.count("chatter") >= 8


def test_cli_handles_broken_pipe_and_full_disk(tmp_path):
    run = raysearch.fit(make_projects(), "cost", out=tmp_path / "run", **QUICK_SETTINGS)
    make_projects().head(3).to_csv(tmp_path / "t.csv", index=False)
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe, open("/dev/full", "wb") as full:
        broken_pipe = launch_process("predict", run.path, tmp_path / "t.csv", stdout=pipe)
        disk_full = launch_process("predict", run.path, tmp_path / "t.csv", stdout=full)
        out = tmp_path / "unwatched"
        closed_stderr = launch_process(
            "run", f"{run.path}/experiment.yaml", "--out", out, stderr=pipe
        )
    assert (broken_pipe.communicate()[1], broken_pipe.returncode) == ("", 1)
    assert re.fullmatch(r"Error: .*No space left on device\.\n", disk_full.communicate()[1])
    closed_stderr.communicate()
    assert get_comparable_results(raysearch.load(out)) == get_comparable_results(run)


def test_progress_bar_updates_during_long_evaluation(tmp_path):
    master_fd, slave_fd = pty.openpty()
    file = write_yaml(tmp_path / "e.yaml", make_objective_settings("block_forever"))
    driver = launch_process(
        "run", file, "--out", tmp_path / "run", stderr=slave_fd, env={"TERM": "xterm"}
    )
    output = bytearray()

    def has_clock_advanced():
        if select.select([master_fd], [], [], 0)[0]:
            output.extend(os.read(master_fd, 65536))
        return len(set(re.findall(rb"0:00:\d\d", output))) > 1

    try:
        wait_until(has_clock_advanced, 30)
    finally:
        driver.kill()
        driver.communicate()
        os.close(master_fd)
        os.close(slave_fd)
    assert b"0 of 30 evaluations" in output
