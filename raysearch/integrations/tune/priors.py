"""Results from outside a Searcher's own trials: given values, Tune trials and stored runs."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from ray.tune import ExperimentAnalysis, Result, ResultGrid
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from raysearch.algorithms.containers import copy_containers
from raysearch.algorithms.goals import Goals, Outcome
from raysearch.algorithms.nested_choice import is_equal
from raysearch.algorithms.space import Choice, Space, is_number
from raysearch.algorithms.space_objects import replace_objects, restore_objects
from raysearch.errors import InputError, format_names
from raysearch.integrations.tune.domains import TuneSpaceAdapter

# A key of a record whose result is not exactly that of its parameters. No dimension has this name.
INEXACT_KEY = "/inexact"


class Prior(NamedTuple):
    """`value` has one number per objective or maps metric names to numbers; None is a failure."""

    config: Mapping[str, Any]
    value: Any
    is_pruned: bool = False
    objective_names: Sequence[str] | None = None  # in `value`, if not those of the Searcher


def create_prior(config: object, value: object, is_pruned: bool = False) -> Prior:
    if not isinstance(config, Mapping):
        raise InputError(f"An evaluated point must be a dict, not {config!r}.")
    return Prior(copy_containers(dict(config)), copy_containers(value), is_pruned)


def pair_rewards(points: Sequence[Any], rewards: Any) -> list[Prior]:
    if not isinstance(rewards, list | tuple | np.ndarray) or len(rewards) not in (0, len(points)):
        raise InputError(
            f"evaluated_rewards needs one entry for each of the {len(points)} points_to_evaluate, "
            f"but is {rewards!r}."
        )
    return list(map(create_prior, points, rewards))


def read_run_priors(run: object) -> list[Prior]:
    """Return the completed trials of a raysearch run. Of a table, only those on all its rows."""
    # Storage imports pandas and pydantic, which a Searcher does not otherwise need.
    from raysearch.storage.records import FULL_DATA_SPLIT
    from raysearch.storage.warm_start import get_run_location, read_prior_trials

    trials = read_prior_trials(run)
    if not trials:
        raise InputError(f"warm_start names {get_run_location(run)}, which has no completed trial.")
    trials = [trial for trial in trials if trial.split == FULL_DATA_SPLIT] or trials
    return [Prior(trial.params, trial.metrics) for trial in trials]


def read_trial_priors(
    source: Any, metric: str | Sequence[str] | None, time_attr: str, max_steps: float | None
) -> list[Prior]:
    """Return the ended trials of `source`. Those short of the last step count as pruned."""
    if isinstance(source, ExperimentAnalysis):
        source = source.trials
    ended: list[tuple[Mapping[str, Any], dict[str, Any] | None]] = []
    trials: Any = source if isinstance(source, list | tuple | ResultGrid) else [source]
    for trial in trials:
        if isinstance(trial, Trial):
            if trial.status in (Trial.TERMINATED, Trial.ERROR):
                is_failed = trial.status == Trial.ERROR
                ended.append((trial.config, None if is_failed else flatten_dict(trial.last_result)))
        elif not isinstance(trial, Result):
            raise InputError(
                "add_evaluated_trials takes a ResultGrid, an ExperimentAnalysis, or Tune's trials "
                f"or results, not {trial!r}."
            )
        elif (
            trial.config is not None
            and trial.metrics
            and (trial.error or trial.metrics.get("done"))
        ):
            ended.append((trial.config, None if trial.error else flatten_dict(trial.metrics)))
    steps: list[Any] = [(metrics or {}).get(time_attr) for _, metrics in ended]
    last_step = max_steps or max(filter(is_number, steps), default=0)
    names = [metric] if isinstance(metric, str) else metric
    return [
        Prior(config, metrics, is_number(step) and step < last_step, names)
        for (config, metrics), step in zip(ended, steps, strict=True)
    ]


def encode_priors(
    priors: list[Prior], template: TuneSpaceAdapter, goals: Goals
) -> list[tuple[dict[str, Any], Outcome]]:
    """Return each of one source's `priors` as a JSON record of its parameters, and its outcome."""
    _check_metrics(priors, goals)
    dimensions = template.space.dimensions
    # A stored run has placeholders for objects, which this space's choices may hold.
    user_objects: dict[str, Any] = {}
    for dimension in dimensions.values():
        if isinstance(dimension, Choice):
            replace_objects(list(dimension.values), user_objects)
    flat = [template.flatten_config(restore_objects(p.config, user_objects)) for p in priors]
    if flat and dimensions and all(dimensions.keys().isdisjoint(params) for params in flat):
        raise InputError(
            f"The evaluated points have the parameters {format_names(flat[0])}, and the space has "
            f"none of them: {format_names(dimensions)}."
        )
    # An unknown name with a single value was a constant, such as one in the Tuner's `param_space`.
    constants = {
        name
        for name, value in (flat[0] if flat else {}).items()
        if not template.has_parameter(name)
        and all(name in params and is_equal(params[name], value) for params in flat)
    }
    encoded = []
    for prior, params in zip(priors, flat, strict=True):
        record = _encode_params(template.space, params, constants)
        if prior.is_pruned:
            record[INEXACT_KEY] = True
        if not dimensions.keys().isdisjoint(record):
            encoded.append((record, _compute_outcome(prior, goals)))
    return encoded


def decode_record(space: Space, record: Mapping[str, Any]) -> dict[str, Any]:
    params = dict(record)
    for name, code in record.items():
        if isinstance(dimension := space.dimensions.get(name), Choice):
            params[name] = dimension.decode_value(code)
    return params


def _encode_params(space: Space, params: dict[str, Any], constants: set[str]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, value in space.drop_inactive(params).items():
        dimension = space.dimensions.get(name)
        if isinstance(dimension, Choice):
            value = dimension.find_code(value)
        if dimension is not None and is_number(value):
            record[name] = value.item() if isinstance(value, np.generic) else value
        elif name not in constants:
            record[INEXACT_KEY] = True
    return record


def _check_metrics(priors: list[Prior], goals: Goals) -> None:
    named = [prior for prior in priors if isinstance(prior.value, Mapping)]
    known = {name for prior in named for name in prior.value}
    names = named[0].objective_names or goals.metrics if named else ()
    if named and known.isdisjoint(names):
        raise InputError(
            f"No evaluated trial has the metric {names[0]!r}. They have: "
            f"{format_names(sorted(map(str, known)))}."
        )


def _compute_outcome(prior: Prior, goals: Goals) -> Outcome:
    value, metrics = prior.value, {}
    if value is None:
        return goals.to_outcome({})
    if isinstance(value, Mapping):
        metrics = dict(value)
        values = [metrics.get(name, math.nan) for name in prior.objective_names or goals.metrics]
    else:
        values = []
        with suppress(TypeError, ValueError):
            values = list(map(float, value if np.ndim(value) == 1 else [value]))
    if len(values) != goals.objective_count:
        raise InputError(
            f"An evaluated point needs one number for each metric ({format_names(goals.metrics)}), "
            f"or a dict of metrics, not {prior.objective_names or value!r}."
        )
    return goals.to_outcome(metrics | dict(zip(goals.metrics, values, strict=True)))
