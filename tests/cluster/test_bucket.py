"""Storage, the lease, the journal and TensorBoard against a real S3 server."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from threadpoolctl import threadpool_limits

from raysearch.backends.ray.worker_config import WorkerConfig
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError
from raysearch.storage import event_files
from raysearch.storage.directory import TABLE, RunDirectory
from raysearch.storage.journal import Journal, read_journal
from raysearch.storage.lease import Lease
from raysearch.storage.records import TrialStatus
from raysearch.storage.tensorboard import (
    TensorBoardWriter,
    TrialDetails,
    format_tensorboard_command,
)
from tests.cluster.hosts import wait_until
from tests.cluster.runs import get_comparable_results, run_cli

pytestmark = pytest.mark.cluster


@pytest.fixture
def directory(s3_host, request):
    return StoragePath.from_uri("s3://runs") / request.node.name


def test_storage_path_on_s3_behaves_as_on_disk(directory):
    assert not directory.exists()
    assert directory.list_directory() == []
    for name in ("b c%20.gz", "a/成本", "empty"):
        (directory / name).write_bytes(name.encode() if name != "empty" else b"")
    assert (directory / "b c%20.gz").read_bytes() == b"b c%20.gz"
    assert [
        (entry.name, entry.is_directory(), entry.get_size()) for entry in directory.list_directory()
    ] == [
        ("a", True, 0),
        ("b c%20.gz", False, 9),
        ("empty", False, 0),
    ]
    (directory / "empty").remove()
    with pytest.raises(InputError, match="empty: there is no such file"):
        (directory / "empty").read_bytes()
    directory.remove()
    assert directory.list_directory() == []


def test_storage_path_reports_missing_bucket(s3_host):
    file = StoragePath.from_uri("s3://absent/run/summary.json")
    for action in (file.read_bytes, lambda: file.write_bytes(b"{}")):
        with pytest.raises(InputError, match="there is no bucket s3://absent"):
            action()


def test_storage_path_reports_wrong_credentials_without_the_key(directory, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "mistyped-key")
    with pytest.raises(InputError, match="permission denied") as error_info:
        (directory / "file").write_bytes(b"")
    assert "mistyped-key" not in str(error_info.value)


def test_lease_on_s3_admits_one_concurrent_driver(directory):
    start, end_barrier = threading.Barrier(3), threading.Barrier(3, timeout=60)

    def run_driver(driver):
        start.wait()
        try:
            with Lease(directory) as lease, Journal(directory, lease) as journal:
                journal.append({"driver": driver})
                end_barrier.wait()
        except InputError:
            end_barrier.wait()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run_driver, range(3)))
    assert len(list(read_journal(directory))) == 1


def test_cli_reads_table_and_run_from_s3(directory, tmp_path):
    frame = pd.read_parquet(files("raysearch.data") / "examples/nuclear.parquet")
    table, run = directory / "table", directory / "run"
    columns = pa.Table.from_pandas(frame, preserve_index=False)
    pq.write_to_dataset(columns, table.path, ["ne"], filesystem=table.filesystem)
    options = ["--target", "cost", "--model", "lssvm", "--outer-folds", "2"]
    run_cli("fit", table, *options, "--evaluations", "5", "--out", run)
    run_cli("resume", run, "--evaluations", "9")
    run_cli("run", run / "experiment.yaml", "--out", tmp_path / "again")
    assert get_comparable_results(run) == get_comparable_results(tmp_path / "again")
    assert "ne" in RunDirectory(run).read_summary()["features"]
    run_cli("predict", run, table, "--out", directory / "estimates.csv")
    written = (directory / "estimates.csv").read_bytes().decode("utf-8-sig").splitlines()
    assert written == run_cli("predict", tmp_path / "again", table).splitlines()
    assert len(written) == len(frame) + 1


def test_worker_config_downloads_table_once_per_node(directory, tmp_path):
    options = ["--model", "lssvm", "--evaluations", "1", "--outer-folds", "0", "--out", directory]
    run_cli("fit", "example:nuclear", "--target", "cost", *options)
    run = RunDirectory(directory)
    with Lease(directory), patch.dict(os.environ), threadpool_limits():
        config = WorkerConfig.from_run(run, run.read_experiment())
        config.create_context(tmp_path)
        (directory / TABLE).write_bytes(b"a second fetch would get this")
        assert config.create_context(tmp_path).plan.experiment.target == "cost"


@contextmanager
def run_server(command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    server = subprocess.Popen(command, shell=True, env=environment, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def fetch_steps(search):
    query = urlencode({"run": search, "tag": "mape/best"})
    url = f"http://127.0.0.1:6006/data/plugin/scalars/scalars?{query}"
    with suppress(OSError), build_opener(ProxyHandler({})).open(url) as response:
        return [step for _, step, _ in json.load(response)]
    return []


@pytest.mark.parametrize("where", ["bucket", "disk"])
def test_tensorboard_command_follows_live_and_resumed_run(directory, where, tmp_path, monkeypatch):
    monkeypatch.setattr(event_files, "OBJECT_BYTES", 1500)
    directory = directory.root + "/live run" if where == "bucket" else tmp_path / "live run"
    directory, search = StoragePath.from_uri(directory), "svr-pso/fold-1"

    def write_and_wait(writer, first, end):
        for evaluation in range(first, end):
            writer.write_trial(search, evaluation, 2.0, 1.0, 0.5, TrialDetails({}, TrialStatus.OK))
        wait_until(lambda: fetch_steps(search) == list(range(end)), f"{end} points", 60)

    with run_server(f"{format_tensorboard_command(directory)} --port 6006 --reload_interval 1"):
        with TensorBoardWriter(directory, "mape") as writer:
            for first in (0, 10, 20):
                write_and_wait(writer, first, first + 10)
        with TensorBoardWriter(directory, "mape") as writer:
            write_and_wait(writer, 0, 35)
    copy = tmp_path / "copy"
    for file in (directory / "tensorboard" / search).list_directory():
        (StoragePath.from_uri(copy) / file.name).write_bytes(file.read_bytes())
    stored = EventAccumulator(str(copy), purge_orphaned_data=False).Reload().Scalars("mape/best")
    assert [point.step for point in stored] == list(range(35))
