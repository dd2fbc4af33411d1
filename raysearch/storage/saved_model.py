"""The fitted model of a run, stored as JSON and NumPy arrays."""

import hashlib
import io
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from raysearch.data.row_views import consolidate_frame
from raysearch.data.schema import Schema
from raysearch.evaluation.backtest import compute_drift_stds, widen_bounds
from raysearch.evaluation.calibration import Calibration, PooledCalibration
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.trend import PriceTrend
from raysearch.models import MODELS, get_builtin_model
from raysearch.models.custom import SklearnEstimatorModel
from raysearch.models.pipeline import Pipeline
from raysearch.storage.directory import (
    FORMAT,
    RunDirectory,
    check_format,
    check_trust,
    json_bytes,
    open_run_file,
)
from raysearch.storage.model_records import (
    CALIBRATION,
    ENSEMBLE,
    MODEL,
    Arrays,
    EnsembleMetadata,
    ModelMetadata,
    PipelineRecord,
    decode_calibration,
    decode_member_state,
    encode_member_states,
)

MODEL_METADATA_PATH = "model/model.json"
MAX_BATCH_CELLS = 4_000_000


@dataclass(frozen=True)
class Ensemble:
    """One fitted pipeline, or a weighted ensemble of several."""

    members: list[Pipeline]
    combiner: EnsembleWeights
    trend: PriceTrend | None = None

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """Return an estimate for each row, or a classifier's probabilities by row and class."""
        if self.trend is None:
            return self._predict_members(frame)
        return self.trend.predict_escalated(self._predict_members, frame)

    def _predict_members(self, frame: pd.DataFrame) -> np.ndarray:
        class_count = self.members[0].class_count
        cells_per_row = (
            class_count * len(self.members)
            + frame.shape[1]
            + len(self.members[0].encoder.feature_indices)
        )
        size = max(1, MAX_BATCH_CELLS // cells_per_row)
        batches = (consolidate_frame(frame.iloc[i : i + size]) for i in range(0, len(frame), size))
        predictions = [
            np.array([member.predict(batch) for member in self.members]) for batch in batches
        ]
        empty = np.zeros((0, class_count) if class_count else 0)
        return np.concatenate([empty, *map(self.combiner.combine_predictions, predictions)])

    def serialize(self) -> tuple[dict[str, Any], Arrays]:
        """Return its metadata as JSON values, and its members' arrays."""
        metadata, arrays = self.to_metadata()
        return ENSEMBLE.encode(metadata), arrays

    @classmethod
    def deserialize(cls, stored: dict[str, Any], arrays: Arrays, trust: Collection[str]) -> Self:
        return cls.from_metadata(ENSEMBLE.decode(stored), arrays, trust)

    def to_metadata(self) -> tuple[EnsembleMetadata, Arrays]:
        records = [
            PipelineRecord(
                member.name,
                member.params,
                member.preparation,
                member.encoder,
                member.target_transformer,
                member.class_count,
            )
            for member in self.members
        ]
        weights, is_geometric, factor, calibration = self.combiner
        arrays = encode_member_states([member.state for member in self.members])
        return EnsembleMetadata(
            records,
            weights.tolist(),
            is_geometric,
            factor,
            probability_calibration=calibration,
            trend=self.trend,
        ), arrays

    @classmethod
    def from_metadata(
        cls, metadata: EnsembleMetadata, arrays: Arrays, trust: Collection[str]
    ) -> Self:
        members = []
        for index, record in enumerate(metadata.members):
            name = record.name
            check_trust([] if name in MODELS else [name], trust)
            task = "classification" if record.class_count else "regression"
            model = get_builtin_model(name, task) if name in MODELS else SklearnEstimatorModel(name)
            state = decode_member_state(arrays, index)
            members.append(Pipeline(model=model, state=state, **vars(record)))
        weights = np.array(metadata.weights, float)
        return cls(
            members,
            EnsembleWeights(
                weights, metadata.is_geometric, metadata.factor, metadata.probability_calibration
            ),
            metadata.trend,
        )


@dataclass(frozen=True)
class SavedModel:
    """`calibration` gives the prediction intervals. It has no rows if none were held out."""

    ensemble: Ensemble
    schema: Schema
    calibration: Calibration | PooledCalibration
    drift_variance: float = 0.0  # of the log price level, per year after the last training date

    def compute_bounds(
        self,
        estimate: np.ndarray,
        features: pd.DataFrame,
        unseen: Mapping[str, np.ndarray],
        coverage: float,
    ) -> np.ndarray:
        """Return the prediction intervals, with shape (2, rows)."""
        bounds = self.calibration.compute_row_bounds(
            estimate, features, unseen, self.ensemble.predict, coverage
        )
        if self.ensemble.members[0].target_transformer.floor is not None:
            np.maximum(bounds[0], 0, out=bounds[0])
        if self.ensemble.trend is None:
            return bounds
        return widen_bounds(estimate, bounds, self.compute_drift_stds(features), coverage)

    def compute_drift_stds(self, features: pd.DataFrame) -> np.ndarray:
        """Return the deviation of each row's log price level: 0 up to the last training date."""
        if (trend := self.ensemble.trend) is None:
            return np.zeros(len(features))
        return compute_drift_stds(trend, self.drift_variance, trend.compute_horizons(features))

    def save(self, directory: RunDirectory) -> None:
        assert isinstance(self.calibration, Calibration), "A format-1 model is never saved again."
        ensemble, arrays = self.ensemble.to_metadata()
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **CALIBRATION.encode(self.calibration), **arrays)
        # Content-addressed and written first, so an interrupted save leaves the old model intact.
        file = directory / f"model/{hashlib.sha256(buffer.getbuffer()).hexdigest()[:16]}.npz"
        file.write_bytes(buffer.getvalue())
        metadata = ModelMetadata(
            format_version=FORMAT,
            array_file_name=file.name,
            schema=self.schema,
            drift_variance=self.drift_variance,
            **vars(ensemble),
        )
        (directory / MODEL_METADATA_PATH).write_bytes(json_bytes(MODEL.encode(metadata)))
        for other in (directory / "model").list_directory():
            if other.name.endswith(".npz") and other != file:
                other.remove()

    @classmethod
    def load(cls, directory: RunDirectory, trust: Collection[str]) -> Self:
        metadata, arrays, calibration = read_model_files(directory)
        with open_run_file(directory / MODEL_METADATA_PATH):
            ensemble = Ensemble.from_metadata(metadata, arrays, trust)
        return cls(ensemble, metadata.schema, calibration, metadata.drift_variance)


def read_model_files(
    directory: RunDirectory,
) -> tuple[ModelMetadata, Arrays, Calibration | PooledCalibration]:
    """Read and validate `model/`, without importing any user code."""
    with open_run_file(directory / MODEL_METADATA_PATH) as text:
        stored = json.loads(text)
        check_format(stored.get("format"), directory / MODEL_METADATA_PATH)
        metadata = MODEL.decode(stored)
        array_file = directory / "model" / metadata.array_file_name.rpartition("/")[2]
        with open_run_file(array_file) as content:
            arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        return metadata, arrays, decode_calibration(stored, arrays)
