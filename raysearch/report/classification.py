"""A classifier's accuracy section: the confusion matrix, the curves and the threshold."""

import numpy as np
import pandas as pd

from raysearch.data.names import quote_value
from raysearch.report import charts
from raysearch.report.accuracy import LARGEST_ERROR_COUNT, build_metrics_table
from raysearch.report.blocks import Figure, FormattedNumber, Section, Table
from raysearch.report.class_charts import plot_confusion_matrix, plot_unit_curves
from raysearch.report.class_predictions import ClassPredictions
from raysearch.report.report_data import ReportData


def build_classification_sections(run: ReportData) -> list[Section]:
    if run.summary["held_out"] is None:
        return []
    predictions = run.class_predictions
    sentences = ["Every figure here is from rows that were held out from the search and the fit."]
    if predictions.is_binary:
        sentences.append(
            f"The positive class is {quote_value(run.classes[1])}. Each held-out row is classified "
            "with the threshold of its own fold's model."
        )
    if predictions.rows["position"].duplicated().any():
        sentences.append("A row counts once for each time that it was held out.")
    figures = [
        _build_confusion_figure(run, predictions),
        *_build_curve_figures(predictions),
        _build_calibration_figure(predictions),
    ]
    tables = [
        build_metrics_table(run),
        _build_score_table("Scores by class", predictions.compute_class_scores()),
    ]
    if predictions.is_binary:
        caption = (
            "To use another threshold, compare it with the probability column of predict. "
            "The scores of a threshold chosen from this table are optimistic."
        )
        scores = predictions.compute_threshold_scores()
        tables.append(_build_score_table("Decision thresholds", scores, caption))
    if records := _list_confident_errors(predictions, run.table.row_names):
        tables.append(Table("The most confident errors", records, collapsed=True))
    title = "How well the classes are predicted"
    return [Section(title, [" ".join(sentences)], figures=figures, tables=tables)]


def _build_confusion_figure(run: ReportData, predictions: ClassPredictions) -> Figure:
    matrix, labels = predictions.confusion_matrix, predictions.labels
    totals = matrix.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[: charts.MAX_BARS])
    unit = f"total {run.weight}" if run.weight else "number of predictions"
    caption = (
        f"Each row is a true class. A cell holds the {unit}, shaded by its fraction of the row."
    )
    if len(shown) < len(labels):
        caption += (
            f" These are the {len(shown)} most frequent of {len(labels)} classes; "
            "tables/confusion-matrix.csv has all."
        )
    svg = plot_confusion_matrix(
        matrix[np.ix_(shown, shown)], totals[shown], [labels[index] for index in shown]
    )
    return Figure("confusion-matrix", "Confusion matrix", svg, caption)


def _build_curve_figures(predictions: ClassPredictions) -> list[Figure]:
    roc, precision = {}, {}
    for index in predictions.curve_classes:
        label, curve = predictions.labels[index], predictions.compute_curve(index)
        recall = np.r_[0, curve["recall"]]
        roc[label] = pd.Series(recall, np.r_[0, curve["false_positive_rate"]])
        precision[label] = pd.Series(np.r_[curve["precision"].iloc[0], curve["precision"]], recall)
    if not roc:
        return []
    chance_text = "The dashed line is a model that ignores the features."
    scope_text, chance = "Each class against the rest. ", None
    if predictions.is_binary:
        scope_text, chance = "", (predictions.frequencies[1], predictions.frequencies[1])
    elif len(roc) < len(predictions.labels):
        scope_text = f"Each of the {len(roc)} most frequent classes against the rest. "
    return [
        Figure(
            "roc",
            "ROC curve",
            plot_unit_curves(roc, "False positive rate", "True positive rate", (0, 1)),
            scope_text + chance_text,
        ),
        Figure(
            "precision-recall",
            "Precision-recall curve",
            plot_unit_curves(precision, "Recall", "Precision", chance, drawstyle="steps-pre"),
            scope_text.strip() or chance_text,
        ),
    ]


def _build_calibration_figure(predictions: ClassPredictions) -> Figure:
    bins = predictions.compute_calibration()
    subject = predictions.labels[1] if predictions.is_binary else "the most probable class"
    svg = plot_unit_curves(
        {"": bins.set_index("probability")["frequency"]},
        f"Probability of {subject}",
        "Observed frequency",
        (0, 1),
        marker="o",
    )
    caption = (
        "Each point is a quantile bin of rows. Calibrated probabilities lie on the dashed line."
    )
    return Figure("calibration", "Calibration curve", svg, caption)


def _build_score_table(title: str, scores: pd.DataFrame, caption: str = "") -> Table:
    records = scores.rename(columns=str.capitalize).to_dict("records")
    return Table(title, records, caption, collapsed=len(records) > LARGEST_ERROR_COUNT)


def _list_confident_errors(
    predictions: ClassPredictions, names: list[str]
) -> list[dict[str, object]]:
    rows = predictions.rows.assign(likelihood=predictions.true_class_probabilities)
    rows = rows[predictions.y_true != predictions.y_pred].sort_values("likelihood", kind="stable")
    return [
        {
            "Row": FormattedNumber(row["row"]),
            **({"Name": names[row["position"]]} if names else {}),
            "Actual": str(row["actual"]),
            "Prediction": str(row["prediction"]),
            "Probability of the actual class": row["likelihood"],
        }
        for row in rows.drop_duplicates("position")[:LARGEST_ERROR_COUNT].to_dict("records")
    ]
