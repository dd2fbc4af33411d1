"""Conversion of the magnitude suffixes and units in a column's cells to one scale."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pandas as pd

from raysearch.data.names import split_words
from raysearch.data.parsing.cells import FactorizedColumn, build_cell_error, match_regex
from raysearch.data.parsing.numbers import (
    CURRENCY_PATTERN,
    MAGNITUDES,
    MEASURE_PATTERN,
    is_currency,
    normalize_unit,
)
from raysearch.data.parsing.unit_names import parse_unit, split_header
from raysearch.data.parsing.votes import MIN_PARSABLE_FRACTION, find_supported
from raysearch.data.raw import RawTable

Bounds: TypeAlias = tuple[float, float]
# Also metres, millimetres, litres, tonnes, or the letter of a code such as 7B.
AMBIGUOUS_MAGNITUDES = {"m", "mm", "mil", "b", "l", "t", "tn"}
MAGNITUDE_SUFFIX = re.compile(
    rf"(?P<before>{CURRENCY_PATTERN})?"
    rf"(?P<magnitude>{'|'.join(sorted(MAGNITUDES, key=len, reverse=True))})"
    rf"\.?(?P<after>(?: |/|{CURRENCY_PATTERN}|(?<=[^\x00-\x7f])).*)?"
)
MONEY_NAME = re.compile(
    r"\b(?:cost|price|budget|revenue|spend|spent|capex|opex|salary|income|sale|fee)s?\b"
    "|造价|费|价|金额|成本|投资"
)
LENGTH_NAME = re.compile(r"\b(?:length|width|height|depth|span|distance|diameter|thickness)s?\b")
TEMPERATURE_NAME = re.compile(r"\btemp(?:erature)?\b")
RANGE_TOLERANCE = 3
# Ratios of the smallest suffixed value to the largest plain one.
MAX_CONTINUOUS_RATIO, MAX_PLAUSIBLE_RATIO = 100, 10_000


@dataclass(frozen=True)
class TrainedScale:
    """The unit and range of a numeric column in training. The default means no training."""

    unit: str = ""
    declared_unit: str = ""
    bounds: Bounds | None = None
    multiplier: float = 1.0  # the magnitude that most cells carried, already converted
    converts_magnitudes: bool = True


class Quantities:
    """The value and unit of each distinct cell of a column. Its methods convert them in place."""

    def __init__(
        self,
        table: RawTable,
        name: str,
        cells: FactorizedColumn,
        values: np.ndarray,
        units: np.ndarray,
        trained: TrainedScale,
    ) -> None:
        self.table, self.name, self.cells, self.trained = table, name, cells, trained
        self.values, self.units = values.copy(), np.where(np.isnan(values), "", units)
        self.counts = cells.count_occurrences()
        self.header_unit = get_header_unit(table, name) or trained.declared_unit

    def count_units(self) -> Counter[str]:
        """Count the rows with each unit. Plain numbers have the unit ''."""
        numeric = ~np.isnan(self.values)
        codes, units = pd.factorize(self.units[numeric])
        totals = np.bincount(codes, self.counts[numeric]).astype(int).tolist()
        return Counter(dict(zip(units, totals, strict=True)))

    def convert_magnitudes(self) -> float:
        """Apply suffixes such as k, M and 万. Return the multiplier that most cells had."""
        multipliers, trained = np.ones(len(self.values)), self.trained
        trained_multiplier, trained_base = _split_unambiguous_magnitude(trained.unit)
        for unit in self._find_magnitude_units():
            magnitude, base = split_magnitude(unit)
            selected = self.units == unit
            multipliers[selected] = MAGNITUDES[magnitude]
            is_trained_base = trained_multiplier > 1 and base in ("", trained_base)
            self.units[selected] = trained.unit if is_trained_base else base
        suffixed = multipliers > 1
        plain = ~suffixed & (np.nan_to_num(self.values) != 0)
        if trained.multiplier > 1 and trained.bounds:
            # After training on 3.5万, a plain 4.2 is in 万 too.
            far_below = np.abs(self.values) * MAX_CONTINUOUS_RATIO < trained.bounds[0]
            in_range = is_within(self.values * trained.multiplier, trained.bounds)
            self.values[plain & far_below & in_range] *= trained.multiplier
        if not suffixed.any():
            return 1.0
        self.values[suffixed] = (self.values * multipliers)[suffixed].round(6)
        multiplier_counts = pd.Series(self.counts[suffixed]).groupby(multipliers[suffixed]).sum()
        candidates = multiplier_counts.sort_values(ascending=False).index.tolist()
        mostly_suffixed = self.counts[suffixed].sum() > self.counts[plain].sum()
        scale: float = max(trained_multiplier, parse_unit(self.header_unit).multiplier)
        if mostly_suffixed and not trained.converts_magnitudes:
            scale = candidates[0]
        if scale == 1:
            scale = self._infer_plain_scale(suffixed, plain, candidates, mostly_suffixed)
            if mostly_suffixed and not trained.bounds:
                self.values[plain] *= scale
                scale = 1
        self.values[suffixed] /= scale
        row_index, text = self.cells.find_first(suffixed)
        value = self.values[self.cells.codes[row_index]]
        self.table.notes.append(
            f"Read {text!r} in {self.name!r} as {value:,.12g}, and others alike."
        )
        return candidates[0] if mostly_suffixed and scale == 1 else 1.0

    def _find_magnitude_units(self) -> list[str]:
        units = [unit for unit in self.count_units() if unit]
        unambiguous = [unit for unit in units if _split_unambiguous_magnitude(unit)[0] > 1]
        ambiguous = [unit for unit in units if unit not in unambiguous and split_magnitude(unit)[0]]
        words, header_unit = split_words(self.name), parse_unit(self.header_unit)
        if TEMPERATURE_NAME.search(words):  # 300 K
            return []
        if not ambiguous or self.trained.unit in ambiguous:
            return unambiguous
        if is_currency(self.trained.unit) or self.trained.multiplier > 1:
            return unambiguous + ambiguous
        is_length = LENGTH_NAME.search(words) or header_unit.dimension == "length"
        if header_unit.symbol == "m" or (is_length and not MONEY_NAME.search(words)):
            return unambiguous
        if unambiguous or header_unit.multiplier > 1:
            return unambiguous + ambiguous
        return [unit for unit in ambiguous if self._is_magnitude(unit)]

    def _is_magnitude(self, unit: str) -> bool:
        """Return whether the ambiguous suffix `unit` is a magnitude, absent unambiguous ones."""
        magnitude = split_magnitude(unit)[0]
        is_money = MONEY_NAME.search(split_words(self.name)) and magnitude in ("m", "b", "mil")
        if is_money or (magnitude == "m" and match_regex(self.cells.texts, r"\d ?M\s*$").any()):
            return True
        if magnitude == "b" and "m" in self.units:
            return self._is_magnitude("m")
        is_plain = np.isin(self.units, ["", *filter(is_currency, set(self.units))])
        reference = np.abs(self.trained.bounds or self.values[is_plain & ~np.isnan(self.values)])
        if not len(reference):
            return False
        literals = np.abs(self.values[self.units == unit])
        in_bounds = is_within(literals * MAGNITUDES[magnitude], (reference.min(), reference.max()))
        return bool(in_bounds.any() and np.median(reference) > 1000 * np.median(literals))

    def _infer_plain_scale(
        self, suffixed: np.ndarray, plain: np.ndarray, candidates: list[float], reports_plain: bool
    ) -> float:
        """Return the multiplier of plain numbers: 1 for 950 with 1.2k, 1e6 for 6.4 with 5M."""
        reference = np.abs(self.trained.bounds or self.values[plain])
        converted = np.abs(self.values[suffixed])
        if not reference.any() or converted.min() <= MAX_CONTINUOUS_RATIO * reference.max():
            return 1
        for multiplier in candidates:
            if is_within(converted / multiplier, (reference.min(), reference.max())).any():
                return multiplier
        if converted.min() <= MAX_PLAUSIBLE_RATIO * reference.max():
            return 1
        outliers = plain if reports_plain and not self.trained.bounds else suffixed
        problem = "is not on the scale of the column's other values. Give the column one unit"
        raise build_cell_error(self.table, self.name, self.cells, outliers, problem)

    def choose_unit(self) -> str:
        """Return the column's unit, and set the cells with an incompatible unit to NaN."""
        counts, spellings = Counter[str](), {parse_unit(self.trained.unit): self.trained.unit}
        for unit, count in self.count_units().most_common():
            spelling = spellings.setdefault(parse_unit(unit), unit) if unit else ""
            counts[spelling] += count
            if spelling != unit:
                self.units[self.units == unit] = spelling
        plain_count, expected = counts.pop("", 0), self.trained.unit
        is_minority = counts.total() <= plain_count
        units = [unit for unit, _ in counts.most_common()]
        if expected in counts:
            units = [
                expected,
                *(unit for unit in units if unit != expected and _is_percent_or_currency(unit)),
            ]
        elif is_minority:
            units = [unit for unit in units if self._is_compatible_unit(unit)]
        else:
            supported = find_supported(counts)
            units = [unit for unit in units if unit in supported or _is_measure(unit)] or units
        self.values[~np.isin(self.units, ["", *units])] = np.nan
        if is_minority and expected not in counts:
            # A word such as 'approx' is not a unit. Training bounds have validated the measures.
            units = [
                unit
                for unit in units
                if _is_percent_or_currency(unit) or (_is_measure(unit) and not self.trained.bounds)
            ]
        if len(units) > 1:
            problem = f"is not in {units[0]!r} as other cells are. Give the column one unit"
            raise build_cell_error(
                self.table, self.name, self.cells, self.units == units[1], problem
            )
        unit = units[0] if units else ""
        return self._resolve_percent_unit(is_minority) if unit == "%" else unit

    def _is_compatible_unit(self, unit: str) -> bool:
        """Return whether the plain numbers, which are the majority, may be in `unit` too."""
        plain = np.abs(self.values[(self.units == "") & ~np.isnan(self.values)])
        if _is_percent_or_currency(unit):
            return unit != "%" or np.median(plain) <= 100
        actual, declared = parse_unit(unit), parse_unit(self.trained.unit or self.header_unit)
        if actual.dimension and actual.dimension == declared.dimension:
            return actual == declared
        low, high = self.trained.bounds or (np.quantile(plain, 0.1), plain.max())
        # Units of time are only 7 to 60 times apart, so reject '2 years' among 6 to 36 months.
        low *= 2 if actual.dimension == "time" else 1 / RANGE_TOLERANCE
        return is_within(np.abs(self.values[self.units == unit]), (low, high)).mean() >= 0.5

    def _resolve_percent_unit(self, is_minority: bool) -> str:
        """Return the unit of a column with percentages, whose plain numbers may be fractions."""
        plain = np.abs(np.nan_to_num(self.values)) * (self.units == "")
        if not 0 < plain.max() <= 1 < np.nanmax(self.values):
            return "%"
        if not is_minority:
            problem = "is among percentages, and may be a fraction. Add its % sign"
            raise build_cell_error(self.table, self.name, self.cells, plain > 0, problem)
        self.values[self.units == "%"] /= 100
        self.table.notes.append(
            f"Read the percentages in {self.name!r} as fractions, as others are."
        )
        return ""


def get_header_unit(table: RawTable, name: str) -> str:
    """Return the unit in the units row or at the end of `name`, except the 'b' of 'plan b'."""
    bracketed = name.lower().endswith("b")
    return table.header_units.get(name) or split_header(name, bracketed=bracketed)[1]


def is_within(values: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Return a mask of the `values` within a factor of RANGE_TOLERANCE of `bounds`."""
    low, high = bounds
    low = min(low * RANGE_TOLERANCE, low / RANGE_TOLERANCE)
    return (values >= low) & (values <= max(high * RANGE_TOLERANCE, high / RANGE_TOLERANCE))


def is_code_suffix_set(counts: Counter[str]) -> bool:
    """Return whether the suffixes in `counts` belong to labels (1st, 2nd; 7A, 7B), not units."""
    if len(counts) < 2:
        return False
    supported = find_supported(counts)
    if len(supported) == 1 and len(supported[0]) > 1 and supported[0] != "th":
        return False
    has_magnitude = any(unit == "m" or _split_unambiguous_magnitude(unit)[0] > 1 for unit in counts)
    measure_count = sum(
        count
        for unit, count in counts.items()
        if _is_measure(unit) or (has_magnitude and unit in MAGNITUDES)
    )
    return measure_count < MIN_PARSABLE_FRACTION * counts.total()


@lru_cache(maxsize=4096)
def split_magnitude(unit: str) -> tuple[str, str]:
    """Split '万元' or '$m' into magnitude and base unit. The magnitude of 'km' is ''."""
    match, parsed = MAGNITUDE_SUFFIX.fullmatch(unit), parse_unit(unit)
    if not match or (parsed.dimension and parsed.multiplier == 1 and unit not in MAGNITUDES):
        return "", unit
    before, after = match["before"] or "", (match["after"] or "").strip()
    base = (
        normalize_unit(before) + after if after.startswith("/") else normalize_unit(after or before)
    )
    parsed = parse_unit(base)
    return match["magnitude"], parsed.symbol if parsed.dimension == "currency" else base


def _split_unambiguous_magnitude(unit: str) -> tuple[int, str]:
    magnitude, base = split_magnitude(unit)
    if not magnitude or (
        magnitude in AMBIGUOUS_MAGNITUDES and not re.match(CURRENCY_PATTERN, base)
    ):
        return 1, unit
    return MAGNITUDES[magnitude], base


def _is_percent_or_currency(unit: str) -> bool:
    return unit == "%" or is_currency(unit)


def _is_measure(unit: str) -> bool:
    if MEASURE_PATTERN.fullmatch(unit) or _split_unambiguous_magnitude(unit)[0] > 1:
        return True
    return len(unit) > 1 and bool(parse_unit(unit).dimension)
