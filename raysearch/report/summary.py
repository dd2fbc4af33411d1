"""The summary at the top of a report: headline, key figures and accuracy classes."""

import math

import numpy as np

from raysearch.data.folds import compute_group_ids
from raysearch.data.target_outliers import describe_exclusion
from raysearch.evaluation.formatting import (
    format_accuracy_class,
    format_error_bound,
    format_number,
    format_params,
)
from raysearch.evaluation.intervals import bootstrap_metric_interval
from raysearch.evaluation.metrics import METRICS
from raysearch.report.blocks import KeyFigure, ReportSummary, truncate_text
from raysearch.report.budget_text import describe_bias
from raysearch.report.class_summary import build_class_summary
from raysearch.report.intervals import describe_intervals
from raysearch.report.report_data import ReportData, get_cv_score
from raysearch.tasks.regression import (
    ACCURACY_CLASSES,
    compute_bias_percent,
    compute_error_bound,
    get_accuracy_class,
)

SMALL_SAMPLE_ROWS = 30
ACCURACY_CLASS_USES = {
    10: "close enough for a feasibility study",
    20: "close enough for a pre-feasibility study",
    30: "close enough for planning and project proposals",
    None: "too rough even for planning",
}


def build_report_summary(run: ReportData) -> ReportSummary:
    summary = run.summary
    if run.target is None:
        return _build_function_summary(run)
    result = build_class_summary(run) if run.classes else _build_regression_summary(run)
    if run.weight and summary["held_out"]:
        result.sentences.insert(1, f"Rows are weighted by {truncate_text(run.weight, 80)}.")
    return result


def _build_regression_summary(run: ReportData) -> ReportSummary:
    summary, target = run.summary, truncate_text(run.target, 80)
    if summary["held_out"] is None:
        return ReportSummary(
            f"The error in estimates of {target} was not measured.",
            [
                f"The model learned from {summary['rows']:,} rows, but there is no test on rows "
                "that the search never saw. So it has no accuracy class, and gives no "
                "prediction intervals.",
                f"Its cross-validated {run.metric_name} is "
                f"{format_number(get_cv_score(run.leaderboard[0]))}. "
                "That score chose the model, so it is optimistic. "
                "Fit again with outer folds before relying on the estimates.",
            ],
        )
    held_out, metric = summary["held_out"], "mape" if run.has_percentage_errors else "mae"
    error = run.held_out_metrics[metric]
    result = ReportSummary(
        f"Estimates of {target} are typically off by {_format_error(run, error)}.", []
    )
    detail = "on rows that the search never saw"
    if (
        interval := held_out["interval"]
        if run.metric == metric
        else _compute_metric_interval(run, metric)
    ):
        detail = "probably between " + " and ".join(_format_error(run, bound) for bound in interval)
    if count := len(run.excluded_rows):
        detail += f", without {count:,} excluded row{'s' * (count > 1)}"
    result.key_figures.append(KeyFigure("Typical error", _format_error(run, error), detail))
    sample_text = (
        f"That is the average error on {held_out['rows']:,} rows, each estimated by a model "
    )
    result.sentences.append(sample_text + "that was chosen and trained without it.")
    if run.excluded_rows:
        # It qualifies the headline, so it joins the lead paragraph.
        result.sentences[0] += f" {describe_exclusion(run.excluded_rows, str(run.target))}"
    if run.has_percentage_errors:
        _add_accuracy_class(result, run)
        result.class_fractions = _compute_class_fractions(run)
    else:
        result.sentences.append(
            "Some values are zero or negative, so there are no percentages and no accuracy class."
        )
    _add_baseline_gain(result, run, metric)
    result.sentences += describe_bias(compute_bias_percent(*_get_held_out_pairs(run)))
    result.sentences += describe_intervals(run)
    if run.experiment.compare and (comparison := summary["comparison"]):
        result.sentences.insert(1, f"Of those compared, {comparison['verdicts'][0]}")
    if held_out["rows"] < SMALL_SAMPLE_ROWS:
        result.sentences.append("With so few rows tested, these figures are themselves rough.")
    return result


def _get_held_out_pairs(run: ReportData) -> tuple[np.ndarray, np.ndarray]:
    rows = run.selected_predictions
    return rows["actual"].to_numpy(), rows["estimate"].to_numpy()


def _add_accuracy_class(result: ReportSummary, run: ReportData) -> None:
    error_bound = compute_error_bound(*_get_held_out_pairs(run))
    bound = get_accuracy_class(error_bound)
    detail = f"{ACCURACY_CLASS_USES[bound]}: {format_error_bound(error_bound or 0)}"
    result.key_figures.append(
        KeyFigure("Accuracy class", format_accuracy_class(bound), detail, bound is None)
    )
    mape_class = format_accuracy_class(run.held_out_metrics["accuracy_class"])
    result.sentences.append(
        f"The papers' class by MAPE, which bounds only the mean error, is {mape_class}."
    )


def classify_errors(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return each row's index in `ACCURACY_CLASSES`, or its length if the error exceeds all."""
    return np.searchsorted(np.add(ACCURACY_CLASSES, 1e-9), np.abs(100 * (y_pred / y_true - 1)))


def _compute_metric_interval(run: ReportData, metric: str) -> list[float] | None:
    y_true, y_pred, positions = (
        run.selected_predictions[column].to_numpy() for column in ("actual", "estimate", "position")
    )
    group_ids = compute_group_ids(run.table.frame, run.table.group)[positions]
    weights = run.selected_weights
    return bootstrap_metric_interval(y_true, y_pred, group_ids, METRICS[metric], weights=weights)


def _format_error(run: ReportData, error: float) -> str:
    if not run.has_percentage_errors:
        return format_number(error)
    return f"{error:,.1f}%" if error >= 0.1 else f"{error:.2g}%"


def _compute_class_fractions(run: ReportData) -> dict[str, float]:
    class_indices = classify_errors(*_get_held_out_pairs(run))
    names = ["within ±10%", "10 to 20% off", "20 to 30% off", "over 30% off"]
    totals = np.bincount(class_indices, run.selected_weights, len(names))
    return dict(zip(names, totals / totals.sum(), strict=True))


def _add_baseline_gain(result: ReportSummary, run: ReportData, metric: str) -> None:
    # The mean is optimal only for a squared error, so another metric would overstate the gain.
    is_quadratic = METRICS[run.metric].is_quadratic
    error, baseline_error = (
        metrics["rmse" if is_quadratic else metric]
        for metrics in (run.held_out_metrics, run.baseline_metrics)
    )
    baseline_text = f"guessing the past {'mean' if is_quadratic else 'median'}"
    error_text = (
        f"has an RMSE of {format_number(baseline_error)}"
        if is_quadratic
        else f"is off by {_format_error(run, baseline_error)}"
    )
    gain = math.floor(100 * (1 - error / baseline_error)) if baseline_error else 0
    name = "Gain over the naive baseline"
    if gain > 0:
        result.key_figures.append(
            KeyFigure(name, f"{gain}% less error", f"than {baseline_text}, which {error_text}")
        )
    else:
        result.key_figures.append(
            KeyFigure(name, "none", f"{baseline_text} {error_text}", is_poor=True)
        )
        result.sentences.append(f"This model is no better than always {baseline_text}.")


def _build_function_summary(run: ReportData) -> ReportSummary:
    summary = run.summary
    if best := summary["best"]:
        headline = f"The best {run.metric} found is {format_number(best['cv_score'])}."
        source_text = f"It came from {best['search']}, at {format_params(best['params'])}."
        return ReportSummary(headline, [source_text, *summary["notes"]])
    if not (front := run.pareto_front):
        return ReportSummary("No trial is feasible.", summary["notes"])
    ranges = []
    for name in run.experiment.metrics:
        low, high = (format_number(bound(t.metrics[name] for t in front)) for bound in (min, max))
        ranges.append(f"{name} from {low} to {high}")
    headline = f"The Pareto front has {len(front):,} of {summary['evaluations']:,} trials."
    return ReportSummary(headline, [f"They range in {', and in '.join(ranges)}."])
