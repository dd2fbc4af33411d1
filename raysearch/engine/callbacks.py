"""The functions that a caller asks to have called after each trial."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from raysearch.algorithms.space_objects import restore_objects
from raysearch.errors import InputError
from raysearch.storage.records import JournalRecord


@dataclass(frozen=True)
class FinishedTrial:
    """What a callback receives after each trial. A callback that returns True stops the run.

    Parameters
    ----------
    search, model : str
        The names of the trial's search and model, which vary in a run on a table.
    evaluation : int
        Its number in the search, from 0.
    status : {"ok", "pruned", "failed", "timeout"}
        How it ended.
    params : dict
        Its configuration.
    score : float or None
        Its value of the first objective. None if it failed.
    metrics : dict
        Every metric that it returned, or its last report if it was pruned.
    reports : list of (step, dict)
        Its intermediate results.
    is_feasible : bool
        Whether it has a score and violates no constraint.
    best_score : float or None
        The search's best score so far, this trial included, of completed and feasible trials.
    seconds : float
        Its duration.
    error : str or None
        Why it failed.

    Examples
    --------
    >>> import raysearch
    >>> def stop_at_third(trial):
    ...     return trial.evaluation == 2
    >>> space = {"x": {"low": 0.0, "high": 1.0}}
    >>> len(raysearch.optimize(lambda p: p["x"], space, callbacks=[stop_at_third]).get_trials())
    3
    """

    search: str
    model: str
    evaluation: int
    status: str
    params: dict[str, Any]
    score: float | None
    metrics: dict[str, float]
    reports: list[tuple[float, dict[str, float]]]
    is_feasible: bool
    best_score: float | None
    seconds: float
    error: str | None

    @classmethod
    def from_record(cls, record: JournalRecord, metric: str, best_score: float | None) -> Self:
        """Copy `record`, so that a callback cannot change the run's results."""
        return cls(
            search=record.search,
            model=record.model,
            evaluation=record.evaluation,
            status=record.status.label,
            params=deepcopy(record.final_params),
            score=record.score,
            metrics=record.metrics | ({} if record.score is None else {metric: record.score}),
            reports=[(step, dict(metrics)) for step, metrics in record.reports],
            is_feasible=record.is_feasible,
            best_score=best_score,
            seconds=record.seconds,
            error=record.error,
        )


# Returns whether to stop the run.
TrialListener = Callable[[FinishedTrial], bool]


def combine_callbacks(callbacks: object, user_objects: Mapping[str, Any]) -> TrialListener | None:
    """Validate `callbacks`, and return one function that calls them all, or None for none."""
    if callbacks is None:
        return None
    functions: list[Any] = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    for function in functions:
        _validate_callback(function)

    def call_callbacks(trial: FinishedTrial) -> bool:
        trial = replace(trial, params=restore_objects(trial.params, user_objects))
        # Only True stops, since a callback may return a value by accident, as `file.write` does.
        results: Sequence[object] = [function(trial) for function in functions]
        return any(result is True or result is np.True_ for result in results)

    return call_callbacks if functions else None


def _validate_callback(function: Any) -> None:
    if not callable(function):
        raise InputError(f"callbacks takes a list of functions, and {function!r} is not one.")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # some built-in functions have none
        return
    try:
        signature.bind(None)
    except TypeError:
        raise InputError(
            f"A callback takes one argument, the finished trial, not {signature}."
        ) from None
