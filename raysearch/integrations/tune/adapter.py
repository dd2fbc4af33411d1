"""The implementation of Tune's `Searcher` interface on top of `Search`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ray.tune.result import DEFAULT_METRIC
from ray.tune.search import Searcher

from raysearch.errors import InputError, format_names
from raysearch.integrations.tune.domains import TuneSpaceAdapter
from raysearch.integrations.tune.priors import (
    create_prior,
    read_trial_priors,
)
from raysearch.integrations.tune.restorable import Config, Names, RestorableSearcher


class SwarmSearcher(RestorableSearcher):
    """The base class of the public Searchers."""

    # A class-level default, because a searcher unpickled from `tuner.pkl` may lack it.
    _tuner_resolves_placeholders = False

    @property
    def constraints(self) -> dict[str, dict[str, float]]:
        """The bounds by metric name, which `SurrogateScheduler` adopts."""
        return {name: dict(bounds) for name, bounds in self._constraints.items()}

    @property
    def population_std(self) -> float:
        """The spread of the population in the unit cube, or NaN before there is a space."""
        return self._trial_log.population_std if self._trial_log else math.nan

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: Config, **spec: Any
    ) -> bool:
        searcher_metric = None if self.metric == DEFAULT_METRIC else self.metric
        if mode and (goals := self._goals):
            names = goals.metrics if searcher_metric else [metric]
            if (own_mode := dict(zip(names, goals.modes, strict=True)).get(metric, mode)) != mode:
                raise InputError(f"The searcher has mode={own_mode!r} and the Tuner mode={mode!r}.")
        self._set_metric_and_mode(searcher_metric or metric, self.mode or mode)
        self._apply_priors()  # before Tune's placeholders replace the objects of `space`
        template = TuneSpaceAdapter(config)
        if self._template is None:
            template = TuneSpaceAdapter(config, self._conditions)
            self._initialize_search(template, self._deferred_state)
        elif template.space.dimensions:
            # Suggestions must contain the placeholders that Tune substituted in `config`.
            template = TuneSpaceAdapter(config, self._template.translate_conditions(template))
            self._initialize_search(template, self.get_state())
        # Tune merges each suggestion into `config`, its own copy of the `param_space`, and would
        # pass an inactive parameter's domain to the trial. Only Tune itself passes a `spec`.
        for key in template.conditional_keys if spec else ():
            del config[key]
        self._tuner_resolves_placeholders = self._template is template
        if self._trial_log:
            # A new Tuner does not run the earlier trials. `Tuner.restore` calls `restore` next.
            self._trial_log.requeue_running()
        return True

    def suggest(self, trial_id: str) -> Config | str | None:  # type: ignore[override]
        """Return a config, None during a published phase, or FINISHED for an exhausted space."""
        name = type(self).__name__
        if self._template is None or self._trial_log is None:
            raise InputError(
                f"{name} {self._no_space_reason}. Pass it a space, or the Tuner a param_space."
            )
        if self._template.placeholder_names and not self._tuner_resolves_placeholders:
            raise InputError(
                "Tune does not save the objects and sample_from functions of a param_space, so "
                f"{name} cannot restore {format_names(self._template.placeholder_names)}. Pass "
                "param_space to Tuner.restore, or to the new Tuner."
            )
        if self.mode is None:
            raise InputError(
                f"{name} needs a metric and a mode. Pass them to its constructor, or to "
                "TuneConfig along with a param_space."
            )
        if (params := self._trial_log.start_trial(trial_id)) is not None:
            return self._template.build_config(params)
        return Searcher.FINISHED if self._trial_log.is_exhausted else None

    def on_trial_result(self, trial_id: str, result: Config) -> None:
        if self._trial_log and self._goals:
            self._trial_log.record_heartbeat(trial_id)
            if (step := self._progress.record_result(trial_id, result, self._goals)) is not None:
                outcome = self._goals.to_outcome(self._progress.trials[trial_id].metrics)
                self._trial_log.report_step(trial_id, step, outcome)

    def on_trial_complete(
        self, trial_id: str, result: Config | None = None, error: bool = False
    ) -> None:
        if not (self._trial_log and self._goals):
            return
        if error:
            # Tune passes no result with an error. `Repeater` passes the mean of the valid
            # repeats, with the error flag of whichever repeat finished last.
            self._progress.trials.pop(trial_id, None)
        trial, is_pruned = self._progress.finish_trial(trial_id, result or {}, self._goals)
        outcome = self._goals.to_outcome(trial.metrics)
        if trial.step is not None:
            self._trial_log.report_step(trial_id, trial.step, outcome, is_last=True)
        self._trial_log.complete_trial(trial_id, outcome, is_pruned)

    def add_evaluated_point(
        self,
        parameters: Config,
        value: float | Sequence[float] | Mapping[str, float] | None,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Learn from a result that was obtained elsewhere.

        `value` is a number, one number per metric, or a dict of metrics. If it is None, a `pruned`
        point takes the last of its `intermediate_values`.
        """
        if value is None and pruned and intermediate_values:
            value = intermediate_values[-1]
        self._pending_priors.append([create_prior(parameters, None if error else value, pruned)])
        self._apply_priors()

    def add_evaluated_trials(self, trials_or_analysis: Any, metric: Names = None) -> None:
        """Learn from a `ResultGrid`, an `ExperimentAnalysis`, or Tune's trials or results.

        `metric` is the name of the objective in those trials, and by default this searcher's.
        """
        time_attr, max_steps = self._progress.time_attr, self._progress.max_steps
        self._pending_priors.append(
            read_trial_priors(trials_or_analysis, metric, time_attr, max_steps)
        )
        self._apply_priors()

    def on_pause(self, trial_id: str) -> None:
        """Required by `HyperBandForBOHB`. A paused trial stays pending until it completes."""

    def on_unpause(self, trial_id: str) -> None:
        """Required by `HyperBandForBOHB`."""
