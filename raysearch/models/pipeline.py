"""Preparation, encoding and target transformation around a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from raysearch.data.encoding import (
    CategoricalEncoder,
    EffectMode,
    Encoder,
    compute_safe_std,
    find_high_cardinality_columns,
)
from raysearch.data.preparation import Preparation
from raysearch.data.row_views import (
    LazyMatrix,
    RowView,
    iterate_chunks,
    materialize_rows,
    select_rows,
)
from raysearch.data.steps import Step
from raysearch.data.target_encoding import TargetEncoding, fit_target_encoding
from raysearch.evaluation.metrics import select_weights
from raysearch.models.base import Dataset, Model, Params, State
from raysearch.tasks.target_transformer import TargetTransformer

# Parameters that any model accepts. The pipeline applies them, not the model.
PIPELINE_PARAMS = ("log_target", "log_inputs", "category_encoding")
# These steps already scale the inputs, so the encoder does not standardize after them.
SCALING_STEPS = ("scale", "pca")
# A column with many labels gets a column of effects for each of this many most frequent classes.
MAX_ENCODED_CLASSES = 8


class EncodingOptions(NamedTuple):
    """The transformations that one trial applies to the inputs and the target."""

    log_target: bool
    log_inputs: bool
    scales_target: bool
    scales_inputs: bool
    category_encoding: str = "one-hot"

    @classmethod
    def from_params(cls, model: Model, params: Params, steps: Sequence[Step]) -> Self:
        is_scaled = any(step.step in SCALING_STEPS for step in steps)
        return cls(
            bool(params.get("log_target")),
            bool(params.get("log_inputs")),
            model.scales_target,
            model.scales_inputs and not is_scaled,
            params.get("category_encoding", "one-hot"),
        )


def get_model_params(params: Params) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name not in PIPELINE_PARAMS}


@dataclass(frozen=True)
class PreprocessedData:
    """The output of a fitted preparation. `y` is the target divided by `target_factor`."""

    preparation: Preparation
    frame: pd.DataFrame
    y: np.ndarray
    target_factor: np.ndarray
    train_indices: np.ndarray  # the training rows, excluding outliers
    units: np.ndarray  # rows with the same value are duplicates or one group
    order: np.ndarray | None  # each row's time, if rows are ordered
    sample_weight: np.ndarray | None = None  # with a mean of 1 over the training rows
    class_count: int = 0
    _target_encodings: dict[bool, TargetEncoding] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        y: np.ndarray,
        train: np.ndarray,
        steps: Sequence[Step],
        seed: int,
        units: np.ndarray | None = None,
        order: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
        class_count: int = 0,
    ) -> Self:
        frame = materialize_rows(frame) if steps else frame
        preparation = Preparation(steps, seed).fit(_select_rows(frame, train), y[train])
        # Without steps, a long table needs no further arrays.
        factor = preparation.target_factor(frame) if steps else np.broadcast_to(1.0, len(y))
        train_indices = train[preparation.kept] if steps else train
        units = np.arange(len(y)) if units is None else units
        frame = preparation.transform(frame)
        if sample_weight is not None:
            sample_weight = sample_weight / sample_weight[train_indices].mean()
        return cls(
            preparation,
            frame,
            y / factor if steps else np.asarray(y, float),
            factor,
            train_indices,
            units,
            order,
            sample_weight,
            class_count,
        )

    def encode(
        self, options: EncodingOptions, row_count: int | None = None, allows_lazy: bool = False
    ) -> tuple[Encoder, Dataset]:
        """Fit the encoding on the training rows; apply it to all rows or the first `row_count`.

        With `allows_lazy`, the matrix of a `RowView` is a `LazyMatrix`.
        """
        if self.class_count:
            return self._encode_for_classes(options, row_count, allows_lazy)
        target_transformer = TargetTransformer.fit(
            self.y[self.train_indices],
            logarithm=options.log_target,
            standardize=options.scales_target,
        )
        target_encoding, effect_mode = self._select_target_encoding(options, target_transformer)
        target = target_transformer.transform(self.y[self.train_indices])[:, None]
        encoder = self._fit_encoder(options, target_encoding, effect_mode, target)
        x = self._transform_rows(encoder, row_count, allows_lazy)
        # As in a joint fit, the model fits the effects' residuals. Its inputs are cross-fitted.
        y = self.y[:row_count]
        z = target_transformer.transform(y) if effect_mode == "none" else np.empty(len(y))
        for rows in iterate_chunks(*x.shape) if effect_mode != "none" else ():
            chunk = x[rows]
            scaled = target_transformer.transform(y[rows] / encoder.compute_factor(chunk))
            z[rows] = scaled - encoder.compute_offset(chunk)
        self._write_effects(x, encoder, target_encoding.cross_fitted)
        weight = select_weights(self.sample_weight, slice(row_count))
        return encoder, Dataset(x, z, encoder.feature_indices, target_transformer, weight)

    def _encode_for_classes(
        self, options: EncodingOptions, row_count: int | None, allows_lazy: bool
    ) -> tuple[Encoder, Dataset]:
        """Label effects are only inputs. Those on classes after the first are the last columns."""
        encodings = self._class_encodings
        encoder = self._fit_encoder(options, encodings[0], "none", self._build_class_indicators())
        encoder.columns += [
            CategoricalEncoder(name=name, levels=[], effects=effects)
            for encoding in encodings[1:]
            for name, effects in encoding.effects.items()
        ]
        x = self._transform_rows(encoder, row_count, allows_lazy)
        self._write_effects(x, encoder, np.hstack([e.cross_fitted for e in encodings]))
        weight = select_weights(self.sample_weight, slice(row_count))
        return encoder, Dataset(
            x,
            self.y[:row_count],
            encoder.feature_indices,
            TargetTransformer(),
            weight,
            self.class_count,
        )

    def _build_class_indicators(self) -> np.ndarray:
        """Return a column for class 1 of two, or else for each of the most frequent classes."""
        y = self.y[self.train_indices]
        by_frequency = np.argsort(-np.bincount(y.astype(np.intp)), kind="stable")
        classes = [1] if self.class_count == 2 else by_frequency[:MAX_ENCODED_CLASSES]
        return np.equal.outer(y, classes).astype(float)

    @cached_property
    def _class_encodings(self) -> list[TargetEncoding]:
        if not find_high_cardinality_columns(self.frame):
            return [TargetEncoding({}, np.zeros((len(self.train_indices), 0)))]
        return [
            self._fit_target_encoding(indicator, False).scale_effects(compute_safe_std(indicator))
            for indicator in self._build_class_indicators().T
        ]

    def _fit_encoder(
        self,
        options: EncodingOptions,
        encoding: TargetEncoding,
        effect_mode: EffectMode,
        target: np.ndarray,
    ) -> Encoder:
        return Encoder.fit(
            _select_rows(self.frame, self.train_indices),
            log_inputs=options.log_inputs,
            standardize=options.scales_inputs,
            effects=encoding.effects,
            effect_mode=effect_mode,
            category_encoding=options.category_encoding,
            target=target,
        )

    def _transform_rows(self, encoder: Encoder, row_count: int | None, allows_lazy: bool) -> Any:
        rows = select_rows(self.frame, slice(row_count))
        is_lazy = allows_lazy and isinstance(rows, RowView)
        return LazyMatrix(encoder, rows) if is_lazy else encoder.transform(rows)

    def _write_effects(self, x: np.ndarray, encoder: Encoder, cross_fitted: np.ndarray) -> None:
        is_encoded = self.train_indices < len(x)
        if isinstance(x, LazyMatrix):
            x.set_effects(self.train_indices[is_encoded], cross_fitted[is_encoded])
            return
        cells = np.ix_(self.train_indices[is_encoded], np.array(encoder.effect_indices, int))
        x[cells] = cross_fitted[is_encoded]

    def _select_target_encoding(
        self, options: EncodingOptions, target_transformer: TargetTransformer
    ) -> tuple[TargetEncoding, EffectMode]:
        if not find_high_cardinality_columns(self.frame):
            return TargetEncoding({}, np.zeros((len(self.train_indices), 0))), "none"
        encoding, y = self._get_target_encoding(options.log_target), self.y[self.train_indices]
        if options.category_encoding in ("target", "ordinal"):  # the effects are only inputs
            return encoding.scale_effects(target_transformer.spread), "none"
        if not options.log_target and y.min() > 0:
            log_encoding = self._get_target_encoding(logarithm=True)
            # The Jacobian of the logarithm makes the two likelihoods comparable.
            if log_encoding.deviance + 2 * np.log(y).mean() < encoding.deviance:
                return log_encoding, "factor"
        # An estimator that gets the raw target may need it non-negative, as a Poisson loss does.
        use_offset = options.scales_target or options.log_target
        return encoding.scale_effects(target_transformer.spread), "offset" if use_offset else "none"

    def _get_target_encoding(self, logarithm: bool) -> TargetEncoding:
        if logarithm not in self._target_encodings:
            y = self.y[self.train_indices]
            shift = TargetTransformer.fit(y, logarithm=logarithm, standardize=False).shift
            target = TargetTransformer(logarithm, shift=shift).transform(y)
            self._target_encodings[logarithm] = self._fit_target_encoding(target, logarithm)
        return self._target_encodings[logarithm]

    def _fit_target_encoding(self, target: np.ndarray, log_inputs: bool) -> TargetEncoding:
        return fit_target_encoding(
            materialize_rows(_select_rows(self.frame, self.train_indices)),
            target,
            self.units[self.train_indices],
            None if self.order is None else self.order[self.train_indices],
            log_inputs=log_inputs,
            seed=self.preparation.seed,
            sample_weight=select_weights(self.sample_weight, self.train_indices),
        )


@dataclass(frozen=True)
class Pipeline:
    """One configuration's fitted preparation, encoder and model."""

    name: str  # a built-in model's name, or an import path
    model: Model
    params: dict[str, Any]
    preparation: Preparation
    encoder: Encoder
    target_transformer: TargetTransformer
    state: State
    class_count: int = 0

    @classmethod
    def fit(
        cls,
        name: str,
        model: Model,
        params: Params,
        preprocessed: PreprocessedData,
        options: EncodingOptions,
        seed: int,
    ) -> Self:
        encoder, dataset = preprocessed.encode(options, allows_lazy=model.accepts_lazy_matrix)
        if len(preprocessed.train_indices) < len(dataset.y_scaled):
            dataset = dataset.select_rows(preprocessed.train_indices)
        state = model.fit(dataset, get_model_params(params), seed)
        return cls(
            name,
            model,
            dict(params),
            preprocessed.preparation,
            encoder,
            dataset.target_transformer,
            state,
            dataset.class_count,
        )

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        x = self.encoder.transform(self.preparation.transform(frame))
        if self.class_count:
            return self.model.predict(self.state, x)
        z = self.model.predict(self.state, x) + self.encoder.compute_offset(x)
        factor = self.encoder.compute_factor(x) * self.preparation.target_factor(frame)
        return self.target_transformer.inverse_transform(z) * factor


def _select_rows(frame: pd.DataFrame, indices: np.ndarray) -> pd.DataFrame:
    return frame if len(indices) == len(frame) else select_rows(frame, indices)
