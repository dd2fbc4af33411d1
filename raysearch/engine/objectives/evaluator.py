"""Cross-validating and refitting models in a worker."""

import math
from collections import OrderedDict
from collections.abc import Mapping

import numpy as np

from raysearch.config.experiment import Experiment
from raysearch.data.row_views import consolidate_frame, select_rows
from raysearch.data.training import TrainingTable
from raysearch.engine.executor import Evaluator
from raysearch.engine.objectives.forward import TrendFitter
from raysearch.engine.objectives.splitter import MAX_SEARCH_ROWS, RowSplitter
from raysearch.engine.task_types import (
    EvaluationResult,
    EvaluationTask,
    RefitResult,
    RefitTask,
    Split,
)
from raysearch.evaluation.backtest import Backtest
from raysearch.evaluation.importance import predict_with_permuted_columns
from raysearch.evaluation.metrics import METRICS, select_weights
from raysearch.evaluation.probabilities import calibrate_probabilities
from raysearch.models.base import Model
from raysearch.models.cv_data import CrossValidationData, select_extra_rows
from raysearch.models.deadline import check_deadline
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData
from raysearch.storage.records import TrialStatus
from raysearch.storage.saved_model import Ensemble
from raysearch.tasks import get_task
from raysearch.tasks.base import Predictions

MAX_CACHE_BYTES = 400 * 2**20
# A candidate is pruned once it trails the incumbent by about this many standard errors.
PRUNING_MARGIN = 1.0


class CrossValidationEvaluator(Evaluator):
    def __init__(
        self,
        experiment: Experiment,
        table: TrainingTable,
        splitter: RowSplitter,
        models: Mapping[str, Model],
    ) -> None:
        self._experiment, self._splitter, self._models = experiment, splitter, models
        self._metric = METRICS[str(experiment.metric)]
        self._features = consolidate_frame(table.frame[table.features])
        self._y = table.frame[table.target].to_numpy()
        self._task, self._class_count = get_task(table.task), len(table.classes)
        self._sample_weight = table.sample_weight
        self._trend_fitter = TrendFitter(table, is_enabled=not experiment.published)
        self._cache: OrderedDict[tuple[Split, str], CrossValidationData] = OrderedDict()

    def import_dependencies(self) -> None:
        for model in self._models.values():
            model.import_dependencies()

    def evaluate_task(self, task: EvaluationTask) -> EvaluationResult:
        data, model = self.get_cv_data(task.split, task.preparation), self._models[task.model]
        y_true, metric = data.y_true, self._metric
        stage_metric = self._task.get_stage_metric(metric)
        chunks, stage_losses = [], []  # after each fold: the loss so far of each stage
        for chunk in data.cross_val_predict(
            model, task.params, task.is_rescoring, task.allow_stages
        ):
            chunks.append(chunk)
            y_pred = outputs = np.concatenate(chunks, axis=1) if len(chunks) > 1 else chunks[0]
            row_count = y_pred.shape[1]
            y_seen, weights = y_true[:row_count], select_weights(data.weights, slice(row_count))
            if model.needs_calibration and self._task.calibrates:
                y_pred = np.array([calibrate_probabilities(y_seen, p, weights) for p in outputs])
            stage_losses.append(stage_metric.compute_loss(y_seen, y_pred, weights))
            if row_count < len(y_true):
                check_deadline()
                projected_loss = self._project_pruned_loss(
                    task.incumbent_fold_losses or [], stage_losses, row_count, len(y_true)
                )
                if projected_loss is not None:
                    score = metric.from_proxy_score(projected_loss, y_true, data.weights)
                    return EvaluationResult(TrialStatus.PRUNED, score)
        stage = int(stage_losses[-1].argmin())
        if stage_metric is metric.proxy:
            score = metric.from_proxy_score(float(stage_losses[-1][stage]), y_true, weights)
        else:
            score = self._task.score_candidate(Predictions(y_true, y_pred[stage], weights), metric)
        is_raced = len(chunks) > 1 and stage_metric is metric.proxy
        is_ensemble_candidate = self._experiment.automatic and model.validates_exactly
        return EvaluationResult(
            TrialStatus.OK,
            score,
            param_overrides=(model.get_stages(task.params)[stage] or None)
            if task.allow_stages
            else None,
            fold_losses=[float(row[stage]) for row in stage_losses] if is_raced else [],
            predictions=outputs[stage] if task.is_rescoring or is_ensemble_candidate else None,
        )

    def refit_models(self, task: RefitTask) -> RefitResult:
        train, test = self._splitter.get_split_indices(task.split)
        ensemble = Ensemble(self._fit_members(task), task.weights)
        ensemble = self._trend_fitter.add_trend(ensemble, train, test)
        if not len(test):
            return RefitResult(
                serialized_model=ensemble.serialize(), backtest=self._run_backtest(task)
            )
        predictions = ensemble.predict(self._features.iloc[test])
        if not np.isfinite(predictions).all():
            return RefitResult(error="Its predictions are not finite numbers.")
        permuted = None
        if task.computes_importance:
            permuted = predict_with_permuted_columns(
                ensemble.predict, self._features, train, test, self._experiment.seed
            )
        feature_count = len(ensemble.members[0].encoder.columns)
        return RefitResult(
            predictions=predictions, permuted_predictions=permuted, feature_count=feature_count
        )

    def _run_backtest(self, task: RefitTask) -> Backtest | None:
        experiment = self._experiment
        # A long table's time limit is planned for one last fit.
        is_time_limited = experiment.time is not None and len(self._y) > MAX_SEARCH_ROWS
        if is_time_limited or not (
            task.runs_backtest and (experiment.outer_folds or experiment.test)
        ):
            return None
        return self._trend_fitter.run_backtest(
            lambda train: Ensemble(self._fit_pipelines(task, train), task.weights),
            self._splitter.group_ids,
        )

    def _fit_members(self, task: RefitTask) -> list[Pipeline]:
        return self._fit_pipelines(task, self._splitter.get_split_indices(task.split)[0])

    def _fit_pipelines(self, task: RefitTask, train: np.ndarray) -> list[Pipeline]:
        experiment, splitter = self._experiment, self._splitter
        steps, seed = experiment.get_steps(task.preparation), experiment.seed
        prepared = PreprocessedData.fit(
            select_rows(self._features, train),
            self._y[train],
            np.arange(len(train)),
            steps,
            seed,
            splitter.group_ids[train],
            splitter.get_order(train),
            select_weights(self._sample_weight, train),
            self._class_count,
        )
        sources = {spec.label: spec.source for spec in experiment.models}
        pipelines = []
        for label, params in task.members:
            model = self._models[label]
            options = EncodingOptions.from_params(model, params, steps)
            pipelines.append(Pipeline.fit(sources[label], model, params, prepared, options, seed))
        return pipelines

    def _project_pruned_loss(
        self,
        incumbent_losses: list[float],
        stage_losses: list[np.ndarray],
        row_count: int,
        total_row_count: int,
    ) -> float | None:
        """Return a projected final loss if the candidate trails by too much to recover."""
        fold_index = len(stage_losses) - 1
        if fold_index >= len(incumbent_losses) or not incumbent_losses[fold_index] > 0:
            return None
        ratio = float(stage_losses[-1].min()) / incumbent_losses[fold_index]
        margin = PRUNING_MARGIN * math.sqrt(1 / row_count - 1 / total_row_count)
        margin += 4 / row_count * (1 - row_count / total_row_count)
        is_pruned = ratio > (1 + margin) ** self._metric.error_degree and incumbent_losses[-1] > 0
        return incumbent_losses[-1] * ratio if is_pruned else None

    def get_cv_data(self, split: Split, preparation: str) -> CrossValidationData:
        """Return the encoded folds of a search, from a least-recently-used cache."""
        key = (split, preparation)
        if key in self._cache:
            self._cache.move_to_end(key)
            return self._cache[key]
        cached_bytes = sum(data.nbytes for data in self._cache.values())
        while cached_bytes > MAX_CACHE_BYTES:
            cached_bytes -= self._cache.popitem(last=False)[1].nbytes
        splitter, seed = self._splitter, self._experiment.seed
        sampled, train = splitter.get_search_indices(split), splitter.get_split_indices(split)[0]
        extra = select_extra_rows(self._features, train, sampled, seed)
        indices = np.r_[sampled, extra] if len(extra) else sampled
        self._cache[key] = CrossValidationData(
            select_rows(self._features, indices),
            self._y[indices],
            splitter.group_ids[indices],
            splitter.make_inner_folds(split),
            self._experiment.get_steps(preparation),
            seed,
            splitter.get_order(indices),
            extra_row_count=len(extra),
            prepares_each_split=self._experiment.sample_rows is not None,
            sample_weight=select_weights(self._sample_weight, indices),
            class_count=self._class_count,
        )
        return self._cache[key]
