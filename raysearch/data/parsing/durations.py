"""Parsing of durations such as '1:30:00', '18 months', '2y 3m' and 'P3D'."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from raysearch.data.names import normalize_text
from raysearch.data.parsing.cells import match_regex
from raysearch.data.parsing.unit_names import parse_unit
from raysearch.data.parsing.units import Quantities
from raysearch.data.parsing.votes import SMALL_COLUMN_VOTE_FRACTION

SECONDS_PER_UNIT = {
    "s": 1,
    "min": 60,
    "h": 3600,
    "day": 86_400,
    "week": 604_800,
    "month": 2_629_800,
    "year": 31_557_600,
}
TIME_UNIT_ALIASES = {
    "y": "year",
    "w": "week",
    "mth": "month",
    "mon": "month",
    "分": "min",
    "秒": "s",
}
TIME_UNIT_ALIASES |= {"mths": "month", "分钟": "min"}
DURATION_CANDIDATE = r"(?i)^\s*(?:-?\d[\d.,]*\s*(?:[:ydwhms]|[^\x00-\x7f])|pt?\d)"
AMOUNT = r"\d+(?:\.\d+)?"
TERM = re.compile(rf"(-?{AMOUNT}) ?([^\W\d]+)\.?,? ?(?:and |\+)?")
CLOCK = (
    r"(?P<sign>-)?(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>\.\d+)?"
)
DURATION = re.compile(rf"(?P<terms>(?:{TERM.pattern})*)(?:{CLOCK})?")
ISO_DURATION = re.compile(rf"p((?:{AMOUNT}[ymwd])*)(?:t((?:{AMOUNT}[hms])+))?")
SHORT_CLOCK = "clock"  # 1:30, read as hh:mm unless `_is_minute_clock`
MAX_DURATION_LENGTH = 60


def get_time_unit(unit: str) -> str:
    """Return the key of SECONDS_PER_UNIT that `unit` denotes, or ''."""
    parsed = parse_unit(unit)
    is_time = parsed.dimension == "time" and parsed.multiplier == 1
    return TIME_UNIT_ALIASES.get(unit) or (
        parsed.symbol if is_time and parsed.symbol in SECONDS_PER_UNIT else ""
    )


def parse_durations(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's length in seconds (NaN if not a duration) and its smallest unit."""
    seconds, units = np.full(len(texts), np.nan), np.full(len(texts), "", dtype=object)
    indices = np.flatnonzero(match_regex(texts, DURATION_CANDIDATE))
    for index, text in zip(indices, texts.take(indices).to_pylist(), strict=True):
        if len(text) <= MAX_DURATION_LENGTH and (duration := _parse_duration(normalize_text(text))):
            seconds[index], units[index] = duration
    if not (is_short_clock := units == SHORT_CLOCK).any():
        return seconds, units
    # 1:20, 1:50 and 1:100 are gradients or scales.
    is_ratio = match_regex(texts, r"^\s*\d+:(\d|\d{3,}|[6-9]\d)\s*$").sum() > max(
        is_short_clock.sum() / 10, 1
    )
    if is_ratio:
        seconds[is_short_clock], units[is_short_clock] = np.nan, ""
    return seconds, units


def _parse_duration(text: str) -> tuple[float, str] | None:
    if iso := ISO_DURATION.fullmatch(text):
        text = iso[1].replace("m", "mo") + (iso[2] or "").replace("m", "min")
    if not text or not (match := DURATION.fullmatch(text)):
        return None
    terms = TERM.findall(match["terms"])
    units = [get_time_unit(word) or word for _, word in terms]
    if "m" in units and len(units) > 1:
        is_minutes = {"h", "s"} & set(units) or units[0] == "day"
        units = [("min" if is_minutes else "month") if unit == "m" else unit for unit in units]
    if not set(units) <= SECONDS_PER_UNIT.keys():
        return None
    total = sum(
        float(term[0]) * SECONDS_PER_UNIT[unit] for term, unit in zip(terms, units, strict=True)
    )
    if not match["first"]:
        return total, min(units, key=SECONDS_PER_UNIT.__getitem__)
    clock = 3600 * int(match["first"]) + 60 * int(match["second"]) + int(match["third"] or 0)
    fraction = float(match["fraction"] or 0) * (1 if match["third"] else 60)
    total += (clock + fraction) * (-1 if match["sign"] else 1)
    return total, "h" if match["third"] or terms else SHORT_CLOCK


def convert_durations(column: Quantities) -> None:
    """Convert durations in place to the training unit, header unit or most frequent unit."""
    trained = column.trained
    target_unit = get_time_unit(trained.unit) or get_time_unit(column.header_unit)
    if trained.unit and not get_time_unit(trained.unit):
        return
    seconds, units = np.full(len(column.values), np.nan), np.full(len(column.values), "", object)
    unparsed = np.flatnonzero(np.isnan(column.values))
    seconds[unparsed], units[unparsed] = parse_durations(column.cells.texts.take(unparsed))
    is_compound = bool((units != "").any())
    time_units = {unit: key for unit in column.count_units() if (key := get_time_unit(unit))}
    if not is_compound and not time_units and not (target_unit and trained.unit):
        return
    if "m" in column.units:
        is_minutes = {"h", "s", "min", SHORT_CLOCK} & {target_unit, *units, *time_units.values()}
        time_units["m"] = "min" if is_minutes else "month"
    for unit, key in time_units.items():
        selected = column.units == unit
        seconds[selected], units[selected] = column.values[selected] * SECONDS_PER_UNIT[key], key
    is_duration, is_short_clock = units != "", units == SHORT_CLOCK
    counts = Counter[str]()
    for unit in set(units[is_duration]):
        counts["h" if unit == SHORT_CLOCK else unit] += int(column.counts[units == unit].sum())
    plain_count = column.counts[~is_duration & ~np.isnan(column.values)].sum()
    if not target_unit:
        is_rare = counts.total() < SMALL_COLUMN_VOTE_FRACTION * (counts.total() + plain_count)
        if is_rare or (not is_compound and len(counts) == 1):
            return
    if is_short_clock.any() and _is_minute_clock(
        seconds[is_short_clock], seconds[is_duration & ~is_short_clock], column, target_unit
    ):
        seconds[is_short_clock] /= 60
        target_unit = target_unit or "min"
    target_unit = target_unit or max(
        counts, key=lambda unit: (counts[unit], -SECONDS_PER_UNIT[unit])
    )
    column.values[is_duration] = (seconds[is_duration] / SECONDS_PER_UNIT[target_unit]).round(12)
    column.units[is_duration] = trained.unit or target_unit


def _is_minute_clock(
    clock_seconds: np.ndarray, other_seconds: np.ndarray, column: Quantities, unit: str
) -> bool:
    """Return whether `clock_seconds` fit `other_seconds` better as mm:ss than as hh:mm."""
    if column.trained.bounds and unit:
        if SECONDS_PER_UNIT[unit] > SECONDS_PER_UNIT["min"]:
            return False
        other_seconds = np.multiply(column.trained.bounds, SECONDS_PER_UNIT[unit])
    elif len(other_seconds) < 2:
        return False
    return bool(np.median(clock_seconds) > np.sqrt(60) * np.median(other_seconds))
