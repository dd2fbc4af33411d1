"""One built-in model on one table, evaluated and refitted by the same code as in a run."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
import pandas as pd

from raysearch.algorithms.space import Integer
from raysearch.config.experiment import Experiment, ModelSpec
from raysearch.config.long_tables import measure_long_table
from raysearch.config.model_spaces import get_pipeline_defaults, resolve_space
from raysearch.config.options import DatasetKeywords, ReadKeywords
from raysearch.config.spaces import split_space
from raysearch.config.validation import validate_settings
from raysearch.data.options import ReadOptions
from raysearch.data.readers import Source
from raysearch.data.schema import ClassLabel, Schema
from raysearch.data.training import TrainingTable
from raysearch.engine.objectives.evaluator import CrossValidationEvaluator
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.snapshots import SINGLE_MODEL_WEIGHTS
from raysearch.engine.task_types import EvaluationTask, ModelConfig, RefitTask, Split
from raysearch.errors import InputError
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.intervals import find_empty_rows
from raysearch.evaluation.metrics import Metric, select_weights
from raysearch.evaluation.probabilities import calibrate_probabilities, compute_class_priors
from raysearch.models import get_builtin_model
from raysearch.storage.records import FULL_DATA_SPLIT
from raysearch.storage.saved_model import Ensemble
from raysearch.tasks import get_task
from raysearch.tasks.base import Predictions
from raysearch.tasks.regression import compute_baseline_prediction

SPLIT = Split(FULL_DATA_SPLIT)
logger = logging.getLogger("raysearch")


class TableKeywords(DatasetKeywords, total=False):
    """The settings of `raysearch.fit` that determine the score of one configuration."""

    metric: str | None
    seed: int | None


@dataclass(frozen=True)
class FittedModel:
    """The result of a Trainable's `fit_model`. It can be pickled, and does not need Ray."""

    ensemble: Ensemble
    schema: Schema

    @property
    def classes(self) -> list[ClassLabel]:
        """The sorted class labels, which are empty for regression."""
        return self.schema.classes

    def predict(self, rows: Source, **options: Unpack[ReadKeywords]) -> np.ndarray:
        """Predict the target of raw rows. Notes and warnings go to the `raysearch` logger.

        Parameters
        ----------
        rows : DataFrame, path or URI
            A table with the feature columns. Its cells are parsed as the training table's were.
        **options
            How to read a file: `sheet`, `encoding`, `decimal`, `dates` and `header`.

        Returns
        -------
        ndarray of shape (row_count,)
            The estimates or labels. A row that has no value in any feature gets NaN or None.
        """
        outputs = self._compute_outputs(rows, options)
        if not self.classes:
            return outputs
        labels = pd.Series(self.classes).to_numpy()[self.ensemble.combiner.predict_classes(outputs)]
        is_empty = np.isnan(outputs[:, 0])
        return np.where(is_empty, np.array(None), labels) if is_empty.any() else labels

    def predict_proba(self, rows: Source, **options: Unpack[ReadKeywords]) -> np.ndarray:
        """Predict a classifier's calibrated probabilities.

        Parameters
        ----------
        rows : DataFrame, path or URI
            As in `predict`.
        **options
            As in `predict`.

        Returns
        -------
        ndarray of shape (row_count, class_count)
            A column for each of `classes`, with NaN for a row that has no value in any feature.
        """
        if not self.classes:
            raise InputError("predict_proba needs a classifier, but the task is regression.")
        return self._compute_outputs(rows, options)

    def _compute_outputs(self, rows: Source, options: Mapping[str, Any]) -> np.ndarray:
        parsed = self.schema.parse_prediction_input(rows, validate_settings(ReadOptions, options))
        for note in parsed.notes:
            logger.warning(note)
        if warnings := list(filter(None, parsed.warnings)):
            logger.warning(
                f"{len(warnings)} of {len(parsed.features)} rows differ from the training rows. "
                f"The first: {warnings[0]}"
            )
        has_values = ~find_empty_rows(parsed.features)
        outputs = self.ensemble.predict(parsed.features[has_values])
        predictions = np.full((len(has_values), *outputs.shape[1:]), np.nan)
        predictions[has_values] = outputs
        return predictions


@dataclass
class TrialProgress:
    """What a trial has computed so far. Its checkpoint stores all but `chunks`."""

    y_pred: np.ndarray = field(default_factory=lambda: np.zeros(0))
    chunks: Iterator[np.ndarray] | None = None  # the rest of `y_pred`
    fitted_params: list[dict[str, Any]] = field(default_factory=list)  # by step, on a long table


class TableProblem:
    """Caches the encoded folds of `table` for all configurations. A trial's step is one fold."""

    splitter_class = RowSplitter

    def __init__(self, model_name: str, experiment: Experiment, table: TrainingTable) -> None:
        self._table, self._experiment = table, experiment
        self._long_shape = measure_long_table(experiment, table)
        self._model_name, self._model = model_name, get_builtin_model(model_name, table.task)
        self._task = task = get_task(table.task)
        self.notes, self._metric_name = table.notes, str(experiment.metric)

        y = table.frame[table.target].to_numpy()
        self._forced_params = task.get_forced_params(y)
        model_defaults = self._model.get_default_params(len(table.features))
        self._default_params = get_pipeline_defaults(table.task) | model_defaults
        self.space = split_space(experiment.models[0].space | self._forced_params)[0]
        self._integer_names = {k for k, v in model_defaults.items() if type(v) is int}
        self._integer_names |= {
            k for k, v in self.space.dimensions.items() if isinstance(v, Integer)
        }
        self._metrics = [m for m in task.metrics.values() if not m.is_percentage or y.all()]

        self._splitter = splitter = self.splitter_class(experiment, table)
        models = {model_name: self._model}
        self._evaluator = CrossValidationEvaluator(experiment, table, splitter, models)
        self._cv_data = self._evaluator.get_cv_data(SPLIT, "")
        # Fold k predicts the rows `_fold_offsets[k]:_fold_offsets[k + 1]` of `y_true`.
        fold_sizes = [len(test) for _, test in splitter.make_inner_folds(SPLIT)]
        self._fold_offsets: list[int] = np.cumsum([0, *fold_sizes]).tolist()
        self.step_count = len(fold_sizes)

    def resolve_params(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Validate `config`, and return it with the default of every missing parameter."""
        params = {
            name: self._convert_value(name, value)
            for name, value in config.items()
            if not name.startswith("__")  # such as the `__trial_index__` that `Repeater` adds
        }
        space = {name: [value] for name, value in params.items()}
        settings = {"name": self._model_name, "label": self._model_name, "space": space}
        spec = validate_settings(ModelSpec, settings | {"starts": []})
        resolve_space(spec, self._experiment, len(self._table.features), self._long_shape)
        return self._default_params | params | self._forced_params

    def evaluate_step(
        self, params: dict[str, Any], step: int, progress: TrialProgress
    ) -> dict[str, float]:
        """Advance `progress` to `step`, which counts from 1, and return the results to report."""
        row_count = self._fold_offsets[step]
        while len(progress.y_pred) < row_count:
            if progress.chunks is None:
                first_fold = self._fold_offsets.index(len(progress.y_pred))
                progress.chunks = self._cv_data.cross_val_predict(
                    self._model, params, first_fold=first_fold
                )
            chunk = next(progress.chunks)[0]  # one fold, or all in closed form
            # A classifier's has a column per class.
            progress.y_pred = np.concatenate([progress.y_pred.reshape(-1, *chunk.shape[1:]), chunk])
        return self._compute_scores(progress.y_pred[:row_count])

    def _compute_scores(self, y_pred: np.ndarray) -> dict[str, float]:
        """Return every metric, and the selected one as `score`, for the first `len(y_pred)` rows.

        Folds differ in difficulty, so the error on the first folds can be below every final
        score, and Tune would select a stopped trial as the best. The remaining rows therefore
        count with the error of a constant prediction, or with the error so far if that is worse.
        """
        y_true, weights, row_count = self._cv_data.y_true, self._cv_data.weights, len(y_pred)
        seen = Predictions(y_true[:row_count], y_pred, select_weights(weights, slice(row_count)))
        if self._task.calibrates and self._model.needs_calibration:
            seen = seen._replace(y_pred=calibrate_probabilities(seen.y_true, y_pred, seen.weights))
        scores = {}
        for metric in self._metrics:
            loss = self._compute_proxy_loss(seen, metric)
            if row_count < len(y_true):
                padded = np.full((len(y_true), *y_pred.shape[1:]), self._predict_baseline(metric))
                padded[:row_count] = seen.y_pred
                padded_loss = self._compute_proxy_loss(Predictions(y_true, padded, weights), metric)
                loss = float(np.fmax(loss, padded_loss))  # rows of one class have no ROC AUC
            scores[metric.name] = metric.from_proxy_score(loss, y_true, weights)
        return {"score": scores[self._metric_name]} | scores

    def list_score_names(self) -> list[str]:
        return ["score", *(metric.name for metric in self._metrics)]

    def fit_model(self, config: Mapping[str, Any], last_result: Mapping[str, Any]) -> FittedModel:
        """Fit `config` on all rows. `last_result` is that of its trial, or empty."""
        return self._refit_model(self.resolve_params(config))

    def _refit_model(self, params: dict[str, Any], y_pred: np.ndarray | None = None) -> FittedModel:
        """`y_pred` holds the out-of-fold predictions of `params`, if they are known."""
        member, weights = ModelConfig(self._model_name, params), SINGLE_MODEL_WEIGHTS
        if self._task.calibrates:
            weights = self._fit_calibration(member, y_pred)
        result = self._evaluator.refit_models(RefitTask(SPLIT, "", [member], weights))
        assert result.serialized_model is not None
        return FittedModel(Ensemble.deserialize(*result.serialized_model, ()), self._table.schema)

    def _compute_proxy_loss(self, predictions: Predictions, metric: Metric) -> float:
        if metric.uses_decision:  # its threshold is tuned, as in a run
            return metric.to_loss(self._task.score_candidate(predictions, metric))
        y_true, y_pred, weights, _ = predictions
        return float(metric.proxy.compute_loss(y_true, y_pred, weights))

    def _predict_baseline(self, metric: Metric) -> np.ndarray | float:
        y_true, weights = self._cv_data.y_true, self._cv_data.weights
        if classes := self._table.classes:
            return compute_class_priors(y_true, len(classes), weights)
        return compute_baseline_prediction(y_true, metric, weights)

    def _fit_calibration(self, member: ModelConfig, y_pred: np.ndarray | None) -> EnsembleWeights:
        """Fit the calibration and the threshold to the out-of-fold predictions of `member`."""
        if y_pred is None:
            task = EvaluationTask(SPLIT, "", member.model, member.params, is_rescoring=True)
            y_pred = self._evaluator.evaluate_task(task).predictions
        rows = np.concatenate([test for _, test in self._splitter.make_inner_folds(SPLIT)])
        predictions = Predictions(self._cv_data.y_true, np.array([y_pred]), self._cv_data.weights)
        return self._task.fit_ensemble(predictions, rows, self._task.metrics[self._metric_name])

    def _convert_value(self, name: str, value: Any) -> Any:
        """Convert NumPy scalars, and the floats that some searchers suggest for integers."""
        value = value.item() if isinstance(value, np.generic) else value
        is_integer = name in self._integer_names
        return int(value) if is_integer and isinstance(value, float) and value % 1 == 0 else value
