"""The status of a run, from its directory alone, so that any machine can ask for it."""

import math
from collections import Counter
from typing import Any

from raysearch.config.goals import build_goals
from raysearch.report.trial_history import filter_full_data
from raysearch.storage.directory import RunDirectory
from raysearch.storage.lease import has_driver
from raysearch.storage.live_status import read_live_status
from raysearch.storage.records import TrialStatus
from raysearch.storage.stored_trials import (
    StoredTrial,
    read_final_summary,
    read_stored_trials,
    select_pareto_front,
)

MAX_FAILURES = 5


def read_status(directory: RunDirectory) -> dict[str, Any]:
    """Return what `raysearch status --json` prints."""
    experiment = directory.read_experiment()
    # In this order, a run that finishes meanwhile is not taken for an interrupted one.
    is_running = has_driver(directory.location)
    summary = None if is_running else read_final_summary(directory, experiment)
    live = read_live_status(directory.location) if is_running else None
    trials = read_stored_trials(directory, experiment)
    front = select_pareto_front(filter_full_data(trials, experiment), build_goals(experiment))
    counts = Counter(trial.status for trial in trials)
    failures = Counter(trial.error for trial in trials if trial.error)
    has_one_objective = len(experiment.metrics) == 1
    status: dict[str, Any] = {
        "state": "running" if is_running else "finished" if summary else "interrupted",
        "metric": experiment.metric,
        "evaluations": len(trials),
        "planned_evaluations": len(trials) if summary else None,
        **{status.label: counts[status] for status in TrialStatus},
        "best": _describe_trial(front[0]) if front and has_one_objective else None,
        "pareto_front": [] if has_one_objective else list(map(_describe_trial, front)),
        "failures": [{"cause": c, "count": n} for c, n in failures.most_common(MAX_FAILURES)],
        "workers": 0,
        "busy_workers": 0,
        "running": [],
        "seconds": summary["seconds"] if summary else None,
        "seconds_left": 0 if summary else None,
    }
    if live:
        finished = {(trial.search, trial.evaluation) for trial in trials}
        status |= {
            "planned_evaluations": live["planned_count"],
            "workers": live["worker_count"],
            "busy_workers": live["busy_count"],
            "running": [
                t for t in live["running"] if (t["search"], t["evaluation"]) not in finished
            ],
            "seconds": live["seconds"],
            "seconds_left": live["seconds_left"],
        }
    return status


def _describe_trial(trial: StoredTrial) -> dict[str, Any]:
    names = ("search", "evaluation", "model", "score", "params")
    metrics = {name: value for name, value in trial.metrics.items() if math.isfinite(value)}
    return {name: getattr(trial, name) for name in names} | {"metrics": metrics}
