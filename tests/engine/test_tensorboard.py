import math
import shlex
import threading
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from raysearch.data.storage_path import StoragePath
from raysearch.storage import event_files, tensorboard
from raysearch.storage.records import TrialStatus
from raysearch.storage.tensorboard import (
    TensorBoardWriter,
    TrialDetails,
    format_tensorboard_command,
)
from tests.engine.runs import wait_until

EMPTY_TRIAL = TrialDetails({}, TrialStatus.OK)


@pytest.fixture
def run_path(tmp_path):
    return StoragePath.from_uri(tmp_path)


def read_events(run_path, search):
    return EventAccumulator(str(run_path / "tensorboard" / search)).Reload()


def get_points(events, tag):
    return [(point.step, point.value) for point in events.Scalars(tag)]


def test_write_trial_separates_searches_and_omits_non_finite_values(run_path):
    with TensorBoardWriter(run_path, "mape") as writer:
        writer.write_trial("svr-pso/fold-1", 0, math.nan, math.inf, 0.5, EMPTY_TRIAL)
        writer.write_trial("svr-pso/fold-2", 0, 9.0, 9.0, 0.5, EMPTY_TRIAL)
        writer.write_trial("svr-pso/fold-1", 1, 4.0, 4.0, 0.25, EMPTY_TRIAL)
        writer.write_trial("svr-pso/fold-1", 2, 6.0, 4.0, 0.125, EMPTY_TRIAL)
    events = read_events(run_path, "svr-pso/fold-1")
    assert get_points(events, "mape/score") == [(1, 4.0), (2, 6.0)]
    assert get_points(events, "mape/best") == [(1, 4.0), (2, 4.0)]
    assert get_points(events, "population/spread") == [(0, 0.5), (1, 0.25), (2, 0.125)]
    assert get_points(read_events(run_path, "svr-pso/fold-2"), "mape/score") == [(0, 9.0)]


def test_each_trial_gets_hparams_row_before_search_ends(run_path):
    params = {"rate": 0.5, "layers": [8, 4], "depth": None, "net": {"log": True}}
    trial = TrialDetails(params, TrialStatus.PRUNED, 100.0, 2.0, {"latency": 7}, {"model": "bp"})
    with TensorBoardWriter(run_path, "mape") as writer:
        writer.write_trial("net", 0, 3.0, 3.0, 0.5, trial)
        directory = Path(str(run_path), "tensorboard/~trials/net/trial-0000")
        wait_until(lambda: any(file.stat().st_size for file in directory.glob("events.*")))
        events = read_events(run_path, "~trials/net/trial-0000")
    contents = events.PluginTagToContent("hparams")
    assert "_hparams_/experiment" not in contents
    row = HParamsPluginData.FromString(contents["_hparams_/session_start_info"])
    cells = row.session_start_info.hparams
    values = {name: getattr(cell, cell.WhichOneof("kind")) for name, cell in cells.items()}
    labels = {"model": "bp", "trial_status": "pruned"}
    assert values == {"rate": 0.5, "layers": "[8, 4]", "net.log": True} | labels
    assert get_points(events, "trial/mape") == [(0, 3.0)]
    assert get_points(events, "trial/latency") == [(0, 7.0)]


def test_curves_show_convergence_first_then_parameters_durations_and_failures(run_path):
    trials = [
        (5.0, 5.0, TrialDetails({"c": 1.0, "kernel": "rbf"}, TrialStatus.OK, 100.0, 2.0)),
        (math.nan, 5.0, TrialDetails({"kernel": "poly"}, TrialStatus.FAILED, 102.0, 8.0)),
        (4.0, 4.0, TrialDetails({"c": 1e300, "kernel": "rbf"}, TrialStatus.OK, 110.0, 20.0)),
    ]
    with TensorBoardWriter(run_path, "auc") as writer:
        for step, (score, best, trial) in enumerate(trials):
            writer.write_trial("svr", step, score, best, 0.5, trial)
    events = read_events(run_path, "svr")
    by_evaluations, by_seconds = sorted(events.Tags()["scalars"])[:2]
    assert get_points(events, by_evaluations) == [(0, 5.0), (1, 5.0), (2, 4.0)]
    assert get_points(events, by_seconds) == [(2, 5.0), (10, 5.0), (30, 4.0)]
    assert get_points(events, "params/c") == [(0, 1.0)]
    assert get_points(events, "params/kernel=rbf") == [(0, 1), (1, 0), (2, 1)]
    assert get_points(events, "trials/seconds") == [(0, 2), (1, 8), (2, 20)]
    assert get_points(events, "trials/failed") == [(0, 0), (1, 1), (2, 1)]


def test_long_search_has_bounded_rows_that_include_late_improvement(run_path, monkeypatch):
    monkeypatch.setattr(tensorboard, "MAX_LOCAL_ROWS", 200)
    with TensorBoardWriter(run_path, "loss") as writer:
        for step in range(3000):
            writer.write_trial("search", step, 2.0, 1.0 if step < 2777 else 0.5, 0.0, EMPTY_TRIAL)
    rows = {path.name for path in Path(str(run_path), "tensorboard/~trials/search").glob("trial-*")}
    assert 150 < len(rows) <= 200
    assert {"trial-0099", "trial-2777"} <= rows


def test_writer_replaces_points_of_earlier_driver(run_path):
    for evaluations in (2, 3):
        with TensorBoardWriter(run_path, "rmse") as writer:
            for evaluation in range(evaluations):
                writer.write_trial("search", evaluation, 1.0, 1.0, 0.0, EMPTY_TRIAL)
    assert len(list(Path(str(run_path), "tensorboard/search").glob("events.*"))) == 1
    assert [step for step, _ in get_points(read_events(run_path, "search"), "rmse/best")] == [
        0,
        1,
        2,
    ]


def test_writer_uses_one_thread_for_many_searches(run_path, monkeypatch):
    monkeypatch.setattr(event_files, "FLUSH_SECONDS", 0.02)
    thread_count = threading.active_count()
    with TensorBoardWriter(run_path, "mape") as writer:
        for search in range(400):
            writer.write_trial(f"search-{search}", 0, 1.0, 1.0, 0.0, EMPTY_TRIAL)
        directory = Path(str(run_path), "tensorboard/search-399")
        wait_until(lambda: any(f.stat().st_size for f in directory.glob("events.*")))
        assert get_points(read_events(run_path, "search-399"), "mape/best") == [(0, 1.0)]
        assert threading.active_count() <= thread_count + 2


def test_format_tensorboard_command_quotes_path_and_names_endpoint(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://user:hunter2@store:8333")
    local = format_tensorboard_command(StoragePath.from_uri("/runs/it's $HOME"))
    assert shlex.split(local) == ["tensorboard", "--logdir", "/runs/it's $HOME/tensorboard"]
    assert format_tensorboard_command(StoragePath.from_uri("s3://costs/run")) == (
        "S3_ENDPOINT=http://store:8333 tensorboard --logdir s3://costs/run/tensorboard"
    )
