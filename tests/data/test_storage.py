import errno
import os
import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.data import storage_path
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, RaysearchError


def test_from_uri_makes_local_path_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    location = StoragePath.from_uri("runs/../my runs/") / "一"
    assert str(location) == location.path == str(tmp_path / "my runs" / "一")
    assert location.is_local
    assert location.name == "一"
    assert StoragePath.from_uri((tmp_path / "my runs" / "一").as_uri()) == location


def test_storage_path_pickles_without_credentials(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    location = StoragePath.from_uri("S3://costs/runs/") / "a b"
    assert str(location) == "s3://costs/runs/a b"
    assert not location.is_local
    assert pickle.loads(pickle.dumps(location)) == location
    assert b"hunter2" not in pickle.dumps(location)


@pytest.mark.parametrize(
    "uri",
    [
        "s3://key:hunter2@costs/run",
        "s3://key:hun/ter2@costs/run",
        "s3://key:12/hunter2@costs/run",
        "s3://hunter2@costs/run",
        "s3://costs/run?secret_key=hunter2",
        "abfs://costs@account.example/run?sig=hunter2",
    ],
)
def test_from_uri_rejects_secret_without_repeating_it(uri):
    with pytest.raises(InputError, match="environment") as error_info:
        StoragePath.from_uri(uri)
    assert "ter2" not in str(error_info.value)


@pytest.mark.parametrize("uri", ["abfs://costs@account.example/run", "hdfs://name:8020/a@b"])
def test_from_uri_accepts_at_sign(uri):
    assert str(StoragePath.from_uri(uri)) == uri


@pytest.mark.parametrize("text", ["", "a\0b", "s3://", "s3:///run"])
def test_from_uri_rejects_empty_path_or_bucket(text):
    with pytest.raises(InputError, match=r"not a path|names no bucket"):
        StoragePath.from_uri(text)


def test_storage_path_reports_unknown_scheme():
    with pytest.raises(InputError, match="Cannot open tape://drive"):
        StoragePath.from_uri("tape://drive/run").exists()


@given(data=st.binary(), name=st.sampled_from(["a.gz", "a b%20.zst", "成本?.json"]))
def test_write_bytes_round_trips(tmp_path_factory, data, name):
    directory = StoragePath.from_uri(tmp_path_factory.mktemp("bytes")) / "new"
    (directory / name).write_bytes(data)
    assert (directory / name).read_bytes() == data
    assert (directory / name).get_size() == len(data)
    assert directory.list_directory() == [directory / name]


def test_storage_path_lists_and_removes_directories(tmp_path):
    directory = StoragePath.from_uri(tmp_path) / "run"
    assert directory.list_directory() == []
    for name in ("b", "a/inner", "c"):
        (directory / name).write_bytes(b"x")
    (directory / "c").remove()
    assert [(entry.name, entry.is_directory()) for entry in directory.list_directory()] == [
        ("a", True),
        ("b", False),
    ]
    directory.remove()
    directory.remove()
    assert not directory.exists()


def test_write_bytes_failure_keeps_previous_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = StoragePath.from_uri(tmp_path / "summary.json")
    file.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(RaysearchError, match=r"summary\.json: the disk is full"):
        file.write_bytes(b"new")
    assert file.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["summary.json"]


def test_storage_errors_name_path_and_cause(tmp_path):
    directory = StoragePath.from_uri(tmp_path)
    (directory / "file").write_bytes(b"")
    with pytest.raises(InputError, match="gone: there is no such file"):
        (directory / "gone").read_bytes()
    with pytest.raises(InputError, match="below: a part of that path is a file"):
        (directory / "file" / "below").write_bytes(b"")
    with pytest.raises(InputError, match="is a directory"):
        directory.read_bytes()


def test_call_with_retry_retries_until_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(storage_path, "MIN_BACKOFF_SECONDS", 0.001)
    failures = iter(range(3))

    def raise_stale_handle():
        raise OSError(errno.ESTALE, "Stale file handle")

    directory = StoragePath.from_uri(tmp_path)
    assert (
        directory.call_with_retry(
            "read", lambda: next(failures, None) is None or raise_stale_handle()
        )
        is True
    )
    monkeypatch.setattr(storage_path, "RETRY_TIMEOUT_SECONDS", 0.01)
    with pytest.raises(RaysearchError, match="has been unavailable"):
        directory.call_with_retry("read", raise_stale_handle)


def test_private_endpoint_disables_metadata_lookup():
    program = """
import os
from pyarrow import fs
from raysearch.data.storage_path import StoragePath
fs.S3FileSystem = lambda **_: print(os.environ["AWS_EC2_METADATA_DISABLED"])
StoragePath.from_uri("s3://costs/run").filesystem
"""
    environment = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output == "true\n"
