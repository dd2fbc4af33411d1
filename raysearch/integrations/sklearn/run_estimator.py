"""A run's model as a scikit-learn estimator over the raw columns."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from raysearch.data.names import ColumnResolver, quote_value
from raysearch.data.options import DEFAULT_READ_OPTIONS
from raysearch.data.parsing.cells import FactorizedColumn
from raysearch.data.readers import read_table
from raysearch.data.schema import Schema
from raysearch.data.steps import Step
from raysearch.errors import InputError, format_names
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.trend import PriceTrend, fit_price_trend
from raysearch.integrations.sklearn.plain_rows import FeatureReader
from raysearch.models.base import Model
from raysearch.models.custom import SklearnEstimatorModel
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData
from raysearch.storage.saved_model import Ensemble, SavedModel


class MemberConfiguration(NamedTuple):
    name: str
    model: Model
    params: dict[str, Any]
    steps: list[Step]


@dataclass(frozen=True, eq=False, repr=False)
class Configuration:
    """What a search selected, and so what `fit` keeps."""

    members: list[MemberConfiguration]
    combiner: EnsembleWeights
    schema: Schema
    seed: int
    time_names: list[str]  # empty without a price trend

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it never changes, so `clone` can share it

    def __repr__(self) -> str:
        return f"<{' + '.join(member.name for member in self.members)}>"


class RunEstimator(BaseEstimator):
    """The base of the estimators that `Run.to_sklearn` returns."""

    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the run's members on these rows, with the same hyperparameters and weights."""
        configuration = self.configuration
        check_consistent_length(X, y, sample_weight)
        frame = _to_frame(X, configuration.schema)
        schema = _relearn_levels(configuration.schema, frame)
        features = schema.parse_prediction_input(frame).features
        target = self._encode_target(column_or_1d(y, warn=True))
        rows, weights = np.arange(len(target)), None
        if sample_weight is not None:
            weights = np.asarray(sample_weight, float)
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                raise InputError("sample_weight must be finite, not negative, and not all 0.")
            rows = np.flatnonzero(weights)
        members, seed = [], configuration.seed
        for name, model, params, steps in configuration.members:
            if params.get("log_target") and target.min() < 0:
                raise InputError(f"The model has log_target, but y holds {target.min():g}.")
            preprocessed = PreprocessedData.fit(
                features, target, rows, steps, seed, None, None, weights, len(schema.classes)
            )
            options = EncodingOptions.from_params(model, params, steps)
            members.append(
                Pipeline.fit(name, copy.copy(model), params, preprocessed, options, seed)
            )
        trend = None
        if configuration.time_names:
            predict = Ensemble(members, configuration.combiner).predict
            trend = fit_price_trend(predict, features, target, rows, configuration.time_names)
        return self._set_model(members, schema, trend)

    def _set_model(self, members: list[Pipeline], schema: Schema, trend: PriceTrend | None) -> Self:
        self.ensemble_ = Ensemble(
            [*map(_drop_training_rows, members)], self.configuration.combiner, trend
        )
        self.reader_ = FeatureReader(schema)
        self.feature_names_in_ = np.array([feature.name for feature in schema.features], object)
        self.n_features_in_ = len(schema.features)
        if schema.classes:
            # A run's order ignores case, but scikit-learn's metrics assume NumPy's order.
            self.classes_, self.class_indices_ = np.unique(
                pd.Series(schema.classes).to_numpy(), return_index=True
            )
        return self

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _predict_outputs(self, rows: Any) -> np.ndarray:
        check_is_fitted(self)
        frame = _to_frame(rows, self.reader_.schema)
        return self.ensemble_.predict(self.reader_.read_features(frame))


class RunRegressor(RegressorMixin, RunEstimator):
    """A run's regression model."""

    def predict(self, X: Any) -> np.ndarray:
        """Return the ``estimate`` column of `Run.predict`."""
        return self._predict_outputs(X)

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        target = np.asarray(pd.to_numeric(y, errors="coerce"), float)
        if (is_invalid := ~np.isfinite(target)).any():
            raise InputError(f"y must hold finite numbers, not {quote_value(y[is_invalid][0])}.")
        return target


class RunClassifier(ClassifierMixin, RunEstimator):
    """A run's classifier."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the calibrated probabilities, with a column for each of ``classes_``."""
        return self._predict_outputs(X)[:, self.class_indices_]

    def predict(self, X: Any) -> np.ndarray:
        """Return the ``prediction`` column of `Run.predict`, which uses the tuned threshold."""
        probabilities = self._predict_outputs(X)
        labels = self.classes_[self.class_indices_.argsort()]
        return labels[self.ensemble_.combiner.predict_classes(probabilities)]

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        classes = self.configuration.schema.classes
        codes = pd.Index(classes, dtype=object).get_indexer(pd.Index(y, dtype=object))
        if codes.min() < 0:
            raise InputError(
                f"y holds {quote_value(y[codes.argmin()])}, but the run's classes are "
                f"{format_names(map(repr, classes))}."
            )
        return codes.astype(float)


def build_estimator(model: SavedModel, seed: int) -> RunRegressor | RunClassifier:
    members = model.ensemble.members
    configurations = [
        MemberConfiguration(m.name, _drop_training_rows(m).model, m.params, m.preparation.steps)
        for m in members
    ]
    trend = model.ensemble.trend
    time_names = [] if trend is None else trend.time_names
    configuration = Configuration(
        configurations, model.ensemble.combiner, model.schema, seed, time_names
    )
    estimator_type = RunClassifier if model.schema.classes else RunRegressor
    return estimator_type(configuration)._set_model(members, model.schema, trend)


def _drop_training_rows(member: Pipeline) -> Pipeline:
    if not isinstance(member.model, SklearnEstimatorModel):
        return member
    model, state = member.model.drop_training_rows(member.state)
    return replace(member, model=model, state=state)


def _relearn_levels(schema: Schema, frame: pd.DataFrame) -> Schema:
    """Return `schema` with the labels in `frame` as the levels of its categorical features."""
    table = read_table(frame, DEFAULT_READ_OPTIONS, [feature.name for feature in schema.features])
    resolver, features = ColumnResolver(table.names), []
    for feature in schema.features:
        update = {}
        if feature.kind == "category" and (name := resolver.get_name(feature.name)):
            labels = FactorizedColumn.from_series(table.get_column(name)).to_categorical()
            update["levels"] = list(labels.categories)
        features.append(feature.model_copy(update=update))
    return schema.model_copy(update={"features": features})


def _to_frame(rows: Any, schema: Schema) -> pd.DataFrame:
    """Name the columns of an array, or of a DataFrame with the default column labels."""
    names = [feature.name for feature in schema.features]
    if isinstance(rows, pd.DataFrame):
        is_unnamed = list(rows.columns) == list(range(len(names)))
        if not is_unnamed or set(names) == set(map(str, rows.columns)):
            return rows
        return rows.set_axis(names, axis=1)
    if hasattr(rows, "to_pandas"):  # Arrow and Polars tables have named columns
        return rows.to_pandas()
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
    if array.ndim != 2 or array.shape[1] != len(names):
        raise InputError(
            f"X must be a DataFrame, or an array with the {len(names)} columns "
            f"{format_names(map(repr, names))}. Its shape is {array.shape}."
        )
    return pd.DataFrame(array, columns=names).infer_objects()
