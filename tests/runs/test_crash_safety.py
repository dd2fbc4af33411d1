"""A kill at any write, and any exception text, leave a run that can be finished."""

import json
import shutil
import signal
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysearch
from raysearch import InputError
from raysearch.data.storage_path import StoragePath
from raysearch.errors import format_exception, sanitize_message
from tests.engine.runs import (
    QUICK_SETTINGS,
    get_comparable_results,
    launch_process,
    make_objective_settings,
    make_projects,
    snapshot_directory,
)

KILL_BEFORE_EXPERIMENT = """
import os, sys, raysearch
from raysearch.storage.directory import RunDirectory
RunDirectory.write_experiment = lambda *_: os.kill(os.getpid(), 9)
raysearch.fit("example:nuclear", "cost", model="lssvm", out=sys.argv[1])
"""


def test_fit_reuses_directory_after_kill_before_experiment_is_written(tmp_path):
    process = launch_process(tmp_path / "run", program=("-c", KILL_BEFORE_EXPERIMENT))
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="Repeat the command"):
        raysearch.resume(tmp_path / "run")
    annotated = shutil.copytree(tmp_path / "run", tmp_path / "annotated")
    (annotated / "data/notes.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        raysearch.fit(make_projects(), "cost", out=annotated, **QUICK_SETTINGS)
    assert (
        raysearch.fit(make_projects(), "cost", out=tmp_path / "run", **QUICK_SETTINGS).summary[
            "rows"
        ]
        == 40
    )


def test_fit_refuses_directory_with_user_table_and_no_lease(tmp_path):
    (tmp_path / "data").mkdir()
    make_projects().to_parquet(tmp_path / "data/table.parquet")
    snapshot = snapshot_directory(tmp_path)
    with pytest.raises(InputError, match="not empty"):
        raysearch.fit(make_projects(), "cost", out=tmp_path, **QUICK_SETTINGS)
    assert snapshot_directory(tmp_path) == snapshot


def test_extension_interrupted_at_any_write_never_mixes_results(tmp_path, monkeypatch):
    original = raysearch.fit(make_projects(), "cost", out=tmp_path / "original", **QUICK_SETTINGS)
    expected = get_comparable_results(
        raysearch.resume(shutil.copytree(original.path, tmp_path / "x"), evaluations=12)
    )
    write_bytes = StoragePath.write_bytes
    for write_limit in count():
        directory, write_counter = tmp_path / str(write_limit), count()
        shutil.copytree(original.path, directory)

        def write_or_interrupt(file, data, counter=write_counter, limit=write_limit):
            if "/journal/" not in file.key and next(counter) == limit:
                raise KeyboardInterrupt
            write_bytes(file, data)

        with monkeypatch.context() as patch:
            patch.setattr(StoragePath, "write_bytes", write_or_interrupt)
            try:
                raysearch.resume(directory, evaluations=12)
                break
            except KeyboardInterrupt:
                pass
        if (directory / "summary.json").exists():
            assert get_comparable_results(raysearch.load(directory)) == get_comparable_results(
                original
            )
        assert get_comparable_results(raysearch.resume(directory, evaluations=12)) == expected
    assert write_limit >= 5


def test_run_finishes_and_stores_no_secret_from_exception_text(tmp_path, monkeypatch):
    def evaluate(params):
        if params["n"] < 5:
            raise OSError("cannot open postgresql://app:hunter2@db/caf\udce9")
        return params["x"]

    monkeypatch.setattr("__main__.evaluate", evaluate, raising=False)
    run = raysearch.run(
        make_objective_settings("") | {"objective": "__main__:evaluate"}, out=tmp_path / "run"
    )
    (failure,) = json.loads((tmp_path / "run/summary.json").read_text())["failures"]
    assert failure["cause"] == r"OSError: cannot open postgresql://***@db/caf\udce9"
    assert set(run.trials["error"].dropna()) == {failure["cause"]}
    assert not any(
        b"hunter2" in content for content in snapshot_directory(tmp_path).values() if content
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("redis://:hunter2@cache:6379/0", "redis://***@cache:6379/0"),
        ("s3://key:hun/ter@2@bucket/file", "s3://***@bucket/file"),
        ("https://hunter2@host/repo.git", "https://***@host/repo.git"),
        ("https://host/a?X-Amz-Signature=hunter2&b=1", "https://host/a?X-Amz-Signature=***&b=1"),
        ("host=db password=hunter2 port=1", "host=db password=*** port=1"),
        ("{'api_key': 'hunter 2'}", "{'api_key': ***}"),
        ("Authorization: Bearer hunter2", "Authorization: ***"),
        ("https://host:8080/user@example", "https://host:8080/user@example"),
        ("unexpected token: x", "unexpected token: x"),
        (f"ftp://user:{'x' * 900}@host", "ftp://***@host"),
    ],
    ids=lambda text: text[:20],
)
def test_sanitize_message_redacts_only_credentials(text, expected):
    assert sanitize_message(text) == expected


@given(st.text(st.characters(exclude_categories=())))
def test_sanitize_message_returns_one_encodable_line(text):
    assert len(sanitize_message(text + "\ud800").encode().splitlines()) == 1


def test_format_exception_survives_broken_str():
    class BrokenError(Exception):
        def __str__(self):
            raise TypeError

    assert format_exception(BrokenError()) == "BrokenError:"
