"""A Tune callback that writes one TensorBoard run for a whole search."""

import inspect
import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.result import DEFAULT_METRIC
from ray.tune.utils import flatten_dict

from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, RaysearchError
from raysearch.integrations.tune.adapter import SwarmSearcher
from raysearch.storage.records import TrialStatus
from raysearch.storage.tensorboard import SearchEventWriter, TrialDetails

EVENT_FILE_PATTERN = "events.out.tfevents.*.raysearch"
logger = logging.getLogger("raysearch")


class ConvergenceCallback(tune.Callback):
    """Write the convergence curves of a Tuner for TensorBoard, as a raysearch run does.

    It writes the best score by trials and by time, each trial's score, parameters and duration,
    and an HParams row per trial. They go to a new subdirectory named after the Tuner's experiment,
    and `Tuner.restore` continues them. No other log is changed.

    Parameters
    ----------
    log_directory : str or path
        A local directory, or a URI such as `s3://bucket/tensorboard`.
    metric : str, optional
        The reported key to plot. The default is that of the `TuneConfig` or its searcher.
    mode : {"min", "max"}, optional
        The direction of `metric`. It is required if `metric` is not the Tuner's.

    Examples
    --------
    >>> from ray import tune
    >>> run_config = tune.RunConfig(callbacks=[ConvergenceCallback("tensorboard")])
    """

    def __init__(
        self,
        log_directory: str | os.PathLike[str],
        metric: str | None = None,
        mode: Literal["min", "max"] | None = None,
    ) -> None:
        if mode not in (None, "min", "max"):
            raise InputError(f"mode must be 'min' or 'max', not {mode!r}.")
        self._log_directory = StoragePath.from_uri(log_directory)
        self._requested_metric, self._requested_mode = metric, mode
        self._restored_state: dict[str, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # `tuner.pkl` holds only the arguments. The curves are in the snapshots, from `get_state`.
        return type(self), (str(self._log_directory), self._requested_metric, self._requested_mode)

    def setup(self, *args: Any, **info: Any) -> None:
        arguments = _get_tune_arguments()
        searchers = _list_nested_searchers(arguments.get("search_alg"))
        self._searcher = searchers[-1] if searchers else None
        self._metric, self._sign = self._resolve_objective(arguments, searchers)
        state, self._restored_state = self._restored_state, None
        self._run_name: str = (
            state["run_name"] if state else self._reserve_run_name(arguments.get("name") or "tune")
        )
        self._points: list[tuple[Any, ...]] = []  # the arguments of `_add_point`
        self._best_score = math.nan
        if state and self._log_directory.is_local:  # the writer replaces the objects in a bucket
            for file in Path((self._log_directory / self._run_name).key).rglob(EVENT_FILE_PATTERN):
                file.unlink()
        self._exit_stack, self._has_warned = ExitStack(), False
        tag = "metric" if self._metric == DEFAULT_METRIC else self._metric
        self._writer = self._exit_stack.enter_context(SearchEventWriter(self._log_directory, tag))
        for point in state["points"] if state else ():
            self._add_point(*point)

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._record_trial(trial, self._get_score(trial))

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._record_trial(trial, math.nan)

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        with self._warn_on_storage_error(), self._exit_stack:
            # Tune calls no hook for the trials that `time_budget_s` or a `Stopper` terminates.
            recorded_ids = {trial_id for trial_id, *_ in self._points}
            for trial in trials:
                is_unrecorded = trial.trial_id not in recorded_ids
                if is_unrecorded and trial.status == Trial.TERMINATED:
                    self._record_trial(trial, self._get_score(trial))
            if self._points and all(trial.is_finished() for trial in trials):
                self._writer.write_result(self._run_name, self._best_score)

    def get_state(self) -> dict[str, Any]:
        return {"run_name": self._run_name, "points": list(self._points)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._restored_state = state  # Tune calls `setup` next

    def _resolve_objective(
        self, arguments: dict[str, Any], searchers: list[Any]
    ) -> tuple[str, int]:
        """Return the metric's key, and the sign that converts its values to losses."""
        metric, mode = arguments.get("metric"), arguments.get("mode")
        for searcher in reversed(searchers):
            metric = metric or getattr(searcher, "metric", None)
            mode = mode or getattr(searcher, "mode", None)
        if self._requested_metric not in (None, metric):
            metric, mode = self._requested_metric, None if metric else mode
        mode = self._requested_mode or mode
        metric = metric or (DEFAULT_METRIC if mode else None)
        if not isinstance(metric, str) or mode not in ("min", "max"):
            raise InputError(
                f"ConvergenceCallback needs one metric and its mode, not metric={metric!r} and "
                f"mode={mode!r}. Pass them to ConvergenceCallback or to TuneConfig."
            )
        return metric, -1 if mode == "max" else 1

    def _reserve_run_name(self, experiment_name: str) -> str:
        """Return `experiment_name`, with a numeric suffix if that run already has event files."""
        for number in count(1):
            name = experiment_name if number == 1 else f"{experiment_name}-{number}"
            files = (self._log_directory / name).list_directory()
            if not any("tfevents" in file.name for file in files):
                break
        # This also raises for an unwritable directory before any trial starts.
        (self._log_directory / name / EVENT_FILE_PATTERN.replace("*", "0")).write_bytes(b"")
        return name

    def _get_score(self, trial: Trial) -> float:
        try:
            score = float(flatten_dict(trial.last_result)[self._metric])
        except (KeyError, TypeError, ValueError):
            return math.nan
        return score if math.isfinite(score) else math.nan

    def _record_trial(self, trial: Trial, score: float) -> None:
        searcher = self._searcher
        spread = searcher.population_std if isinstance(searcher, SwarmSearcher) else math.nan
        seconds = float(trial.last_result.get("time_total_s", 0.0))
        self._add_point(trial.trial_id, score, spread, trial.config, time.time() - seconds, seconds)

    def _is_improvement(self, score: float) -> bool:
        is_first = math.isnan(self._best_score) and not math.isnan(score)
        return is_first or self._sign * score < self._sign * self._best_score

    def _add_point(
        self,
        trial_id: str,
        score: float,
        spread: float,
        config: dict[str, Any] | None = None,
        start_time: float | None = None,
        seconds: float = 0.0,
    ) -> None:
        if self._is_improvement(score):
            self._best_score = score
        step = len(self._points)
        self._points.append((trial_id, score, spread, config, start_time, seconds))
        status = TrialStatus.FAILED if math.isnan(score) else TrialStatus.OK
        details = TrialDetails(config or {}, status, start_time, seconds)
        with self._warn_on_storage_error():
            self._writer.write_trial(self._run_name, step, score, self._best_score, spread, details)

    @contextmanager
    def _warn_on_storage_error(self) -> Iterator[None]:
        """Log the first failure to write. An exception in a callback would abort the search."""
        try:
            yield
        except RaysearchError as error:
            if not self._has_warned:
                logger.warning(f"ConvergenceCallback stopped writing its curves. {error}")
            self._has_warned = True


def _get_tune_arguments() -> dict[str, Any]:
    """Return the arguments of the enclosing `tune.run` call, which `Tuner.fit` also makes.

    Tune passes neither the metric, the mode, the searcher nor the experiment name to a callback.
    """
    run_code, frame = inspect.unwrap(tune.run).__code__, inspect.currentframe()
    while frame is not None and frame.f_code is not run_code:
        frame = frame.f_back
    variables = frame.f_locals if frame else {}
    return {name: variables.get(name) for name in ("metric", "mode", "search_alg", "name")}


def _list_nested_searchers(searcher: Any) -> list[Any]:
    """Return `searcher`, then each searcher that it wraps, such as a `ConcurrencyLimiter`'s."""
    if searcher is None:
        return []
    return [searcher, *_list_nested_searchers(getattr(searcher, "searcher", None))]
