"""Chart types shared by the report's sections. Every `plot_*` function returns SVG."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import IdentityTransform

from raysearch.report import plotting
from raysearch.report.plotting import (
    BLUE,
    FIGURE_WIDTH,
    MUTED_COLOUR,
    PALE_COLOUR,
    RED,
    TEXT_COLOUR,
    estimate_text_width,
    render_svg,
    truncate_to_width,
)

MAX_BARS, MAX_SERIES, MAX_CORRELATED_COLUMNS = 20, 12, 20
ROW_HEIGHT, LEGEND_ROW_HEIGHT = 19, 14
Numbers = Sequence[float] | np.ndarray


def get_series_style(index: int) -> dict[str, Any]:
    cycle, colour_index = divmod(index, len(plotting.COLOURS))
    return {"color": plotting.COLOURS[colour_index], "linestyle": "--" if cycle else "-"}


def create_axes_with_legend(styles: Mapping[str, Mapping[str, Any]], height: float = 226) -> Axes:
    """Create axes below a legend of `styles`, which wraps to as many rows as it needs."""
    positions, x, row = {}, 8.0, 0
    for name in styles:
        label = truncate_to_width(name, FIGURE_WIDTH - 40)
        if x + (entry_width := estimate_text_width(label) + 30) > FIGURE_WIDTH and x > 8:
            x, row = 8.0, row + 1
        positions[name], x = (label, x, row), x + entry_width
    top = 14 + LEGEND_ROW_HEIGHT * (row + 1) + 4
    axes = plotting.create_axes(height + top, top=top)
    point_transform = IdentityTransform()  # figures have 72 dots to the inch
    for name, (label, x, row) in positions.items():
        y = height + top - 19 - LEGEND_ROW_HEIGHT * row
        handle = Line2D([x, x + 8, x + 16], [y] * 3, markevery=[1], **styles[name])
        handle.set_transform(point_transform)
        axes.figure.add_artist(handle)
        axes.figure.text(x + 20, y - 3.5, label, transform=point_transform)
    return axes


def create_category_axes(
    names: Sequence[object],
    right: float = 14,
    width: float = FIGURE_WIDTH,
    row_height: float = ROW_HEIGHT,
) -> Axes:
    """Create axes with one labelled row per name, the first at the top."""
    labels = [truncate_to_width(name, 0.42 * width) for name in names]
    left = max(map(estimate_text_width, labels)) + 14
    axes = plotting.create_axes(52 + row_height * len(names), left, right, width=width)
    axes.set(yticks=[], ylim=(len(names) - 0.4, -0.6))
    axes.spines["left"].set_visible(False)
    for row, label in enumerate(labels):  # faster than ticks, each of which is five artists
        transform = axes.get_yaxis_transform()
        axes.text(
            -0.025, row + 0.18 * ROW_HEIGHT / row_height, label, ha="right", transform=transform
        )
    return axes


def plot_bars(
    values: Mapping[str, float],
    x_label: str,
    faded_names: Sequence[str] = (),
    threshold: float | None = None,
) -> str:
    names = list(values)[:MAX_BARS]
    lengths = np.array([values[name] for name in names], float)
    axes = create_category_axes(names, right=54)
    colours = [PALE_COLOUR if name in faded_names else BLUE for name in names]
    axes.hlines(range(len(names)), 0, lengths, colours, linewidth=12)
    for row, length in enumerate(lengths):
        transform = axes.get_yaxis_transform()
        axes.text(
            1.02,
            row + 0.18,
            plotting.format_compact(length),
            color=MUTED_COLOUR,
            transform=transform,
        )
    if threshold is not None:
        axes.axvline(threshold, color=RED, linewidth=1.2, linestyle="--")
    if lengths.min() >= 0:
        axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.grid(axis="x")
    plotting.set_axis_labels(axes, x_label)
    return render_svg(axes)


def plot_lines(
    series: Mapping[str, pd.Series],
    x_label: str,
    y_label: str,
    *,
    steps: bool = False,
    marked_x: float | None = None,
    bands: Mapping[str, tuple[Numbers, Numbers]] | None = None,
) -> str:
    """Plot each series against its index, as a step function if `steps` is true.

    `marked_x` adds a vertical line. `bands` holds the lower and upper bounds of each series.
    """
    styles = {name: get_series_style(index) for index, name in enumerate(list(series)[:MAX_SERIES])}
    axes = create_axes_with_legend(styles) if len(styles) > 1 else plotting.create_axes()
    for name, style in styles.items():
        x, y = series[name].index.to_numpy(), series[name].to_numpy()
        marker = "o" if len(x) == 1 or (not steps and len(x) <= 30) else ""
        axes.plot(x, y, drawstyle="steps-post" if steps else "default", marker=marker, **style)
        if bands:
            axes.fill_between(x, *bands[name], color=style["color"], alpha=0.13, lw=0, step="post")
    plotted = pd.concat([series[name] for name in styles])
    if pd.api.types.is_integer_dtype(plotted.index):
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    else:
        plotting.apply_log_scale(axes, "x", plotted.index.to_numpy(float))
    if (
        steps and plotted.min() > 1e-9 * plotted.max()
    ):  # a smaller minimum is zero with rounding error
        plotting.apply_log_scale(axes, "y", plotted.to_numpy(float))
    if marked_x is not None:
        axes.axvline(marked_x, color=RED, linewidth=1.2, linestyle="--")
    axes.grid(axis="y")
    plotting.set_axis_labels(axes, x_label, y_label)
    return render_svg(axes)


def plot_quartiles(boxes: Mapping[str, Numbers], x_label: str) -> str:
    """Plot five-number summaries: minimum, lower quartile, median, upper quartile, maximum."""
    names = list(boxes)[:MAX_BARS]
    minimum, lower, median, upper, maximum = np.array([boxes[name] for name in names]).T
    axes, rows = create_category_axes(names), np.arange(len(names))
    axes.hlines(rows, minimum, maximum, BLUE, linewidth=1)
    axes.hlines(rows, lower, upper, "#a9c6e6", linewidth=11)
    axes.vlines(median, rows - 0.3, rows + 0.3, TEXT_COLOUR, linewidth=2)
    plotting.apply_log_scale(axes, "x", np.concatenate([minimum, maximum]))
    axes.grid(axis="x")
    plotting.set_axis_labels(axes, x_label)
    return render_svg(axes)


def plot_box(values: np.ndarray, is_outlier: np.ndarray, box: Mapping[str, Any], name: str) -> str:
    axes = plotting.create_axes(150, left=16)
    inliers = values[~is_outlier]
    axes.hlines(
        0, inliers.min(initial=box["q1"]), inliers.max(initial=box["q3"]), BLUE, linewidth=1
    )
    axes.hlines(0, box["q1"], box["q3"], "#a9c6e6", linewidth=36)
    axes.vlines(box["median"], -0.37, 0.37, TEXT_COLOUR, linewidth=2)
    axes.vlines([box["lower"], box["upper"]], -1, 1, RED, "--", linewidth=1)
    sample = inliers[:: len(inliers) // 200 + 1]
    axes.plot(sample, np.full(len(sample), -0.7), "o", color=BLUE, alpha=0.5)
    sample = values[is_outlier][:: is_outlier.sum() // 200 + 1]
    axes.plot(sample, np.zeros(len(sample)), "o", color=RED)
    axes.set(yticks=[], ylim=(-1, 1))
    axes.spines["left"].set_visible(False)
    plotting.set_axis_labels(axes, name)
    return render_svg(axes)


def plot_correlations(matrix: pd.DataFrame) -> str:
    """Plot a correlation matrix as a heat map. Columns are labelled with their row's number."""
    size = len(matrix)
    axes = create_category_axes(
        [f"{name}  {index}" for index, name in enumerate(matrix.index, 1)], right=6
    )
    colormap = LinearSegmentedColormap.from_list("", [RED, "white", BLUE])
    edges = np.arange(size + 1) - 0.5
    axes.pcolor(edges, edges, matrix.to_numpy(), cmap=colormap, vmin=-1, vmax=1, edgecolors="white")
    for (row, column), r in np.ndenumerate(matrix.to_numpy() if size <= 8 else np.zeros((0, 0))):
        colour = "white" if abs(r) > 0.7 else TEXT_COLOUR
        axes.text(column, row + 0.15, f"{r:.2f}", ha="center", size=8, color=colour)
    ticks = range(0, size, 1 + size // 14)
    axes.set_xticks(ticks, [str(index + 1) for index in ticks])
    axes.spines["bottom"].set_visible(False)
    plotting.set_axis_labels(axes, "Pearson's r: blue is +1, red \u22121")
    return render_svg(axes)


def plot_score_grid(points: pd.DataFrame) -> str:
    """Plot two parameters, shaded by rank. `points` is sorted with the best row first."""
    (x_label, x), (y_label, y) = (
        (str(name), column.to_numpy(float)) for name, column in points.items()
    )
    axes = plotting.create_axes(280)
    colormap = LinearSegmentedColormap.from_list("", ["#0d2f57", "#4d8fd1", "#e4edf6"])
    for level, indices in reversed(list(enumerate(np.array_split(np.arange(len(x)), 8)))):
        axes.plot(x[indices], y[indices], "s", color=colormap(level / 7), markersize=10)
    axes.plot(x[:1], y[:1], "o", markersize=17, mfc="none", mec=RED, mew=2)
    plotting.apply_log_scale(axes, "x", x)
    plotting.apply_log_scale(axes, "y", y)
    plotting.set_axis_labels(axes, x_label, y_label)
    return render_svg(axes)
