"""A classifier's charts. Every `plot_*` function returns SVG."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from raysearch.report import charts, plotting
from raysearch.report.plotting import BLUE, MUTED_COLOUR, TEXT_COLOUR

MAX_ANNOTATED_CLASSES, MAX_NAMED_COLUMNS = 8, 3
PLOT_HEIGHT = 250


def plot_confusion_matrix(matrix: np.ndarray, totals: np.ndarray, labels: Sequence[str]) -> str:
    """Shade each cell by its fraction of `totals`, which holds each true class's weight."""
    size = len(labels)
    is_named = size <= MAX_NAMED_COLUMNS
    names = labels if is_named else [f"{name}  ({i})" for i, name in enumerate(labels, start=1)]
    axes = charts.create_category_axes(
        names, right=6, row_height=max(charts.ROW_HEIGHT, PLOT_HEIGHT * 0.85 / size)
    )
    fractions = matrix / np.where(totals > 0, totals, 1)[:, None]
    edges = np.arange(size + 1) - 0.5
    colormap = LinearSegmentedColormap.from_list("", ["#f3f6f9", BLUE])
    axes.pcolor(edges, edges, fractions, cmap=colormap, vmin=0, vmax=1, edgecolors="white")
    if size <= MAX_ANNOTATED_CLASSES:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if fractions[row, column] > 0.6 else TEXT_COLOUR
            style = {"ha": "center", "va": "center", "size": 10 if size <= 5 else 8}
            axes.text(column, row, plotting.format_compact(value), style, color=colour)
    ticks = range(0, size, 1 + size // 14)
    column_width = axes.bbox.width / size
    axes.set_xticks(
        ticks,
        [
            plotting.truncate_to_width(labels[i], column_width - 6) if is_named else str(i + 1)
            for i in ticks
        ],
    )
    axes.spines["bottom"].set_visible(False)
    plotting.set_axis_labels(axes, "Predicted class")
    return plotting.render_svg(axes)


def plot_unit_curves(
    series: Mapping[str, pd.Series],
    x_label: str,
    y_label: str,
    reference: tuple[float, float] | None,
    drawstyle: str = "default",
    marker: str = "",
) -> str:
    """Plot each series in the unit square. `reference` holds a dashed line's y at 0 and at 1."""
    styles = {name: charts.get_series_style(index) for index, name in enumerate(series)}
    axes = (
        charts.create_axes_with_legend(styles, PLOT_HEIGHT)
        if len(styles) > 1
        else plotting.create_axes(PLOT_HEIGHT + 14)
    )
    if reference:
        axes.plot([0, 1], reference, color=MUTED_COLOUR, linewidth=0.9, linestyle="--")
    for name, curve in series.items():
        x, y = curve.index.to_numpy(), curve.to_numpy()
        axes.plot(x, y, drawstyle=drawstyle, marker=marker, **styles[name])
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid()
    plotting.set_axis_labels(axes, x_label, y_label)
    return plotting.render_svg(axes)
