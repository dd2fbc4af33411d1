"""Parsing of dates and fiscal years to decimal years."""

import calendar
import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysearch.data.names import normalize_text, split_words
from raysearch.data.parsing.cells import match_regex

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: number
    for number, name in enumerate(MONTH_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
YEAR, SHORT_YEAR = r"(?P<year>[12]\d{3})", r"(?P<year>[12]\d{3}|\d\d)"
MONTH, DAY = r"(?P<month>\d\d?)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
MONTH_NAME = r"(?P<name>[a-z]{3,9})\.?"
TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<east>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
DATE_PATTERNS = [
    re.compile(pattern + TIME)
    for pattern in (
        rf"{YEAR}[-/.]{MONTH}[-/.]{DAY}",
        rf"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.]{SHORT_YEAR}",
        rf"{YEAR} ?年 ?{MONTH} ?月(?: ?{DAY} ?日?)?",
        rf"{YEAR}[-/]{MONTH}",
        rf"{YEAR}(?P<month>\d\d)(?P<day>\d\d)t(?P<whole_hour>\d\d)z?",
        rf"{YEAR}-?w(?P<week>\d\d)(?:-?(?P<weekday>[1-7]))?",
        rf"{MONTH}[-/]{YEAR}",
        rf"(?:[a-z]+, )?{DAY}\.?[- /]?{MONTH_NAME},?[- /]?{SHORT_YEAR}",
        rf"(?:[a-z]+, )?{MONTH_NAME} {DAY},? {YEAR}",
        rf"{MONTH_NAME}[- ]{SHORT_YEAR}",
        rf"{YEAR}[- /.]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[- /]?{YEAR}",
        r"q(?P<quarter>[1-4])(?:[- /]| ?')(?P<year>\d\d)",
        rf"(?P<quarter>[1-4])q[- /']?{SHORT_YEAR}",
        rf"{YEAR} ?年?第?(?P<quarter>[1-4])季度",
        rf"{YEAR}[- /]?h(?P<semester>[12])",
        rf"h(?P<semester>[12])[- /]{YEAR}",
    )
]
COMPACT_TIMESTAMP = r"^\s*([12]\d{3})(\d\d)(\d\d)[Tt _-](\d\d):?(\d\d):?(\d\d)?"
DATE_CANDIDATE = r"(?i)\d{4}|\d\D+\d|[a-z]{3}\W*\d\d|[^\x00-\x7f]"
FISCAL_PREFIX = r"(?:[fac]\.?y\.?|fye|(?:fiscal|financial)(?: year)?|财年|财政年度|年度)"
FISCAL_YEAR = re.compile(
    rf"(?:q(?P<quarter>[1-4])[- /]?)?(?P<prefix>{FISCAL_PREFIX})?[- _]?'?{SHORT_YEAR}"
    rf"(?: ?(?P<separator>[-/_]) ?(?P<end>\d{{4}}|\d\d))? ?(?P<suffix>{FISCAL_PREFIX})?"
    r"(?(prefix)[aef]?)"  # actual, estimate or forecast
    r"(?:[- /]?q(?P<last_quarter>[1-4]))?"
)
FISCAL_CANDIDATE = r"(?i)[fac]\.?y|fiscal|financial|年|^\D*\d{2,5}\D{1,3}\d{2,4}(\D{1,2}\d)?\s*$"
DATE_NAME = re.compile(
    r"(?<![a-z])(?:(?:[a-z]*(?<!up)(?<!man)(?<!candi)(?<!li))dates?"
    r"|dated|datetime|timestamp|datum|fecha|deadline|dob|dt)(?![a-z])|日期|时间"
    r"|^(?:(?:project|contract|construction|work|actual|planned|year) )?"
    r"(?:start|end|finish|completion|opening|handover|day|month|period"
    r"|(?:start|end|finish|complet|open|clos|award|sign|creat|updat|issu|approv)ed)"
    r"(?: on| at)?$"
)
VALUE_AT_DATE = re.compile(r"\w (?:at|on|by|per|to) .*date")  # cost at award date
MAX_DATE_LENGTH = 60
LAST_SHORT_YEAR = 68  # as in POSIX: 68 is 2068 and 69 is 1969
MIN_YEAR, MAX_YEAR = 1800, 2200
MIN_SERIAL, MIN_RECENT_SERIAL, MAX_SERIAL = 10_000, 30_000, 60_000
SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")


def to_decimal_years(timestamps: np.ndarray) -> np.ndarray:
    """Convert `timestamps` to decimal years: 2024-07-02 is 2024.5, and NaT is NaN."""
    timestamps = timestamps.astype("datetime64[us]")
    years = timestamps.astype("datetime64[Y]")
    start, end = (
        years.astype(timestamps.dtype),
        (years + np.timedelta64(1, "Y")).astype(timestamps.dtype),
    )
    return 1970 + years.astype(np.int64) + (timestamps - start) / (end - start)


def convert_datetime_column(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return to_decimal_years(pd.to_datetime(distinct, utc=True).tz_localize(None).to_numpy())[codes]


def format_date(year: float) -> str:
    days = round(year % 1 * (365 + calendar.isleap(int(year))), 6)
    return (datetime(int(year), 1, 1) + timedelta(days)).date().isoformat()


def is_year(values: np.ndarray) -> np.ndarray:
    return (values >= MIN_YEAR) & (values <= MAX_YEAR)


def convert_serial_dates(values: np.ndarray) -> np.ndarray:
    """Convert years, spreadsheet serial dates and numbers such as 20200213 to decimal years."""
    years = np.where(is_year(values), values, parse_compact_dates(values))
    serial = (values >= 10_000) & (values <= 80_000)
    elapsed = (values[serial] * 86_400).round().astype("timedelta64[s]")
    years[serial] = to_decimal_years(SPREADSHEET_EPOCH + elapsed)
    return years


def parse_compact_dates(values: np.ndarray) -> np.ndarray:
    """Convert 202002, 20200213 or 20200213093000 to a decimal year, and other values to NaN."""
    years = np.full(len(values), np.nan)
    for digit_count, pattern in ((2, "%Y%m"), (4, "%Y%m%d"), (10, "%Y%m%d%H%M%S")):
        selected = is_year(values / 10**digit_count)
        if selected.any():
            selected[selected] = values[selected] % 1 == 0
            texts = values[selected].astype(np.int64).astype(str)
            parsed = pd.to_datetime(texts, format=pattern, errors="coerce")
            years[selected] = to_decimal_years(parsed.to_numpy())
    return years


def is_serial_date_column(name: str, values: np.ndarray) -> bool:
    """Return whether `values` are dates: 20220629, or 44741 or 202206 if `name` denotes a date."""
    if not np.fmax.reduce(values, initial=0) >= MIN_SERIAL:
        return False
    words = split_words(name)
    has_date_name = DATE_NAME.search(words) and not VALUE_AT_DATE.search(words)
    if not has_date_name and not is_year(values[:20, None] / [10**4, 10**10]).any():
        return False
    sample = values[~np.isnan(values)]
    sample = sample[:: max(len(sample) // 500, 1)]
    valid = ~np.isnan(parse_compact_dates(sample))
    if has_date_name:
        # A name such as 'start' may also be a chainage, so it needs dates from 1982 on.
        minimum = MIN_SERIAL if re.search("dat|日期", words) else MIN_RECENT_SERIAL
        valid |= (sample >= minimum) & (sample <= MAX_SERIAL)
    return bool(valid.sum() > 0.85 * len(sample))


def parse_fiscal_years(texts: pa.Array) -> np.ndarray:
    """Parse 'FY2012' and '2012/13' as 2012, 'FY12 Q3' as 2012.5, and other texts as NaN."""
    years = np.full(len(texts), np.nan)
    indices = np.flatnonzero(match_regex(texts, FISCAL_CANDIDATE))
    for index, text in zip(indices, texts.take(indices).to_pylist(), strict=True):
        if not (match := FISCAL_YEAR.fullmatch(normalize_text(text))):
            continue
        year, end = _expand_year(int(match["year"])), match["end"]
        is_span = end and (len(match["year"]) == 4 or match["separator"] == "/")
        is_consecutive = not end or int(end) == (year + 1) % 10 ** len(end)
        if is_consecutive and (is_span or match["prefix"] or match["suffix"]):
            years[index] = year + (int(match["quarter"] or match["last_quarter"] or 1) - 1) / 4
    return years


def _expand_year(year: int) -> int:
    return year if year >= 100 else year + (2000 if year <= LAST_SHORT_YEAR else 1900)


def read_dates(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the decimal years of `texts` read day first and month first; NaN if not a date."""
    if match_regex(texts, COMPACT_TIMESTAMP).any():
        texts = pc.replace_substring_regex(texts, COMPACT_TIMESTAMP, r"\1-\2-\3T\4:\5:\6")
        texts = pc.replace_substring_regex(texts, r"(T\d\d:\d\d):($|\D)", r"\1\2")
    try:
        iso = pc.cast(pc.if_else(pc.equal(texts, ""), None, texts), pa.timestamp("us"))
    except pa.ArrowInvalid:
        timestamps = np.full((len(texts), 2), "NaT", dtype="datetime64[us]")
        if len(indices := np.flatnonzero(match_regex(texts, DATE_CANDIDATE))):
            timestamps[indices] = [
                _parse_date_text(text) for text in texts.take(indices).to_pylist()
            ]
        return to_decimal_years(timestamps[:, 0]), to_decimal_years(timestamps[:, 1])
    years = to_decimal_years(np.asarray(iso))
    return years, years


def _parse_date_text(text: str) -> tuple[datetime | None, datetime | None]:
    """Parse `text` day first and month first. An invalid date is None."""
    text = normalize_text(text) if len(text) <= MAX_DATE_LENGTH else ""
    for pattern in DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            parts = {name: part for name, part in match.groupdict().items() if part}
            if "first" not in parts:
                return (timestamp := _build_datetime(parts)), timestamp
            return (
                _build_datetime(parts | {"day": parts["first"], "month": parts["next"]}),
                _build_datetime(parts | {"day": parts["next"], "month": parts["first"]}),
            )
    return None, None


def _build_datetime(parts: dict[str, str]) -> datetime | None:
    year, hour = (
        _expand_year(int(parts["year"])),
        int(parts.get("hour", parts.get("whole_hour", 0))),
    )
    if "week" in parts:
        try:
            return datetime.fromisocalendar(year, int(parts["week"]), int(parts.get("weekday", 1)))
        except ValueError:
            return None
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    if "quarter" in parts:
        month = 3 * int(parts["quarter"]) - 2
    elif "semester" in parts:
        month = 6 * int(parts["semester"]) - 5
    else:
        month = MONTHS.get(parts["name"], 0) if "name" in parts else int(parts["month"])
    try:
        local = datetime(year, month, int(parts.get("day", 1)), hour, int(parts.get("minute", 0)))
    except ValueError:
        return None
    offset = timedelta(hours=int(parts.get("hours", 0)), minutes=int(parts.get("minutes", 0)))
    local += timedelta(seconds=float(parts.get("second", 0)))
    return local + offset if parts.get("east") == "-" else local - offset
