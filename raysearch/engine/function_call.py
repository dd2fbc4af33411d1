"""Calling the user's objective for one trial, and turning what it did into a result."""

import inspect
import math
from collections.abc import Callable, Coroutine, Mapping
from contextvars import copy_context
from typing import Any

from raysearch.algorithms.goals import Goals
from raysearch.engine.metric_values import convert_to_metrics
from raysearch.engine.task_types import EvaluationResult
from raysearch.engine.trial import Trial
from raysearch.engine.tune_report import forward_tune_reports
from raysearch.errors import InputError, TrialPruned, format_names
from raysearch.storage.records import TrialStatus

BoundObjective = Callable[[dict[str, Any], Trial], Any]


def bind_objective(function: Callable[..., Any]) -> BoundObjective:
    """Return a function of `params` and `trial`, which passes `trial` only if `function` takes it.

    It does if a later parameter is named `trial`, or if the second has no default.
    """
    try:
        # A decorator may supply arguments, so its own signature counts unless it only forwards.
        signature = inspect.signature(function, follow_wrapped=False)
        if any(item.kind is item.VAR_POSITIONAL for item in signature.parameters.values()):
            signature = inspect.signature(function)
    except (TypeError, ValueError):  # some built-in functions have none
        return lambda params, trial: function(params)

    def accepts_arguments(*arguments: None, **keywords: None) -> bool:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            return False
        return True

    if "trial" in signature.parameters and accepts_arguments(None, trial=None):
        return lambda params, trial: function(params, trial=trial)
    if accepts_arguments(None):
        return lambda params, trial: function(params)
    if accepts_arguments(None, None):
        return function
    names = ", ".join(signature.parameters)
    raise InputError(
        f"The objective must take (params) or (params, trial), not ({names}). `params` is a dict "
        "of the parameters' values. Bind other arguments with functools.partial."
    )


def call_objective(
    objective: BoundObjective, params: dict[str, Any], trial: Trial, goals: Goals
) -> EvaluationResult:
    """Return the status and score, and add the returned metrics to `trial.metrics`."""
    value = None
    try:
        with forward_tune_reports(trial):
            value = objective(params, trial)
            if inspect.iscoroutine(value):
                value = _run_coroutine(value)
    except TrialPruned:
        trial.is_pruned = True
    if value is not None:
        trial.metrics |= convert_to_metrics(value, goals.metrics, "the objective returned")
    score = trial.metrics.get(goals.metrics[0], math.nan)
    if trial.is_pruned:  # even if the objective caught the exception, since it stopped early
        return EvaluationResult(TrialStatus.PRUNED, score if math.isfinite(score) else None)
    if value is None and not trial.reports:
        raise TypeError("the objective returned None, not a number, and reported nothing")
    if error := _find_metric_error(trial.metrics, goals):
        return EvaluationResult(TrialStatus.FAILED, error=error)
    return EvaluationResult(TrialStatus.OK, score)


def _run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook's thread already runs an event loop
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(copy_context().run, asyncio.run, coroutine).result()
    return asyncio.run(coroutine)


def _find_metric_error(metrics: Mapping[str, float], goals: Goals) -> str | None:
    for name in (*goals.metrics, *goals.constraints):
        if name not in metrics:
            setting = "metric" if name in goals.metrics else "constraints"
            return (
                f"The objective gave no number for {name!r}, which `{setting}` names. "
                f"It gave: {format_names(metrics) or 'no numbers'}."
            )
    for name in goals.metrics:
        if not math.isfinite(metrics[name]):
            subject = "score" if goals.objective_count == 1 else f"metric {name!r}"
            return f"The {subject} is not a finite number."
    return None
