"""The importance section: permutation importance and partial dependence."""

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, MaxNLocator

from raysearch.data.names import quote_value
from raysearch.data.schema import Feature
from raysearch.errors import format_names
from raysearch.evaluation.explain import compute_partial_dependence
from raysearch.evaluation.formatting import format_feature_value, format_number
from raysearch.evaluation.metrics import METRICS
from raysearch.report import charts, plotting
from raysearch.report.blocks import Figure, Section, Table, truncate_text
from raysearch.report.report_data import ReportData

MAX_CURVES, TOP_FEATURE_COUNT = 20, 3
SMALL_WIDTH, SMALL_HEIGHT = 170, 132


def build_importance_sections(run: ReportData) -> list[Section]:
    if run.target is None:
        return []
    noun = run.prediction_noun
    section, importance = Section(f"What drives the {noun}"), run.summary["importance"]
    if importance:
        change_label = METRICS[run.metric].change_label
        top_features = [name for name, value in importance.items() if value > 0][:TOP_FEATURE_COUNT]
        top_names = ", then ".join(truncate_text(name, 80) for name in top_features)
        section.paragraphs.append(
            f"The held-out {noun}s leaned most on {top_names}."
            if top_features
            else "No column helped."
        )
        caption = (
            f"How much worse the held-out {noun}s get when one column is shuffled. Columns "
            "that carry the same information can cover for each other."
        )
        svg = charts.plot_bars(importance, change_label)
        section.figures.append(Figure("importance", "Importance of each column", svg, caption))
        if len(importance) > charts.MAX_BARS:
            records = [{"Column": name, change_label: value} for name, value in importance.items()]
            section.tables.append(Table("Importance of every column", records, collapsed=True))
    if len(run.classes) > 2:  # no single output can be plotted
        return [section] if importance else []
    if run.model is None:
        section.paragraphs.append(
            f"Effect curves need the model, which would import {', '.join(run.untrusted)}. "
            "If you trust that code, name it with --trust when writing the report."
        )
        return [section]
    ranked_features = list(importance or run.table.features)
    ensemble = run.model.ensemble

    def predict(frame: pd.DataFrame) -> np.ndarray:
        return ensemble.predict(frame)[:, 1] if run.classes else ensemble.predict(frame)

    curves = compute_partial_dependence(predict, run.features, run.y, ranked_features[:MAX_CURVES])
    subject = f"typical estimate of {truncate_text(run.target, 80)}"
    if run.classes:
        subject = f"mean probability of {quote_value(run.classes[1])}"
    paragraph = (
        f"The {subject} as one column changes and the rest "
        "stay as they were, all on one scale. These are patterns in past rows, not causes."
    )
    if len(ranked_features) > MAX_CURVES:
        paragraph += f" The first {MAX_CURVES} of {len(ranked_features):,} columns are shown."
    if constant_features := [
        name for name, curve in curves.items() if np.ptp(curve.to_numpy()) == 0
    ]:
        names = format_names(truncate_text(name, 80) for name in constant_features)
        paragraph += f" The saved model is not moved by {names}."
    figures = _plot_partial_dependence(
        curves,
        {feature.name: feature for feature in run.table.schema.features},
        "Probability" if run.classes else "Estimate",
    )
    return [
        section,
        Section("Each column's effect", [paragraph], figures=figures, is_subsection=True),
    ]


def _plot_partial_dependence(
    curves: dict[str, pd.Series], features: dict[str, Feature], value_label: str
) -> list[Figure]:
    predictions = np.concatenate([curve.to_numpy() for curve in curves.values()])
    margin = 0.08 * (np.ptp(predictions) or abs(predictions[0]) or 1)
    limits = predictions.min() - margin, predictions.max() + margin
    figures = []
    for rank, (name, curve) in enumerate(curves.items(), start=1):
        feature, values = features[name], curve.to_numpy()
        if not np.ptp(values):
            continue
        if feature.kind == "category":
            axes = charts.create_category_axes(list(curve.index), width=SMALL_WIDTH)
            axes.plot(values, np.arange(len(values)), "o", color=plotting.BLUE, markersize=7)
            axes.set_xlim(limits)
            axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
            axes.grid(axis="x")
            plotting.set_axis_labels(axes, value_label)
        else:
            axes = plotting.create_axes(SMALL_HEIGHT, left=38, right=18, width=SMALL_WIDTH)
            x = curve.index.to_numpy(float)
            axes.plot(x, values, color=plotting.BLUE, marker="o", markersize=4)
            axes.set_ylim(limits)
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
            if feature.kind == "date":
                axes.set_xticks(
                    x[[0, -1]], [format_feature_value(feature, v)[:7] for v in x[[0, -1]]]
                )
            elif len(x) <= 3:
                axes.set_xticks(x, [plotting.format_compact(value, 4) for value in x])
            elif x[-1] > 100 * x[0] and plotting.apply_log_scale(axes, "x", x):
                axes.xaxis.set_major_locator(LogLocator(numticks=4))
            axes.grid(axis="y")
            plotting.set_axis_labels(axes, name)
        title, svg = truncate_text(name, 60), plotting.render_svg(axes)
        caption = f"From {format_number(values.min())} to {format_number(values.max())}"
        if len(feature.levels) > len(curve):
            caption += f", for the {len(curve)} most frequent of {len(feature.levels):,} labels"
        figures.append(Figure(f"effect-{rank:02}", title, svg, caption, "small"))
    return figures
