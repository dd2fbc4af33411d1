import json
import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

import raysearch
from raysearch import InputError
from raysearch.data.storage_path import StoragePath
from raysearch.engine.task_types import EvaluationTask
from raysearch.engine.worker_context import WorkerContext
from raysearch.storage.journal import read_journal
from tests.engine.runs import (
    QUICK_SETTINGS,
    filter_running,
    get_comparable_results,
    launch_process,
    make_objective_settings,
    make_projects,
    snapshot_directory,
    user_code,
    wait_until,
    write_yaml,
)

TRUST = user_code.get_import_path("counting_objective")


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """How often the objective has been called."""
    (file := tmp_path / "calls").touch()
    monkeypatch.setenv("CALLS", str(file))
    return lambda: file.stat().st_size


def count_journal_records(run):
    return len(list(read_journal(StoragePath.from_uri(run))))


@pytest.mark.parametrize(
    ("engine", "workers"),
    [("local", 1), ("local", 2), pytest.param("ray", 1, marks=pytest.mark.ray_faults)],
)
def test_signals_leave_no_process_and_lose_no_trial(engine, workers, tmp_path, calls):
    run, file = (
        tmp_path / "run",
        write_yaml(tmp_path / "e.yaml", make_objective_settings("counting_objective")),
    )
    command, stored_count = ["run", file, "--out", run], 0
    # Ray is slow to start, and meets SIGTERM in the tests of the embedded Ray.
    for signal_number in [signal.SIGINT, *[signal.SIGTERM] * (engine == "local"), signal.SIGKILL]:
        stall = calls() + 5
        with tempfile.TemporaryDirectory(dir="/tmp") as temp_directory:
            env = {"STALL_AFTER": stall, "TMPDIR": temp_directory}
            driver = launch_process(*command, "--engine", engine, "--workers", workers, env=env)
            try:
                wait_until(lambda stall=stall: calls() > stall, 120)
                if signal_number == signal.SIGKILL:
                    wait_until(
                        lambda stored_count=stored_count: count_journal_records(run) > stored_count,
                        10,
                    )
                started = psutil.Process(driver.pid).children(recursive=True)
                # A terminal sends Ctrl-C to the whole group.
                (os.killpg if signal_number == signal.SIGINT else os.kill)(
                    driver.pid, signal_number
                )
                out, err = driver.communicate(timeout=30)
            finally:
                driver.kill()
            assert (out, "Traceback" in err) == ("", False), err
            if signal_number != signal.SIGKILL:
                assert driver.returncode == 130
                assert err.splitlines()[-1].startswith("Interrupted")
            wait_until(lambda started=started: not filter_running(started), 15)
            assert not os.listdir(temp_directory)
        assert count_journal_records(run) > stored_count
        stored_count = count_journal_records(run)
        command = ["resume", run, "--trust", TRUST]
    before = calls()
    resumed = raysearch.resume(run, trust=TRUST)
    assert calls() - before == 30 - stored_count
    assert get_comparable_results(resumed) == get_comparable_results(
        raysearch.run(make_objective_settings("quadratic_objective"), out=tmp_path / "reference")
    )


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("searcher", ["issa", "abc"])
def test_resume_of_interrupted_extension_equals_longer_run(
    searcher, published, tmp_path, calls, monkeypatch
):
    settings = {"searcher": {"name": searcher, "population": 6}, "published": published}
    run = tmp_path / "run"
    short = raysearch.run(
        make_objective_settings("counting_objective", evaluations=17, **settings), out=run
    )
    with monkeypatch.context() as patch:
        patch.setenv("STOP_AFTER", str(calls() + 4))
        with pytest.raises(KeyboardInterrupt):
            raysearch.resume(run, evaluations=40, trust=TRUST)
    assert get_comparable_results(raysearch.load(run)) == get_comparable_results(short)
    stored_count, before = count_journal_records(run), calls()
    assert stored_count >= 17
    extended = raysearch.resume(run, trust=TRUST)
    assert calls() - before <= 40 - stored_count
    assert count_journal_records(run) == 40
    fresh = raysearch.run(
        make_objective_settings("quadratic_objective", evaluations=40, **settings),
        out=tmp_path / "fresh",
    )
    assert get_comparable_results(extended) == get_comparable_results(fresh)


@pytest.mark.parametrize(
    "models", [{}, {"model": ["lssvm", "loglinear", "lssvm-ard"], "automatic": True}]
)
def test_resume_extends_table_run_to_longer_one(models, tmp_path):
    table, settings = make_projects(), QUICK_SETTINGS | models
    short = raysearch.fit(table, "cost", out=tmp_path / "run", **settings).trials
    extended = raysearch.resume(tmp_path / "run", evaluations=20)
    fresh = raysearch.fit(table, "cost", out=tmp_path / "fresh", **settings | {"evaluations": 20})
    assert get_comparable_results(extended) == get_comparable_results(fresh)
    assert extended.predict(table).equals(fresh.predict(table))
    # A refitted candidate would have been timed anew.
    assert extended.trials.query("evaluation < 8")["seconds"].tolist() == short["seconds"].tolist()
    assert len(list((tmp_path / "run/model").iterdir())) == 2


def test_resume_reevaluates_only_truncated_record(tmp_path, calls):
    expected = get_comparable_results(
        raysearch.run(make_objective_settings("counting_objective"), out=tmp_path / "run")
    )
    (tmp_path / "run/summary.json").unlink()
    (segment,) = tmp_path.glob("run/journal/*.jsonl")
    segment.write_bytes(segment.read_bytes()[:-20])
    assert get_comparable_results(raysearch.resume(tmp_path / "run", trust=TRUST)) == expected
    assert calls() == 31


def test_resume_leaves_finished_run_unchanged(tmp_path):
    run = Path(raysearch.fit(make_projects(), "cost", out=tmp_path / "run", **QUICK_SETTINGS).path)
    before = snapshot_directory(run)
    raysearch.resume(run)
    raysearch.resume(run, evaluations=8)
    for evaluations, message in [(7, "already has 8"), (0, "evaluations"), ("x", "evaluations")]:
        with pytest.raises(InputError, match=message):
            raysearch.resume(run, evaluations=evaluations)
    assert snapshot_directory(run) == before
    assert json.loads((run / "summary.json").read_text())["format"] == 3


def test_run_tasks_returns_partial_results_after_batch_timeout(tmp_path):
    run = raysearch.run(
        make_objective_settings("slow_objective", evaluations=1), out=tmp_path / "run"
    )
    context = WorkerContext.from_directory(run.directory)
    task = EvaluationTask(context.plan.splits[0], "", "objective", {"x": 1, "n": 4, "kind": "a"})
    first, *_, last = context.run_tasks([task] * 5, 60)
    assert (first.score, last) == (0, None)
