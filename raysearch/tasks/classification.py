"""Classification: its valid tables and steps, its baseline and its calibrated ensemble."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from raysearch.data.names import quote_value
from raysearch.data.steps import FeatureSelectionSpec, OutliersStep, PerUnitStep, RebaseStep, Step
from raysearch.data.training import TrainingTable
from raysearch.errors import InputError
from raysearch.evaluation.class_ensemble import fit_class_ensemble
from raysearch.evaluation.decisions import fit_decision_weights
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.metrics import CLASSIFICATION_METRICS, LOG_LOSS, Metric, select_weights
from raysearch.evaluation.probabilities import compute_class_priors
from raysearch.tasks.base import Predictions, Task

# One row is held out, one validates, and one trains.
MIN_CLASS_SIZE = 3
MAX_LISTED_CLASSES = 5


class Classification(Task):
    name = "classification"
    metrics = CLASSIFICATION_METRICS
    metric_labels: ClassVar = {name: metric.label for name, metric in metrics.items()}
    calibrates = True

    def check_table(self, table: TrainingTable, steps: Sequence[Step], fold_count: int) -> None:
        for step in steps:
            _check_step(step, table)
        _check_class_sizes(table, fold_count)
        if table.group is not None:
            _check_class_groups(table, table.group)

    def get_stage_metric(self, metric: Metric) -> Metric:
        return LOG_LOSS

    def select_default_metric(self, y: np.ndarray) -> Metric:
        return LOG_LOSS

    def score_candidate(self, predictions: Predictions, metric: Metric) -> float:
        y_true, y_pred, weights, _ = predictions
        decision_scores = y_pred * fit_decision_weights(y_true, y_pred, metric, weights)
        return predictions._replace(decision_scores=decision_scores).compute_score(metric)

    def fit_ensemble(
        self, predictions: Predictions, rows: np.ndarray, metric: Metric
    ) -> EnsembleWeights:
        y_true, y_pred, weights, _ = predictions
        return fit_class_ensemble(y_true, y_pred, rows, metric, weights)

    def predict_baseline(
        self, table: TrainingTable, train: np.ndarray, metric: Metric
    ) -> np.ndarray:
        y, weights = table.frame[table.target].to_numpy(), table.sample_weight
        return compute_class_priors(y[train], len(table.classes), select_weights(weights, train))

    def compute_baseline_metrics(
        self, predictions: Predictions, feature_count: int, row_count: int
    ) -> dict[str, float | None]:
        """A constant ranks no rows, although each fold has a slightly different one."""
        constant = predictions._replace(y_pred=np.ones_like(predictions.y_pred))
        tied = self.compute_metrics(constant, feature_count, row_count)
        scores = self.compute_metrics(predictions, feature_count, row_count)
        return scores | {name: tied[name] for name in ("roc_auc", "average_precision")}


def _check_step(step: Step, table: TrainingTable) -> None:
    subject = f"{table.target!r} holds classes, so the step {step.step}"
    if isinstance(step, PerUnitStep | RebaseStep) and step.target:
        raise InputError(f"{subject} cannot rescale it. Set the step's `target` to false.")
    if isinstance(step, OutliersStep) and not step.column:
        raise InputError(f"{subject} cannot find outliers in it. Set the step's `column`.")
    if isinstance(step, FeatureSelectionSpec) and len(table.classes) > 2:
        raise InputError(
            f"The step {step.step} ranks features against a number or two classes, but "
            f"{table.target!r} has {len(table.classes)} classes. Remove the step."
        )


def _check_class_groups(table: TrainingTable, group: str) -> None:
    """A row without a group is a group of its own."""
    groups, y = table.frame[group], table.frame[table.target]
    counts = groups.groupby(y).nunique() + groups.isna().groupby(y).sum()
    if counts.min() < MIN_CLASS_SIZE:
        raise InputError(
            f"Every class of {table.target!r} must occur with at least {MIN_CLASS_SIZE} values of "
            f"{group!r} for the cross-validation folds, but "
            f"{quote_value(table.classes[int(counts.argmin())])} occurs with {counts.min()}. "
            "Merge the class with another, remove its rows, or leave out --group."
        )


def _check_class_sizes(table: TrainingTable, fold_count: int) -> None:
    sizes = np.bincount(table.frame[table.target].to_numpy(np.intp))
    min_size = max(fold_count, MIN_CLASS_SIZE)
    small = [index for index in np.argsort(sizes, kind="stable") if sizes[index] < min_size]
    if not small:
        return
    listed = ", ".join(
        f"{quote_value(table.classes[index])} has {sizes[index]} row{'s' * int(sizes[index] > 1)}"
        for index in small[:MAX_LISTED_CLASSES]
    )
    if len(small) > MAX_LISTED_CLASSES:
        listed += f", and {len(small) - MAX_LISTED_CLASSES} more classes have too few"
    remedy = "Add rows, merge the class with another, or remove its rows"
    if sizes.min() >= MIN_CLASS_SIZE:
        remedy += f", or set --folds {sizes.min()} --outer-folds {sizes.min()}"
    raise InputError(
        f"Every class of {table.target!r} needs at least {min_size} rows for the "
        f"cross-validation folds, but {listed}. {remedy}."
    )
