"""Terminal output of a finished run's summary."""

import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from raysearch.cli.inspect import sanitize_text
from raysearch.data.target_outliers import describe_exclusion
from raysearch.evaluation.formatting import (
    format_accuracy_class,
    format_error_bound,
    format_number,
    format_params,
)
from raysearch.evaluation.metrics import METRICS
from raysearch.report.blocks import sample_evenly, truncate_text
from raysearch.report.budget_text import describe_bias, describe_forward_error
from raysearch.report.class_summary import describe_threshold, format_class_headline
from raysearch.report.failures import describe_failures
from raysearch.report.report_data import ReportData
from raysearch.report.tables import SAMPLE_SCORE_NOTE
from raysearch.run_result import Run
from raysearch.storage.directory import json_bytes
from raysearch.storage.records import TrialStatus
from raysearch.storage.summary import ComparisonRecord, ParetoRecord
from raysearch.storage.tensorboard import format_tensorboard_command
from raysearch.tasks import get_task

MAX_ROWS, MAX_MATRIX_CLASSES = 30, 6


def print_summary(run: Run, as_json: bool, report: str | None) -> None:
    summary = run.summary
    report_line = [f"Report:       {report}"] if report else []
    if as_json:
        print(*report_line, file=sys.stderr)
        sys.stdout.write(json_bytes(summary).decode())
        return
    console = Console(markup=False, highlight=False, emoji=False)
    warnings = summary.get("warnings", [])
    if task_note := summary.get("task_note"):
        console.print(task_note)
    for warning in warnings:
        console.print(f"Warning: {warning}", style="bold")
    for note in summary["notes"]:
        if note not in (task_note, *warnings):
            console.print(note)
    if summary["best"]:
        console.print(_build_leaderboard(summary))
        for line in _describe_params(summary):
            console.print(line)
        if "blend" in summary["best"] and run.experiment.sample_rows is not None:
            console.print(SAMPLE_SCORE_NOTE)
    elif summary.get("pareto_front"):
        console.print(_build_pareto_table(summary["pareto_front"], run.experiment.metrics))
    if comparison := summary.get("comparison"):
        if comparison["repeats"] > 1:
            console.print(_build_comparison_table(comparison))
        console.print("\n".join(comparison["verdicts"] + comparison["notes"]))
    for description in describe_failures(run.directory, summary["failures"][:MAX_ROWS]):
        console.print(description)
    if summary["held_out"]:
        console.print(_build_metrics_table(summary))
        if lines := _describe_estimates(summary):
            console.print(*map(sanitize_text, lines), sep="\n", end="\n\n")
    if summary.get("classes"):
        _print_class_results(console, ReportData(run.directory, ()))
    if summary.get("excluded_rows"):
        console.print(describe_exclusion(summary["excluded_rows"], summary["target"]) + "\n")
    order_suffix = "" if summary.get("deterministic", True) else ", asynchronous"
    time_limit_suffix = ", stopped by --time" * summary["out_of_time"]
    pruned_count = (
        0 if "target" in summary else summary.get("status_counts", {}).get(TrialStatus.PRUNED)
    )
    pruned_text = f", {pruned_count:,} of them pruned," if pruned_count else ""
    lines = [
        f"{summary['evaluations']:,} evaluations{pruned_text} in {summary['seconds']:.1f} s "
        f"({summary['engine']} engine{order_suffix}{time_limit_suffix}).",
        f"Run:          {run.path}",
        *report_line,
        f"TensorBoard:  {format_tensorboard_command(run.directory.location)}",
    ]
    console.print("\n".join(lines), soft_wrap=True)


def _print_class_results(console: Console, run: ReportData) -> None:
    sentences = describe_threshold(run.summary)
    if run.held_out_metrics:
        sentences.insert(0, format_class_headline(run))
        if len(run.classes) <= MAX_MATRIX_CLASSES:
            console.print(_build_confusion_table(run))
    for sentence in sentences:
        console.print(sanitize_text(sentence))


def _build_confusion_table(run: ReportData) -> Table:
    predictions = run.class_predictions
    labels = [sanitize_text(truncate_text(label, 24)) for label in predictions.labels]
    table = _create_table(
        "Confusion matrix" + ", weighted" * bool(run.weight), "Actual \\ predicted"
    )
    for label in labels:
        table.add_column(label, justify="right", overflow="fold")
    for label, row in zip(labels, predictions.confusion_matrix.tolist(), strict=True):
        table.add_row(label, *map(format_number, row))
    return table


def _create_table(title: str, *headers: str) -> Table:
    style: dict[str, Any] = {"box": box.SIMPLE_HEAD, "title_justify": "left", "pad_edge": False}
    table = Table(title=f"\n{title}", title_style="bold", **style)
    for index, header in enumerate(headers):
        is_text = index == 0 or header == "Parameters"
        table.add_column(header, justify="left" if is_text else "right", overflow="fold")
    return table


def _build_leaderboard(summary: dict[str, Any]) -> Table:
    metric, rows = summary["metric"], summary["leaderboard"]
    title = f"Leaderboard ({get_task(summary.get('task')).metric_labels.get(metric, metric)})"
    if len(rows) == 1 and "blend" in rows[0]:
        table = _create_table(title, "Model", "Evaluations", "Cross-validated", "Ensemble weight")
        members = rows[0]["blend"]["members"]
        for model in rows[0]["models"]:
            weight = sum(
                member["weight"] for member in members if member["model"] == model["model"]
            )
            cells = str(model["evaluations"]), format_number(model["cv_score"]), f"{weight:.0%}"
            table.add_row(model["model"], *cells)
        return table
    if "target" not in summary:
        table = _create_table(title, "Search", "Best", "Parameters")
        for row in rows[:MAX_ROWS]:
            table.add_row(
                row["search"], format_number(row["cv_score"]), format_params(row["params"])
            )
        return table
    table = _create_table(title, "Search", "Evaluations", "Cross-validated", "Held out")
    for row in rows[:MAX_ROWS]:
        held_out = format_number(row["held_out"][metric]) if row.get("held_out") else ""
        score = format_number(row.get("blend", row)["cv_score"])
        table.add_row(row["entry"], str(row["evaluations"]), score, held_out)
    return table


def _describe_params(summary: dict[str, Any]) -> list[str]:
    """Distinguish the saved configuration from those that gave the held-out error."""
    best, folds = summary["best"], summary.get("folds") or []
    if "target" not in summary or "blend" in best:
        return []
    lines = [f"Saved model: {best['entry']}, with {format_params(best['params'])}"]
    if len(folds) == 1 and "params" in folds[0] and folds[0]["params"] != best["params"]:
        lines.append(
            f"The held-out error comes from the search on the training rows: {folds[0]['entry']}, "
            f"with {format_params(folds[0]['params'])}"
        )
    elif any(fold.get("params") != best["params"] for fold in folds):
        lines.append("The held-out errors come from each split's own search, not from this model.")
    return lines


def _build_pareto_table(front: list[ParetoRecord], metrics: list[str]) -> Table:
    table = _create_table(f"Pareto front ({len(front):,} trials)", "Trial", *metrics, "Parameters")
    for row in sample_evenly(front, MAX_ROWS):
        values = (format_number(row["metrics"][name]) for name in metrics)
        table.add_row(str(row["evaluation"]), *values, format_params(row["params"]))
    return table


def _build_comparison_table(comparison: ComparisonRecord) -> Table:
    entries = comparison["entries"]
    title = f"Held-out {METRICS[comparison['metric']].label} over {comparison['repeats']} repeats"
    table = _create_table(title, "Search", "Median", "Quartiles", "Rank", "Seconds", "p")
    tests = {test["other"]: test for test in comparison["tests"][: len(entries) - 1]}
    for entry in entries[:MAX_ROWS]:
        test = tests.get(entry["entry"])
        table.add_row(
            entry["entry"],
            format_number(entry["median"]),
            f"{format_number(entry['q1'])} to {format_number(entry['q3'])}",
            f"{entry['mean_rank']:.1f}",
            f"{entry['seconds']:.3f}",
            "" if test is None else f"{test['p_adjusted']:.3f}".replace("0.000", "<0.001"),
        )
    table.caption = (
        "Mean rank; seconds per search; p against the first line, allowing for all pairs."
    )
    table.caption_justify, table.caption_style = "left", "none"
    return table


def _build_metrics_table(summary: dict[str, Any]) -> Table:
    held_out, baseline = summary["held_out"], summary["baseline"]
    noun = "scores" if summary.get("classes") else "error"
    title = f"Held-out {noun}, on {held_out['rows']:,} rows"
    if weight := summary.get("weight"):
        title += f" weighted by {weight}"
    table = _create_table(title, "Metric", "raysearch", "90% interval", "Naive baseline")
    for metric, name in get_task(summary.get("task")).metric_labels.items():
        bounds = held_out["interval"] if metric == summary["metric"] else None
        interval = " to ".join(map(format_number, bounds or []))
        table.add_row(
            name, format_number(held_out[metric]), interval, format_number(baseline[metric])
        )
    return table


def _describe_estimates(summary: dict[str, Any]) -> list[str]:
    held_out, lines = summary["held_out"], []
    if (error_bound := held_out.get("error_p80")) is not None:
        headline_class = format_accuracy_class(held_out["headline_class"])
        lines.append(f"Accuracy class: {headline_class} ({format_error_bound(error_bound)})")
    if held_out.get("mape") is not None:
        lines.append(
            f"The papers' class by MAPE: {format_accuracy_class(held_out['accuracy_class'])}"
        )
    return [*lines, *describe_bias(held_out.get("bias_percent")), *describe_forward_error(summary)]
