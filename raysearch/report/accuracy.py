"""The accuracy section: held-out predictions against the true values."""

from typing import Any

import numpy as np
import pandas as pd

from raysearch.evaluation.formatting import format_accuracy_class, format_number
from raysearch.models.base import subsample_indices
from raysearch.report import charts, plotting
from raysearch.report.blocks import Figure, FormattedNumber, Section, Table
from raysearch.report.budget_text import describe_forward_error
from raysearch.report.plotting import AMBER, BLUE, GREEN, MUTED_COLOUR, RED, TEXT_COLOUR
from raysearch.report.report_data import ReportData
from raysearch.report.summary import classify_errors
from raysearch.tasks.regression import ACCURACY_CLASSES

MAX_POINTS, MAX_COMPARED_ROWS, MAX_ENTRIES = 1500, 30, 6
MAX_LISTED_ROWS, LARGEST_ERROR_COUNT = 100, 15
CLASS_COLOURS = (GREEN, "#74b8a5", AMBER, RED)
METRIC_DESCRIPTIONS = {
    "mape": "The mean absolute error, as a percentage of the actual",
    "maer": "The largest error, as a percentage of the actual",
    "mae": "The mean absolute error",
    "mse": "The mean squared error",
    "rmse": "The root of the MSE, which weights large errors more",
    "r2": "The fraction of variation explained; 1 is perfect",
    "adjusted_r2": "The same, allowing for the number of features",
    "log_loss": "The mean negative log probability of the true class; 0 is perfect",
    "roc_auc": "How often a class's row ranks above another's; 0.5 is chance",
    "average_precision": "The area under the precision-recall curve",
    "accuracy": "The fraction of correct predictions",
    "balanced_accuracy": "The mean recall of the classes",
    "f1": "The harmonic mean of precision and recall",
}


def build_accuracy_sections(run: ReportData) -> list[Section]:
    if run.summary["held_out"] is None:
        return []
    rows = _add_error_columns(
        run, run.selected_predictions.drop_duplicates("position").sort_values("position")
    )
    sample = rows.iloc[subsample_indices(len(rows), MAX_POINTS)]
    paragraph = (
        "Each point is a row that was held out: its estimate owes nothing to its actual value."
    )
    if len(sample) < len(rows):
        paragraph += f" The charts show a sample of {len(sample):,} of the {len(rows):,} rows."
    if len(rows) < len(run.selected_predictions):
        paragraph += (
            " Rows were held out several times: the metrics use every time, charts the first."
        )
    if run.weight:
        paragraph += (
            f" The metrics weight the rows by {run.weight}; a chart's points are all alike."
        )
    figures = [
        Figure(
            "predicted-against-actual",
            "Predicted against actual",
            _plot_predicted_vs_actual(run, sample),
            "A perfect estimate lies on the line."
            + " The shading marks ±10, 20 and 30%." * run.has_percentage_errors,
        ),
        Figure(
            "row-errors",
            "Error in each row",
            _plot_residuals(run, sample),
            "Above zero, the estimate was too high.",
        ),
    ]
    tables = [build_metrics_table(run), _build_row_table(run, rows)]
    paragraphs = [paragraph, *filter(None, [" ".join(describe_forward_error(run.summary))])]
    return [Section("How close the estimates come", paragraphs, figures=figures, tables=tables)]


def plot_entry_predictions(run: ReportData) -> list[Figure]:
    """Plot the predictions and errors of the best entries, on a sample of the first repeat."""
    names = [row["entry"] for row in run.leaderboard if row.get("held_out")][:MAX_ENTRIES]
    if run.classes or len(names) < 2:
        return []
    first_repeat = run.held_out[run.held_out["repeat"] == run.held_out["repeat"].min()]
    positions = np.unique(first_repeat["position"])
    first_repeat = first_repeat[
        first_repeat["position"].isin(
            positions[subsample_indices(len(positions), MAX_COMPARED_ROWS)]
        )
    ]
    rows = _add_error_columns(run, first_repeat.sort_values("position"))
    unique_rows = rows.drop_duplicates("position")
    caption = f"The {len(names)} leading entries, on {len(unique_rows)} held-out rows."
    figures = []
    for column, title in (("estimate", "Each entry's estimates"), ("error", "Each entry's errors")):
        series = {name: rows[column][rows["entry"] == name].to_numpy() for name in names}
        styles: dict[str, dict[str, Any]] = {
            name: charts.get_series_style(index) | {"linewidth": 0.8, "marker": "o^vDPX"[index]}
            for index, name in enumerate(names)
        }
        if column == "estimate":
            series["actual value"] = unique_rows["actual"].to_numpy()
            styles["actual value"] = {"color": TEXT_COLOUR, "linewidth": 1.6, "marker": "s"}
        axes = charts.create_axes_with_legend(styles)
        for name, values in series.items():
            axes.plot(values, **styles[name])
        if column == "estimate":
            plotting.apply_log_scale(axes, "y", np.concatenate(list(series.values())))
        else:
            axes.axhline(0, color=TEXT_COLOUR, linewidth=0.8)
        _set_row_ticks(axes, unique_rows)
        axes.grid(axis="y")
        y_label = str(run.target) if column == "estimate" else _get_error_label(run)
        plotting.set_axis_labels(axes, "Row of the table", y_label)
        figures.append(Figure(f"entry-{column}s", title, plotting.render_svg(axes), caption))
    return figures


def _add_error_columns(run: ReportData, rows: pd.DataFrame) -> pd.DataFrame:
    y_true, y_pred = rows["actual"].to_numpy(), rows["estimate"].to_numpy()
    if not run.has_percentage_errors:
        return rows.assign(error=y_pred - y_true)
    return rows.assign(
        error=100 * (y_pred / y_true - 1), class_index=classify_errors(y_true, y_pred)
    )


def _get_error_label(run: ReportData) -> str:
    return "Error, % of actual" if run.has_percentage_errors else "Estimate less actual"


def _set_row_ticks(axes: plotting.Axes, rows: pd.DataFrame) -> None:
    ticks = range(0, len(rows), -(-len(rows) * len(str(rows["row"].max())) // 22))
    axes.set_xticks(ticks, [str(rows["row"].iloc[index]) for index in ticks])


def _draw_scatter(axes: plotting.Axes, x: np.ndarray, y: np.ndarray, rows: pd.DataFrame) -> None:
    size, alpha = (6, 1.0) if len(rows) <= 100 else (3.6, 0.7)
    class_indices = (
        rows["class_index"].to_numpy() if "class_index" in rows else np.zeros(len(rows), int)
    )
    for class_index in np.unique(class_indices):
        colour, mask = (
            CLASS_COLOURS[class_index] if "class_index" in rows else BLUE,
            class_indices == class_index,
        )
        axes.plot(x[mask], y[mask], "o", color=colour, markersize=size, alpha=alpha)


def _plot_predicted_vs_actual(run: ReportData, rows: pd.DataFrame) -> str:
    y_true, y_pred = rows["actual"].to_numpy(), rows["estimate"].to_numpy()
    axes, values = plotting.create_axes(290), np.concatenate([y_true, y_pred])
    low, high = values.min(), values.max()
    if plotting.apply_log_scale(axes, "x", values) and plotting.apply_log_scale(axes, "y", values):
        limits = np.array([low / 1.3, high * 1.3])
    else:
        limits = np.array([low, high]) + np.array([-0.06, 0.06]) * (high - low or abs(high) or 1)
    for bound in ACCURACY_CLASSES if run.has_percentage_errors else ():
        half_width = limits * bound / 100
        axes.fill_between(
            limits, limits - half_width, limits + half_width, color=GREEN, alpha=0.07, linewidth=0
        )
    axes.plot(limits, limits, color=MUTED_COLOUR, linewidth=0.9)
    _draw_scatter(axes, y_true, y_pred, rows)
    axes.set(xlim=limits, ylim=limits)
    plotting.set_axis_labels(axes, f"Actual {run.target}", f"Estimated {run.target}")
    return plotting.render_svg(axes)


def _plot_residuals(run: ReportData, rows: pd.DataFrame) -> str:
    axes, positions, errors = (
        plotting.create_axes(290),
        np.arange(len(rows)),
        rows["error"].to_numpy(),
    )
    axes.axhline(0, color=MUTED_COLOUR, linewidth=0.9)
    if len(rows) <= MAX_LISTED_ROWS:
        axes.vlines(positions, 0, errors, plotting.PALE_COLOUR, linewidth=1)
    _draw_scatter(axes, positions, errors, rows)
    _set_row_ticks(axes, rows)
    axes.grid(axis="y")
    plotting.set_axis_labels(axes, "Row of the table", _get_error_label(run))
    return plotting.render_svg(axes)


def build_metrics_table(run: ReportData) -> Table:
    held_out, baseline = run.held_out_metrics, run.baseline_metrics
    records = [
        {
            "Metric": label,
            "This model": held_out[metric],
            "Naive baseline": baseline[metric],
            "Meaning": METRIC_DESCRIPTIONS[metric],
        }
        for metric, label in run.task.metric_labels.items()
    ]
    caption = ""
    if held_out["interval"]:
        low, high = map(format_number, held_out["interval"])
        caption = f"The 90% interval of {run.metric_name} is {low} to {high}."
    if len(run.classes) > 2:
        caption += " ROC AUC, average precision and F1 are means over the classes."
    return Table(f"Held-out {'scores' if run.classes else 'error'}", records, caption)


def _build_row_table(run: ReportData, rows: pd.DataFrame) -> Table:
    title = "Every held-out row"
    if len(rows) > MAX_LISTED_ROWS:
        title = f"The {LARGEST_ERROR_COUNT} largest errors, of {len(rows):,} rows"
        rows = rows.loc[rows["error"].abs().nlargest(LARGEST_ERROR_COUNT).index]
    records, names = [], run.table.row_names
    for row in rows.to_dict("records"):
        record = {
            "Row": FormattedNumber(row["row"]),
            **({"Name": names[row["position"]]} if names else {}),
            "Actual": row["actual"],
            "Estimate": row["estimate"],
        }
        record["Error"] = row["error"]
        if run.has_percentage_errors:
            record["Error"] = FormattedNumber(f"{row['error']:+,.1f}%")
            record["Accuracy class"] = format_accuracy_class(
                (*ACCURACY_CLASSES, None)[row["class_index"]]
            )
        if run.weight:
            record["Weight"] = row["weight"]
        records.append(record)
    return Table(title, records, collapsed=len(records) > LARGEST_ERROR_COUNT)
