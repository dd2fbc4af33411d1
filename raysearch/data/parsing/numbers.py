"""Parsing of formatted numbers such as '1,234.50', '1.234,50 EUR', '(300)', '12%' and '5 km'."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysearch.data.parsing.cells import NA_VALUES, FactorizedColumn, match_regex
from raysearch.data.parsing.unit_names import MULTIPLIERS

CURRENCY_SIGNS = "$€£¥₹₩₽₺₫₦₪฿"
CURRENCY_PATTERN = (
    rf"(?:us|[acr]|au|ca|hk|nz)?[{CURRENCY_SIGNS}]"
    "|usd|eur|gbp|cny|rmb|jpy|inr|chf|cad|aud|sek|nok|dkk|pln|rs|元"
)
CURRENCY_ALIASES = {
    "usd": "$",
    "us$": "$",
    "eur": "€",
    "gbp": "£",
    "inr": "₹",
    "rs": "₹",
} | dict.fromkeys(["cny", "rmb", "jpy", "元"], "¥")
MAGNITUDES = {word: value for word, value in MULTIPLIERS.items() if word.isalpha()} | {
    word: 10**exponent
    for exponent, words in {
        4: "萬",
        5: "l lac lacs",
        6: "mil mln",
        7: "千万",
        8: "億",
        9: "bln mrd",
        12: "t tn trillion 万亿",
    }.items()
    for word in words.split()
}
UNIT_PREFIXES = {*MAGNITUDES, "sq", "square", "cu", "cubic"}
MAGNITUDE = re.compile(
    rf"(?:{CURRENCY_PATTERN})?(?:k|mn|mio|bn|thousand|million|billion|lakh|crore|[千万亿]元?)|(?:{CURRENCY_PATTERN})m"
)
MEASURE_PATTERN = re.compile(
    r"(?:[kcm]?m[23]?|k?g|t|[km]?wh?|[km]?pa|ha|ft[23]?|sq ?ft|(?:unit|day|week|month|year|mile)s?"
    rf"|平方米|立方米|公里|米|吨|个|座|层|天|年|%|{CURRENCY_PATTERN}|{MAGNITUDE.pattern})(?:/.{{1,6}})?"
)
# A superset of letters, narrowed by `_is_unit`: \pL takes 16 ms to compile for every column.
LETTER = r"a-z$\x{80}-\x{10ffff}"
NUMBER = (
    rf"^'?(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{CURRENCY_PATTERN}|rs\.)? ?(?P<inner>[-(])? ?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>e[-+]?\d+)?(?P<closed>\))? ?"
    r"(?P<after>%|(?:[a-z]+\.? )?"
    rf"[{LETTER}][{LETTER}/.]{{0,11}}[23]?)?"
    r"(?P<last>[-)])?$"
)
DECIMAL_POINT_PATTERN = r"^(\d*|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|0+,000)(\.\d*)?$"
DECIMAL_COMMA_PATTERN = r"^(\d*|[1-9]\d{0,2}([. ']\d{3})+|0+\.000)(,\d+)?$"
AMBIGUOUS_SEPARATOR_PATTERN = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
UNFORMATTED_PATTERN = r"^(-?\d+(\.\d+)?)?$"
# A failed cast of at most this many texts costs less than replacing their missing-value markers.
MAX_SPECULATIVE_ROWS = 1000
INFINITY = r"^[-+]?(inf|infinity|∞)$"
PLAIN_NA_VALUES = pa.concat_arrays([NA_VALUES, pc.ascii_upper(NA_VALUES)])


@dataclass(frozen=True)
class ParsedNumbers:
    """Each text's value under both decimal marks (NaN if invalid), and its unit."""

    point: np.ndarray
    comma: np.ndarray
    units: np.ndarray

    @property
    def values(self) -> np.ndarray:
        """The value under a decimal point where that is valid, else under a decimal comma."""
        return np.where(np.isnan(self.point), self.comma, self.point)

    @property
    def ambiguous(self) -> np.ndarray:
        return (self.point < self.comma) | (self.point > self.comma)

    def detect_separators(self) -> dict[str, np.ndarray]:
        """Return, by decimal mark, the non-empty mask of the texts valid only under that mark."""
        point, comma = ~np.isnan(self.point), ~np.isnan(self.comma)
        evidence = {".": point & ~comma, ",": comma & ~point}
        return {mark: mask for mark, mask in evidence.items() if mask.any()}


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY_PATTERN, unit) is not None


def parse_plain_numbers(texts: pa.Array) -> np.ndarray | None:
    """Return the values if every text is a float literal or missing, else None."""
    if len(texts) <= MAX_SPECULATIVE_ROWS:
        with suppress(pa.ArrowInvalid):
            return np.asarray(texts.cast(pa.float64()))
    try:
        pc.cast(
            _replace_with_null(texts.slice(0, 20), PLAIN_NA_VALUES), pa.float64()
        )  # most text fails here
        return np.asarray(pc.cast(_replace_with_null(texts, PLAIN_NA_VALUES), pa.float64()))
    except pa.ArrowInvalid:
        return None


def read_numbers(texts: pa.Array) -> ParsedNumbers:
    """Parse `texts` under both decimal marks."""
    if all(match_regex(part, UNFORMATTED_PATTERN).all() for part in (texts[:20], texts)):
        return _read_unformatted_numbers(texts)
    texts = pc.replace_substring_regex(texts, r"\d[²³¹⁰-⁹]", "?")  # or 10² would become 102
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKC"))
    for pattern, replacement in (
        ("[\u200b\u200e\u200f\ufeff]", ""),
        ("[\u2212\u2013]", "-"),
        ("\u2019", "'"),
        (r"\s+", " "),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    texts = pc.utf8_trim_whitespace(texts)
    matches = pc.extract_regex(texts, NUMBER)
    suffixes = pc.unique(pc.struct_field(matches, "after")).drop_null().to_pylist()
    if invalid_units := [suffix for suffix in suffixes if not _is_unit(suffix)]:
        is_invalid = pc.is_in(pc.struct_field(matches, "after"), pa.array(invalid_units))
        matches = pc.if_else(is_invalid, None, matches)
    groups = {
        group.name: pc.fill_null(pc.struct_field(matches, group.name), "") for group in matches.type
    }
    sign_marks = _concatenate_texts(
        *(groups[name] for name in ("open", "sign", "inner", "closed", "last"))
    )
    sign = np.select(
        [match_regex(sign_marks, r"^\+?$"), match_regex(sign_marks, r"^(-|\(\))$")],
        [1.0, -1.0],
        np.nan,
    )
    sign[np.asarray(matches.is_null())] = np.nan

    def parse_digits(pattern: str, separators: str) -> np.ndarray:
        digits = pc.replace_substring_regex(groups["digits"], separators, "")
        digits = _concatenate_texts(pc.replace_substring(digits, ",", "."), groups["power"])
        valid = match_regex(groups["digits"], pattern) & ~np.isnan(sign)
        values = np.asarray(pc.cast(pc.if_else(valid, digits, None), pa.float64())) * sign
        return np.where(match_regex(texts, INFINITY), np.inf, values)

    prefix = pc.utf8_rtrim(groups["before"], ".")
    encoded_units = pc.dictionary_encode(_concatenate_texts(prefix, groups["after"]))
    units = [normalize_unit(unit) for unit in encoded_units.dictionary.to_pylist()]
    return ParsedNumbers(
        parse_digits(DECIMAL_POINT_PATTERN, "[, ']"),
        parse_digits(DECIMAL_COMMA_PATTERN, "[. ']"),
        np.array(units, dtype=object)[np.asarray(encoded_units.indices)],
    )


def _read_unformatted_numbers(texts: pa.Array) -> ParsedNumbers:
    """`read_numbers` for texts that match UNFORMATTED_PATTERN, without its many regexes."""
    is_present = np.asarray(pc.binary_length(texts)) > 0
    is_grouped = is_present & match_regex(pc.utf8_ltrim(texts, "-"), DECIMAL_COMMA_PATTERN)
    point = pc.if_else(is_present, texts, None)
    comma = pc.if_else(is_grouped, pc.replace_substring(texts, ".", ""), None)
    return ParsedNumbers(
        np.asarray(point.cast(pa.float64())),
        np.asarray(comma.cast(pa.float64())),
        np.full(len(texts), "", object),
    )


def parse_cells(cells: FactorizedColumn) -> ParsedNumbers:
    """Parse each distinct cell. A native number has the same value under both marks."""
    parsed, is_native = read_numbers(cells.texts), ~np.isnan(cells.native_values)
    return ParsedNumbers(
        np.where(is_native, cells.native_values, parsed.point),
        np.where(is_native, cells.native_values, parsed.comma),
        parsed.units,
    )


def _is_unit(suffix: str) -> bool:
    signs = f"°{CURRENCY_SIGNS}"
    if " " in suffix and suffix.split()[0].rstrip(".") not in UNIT_PREFIXES:
        return False
    return suffix == "‰" or all(
        character.isascii() or character.isalpha() or character in signs for character in suffix
    )


def normalize_unit(unit: str) -> str:
    unit = unit.removesuffix(".")
    return CURRENCY_ALIASES.get(unit, unit.removesuffix("s") if len(unit) > 3 else unit)


def _concatenate_texts(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar("", parts[0].type))


def _replace_with_null(texts: pa.Array, markers: pa.Array) -> pa.Array:
    """Replace the `texts` that are in `markers` with null."""
    is_marker = pc.is_in(texts, markers)
    return pc.if_else(is_marker, None, texts) if pc.any(is_marker).as_py() else texts
