"""The results of an earlier run, and their copy in the run that starts from them."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, sanitize_message
from raysearch.storage.codec import ListCodec, RecordCodec, map_keys
from raysearch.storage.directory import WARM_START, RunDirectory, open_run_file
from raysearch.storage.records import TrialStatus
from raysearch.storage.stored_trials import read_stored_trials


class PriorTrial(NamedTuple):
    """A completed trial of an earlier run. `params` are nested, as the objective received them."""

    split: str
    model: str
    params: dict[str, Any]
    metrics: dict[str, float]


@dataclass(frozen=True)
class WarmStart:
    source: str = ""
    trials: list[PriorTrial] = field(default_factory=list)


PRIOR_TRIAL = RecordCodec(PriorTrial, map_keys("split", "model", "params", "metrics"))
WARM_START_RECORD = RecordCodec(
    WarmStart, {"source": "source", "trials": ("trials", ListCodec(PRIOR_TRIAL))}
)


def get_run_location(run: object) -> str:
    """Return the path or URI of `run`, which is one of these or a `Run`."""
    if isinstance(run, StoragePath):  # its `path` has no scheme
        return str(run)
    location = run if isinstance(run, os.PathLike) else getattr(run, "path", run)
    if not isinstance(location, str | os.PathLike) or location == "":
        raise InputError(
            f"warm_start takes a Run, or a run's path or URI, not {sanitize_message(repr(run))}."
        )
    return os.fspath(location)


def read_prior_trials(run: object) -> list[PriorTrial]:
    """Return the completed trials of `run`, a path, a URI or a `Run`, finished or not.

    Those that an objective's run took from its own warm start come first. Of a repeated
    configuration, only the last result is kept.
    """
    directory = RunDirectory(get_run_location(run))
    experiment = directory.read_experiment()
    is_chained = experiment.objective and experiment.warm_start
    trials = read_warm_start(directory / WARM_START).trials if is_chained else []
    completed = [t for t in read_stored_trials(directory, experiment) if t.status is TrialStatus.OK]
    # On a long table, only each model's scores on its most rows can be ranked.
    by_rows = sorted(completed, key=lambda trial: trial.row_count or 0)
    row_counts = {(trial.split, trial.model): trial.row_count for trial in by_rows}
    trials += [
        PriorTrial(trial.split, trial.model, trial.params, trial.metrics)
        for trial in completed
        if trial.row_count == row_counts[trial.split, trial.model]
    ]
    unique = {(t.split, t.model, json.dumps(t.params, sort_keys=True)): t for t in trials}
    return list(unique.values())


def write_warm_start(directory: RunDirectory, warm_start: WarmStart) -> None:
    (directory / WARM_START).write_bytes(json.dumps(WARM_START_RECORD.encode(warm_start)).encode())


def read_warm_start(file: StoragePath) -> WarmStart:
    with open_run_file(file) as content:
        return WARM_START_RECORD.decode(json.loads(content))
