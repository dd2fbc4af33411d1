"""A classifier's held-out predictions: the confusion matrix, per-class scores and curves."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from raysearch.data.schema import ClassLabel
from raysearch.evaluation.class_scores import MIN_PROBABILITY, sum_weights_by_threshold
from raysearch.storage.held_out_table import format_probability_column

MAX_CURVE_POINTS, MAX_CURVE_CLASSES = 200, 6
MAX_BIN_COUNT, MIN_BIN_ROWS = 10, 20
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class ClassPredictions:
    """`rows` come from `held_out.parquet`. Every statistic uses their sample weights."""

    def __init__(self, rows: pd.DataFrame, classes: Sequence[ClassLabel]) -> None:
        self.rows, self.labels = rows, [str(label) for label in classes]
        index = pd.Index(classes)
        self.y_true = index.get_indexer(pd.Index(rows["actual"]))
        self.y_pred = index.get_indexer(pd.Index(rows["prediction"]))
        self.probabilities = rows[list(map(format_probability_column, classes))].to_numpy()
        self.is_binary, self.is_weighted = len(classes) == 2, "weight" in rows
        self.weights = rows["weight"].to_numpy() if self.is_weighted else np.ones(len(rows))

    @cached_property
    def confusion_matrix(self) -> np.ndarray:
        """The row count, or the total weight, by true class (rows) and predicted class."""
        size, weights = len(self.labels), self.weights if self.is_weighted else None
        return np.bincount(self.y_true * size + self.y_pred, weights, size**2).reshape(size, size)

    @cached_property
    def frequencies(self) -> np.ndarray:
        return self.confusion_matrix.sum(axis=1) / self.confusion_matrix.sum()

    @cached_property
    def true_class_probabilities(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.y_true)), self.y_true]

    @cached_property
    def curve_classes(self) -> list[int]:
        """The positive class, or the most frequent classes. Empty if one class was held out."""
        count = np.count_nonzero(self.frequencies)
        if count < 2:
            return []
        by_frequency = np.argsort(-self.frequencies, kind="stable")[: min(count, MAX_CURVE_CLASSES)]
        return [1] if self.is_binary else sorted(by_frequency.tolist())

    def compute_gain_z_score(self, group_ids: np.ndarray) -> float:
        """Return the paired gain in log loss over `frequencies`, in clustered standard errors."""
        likelihoods = self.true_class_probabilities.clip(MIN_PROBABILITY)
        gains = np.log(likelihoods / self.frequencies[self.y_true])
        mean = np.average(gains, weights=self.weights)
        deviations = np.bincount(group_ids, self.weights * (gains - mean)) / self.weights.sum()
        return float(mean / max(float(np.linalg.norm(deviations)), MIN_PROBABILITY))

    def compute_class_scores(self) -> pd.DataFrame:
        matrix = self.confusion_matrix
        correct, actual, predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
        with np.errstate(invalid="ignore"):
            return pd.DataFrame(
                {
                    "class": self.labels,
                    "rows": np.bincount(self.y_true, minlength=len(matrix)),
                    "precision": correct / predicted,
                    "recall": correct / actual,
                    "f1": 2 * correct / (actual + predicted),
                }
            )

    def compute_curve(self, class_index: int) -> pd.DataFrame:
        """Return the ROC and precision-recall points of one class against the rest."""
        thresholds, positives, negatives = sum_weights_by_threshold(
            self.y_true == class_index, self.probabilities[:, class_index], self.weights
        )
        positives, negatives = positives.cumsum(), negatives.cumsum()
        recall, false_positive_rate = positives / positives[-1], negatives / negatives[-1]
        curve = pd.DataFrame(
            {
                "threshold": thresholds,
                "false_positive_rate": false_positive_rate,
                "recall": recall,
                "precision": positives / (positives + negatives),
            }
        )
        if len(curve) <= MAX_CURVE_POINTS:
            return curve
        # Points are spaced evenly along the ROC curve, so a rare class keeps its detail.
        lengths = recall + false_positive_rate
        indices = np.searchsorted(lengths, np.linspace(0, lengths[-1], MAX_CURVE_POINTS))
        return curve.iloc[np.unique(indices)]

    def compute_calibration(self) -> pd.DataFrame:
        """Bin the positive class's probability, or with more classes the largest, by quantile."""
        index = np.ones_like(self.y_true) if self.is_binary else self.probabilities.argmax(axis=1)
        probability = self.probabilities[np.arange(len(index)), index]
        bin_count = min(max(self.rows["position"].nunique() // MIN_BIN_ROWS, 2), MAX_BIN_COUNT)
        edges = np.quantile(probability, np.linspace(0, 1, bin_count + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
        totals = np.bincount(bins, self.weights)
        return pd.DataFrame(
            {
                "probability": np.bincount(bins, self.weights * probability) / totals,
                "frequency": np.bincount(bins, self.weights * (self.y_true == index)) / totals,
                "rows": np.bincount(bins),
            }
        )

    def compute_threshold_scores(self) -> pd.DataFrame:
        """Return the positive class's scores at each of `THRESHOLDS`, for two classes."""
        is_predicted = self.probabilities[:, 1] > np.array(THRESHOLDS)[:, None]
        positive_weights = self.weights * self.y_true
        correct, predicted = is_predicted @ positive_weights, is_predicted @ self.weights
        actual, total = positive_weights.sum(), self.weights.sum()
        with np.errstate(invalid="ignore"):
            return pd.DataFrame(
                {
                    "threshold": THRESHOLDS,
                    "precision": correct / predicted,
                    "recall": correct / actual,
                    "f1": 2 * correct / (actual + predicted),
                    "accuracy": 1 - (actual + predicted - 2 * correct) / total,
                }
            )

    def build_tables(self) -> Iterator[tuple[str, pd.DataFrame]]:
        columns = [f"predicted {label}" for label in self.labels]
        matrix = pd.DataFrame(self.confusion_matrix, pd.Index(self.labels, name="actual"), columns)
        yield "confusion-matrix", matrix.reset_index()
        yield "class-metrics", self.compute_class_scores()
        yield "calibration", self.compute_calibration()
        if curves := {self.labels[k]: self.compute_curve(k) for k in self.curve_classes}:
            yield "curves", pd.concat(curves, names=["class"]).reset_index("class")
        if self.is_binary:
            yield "thresholds", self.compute_threshold_scores()
