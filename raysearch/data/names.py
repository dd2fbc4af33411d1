"""Normalization and lookup of column names and category labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from raysearch.errors import InputError, format_names, make_unknown_name_error

INVISIBLE_CHARACTERS = dict.fromkeys([0, 0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
INTEGER_PATTERN = re.compile(r"0*(\d+?)(?:\.0+)?")
NA_STRINGS = frozenset(
    {"", "na", "n/a", "n.a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "?", ".", "/", "-"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
RULE_CHARACTERS = " -=_`\u2013\u2014\uff0d"  # placeholder dashes and horizontal rules
MAX_QUOTED_LENGTH = 60


def normalize_whitespace(text: str) -> str:
    """Collapse whitespace in `text` and remove zero-width characters."""
    return " ".join(text.translate(INVISIBLE_CHARACTERS).split())


def normalize_text(text: str) -> str:
    """Normalize the case, Unicode form (NFKC), punctuation and whitespace of `text`."""
    return normalize_whitespace(
        unicodedata.normalize("NFKC", text).casefold().translate(ASCII_PUNCTUATION)
    )


def split_words(name: str) -> str:
    """Convert `name` to lowercase words: 'StartDate' and 'start_date' become 'start date'."""
    return normalize_text(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", name))


def normalize_label(text: str) -> str | None:
    """Return the category label of `text`, or None if missing. '007' and '7.0' become '7'."""
    text = normalize_text(text).rstrip(". 。")
    if text.strip(RULE_CHARACTERS) in NA_STRINGS:
        return None
    return match[1] if (match := INTEGER_PATTERN.fullmatch(text)) else text


def make_name_key(name: str) -> str:
    """Return a lookup key for `name` that ignores case, spaces and underscores."""
    return re.sub(r"[ _]", "", normalize_text(name))


def quote_value(value: object) -> str:
    """Quote `value` for a message, truncated to MAX_QUOTED_LENGTH characters."""
    text = str(value)
    return repr(text[:MAX_QUOTED_LENGTH] + "..." * (len(text) > MAX_QUOTED_LENGTH))


def deduplicate_names(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return unique names and the duplicated ones, which get pandas-style suffixes ('.1')."""
    normalized = [
        normalize_whitespace(name) or f"column {number}"
        for number, name in enumerate(names, start=1)
    ]
    reserved, counts, unique = set(normalized), Counter[str](), []
    for name in normalized:
        renamed = name
        while counts[name] and renamed in reserved:
            renamed = f"{name}.{counts[name]}"
            counts[name] += renamed in reserved
        counts[name] += 1
        reserved.add(renamed)
        unique.append(renamed)
    return unique, [name for name, count in counts.items() if count > 1]


class ColumnResolver:
    """Looks up columns by name, ignoring case, spaces and underscores."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._names_by_key: dict[str, list[str]] = {}
        for name in names:
            self._names_by_key.setdefault(make_name_key(name), []).append(name)

    def get_name(self, requested: str) -> str | None:
        """Return the column that matches `requested`, or None. Raise InputError if ambiguous."""
        requested = normalize_whitespace(str(requested))
        matches = self._names_by_key.get(make_name_key(requested), [])
        if requested in matches:
            return requested
        if len(matches) > 1:
            raise InputError(
                f"{requested!r} could mean any of the columns {format_names(matches)}."
            )
        return matches[0] if matches else None

    def resolve_name(self, requested: str) -> str:
        """Return the column that matches `requested`. Raise InputError if there is none."""
        if (name := self.get_name(requested)) is None:
            raise make_unknown_name_error("column", requested, self.names)
        return name
