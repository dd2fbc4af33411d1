"""Converting settings that are Python objects to the values that an experiment file can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from raysearch.algorithms.conditions import parse_conditions
from raysearch.algorithms.space_objects import replace_objects
from raysearch.algorithms.tune_domains import is_grid_search
from raysearch.config.experiment import Experiment, is_placeholder
from raysearch.config.spaces import convert_space
from raysearch.config.user_objects import register_estimator, register_objective
from raysearch.errors import InputError


def convert_settings(settings: Mapping[str, Any], user_objects: dict[str, Any]) -> dict[str, Any]:
    """Return a storable copy of `settings`. What cannot be stored goes into `user_objects`."""
    converted = _convert_search_settings(settings, user_objects)
    for key in converted.keys() & {"constraints", "evaluated_rewards"}:
        converted[key] = _to_plain_value(converted[key])
    if not isinstance(objective := settings.get("objective"), str | None):
        converted["objective"] = register_objective(objective, user_objects)
    for key in ("model", "models"):
        if (models := settings.get(key)) is not None:
            specs = models if isinstance(models, list | tuple) else [models]
            converted[key] = [_convert_model(spec, user_objects) for spec in specs]
    return converted


def match_user_objects(
    experiment: Experiment, objective: object = None, space: object = None, model: object = None
) -> dict[str, Any]:
    """Return the objects that the caller passed again for a stored run, by placeholder."""
    if objective is not None and not is_placeholder(experiment.objective or ""):
        raise InputError("This run was not given a callable, so it takes no `objective`.")
    user_objects: dict[str, Any] = {}
    settings = convert_settings({"space": space, "models": model}, user_objects)
    if space is not None and settings["space"] != experiment.space:
        raise InputError(
            "`space` must be the one that the run started with. To change it, start a new run "
            "with warm_start."
        )
    for placeholder in user_objects:
        if placeholder not in experiment.placeholders:
            expected = ", ".join(experiment.placeholders) or "no Python object"
            raise InputError(f"This run was started with {expected}, not {placeholder}.")
    if objective is not None:
        register_objective(objective, {})
        user_objects[str(experiment.objective)] = objective
    return user_objects


def _check_searchers(searchers: object) -> None:
    for item in searchers if isinstance(searchers, list | tuple) else [searchers]:
        if hasattr(item, "suggest"):
            raise InputError(
                "searcher takes a name, such as 'issa', or a mapping with `name` and constants. "
                "A Searcher object or class is for your own Tuner."
            )


def _convert_model(spec: Any, user_objects: dict[str, Any]) -> Any:
    if isinstance(spec, str):
        return spec
    settings = spec if isinstance(spec, Mapping) else {"estimator": spec}
    converted = _convert_search_settings(settings, user_objects)
    if not isinstance(estimator := converted.get("estimator"), str | None):
        converted["estimator"] = register_estimator(estimator, user_objects)
        converted["label"] = converted.get("label") or type(estimator).__name__
    return converted


def _convert_search_settings(
    settings: Mapping[str, Any], user_objects: dict[str, Any]
) -> dict[str, Any]:
    converted = dict(settings)
    for key in settings.keys() & {"searcher", "searchers"}:
        _check_searchers(settings[key])
    # A model's space may be partial, so its conditions are validated once it is resolved.
    if settings.get("space") is not None:
        space = _convert_arrays(settings["space"])
        is_converted = "name" not in settings or not _is_file_notation(space)
        # A built-in model validates its own ranges, with the same messages as for a file.
        converted["space"] = convert_space(space, None, user_objects)[0] if is_converted else space
    if settings.get("conditions") is not None:
        conditions = parse_conditions(settings["conditions"])
        converted["conditions"] = replace_objects(conditions, user_objects)
    for key in ("points_to_evaluate", "starts"):
        points = settings.get(key)
        points = [points] if isinstance(points, Mapping) else points
        if isinstance(points, list | tuple):
            converted[key] = [
                replace_objects(dict(point), user_objects) if isinstance(point, Mapping) else point
                for point in points
            ]
    return converted


def _is_file_notation(spec: Any) -> bool:
    if type(spec) is dict:
        return not is_grid_search(spec) and all(map(_is_file_notation, spec.values()))
    if type(spec) is list:
        return all(map(_is_file_notation, spec))
    return spec is None or type(spec) in (bool, int, float, str)


def _convert_arrays(spec: Any) -> Any:
    """Make each one-dimensional array a list of choices, as scikit-learn's searches do."""
    if type(spec) is dict:
        return {key: _convert_arrays(item) for key, item in spec.items()}
    return spec.tolist() if isinstance(spec, np.ndarray) and spec.ndim == 1 else spec


def _to_plain_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _to_plain_value(item) for key, item in value.items()}
    return list(map(_to_plain_value, value)) if isinstance(value, list | tuple) else value
