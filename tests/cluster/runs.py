"""Reading runs from outside the cluster."""

import os
import subprocess
import sys
from pathlib import Path

from raysearch.data.storage_path import StoragePath
from raysearch.storage.directory import TRIALS, RunDirectory
from raysearch.storage.journal import read_journal
from tests.cluster.hosts import wait_until

WORKLOAD = Path(__file__).parent / "workload"
TRUST = "--trust slow:SlowRidge"


def run_cli(*arguments):
    """Run the CLI outside the hosts, and return its stdout."""
    environment = os.environ | {"PYTHONPATH": str(WORKLOAD)}
    command = [sys.executable, "-m", "raysearch", *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def get_comparable_results(run):
    """Return the results of a finished run that must not depend on where or how it ran."""
    directory = RunDirectory(run)
    trials = directory.read_frame(TRIALS).drop(columns=["seconds", "node", "start_time", "worker"])
    summary = directory.read_summary()
    assert "failed" not in set(trials["status"])
    return trials.to_csv().splitlines(), summary["best"], summary["held_out"]


def read_journal_records(run):
    return list(read_journal(StoragePath.from_uri(run)))


def wait_for_nodes(job, run, names, after=0):
    """Wait until each named node has scored a candidate, beyond the first `after` records."""

    def has_all_nodes():
        assert job.process.poll() is None, job.output
        return {
            record["node"] for record in read_journal_records(run)[after:] if record["seconds"]
        } >= names

    wait_until(has_all_nodes, f"results from {names}")
