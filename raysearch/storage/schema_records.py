"""The stored keys of a schema, and of the metadata of `data/table.parquet`."""

from typing import Any

from raysearch.data.options import DetectedFormat
from raysearch.data.schema import Feature, Schema
from raysearch.storage.codec import ListCodec, RecordCodec, map_keys

FEATURE = RecordCodec(
    Feature,
    map_keys("name", "kind", "low", "high", "unit", "declared_unit", "multiplier", "levels"),
    optional=("declared_unit", "multiplier"),
)
DETECTED_FORMAT = RecordCodec(
    DetectedFormat,
    map_keys("sheet", "encoding", "decimal", "dates", "header", "converts_magnitudes"),
    optional=("converts_magnitudes",),
)
SCHEMA = RecordCodec(
    Schema,
    {
        "features": ("features", ListCodec(FEATURE)),
        "habits": ("detected_format", DETECTED_FORMAT),
        "classes": "classes",
    },
    optional=("classes",),
)

TABLE_METADATA_KEY = b"raysearch"
# Decodes to keyword arguments of `TrainingTable`.
TABLE_METADATA = RecordCodec[dict[str, Any]](
    dict,
    {
        **map_keys("target", "group", "order_by", "features", "notes", "synthetic"),
        **map_keys("warnings", "excluded_rows", "weight", "task_note", "row_names"),
        "schema": ("schema", SCHEMA),
    },
    optional=("warnings", "excluded_rows", "weight", "task_note", "row_names"),
)
