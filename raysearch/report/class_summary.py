"""The summary at the top of a classifier's report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from raysearch.data.names import quote_value
from raysearch.evaluation.formatting import format_number
from raysearch.evaluation.metrics import METRICS
from raysearch.report.blocks import KeyFigure, ReportSummary, truncate_text
from raysearch.report.report_data import ReportData, get_cv_score

MIN_GAIN_Z_SCORE = 1.645  # one-sided, at the 5% level
SMALL_CLASS_ROWS = 10


def build_class_summary(run: ReportData) -> ReportSummary:
    target, held_out = truncate_text(run.target, 80), run.held_out_metrics
    if not held_out:
        score = format_number(get_cv_score(run.leaderboard[0]))
        sentences = [
            "No rows were held out from the search.",
            f"The cross-validated score ({run.metric_name} {score}) chose the model, and so is "
            "optimistic. Fit again with outer folds before relying on the predictions.",
            *describe_threshold(run.summary),
        ]
        return ReportSummary(
            f"The accuracy of predictions of {target} was not measured.", sentences
        )
    sentences = [
        f"The scores are from {held_out['rows']:,} rows, each predicted by a model that was chosen "
        "and trained without it.",
        "The baseline ignores the features: it predicts the class frequencies, and so always the "
        "most frequent class.",
        *describe_threshold(run.summary),
    ]
    if run.experiment.compare and (comparison := run.summary["comparison"]):
        sentences.append(f"Of those compared, {comparison['verdicts'][0]}")
    rows = run.class_predictions.rows.drop_duplicates("position")
    counts = rows["actual"].value_counts().reindex(run.classes, fill_value=0)
    if counts.min() < SMALL_CLASS_ROWS:
        label = quote_value(run.classes[int(counts.argmin())])
        sentences.append(
            f"The class {label} has {counts.min()} of the held-out rows, so its scores are rough."
        )
    metrics = list(dict.fromkeys([run.metric, "accuracy", "roc_auc", "log_loss"]))[:3]
    key_figures = [_build_key_figure(run, metric) for metric in metrics]
    return ReportSummary(format_class_headline(run), sentences, key_figures)


def format_class_headline(run: ReportData) -> str:
    subject = f"Predictions of {truncate_text(run.target, 80)}"
    predictions, held_out = run.class_predictions, run.held_out_metrics
    positions, inverse = np.unique(predictions.rows["position"], return_inverse=True)
    held_out_table = replace(run.table, frame=run.table.frame.iloc[positions])
    group_ids = held_out_table.compute_group_ids()[inverse]
    # A threshold alone can raise a score such as F1, so the test is on the probabilities.
    if predictions.compute_gain_z_score(group_ids) < MIN_GAIN_Z_SCORE:
        return f"{subject} are not clearly better than the baseline."
    accuracy, baseline = held_out["accuracy"], run.baseline_metrics["accuracy"]
    if round(accuracy, 3) > round(baseline, 3):
        return (
            f"{subject} are {_format_score('accuracy', accuracy)} correct, "
            f"against {_format_score('accuracy', baseline)} for the baseline."
        )
    return (
        f"{subject} have a ROC AUC of {format_number(held_out['roc_auc'])}, "
        "but are no more often correct than the baseline."
    )


def describe_threshold(summary: Mapping[str, Any]) -> list[str]:
    if (threshold := summary.get("threshold")) is None:
        return []
    label = quote_value(summary["classes"][1])
    return [f"The saved model predicts {label} above a probability threshold of {threshold:.3g}."]


def _build_key_figure(run: ReportData, metric: str) -> KeyFigure:
    score, baseline = run.held_out_metrics[metric], run.baseline_metrics[metric]
    to_loss = METRICS[metric].to_loss
    detail = f"against {_format_score(metric, baseline)} for the baseline"
    if metric == "f1" and run.class_predictions.is_binary:
        frequency = run.class_predictions.frequencies[1]
        if frequency < 0.5:  # the most frequent class then scores 0, which any model beats
            baseline = 2 * frequency / (1 + frequency)
            detail = f"against {format_number(baseline)} for always predicting the positive class"
    detail += "; lower is better" * (not METRICS[metric].greater_is_better)
    if metric == run.metric and (interval := run.held_out_metrics["interval"]):
        detail += "; 90% interval " + " to ".join(_format_score(metric, v) for v in interval)
    is_poor = score is None or baseline is None or to_loss(score) >= to_loss(baseline)
    return KeyFigure(METRICS[metric].label, _format_score(metric, score), detail, is_poor)


def _format_score(metric: str, score: float | None) -> str:
    if score is None or not metric.endswith("accuracy"):
        return format_number(score)
    return f"{min(score, 0.999) if score < 1 else score:.1%}"  # never rounded up to 100%
