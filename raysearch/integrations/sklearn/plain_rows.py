"""A fast path for a few rows that need no parsing, where the parser's overhead would dominate."""

from typing import Any

import numpy as np
import pandas as pd

from raysearch.data.limits import MAX_NUMBER
from raysearch.data.names import normalize_label
from raysearch.data.parsing.cells import format_cell, is_numeric_column, to_float_array
from raysearch.data.parsing.dates import convert_datetime_column
from raysearch.data.parsing.unit_names import parse_unit, split_header
from raysearch.data.schema import Feature, Schema, map_labels_to_codes

MAX_PLAIN_ROWS = 32


class FeatureReader:
    """Returns the features of `Schema.parse_prediction_input`."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._plain_names = {f.name for f in schema.features if _is_plain_number(f)}
        self._levels_by_label: dict[str, dict[str | None, str]] = {
            feature.name: {
                label: feature.levels[code] for label, code in map_labels_to_codes(feature).items()
            }
            for feature in schema.features
        }

    def read_features(self, frame: pd.DataFrame) -> pd.DataFrame:
        if 0 < len(frame) <= MAX_PLAIN_ROWS and (columns := self._read_plain_columns(frame)):
            return pd.DataFrame(columns, copy=False)
        return self.schema.parse_prediction_input(frame).features

    def _read_plain_columns(self, frame: pd.DataFrame) -> dict[str, Any] | None:
        columns: dict[str, Any] = {}
        for feature in self.schema.features:
            if not isinstance(column := frame.get(feature.name), pd.Series):
                return None
            is_plain = feature.name in self._plain_names
            if feature.kind == "category":
                labels = [normalize_label(format_cell(value)) for value in column.tolist()]
                values = np.array([*map(self._levels_by_label[feature.name].get, labels)], object)
            elif feature.kind == "date" and column.dtype.kind == "M":
                values = convert_datetime_column(column)
            elif is_plain and is_numeric_column(column):
                if (np.abs(values := to_float_array(column)) > MAX_NUMBER).any():
                    return None
            else:
                return None
            columns[feature.name] = values
        return columns


def _is_plain_number(feature: Feature) -> bool:
    """Whether the parser neither converts nor rejects a number under the training header."""
    unit = parse_unit(feature.declared_unit)
    return (
        feature.kind == "number"
        and not feature.unit
        and feature.declared_unit == split_header(feature.name, bracketed=True)[1]
        and feature.multiplier == unit.multiplier == 1
        and unit.symbol != "%"
    )
