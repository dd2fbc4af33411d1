"""Descriptions of failed and timed-out trials, for the terminal summary and the report."""

from collections.abc import Sequence

from raysearch.storage.directory import TRIALS, RunDirectory
from raysearch.storage.records import TrialStatus
from raysearch.storage.summary import FailureRecord


def describe_failures(directory: RunDirectory, failures: Sequence[FailureRecord]) -> list[str]:
    """Return one line per failure. The summary stores no status, so the trials supply it."""
    timeout_causes = set()
    if failures and directory.read_experiment().trial_timeout:
        trials = directory.read_frame(TRIALS)
        timeout_causes = set(trials.loc[trials["status"] == TrialStatus.TIMEOUT, "error"])
    return [
        f"{failure['count']:,} x {failure['model']} "
        f"{'timed out' if failure['cause'] in timeout_causes else 'failed'}. {failure['cause']}"
        for failure in failures
    ]
