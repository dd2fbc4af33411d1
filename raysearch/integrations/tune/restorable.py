"""A Searcher's settings and search, and how they are saved and restored."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ray.tune.result import DEFAULT_METRIC
from ray.tune.search import Searcher

from raysearch.algorithms.conditions import Conditions, parse_conditions
from raysearch.algorithms.containers import copy_containers
from raysearch.algorithms.goals import Goals, parse_constraints
from raysearch.algorithms.search import Search, create_rng, resolve_algorithm_settings
from raysearch.errors import InputError
from raysearch.integrations.tune.domains import TuneSpaceAdapter
from raysearch.integrations.tune.priors import (
    encode_priors,
    pair_rewards,
    read_run_priors,
)
from raysearch.integrations.tune.progress import ProgressTracker, TrialProgress
from raysearch.integrations.tune.saved_state import (
    READABLE_FORMATS,
    STATE_FORMAT,
    deserialize_object,
    serialize_object,
    summarize_space,
)
from raysearch.integrations.tune.trial_log import TrialLog

Seed = int | Sequence[int] | None
Config = dict[str, Any]
Points = Sequence[Mapping[str, Any]] | None
Names = str | Sequence[str] | None
Bounds = Mapping[str, Mapping[str, float]] | None


def _serialize_nonempty(value: Any) -> str | None:
    return serialize_object(value) if value else None


class RestorableSearcher(Searcher):
    """Builds a search once its space is known. `algorithm` is a key of `ALGORITHMS`."""

    # Class-level defaults, because a searcher unpickled from `tuner.pkl` may lack these.
    _pickled_template: str | None = None
    _pickled_overrides: str | None = None
    _no_space_reason = "has no space"

    def __init__(
        self,
        algorithm: str,
        space: Config | None,
        metric: Names,
        mode: Names,
        constants: Mapping[str, Any],
        *,
        seed: Seed,
        published: bool,
        points_to_evaluate: Points,
        evaluated_rewards: Sequence[Any] | None,
        warm_start: object,
        conditions: Conditions | None,
        constraints: Bounds,
        time_attr: str,
        max_steps: float | None,
    ) -> None:
        self._constraints = parse_constraints(constraints)
        self._set_metric_and_mode(metric, mode)
        self._conditions: Conditions = parse_conditions(conditions)
        self._progress = ProgressTracker(time_attr, max_steps)
        resolved = resolve_algorithm_settings(algorithm, constants)
        rng = create_rng(seed)
        self._settings: dict[str, Any] = {
            "searcher": algorithm,
            "seed": int(rng.integers(2**53)) if seed is None else np.array(seed).tolist(),
            "published": bool(published),
            "constants": {key: resolved[key] for key in constants if constants[key] is not None},
        }
        self._points_to_evaluate = copy_containers(list(points_to_evaluate or ()))
        # By source, the earlier results that wait for a space and a mode.
        self._pending_priors = [] if warm_start is None else [read_run_priors(warm_start)]
        if evaluated_rewards is not None and (
            priors := pair_rewards(self._points_to_evaluate, evaluated_rewards)
        ):
            self._pending_priors.append(priors)
            self._points_to_evaluate = []
        self._template: TuneSpaceAdapter | None = None
        self._trial_log: TrialLog | None = None
        self._deferred_state: dict[str, Any] | None = None  # restored before the space was known
        if space:
            self._initialize_search(TuneSpaceAdapter(space, self._conditions), None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The `tuner.pkl` of an earlier version lacks the newer attributes, here and in the search.
        defaults: Config = {"_constraints": {}, "_conditions": {}, "_pending_priors": []}
        vars(self).update({**defaults, "_progress": ProgressTracker(), **state})
        if "_progress" not in state:
            self._set_metric_and_mode(self.metric, self.mode)
            if self._template:
                self._initialize_search(self._template, self.get_state())

    def get_state(self) -> dict[str, Any]:
        """Return the settings, the space and the ask/tell log as JSON-compatible data."""
        priors = {"pickled_priors": _serialize_nonempty(self._pending_priors)}
        state = {
            "format": STATE_FORMAT,
            **self._settings,
            "metric": self.metric,
            "mode": self.mode,
            "constraints": copy_containers(self._constraints),
            "pickled_conditions": _serialize_nonempty(self._conditions),
            "progress": self._progress.get_state(),
            **priors,
        }
        if self._template is None or self._trial_log is None:
            return (self._deferred_state or state) | priors
        return state | {
            "space": summarize_space(self._template.space),
            "pickled_template": self._pickled_template,
            "first": copy_containers(self._point_records),
            "pickled_overrides": self._pickled_overrides,
            **self._trial_log.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        header = state.get("format"), state.get("searcher")
        if header[0] not in READABLE_FORMATS or header[1] != self._settings["searcher"]:
            raise InputError(
                f"{type(self).__name__} reads state of format 1 to {STATE_FORMAT} saved by its own "
                f"class, not format {header[0]!r} saved by {header[1]!r}."
            )
        self._settings = {key: state[key] for key in self._settings}
        self._constraints = state.get("constraints", {})
        self._set_metric_and_mode(state["metric"] or self.metric, state["mode"] or self.mode)
        self._deferred_state = state if "log" in state else None
        self._restore_progress(state)
        if not self._conditions and (pickled_conditions := state.get("pickled_conditions")):
            self._conditions = deserialize_object(pickled_conditions)
        if "log" in state or state.get("pickled_priors"):
            pickled_priors = state.get("pickled_priors")
            self._pending_priors = deserialize_object(pickled_priors) if pickled_priors else []
        template = self._template
        if template and self._conditions and not template.conditions:
            template = self._load_template(state) or template
        if template := template or self._load_template(state):
            self._initialize_search(template, self._deferred_state)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_text(json.dumps(self.get_state()), encoding="utf-8")

    def restore(self, checkpoint_path: str) -> None:
        try:
            self.set_state(dict(json.loads(Path(checkpoint_path).read_bytes())))
        except InputError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{checkpoint_path} is not a saved searcher: {error!r}.") from error

    def _set_metric_and_mode(self, metric: Names, mode: Names) -> None:
        self._goals: Goals | None = None
        if metric or mode is not None:
            goals = Goals(
                metric or DEFAULT_METRIC, "min" if mode is None else mode, self._constraints
            )
            self._goals = None if mode is None else goals
            # Tune requires a metric and a mode of the same type.
            metric, modes = (list(goals.metrics), list(goals.modes))
            if goals.objective_count == 1:
                metric, mode = metric[0], mode and modes[0]
            else:
                mode = mode and modes
        super().__init__(metric or None, mode)  # type: ignore[arg-type]

    def _apply_priors(self) -> None:
        while self._pending_priors and self._template and self._trial_log and self._goals:
            priors = self._pending_priors.pop(0)
            for record, outcome in encode_priors(priors, self._template, self._goals):
                self._trial_log.add_result(record, outcome)

    def _restore_progress(self, state: dict[str, Any]) -> None:
        if "progress" in state:
            self._progress = ProgressTracker.from_state(state["progress"])
            return
        sign = -1 if self.mode == "max" else 1
        self._progress.trials = {
            trial_id: TrialProgress({self.metric: sign * loss})
            for trial_id, loss in state.get("latest_scores", {}).items()
        }

    def _initialize_search(self, template: TuneSpaceAdapter, state: dict[str, Any] | None) -> None:
        space = template.space
        if state and state["space"] != summarize_space(space):
            names = [entry[0] for entry in state["space"]]
            raise InputError(f"This searcher already has another space, over {names}: not {space}.")
        records = (
            state["first"]
            if state
            else [template.serialize_point(point) for point in self._points_to_evaluate]
        )
        if state:
            pickled_overrides = state.get("pickled_overrides")
            overrides = deserialize_object(pickled_overrides) if pickled_overrides else []
        else:
            overrides = [template.extract_overrides(point) for point in self._points_to_evaluate]
            pickled_overrides = serialize_object(overrides) if any(overrides) else None
        initial_params = [
            template.deserialize_point(record | override)
            for record, override in zip(records, overrides or [{}] * len(records), strict=True)
        ]
        search = Search(
            space,
            first=initial_params,
            objective_count=len(self.metric) if isinstance(self.metric, list) else 1,
            constraint_count=len(self._constraints),
            max_steps=self._progress.max_steps,
            **self._settings,
        )
        trial_log = TrialLog(search)
        if state:
            trial_log.replay_state(state)
        self._store_template(template, state)
        self._pickled_overrides = pickled_overrides
        self._template, self._point_records = template, records
        self._trial_log, self._deferred_state = trial_log, None
        self._apply_priors()

    def _store_template(self, template: TuneSpaceAdapter, state: dict[str, Any] | None) -> None:
        """Pickle the space for `get_state`, preferring a version that has the real objects."""
        self._pickled_template = self._pickled_template or (state or {}).get("pickled_template")
        if not (self._pickled_template and template.placeholder_names):
            # A state without the space still restores into a searcher that has one.
            with suppress(Exception):
                self._pickled_template = serialize_object(template)

    def _load_template(self, state: dict[str, Any]) -> TuneSpaceAdapter | None:
        """Return the space in `state`, or None, which defers the replay to a `param_space`."""
        if not (pickled_template := state.get("pickled_template")):
            return None
        try:
            template: TuneSpaceAdapter = deserialize_object(pickled_template)
        except Exception as error:  # unpickling imports the modules of the space's objects
            self._no_space_reason = f"has no space, because loading the saved one raised {error!r}"
            return None
        return template
