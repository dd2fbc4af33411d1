"""Units declared outside the cells: in a header, a units row or a number format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from raysearch.data.names import make_name_key
from raysearch.data.parsing.columns import ParsedColumn
from raysearch.data.parsing.unit_names import FRACTION, parse_unit, split_header
from raysearch.data.raw import RawTable
from raysearch.errors import InputError

if TYPE_CHECKING:
    from raysearch.data.schema import Feature

# A column of plain numbers that stays below this may hold ratios, such as 1.2 for 120%.
MAX_RATIO = 10


def get_declared_unit(table: RawTable, name: str) -> str:
    """Return the unit that `table` declares for column `name`, or ''."""
    format_unit = table.get_format_unit(name)
    if format_unit == FRACTION:
        return FRACTION
    return table.header_units.get(name) or split_header(name, bracketed=True)[1] or format_unit


def find_renamed_column(table: RawTable, name: str, unit: str, unused: Sequence[str]) -> str | None:
    """Return the column in `unused` whose header differs from `name` only by its unit.

    `unit` is the unit declared in training. Raises InputError if the two units differ.
    """
    stem, header_unit = split_header(name)
    expected, mismatch = header_unit or unit, None
    for candidate in unused if expected else ():
        candidate_stem, actual = split_header(candidate)
        if make_name_key(stem) == make_name_key(candidate_stem):
            actual = actual or get_declared_unit(table, candidate)
            if actual and _is_same_unit(actual, expected):
                return candidate
            if actual:
                mismatch = _build_mismatch_error(candidate, actual, name, expected)
    if mismatch:
        raise mismatch
    return None


def apply_declared_unit(
    table: RawTable, name: str, parsed: ParsedColumn, feature: "Feature"
) -> ParsedColumn:
    """Convert `parsed` to the scale of `feature`. Raise InputError if their units differ."""
    if parsed.kind != "number" or np.isnan(parsed.values).all():
        return parsed
    declared = get_declared_unit(table, name)
    expected = feature.declared_unit or feature.unit
    if declared and expected and not _is_same_unit(declared, expected):
        # A number format shows the currency of a column in thousands without the multiplier.
        from_format = declared == table.get_format_unit(name)
        if not (from_format and parse_unit(declared).symbol == parse_unit(expected).symbol):
            raise _build_mismatch_error(name, declared, feature.name, expected)
    expected = expected or split_header(feature.name)[1]
    for actual in filter(None, (parsed.unit, table.get_format_unit(name), declared)):
        actual_unit, expected_unit = parse_unit(actual), parse_unit(expected)
        # The last word of a header such as 'price m2' is a unit only of its own dimension.
        comparable = feature.declared_unit or actual_unit.dimension == expected_unit.dimension
        if expected and comparable and actual_unit.symbol != expected_unit.symbol:
            raise _build_mismatch_error(name, actual, feature.name, expected)
    multiplier = parse_unit(feature.declared_unit).multiplier
    limit = max(-feature.low, feature.high) * multiplier**0.5
    if multiplier > 1 and np.nanmedian(np.abs(parsed.values)) > limit:
        raise InputError(
            f"The values in column {name!r} are too large to be in {feature.declared_unit!r}, as "
            f"in training. Write them as plain numbers in {feature.declared_unit!r}."
        )
    if "%" in (parsed.unit, parse_unit(declared).symbol) or feature.declared_unit == FRACTION:
        return _rescale_percentages(table, name, parsed, feature)
    return replace(parsed, unit=feature.unit) if feature.declared_unit else parsed


def _rescale_percentages(
    table: RawTable, name: str, parsed: ParsedColumn, feature: "Feature"
) -> ParsedColumn:
    """Convert between fractions (0.46) and percentage points (46) to match training."""
    declared = get_declared_unit(table, name)
    maximum, trained_maximum = np.nanmax(np.abs(parsed.values)), max(-feature.low, feature.high)
    if declared == FRACTION or parsed.unit == "%":
        is_fraction = declared == FRACTION
    elif feature.declared_unit == FRACTION:
        is_fraction = maximum <= (max(trained_maximum, 1) if declared else 2 * trained_maximum + 1)
    else:
        return parsed
    if feature.declared_unit == FRACTION or feature.unit == "%":
        expects_fraction = feature.declared_unit == FRACTION
    else:
        points = maximum * (100 if is_fraction else 1)
        expects_fraction = trained_maximum <= 1 or trained_maximum < min(MAX_RATIO, points / 2)
    values = parsed.values
    if is_fraction != expects_fraction:
        values = (values * 100).round(12) if is_fraction else values / 100
        scale = "fractions" if expects_fraction else "percentage points"
        table.notes.append(f"Read the percentages in {name!r} as {scale}, as in training.")
    return replace(parsed, values=values, unit=feature.unit)


def _is_same_unit(first: str, second: str) -> bool:
    return parse_unit(first) == parse_unit(second)


def _build_mismatch_error(name: str, actual: str, trained_name: str, expected: str) -> InputError:
    actual, expected = ("%" if unit == FRACTION else unit for unit in (actual, expected))
    return InputError(
        f"Column {name!r} is in {actual!r}, but the model learned {expected!r} for "
        f"{trained_name!r}. Convert the values to {expected!r}."
    )
