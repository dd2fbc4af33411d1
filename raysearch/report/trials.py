"""The trial sections: the Pareto front, the parameters' effects, learning curves and workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import combinations, islice
from typing import Any

from raysearch.config.spaces import flatten_params, get_parameter_paths
from raysearch.evaluation.formatting import format_params
from raysearch.report import charts, trial_charts
from raysearch.report.blocks import Figure, Section, Table
from raysearch.report.report_data import ReportData
from raysearch.storage.records import TrialStatus
from raysearch.storage.stored_trials import StoredTrial

MIN_TRIALS = 8  # fewer say nothing about a parameter
MAX_FUNCTION_PARAMS, MAX_MODEL_PARAMS, MAX_OBJECTIVES = 12, 5, 3


def build_pareto_sections(run: ReportData) -> list[Section]:
    metrics = run.experiment.metrics
    if len(metrics) < 2 or not run.pareto_front:
        return []
    figures: list[Figure] = []
    for x, y in islice(combinations(metrics, 2), MAX_OBJECTIVES):
        groups = _group_trials(run, run.full_data_trials, _make_pair_getter(x, y))
        groups.pop("pruned", None)  # its last report is not comparable with final metrics
        svg = trial_charts.plot_points(groups, x, y, is_front=True)
        figures.append(Figure(f"pareto-{len(figures) + 1}", f"{y} against {x}", svg))
    names = dict.fromkeys([*metrics, *run.experiment.constraints])
    records = [
        {"Trial": trial.evaluation}
        | {name: trial.metrics.get(name) for name in names}
        | {"Parameters": format_params(trial.params)}
        for trial in run.pareto_front
    ]
    paragraph = "No other feasible trial is at least as good as one of these in every objective."
    table = Table("Trials on the front", records, collapsed=len(records) > 12)
    return [Section("Pareto front", [paragraph], figures=figures, tables=[table])]


def build_trial_sections(run: ReportData) -> list[Section]:
    sections = [
        Section("Hyperparameters", figures=_plot_params(run), is_subsection=True),
        Section(
            "Trials",
            figures=[*_plot_learning_curves(run), *_plot_timeline(run)],
            is_subsection=True,
        ),
    ]
    return [section for section in sections if section.figures]


def _group_trials(
    run: ReportData, trials: Iterable[StoredTrial], get_item: Callable[[StoredTrial], Any]
) -> dict[str, list[Any]]:
    """Return the items that are not None, by the name of their trial's group in a legend."""
    front = {(trial.search, trial.evaluation) for trial in run.pareto_front}
    front_name = "Pareto front" if len(run.experiment.metrics) > 1 else "best"
    groups = defaultdict(list)
    for trial in trials:
        name = "pruned" if trial.status is TrialStatus.PRUNED else "failed"
        if (trial.search, trial.evaluation) in front:
            name = front_name
        elif trial.status is TrialStatus.OK:
            name = "completed" if trial.is_feasible else "infeasible"
        if (item := get_item(trial)) is not None:
            groups[name].append(item)
    return groups


def _make_pair_getter(x: str, y: str) -> Callable[[StoredTrial], Any]:
    def get_pair(trial: StoredTrial) -> Any:
        pair = trial.metrics.get(x, math.nan), trial.metrics.get(y, math.nan)
        return pair if all(map(math.isfinite, pair)) else None

    return get_pair


def _plot_params(run: ReportData) -> list[Figure]:
    experiment, best = run.experiment, run.summary["best"]
    model = best["model"] if run.target and best else None
    trials = [t for t in run.full_data_trials if t.score is not None and model in (None, t.model)]
    if len(trials) < MIN_TRIALS:
        return []
    figures: list[Figure] = []
    ranked_names: list[str] = []
    for metric in experiment.metrics[:MAX_OBJECTIVES]:
        if sum(metric in trial.metrics for trial in trials) < MIN_TRIALS:
            continue
        if len(importances := run.history.get_param_importances(metric, model)) > 1:
            svg = charts.plot_bars(importances, "Fraction of the total effect")
            title = f"Parameter importance for {model or metric}"
            caption = "How much each parameter moves the score over the searched ranges."
            figures.append(Figure(f"param-importance-{len(figures) + 1}", title, svg, caption))
        ranked_names = ranked_names or list(importances)
    specs = next(
        (spec.space for spec in experiment.models if spec.label == model), experiment.space
    )
    paths = get_parameter_paths(specs)
    for index, name in enumerate(
        ranked_names[: MAX_MODEL_PARAMS if model else MAX_FUNCTION_PARAMS]
    ):

        def get_point(trial: StoredTrial, name: str = name) -> Any:
            params = flatten_params(trial.params, paths)
            return (params[name], trial.score) if name in params else None

        if groups := _group_trials(run, trials, get_point):
            svg = trial_charts.plot_points(groups, name, run.metric_name)
            figures.append(Figure(f"param-{index + 1}", f"{run.metric_name} against {name}", svg))
    return figures


def _plot_learning_curves(run: ReportData) -> list[Figure]:
    figures: list[Figure] = []
    for metric in run.experiment.metrics[:MAX_OBJECTIVES]:

        def get_curve(trial: StoredTrial, metric: str = metric) -> Any:
            pairs = ((step, m.get(metric, math.nan)) for step, m in trial.decode_reports())
            return [(step, value) for step, value in pairs if math.isfinite(value)] or None

        if groups := _group_trials(run, filter(_has_reports, run.full_data_trials), get_curve):
            svg = trial_charts.plot_curves(groups, metric)
            name, caption = (
                f"learning-curves-{len(figures) + 1}",
                "A dot marks a trial's last step.",
            )
            figures.append(Figure(name, f"Learning curves of {metric}", svg, caption))
    return figures


def _has_reports(trial: StoredTrial) -> bool:
    return bool(trial.reports_json)


def _plot_timeline(run: ReportData) -> list[Figure]:
    start_times = {
        (trial.search, trial.evaluation): trial.start_time
        for trial in run.trials
        if trial.start_time
    }
    if len(start_times) < 2:
        return []
    origin, worker_indices = min(start_times.values()), dict[str | None, int]()

    def get_bar(trial: StoredTrial) -> Any:
        if not trial.start_time:
            return None
        start = trial.start_time - origin
        index = worker_indices.setdefault(trial.worker, len(worker_indices))
        return index, start, start + trial.seconds

    groups = _group_trials(run, sorted(run.trials, key=lambda t: t.start_time or 0), get_bar)
    svg = trial_charts.plot_timeline(groups, len(worker_indices))
    caption = "Each bar is a trial. A gap is idle time, start-up or a refit."
    return [Figure("worker-timeline", "Worker timeline", svg, caption)]
