"""`TrialHistory`: the trials of a run, finished or not, and what follows from them."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from raysearch.algorithms.space_objects import restore_objects
from raysearch.config.goals import build_goals, describe_infeasibility
from raysearch.config.spaces import flatten_params, get_parameter_paths, split_space
from raysearch.errors import InputError, make_unknown_name_error
from raysearch.storage.directory import RunDirectory
from raysearch.storage.records import FULL_DATA_SPLIT, TrialStatus
from raysearch.storage.stored_trials import (
    StoredTrial,
    read_final_summary,
    read_stored_trials,
    select_pareto_front,
)

if TYPE_CHECKING:
    from raysearch.config.experiment import Experiment

MIN_IMPORTANCE_TRIALS = 2


class TrialHistory:
    """The trials of a run that is finished, interrupted or live. Each call reads them again.

    Parameters
    ----------
    path : path-like
        The run's directory or URI.

    Examples
    --------
    >>> import raysearch
    >>> run = raysearch.optimize(lambda p: p["x"] ** 2, {"x": [-1, 0, 1]})
    >>> TrialHistory(run.path).best_params
    {'x': 0}
    """

    def __init__(self, path: str | os.PathLike[str] | RunDirectory) -> None:
        self.directory = path if isinstance(path, RunDirectory) else RunDirectory(path)
        self.user_objects: dict[str, Any] = {}  # by placeholder

    @cached_property
    def experiment(self) -> "Experiment":
        """The run's settings, with the defaults resolved."""
        return self.directory.read_experiment()

    @property
    def best_params(self) -> dict[str, Any]:
        """The parameters of the best completed, feasible trial. InputError if there is none."""
        summary = read_final_summary(self.directory, self.directory.read_experiment())
        if summary and summary["best"]:  # a table's winner is chosen after rescoring
            return restore_objects(summary["best"]["params"], self.user_objects)
        return restore_objects(self._find_best_trial(self._read_trials()).params, self.user_objects)

    @property
    def best_score(self) -> float | None:
        """The metric of `best_params`, cross-validated on a table. InputError if there is none."""
        summary = read_final_summary(self.directory, self.directory.read_experiment())
        if summary and summary["best"]:
            return summary["best"]["cv_score"]
        return self._find_best_trial(self._read_trials()).score

    def get_trials(self, top: int | None = None) -> pd.DataFrame:
        """Return every finished trial.

        Parameters
        ----------
        top : int, optional
            Return only this many completed, feasible trials, the best in the first metric first.

        Returns
        -------
        DataFrame
            A row per trial, with a column per parameter and metric. A name that is taken gets
            the prefix ``params/`` or ``metrics/``. An inactive parameter is missing.

        Examples
        --------
        >>> import raysearch
        >>> run = raysearch.optimize(lambda p: {"loss": p["x"]}, {"x": [1, 2]}, metric="loss")
        >>> list(run.get_trials().columns[:4])
        ['evaluation', 'status', 'x', 'loss']
        """
        trials = self._read_trials()
        if top is not None:
            if not isinstance(top, int) or top < 1:
                raise InputError(f"top must be a positive integer, not {top!r}.")
            goals, trials = build_goals(self.experiment), self._filter_full_data(trials)
            trials = [t for t in trials if t.status is TrialStatus.OK and t.is_feasible]
            trials = sorted(trials, key=lambda t: goals.to_outcome(t.metrics).losses)[:top]
        return self._build_frame(trials)

    def get_pareto_front(self) -> pd.DataFrame:
        """Return the completed, feasible trials that no other such trial dominates.

        Returns
        -------
        DataFrame
            Those rows of `get_trials`, the best in the first metric first. It is empty if no
            trial is feasible.

        Examples
        --------
        >>> import raysearch
        >>> def measure(params):
        ...     return {"cost": params["x"], "error": abs(params["x"] - 2)}
        >>> run = raysearch.optimize(measure, {"x": [1, 2, 3]}, metric=["cost", "error"])
        >>> run.get_pareto_front()["x"].tolist()
        [1, 2]
        """
        trials = self._read_trials()
        rows = {id(trial): row for row, trial in enumerate(trials)}
        front = select_pareto_front(self._filter_full_data(trials), build_goals(self.experiment))
        return self._build_frame(trials).iloc[[rows[id(trial)] for trial in front]]

    def get_learning_curves(self) -> pd.DataFrame:
        """Return what the trials passed to ``trial.report``.

        Returns
        -------
        DataFrame
            A row per report, with ``evaluation``, the trial's ``status``, ``step`` and a column
            per metric.

        Examples
        --------
        >>> import raysearch
        >>> def train(params, trial):
        ...     for step in (1, 2):
        ...         trial.report(params["x"] / step, step=step)
        ...     return params["x"] / 2
        >>> raysearch.optimize(train, {"x": 3}).get_learning_curves()["score"].tolist()
        [3.0, 1.5]
        """
        trials = self._read_trials()
        reports = [(t, step, metrics) for t in trials for step, metrics in t.decode_reports()]
        columns = self._build_identity_columns([trial for trial, _, _ in reports])
        columns["step"] = [step for _, step, _ in reports]
        metrics = [metrics for _, _, metrics in reports]
        columns |= _build_columns(metrics, self.experiment.metrics, "metrics/", columns)
        return pd.DataFrame(columns)

    def get_param_importances(
        self, metric: str | None = None, model: str | None = None
    ) -> dict[str, float]:
        """Estimate how much of a metric's variance over the space each parameter accounts for.

        Parameters
        ----------
        metric : str, optional
            Any stored metric. By default the first objective.
        model : str, optional
            In a run on a table, a model's label. By default the best model.

        Returns
        -------
        dict
            Each searched parameter's total effect, the largest first. They sum to 1.

        Examples
        --------
        >>> import raysearch
        >>> space = {name: {"low": 0.0, "high": 1.0} for name in "xy"}
        >>> run = raysearch.optimize(lambda p: p["x"] + 9 * p["y"], space, evaluations=12)
        >>> list(run.get_param_importances())
        ['y', 'x']
        """
        from raysearch.evaluation.param_importance import compute_param_importances

        experiment, trials = self.experiment, self._read_trials()
        specs, conditions = experiment.space, experiment.conditions
        if experiment.objective is None:
            models = {spec.label: spec for spec in experiment.models}
            model = model or self._find_best_model(trials)
            if model not in models:
                raise make_unknown_name_error("model", model, models)
            specs, conditions = models[model].space, models[model].conditions
            trials = [
                trial for trial in trials if (trial.split, trial.model) == (FULL_DATA_SPLIT, model)
            ]
            # Scores on different row counts are not comparable, and the smallest has most trials.
            row_count = min((trial.row_count or 0 for trial in trials), default=0)
            trials = [trial for trial in trials if (trial.row_count or 0) == row_count]
        metric = metric or experiment.primary_metric
        if metric not in (known := {*experiment.metrics}.union(*(t.metrics for t in trials))):
            raise make_unknown_name_error("metric", metric, sorted(known))
        space, paths = split_space(specs, conditions)[0], get_parameter_paths(specs)
        if not space.dimensions:
            return {}
        trials = [
            trial
            for trial in trials
            if trial.score is not None and np.isfinite(trial.metrics.get(metric, np.nan))
        ]
        if len(trials) < MIN_IMPORTANCE_TRIALS:
            raise InputError(
                f"Importances need {MIN_IMPORTANCE_TRIALS} trials with a value of {metric!r}, "
                f"and the run has {len(trials)}."
            )
        points = np.array([space.encode(flatten_params(t.params, paths)) for t in trials])
        goals = build_goals(experiment)
        sign = -1 if (metric, "max") in zip(goals.metrics, goals.modes, strict=True) else 1
        losses = sign * np.array([trial.metrics[metric] for trial in trials])
        return compute_param_importances(space, points, losses, _compute_progress(trials))

    def _read_trials(self) -> list[StoredTrial]:
        return read_stored_trials(self.directory, self.directory.read_experiment())

    def _filter_full_data(self, trials: list[StoredTrial]) -> list[StoredTrial]:
        return filter_full_data(trials, self.experiment)

    def _find_best_model(self, trials: list[StoredTrial]) -> str:
        summary = read_final_summary(self.directory, self.experiment)
        if summary and summary["best"]:
            return summary["best"]["model"]
        return self._find_best_trial(trials).model

    def _find_best_trial(self, trials: list[StoredTrial]) -> StoredTrial:
        goals, trials = build_goals(self.experiment), self._filter_full_data(trials)
        completed = [trial.metrics for trial in trials if trial.status is TrialStatus.OK]
        if not completed:
            raise InputError(f"No trial of the run at {self.directory} has completed.")
        if not (front := select_pareto_front(trials, goals)):
            raise InputError(describe_infeasibility(goals, completed))
        if goals.objective_count > 1:
            raise InputError(
                f"The run has several objectives ({', '.join(goals.metrics)}), so no one trial is "
                "the best. Choose a row of get_pareto_front()."
            )
        return front[0]

    def _build_identity_columns(self, trials: list[StoredTrial]) -> dict[str, Any]:
        experiment, columns = self.experiment, dict[str, Any]()
        if not experiment.objective or experiment.repeats * len(experiment.searchers) > 1:
            columns["search"] = [trial.search for trial in trials]
        columns["evaluation"] = np.array([trial.evaluation for trial in trials], int)
        if not experiment.objective:
            columns["model"] = [trial.model for trial in trials]
        if experiment.sample_rows is not None:
            columns["rows"] = [trial.row_count for trial in trials]
        return columns | {"status": [trial.status.label for trial in trials]}

    def _build_frame(self, trials: list[StoredTrial]) -> pd.DataFrame:
        experiment, identity = self.experiment, self._build_identity_columns(trials)
        details: dict[str, Any] = {"feasible": np.array([t.is_feasible for t in trials], bool)}
        if any(trial.reports_json for trial in trials):
            details["last_step"] = [_get_last_step(trial) for trial in trials]
        details |= {
            "seconds": [trial.seconds for trial in trials],
            "start_time": pd.to_datetime([t.start_time for t in trials], unit="s", utc=True),
            "worker": [trial.worker for trial in trials],
            "error_message": [trial.error for trial in trials],
        }
        paths = get_parameter_paths(experiment.space)
        for spec in experiment.models:
            paths |= get_parameter_paths(spec.space)
        taken = [*identity, *details]
        metrics = _build_columns([t.metrics for t in trials], experiment.metrics, "metrics/", taken)
        flat_params = [restore_objects(flatten_params(trial.params, paths), {}) for trial in trials]
        params = _build_columns(flat_params, paths, "params/", [*taken, *metrics])
        return pd.DataFrame(identity | params | metrics | details)


def filter_full_data(trials: list[StoredTrial], experiment: "Experiment") -> list[StoredTrial]:
    """Keep the trials whose scores can be ranked: no outer folds, and no smaller row samples."""
    trials = [t for t in trials if experiment.objective or t.split == FULL_DATA_SPLIT]
    row_count = max((t.row_count or 0 for t in trials if t.status is TrialStatus.OK), default=0)
    return [trial for trial in trials if (trial.row_count or 0) >= row_count]


def _build_columns(
    rows: list[dict[str, Any]], first_names: Iterable[str], prefix: str, taken: Iterable[str]
) -> dict[str, list[Any]]:
    """Return a column for each key in `rows`, with `prefix` on a name that is in `taken`."""
    names = dict.fromkeys([*first_names, *(name for row in rows for name in row)])
    taken, columns = set(taken), dict[str, list[Any]]()
    for name in names:
        column = name
        while column in taken or (column != name and column in names):
            column = prefix + column
        taken.add(column)
        columns[column] = [row.get(name) for row in rows]
    return columns


def _get_last_step(trial: StoredTrial) -> float | None:
    return max((step for step, _ in trial.decode_reports()), default=None)


def _compute_progress(trials: list[StoredTrial]) -> np.ndarray:
    """Return 1 for a completed trial, and for a pruned one its last step on a log scale."""
    steps = np.log1p([max(_get_last_step(trial) or 0, 0) for trial in trials])
    is_partial = [t.status is TrialStatus.PRUNED and bool(t.reports_json) for t in trials]
    return np.where(is_partial, steps / (steps.max() or 1.0), 1.0)
