"""Validating the settings of an `objective`, and resolving their defaults."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from raysearch.algorithms.goals import Goals
from raysearch.algorithms.space import Choice, Space, is_number
from raysearch.config.experiment import Experiment, is_placeholder
from raysearch.config.goals import build_goals
from raysearch.config.spaces import flatten_params, get_parameter_paths, split_space
from raysearch.errors import InputError, make_unknown_name_error
from raysearch.models.user_code import import_object

DEFAULT_METRIC = "score"


def resolve_function_settings(experiment: Experiment) -> None:
    """Fill in the defaults of `experiment` in place."""
    objective = experiment.objective or ""
    if is_placeholder(objective):
        experiment.title = experiment.title or objective.strip("<>")
    else:
        import_object(objective)
    experiment.metric = DEFAULT_METRIC if experiment.metric is None else experiment.metric
    goals = build_goals(experiment)
    if goals.objective_count == 1:
        experiment.metric, experiment.mode = experiment.primary_metric, experiment.modes[0]
    elif experiment.stop_at is not None:
        raise InputError("stop_at takes one objective. With several, stop the run in a callback.")
    experiment.pruner = experiment.pruner or ("surrogate" if experiment.max_steps else "none")
    if experiment.pruner != "none" and experiment.max_steps is None:
        raise InputError(
            f"pruner={experiment.pruner!r} needs max_steps, the last step that a trial reports."
        )
    space = split_space(experiment.space, experiment.conditions)[0]
    paths = get_parameter_paths(experiment.space)
    for point in experiment.points_to_evaluate:
        _validate_point(flatten_params(point, paths), space, paths)
    if len(experiment.evaluated_rewards) > len(experiment.points_to_evaluate):
        raise InputError(
            f"evaluated_rewards has {len(experiment.evaluated_rewards)} results, but "
            f"points_to_evaluate has only {len(experiment.points_to_evaluate)} points."
        )
    for reward in experiment.evaluated_rewards:
        parse_reward(reward, goals)


def parse_reward(reward: Any, goals: Goals) -> dict[str, float]:
    """Return the metrics in `reward`: a dict of them, or a value for each objective."""
    values = reward if isinstance(reward, list) else [reward]
    metrics = reward if isinstance(reward, Mapping) else {}
    if not metrics and len(values) == goals.objective_count:
        metrics = dict(zip(goals.metrics, values, strict=True))
    names = list(dict.fromkeys([*goals.metrics, *goals.constraints]))
    if not all(isinstance(metrics.get(name), Real) for name in names):
        raise InputError(
            f"Each of evaluated_rewards needs a number for {' and '.join(map(repr, names))}, "
            f"which {reward!r} does not have."
        )
    return {name: metrics[name] for name in names}


def _validate_point(point: Mapping[str, Any], space: Space, paths: Mapping[str, Any]) -> None:
    """A number may lie outside its range, since a point is evaluated as given."""
    for name, value in point.items():
        if name not in paths:
            raise make_unknown_name_error("parameter, in points_to_evaluate,", name, paths)
        dimension = space.dimensions.get(name)
        if isinstance(dimension, Choice):
            is_numeric = is_number(value) and any(map(is_number, dimension.values))
            if value not in dimension.values and not is_numeric:
                raise InputError(
                    f"In points_to_evaluate, {name} must be one of {list(dimension.values)}, "
                    f"not {value!r}."
                )
        elif dimension is not None and not is_number(value):
            raise InputError(f"In points_to_evaluate, {name} must be a number, not {value!r}.")
