"""The surrogate pruner as a Tune scheduler."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.experiment import Trial
from ray.tune.result import DEFAULT_METRIC, TRAINING_ITERATION
from ray.tune.schedulers import FIFOScheduler
from ray.tune.utils import flatten_dict

from raysearch.algorithms.curves import is_at_checkpoint
from raysearch.algorithms.dimensions import is_number
from raysearch.algorithms.goals import Goals, parse_constraints
from raysearch.algorithms.pruners import MIN_CURVE_COUNT, SurrogatePruner
from raysearch.errors import InputError, format_names
from raysearch.integrations.tune.config_encoder import ConfigEncoder, FlatConfig, flatten_config

Result = dict[str, Any]
# The space is inferred again once the trial count has grown by this fraction, or by this count.
ENCODER_GROWTH, MAX_ENCODER_AGE = 0.25, 32


@dataclass
class _RunningTrial:
    index: int
    metrics: Result = field(default_factory=dict)  # the latest value of each
    is_pruned: bool = False


class SurrogateScheduler(FIFOScheduler):
    """A Tune scheduler that stops a trial when its predicted chance of winning is low.

    It works with any ``search_alg``, or none. ``metric``, ``mode`` and ``constraints`` default to
    those of the searcher, and then to those of the ``TuneConfig``.

    Parameters
    ----------
    metric : str or list of str, optional
        The objectives. With several, a trial wins by being non-dominated. An objective may be
        absent from all results but the last.
    mode : {"min", "max"} or list of them, optional
        The direction of each objective.
    constraints : mapping, optional
        Bounds on metrics, such as ``{"latency": {"max": 5}}``. Only a feasible trial can win.
    time_attr : str, default "training_iteration"
        The reported key that measures a trial's progress.
    max_t : float, optional
        The value of ``time_attr`` at which a trial is complete, and is stopped. By default, trials
        end by themselves, and none is pruned until one has done so.

    Examples
    --------
    >>> from ray import tune
    >>> from raysearch import ImprovedSparrowSearch
    >>> tune_config = tune.TuneConfig(
    ...     search_alg=ImprovedSparrowSearch(),
    ...     scheduler=SurrogateScheduler(max_t=50),
    ...     metric="loss",
    ...     mode="min",
    ... )
    >>> tune_config.scheduler.debug_string()
    'Using SurrogateScheduler: 0 trials pruned.'
    """

    def __init__(
        self,
        metric: str | Sequence[str] | None = None,
        mode: str | Sequence[str] | None = None,
        *,
        constraints: Mapping[str, Mapping[str, float]] | None = None,
        time_attr: str = TRAINING_ITERATION,
        max_t: float | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(time_attr, str) or not time_attr:
            raise InputError(f"time_attr must be the name of a reported key, not {time_attr!r}.")
        if max_t is not None and not (is_number(max_t) and max_t > 0):
            raise InputError(f"max_t must be a positive number, not {max_t!r}.")
        if metric is not None:
            Goals(metric, "min" if mode is None else mode)
        self._own_settings = metric, mode, constraints and parse_constraints(constraints)
        self._tuner_settings: tuple[str | None, str | None] = None, None
        self._time_attr, self._max_t = time_attr, max_t
        self._goals: Goals | None = None
        self._encoder = ConfigEncoder(())
        self._pruner = SurrogatePruner(self._encoder.space, max_t)
        self._configs: dict[int, FlatConfig] = {}
        self._running: dict[str, _RunningTrial] = {}
        self._restored_trials: list[Trial] = []
        self._seen_trial_ids: set[str] = set()
        self._reported_keys: set[str] = set()
        self._trial_count = self._next_encoding_count = self._pruned_count = 0
        self._completed_count = 0

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        """Take the ``TuneConfig``'s metric and mode, which must not contradict the scheduler's."""
        own_metric, own_mode, _ = self._own_settings
        if mode and own_mode and (own_metric or isinstance(own_mode, str)):
            goals = Goals(own_metric or metric or DEFAULT_METRIC, own_mode)
            if dict(zip(goals.metrics, goals.modes, strict=True)).get(metric or "", mode) != mode:
                raise InputError(f"The scheduler has mode={own_mode!r} and the Tuner {mode=}.")
        self._tuner_settings = metric, mode
        return True

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._goals = self._goals or self._resolve_goals(tune_controller)
        # Tune saves no scheduler state, but `Tuner.restore` adds the earlier trials again.
        if trial.status == Trial.TERMINATED and trial.trial_id not in self._seen_trial_ids:
            self._restored_trials.append(trial)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: Result) -> str:
        self._goals = self._goals or self._resolve_goals(tune_controller)
        self._replay_restored_trials()
        self._check_reported_keys()
        running, step = self._record_result(trial, result)
        if step is None:
            return self.CONTINUE
        if self._max_t is not None and step >= self._max_t:
            # One more result may hold the metrics that are reported only at the end.
            is_complete = step > self._max_t or running.metrics.keys() >= set(self._metric_names)
            return self.STOP if is_complete else self.CONTINUE
        curve = self._pruner.pending[running.index]
        if curve.steps and is_at_checkpoint(curve.steps, len(curve.steps) - 1):
            rule = self._pruner.build_stopping_rule(running.index)
            running.is_pruned |= rule is not None and rule.should_stop(curve.steps, curve.outcomes)
        return self.STOP if running.is_pruned else self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Result) -> None:
        running, _ = self._record_result(trial, result)
        self._finish_trial(trial, running.metrics)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        self._finish_trial(trial, {})

    def on_trial_remove(self, tune_controller: Any, trial: Trial) -> None:
        self._finish_trial(trial, {})

    def debug_string(self) -> str:
        return f"Using SurrogateScheduler: {self._pruned_count} trials pruned."

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(vars(self)))

    def restore(self, checkpoint_path: str) -> None:
        vars(self).update(cloudpickle.loads(Path(checkpoint_path).read_bytes()))

    @property
    def _metric_names(self) -> tuple[str, ...]:
        return (*self._goals.metrics, *self._goals.constraints) if self._goals else ()

    def _resolve_goals(self, tune_controller: Any) -> Goals:
        searcher: Any = getattr(tune_controller, "search_alg", None)
        while hasattr(searcher, "searcher"):  # a `SearchGenerator`, a limiter or a repeater
            searcher = searcher.searcher
        metric, mode, constraints = self._own_settings
        searcher_settings = getattr(searcher, "metric", None), getattr(searcher, "mode", None)
        for other_metric, other_mode in (searcher_settings, self._tuner_settings):
            metric = metric or (None if other_metric == DEFAULT_METRIC else other_metric)
            if mode is None and other_metric in (metric, None, DEFAULT_METRIC):
                mode = other_mode
        if mode is None:
            raise InputError(
                "SurrogateScheduler needs a metric and a mode. Pass them to its constructor, to "
                "the searcher or to TuneConfig."
            )
        if constraints is None:
            constraints = getattr(searcher, "constraints", None)
        return Goals(metric or DEFAULT_METRIC, mode, constraints)

    def _record_result(self, trial: Trial, result: Result) -> tuple[_RunningTrial, float | None]:
        """Return the trial's state, and the step of `result` if it has one."""
        running = self._running.get(trial.trial_id) or self._start_trial(trial)
        metrics = {name: result[name] for name in self._metric_names if name in result}
        running.metrics |= metrics
        self._reported_keys.update(metrics)
        if not is_number(step := result.get(self._time_attr, math.nan)):
            return running, None
        self._reported_keys.add(self._time_attr)
        if metrics and self._goals:
            self._pruner.add_report(running.index, float(step), self._goals.to_outcome(metrics))
        return running, float(step)

    def _start_trial(self, trial: Trial) -> _RunningTrial:
        index, pruner = self._trial_count, self._pruner
        self._trial_count += 1
        self._configs[index] = flatten_config(trial.config)
        if index >= self._next_encoding_count:
            self._next_encoding_count = (
                index + 1 + min(int(ENCODER_GROWTH * index), MAX_ENCODER_AGE)
            )
            kept = (*pruner.pending, *pruner.finished, index)
            self._configs = {key: self._configs[key] for key in kept}
            self._encoder = encoder = ConfigEncoder(self._configs.values())
            points = {key: encoder.encode_config(config) for key, config in self._configs.items()}
            pruner.set_space(encoder.space, points)
        pruner.add_trial(index, self._encoder.encode_config(self._configs[index]))
        self._seen_trial_ids.add(trial.trial_id)
        self._running[trial.trial_id] = running = _RunningTrial(index)
        return running

    def _finish_trial(self, trial: Trial, metrics: Result) -> None:
        if (running := self._running.pop(trial.trial_id, None)) and self._goals:
            outcome = self._goals.to_outcome(metrics)
            self._pruner.finish_trial(running.index, outcome, is_pruned=running.is_pruned)
            self._pruner.revise_estimates()  # unused, since a searcher makes its own
            self._pruned_count += running.is_pruned
            self._completed_count += bool(metrics) and not running.is_pruned

    def _check_reported_keys(self) -> None:
        """Raise for a misspelt name, which would silently disable pruning."""
        missing = {*self._metric_names, self._time_attr} - self._reported_keys
        if missing and self._completed_count >= MIN_CURVE_COUNT:
            raise InputError(
                f"SurrogateScheduler needs {format_names(sorted(missing))}, which no trial has "
                "reported. Check metric, constraints and time_attr."
            )

    def _replay_restored_trials(self) -> None:
        trials, self._restored_trials = self._restored_trials, []
        steps = [flatten_dict(trial.last_result).get(self._time_attr) for trial in trials]
        final_step = max(filter(is_number, steps), default=0)
        for trial, step in zip(trials, steps, strict=True):
            for result in (*_read_logged_results(trial), trial.last_result):
                running, _ = self._record_result(trial, flatten_dict(result))
            running.is_pruned = is_number(step) and step < min(final_step, self._max_t or math.inf)
            self._finish_trial(trial, running.metrics)


def _read_logged_results(trial: Trial) -> list[Result]:
    """The results in a trial's ``result.json``, up to the first that cannot be read."""
    results: list[Result] = []
    if trial.storage is None:
        return results
    try:
        with trial.storage.storage_filesystem.open_input_stream(
            f"{trial.path}/result.json"
        ) as file:
            for line in file.read().splitlines():
                results.append(json.loads(line))
    except (OSError, ValueError):
        pass  # the log is optional, and a crash can truncate it
    return results
