"""Charts of a search's trials. Every `plot_*` function returns SVG."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from raysearch.report import plotting
from raysearch.report.blocks import sample_evenly
from raysearch.report.charts import create_axes_with_legend
from raysearch.report.plotting import AMBER, BLUE, PALE_COLOUR, RED, TEXT_COLOUR, render_svg

# By group of trials, in drawing order.
GROUP_COLOURS = {
    "infeasible": PALE_COLOUR,
    "pruned": AMBER,
    "completed": BLUE,
    "failed": TEXT_COLOUR,
    "best": RED,
    "Pareto front": RED,
}
MAX_POINTS, MAX_CURVES, MAX_CURVE_POINTS, MAX_LABELS = 400, 60, 60, 8
TIMELINE_BIN_COUNT = 400
Groups = Mapping[str, Sequence[Any]]


def plot_points(groups: Groups, x_label: str, y_label: str, is_front: bool = False) -> str:
    """Plot each group's `(x, y)` pairs. An `x` that is not a number makes the axis categorical."""
    groups = {name: sample_evenly(points, MAX_POINTS) for name, points in groups.items()}
    pairs = [pair for points in groups.values() for pair in points]
    is_numeric = all(isinstance(x, int | float) and not isinstance(x, bool) for x, _ in pairs)
    labels = [] if is_numeric else sorted({str(x) for x, _ in pairs})
    axes, styles = _create_axes(groups, marker="o", linestyle="")
    rng = np.random.default_rng(0)
    for name, style in styles.items():
        x: Any
        x, y = zip(*groups[name], strict=True)
        if labels:  # jitter, so that the trials of one label do not hide each other
            x = np.searchsorted(labels, list(map(str, x))) + rng.uniform(-0.18, 0.18, len(x))
        is_highlighted = style["color"] == RED
        axes.plot(x, y, **style, alpha=1 if is_highlighted else 0.6, ms=6 if is_highlighted else 4)
    if labels:
        ticks = range(0, len(labels), (len(labels) - 1) // MAX_LABELS + 1)
        width = 0.75 * plotting.FIGURE_WIDTH / len(ticks)
        axes.set_xticks(ticks, [plotting.truncate_to_width(labels[i], width) for i in ticks])
        axes.set_xlim(-0.5, len(labels) - 0.5)
    else:
        _scale_axis(axes, "x", [x for x, _ in pairs])
    _scale_axis(axes, "y", [y for _, y in pairs])
    axes.grid(axis="both" if is_front else "y")
    plotting.set_axis_labels(axes, x_label, y_label)
    return render_svg(axes)


def plot_curves(groups: Groups, y_label: str) -> str:
    """Plot each group's curves, which are lists of `(step, value)` pairs."""
    axes, styles = _create_axes(groups)
    values = []
    for name, style in styles.items():
        curves = [
            np.array(sample_evenly(curve, MAX_CURVE_POINTS), float)
            for curve in sample_evenly(groups[name], MAX_CURVES)
        ]
        # One line with NaN gaps is far smaller in SVG than a line per curve.
        points = np.vstack([np.vstack([curve, [np.nan, np.nan]]) for curve in curves])
        is_highlighted = style["color"] == RED
        axes.plot(
            *points.T,
            **style,
            lw=1.8 if is_highlighted else 0.7,
            alpha=0.55 + 0.45 * is_highlighted,
        )
        axes.plot(*np.array([curve[-1] for curve in curves]).T, "o", **style, ms=3)
        values += points[:, 1].tolist()
    _scale_axis(axes, "y", values)
    axes.grid(axis="y")
    plotting.set_axis_labels(axes, "Step", y_label)
    return render_svg(axes)


def plot_timeline(groups: Groups, worker_count: int) -> str:
    """Plot each group's `(worker index, start, end)` triples, in seconds from 0."""
    height = min(60 + 16 * worker_count, 320)
    axes, styles = _create_axes(groups, height, linewidth=6, solid_capstyle="butt")
    bin_seconds = max(end for bars in groups.values() for *_, end in bars) / TIMELINE_BIN_COUNT
    for name, style in styles.items():
        points: list[tuple[float, float]] = []
        for worker, start, end in _merge_short_bars(groups[name], bin_seconds):
            # A gap at the end separates consecutive trials.
            end = max(end - bin_seconds, start + bin_seconds / 2)
            points += [(start, worker + 1), (end, worker + 1), (np.nan, np.nan)]
        width = 0.7 * (height - 38) / max(worker_count, 2)
        axes.plot(*np.array(points).T, **style)[0].set_linewidth(width)
    axes.set_ylim(worker_count + 0.5, 0.5)
    axes.yaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    plotting.set_axis_labels(axes, "Seconds", "Worker")
    return render_svg(axes)


def _create_axes(
    groups: Groups, height: float = 200, **style: Any
) -> tuple[Axes, dict[str, dict[str, Any]]]:
    styles = {
        name: {"color": colour} | style
        for name, colour in GROUP_COLOURS.items()
        if groups.get(name)
    }
    return create_axes_with_legend(styles, height), styles


def _scale_axis(axes: Axes, axis_name: str, values: Sequence[float]) -> None:
    is_log = plotting.apply_log_scale(axes, axis_name, np.array(values, float))
    if not is_log and all(isinstance(value, int) for value in values):
        locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=True)
        getattr(axes, f"{axis_name}axis").set_major_locator(locator)


def _merge_short_bars(bars: Sequence[Any], bin_seconds: float) -> list[list[float]]:
    """Join bars that are too short to tell apart, so that the figure's size is bounded."""
    merged: list[list[float]] = []
    for worker, start, end in sorted(bars):
        is_adjacent = merged and merged[-1][0] == worker and start - merged[-1][2] < bin_seconds
        if is_adjacent and end - start < 2 * bin_seconds:
            merged[-1][2] = end
        else:
            merged.append([worker, start, end])
    return merged
