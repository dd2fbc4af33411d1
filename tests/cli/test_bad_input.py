"""Invalid input produces one error message that names the cause, and writes no files."""

import json
import re
import resource
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest

import raysearch
from raysearch import InputError, RaysearchError
from tests.cli.invalid_inputs import INVALID_OPTIONS, INVALID_SETTINGS, TABLES, make_model_settings
from tests.engine.runs import (
    QUICK_SETTINGS,
    get_comparable_results,
    launch_process,
    make_objective_settings,
    make_projects,
    snapshot_directory,
    write_yaml,
)

DEFAULT_SETTINGS = QUICK_SETTINGS | {"data": "t.csv", "target": "cost", "out": "new/run"}


@pytest.fixture
def assert_rejected(cli, tmp_path):
    for name, content in TABLES.items():
        (tmp_path / name).write_bytes(content)

    def check_rejected(message, *command, status=2):
        before = snapshot_directory(tmp_path)
        result = cli(*command)
        assert (result.status, result.out) == (status, "")
        error_message = re.sub("^Writing the run to .*\n", "", result.err)
        assert re.fullmatch(f"Error: .*{message}.*\n", error_message), result.err
        assert snapshot_directory(tmp_path) == before

    return check_rejected


@pytest.mark.parametrize(
    ("invalid_settings", "message"), INVALID_OPTIONS + INVALID_SETTINGS, ids=str
)
def test_invalid_setting_is_rejected_in_python_yaml_and_cli(
    invalid_settings, message, assert_rejected, tmp_path
):
    settings = DEFAULT_SETTINGS | invalid_settings
    assert_rejected(message, "run", write_yaml(tmp_path / "e.yaml", settings))
    table = settings.pop("data")
    with pytest.raises(InputError, match=message):
        raysearch.fit(table, **settings)
    assert not (tmp_path / "new").exists()
    if (invalid_settings, message) in INVALID_OPTIONS:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        assert_rejected(message, "fit", table, *options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: raysearch.fit(np.ones((9, 2)), "cost"), "not ndarray"),
        (lambda: raysearch.fit(make_projects(), None), "column to estimate"),
        (
            lambda: raysearch.fit(make_projects(), "cost", **make_model_settings("svr", C=(1, 9))),
            "a range such as",
        ),
        (lambda: raysearch.run(None), "not a path"),
        (
            lambda: raysearch.run(make_objective_settings("quadratic_objective"), trust=True),
            "import paths",
        ),
        (
            lambda: raysearch.run(
                make_objective_settings("quadratic_objective", space={"x": ["a" * 500_000, "b"]})
            ),
            "too large",
        ),
        (lambda: raysearch.load(None), "not a path"),
        (lambda: raysearch.load("absent"), "no run at"),
        (lambda: raysearch.resume("absent"), "no run at"),
        (lambda: raysearch.resume("absent", wrokers=2), "Did you mean 'workers'"),
    ],
)
def test_api_rejects_invalid_arguments(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        call()
    assert not snapshot_directory(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "must hold settings"),
        (b"- a", "must hold settings"),
        (b"target: cost\nmodel: [lssvm", "line 2 is not valid YAML"),
        (b"seed: 1\nseed: 2", "'seed' is set twice"),
        (b"outer-folds: 2\nouter_folds: 3", "twice"),
        (b"target: \xff\xfe", "UTF-8"),
        (b"seed: !!int many", "not of its type"),
        (b"seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        (b"target: cost\ntrust: anything", "no setting 'trust'"),
        (b"target: cost\nformat: 99", "newer raysearch"),
        (b"drop: &a [*a]", "nests over 30"),
        (b"drop: " + b"[" * 400_000, "nests over 30"),
        (b"drop:\n" + b"- " * 200_000, "nests over 30"),
        (b"#" * 600_000, "over 500,000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_run_rejects_invalid_experiment_file(text, message, assert_rejected):
    Path("e.yaml").write_bytes(text)
    assert_rejected(message, "run", "e.yaml")


@pytest.mark.parametrize(
    "lines",
    [
        ["a0: &a0 [x, x]", *(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12))],
        ["a0: &a0 {x: 1}", *(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}" for n in range(12))],
        [f"title: &a {'x' * 200_000}", f"drop: [{'*a, ' * 20_000}]"],
    ],
    ids=["lists", "merges", "long text"],
)
def test_run_bounds_yaml_alias_expansion(lines, tmp_path):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    (tmp_path / "e.yaml").write_text("\n".join(lines))
    err = launch_process("run", tmp_path / "e.yaml", preexec_fn=set_resource_limits).communicate()[
        1
    ]
    assert re.fullmatch("Error: .* too many for an experiment.\n", err)


def test_fit_creates_no_directory_when_cluster_is_unreachable(assert_rejected):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        options = ["--target", "cost", "--model", "lssvm", "--address"]
        assert_rejected("Cannot reach the Ray cluster", "fit", "t.csv", *options, address, status=1)
        assert_rejected("HOST:PORT", "fit", "t.csv", *options, "127.0.0.1")
        with pytest.raises(RaysearchError, match=address):
            raysearch.run(DEFAULT_SETTINGS, address=address)
    assert not Path("new").exists()


@pytest.fixture(scope="module")
def valid_run(tmp_path_factory):
    return raysearch.fit(
        make_projects(), "cost", out=tmp_path_factory.mktemp("valid") / "run", **QUICK_SETTINGS
    )


CORRUPTIONS = {
    "missing": Path.unlink,
    "emptied": lambda file: file.write_bytes(b""),
    "halved": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_run_is_rejected_or_repaired(corruption, valid_run, cli, tmp_path):
    make_projects(3).to_csv("t.csv", index=False)
    estimates = cli("predict", valid_run.path, "t.csv").out
    files = [file for file in Path(valid_run.path).rglob("*") if file.is_file()]
    files = [file.relative_to(valid_run.path) for file in files if "tensorboard" not in file.parts]
    assert len(files) >= 8
    for index, file in enumerate(files):
        run = shutil.copytree(valid_run.path, tmp_path / str(index))
        CORRUPTIONS[corruption](run / file)
        predicted = cli("predict", run, "t.csv")
        if file.parts[0] == "model" or file.name == "summary.json":
            assert (predicted.status, "raysearch resume" in predicted.err) == (2, True), file
        else:
            assert predicted.out == estimates
        if file.name in ("experiment.yaml", "table.parquet"):
            for command in (["resume", run, "--evaluations", 9], ["run", run / "experiment.yaml"]):
                result = cli(*command)
                assert (result.status, file.name in result.err) == (2, True), result
        else:
            repaired = raysearch.resume(run)
            assert get_comparable_results(repaired) == get_comparable_results(valid_run)
            assert repaired.held_out.equals(valid_run.held_out)
            assert cli("predict", run, "t.csv").out == estimates


@pytest.mark.parametrize("name", ["summary.json", "model/model.json", "experiment.yaml"])
def test_newer_format_is_rejected_without_changes(name, valid_run, assert_rejected):
    file = Path(shutil.copytree(valid_run.path, "run"), name)
    if name.endswith(".json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
        assert_rejected("format 99.*newer raysearch", "predict", "run", "t.csv")
    else:
        file.write_text(file.read_text().replace("format: 3", "format: 99\nnovelty: 1"))
        assert_rejected("format 99.*newer raysearch", "run", file)
    assert_rejected("format 99.*newer raysearch", "resume", "run")
    assert_rejected("format 99.*newer raysearch", "resume", "run", "--evaluations", 20)


def test_predict_rejects_invalid_input(valid_run, assert_rejected):
    make_projects().drop(columns="area").to_csv("narrow.csv", index=False)
    assert_rejected("area", "predict", valid_run.path, "narrow.csv")
    assert_rejected("coverage", "predict", valid_run.path, "t.csv", "--coverage", 1.5)
    assert_rejected("is a file", "predict", valid_run.path, "t.csv", "--out", "t.csv/out.csv")
    assert_rejected("no run at", "predict", ".", "t.csv")
