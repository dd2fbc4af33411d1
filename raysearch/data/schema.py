"""A model's features, and the parsing of new rows with the conventions of its training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

from raysearch.data.names import ColumnResolver, quote_value
from raysearch.data.options import DEFAULT_READ_OPTIONS, DetectedFormat, ReadOptions
from raysearch.data.parsing.cells import (
    FactorizedColumn,
    find_missing,
    is_missing_text,
    is_numeric_column,
    is_string_column,
    match_regex,
    to_float_array,
)
from raysearch.data.parsing.columns import ColumnKind, ColumnParser, ParsedColumn
from raysearch.data.parsing.dates import MAX_YEAR, MIN_YEAR, format_date
from raysearch.data.parsing.declared_units import apply_declared_unit, find_renamed_column
from raysearch.data.parsing.numbers import is_currency
from raysearch.data.parsing.units import TrainedScale
from raysearch.data.raw import RawTable
from raysearch.data.readers import Source, read_table
from raysearch.data.readers.summary_rows import drop_summary_rows
from raysearch.errors import InputError, format_names

ClassLabel = bool | int | float | str
TRUE_LABELS = {
    *("yes", "y", "true", "t", "1", "x", "✓"),
    *("done", "finished", "complete", "completed", "是"),
}
FALSE_LABELS = {"no", "n", "false", "f", "0", "unfinished", "ongoing", "in progress", "否"}
NON_PLAIN_NUMBER_PATTERN = r"(?i)[a-df-z%:/\x{3400}-\x{9fff}]|\d\s*[-\x{2013}]\s*\d"


class Feature(BaseModel):
    """A column that a model reads. Dates have their range in decimal years."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    kind: ColumnKind
    low: float = 0.0
    high: float = 0.0
    unit: str = ""
    declared_unit: str = ""  # from the header, a units row or number formats
    multiplier: float = 1.0  # the most frequent magnitude suffix, already applied
    levels: list[str] = []

    def format_value(self, value: float) -> str:
        if self.kind == "date":
            return format_date(value)
        is_year = MIN_YEAR <= self.low <= self.high <= MAX_YEAR
        return f"{value:.10g}" if is_year else f"{value:,.10g}"


@dataclass(frozen=True)
class PredictionInput:
    """Rows to predict. `input_frame`, `features`, `extra` and `warnings` are aligned by row."""

    input_frame: pd.DataFrame
    features: pd.DataFrame
    extra: dict[str, np.ndarray]
    warnings: list[str]
    notes: list[str]
    unseen: dict[str, np.ndarray]  # by category feature: a mask of the rows with an unseen label
    extra_units: dict[str, str] = field(default_factory=dict)  # of the numeric `extra` columns


class Schema(BaseModel):
    """The features, the number and date formats of the training file, and the target's classes."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    features: list[Feature]
    detected_format: DetectedFormat = DetectedFormat()
    classes: list[ClassLabel] = []  # sorted; empty for regression

    def parse_prediction_input(
        self,
        source: Source,
        options: ReadOptions = DEFAULT_READ_OPTIONS,
        numbers: Sequence[str] = (),
        flags: Sequence[str] = (),
    ) -> PredictionInput:
        """Parse the features, the numeric columns `numbers` and the boolean columns `flags`."""
        feature_names = [feature.name for feature in self.features]
        table = read_table(source, options, expected=[*feature_names, *numbers, *flags])
        resolver = ColumnResolver(table.names)
        matches = _match_columns(table, resolver, self.features)
        if table.is_spreadsheet_layout:
            drop_summary_rows(table)
            if not len(table):
                raise InputError(f"{source} has no rows under its header.")
        parser = ColumnParser(table, options, self.detected_format)
        warnings = np.full(len(table), "", dtype=object)
        columns, extra, parsed_by_name, unseen = {}, {}, {}, {}
        for feature, name in zip(self.features, matches, strict=True):
            table.validate_column(name)
            if feature.kind == "category":
                labels, unseen[feature.name] = _encode_known_labels(table, name, feature, warnings)
                columns[feature.name] = labels
                continue
            bounds = feature.low, feature.high
            scale = TrainedScale(feature.unit, feature.declared_unit, bounds, feature.multiplier)
            parsed = (
                parser.parse_dates(name)
                if feature.kind == "date"
                else parser.parse_numbers(name, scale)
            )
            parsed_by_name[name], parsed = parsed, apply_declared_unit(table, name, parsed, feature)
            parsed = _convert_to_training_unit(table, name, parsed, feature)
            _warn_missing_or_out_of_range(name, parsed, feature, warnings)
            columns[feature.name] = parsed.values
        extra_units = {}
        for requested_name, name in zip(numbers, map(resolver.resolve_name, numbers), strict=True):
            scale = TrainedScale(converts_magnitudes=self.detected_format.converts_magnitudes)
            parsed_by_name[name] = parser.parse_numbers(name, scale)
            _warn_unparsed_cells(name, parsed_by_name[name], warnings)
            extra[requested_name] = parsed_by_name[name].values
            extra_units[requested_name] = parsed_by_name[name].unit
        extra |= {name: _parse_boolean_column(table, resolver.resolve_name(name)) for name in flags}
        if isinstance(source, pd.DataFrame):
            input_frame = source
        else:
            input_frame = _restore_input_frame(table, parsed_by_name)
            if self.classes and isinstance(self.classes[0], bool):
                _restore_booleans(input_frame)
        return PredictionInput(
            input_frame=input_frame,
            features=pd.DataFrame(columns, copy=False),
            extra=extra,
            warnings=_strip_separators(warnings),
            notes=table.notes,
            unseen=unseen,
            extra_units=extra_units,
        )


def _strip_separators(warnings: np.ndarray) -> list[str]:
    texts = [""] * len(warnings)
    for row in np.flatnonzero(warnings).tolist():
        texts[row] = warnings[row][2:]
    return texts


def _match_columns(
    table: RawTable, resolver: ColumnResolver, features: Sequence[Feature]
) -> list[str]:
    matches = {feature.name: resolver.get_name(feature.name) for feature in features}
    matched = set(matches.values())
    unmatched = [name for name in table.names if name not in matched]
    for feature in features:
        if matches[feature.name] is None and feature.kind == "number":
            unit = feature.declared_unit or feature.unit
            matches[feature.name] = find_renamed_column(table, feature.name, unit, unmatched)
    missing = [
        f"{name!r}"
        + "".join(
            f" (is it {suggestion!r}?)" for suggestion in get_close_matches(name, unmatched, 1)
        )
        for name, match in matches.items()
        if match is None
    ]
    if missing:
        raise InputError(f"The table lacks columns that the model needs: {format_names(missing)}.")
    for name in table.duplicate_names:
        if name in matches.values() and f"{name}.1" in unmatched:
            raise InputError(f"Several columns are named {name!r}. Keep one of them.")
    return [match for match in matches.values() if match is not None]


def map_labels_to_codes(feature: Feature) -> dict[str, int]:
    """Map each normalized label that `feature` accepts to its index in `levels`."""
    code_by_label = {level: code for code, level in enumerate(feature.levels)}
    # A boolean feature accepts every spelling of true and false.
    if set(code_by_label) <= TRUE_LABELS | FALSE_LABELS:
        for level, code in list(code_by_label.items()):
            spellings = TRUE_LABELS if level in TRUE_LABELS else FALSE_LABELS
            code_by_label = dict.fromkeys(spellings, code) | code_by_label
    return code_by_label


def _encode_known_labels(
    table: RawTable, name: str, feature: Feature, warnings: np.ndarray
) -> tuple[pd.Categorical, np.ndarray]:
    """Return the labels, unseen ones as missing, and a mask of those. Append to `warnings`."""
    labels = FactorizedColumn.from_series(table.get_column(name)).to_categorical()
    code_by_label = map_labels_to_codes(feature)
    category_codes = [code_by_label.get(label, -1) for label in labels.categories]
    codes = np.array([*category_codes, -1])[labels.codes]
    messages = [
        f"; {name} {quote_value(label)} was not seen in training" for label in labels.categories
    ]
    messages.append(f"; {name} is empty")
    warnings[codes < 0] += np.array(messages, dtype=object)[labels.codes[codes < 0]]
    return pd.Categorical.from_codes(codes, feature.levels), (codes < 0) & (labels.codes >= 0)


def _warn_missing_or_out_of_range(
    name: str, parsed: ParsedColumn, feature: Feature, warnings: np.ndarray
) -> None:
    is_missing = np.isnan(parsed.values)
    if is_missing.any():
        is_missing[parsed.unparsed_text.index] = False
        warnings[np.flatnonzero(is_missing)] += f"; {name} is empty"
        _warn_unparsed_cells(name, parsed, warnings)
    is_outside = {"below": parsed.values < feature.low, "above": parsed.values > feature.high}
    for side, mask in is_outside.items():
        if mask.any():
            range_text = " to ".join(map(feature.format_value, (feature.low, feature.high)))
            warnings[np.flatnonzero(mask)] += f"; {name} is {side} the trained range, {range_text}"


def _warn_unparsed_cells(name: str, parsed: ParsedColumn, warnings: np.ndarray) -> None:
    for row, text in parsed.unparsed_text.items():
        warnings[row] += (
            f"; {name} {quote_value(text)} is not a {parsed.kind} and counts as missing"
        )


def _convert_to_training_unit(
    table: RawTable, name: str, parsed: ParsedColumn, feature: Feature
) -> ParsedColumn:
    """Raise InputError for a different unit. Convert 0.85, as a spreadsheet stores it, to 85%."""
    if parsed.unit == feature.unit:
        return parsed
    if not (magnitudes := np.abs(np.nan_to_num(parsed.values))).any():
        return parsed
    cell = table.format_cell_location(name, int(np.argmax(magnitudes)))
    if feature.unit == "%" and not parsed.unit:
        if magnitudes.max() > 1 or 100 * magnitudes.max() > 2 * max(-feature.low, feature.high):
            return parsed
        if feature.low <= 1 and (
            not table.is_spreadsheet_layout or is_string_column(table.get_column(name))
        ):
            raise InputError(
                f"The value in {cell} may be a fraction or a percentage. Write it with a % sign."
            )
        table.notes.append(f"Read the fractions in {name!r} as percentages, as in training.")
        return replace(parsed, values=parsed.values * 100)
    if parsed.unit and feature.unit:
        raise InputError(
            f"The value in {cell} is in {parsed.unit!r}, but the model learned {feature.unit!r}."
        )
    if parsed.unit and not is_currency(parsed.unit):
        if not feature.low / 2 <= magnitudes.max() <= 2 * max(-feature.low, feature.high):
            raise InputError(
                f"The value in {cell} is in {parsed.unit!r}, which does not seem to be the unit of "
                "the training values. Write it as a plain number in their unit."
            )
        table.notes.append(f"Took the training values of {name!r} to be in {parsed.unit!r} too.")
    return parsed


def _parse_boolean_column(table: RawTable, name: str) -> np.ndarray:
    """Parse a yes/no column. An empty cell is False."""
    labels = FactorizedColumn.from_series(table.get_column(name)).to_categorical()
    if (is_invalid := ~labels.isin(TRUE_LABELS | FALSE_LABELS) & ~labels.isna()).any():
        row = int(np.argmax(is_invalid))
        raise InputError(
            f"{quote_value(labels[row])} in {table.format_cell_location(name, row)} "
            "is neither yes nor no."
        )
    return labels.isin(TRUE_LABELS)


def _restore_input_frame(table: RawTable, parsed_by_name: dict[str, ParsedColumn]) -> pd.DataFrame:
    """Return the rows of the input file. Text is converted to numbers only if that is lossless."""
    columns: dict[str, pd.Series | np.ndarray] = {}
    for name, header in zip(table.names, table.headers, strict=True):
        parsed = parsed_by_name.get(name)
        if parsed and parsed.is_literal and header.strip() and table.is_spreadsheet_layout:
            columns[name] = _restore_integers(parsed.values)
            continue
        column = table.get_column(name).reset_index(drop=True)
        if not header.strip() and find_missing(column).all():
            continue
        if not table.is_spreadsheet_layout:
            column = pa.array(column).to_pandas() if is_string_column(column) else column
        elif parsed and parsed.kind == "number" and _is_plain_number_column(column, parsed):
            column = pd.Series(parsed.values)
        elif is_string_column(column):
            texts = pa.array(column)
            column = (
                texts.cast(pa.float64()) if _is_round_trip_numeric(texts) else texts
            ).to_pandas()
        is_sheet_number = table.is_spreadsheet_layout and is_numeric_column(column)
        columns[name] = _restore_integers(column.to_numpy()) if is_sheet_number else column
    return pd.DataFrame(columns, copy=False)


def _restore_integers(values: np.ndarray) -> np.ndarray:
    is_whole = (values == values.round()).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if is_whole else values


def _restore_booleans(frame: pd.DataFrame) -> None:
    """Convert text columns of True and False in place, so that labels equal their predictions."""
    for name, column in frame.items():
        if pd.api.types.is_string_dtype(column) and column.isin(["True", "False"]).all():
            frame[name] = (column == "True").astype(bool)


def _is_plain_number_column(column: pd.Series, parsed: ParsedColumn) -> bool:
    """Whether `parsed` only reformats `column`, unlike 2012 for FY2012 or 5000 for 5k."""
    if parsed.unit or len(parsed.unparsed_text):
        return False
    if is_numeric_column(column):
        return np.array_equal(to_float_array(column), parsed.values, equal_nan=True)
    texts = (
        pa.array(column) if is_string_column(column) else FactorizedColumn.from_series(column).texts
    )
    return not (match_regex(texts, NON_PLAIN_NUMBER_PATTERN) & ~is_missing_text(texts)).any()


def _is_round_trip_numeric(texts: pa.Array) -> bool:
    """Whether `texts` are unchanged by parsing and formatting, unlike 007 and 1.10."""
    pattern = r"^-?(0|[1-9]\d{0,14}|(0|[1-9]\d{0,8})\.\d{0,5}[1-9])$"
    return bool(match_regex(texts[:1], pattern).all() and match_regex(texts, pattern).all())
