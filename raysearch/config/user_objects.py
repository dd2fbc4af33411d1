"""Placeholders for the callables and estimators that a stored experiment cannot hold."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from raysearch.errors import InputError, sanitize_message

if TYPE_CHECKING:
    from raysearch.config.experiment import Experiment


def register_objective(objective: object, user_objects: dict[str, Any]) -> str:
    """Add the callable `objective` to `user_objects`, and return its placeholder."""
    if not callable(objective):
        raise InputError(
            f"objective takes a function or its import path, not {_format_short_repr(objective)}."
        )
    function: object = objective
    while isinstance(function, partial):
        function = function.func
    name = str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    user_objects[f"<{name}>"] = objective
    return f"<{name}>"


def register_estimator(estimator: object, user_objects: dict[str, Any]) -> str:
    """Add an unfitted copy of `estimator` to `user_objects`, and return its placeholder.

    The placeholder has the estimator's parameters, so that a different one is refused later.
    """
    from sklearn.base import clone

    if isinstance(estimator, type):
        name = estimator.__name__
        raise InputError(f"model takes an estimator instance: pass {name}(), not {name}.")
    if not all(hasattr(estimator, name) for name in ("get_params", "set_params", "fit", "predict")):
        raise InputError(
            "Each of models must be a name, a mapping or a scikit-learn estimator, not "
            f"{_format_short_repr(estimator)}."
        )
    placeholder = f"<{sanitize_message(_describe_value(estimator))}>"
    while placeholder in user_objects:
        placeholder += "'"
    try:
        user_objects[placeholder] = clone(estimator)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"Cannot clone the estimator: {sanitize_message(str(error))}") from None
    return placeholder


def check_user_objects(
    experiment: "Experiment", user_objects: Mapping[str, Any], call: str
) -> None:
    """Raise if a placeholder has no object. `call` names the function that can take it."""
    for placeholder in experiment.placeholders:
        if placeholder not in user_objects:
            keyword = "space" if experiment.objective else "model"
            keyword = "objective" if placeholder == experiment.objective else keyword
            raise make_missing_object_error(placeholder, call, keyword)


def make_missing_object_error(placeholder: str, call: str, keyword: str) -> InputError:
    return InputError(
        f"This run needs the Python object {placeholder}, and a run stores no code. Pass it again "
        f"in Python: raysearch.{call}(..., {keyword}=...)."
    )


def _describe_value(value: Any) -> str:
    """Like `repr`, but without defaults or addresses, which vary between versions or processes."""
    if isinstance(value, str | int | float | None):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe_value, value))}]"
    if isinstance(value, Mapping):
        return _describe_value(list(value.items()))
    if isinstance(value, type) or not hasattr(value, "get_params"):
        is_array = hasattr(value, "tolist") and not isinstance(value, type)
        name = getattr(value, "__name__", type(value).__name__)
        return _describe_value(value.tolist()) if is_array else str(name)
    signature = inspect.signature(type(value)).parameters
    arguments = [
        f"{name}={text}"
        for name, item in sorted(value.get_params(deep=False).items())
        if (text := _describe_value(item))
        != _describe_value(signature[name].default if name in signature else None)
    ]
    return f"{type(value).__name__}({', '.join(arguments)})"


def _format_short_repr(value: object) -> str:
    return sanitize_message(repr(value))[:80]
