"""Retries and TLS, with pyarrow's real clients against servers on loopback."""

import shutil
import ssl
import subprocess
from types import SimpleNamespace

import pytest
from pyarrow import fs

from raysearch.data import filesystems, storage_path
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, RaysearchError
from tests.data.object_store import serve_object_store

FILE = StoragePath.from_uri("s3://bucket/run/file")


@pytest.fixture
def store(monkeypatch):
    with serve_object_store(monkeypatch) as store:
        yield store


@pytest.fixture
def delays(monkeypatch):
    """The backoff delays, which advance a simulated clock."""
    delays = []
    clock = SimpleNamespace(sleep=delays.append, monotonic=lambda: sum(delays))
    monkeypatch.setattr(storage_path, "time", clock)
    return delays


@pytest.mark.parametrize("status", [409, 429, 503])
def test_write_bytes_retries_with_exponential_backoff(store, delays, status):
    store.error_statuses = [status] * 5
    FILE.write_bytes(b"content")
    assert store.objects == {"run/file": b"content"}
    assert len(delays) == 5
    assert delays == sorted(delays)
    assert delays[-1] >= 8 * delays[0]
    store.error_statuses = [status] * 2
    assert FILE.read_bytes() == b"content"


def test_write_bytes_does_not_retry_client_error(store, delays):
    store.error_statuses = [400]
    with pytest.raises(RaysearchError, match=r"Cannot write s3://bucket/run/file.*400"):
        FILE.write_bytes(b"content")
    assert delays == []


@pytest.mark.parametrize("status", [409, 429, 503])
def test_gcs_retries_end_at_timeout(store, monkeypatch, status):
    create_gcs, endpoint = fs.GcsFileSystem, f"127.0.0.1:{store.server_port}"
    overrides = {"anonymous": True, "scheme": "http", "endpoint_override": endpoint}
    monkeypatch.setattr(fs, "GcsFileSystem", lambda **options: create_gcs(**options | overrides))
    monkeypatch.setattr(filesystems, "GCS_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(storage_path, "RETRY_TIMEOUT_SECONDS", 0.01)
    store.error_statuses = [status] * 1000
    with pytest.raises(RaysearchError, match="has been unavailable"):
        StoragePath.from_uri(f"gs://bucket-{status}/file").read_bytes()
    assert 1 <= store.request_count < 10


@pytest.mark.parametrize("status", [409, 429])
def test_azure_retries_end_at_timeout(store, delays, monkeypatch, status):
    authority = f"127.0.0.1:{store.server_port}"
    filesystem = fs.AzureFileSystem(
        "account",
        account_key="a2V5",
        blob_storage_authority=authority,
        dfs_storage_authority=authority,
        blob_storage_scheme="http",
        dfs_storage_scheme="http",
    )
    monkeypatch.setattr(storage_path, "open_filesystem", lambda _: (filesystem, "container"))
    monkeypatch.setattr(storage_path, "RETRY_TIMEOUT_SECONDS", 0.01)
    store.error_statuses = [status] * 1000
    with pytest.raises(RaysearchError, match=f"has been unavailable.*{status}"):
        StoragePath.from_uri("abfs://container/file").read_bytes()
    assert len(delays) == 1


def test_write_bytes_replaces_file_where_rename_does_not(tmp_path, monkeypatch):
    class HadoopFileSystem(fs.LocalFileSystem):
        type_name = "hdfs"

        def move(self, source, destination):
            assert not self.get_file_info(destination).is_file
            super().move(source, destination)

    monkeypatch.setattr(storage_path, "open_filesystem", lambda _: (HadoopFileSystem(), ""))
    file = StoragePath("hdfs://namenode", str(tmp_path / "file"))
    for content in (b"first", b"second"):
        file.write_bytes(content)
        assert file.read_bytes() == content


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to create a certificate")
def test_s3_trusts_only_certificate_in_aws_ca_bundle(tmp_path, monkeypatch, delays):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=store "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with serve_object_store(monkeypatch, context) as store:
        store.objects["run/file"] = b"content"
        with pytest.raises(InputError, match=r"TLS certificate.*AWS_CA_BUNDLE"):
            FILE.read_bytes()
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "key.pem"))
        with pytest.raises(InputError, match="TLS certificate"):
            FILE.read_bytes()
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "missing.pem"))
        with pytest.raises(InputError, match=r"AWS_CA_BUNDLE is .*missing\.pem"):
            FILE.read_bytes()
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "certificate.pem"))
        assert FILE.read_bytes() == b"content"
    assert delays == []
