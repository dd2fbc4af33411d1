"""The Python entry points. Their keywords are the CLI's options and an experiment file's keys."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

from raysearch.config.invocation import Invocation
from raysearch.config.options import (
    Callbacks,
    CompareKeywords,
    ExecutionKeywords,
    FitKeywords,
    Mode,
    ModelSpecs,
    Names,
    PathLike,
    RunKeywords,
    SearchKeywords,
)
from raysearch.errors import InputError
from raysearch.run_result import Run

if TYPE_CHECKING:
    from raysearch.data.readers import Source
    from raysearch.runner import Runner

# Optuna's and Tune's names, for which the nearest spelling would be a misleading suggestion.
EQUIVALENT_KEYWORDS = {
    "n_trials": "evaluations",
    "num_samples": "evaluations",
    "n_jobs": "workers",
    "timeout": "time",
    "direction": "mode",
    "directions": "mode",
    "sampler": "searcher",
    "storage": "out",
}


def optimize(
    objective: Callable[..., Any] | str,
    space: Mapping[str, Any],
    *,
    metric: Names | None = None,
    mode: Mode | Sequence[Mode] = "min",
    conditions: Mapping[str, Mapping[str, Any]] | None = None,
    constraints: Mapping[str, Mapping[str, float]] | None = None,
    max_steps: int | None = None,
    pruner: Literal["surrogate", "asha", "none"] | None = None,
    points_to_evaluate: Sequence[Mapping[str, Any]] | None = None,
    evaluated_rewards: Sequence[Any] | None = None,
    warm_start: PathLike | Run | None = None,
    callbacks: Callbacks | None = None,
    **options: Unpack[SearchKeywords],
) -> Run:
    """Search for the parameters at which a function is best, and store the run.

    Parameters
    ----------
    objective : callable or str
        Any callable, or an import path. It takes ``params`` and optionally a `Trial`, and returns
        a number or a dict of metrics.
    space : mapping
        By parameter: a range such as ``{"low": 0.1, "high": 10.0, "log": True}``, a list of
        choices, a fixed value, a Tune domain or a SciPy distribution.
    metric : str or list of str, default="score"
        The metric to optimise, or several.
    mode : {"min", "max"} or list of them, default="min"
        The direction of each metric.
    conditions : mapping, optional
        ``{"gamma": {"kernel": ["rbf"]}}`` omits ``gamma`` unless ``kernel`` is ``"rbf"``.
    constraints : mapping, optional
        Bounds on metrics, such as ``{"latency": {"max": 5}}``.
    max_steps : int, optional
        The last step that a trial passes to ``trial.report``.
    pruner : {"surrogate", "asha", "none"}, optional
        What stops a trial early. By default ``"surrogate"`` with `max_steps`, and else none.
    points_to_evaluate : list of dict, optional
        Configurations to try first.
    evaluated_rewards : list, optional
        Known results of the first `points_to_evaluate`, which then use no budget.
    warm_start : Run or path-like, optional
        An earlier run to learn from. Its space may differ.
    callbacks : list of callable, optional
        Each is called in this process with every `FinishedTrial`, and returns True to stop the run.
    evaluations : int, default=60
        The number of trials.
    workers, trial_timeout, address : optional
        Without these, a callable runs in this process.
    **options
        ``time``, ``seed``, ``out``, ``searcher``, ``deterministic`` and the other search settings
        in ``docs/experiments.md``.

    Returns
    -------
    Run

    Examples
    --------
    >>> import raysearch
    >>> space = {"x": {"low": -5, "high": 5}}
    >>> raysearch.optimize(lambda params: (params["x"] - 2) ** 2, space).best_params
    {'x': 2}
    """
    if objective is None:
        raise InputError("objective takes a function or its import path, not None.")
    for name in options.keys() & EQUIVALENT_KEYWORDS.keys():
        raise InputError(f"There is no setting {name!r}. Use `{EQUIVALENT_KEYWORDS[name]}`.")
    settings = {
        "objective": objective,
        "space": space,
        "metric": metric,
        "mode": mode,
        "conditions": conditions,
        "constraints": constraints,
        "max_steps": max_steps,
        "pruner": pruner,
        "points_to_evaluate": points_to_evaluate,
        "evaluated_rewards": evaluated_rewards,
        "warm_start": warm_start,
        "callbacks": callbacks,
    }
    return _create_runner().start_run({}, {**options, **settings})


def fit(table: "Source", target: str, **options: Unpack[FitKeywords]) -> Run:
    """Tune models on a table, measure their held-out error, and store the run.

    Parameters
    ----------
    table : DataFrame or path-like
        The training rows: a DataFrame, a path, a URI or ``example:NAME``.
    target : str
        The column to predict.
    model : str, estimator, dict or list, optional
        The models to tune separately. By default one search shares its budget among several
        models and returns a weighted ensemble. To tune a scikit-learn estimator, pass
        ``{"estimator": instance, "space": {...}}``.
    searcher : str, dict or list, optional
        ``"ssa"``, ``"issa"``, ``"pso"``, ``"abc"``, ``"ga"``, ``"grid"`` or ``"random"``.
    evaluations : int, default=60
        The number of candidates per search.
    time : float, optional
        A limit in seconds on the whole call.
    drop, keep, categories : str or list of str, optional
        Columns to exclude, to use although they look like identifiers, or to read as labels.
    metric : str, optional
        ``"mape"`` if the target is positive, and ``"rmse"`` otherwise.
    folds, outer_folds : int or "loo", default=5
        The folds that score a candidate, and those that give the held-out error.
    seed : int, default=0
        Seeds the folds, the searches and the models.
    deterministic : bool, optional
        True gives the same history on any workers, at the cost of idle ones.
    trial_timeout : float, optional
        Seconds after which a trial is killed and recorded as ``timeout``.
    out : path-like, optional
        A new directory or URI for the run. By default one under ``runs/``.
    workers, engine, address : optional
        Where the run executes.
    **options
        Any other setting in ``docs/experiments.md``.

    Returns
    -------
    Run

    Examples
    --------
    >>> import raysearch
    >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=10)
    >>> run.summary["held_out"]["rows"]
    32
    """
    return _create_runner().start_run({}, {**options, "data": table, "target": target})


def compare(
    table: "Source", target: str, *, repeats: int = 11, **options: Unpack[CompareKeywords]
) -> Run:
    """Run models and searchers on the same repeated splits, beside random search.

    Parameters
    ----------
    table : DataFrame or path-like
        The training rows.
    target : str
        The column to predict.
    repeats : int, default=11
        How many times the held-out rows are drawn.
    **options
        The keywords of `fit`.

    Returns
    -------
    Run
        Its ``summary["comparison"]`` holds the ranks and the paired tests.

    Examples
    --------
    >>> import raysearch
    >>> run = raysearch.compare(
    ...     "example:nuclear", "cost", model="lssvm", searcher="pso", repeats=2, evaluations=10
    ... )
    >>> sorted(row["entry"] for row in run.summary["comparison"]["entries"])
    ['lssvm-pso', 'lssvm-random']
    """
    return fit(table, target, compare=True, repeats=repeats, **options)


def run(experiment: PathLike | Mapping[str, Any], **options: Unpack[RunKeywords]) -> Run:
    """Run an experiment file, or its settings as a mapping.

    Parameters
    ----------
    experiment : path-like or mapping
        A YAML file, ``paper:NAME``, or the settings themselves.
    **options
        Settings that override those in `experiment`, and ``trust``: the import paths that a
        stored run's experiment file may load.

    Returns
    -------
    Run

    Examples
    --------
    >>> import raysearch
    >>> settings = {"data": "example:nuclear", "target": "cost", "model": "lssvm"}
    >>> raysearch.run(settings, evaluations=10, outer_folds=0).summary["evaluations"]
    10
    """
    return _create_runner().start_run(experiment, options)


def resume(
    run: PathLike | Run,
    *,
    evaluations: int | None = None,
    objective: Callable[..., Any] | None = None,
    space: Mapping[str, Any] | None = None,
    model: ModelSpecs | None = None,
    callbacks: Callbacks | None = None,
    trust: Collection[str] = (),
    **execution: Unpack[ExecutionKeywords],
) -> Run:
    """Finish an interrupted run, or extend a finished one.

    Parameters
    ----------
    run : Run or path-like
        The run, or its directory or URI.
    evaluations : int, optional
        A new total for each search. It removes any time limit.
    objective : callable, optional
        The callable that `optimize` was given. A run stores no code, so it needs it again.
    space : mapping, optional
        Likewise, its space, if the choices include Python objects such as classes.
    model : estimator, dict or list, optional
        Likewise, the estimator instances that `fit` was given.
    callbacks : list of callable, optional
        As in `optimize`. They receive only new trials.
    trust : collection of str, optional
        The import paths that the run may load.
    **execution
        ``workers``, ``engine``, ``address`` and ``verbose``.

    Returns
    -------
    Run

    Examples
    --------
    >>> import raysearch
    >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5, outer_folds=0)
    >>> raysearch.resume(run.path, evaluations=10).summary["evaluations"]
    10
    """
    options = {**execution, "objective": objective, "space": space, "model": model}
    path = run.path if isinstance(run, Run) else run
    return _create_runner().resume_run(path, evaluations, trust, options | {"callbacks": callbacks})


def load(run: PathLike, trust: Collection[str] = (), *, model: ModelSpecs | None = None) -> Run:
    """Open a finished or live run, without executing anything in it.

    Parameters
    ----------
    run : path-like
        The run's directory or URI.
    trust : collection of str, optional
        The import paths that the run may load, if its model is your own estimator.
    model : estimator, dict or list, optional
        The estimator instances that `fit` was given. Only predicting needs them.

    Returns
    -------
    Run

    Examples
    --------
    >>> import raysearch
    >>> path = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5).path
    >>> raysearch.load(path).summary["target"]
    'cost'
    """
    return Run(run, trust, model)


def _create_runner() -> "Runner":
    invocation = Invocation()  # first, so that the time limit includes the import
    from raysearch.runner import Runner

    return Runner(invocation)
