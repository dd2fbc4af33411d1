import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import boto3
import pytest

from tests.cluster.hosts import (
    HOSTS,
    PROJECT,
    SUBNET,
    SYSTEM_PATH,
    Host,
    create_test_network,
    wait_until,
)
from tests.cluster.runs import WORKLOAD, get_comparable_results, run_cli

S3_PORT = 8333
S3_ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://{SUBNET}.{HOSTS['store']}:{S3_PORT}",
    "AWS_ACCESS_KEY_ID": "rig-access-key",
    "AWS_SECRET_ACCESS_KEY": "rig-secret-key",
    "AWS_DEFAULT_REGION": "us-east-1",
}
HOST_ENVIRONMENT = S3_ENVIRONMENT | {
    "PATH": SYSTEM_PATH,
    "PIP_NO_INDEX": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_OVERRIDE_RESOURCES": '{"CPU": 1, "object_store_memory": 100000000}',
}
# Histories are identical for one kind of CPU, and these variables choose the kind.
HOST_ENVIRONMENT |= {key: value for key, value in os.environ.items() if key.startswith("OPENBLAS")}


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """The directory that every host mounts. Requesting it also joins the hosts' network."""
    directory = tmp_path_factory.mktemp("shared")
    with create_test_network(directory):
        yield directory


@pytest.fixture
def block_file(shared_directory):
    """While this file exists, the slow experiment's trials sleep in each fit."""
    (shared_directory / "block").touch()
    yield shared_directory / "block"
    (shared_directory / "block").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def reference_history(tmp_path_factory):
    """The history of the slow experiment on one machine, without Ray."""
    out = tmp_path_factory.mktemp("reference") / "run"
    run_cli("run", WORKLOAD / "slow.yaml", "--engine", "local", "--out", out)
    return get_comparable_results(out)


@pytest.fixture(scope="session")
def s3_host(shared_directory, tmp_path_factory):
    """A host that serves the bucket s3://runs with SeaweedFS, and this process set up to use it."""
    host = Host("store", tmp_path_factory.mktemp("store"), shared_directory, {})
    keys = {
        "accessKey": S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"],
        "secretKey": S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"],
    }
    # Without the right to administer, a write cannot create a missing bucket, as on AWS.
    user = {"name": "user", "credentials": [keys], "actions": ["Read", "Write", "List"]}
    owner = {
        "name": "owner",
        "credentials": [{"accessKey": "owner", "secretKey": "owner"}],
        "actions": ["Admin"],
    }
    (host.home / "s3.json").write_text(json.dumps({"identities": [user, owner]}))
    host.start(
        f"'{PROJECT}/.tools/seaweedfs/bin/weed' server -dir=. -ip=127.0.0.1 -master.peers=none "
        "-master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=50 "
        "-volume.minFreeSpace=0 -s3 -s3.config=s3.json "
        f"-s3.ip.bind={host.address} -s3.port={S3_PORT}"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((host.address, S3_PORT)) == 0

    with pytest.MonkeyPatch.context() as patch, ExitStack() as cleanup:
        cleanup.callback(host.kill)
        for name, value in S3_ENVIRONMENT.items():
            patch.setenv(name, value)
        wait_until(is_listening, "the S3 server")
        client = boto3.client("s3", aws_access_key_id="owner", aws_secret_access_key="owner")
        client.create_bucket(Bucket="runs")
        client.put_object(Bucket="runs", Key="ready", Body=b".")  # waits for the server's disks
        yield host


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={directory}",
    ]
    subprocess.run(build, cwd=PROJECT, check=True, capture_output=True)
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="module")
def create_host(shared_directory, tmp_path_factory):
    """Return a factory of hosts that are killed at the end of the test module."""
    directory = tmp_path_factory.mktemp("hosts")
    with ExitStack() as cleanup:

        def make_host(name, **environment):
            host = Host(name, directory, shared_directory, HOST_ENVIRONMENT | environment)
            cleanup.callback(host.kill)
            return host

        yield make_host
