"""Conversion of a table's columns to features, with a note on each excluded column."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from raysearch.data.encoding import MAX_LEVELS
from raysearch.data.identifiers import is_number_identifier, is_text_identifier
from raysearch.data.limits import MAX_CATEGORIES
from raysearch.data.names import quote_value, split_words
from raysearch.data.parsing.cells import FactorizedColumn, is_missing_text
from raysearch.data.parsing.columns import ColumnParser, ParsedColumn
from raysearch.data.parsing.declared_units import get_declared_unit
from raysearch.data.raw import RawTable, format_rows
from raysearch.data.schema import Feature
from raysearch.errors import InputError, format_names

Column: TypeAlias = np.ndarray | pd.Categorical
CODE_NAME = re.compile(r"(?:.* )?(?:id|code|key|zip|zipcode|postcode|sku)|.*(?:编号|代码|编码)")
EMPTY_REASON = "empty"
CONSTANT_REASON = "the same in every row"
IDENTIFIER_REASON = (
    "a different label or number for most rows, as identifiers have (--keep overrides)"
)


def read_features(
    parser: ColumnParser,
    names: Sequence[str],
    target: np.ndarray | None,
    keep: Collection[str] = (),
    categories: Collection[str] = (),
) -> tuple[dict[str, Column], list[Feature]]:
    """Return the parsed values and the `Feature` of each usable column in `names`."""
    table = parser.table
    columns: dict[str, Column] = {}
    features, excluded_by_reason = [], defaultdict(list)
    for name in names:
        parsed = (
            FactorizedColumn.from_series(table.get_column(name))
            if name in categories
            else parser.infer_column(name)
        )
        if isinstance(parsed, ParsedColumn) and name not in keep and _has_label_codes(name, parsed):
            parsed = FactorizedColumn.from_series(table.get_column(name))
            table.notes.append(f"Read the codes in {name!r} as labels (--keep reads numbers).")
        is_forced = name in keep or name in categories
        result = (
            _build_categorical_feature(name, parsed, is_forced)
            if isinstance(parsed, FactorizedColumn)
            else _build_numeric_feature(name, parsed, is_forced, target)
        )
        if isinstance(result, str):
            excluded_by_reason[result].append(name)
            continue
        columns[name], feature = result
        if feature.kind == "number" and (declared_unit := get_declared_unit(table, name)):
            feature = feature.model_copy(update={"declared_unit": declared_unit})
        features.append(feature)
        if isinstance(parsed, ParsedColumn) and len(parsed.unparsed_text):
            table.notes.append(
                f"{name!r} holds {parsed.kind}s, so the text in "
                f"{format_unparsed_cells(table, parsed)} counts as missing."
            )
    for reason, excluded_names in excluded_by_reason.items():
        table.notes.append(f"Left out {format_columns(excluded_names)}: {reason}.")
    table.notes[:] = dict.fromkeys(table.notes)  # the order column is read twice
    return columns, features


def _has_label_codes(name: str, parsed: ParsedColumn) -> bool:
    """Whether many repeated integers are named as codes. Trees can separate a few as numbers."""
    if parsed.kind != "number" or parsed.unit or not CODE_NAME.fullmatch(split_words(name)):
        return False
    values = parsed.values[~np.isnan(parsed.values)]
    distinct_count = len(pd.unique(values))
    is_repeated = not is_text_identifier(distinct_count, len(values))
    return MAX_LEVELS < distinct_count <= MAX_CATEGORIES and is_repeated and not (values % 1).any()


def format_columns(names: Sequence[str]) -> str:
    return f"column{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"


def format_unparsed_cells(table: RawTable, parsed: ParsedColumn) -> str:
    """Format the row numbers and up to five values of the cells that could not be parsed."""
    texts = format_names(map(quote_value, parsed.unparsed_text.unique()[:5]))
    return f"{format_rows(table.row_numbers[parsed.unparsed_text.index])} ({texts})"


def _build_numeric_feature(
    name: str, parsed: ParsedColumn, is_forced: bool, target: np.ndarray | None
) -> tuple[Column, Feature] | str:
    """Return the values and their `Feature`, or the reason to exclude the column."""
    if np.isnan(parsed.values).all():
        return EMPTY_REASON
    low, high = float(np.nanmin(parsed.values)), float(np.nanmax(parsed.values))
    if not is_forced and low == high:
        return CONSTANT_REASON
    if not is_forced and parsed.kind == "number" and not parsed.unit:
        reference = np.zeros(len(parsed.values)) if target is None else target
        if is_number_identifier(name, parsed.values, reference):
            return IDENTIFIER_REASON
    return parsed.values, Feature(
        name=name,
        kind=parsed.kind,
        low=low,
        high=high,
        unit=parsed.unit,
        multiplier=parsed.multiplier,
    )


def _build_categorical_feature(
    name: str, cells: FactorizedColumn, is_forced: bool
) -> tuple[Column, Feature] | str:
    """Return the labels and their `Feature`, or the reason to exclude the column."""
    is_present = ~is_missing_text(cells.texts)
    distinct_count, non_missing_count = (
        int(is_present.sum()),
        int(cells.count_occurrences()[is_present].sum()),
    )
    if distinct_count <= 10 * MAX_CATEGORIES:  # above this, merging spellings cannot help
        labels = cells.to_categorical()
        distinct_count = len(labels.categories)
    if not distinct_count:
        return EMPTY_REASON
    if not is_forced and is_text_identifier(distinct_count, non_missing_count):
        return IDENTIFIER_REASON
    if distinct_count > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} has {distinct_count:,} categories; the limit is {MAX_CATEGORIES:,}. "
            "Leave it out with --drop."
        )
    # One label with several missing values is a checkbox, which is not constant.
    if not is_forced and distinct_count == 1 and len(labels) - non_missing_count < 2:
        return CONSTANT_REASON
    return labels, Feature(name=name, kind="category", levels=list(labels.categories))
