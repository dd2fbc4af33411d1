"""Type inference and parsing of columns, using the conventions of the whole table."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysearch.data.limits import MAX_NUMBER
from raysearch.data.options import DEFAULT_READ_OPTIONS, DetectedFormat, ReadOptions
from raysearch.data.parsing import dates
from raysearch.data.parsing.cells import (
    FactorizedColumn,
    is_missing_text,
    is_numeric_column,
    is_string_column,
    match_regex,
    to_float_array,
)
from raysearch.data.parsing.conventions import Conventions
from raysearch.data.parsing.durations import (
    SECONDS_PER_UNIT,
    convert_durations,
    get_time_unit,
    parse_durations,
)
from raysearch.data.parsing.numbers import (
    AMBIGUOUS_SEPARATOR_PATTERN,
    parse_cells,
    parse_plain_numbers,
)
from raysearch.data.parsing.units import (
    Quantities,
    TrainedScale,
    get_header_unit,
    is_code_suffix_set,
)
from raysearch.data.parsing.votes import (
    MIN_PARSABLE_FRACTION,
    SAMPLE_SIZE,
    find_winner,
    is_majority_parsable,
)
from raysearch.data.raw import RawTable
from raysearch.errors import InputError

ColumnKind = Literal["number", "date", "category"]
NO_UNPARSED_TEXT = pd.Series([], dtype=object)  # shared, since a wide table needs thousands
UNTRAINED = TrainedScale()
# Enough abstentions that a single cell cannot determine the detected format.
FORMAT_ABSTENTIONS = 4


@dataclass(frozen=True)
class ParsedColumn:
    """Numbers or dates. `unparsed_text` holds, by row index, the texts that became NaN."""

    kind: ColumnKind
    values: np.ndarray
    unit: str = ""
    unparsed_text: pd.Series = field(default_factory=lambda: NO_UNPARSED_TEXT)
    multiplier: float = 1.0  # the magnitude that most cells carried, already converted
    is_literal: bool = False  # whether every cell is a float literal or missing


class ColumnParser:
    """Parses the columns of `table`. `training_format` is the fallback for ambiguous cells."""

    def __init__(
        self,
        table: RawTable,
        options: ReadOptions,
        training_format: ReadOptions = DEFAULT_READ_OPTIONS,
    ):
        self.table, self.options = table, options
        self._conventions = Conventions(table, options, training_format)

    def get_detected_format(self) -> DetectedFormat:
        """Return the decimal mark and date order that the columns parsed so far agree on."""
        return DetectedFormat.model_validate(
            {
                "decimal": find_winner(self._conventions.separator_votes, FORMAT_ABSTENTIONS),
                "dates": find_winner(self._conventions.order_votes, FORMAT_ABSTENTIONS),
                "converts_magnitudes": True,
            }
        )

    def infer_column(self, name: str) -> ParsedColumn | FactorizedColumn:
        """Parse column `name` as numbers or dates. Return it factorized if it is text."""
        self.table.validate_column(name)
        column = self.table.get_column(name)
        parsed = self._try_fast_path(name, column) or self._infer_from_text(name, column)
        if isinstance(parsed, FactorizedColumn) or parsed.kind != "number" or parsed.unit:
            return parsed
        if dates.is_serial_date_column(name, parsed.values):
            self.table.notes.append(f"Read the numbers in {name!r} as dates.")
            return self.parse_dates(name)
        return parsed

    def _infer_from_text(self, name: str, column: pd.Series) -> ParsedColumn | FactorizedColumn:
        cells = FactorizedColumn.from_series(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return cells
        # Infer the kind from an evenly spaced sample, to avoid parsing a long text column.
        filled_rows = np.flatnonzero(~is_missing_text(cells.texts)[cells.codes])
        sample = FactorizedColumn.from_series(
            column.iloc[filled_rows[:: max(len(filled_rows) // SAMPLE_SIZE, 1)]]
        )
        if not match_regex(sample.texts, r"[\d\x{ff10}-\x{ff19}]").any():
            return cells
        numbers, counts = parse_cells(sample), sample.count_occurrences()
        day_first, month_first = dates.read_dates(sample.texts)
        is_date = ~np.isnan(day_first) | ~np.isnan(month_first)
        is_serial = ~np.isnan(dates.convert_serial_dates(numbers.values)) & (numbers.units == "")
        # 2008-09 is a month among other months, and a fiscal year among other fiscal years.
        is_fiscal = ~np.isnan(dates.parse_fiscal_years(sample.texts))
        if counts[is_fiscal].sum() > MIN_PARSABLE_FRACTION * counts[
            is_fiscal | is_date
        ].sum() and is_majority_parsable(is_fiscal | dates.is_year(numbers.values), sample):
            self.table.notes.append(f"Read {name!r} as fiscal years.")
            return self._parse_number_cells(name, cells, has_years=True)
        if counts[is_date].sum() > counts[is_serial].sum() / 4 and is_majority_parsable(
            is_date | is_serial, sample
        ):
            return self._parse_date_cells(name, cells)
        is_number = ~np.isnan(numbers.values) & ~is_date
        is_duration = ~np.isnan(parse_durations(sample.texts)[0]) & ~is_date
        has_suffix = is_number & (numbers.units != "")
        suffixes = np.where(is_duration, "day", numbers.units)[has_suffix | is_duration]
        if is_code_suffix_set(Counter(np.repeat(suffixes, counts[has_suffix | is_duration]))):
            is_number, is_duration = is_number & ~has_suffix, is_duration & ~has_suffix
        if not is_majority_parsable(is_number | is_duration, sample):
            return cells
        year_count = counts[dates.is_year(numbers.values) & ~has_suffix].sum()
        has_years = year_count > MIN_PARSABLE_FRACTION * counts[is_number | is_duration].sum()
        return self._parse_number_cells(name, cells, has_years=has_years)

    def parse_numbers(self, name: str, trained: TrainedScale = UNTRAINED) -> ParsedColumn:
        """Parse column `name` as numbers, on the scale of `trained`."""
        self.table.validate_column(name)
        column = self.table.get_column(name)
        can_use_fast_path = column.dtype.kind == "m" or (
            column.dtype.kind != "M" and trained.multiplier == 1
        )
        parsed = self._try_fast_path(name, column, trained.unit) if can_use_fast_path else None
        has_years = not trained.unit and bool(dates.is_year(np.array(trained.bounds or 0)).all())
        return parsed or self._parse_number_cells(
            name, FactorizedColumn.from_series(column), trained, has_years=has_years
        )

    def parse_dates(self, name: str) -> ParsedColumn:
        column = self.table.get_column(name)
        if column.dtype.kind == "M":
            return ParsedColumn("date", dates.convert_datetime_column(column))
        if is_numeric_column(column):
            years = dates.convert_serial_dates(values := to_float_array(column))
            if np.array_equal(np.isnan(years), np.isnan(values)):
                return ParsedColumn("date", years)
        return self._parse_date_cells(name, FactorizedColumn.from_series(column))

    def _try_fast_path(
        self, name: str, column: pd.Series, trained_unit: str = ""
    ) -> ParsedColumn | None:
        """Parse a natively typed or plainly formatted column. Return None for any other."""
        if column.dtype.kind == "M":
            return ParsedColumn("date", dates.convert_datetime_column(column))
        if is_numeric_column(column):
            return self._check_range(name, ParsedColumn("number", to_float_array(column)))
        if column.dtype.kind == "m":
            unit = trained_unit or get_header_unit(self.table, name)
            unit = unit if get_time_unit(unit) else "day"
            length = pd.Timedelta(seconds=SECONDS_PER_UNIT[get_time_unit(unit)])
            return ParsedColumn("number", to_float_array(column / length), unit)
        if (
            not is_string_column(column)
            or (values := parse_plain_numbers(texts := pa.array(column))) is None
        ):
            return None
        head = texts.slice(0, SAMPLE_SIZE)
        votes = {".": int(match_regex(head, r"\.\d\d?$|\.\d{4}|^-?0\.").sum())}
        if self.options.decimal == "," or not find_winner(votes, len(head) + FORMAT_ABSTENTIONS):
            has_point = pc.any(pc.match_substring(texts, ".")).as_py()
            ambiguous_count = (
                int(match_regex(texts, AMBIGUOUS_SEPARATOR_PATTERN).sum()) if has_point else 0
            )
            if (
                ambiguous_count
                and (self.options.decimal or self._conventions.get_table_separator(ambiguous_count))
                != "."
            ):
                return None
        self._conventions.separator_votes.update(votes)
        return self._check_range(name, ParsedColumn("number", values, is_literal=True))

    def _parse_number_cells(
        self,
        name: str,
        cells: FactorizedColumn,
        trained: TrainedScale = UNTRAINED,
        *,
        has_years: bool,
    ) -> ParsedColumn:
        numbers = parse_cells(cells)
        values = self._conventions.resolve_numbers(name, cells, numbers, trained.bounds)
        units = numbers.units
        if has_years:
            is_duration = np.isin(units, [unit for unit in set(units) if get_time_unit(unit)])
            values = np.where(is_duration & ~dates.is_year(values), np.nan, values)
            years = dates.parse_fiscal_years(cells.texts)
            unparsed = np.flatnonzero(np.isnan(years) & np.isnan(values))
            years[unparsed] = np.fmin(*dates.read_dates(cells.texts.take(unparsed)))
            values = np.where(np.isnan(years), values, years)
            units = np.where(np.isnan(years), units, "")
        quantities = Quantities(self.table, name, cells, values, units, trained)
        if not has_years:
            convert_durations(quantities)
        multiplier = quantities.convert_magnitudes()
        unit = quantities.choose_unit()
        parsed = _expand_to_rows("number", quantities.values, cells)
        return self._check_range(name, replace(parsed, unit=unit, multiplier=multiplier))

    def _parse_date_cells(self, name: str, cells: FactorizedColumn) -> ParsedColumn:
        years = self._conventions.resolve_dates(name, cells, *dates.read_dates(cells.texts))
        if (np.isnan(years) & ~is_missing_text(cells.texts)).any():
            numbers = parse_cells(cells)
            unitless = np.where(np.isin(numbers.units, ["", "年"]), numbers.values, np.nan)
            years = np.where(np.isnan(years), dates.convert_serial_dates(unitless), years)
            # Without a letter, 2012-13 among months is a typo rather than a fiscal year.
            lettered_indices = np.flatnonzero(
                np.isnan(years) & match_regex(cells.texts, "(?i)[a-z]")
            )
            years[lettered_indices] = dates.parse_fiscal_years(cells.texts.take(lettered_indices))
        return _expand_to_rows("date", years, cells)

    def _check_range(self, name: str, parsed: ParsedColumn) -> ParsedColumn:
        if (is_too_large := (parsed.values > MAX_NUMBER) | (parsed.values < -MAX_NUMBER)).any():
            row_index = int(np.argmax(is_too_large))
            value = parsed.values[row_index]
            problem = "is infinite" if np.isinf(value) else f"is beyond {MAX_NUMBER:g}"
            raise InputError(
                f"The value {value:g} in {self.table.format_cell_location(name, row_index)} "
                f"{problem}. Correct it or empty the cell."
            )
        return parsed


def parse_numbers_leniently(column: pd.Series) -> np.ndarray:
    """Return the values under both decimal marks, with shape (2, rows). Invalid cells are NaN."""
    if is_numeric_column(column):
        values_by_mark = np.tile(to_float_array(column), (2, 1))
    else:
        cells = FactorizedColumn.from_series(column)
        numbers = parse_cells(cells)
        comma = np.where(np.isnan(numbers.comma), numbers.point, numbers.comma)
        values_by_mark = np.stack([numbers.values, comma])[:, cells.codes]
    return np.where(np.abs(values_by_mark) > MAX_NUMBER, np.nan, values_by_mark)


def _expand_to_rows(kind: ColumnKind, values: np.ndarray, cells: FactorizedColumn) -> ParsedColumn:
    """Expand `values`, one per distinct text of `cells`, to one per row."""
    unparsed_rows = np.flatnonzero((np.isnan(values) & ~is_missing_text(cells.texts))[cells.codes])
    texts = cells.texts.take(cells.codes[unparsed_rows]).to_pylist()
    return ParsedColumn(
        kind, values[cells.codes], unparsed_text=pd.Series(texts, index=unparsed_rows, dtype=object)
    )
