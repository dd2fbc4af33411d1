"""A large table is shared and read in parts, with the results of a private, dense copy.

The size thresholds are lowered, so that small synthetic tables take the paths of large ones.
"""

import mmap
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import raysearch
from raysearch.backends.ray.worker_config import WorkerConfig
from raysearch.backends.worker_process import WorkerProcess
from raysearch.data import arrow_frames, row_views, writers
from raysearch.data.options import DEFAULT_READ_OPTIONS
from raysearch.data.readers import read_table
from raysearch.data.shared_memory import SharedFile, SharedFileAddress
from raysearch.engine import plan
from raysearch.engine.coordinator import Coordinator
from raysearch.engine.objectives import cross_validation, sample_evaluator
from raysearch.engine.task_types import EvaluationTask
from raysearch.engine.worker_context import WorkerContext
from raysearch.models.solvers import booster
from raysearch.storage.lease import Lease

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
XGBOOST = {"name": "xgboost", "space": {"n_estimators": 3, "learning_rate": 0.5}}
SETTINGS = {"target": "y", "sample_rows": [], "validation_rows": 100, "shared_search": True}


def make_synthetic_table(row_count=600, column_count=3, label_count=5):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    codes = rng.integers(label_count, size=row_count)
    frame["y"] = np.exp(frame["x0"] / 2 + codes % 5 / 5 + rng.normal(0, 0.2, row_count))
    frame["label"] = [f"label {code}" for code in codes]
    frame.loc[::7, "x1"] = np.nan
    return frame


def run_experiment(frame, directory, model=XGBOOST, evaluations=1, workers=1, **settings):
    experiment = SETTINGS | {"models": [model], "evaluations": evaluations} | settings
    options = {"workers": workers, "engine": "local", "verbose": False}
    return raysearch.run(experiment, data=frame, out=directory, **options)


def enable_views(monkeypatch):
    monkeypatch.setattr(row_views, "MIN_VIEW_TABLE_CELLS", 0)
    monkeypatch.setattr(row_views, "MIN_VIEW_ROWS", 300)
    monkeypatch.setattr(row_views, "CHUNK_CELLS", 10_000)
    monkeypatch.setattr(sample_evaluator, "MAX_RETAINED_BYTES", 0)


def is_memory_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, memoryview) and isinstance(array.obj, mmap.mmap)


def describe_arrays(arrays):
    return [(is_memory_mapped(array), array.tolist()) for array in arrays]


@pytest.mark.parametrize(
    ("model", "is_classification", "label_count"),
    [
        (XGBOOST, False, 5),
        (XGBOOST | {"space": XGBOOST["space"] | {"category_encoding": "offset"}}, False, 70),
        (XGBOOST, True, 70),
        ("loglinear", False, 70),
        ("logistic", True, 5),
        ({"name": "bpnet", "space": {"epochs": 2, "hidden": 2}}, False, 5),
        ({"name": "bpnet", "space": {"epochs": 2, "hidden": 2}}, True, 5),
        ({"name": "forest", "space": {"n_estimators": 3}}, False, 5),
    ],
)
def test_row_views_give_the_results_of_copies(
    tmp_path, monkeypatch, model, is_classification, label_count
):
    frame = make_synthetic_table(label_count=label_count)
    if is_classification:
        frame["y"] = frame["y"] > 1.5
    expected = run_experiment(frame, tmp_path / "copies", model)
    enable_views(monkeypatch)
    actual = run_experiment(frame, tmp_path / "views", model)
    pd.testing.assert_frame_equal(actual.held_out, expected.held_out, check_exact=True)
    pd.testing.assert_frame_equal(actual.predict(frame), expected.predict(frame), check_exact=True)


def test_full_size_trial_allocates_less_than_the_table(tmp_path, monkeypatch):
    frame = make_synthetic_table(12_000, 60)
    context = WorkerContext.from_directory(run_experiment(frame, tmp_path).directory)
    split = context.plan.objective.get_trial_split(context.plan.splits[0], len(frame))
    params = XGBOOST["space"] | {"max_leaves": 4, "max_bin": 16}
    enable_views(monkeypatch)
    monkeypatch.setattr(booster, "MAX_COPIED_CELLS", 0)
    tracemalloc.start()
    try:
        (result,) = context.run_tasks([EvaluationTask(split, "", "xgboost", params)], 60)
        retained_bytes, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.error is None
    assert peak_bytes < 8 * frame.size
    assert retained_bytes < frame.size


def test_subprocess_maps_shared_arrays_and_copies_others():
    file = SharedFile.create([np.arange(5.0), np.arange(3)])
    first, second = file.load_content()
    process = WorkerProcess({}, [file.fd])
    try:
        described = process.call(describe_arrays, file.wrap_object([second, np.ones(1), first[3:]]))
    finally:
        process.close()
    assert described == [(True, [0, 1, 2]), (False, [1]), (True, [3, 4])]


@linux_only
def test_address_opens_only_its_own_file():
    file, other = SharedFile.create("first"), SharedFile.create("second")
    address = file.get_address()
    assert SharedFile.open(address).load_content() == "first"
    assert SharedFile.open(SharedFileAddress(other.get_address().path, address.link_target)) is None
    del file
    assert SharedFile.open(address) is None


@linux_only
def test_ray_workers_of_a_node_without_the_driver_map_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MIN_SHARED_CELLS", 0)
    run = run_experiment(make_synthetic_table(), tmp_path / "run")
    monkeypatch.setattr(WorkerContext, "limit_threads", lambda self: None)
    monkeypatch.setattr("os.environ", {})
    remote_address = SharedFileAddress(str(tmp_path / "absent"), "")
    with Lease(run.directory.location):
        config = WorkerConfig.from_run(run.directory, run.experiment, remote_address)
        first, second = (config.create_context(tmp_path).plan for _ in range(2))
    assert first.table_address.link_target == second.table_address.link_target
    assert is_memory_mapped(second.table.frame["x0"].to_numpy())
    assert is_memory_mapped(second.objective.splitter.group_ids)


def test_workers_on_a_shared_table_run_two_full_size_tasks_at_once(tmp_path, monkeypatch):
    frame, running_counts = make_synthetic_table(), []
    expected = run_experiment(frame, tmp_path / "private", "loglinear", evaluations=6)
    monkeypatch.setattr(plan, "MIN_SHARED_CELLS", 0)
    monkeypatch.setattr(cross_validation, "MIN_LIMITED_CELLS", 0)
    complete_batch = Coordinator.complete_batch

    def record_running_count(self, *arguments):
        running_counts.append(len(self.in_flight))
        complete_batch(self, *arguments)

    monkeypatch.setattr(Coordinator, "complete_batch", record_running_count)
    actual = run_experiment(frame, tmp_path / "shared", "loglinear", evaluations=6, workers=2)
    assert max(running_counts) == 2
    assert actual.trials["score"].tolist() == expected.trials["score"].tolist()
    pd.testing.assert_frame_equal(actual.predict(frame), expected.predict(frame), check_exact=True)


def test_tables_are_equal_when_read_by_column(tmp_path, monkeypatch):
    frame = make_synthetic_table().rename(columns={"x2": "x0.1"})
    frame.to_parquet(tmp_path / "hive", partition_cols=["label"])
    directory = run_experiment(frame, tmp_path / "run", "loglinear").directory
    expected = read_table(tmp_path / "hive", DEFAULT_READ_OPTIONS), directory.read_table()
    monkeypatch.setattr(arrow_frames, "MAX_GROUP_CELLS", 1)
    actual = read_table(tmp_path / "hive", DEFAULT_READ_OPTIONS), directory.read_table()
    for actual_table, expected_table in zip(actual, expected, strict=True):
        pd.testing.assert_frame_equal(actual_table.frame, expected_table.frame)


def test_failed_batch_leaves_the_previous_csv_file(tmp_path, monkeypatch):
    frame, path = make_synthetic_table(20), tmp_path / "out.csv"
    expected = writers.format_csv(frame)
    monkeypatch.setattr(writers, "CSV_BATCH_CELLS", 15)
    writers.write_table(frame, path)

    def interrupt_batches(frame):
        yield "x0\n"
        raise KeyboardInterrupt

    monkeypatch.setattr(writers, "iterate_csv_batches", interrupt_batches)
    with pytest.raises(KeyboardInterrupt):
        writers.write_table(frame, path)
    assert path.read_text("utf-8-sig") == expected
    assert list(tmp_path.iterdir()) == [path]
