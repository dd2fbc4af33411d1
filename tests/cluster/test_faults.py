"""Faults on three hosts lose no trial, fail none and change no score.

A deterministic run must also have the history of a local run without faults.
"""

import errno
import re
import shutil
import signal
import time
from enum import Enum

import pytest

from raysearch.storage.directory import TRIALS, RunDirectory
from tests.cluster.hosts import HOME, SHARED, SYSTEM_PATH, link_site_packages, wait_until
from tests.cluster.runs import (
    TRUST,
    WORKLOAD,
    get_comparable_results,
    read_journal_records,
    wait_for_nodes,
)

pytestmark = pytest.mark.cluster
NODE_NAMES = {"head", "w1", "w2"}
START = "ray start --disable-usage-stats --object-store-memory=100000000"
TRIAL_COUNT = 300


class Mode(Enum):
    """The value is the experiment file."""

    DETERMINISTIC = "slow.yaml"
    ASYNCHRONOUS = "slow-asynchronous.yaml"


def start_head(host):
    # Ray would otherwise take a minute to mark an unreachable host as dead.
    host.run(f"""export RAY_health_check_period_ms=500 RAY_health_check_timeout_ms=3000
        {START} --head --node-ip-address={host.address} --include-dashboard=false""")


def join_cluster(head, *hosts):
    command = f"{START} --address={head.address}:6379 --node-ip-address="
    for job in [host.start(command + host.address) for host in hosts]:
        job.wait()


def has_raylet(host):
    return "raylet" in host.start("cat /proc/[0-9]*/comm || true").wait().output


@pytest.fixture(scope="module")
def hosts(create_host, wheel, s3_host):
    settings = {"PATH": f"{HOME}/venv/bin:{SYSTEM_PATH}", "RAY_AUTH_TOKEN": "rig-token" * 8}
    hosts_by_name = {name: create_host(name, **settings) for name in sorted(NODE_NAMES)}
    experiment = (WORKLOAD / Mode.DETERMINISTIC.value).read_text()
    asynchronous_experiment = experiment.replace("deterministic: true\n", "")
    for host in hosts_by_name.values():
        link_site_packages(host, "venv")
        shutil.copytree(WORKLOAD, host.home / "work")
        (host.home / "work" / Mode.ASYNCHRONOUS.value).write_text(asynchronous_experiment)
        shutil.copy(wheel, host.home)
        host.run(f"python -m pip install -q --no-deps {wheel.name}")
    start_head(hosts_by_name["head"])
    join_cluster(hosts_by_name["head"], hosts_by_name["w1"], hosts_by_name["w2"])
    return hosts_by_name


def start_driver(host, arguments):
    return host.start(f"cd work; echo $$ > /tmp/driver.pid; exec python -m raysearch {arguments}")


@pytest.fixture
def start_run(hosts, block_file, reference_history, shared_directory, mode):
    """Return a function that starts the slow experiment and waits for a result from every node."""
    jobs = []

    def start_and_wait(out):
        jobs.append(start_driver(hosts["head"], f"run {mode.value} --address auto --out {out}"))
        wait_for_nodes(jobs[-1], out.replace(SHARED, str(shared_directory)), NODE_NAMES)
        return jobs[-1]

    yield start_and_wait
    for job in jobs:
        if job.process.poll() is None:
            hosts["head"].run("kill -KILL $(cat /tmp/driver.pid)")


@pytest.fixture
def run_uri(request):
    return "s3://runs/" + re.sub(r"\W+", "-", request.node.name).strip("-")


def use_modes(*modes):
    """Each run costs a driver's start, so only faults whose handling differs use both modes."""
    return pytest.mark.parametrize("mode", modes, ids=lambda mode: mode.name.lower())


def assert_run_complete(run, mode, reference_history, previous_records=()):
    """`previous_records` were in the journal before the fault."""
    directory, records = RunDirectory(run), read_journal_records(run)
    trials = directory.read_frame(TRIALS).set_index(["search", "evaluation"])
    assert directory.read_summary()["deterministic"] is (mode is Mode.DETERMINISTIC)
    assert len(trials) == len(records) == TRIAL_COUNT
    assert set(trials["status"]) <= {"ok", "dropped"}
    assert records[: len(previous_records)] == list(previous_records)
    scores = {(record["search"], record["evaluation"]): record["score"] for record in records}
    assert trials["score"].to_dict() == scores
    if mode is Mode.DETERMINISTIC:
        assert get_comparable_results(run) == reference_history


@use_modes(*Mode)
def test_run_replaces_killed_worker_and_actor(
    hosts, start_run, run_uri, mode, block_file, reference_history
):
    job = start_run(run_uri)
    for process_name in ("worker", "actor"):
        hosts["w1"].run(f"kill -KILL $(cat /tmp/{process_name}.pid)")
        time.sleep(1)  # for results that were already on their way to the journal
        wait_for_nodes(job, run_uri, {"w1"}, after=len(read_journal_records(run_uri)))
    block_file.unlink()
    job.wait()
    assert_run_complete(run_uri, mode, reference_history)


@use_modes(Mode.ASYNCHRONOUS)
def test_run_replaces_killed_queue_actor(
    hosts, start_run, run_uri, mode, block_file, reference_history
):
    job = start_run(run_uri)
    hosts["head"].run("""python -c 'import ray; ray.init("auto")
(queue,) = ray.util.list_named_actors(all_namespaces=True)
ray.kill(ray.get_actor(**queue))'""")
    block_file.unlink()
    job.wait()
    assert_run_complete(run_uri, mode, reference_history)


@use_modes(Mode.ASYNCHRONOUS)
def test_run_survives_storage_outage(
    s3_host, start_run, run_uri, mode, block_file, reference_history
):
    job = start_run(run_uri)
    with s3_host.simulate_outage():
        time.sleep(10)
    block_file.unlink()
    job.wait()
    assert_run_complete(run_uri, mode, reference_history)


@use_modes(Mode.DETERMINISTIC)
def test_run_reports_full_disk_and_resumes(
    hosts, start_run, mode, block_file, shared_directory, reference_history
):
    job = start_run(run := f"{SHARED}/full")
    filler_file = shared_directory / "filler"
    try:
        with filler_file.open("wb", buffering=0) as file:
            while job.process.poll() is None:  # the run frees a little with each file it replaces
                try:
                    file.write(bytes(65536))
                except OSError as error:
                    assert error.errno == errno.ENOSPC  # noqa: PT017
                    time.sleep(0.05)
    finally:
        filler_file.unlink()
    assert "the disk is full" in job.wait(succeeds=False).output
    assert "Traceback" not in job.output
    previous_records = read_journal_records(shared_directory / "full")
    block_file.unlink()
    start_driver(hosts["head"], f"resume {run} {TRUST} --address auto").wait()
    assert_run_complete(shared_directory / "full", mode, reference_history, previous_records)


@use_modes(Mode.ASYNCHRONOUS)
def test_lease_refuses_second_driver_and_fences_stalled_one(
    hosts, start_run, run_uri, mode, block_file, reference_history
):
    first = start_run(run_uri)
    resume = f"resume {run_uri} {TRUST} --engine local"
    assert "in use by process" in start_driver(hosts["w1"], resume).wait(succeeds=False).output
    hosts["head"].run("kill -STOP $(cat /tmp/driver.pid)")
    previous_records = read_journal_records(run_uri)
    block_file.unlink()
    start_driver(hosts["w1"], resume).wait()
    records = read_journal_records(run_uri)
    # nsenter stops when its child does, so both need SIGCONT.
    hosts["head"].run("kill -CONT $(cat /tmp/driver.pid)")
    first.process.send_signal(signal.SIGCONT)
    assert "lost its lease" in first.wait(succeeds=False).output
    assert read_journal_records(run_uri) == records
    assert_run_complete(run_uri, mode, reference_history, previous_records)


@use_modes(*Mode)
def test_run_survives_killed_host_and_reuses_it(
    hosts, start_run, run_uri, mode, block_file, reference_history
):
    job = start_run(run_uri)
    hosts["w2"].kill()
    hosts["w2"].start_namespaces()
    join_cluster(hosts["head"], hosts["w2"])
    record_count = len(read_journal_records(run_uri))

    def has_new_result():
        assert job.process.poll() is None, job.output
        # With these short health checks, Ray can declare a node dead just after it has joined.
        if not has_raylet(hosts["w2"]):
            join_cluster(hosts["head"], hosts["w2"])
        records = read_journal_records(run_uri)[record_count:]
        return any(record["node"] == "w2" and record["seconds"] for record in records)

    wait_until(has_new_result, "results from w2")
    block_file.unlink()
    job.wait()
    assert_run_complete(run_uri, mode, reference_history)


@use_modes(Mode.ASYNCHRONOUS)
def test_run_survives_network_partition(
    hosts, start_run, run_uri, mode, block_file, reference_history
):
    job = start_run(run_uri)
    with hosts["w2"].simulate_outage():
        block_file.unlink()
        job.wait()
        hosts["w2"].kill()
    hosts["w2"].start_namespaces()
    join_cluster(hosts["head"], hosts["w2"])
    assert_run_complete(run_uri, mode, reference_history)


def test_resume_continues_on_smaller_cluster_after_head_is_killed(
    hosts, run_uri, block_file, reference_history
):
    """One run of each mode shares the cluster, which can be killed only once."""
    runs = {mode: f"{run_uri}/{mode.name.lower()}" for mode in Mode}
    for (mode, run), worker_count in zip(runs.items(), (1, 2), strict=True):
        arguments = f"run {mode.value} --address auto --workers {worker_count} --out {run}"
        start_driver(hosts["head"], arguments)
        # One at a time, so that the second run cannot take every CPU from the first.
        wait_until(lambda run=run: len(read_journal_records(run)) >= 5, f"results in {run}")
    for host in hosts.values():
        host.kill()
    previous_records = {mode: read_journal_records(run) for mode, run in runs.items()}
    block_file.unlink()
    for name in ("w1", "w2"):
        hosts[name].start_namespaces()
    start_head(hosts["w1"])
    jobs = [
        start_driver(hosts["w1"], f"resume {run} {TRUST} --address w1:6379")
        for run in runs.values()
    ]
    join_cluster(hosts["w1"], hosts["w2"])
    for job, (mode, run) in zip(jobs, runs.items(), strict=True):
        job.wait()
        assert len(previous_records[mode]) < TRIAL_COUNT
        assert_run_complete(run, mode, reference_history, previous_records[mode])
