"""Each column of a pipeline's matrix, as a function of one variable that XGBoost can split on.

A variable is a raw column, or the output of a step that the user computes before predicting.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from raysearch.data.encoding import CategoricalEncoder, NumericEncoder
from raysearch.data.preparation.base import Transformer
from raysearch.data.preparation.columns import OrdinalEncoder, RatioTransformer, Scaler
from raysearch.data.preparation.components import PrincipalComponents
from raysearch.data.preparation.feature_selection import FeatureSelector
from raysearch.data.preparation.outliers import BoxPlotOutliers
from raysearch.data.schema import Feature
from raysearch.models.pipeline import Pipeline

# XGBoost rounds inputs to float32, which merges values that centring keeps distinct. So scaling is
# folded only if the centre is within this many scales of 0.
MAX_FOLDED_CENTRE = 32


class Column(NamedTuple):
    """A function of `variable`.

    For a categorical variable, `table` has the value of each code and then of a missing label.
    For a numeric one, the function is `scalings` and then `encode`, and never decreases.
    """

    variable: str
    table: np.ndarray | None = None
    scalings: tuple[dict[str, float], ...] = ()
    encode: Callable[[np.ndarray], np.ndarray] = np.asarray

    def compute_values(self, x: np.ndarray) -> np.ndarray:
        for scaling in self.scalings:
            x = _apply_scaling(x, **scaling)
        return self.encode(x)


class InputTracer:
    """Traces pipelines, and collects in `steps` the operations that no split can express."""

    def __init__(self, features: list[Feature]) -> None:
        self.features = features
        self.steps: list[dict[str, Any]] = []
        self._variables = {feature.name for feature in features}
        self._outputs: dict[str, str] = {}  # by the text of a step

    def trace_pipeline(self, pipeline: Pipeline) -> tuple[list[Column], list[str], float]:
        """Return the matrix columns, and the variables and constant that multiply a prediction."""
        columns = {
            feature.name: Column(
                feature.name,
                np.array([*feature.levels, None], object) if feature.kind == "category" else None,
            )
            for feature in self.features
        }
        multipliers, constant = [], 1.0
        for step in pipeline.preparation.transformers:
            if isinstance(step, RatioTransformer) and step.target:
                divisor = self.materialize_column(columns[step.divisor_])
                multipliers.append(self._add_step("fill", input=divisor, value=step.median_))
                constant /= step.base_
            columns |= self._trace_step(step, columns)
        encoder = pipeline.encoder
        matrix = [
            encoded
            for column_encoder in encoder.columns
            for encoded in _trace_encoder(column_encoder, columns[column_encoder.name])
        ]
        if encoder.effect_mode == "factor":
            for variable, table, *_ in (matrix[index] for index in encoder.effect_indices):
                assert table is not None
                multipliers.append(self.materialize_column(Column(variable, np.exp(table))))
        # An encoder without output columns gives the model one column of zeros.
        return matrix or [Column(self.features[0].name)], multipliers, constant

    def materialize_column(self, column: Column) -> str:
        """Return a variable with the values of `column`, which has no `encode`."""
        variable = column.variable
        if column.table is not None:
            *values, default = [None if np.isnan(v) else v for v in column.table.tolist()]
            keys = list(range(len(values)))
            return self._add_step(
                "lookup", input=variable, keys=keys, values=values, default=default
            )
        for scaling in column.scalings:
            variable = self._add_step("scale", input=variable, **scaling)
        return variable

    def _add_step(self, operation: str, name: Any = None, /, **arguments: Any) -> str:
        """Return the output variable. An identical earlier step is reused."""
        step = {"operation": operation, **arguments}
        if (key := repr(step)) not in self._outputs:
            output = make_unique_name(name or f"{operation}({arguments['input']})", self._variables)
            self._outputs[key] = output
            self._variables.add(output)
            self.steps.append({"output": output, **step})
        return self._outputs[key]

    def _trace_step(self, step: Transformer, columns: dict[str, Column]) -> dict[str, Column]:
        """Return the columns that `step` changes or adds."""
        if isinstance(step, Scaler):
            return {
                name: self._trace_scaling(columns[name], centre, scale, step.offset_)
                for name, centre, scale in zip(
                    step.columns_, step.centres_, step.scales_, strict=True
                )
            }
        if isinstance(step, OrdinalEncoder):
            return {
                name: self._trace_ordinal(columns[name], order)
                for name, order in step.categories_.items()
            }
        if isinstance(step, RatioTransformer):
            divisor = self.materialize_column(columns[step.divisor_]) if step.columns_ else None
            divide = partial(self._add_step, "divide", divisor=divisor, base=step.base_)
            return {
                name: Column(divide(input=self.materialize_column(columns[name])))
                for name in step.columns_
            }
        if isinstance(step, PrincipalComponents):
            inputs = []
            for name, mean, scale in zip(step.columns_, step.means_, step.scales_, strict=True):
                scaled = self._trace_scaling(columns[name], mean, scale, 0.0)
                inputs.append(
                    self._add_step("fill", input=self.materialize_column(scaled), value=0.0)
                )
            return {
                f"PC{n}": Column(self._add_step("dot", f"PC{n}", inputs=inputs, weights=weights))
                for n, weights in enumerate(step.components_, start=1)
            }
        assert isinstance(step, FeatureSelector | BoxPlotOutliers), f"Cannot trace {step!r}."
        return {}

    def _trace_scaling(self, column: Column, centre: float, scale: float, offset: float) -> Column:
        # `Scaler` maps a constant column to its offset. JSON has no infinity.
        scaling = {"centre": centre, "scale": scale or 1e300, "offset": offset}
        if column.table is not None:
            return column._replace(table=_apply_scaling(column.table, **scaling))
        column = column._replace(scalings=(*column.scalings, scaling))
        if abs(centre) <= MAX_FOLDED_CENTRE * scaling["scale"]:
            return column
        return Column(self.materialize_column(column))

    def _trace_ordinal(self, column: Column, order: list[str | None]) -> Column:
        rank_by_label = {label: float(rank) for rank, label in enumerate(order, start=1) if label}
        if column.table is not None and column.table.dtype == object:
            ranks = [rank_by_label.get(label, np.nan) for label in column.table]
            return column._replace(table=np.array(ranks))
        rank_by_number = {}
        for label, rank in rank_by_label.items():
            with suppress(ValueError):
                rank_by_number[float(label)] = rank
        lookup = {"keys": [*rank_by_number], "values": [*rank_by_number.values()], "default": None}
        return Column(self._add_step("lookup", input=self.materialize_column(column), **lookup))


def make_unique_name(name: str, existing: Collection[str]) -> str:
    while name in existing:
        name += "_"
    return name


def _apply_scaling(x: np.ndarray, centre: float, scale: float, offset: float) -> np.ndarray:
    return (x - centre) / scale + offset


def _trace_encoder(encoder: NumericEncoder | CategoricalEncoder, column: Column) -> list[Column]:
    def encode(values: np.ndarray) -> np.ndarray:
        out = np.zeros((len(values), encoder.output_column_count))
        encoder.transform_into(pd.Series(values), out)
        return out

    if column.table is not None:
        return [column._replace(table=table) for table in encode(column.table).T]

    def encode_output(index: int, values: np.ndarray) -> np.ndarray:
        return encode(values)[:, index]

    indices = range(encoder.output_column_count)
    return [column._replace(encode=partial(encode_output, index)) for index in indices]
