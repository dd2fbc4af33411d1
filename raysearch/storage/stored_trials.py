"""Reading the trials of a run in any state: finished, interrupted or live."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from raysearch.algorithms.goals import Goals, find_pareto_front
from raysearch.config.experiment import Experiment
from raysearch.storage.directory import SUMMARY, TRIALS, CorruptRunError, RunDirectory
from raysearch.storage.journal import read_trial_records
from raysearch.storage.records import TrialStatus
from raysearch.storage.summary import BudgetRecord, Summary
from raysearch.storage.trials_table import TRIAL_SCHEMA, TrialsTableBuilder


class StoredTrial(NamedTuple):
    """A row of `trials.parquet`, decoded. `metrics` includes the `score`, if there is one."""

    search: str
    evaluation: int
    model: str
    params: dict[str, Any]
    score: float | None
    status: TrialStatus
    seconds: float
    error: str | None
    metrics: dict[str, float]
    reports_json: str | None
    is_feasible: bool
    start_time: float | None
    worker: str | None
    row_count: int | None = None

    @property
    def split(self) -> str:
        return self.search.partition("/")[2]

    def decode_reports(self) -> list[tuple[float, dict[str, float]]]:
        return [(step, metrics) for step, metrics in json.loads(self.reports_json or "[]")]


def read_final_summary(directory: RunDirectory, experiment: Experiment) -> Summary | None:
    """Return the summary, unless the run is unfinished or may have gained trials since."""
    if (directory / SUMMARY).exists():
        with suppress(CorruptRunError):
            summary = directory.read_summary()
            budget = BudgetRecord(evaluations=experiment.evaluations, time=experiment.time)
            if summary["budget"] == budget and not summary.get("stopped"):
                return summary
    return None


def read_stored_trials(directory: RunDirectory, experiment: Experiment) -> list[StoredTrial]:
    """Return every finished trial, sorted by search and evaluation."""
    return decode_trials(_read_trials_frame(directory, experiment), experiment.primary_metric)


def select_pareto_front(trials: list[StoredTrial], goals: Goals) -> list[StoredTrial]:
    """Return each feasible, non-dominated configuration once, sorted by the objectives."""
    completed = [trial for trial in trials if trial.status is TrialStatus.OK]
    outcomes = [goals.to_outcome(trial.metrics) for trial in completed]
    front: dict[tuple[str, str], StoredTrial] = {}
    for index in sorted(find_pareto_front(outcomes), key=lambda index: outcomes[index].losses):
        trial = completed[index]
        front.setdefault((trial.model, json.dumps(trial.params, sort_keys=True)), trial)
    return list(front.values())


def decode_trials(frame: pd.DataFrame, metric: str) -> list[StoredTrial]:
    """Decode the rows of `trials.parquet`, in any format. `metric` is the name of their score."""
    frame = frame.reindex(columns=TRIAL_SCHEMA.names)
    rows: Any = frame.astype(object).where(frame.notna(), None).itertuples()
    return [
        StoredTrial(
            search=row.search,
            evaluation=row.evaluation,
            model=row.model,
            params=json.loads(row.params),
            score=row.score,
            status=TrialStatus(row.status),
            seconds=row.seconds,
            error=row.error,
            metrics=json.loads(row.metrics or "{}")
            | ({} if row.score is None else {metric: row.score}),
            reports_json=row.reports,
            is_feasible=row.score is not None and row.feasible is not False,
            start_time=row.start_time,
            worker=row.worker,
            row_count=row.rows and int(row.rows),
        )
        for row in rows
    ]


def _read_trials_frame(directory: RunDirectory, experiment: Experiment) -> pd.DataFrame:
    if read_final_summary(directory, experiment):
        with suppress(CorruptRunError):
            return directory.read_frame(TRIALS)
    builder = TrialsTableBuilder()
    for record in read_trial_records(directory.location):
        builder.add_row(record, searcher=None)
    return builder.build_table().to_pandas().drop_duplicates(["search", "evaluation"], keep="last")
