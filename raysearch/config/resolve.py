"""Resolving an experiment's defaults, so that the stored file fully determines the run."""

import re
from collections import Counter
from collections.abc import Sequence

from raysearch.algorithms import DEFAULT_SEARCHER
from raysearch.algorithms.grid import GridSampler
from raysearch.algorithms.observations import Observations
from raysearch.algorithms.search import create_rng, resolve_algorithm_settings
from raysearch.config.experiment import (
    MAX_EVALUATIONS,
    Experiment,
    ModelSpec,
    SearcherSpec,
    SpaceSpec,
)
from raysearch.config.function_settings import resolve_function_settings
from raysearch.config.long_tables import (
    list_automatic_models,
    measure_long_table,
    resolve_row_settings,
)
from raysearch.config.model_spaces import resolve_space
from raysearch.config.spaces import split_space
from raysearch.data.training import TrainingTable
from raysearch.errors import InputError
from raysearch.evaluation.metrics import METRICS
from raysearch.models import CLASSIC_MODELS, get_builtin_model
from raysearch.models.custom import SklearnEstimatorModel
from raysearch.tasks import get_task
from raysearch.tasks.regression import (
    TargetRequirement,
    check_target,
    get_metric_requirements,
    get_space_requirements,
)

DEFAULT_EVALUATIONS, PUBLISHED_EVALUATIONS = 60, 600
# A comparison runs every search once per repeat. From MIN_HOLDOUT_REPEATS, a repeat is one random
# split instead of a set of folds. With no model named, each search gets SURVEY_EVALUATIONS.
MIN_HOLDOUT_REPEATS, HOLDOUT_FRACTION, SURVEY_EVALUATIONS = 10, 0.2, 30


def resolve_defaults(
    original: Experiment, table: TrainingTable | None, allows_promotion: bool = True
) -> Experiment:
    experiment = original.model_copy(deep=True)
    if experiment.automatic is None:
        has_models_or_objective = experiment.models or experiment.objective
        experiment.automatic = not (
            has_models_or_objective or experiment.published or experiment.compare
        )
    if experiment.evaluations is None and experiment.time is None:
        experiment.evaluations = DEFAULT_EVALUATIONS
        if experiment.published:
            experiment.evaluations = PUBLISHED_EVALUATIONS
        elif experiment.compare and not experiment.models:
            experiment.evaluations = SURVEY_EVALUATIONS
    has_explicit_split = (
        original.test or original.order_by or "outer_folds" in original.model_fields_set
    )
    if original.compare and original.repeats >= MIN_HOLDOUT_REPEATS and not has_explicit_split:
        experiment.test = HOLDOUT_FRACTION
    searchers = experiment.searchers or [SearcherSpec(name=DEFAULT_SEARCHER)]
    experiment.searchers = _resolve_searchers(searchers, experiment.compare)
    if table is None:
        resolve_function_settings(experiment)
        _extend_budget_for_grids(original, experiment, experiment.space, experiment.searchers, 0)
        return experiment

    experiment.target, experiment.group = table.target, table.group
    experiment.order_by = table.order_by
    experiment.task, experiment.weight = table.task, table.weight
    task, y = get_task(table.task), table.frame[table.target].to_numpy()
    experiment.metric = experiment.metric or task.select_default_metric(y).name
    task.check_metric(METRICS[experiment.primary_metric], table.target)
    if allows_promotion:
        resolve_row_settings(original, experiment, table)
    fold_counts = [experiment.folds, 0 if experiment.test else experiment.outer_folds]
    task.check_table(table, experiment.all_steps, max(0 if n == "loo" else n for n in fold_counts))
    if not experiment.models:
        names = list_automatic_models(experiment, table) if experiment.automatic else CLASSIC_MODELS
        experiment.models = [ModelSpec(name=name) for name in names]
    for model in experiment.models:
        model.label = model.label or re.split(r"[.:]", model.source)[-1].strip("_") or "custom"
        if model.searchers:
            model.searchers = _resolve_searchers(model.searchers, experiment.compare)
        if not model.name:
            SklearnEstimatorModel(model.source).check_task(table.task, table.weight is not None)
        resolve_space(model, experiment, len(table.features), measure_long_table(experiment, table))
        searchers = model.searchers or experiment.searchers
        _extend_budget_for_grids(
            original, experiment, model.space, searchers, len(model.starts or [])
        )
    _check_labels("model", experiment.models)
    check_target(table.target, y, table.rows, _list_target_requirements(experiment))
    return experiment


def _extend_budget_for_grids(
    original: Experiment,
    experiment: Experiment,
    specs: SpaceSpec,
    searchers: list[SearcherSpec],
    start_count: int,
) -> None:
    """Raise a default `evaluations` to cover every grid that sets `points` or `refine`."""
    if original.evaluations is not None or experiment.evaluations is None:
        return
    for searcher in searchers:
        if searcher.name == "grid" and searcher.constants.keys() & {"points", "refine"}:
            settings = resolve_algorithm_settings("grid", searcher.constants)
            grid = GridSampler(Observations(split_space(specs)[0]), create_rng(0), settings)
            if grid.max_point_count + start_count > MAX_EVALUATIONS:
                raise InputError(
                    f"The grid has {grid.max_point_count:,} points, and the limit is "
                    f"{MAX_EVALUATIONS:,}. Ask for fewer `points`, or set `evaluations`."
                )
            experiment.evaluations = max(experiment.evaluations, grid.max_point_count + start_count)


def _resolve_searchers(searchers: list[SearcherSpec], compare: bool) -> list[SearcherSpec]:
    if compare and all(searcher.name != "random" for searcher in searchers):
        searchers = [*searchers, SearcherSpec(name="random")]
    for searcher in searchers:
        searcher.label = searcher.label or searcher.name
    _check_labels("searcher", searchers)
    return searchers


def _check_labels(kind: str, specs: Sequence[ModelSpec | SearcherSpec]) -> None:
    for label, count in Counter(str(spec.label).casefold() for spec in specs).items():
        if count > 1:
            raise InputError(
                f"The {kind} {label!r} is named twice. Drop one, or give it a `label`."
            )


def _list_target_requirements(experiment: Experiment) -> list[TargetRequirement]:
    requirements = get_metric_requirements(METRICS[experiment.primary_metric])
    for spec in experiment.models:
        if spec.name:
            requirements += get_builtin_model(spec.name, experiment.task).target_requirements
        requirements += get_space_requirements(spec.space)
    return requirements
