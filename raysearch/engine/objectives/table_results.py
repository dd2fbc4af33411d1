"""The results that only a run on a table has: held-out errors, importances and the model."""

from collections import defaultdict
from typing import Any, cast

import numpy as np

from raysearch.config.experiment import Experiment
from raysearch.data.training import TrainingTable
from raysearch.engine.comparison.builder import build_comparison
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.snapshots import Entry, RunOutcome, Selection
from raysearch.engine.summaries import summarize_selection
from raysearch.evaluation.backtest import Backtest, estimate_drift_variance
from raysearch.evaluation.calibration import Calibration
from raysearch.evaluation.intervals import bootstrap_metric_interval
from raysearch.evaluation.metrics import METRICS, select_weights
from raysearch.storage.held_out_table import HeldOutPredictions, build_held_out_table
from raysearch.storage.results import StoredResults
from raysearch.storage.saved_model import Ensemble, SavedModel
from raysearch.storage.summary import ForwardRecord, HeldOutRecord, Summary
from raysearch.tasks import get_task
from raysearch.tasks.base import Predictions
from raysearch.tasks.regression import (
    compute_bias_percent,
    compute_error_bound,
    get_accuracy_class,
)


class TableResultsBuilder:
    def __init__(
        self,
        experiment: Experiment,
        table: TrainingTable,
        splitter: RowSplitter,
        outcome: RunOutcome,
    ) -> None:
        self._experiment, self._table = experiment, table
        self._splitter, self._outcome = splitter, outcome
        self._metric, self._y = (
            METRICS[str(experiment.metric)],
            table.frame[table.target].to_numpy(),
        )
        self._task = get_task(table.task)
        self._folds = {split: s for split, s in outcome.selections.items() if split.fold}

    def add_results(self, results: StoredResults, entries: list[Entry]) -> None:
        table, summary = self._table, results.summary
        full_split, (best, *_) = next(iter(self._outcome.selections.items()))
        calibration = best.weights.calibration
        summary.update(
            {
                "rows": len(self._y),
                "target": table.target,
                "task": table.task,
                "task_note": table.task_note,
                "classes": list(table.classes),
                "threshold": calibration and calibration.threshold,
                "weight": table.weight,
                "features": table.features,
                "synthetic": table.synthetic,
                "baseline": None,
                "folds": [],
                "importance": {},
                "notes": list(table.notes),
                "warnings": list(table.warnings),
                "excluded_rows": list(table.excluded_rows),
            }
        )
        if (sample_size := len(self._splitter.get_search_indices(full_split))) < len(self._y):
            summary["notes"].append(
                f"Candidates were compared on a sample of {sample_size:,} rows."
            )
        parts: list[HeldOutPredictions] = []
        if note := self._describe_failed_fold():
            summary["notes"].append(note)
        elif self._folds:
            parts = self._collect_predictions()
            results.held_out = build_held_out_table(
                parts, [entry.name for entry in entries], table.classes
            )
            self._add_metrics(summary, parts)
            summary["comparison"] = build_comparison(
                self._experiment, self._splitter, self._outcome, entries, parts
            )
        results.model = self._build_model(best, parts, summary["importance"])
        if results.model and (backtest := best.refit.backtest):
            summary["forward"] = self._summarize_backtest(backtest, results.model)

    def _summarize_backtest(self, backtest: Backtest, model: SavedModel) -> ForwardRecord:
        y_true, y_pred = self._y[backtest.row_indices], backtest.estimates
        weights = select_weights(self._table.sample_weight, backtest.row_indices)
        trend = model.ensemble.trend
        return {
            "column": backtest.column,
            "rows": len(np.unique(backtest.row_indices)),
            "mape": float(METRICS["mape"].compute_score(y_true, y_pred, weights))
            if self._y.all()
            else None,
            "mae": float(METRICS["mae"].compute_score(y_true, y_pred, weights)),
            "bias_percent": compute_bias_percent(y_true, y_pred),
            "trend_percent": None if trend is None else float(100 * np.expm1(trend.rate)),
        }

    def _describe_failed_fold(self) -> str | None:
        """Pooling only the other folds could leave out exactly the hardest rows."""
        for split, selections in self._folds.items():
            cause = selections[0].refit.error if selections else "It has no fully scored candidate."
            if cause:
                return f"No held-out error: {split.name} has no model. {cause}"
        return None

    def _collect_predictions(self) -> list[HeldOutPredictions]:
        parts = []
        for split, selections in self._folds.items():
            train, test = self._splitter.get_split_indices(split)
            baseline = self._task.predict_baseline(self._table, train, self._metric)
            parts += [
                HeldOutPredictions(
                    entry=selection.search.entry.name,
                    repeat=split.repeat,
                    fold=split.fold,
                    is_selected=selection is selections[0],
                    row_indices=test,
                    row_numbers=self._table.rows[test],
                    predictions=self._build_predictions(selection, test, y_pred),
                    baseline_prediction=baseline,
                    feature_count=selection.refit.feature_count,
                )
                for selection in selections
                if (y_pred := selection.refit.predictions) is not None
            ]
        return parts

    def _build_predictions(
        self, selection: Selection, indices: np.ndarray, y_pred: np.ndarray
    ) -> Predictions:
        weights = select_weights(self._table.sample_weight, indices)
        decision_scores = selection.weights.compute_decision_scores(y_pred)
        return Predictions(self._y[indices], y_pred, weights, decision_scores)

    def _add_metrics(self, summary: Summary, parts: list[HeldOutPredictions]) -> None:
        selected = [part for part in parts if part.is_selected]
        indices = np.concatenate([part.row_indices for part in selected])
        feature_count, row_count = max(p.feature_count for p in selected), len(np.unique(indices))

        def compute_metrics(parts: list[HeldOutPredictions]) -> Any:
            pooled = Predictions.concatenate([part.predictions for part in parts])
            feature_count = max(part.feature_count for part in parts)
            return self._task.compute_metrics(pooled, feature_count, row_count)

        pooled = Predictions.concatenate([part.predictions for part in selected])
        metrics = compute_metrics(selected)
        metrics["interval"] = bootstrap_metric_interval(
            pooled.y_true,
            pooled.get_scored_values(self._metric),
            self._splitter.group_ids[indices],
            self._metric,
            weights=pooled.weights,
        )
        summary["held_out"] = metrics | self._task.grade_metrics(metrics) | {"rows": row_count}
        if not self._table.classes:
            held_out = cast(HeldOutRecord, summary["held_out"])
            held_out["bias_percent"] = compute_bias_percent(pooled.y_true, pooled.y_pred)
            held_out["error_p80"] = compute_error_bound(pooled.y_true, pooled.y_pred)
            held_out["headline_class"] = get_accuracy_class(held_out["error_p80"])
        baseline = Predictions.concatenate([part.baseline for part in selected])
        summary["baseline"] = cast(
            Any, self._task.compute_baseline_metrics(baseline, feature_count, row_count)
        )
        parts_by_entry = defaultdict(list)
        for part in parts:
            parts_by_entry[part.entry].append(part)
        for row in summary["leaderboard"]:
            row["held_out"] = None
            if len(entry_parts := parts_by_entry[row["entry"]]) == len(selected):
                row["held_out"] = compute_metrics(entry_parts)
        summary["folds"] = [
            {"split": split.name, **summarize_selection(selections[0])}
            for split, selections in self._folds.items()
        ]
        summary["importance"] = self._compute_importance()

    def _compute_importance(self) -> dict[str, float]:
        """Return the increase in held-out loss when each feature is permuted, largest first."""
        parts = [
            self._build_predictions(best, *best.refit.permuted_predictions)
            for best, *_ in self._folds.values()
            if best.refit.permuted_predictions
        ]
        y_pred = np.concatenate([part.get_scored_values(self._metric) for part in parts], axis=1)
        y_true = np.concatenate([part.y_true for part in parts])
        weights = [part.weights for part in parts if part.weights is not None]
        with np.errstate(all="ignore"):
            losses = self._metric.compute_loss(
                y_true, y_pred, np.concatenate(weights) if weights else None
            )
            increases = np.nan_to_num(losses[1:] - losses[0]).tolist()
        pairs = zip(self._table.features, increases, strict=True)
        return dict(sorted(pairs, key=lambda pair: -pair[1]))

    def _build_model(
        self, best: Selection, parts: list[HeldOutPredictions], importance: dict[str, float]
    ) -> SavedModel | None:
        if best.refit.serialized_model is None:
            return None
        parts = [part for part in parts if part.is_selected and self._task.has_intervals]
        indices = np.concatenate([np.zeros(0, int), *(part.row_indices for part in parts)])
        y_pred = np.concatenate([np.zeros(0), *(part.predictions.y_pred for part in parts)])
        first = np.sort(np.unique(indices, return_index=True)[1])  # repeats predict a row again
        table, trust = self._table, self._experiment.user_code
        calibration = Calibration.from_held_out(
            table.frame[table.features], self._y, indices[first], y_pred[first], importance
        )
        ensemble = Ensemble.deserialize(*best.refit.serialized_model, trust=trust)
        drift_variance = 0.0
        if backtest := best.refit.backtest:
            held_out = np.full(len(self._y), np.nan)
            held_out[indices[first]] = y_pred[first]
            drift_variance = estimate_drift_variance(backtest, self._y, held_out)
        return SavedModel(ensemble, table.schema, calibration, drift_variance)
