"""The comparison section: the entries' error distributions, mean ranks and paired tests."""

from typing import Any, Final

import pandas as pd

from raysearch.evaluation.formatting import format_number
from raysearch.evaluation.metrics import METRICS
from raysearch.report import charts
from raysearch.report.blocks import Figure, FormattedNumber, Section, Table
from raysearch.report.report_data import ReportData
from raysearch.report.tables import to_score_difference
from raysearch.storage.summary import ComparedEntryRecord, ComparisonRecord, ConvergenceRecord

MAX_BAND_FIGURES = 6
FIVE_NUMBER_KEYS: Final = ("least", "q1", "median", "q3", "most")


def build_comparison_sections(run: ReportData) -> list[Section]:
    comparison = run.summary.get("comparison")
    if not comparison:
        return []
    section = Section("Do the methods really differ?", comparison["verdicts"], comparison["notes"])
    entries, is_repeated = comparison["entries"], comparison["repeats"] > 1
    metric_label = f"Held-out {run.metric_name}"
    boxes: dict[str, list[Any]] = {
        entry["entry"]: [entry[key] for key in FIVE_NUMBER_KEYS]
        for entry in entries
        if entry["median"] is not None
    }
    if is_repeated and boxes:
        caption = f"The median, quartiles and extremes of {comparison['repeats']} repeats."
        svg = charts.plot_quartiles(boxes, metric_label)
        title = f"Spread of the {'score' if run.classes else 'error'}"
        section.figures.append(Figure("comparison-spread", title, svg, caption))
    if comparison["splits"] > 1:
        svg = charts.plot_bars(
            {entry["entry"]: entry["mean_rank"] for entry in entries}, "Mean rank"
        )
        caption = f"Over {comparison['splits']} splits of the rows. The best on a split ranks 1."
        section.figures += [
            Figure("comparison-ranks", "Mean rank", svg, caption),
            *_plot_convergence_bands(run, entries),
        ]
    section.tables.append(
        Table(
            "Side by side",
            [_build_entry_row(entry, metric_label, is_repeated) for entry in entries],
        )
    )
    if comparison["tests"]:
        section.tables.append(_build_tests_table(comparison))
    return [section]


def _build_entry_row(
    entry: ComparedEntryRecord, metric_label: str, is_repeated: bool
) -> dict[str, Any]:
    record: dict[str, Any] = {
        "Entry": entry["entry"],
        f"{metric_label}{', median' * is_repeated}": entry["median"],
    }
    if is_repeated:
        record["Quartiles"] = FormattedNumber(
            f"{format_number(entry['q1'])} to {format_number(entry['q3'])}"
        )
    rank, seconds = (
        FormattedNumber(f"{entry['mean_rank']:.2f}"),
        FormattedNumber(f"{entry['seconds']:,.3f}"),
    )
    return record | {"Mean rank": rank, "Seconds per search": seconds}


def _plot_convergence_bands(run: ReportData, entries: list[ComparedEntryRecord]) -> list[Figure]:
    """Plot one figure per model and preparation, since only their searchers share a scale."""
    groups: dict[str, dict[str, ConvergenceRecord]] = {}
    for entry in entries:
        if len(entry["convergence"]["evaluations"]) > 1:
            group = "-".join(filter(None, [entry["preparation"], entry["model"]]))
            groups.setdefault(group, {})[entry["entry"]] = entry["convergence"]
    figures = []
    for group, curves in list(groups.items())[:MAX_BAND_FIGURES]:
        svg = charts.plot_lines(
            {
                name: pd.Series(curve["median"], curve["evaluations"])
                for name, curve in sorted(curves.items())
            },
            "Evaluations",
            f"Best {run.metric_name} so far",
            steps=True,
            bands={name: (curve["q1"], curve["q3"]) for name, curve in curves.items()},
        )
        caption = "Cross-validated: the median over the splits, shaded between the quartiles."
        figures.append(Figure(f"bands-{group}", f"Convergence of {group}", svg, caption))
    return figures


def _build_tests_table(comparison: ComparisonRecord) -> Table:
    metric = METRICS[comparison["tested_as"]]
    records = [
        {
            "Entry": test["entry"],
            "Against": test["other"],
            f"Difference in {metric.label}": to_score_difference(test["difference"], metric),
            "Standard error": test["standard_error"],
            "Adjusted p": FormattedNumber(f"{test['p_adjusted']:.3f}".replace("0.000", "<0.001")),
            "Verdict": "a real difference" if test["differs"] else "within noise",
        }
        for test in comparison["tests"]
    ]
    caption = (
        "Paired over the splits, allowing for their shared training rows and for the number of "
        f"pairs. A difference counts as real at an adjusted p of {comparison['level']:g} or less."
    )
    return Table("Paired tests", records, caption, collapsed=len(records) > 10)
