"""The figures of each entry's search: convergence, by iteration or by evaluation, and grids."""

import json
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from raysearch.report import charts, plotting
from raysearch.report.blocks import Figure
from raysearch.report.report_data import LeaderboardRow, ReportData
from raysearch.report.tables import select_first_rung
from raysearch.storage.records import TrialStatus

MAX_GRIDS, MAX_GRID_POINTS, MAX_CURVE_POINTS, MAX_CANDIDATE_POINTS = 4, 1000, 300, 600
CANDIDATE_STYLE: dict[str, Any] = {
    "color": plotting.PALE_COLOUR,
    "marker": "o",
    "linestyle": "",
    "ms": 3.5,
}


def plot_searches(run: ReportData) -> list[Figure]:
    figures = [_plot_iterations(run) or _plot_convergence(run), *_plot_grids(run)]
    if _get_plotted_split(run) is None:
        return figures
    note = "The search ran on the first split's training rows, and gave its held-out error."
    return [figure._replace(caption=f"{figure.caption} {note}") for figure in figures]


def get_row_label(run: ReportData, row: LeaderboardRow) -> str:
    return row["entry" if run.target else "search"]


def _get_plotted_split(run: ReportData) -> str | None:
    """A published run shows the searches that gave its reported errors, not those on all rows."""
    folds = run.summary.get("folds") if run.experiment.published else None
    is_searched = folds and f"{folds[0]['entry']}/{folds[0]['split']}" in run.searches
    return folds[0]["split"] if folds and is_searched else None


def _get_trials(run: ReportData, row: LeaderboardRow) -> pd.DataFrame:
    split, default = _get_plotted_split(run), run.searches[row["search"]]
    return run.searches.get(f"{row['entry']}/{split}", default) if split else default


def _get_completed_trials(run: ReportData, row: LeaderboardRow) -> pd.DataFrame:
    trials = _get_trials(run, row)
    # Formats 1 and 2 have no `feasible` column.
    return trials[(trials["status"] == TrialStatus.OK) & trials.get("feasible", True)]


def _plot_iterations(run: ReportData) -> Figure | None:
    """Plot the population algorithms of a published run. Return None if there is none."""
    scores, curves = {}, {}
    for row in run.leaderboard if run.experiment.published else []:
        trials, label = _get_completed_trials(run, row), get_row_label(run, row)
        if trials.empty or "iteration" not in trials or trials["iteration"].isna().any():
            continue
        scores[label] = pd.Series(trials["score"].to_numpy(), trials["iteration"].astype(int))
        groups = scores[label].groupby(level=0)
        curves[label] = groups.max().cummax() if run.greater_is_better else groups.min().cummin()
    if not curves:
        return None
    caption = "The best score after each iteration; 0 is the initial population."
    if len(curves) == 1:
        (label,) = curves
        svg = _plot_population(run, label, scores[label], curves[label])
    else:
        svg = charts.plot_lines(curves, "Iteration", f"Best {run.metric_name} so far", steps=True)
    if (stop_at := run.experiment.stop_at) is not None:
        caption += f" A search ends with the iteration in which it scores {stop_at:g}."
    return Figure("convergence", "Convergence", svg, caption)


def _plot_population(run: ReportData, label: str, scores: pd.Series, best: pd.Series) -> str:
    """Plot the candidates too: `stop_at` may leave the curve only one or two points."""
    stop_at = run.experiment.stop_at
    best_style: dict[str, Any] = {"color": plotting.BLUE, "marker": "o" if len(best) <= 30 else ""}
    stop_style: dict[str, Any] = {"color": plotting.RED, "linewidth": 1.2, "linestyle": "--"}
    styles = {f"best of {label}": best_style, "candidates": CANDIDATE_STYLE}
    axes = charts.create_axes_with_legend(
        styles | ({} if stop_at is None else {"stopping score": stop_style})
    )
    sample = scores.sample(min(len(scores), MAX_CANDIDATE_POINTS), random_state=0)
    jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(sample))
    axes.plot(sample.index + jitter, sample, **CANDIDATE_STYLE)
    axes.plot(best.index, best, drawstyle="steps-post", **best_style)
    if stop_at is not None:
        axes.axhline(stop_at, **stop_style)
    if best.min() > 1e-9 * sample.max():  # a smaller minimum is zero with rounding error
        plotting.apply_log_scale(axes, "y", np.concatenate([sample, best]))
    axes.set_xlim(-0.5, best.index[-1] + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    score_name = "Cross-validated " * bool(run.target) + run.metric_name
    plotting.set_axis_labels(axes, "Iteration", score_name)
    return plotting.render_svg(axes)


def _plot_convergence(run: ReportData) -> Figure:
    series = {}
    rows = [row for row in run.leaderboard if row["evaluations"] > 1] or run.leaderboard
    for row in rows[: charts.MAX_SERIES]:
        trials, label = _get_completed_trials(run, row), get_row_label(run, row)
        count = len(_get_trials(run, row)) if _get_plotted_split(run) else row["evaluations"]
        if "rows" not in trials or trials["rows"].isna().all():
            series[label] = _compute_best_scores(run, trials, count)
            continue
        for row_count, rung in trials.groupby(trials["rows"].astype(int)):
            name = f"{label}, " * (len(rows) > 1) + f"{row_count:,} rows"
            series[name] = _compute_best_scores(run, rung, count)
    svg = charts.plot_lines(series, "Evaluations", f"Best {run.metric_name} so far", steps=True)
    caption = (
        f"The best {'cross-validated ' * bool(run.target)}score as candidates were tried. "
        "A curve that is still moving at its end could gain from more evaluations."
    )
    if run.experiment.sample_rows is not None:
        caption += " Each sample size has its own curve, since their scores are not comparable."
    return Figure("convergence", "Convergence", svg, caption)


def _compute_best_scores(run: ReportData, trials: pd.DataFrame, evaluation_count: int) -> pd.Series:
    scores = pd.Series(trials["score"].to_numpy(), trials["evaluation"].to_numpy() + 1)
    best = scores.cummax() if run.greater_is_better else scores.cummin()
    improvements = best.drop_duplicates()
    improvements = improvements.iloc[:: len(improvements) // MAX_CURVE_POINTS + 1].copy()
    improvements.loc[max(evaluation_count, best.index[-1])] = best.iloc[-1]
    return improvements


def _get_varied_params(run: ReportData, row: LeaderboardRow) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the numeric parameters that a search varied, and the scores, sorted best first."""
    trials = select_first_rung(_get_completed_trials(run, row)).sort_values(
        "score", ascending=not run.greater_is_better
    )
    params = pd.DataFrame([json.loads(text) for text in trials["params"]]).select_dtypes("number")
    return params.loc[:, params.nunique() > 1], trials["score"].to_numpy()


def _plot_grids(run: ReportData) -> list[Figure]:
    experiment = run.experiment
    searchers = [
        *experiment.searchers,
        *(searcher for model in experiment.models for searcher in model.searchers),
    ]
    grid_labels = {searcher.label for searcher in searchers if searcher.name == "grid"}
    grid_rows = [
        row for row in run.leaderboard if row["searcher"] in grid_labels and "blend" not in row
    ]
    figures = []
    for row in list({row["entry"]: row for row in grid_rows[::-1]}.values())[::-1][:MAX_GRIDS]:
        params, scores = _get_varied_params(run, row)
        names = list(params.nunique().nlargest(2).index)
        if not names:
            continue
        points = params[names].dropna().drop_duplicates()[:MAX_GRID_POINTS]
        if len(names) == 2:
            svg = charts.plot_score_grid(points)
            caption = "Darker points scored better, and the ring marks the best."
        else:
            x = points[names[0]].to_numpy()
            curve = pd.Series(scores[points.index], x).sort_index()
            svg = charts.plot_lines({"": curve}, names[0], run.metric_name, marked_x=x[0])
            caption = "The dashed line marks the best."
        figures.append(Figure(f"grid-{row['entry']}", f"Grid of {row['entry']}", svg, caption))
    return figures
