"""The stored keys of `model/model.json` and of its array file.

The optional keys are those that a format-1 run can lack.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raysearch.data.encoding import CategoricalEncoder, Encoder, NumericEncoder, OrdinalEncoder
from raysearch.data.preparation import Preparation
from raysearch.data.schema import Schema
from raysearch.evaluation.calibration import Calibration, PooledCalibration
from raysearch.evaluation.probabilities import ProbabilityCalibration
from raysearch.evaluation.trend import PriceTrend
from raysearch.storage.codec import ListCodec, RecordCodec, UnionCodec, check_keys, map_keys
from raysearch.storage.preparation_records import PREPARATION
from raysearch.storage.schema_records import SCHEMA
from raysearch.tasks.target_transformer import TargetTransformer

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class PipelineRecord:
    """A `Pipeline` without its model and arrays, so that decoding it imports no user code."""

    name: str
    params: dict[str, Any]
    preparation: Preparation
    encoder: Encoder
    target_transformer: TargetTransformer
    class_count: int = 0


@dataclass(frozen=True)
class EnsembleMetadata:
    members: list[PipelineRecord]
    weights: list[float]
    is_geometric: bool
    factor: float
    probability_calibration: ProbabilityCalibration | None = field(default=None, kw_only=True)
    trend: PriceTrend | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class ModelMetadata(EnsembleMetadata):
    format_version: int
    array_file_name: str
    schema: Schema
    drift_variance: float = 0.0


NUMERIC_ENCODER = RecordCodec(
    NumericEncoder,
    {
        "name": "name",
        "fill": "fill_value",
        "marks_gaps": "add_missing_indicator",
        "shift": "shift",
        "floor": "lower_bound",
        "centre": "centre",
        "scale": "scale",
        "keeps_missing": "keeps_missing",
    },
    optional=("keeps_missing",),
)
CATEGORICAL_ENCODER = RecordCodec(
    CategoricalEncoder, map_keys("name", "levels", "effects"), optional=("effects",)
)
ORDINAL_ENCODER = RecordCodec(OrdinalEncoder, map_keys("name", "levels", "effects", "fill_code"))
COLUMN_ENCODER = UnionCodec([CATEGORICAL_ENCODER, NUMERIC_ENCODER, ORDINAL_ENCODER])
ENCODER = RecordCodec(
    Encoder,
    {
        "columns": ("columns", ListCodec(COLUMN_ENCODER)),
        "effect_mode": "effect_mode",
    },
    optional=("effect_mode",),
)
TARGET_TRANSFORMER = RecordCodec(
    TargetTransformer,
    {
        "logarithm": "logarithm",
        "centre": "mean",
        "spread": "spread",
        "floor": "floor",
        "shift": "shift",
    },
    optional=("shift",),
)
PIPELINE = RecordCodec(
    PipelineRecord,
    {
        "model": "name",
        "params": "params",
        "preparation": ("preparation", PREPARATION),
        "encoder": ("encoder", ENCODER),
        "target": ("target_transformer", TARGET_TRANSFORMER),
        "class_count": "class_count",
    },
    optional=("class_count",),
)


class _ProbabilityCalibrationCodec:
    """Stores each array as a list, and a regressor's lack of a calibration as null."""

    RECORD = RecordCodec[dict[str, Any]](dict, map_keys("scales", "offsets", "decision_weights"))

    def encode(self, value: ProbabilityCalibration | None) -> dict[str, Any] | None:
        if value is None:
            return None
        return {key: array.tolist() for key, array in self.RECORD.encode(value).items()}

    def decode(self, stored: Any, path: str = "") -> ProbabilityCalibration | None:
        if stored is None:
            return None
        lists = self.RECORD.decode(stored, path)
        return ProbabilityCalibration(**{name: np.array(v, float) for name, v in lists.items()})


class _TrendCodec:
    """Stores the lack of a trend as null."""

    RECORD = RecordCodec(
        PriceTrend,
        map_keys("column", "last_time", "rate", "rate_std", "offset", "drifts", "log_drifts"),
    )

    def encode(self, value: PriceTrend | None) -> dict[str, Any] | None:
        return None if value is None else self.RECORD.encode(value)

    def decode(self, stored: Any, path: str = "") -> PriceTrend | None:
        return None if stored is None else self.RECORD.decode(stored, path)


TREND = _TrendCodec()
ENSEMBLE = RecordCodec(
    EnsembleMetadata,
    {
        "members": ("members", ListCodec(PIPELINE)),
        "weights": "weights",
        "geometric": "is_geometric",
        "factor": "factor",
        "probability_calibration": ("probability_calibration", _ProbabilityCalibrationCodec()),
        "trend": ("trend", TREND),
    },
    optional=("probability_calibration", "trend"),
)
MODEL = RecordCodec(
    ModelMetadata,
    {
        "format": "format_version",
        "arrays": "array_file_name",
        "schema": ("schema", SCHEMA),
        **ENSEMBLE.fields,
        "drift_variance": "drift_variance",
    },
    # "relative" is format 1; see `decode_calibration`.
    optional=("relative", "drift_variance", *ENSEMBLE.optional),
)
CALIBRATION = RecordCodec(
    lambda min_target, **arrays: Calibration(min_target=float(min_target), **arrays),
    {
        "calibration.actual": "actual",
        "calibration.estimate": "estimate",
        "calibration.features": "features",
        "calibration.importance": "importance",
        "calibration.min_target": "min_target",
    },
)


def decode_calibration(stored: dict[str, Any], arrays: Arrays) -> Calibration | PooledCalibration:
    """`stored` is the content of `model.json`."""
    if "misses" in arrays:  # format 1
        check_keys(stored, [*MODEL.fields, "relative"], {*MODEL.optional} - {"relative"})
        return PooledCalibration(arrays["misses"], stored["relative"])
    return CALIBRATION.decode({key: arrays[key] for key in arrays if not key[0].isdigit()})


def encode_member_states(states: list[Arrays]) -> Arrays:
    return {
        f"{index}.{key}": array
        for index, state in enumerate(states)
        for key, array in state.items()
    }


def decode_member_state(arrays: Arrays, member_index: int) -> Arrays:
    prefix = f"{member_index}."
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
