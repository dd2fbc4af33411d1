"""The inputs of a report, loaded lazily from the run directory and cached."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from raysearch.config.goals import build_goals
from raysearch.data.row_views import consolidate_frame
from raysearch.evaluation.metrics import METRICS
from raysearch.models import get_builtin_model
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData
from raysearch.report.class_predictions import ClassPredictions
from raysearch.report.tables import build_result_tables, preprocess_table
from raysearch.report.trial_history import TrialHistory, filter_full_data
from raysearch.storage.directory import HELD_OUT, TRIALS, RunDirectory
from raysearch.storage.records import TrialStatus
from raysearch.storage.saved_model import SavedModel
from raysearch.storage.stored_trials import StoredTrial, decode_trials, select_pareto_front
from raysearch.tasks import get_task

if TYPE_CHECKING:
    from raysearch.config.experiment import Experiment
    from raysearch.data.training import TrainingTable

LeaderboardRow = dict[str, Any]  # a `SelectionRecord`, or one of its members


class _LoadedTrialHistory(TrialHistory):
    """The history of `trials`, which are not read again."""

    def __init__(
        self, directory: RunDirectory, experiment: "Experiment", trials: list[StoredTrial]
    ) -> None:
        super().__init__(directory)
        self.experiment, self._trials = experiment, trials

    def _read_trials(self) -> list[StoredTrial]:
        return self._trials


class ReportData:
    def __init__(self, directory: RunDirectory, trust: Collection[str]) -> None:
        self.directory, self._trust = directory, trust
        self.summary = directory.read_summary()
        self.leaderboard = cast(list[LeaderboardRow], self.summary["leaderboard"])
        # Indexed by metric name, and empty if no rows were held out.
        self.held_out_metrics: Mapping[str, Any] = self.summary["held_out"] or {}
        self.baseline_metrics: Mapping[str, Any] = self.summary.get("baseline") or {}
        self.target = self.summary.get("target")
        self.metric = self.summary["metric"]
        self.task = get_task(self.summary.get("task"))
        self.task_note = self.summary.get("task_note")
        self.classes = self.summary.get("classes", [])
        self.prediction_noun = "prediction" if self.classes else "estimate"
        self.weight = self.summary.get("weight")
        self.metric_name = self.task.metric_labels.get(self.metric, self.metric)
        self.synthetic = bool(self.summary.get("synthetic"))
        self.warnings = self.summary.get("warnings", [])
        self.excluded_rows = self.summary.get("excluded_rows", [])
        self._preprocessed: dict[str, PreprocessedData] = {}

    @cached_property
    def experiment(self) -> "Experiment":
        return self.directory.read_experiment()

    @cached_property
    def table(self) -> "TrainingTable":
        return self.directory.read_table()

    @cached_property
    def features(self) -> pd.DataFrame:
        return consolidate_frame(self.table.frame[self.table.features])

    @cached_property
    def y(self) -> np.ndarray:
        return self.table.frame[self.target].to_numpy()

    @cached_property
    def searches(self) -> dict[Any, pd.DataFrame]:
        """The trials of each search, in evaluation order."""
        return dict(iter(self._trials_frame.groupby("search")))

    @cached_property
    def _trials_frame(self) -> pd.DataFrame:
        return self.directory.read_frame(TRIALS)

    @cached_property
    def history(self) -> TrialHistory:
        return _LoadedTrialHistory(self.directory, self.experiment, self.trials)

    @cached_property
    def trials(self) -> list[StoredTrial]:
        return decode_trials(self._trials_frame, self.experiment.primary_metric)

    @cached_property
    def full_data_trials(self) -> list[StoredTrial]:
        return filter_full_data(self.trials, self.experiment)

    @cached_property
    def pareto_front(self) -> list[StoredTrial]:
        """With one objective, the best trial and any that tie with it."""
        return select_pareto_front(self.full_data_trials, build_goals(self.experiment))

    @cached_property
    def timeout_count(self) -> int:
        statuses = (trials["status"] for trials in self.searches.values())
        return sum(int((status == TrialStatus.TIMEOUT).sum()) for status in statuses)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return build_result_tables(self.directory, self._trials_frame)

    @cached_property
    def held_out(self) -> pd.DataFrame:
        return self.directory.read_frame(HELD_OUT)

    @cached_property
    def selected_predictions(self) -> pd.DataFrame:
        """The held-out predictions of each fold's selected entry, which give the reported error."""
        return self.held_out[self.held_out["chosen"]]

    @property
    def selected_weights(self) -> np.ndarray | None:
        return self.selected_predictions["weight"].to_numpy() if self.weight else None

    @cached_property
    def class_predictions(self) -> ClassPredictions:
        return ClassPredictions(self.selected_predictions, self.classes)

    @cached_property
    def has_percentage_errors(self) -> bool:
        """Whether errors relative to the true values are defined."""
        return METRICS[self.metric].is_percentage or bool(
            self.selected_predictions["actual"].min() > 0
        )

    @property
    def greater_is_better(self) -> bool:
        return build_goals(self.experiment).modes[0] == "max"

    @cached_property
    def sources(self) -> dict[str | None, str]:
        """The built-in model name or import path of each model label."""
        return {spec.label: spec.source for spec in self.experiment.models}

    @cached_property
    def untrusted(self) -> list[str]:
        """The import paths that the saved model needs and `trust` does not list."""
        used_sources = {
            self.sources[member["model"]]
            for member in get_members(dict(self.summary["best"] or {}))
        }
        return sorted(used_sources.intersection(self.experiment.user_code).difference(self._trust))

    @cached_property
    def model(self) -> SavedModel | None:
        if self.target is None or self.untrusted:
            return None
        return SavedModel.load(self.directory, self._trust)

    def filter_defined_metrics(self, names: Iterable[str]) -> list[str]:
        """Drop the percentage metrics from `names` unless the run has percentage errors."""
        return [
            name for name in names if not METRICS[name].is_percentage or self.has_percentage_errors
        ]

    def get_preprocessed_data(self, preparation: str) -> PreprocessedData:
        if preparation not in self._preprocessed:
            data = preprocess_table(self.table, self.experiment, preparation)
            self._preprocessed[preparation] = data
        return self._preprocessed[preparation]

    def get_fitted_pipeline(
        self, row: LeaderboardRow, member: LeaderboardRow, **param_overrides: Any
    ) -> Pipeline:
        """Return `member` fitted on all rows: as saved, or else refitted with `param_overrides`."""
        if row is self.leaderboard[0] and self.model is not None:
            return self.model.ensemble.members[get_members(row).index(member)]
        name, preparation = self.sources[member["model"]], row["preparation"] or ""
        model, params = get_builtin_model(name, self.task.name), member["params"] | param_overrides
        encoding = EncodingOptions.from_params(
            model, params, self.experiment.get_steps(preparation)
        )
        preprocessed = self.get_preprocessed_data(preparation)
        return Pipeline.fit(name, model, params, preprocessed, encoding, self.experiment.seed)


def get_cv_score(record: Mapping[str, Any]) -> float:
    """Return the score of the ensemble if `record` has one, else that of its single model."""
    return record.get("blend", record)["cv_score"]


def get_members(row: LeaderboardRow) -> list[LeaderboardRow]:
    return row["blend"]["members"] if "blend" in row else [row]
