"""Resolving a model's search space and its initial configurations."""

import json
from collections.abc import Mapping
from itertools import product
from typing import Any

from raysearch.algorithms.space import Dimension, Space
from raysearch.config.experiment import Experiment, ModelSpec
from raysearch.config.spaces import (
    flatten_params,
    get_parameter_paths,
    is_range,
    list_boundary_values,
    split_space,
    to_spec,
)
from raysearch.errors import InputError, make_unknown_name_error
from raysearch.evaluation.metrics import METRICS
from raysearch.models import get_builtin_model
from raysearch.models.base import Model
from raysearch.models.constraints import Constraint
from raysearch.models.custom import SklearnEstimatorModel
from raysearch.models.fidelity import ScalableModel, TableShape
from raysearch.models.pipeline import SCALING_STEPS
from raysearch.tasks import get_task


def get_pipeline_defaults(task: str | None) -> dict[str, Any]:
    """Return the parameters that every model accepts, which the pipeline applies."""
    return get_task(task).param_defaults | {"log_inputs": False}


def resolve_space(
    spec: ModelSpec,
    experiment: Experiment,
    feature_count: int,
    long_shape: TableShape | None = None,
) -> None:
    """Validate `spec.space` and `spec.starts`, and fill in their defaults in place.

    `long_shape` is given for a long table, whose spaces follow its size.
    """
    pipeline_defaults = get_pipeline_defaults(experiment.task)
    model = get_builtin_model(spec.name, experiment.task) if spec.name else None
    if model is None:
        defaults = SklearnEstimatorModel(spec.source).get_estimator_params()
        default_space, initial_params = {}, []
    else:
        defaults = pipeline_defaults | model.get_default_params(feature_count)
        dimensions = model.get_search_space(feature_count)
        initial_params = model.get_initial_params(feature_count)
        if long_shape and isinstance(model, ScalableModel):
            defaults |= model.get_long_table_defaults(long_shape)
            dimensions = model.get_long_table_space(long_shape)
            initial_params = _list_long_table_starts(model, experiment, long_shape)
        elif long_shape and experiment.automatic:
            initial_params = initial_params[:1]  # enough to tell whether it can win
        default_space = defaults | _build_default_space(model, experiment, dimensions)
        default_space |= {name: defaults[name] for name in model.get_inactive_params(spec.space)}
        if isinstance(model, ScalableModel):
            defaults = {name: p.default for name, p in model.optional_params.items()} | defaults
    valid_names = defaults.keys() | pipeline_defaults.keys()
    for name, value in spec.space.items():
        if name not in valid_names:
            raise make_unknown_name_error(f"{spec.label} parameter", name, sorted(valid_names))
        if model is not None:
            spec.space[name] = _resolve_param(model, spec.source, name, value, defaults[name])
    if model is not None:
        _check_coupled_params(model, default_space | spec.space)
    overridden = {name for name, value in spec.space.items() if value != default_space.get(name)}
    spec.space = default_space | spec.space
    (space, fixed), paths = split_space(spec.space), get_parameter_paths(spec.space)
    if spec.starts is None:
        if not (long_shape and isinstance(model, ScalableModel)):
            initial_params = [{}, *initial_params]  # the untuned model
        starts = [_clip_params(defaults | p, space, overridden) for p in initial_params]
        spec.starts = list({json.dumps(start): start for start in starts}.values())
        if experiment.published:
            spec.starts = []
    starts = [flatten_params(start, paths) for start in spec.starts]
    for start in starts:
        for name in start.keys() - paths.keys() - valid_names:
            suggestions = sorted({*paths, *valid_names})
            raise make_unknown_name_error(f"{spec.label} parameter", name, suggestions)
        if model is not None:
            for name in start.keys() & defaults.keys():
                constraint = model.get_constraint(name, defaults[name])
                _check_value(spec.source, name, start[name], constraint, defaults[name])
    # A start may repeat a fixed value, as a run's best parameters do, or override one.
    spec.starts = [
        _clip_params(defaults, space, overridden)
        | {name: value for name, value in start.items() if (name, value) not in fixed.items()}
        for start in starts
    ]


def _list_long_table_starts(
    model: ScalableModel, experiment: Experiment, shape: TableShape
) -> list[dict[str, Any]]:
    """The first is always promoted, so its target scale is the one that suits the metric."""
    uses_log = not METRICS[experiment.primary_metric].is_quadratic
    starts = [{}, {"log_target": not uses_log}, *model.get_long_table_starts(shape)]
    return [{"log_target": uses_log} | start for start in starts]


def _build_default_space(
    model: Model, experiment: Experiment, dimensions: dict[str, Dimension]
) -> dict[str, Any]:
    """Return the specs of the parameters that are searched unless `experiment` overrides them."""
    dimensions = dimensions | get_task(experiment.task).param_space
    specs = {name: to_spec(dimension) for name, dimension in dimensions.items()}
    has_scaling_step = any(step.step in SCALING_STEPS for step in experiment.all_steps)
    if model.scales_inputs and not (experiment.published or has_scaling_step):
        specs["log_inputs"] = [False, True]
    return specs


def _resolve_param(model: Model, model_name: str, name: str, spec: Any, default: Any) -> Any:
    """Validate a user's value, choices or range, and resolve "default" and `integer`."""
    if spec == "default":
        spec = default
    constraint = model.get_constraint(name, default)
    if not is_range(spec):
        for value in spec if isinstance(spec, list) else [spec]:
            _check_value(model_name, name, value, constraint, default)
        return spec
    if constraint.is_integer and spec.get("integer") is False:
        raise InputError(f"{model_name}'s {name} is a whole number, so `integer` cannot be false.")
    for bound in ("low", "high"):
        if bound in spec:
            _check_value(model_name, name, spec[bound], constraint, default)
    spec.setdefault("integer", constraint.is_integer or isinstance(default, int))
    return spec


def _check_value(
    model_name: str, name: str, value: Any, constraint: Constraint, default: Any
) -> None:
    """Raise unless `value` satisfies `constraint`. None is valid where it is the default."""
    if not ((value is None and default is None) or constraint.is_valid(value)):
        raise InputError(f"{model_name}'s {name} must be {constraint.description}, not {value!r}.")


def _check_coupled_params(model: Model, specs: Mapping[str, Any]) -> None:
    values = [list_boundary_values(name, specs[name]) for name in model.coupled_params]
    for combination in product(*values):
        model.check_coupled_params(dict(zip(model.coupled_params, combination, strict=True)))


def _clip_params(params: dict[str, Any], space: Space, overridden: set[str]) -> dict[str, Any]:
    """Return the searched values of `params`, with those in `overridden` clipped to their range."""
    clipped = space.decode(space.encode(params))
    for name, dimension in space.dimensions.items():
        if name in params:
            is_inside = Space({name: dimension}).encode_exactly({name: params[name]}) is not None
            if is_inside or name not in overridden:
                clipped[name] = params[name]
    return clipped
