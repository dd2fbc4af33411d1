"""Reader for the number formats, hidden rows and formulas of an xlsx sheet.

python-calamine exposes none of these. Regular expressions match only the relevant elements, since
building an object for every cell would take several times as long as reading the values.
"""

import io
import posixpath
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from raysearch.data.parsing.unit_names import FRACTION, parse_unit

BLOCK_BYTES = 1 << 22
BUILTIN_FORMATS = dict.fromkeys(["5", "6", "7", "8", "42", "44"], "$0") | {"9": "0%", "10": "0%"}
UNIT_CATEGORIES = ("Lu", "Ll", "Lo", "Sc")  # letters and currency signs
FORMAT_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(General|.)')
CELL = rb"""<(?:\w+:)?c\s(?=[^<>]*?\br=["']([A-Za-z]+)(\d+))"""
FORMULA_CELL = re.compile(
    CELL + rb"([^<>]*)(?<!/)>\s*<(?:\w+:)?f\b([^<>]*)(?:/>|(?<!/)>([^<]*)</[^<>]*>)\s*"
    rb"(<(?:\w+:)?(?:v|is)\b[^<>]*>([^<]*))?"
)
HIDDEN_ELEMENT = re.compile(rb"""<(?:\w+:)?(row|col)\s([^<>]*\bhidden=["'](?:1|true)[^<>]*)>""")
ATTRIBUTE = re.compile(rb"""(\w+)=["']([^"']*)""")


@dataclass
class SheetMarkup:
    """The markup of one sheet. Row and column indices are 0-based."""

    # The row indices of the cells whose format shows a unit, by column index and unit.
    unit_rows: dict[tuple[int, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    hidden_rows: list[int] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)  # (row, column)
    uncalculated_totals: list[tuple[int, int]] = field(default_factory=list)


def read_markup(data: bytes, sheet_name: str) -> SheetMarkup:
    """Read the markup of sheet `sheet_name` from the xlsx file `data`."""
    markup = SheetMarkup()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        workbook, sheet_path, styles_path = _find_parts(archive, sheet_name)
        units = _read_style_units(archive, styles_path)
        styled_cell = re.compile(CELL + rb"""[^<>]*?\bs=["'](%b)["']""" % b"|".join(units))
        formulas = []
        for block in _iter_row_blocks(archive, sheet_path):
            rows_by_style = defaultdict(list)
            for letters, row, style in styled_cell.findall(block) if units else ():
                rows_by_style[letters, style].append(int(row) - 1)
            for (letters, style), rows in rows_by_style.items():
                markup.unit_rows[parse_column_number(letters) - 1, units[style]] += rows
            if b"hidden=" in block:
                _add_hidden_elements(markup, block)
            if b"<f" in block or b":f" in block:
                formulas += FORMULA_CELL.findall(block)
    settings = workbook.find("{*}calcPr")
    is_stale = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    _add_uncalculated_formulas(markup, formulas, is_stale)
    return markup


def parse_column_number(letters: bytes) -> int:
    """Convert column `letters` to a 1-based number: A is 1 and AA is 27."""
    return sum((letter - 64) * 26**index for index, letter in enumerate(letters.upper()[::-1]))


def parse_format_unit(code: str) -> str:
    """Return the unit that number format `code` displays, or ''."""
    literal, placeholders = "", ""
    for quoted, escaped, currency, plain in FORMAT_TOKEN.findall(code):
        if plain == ";":
            break
        if plain == "General" or (plain and plain in "0#?.,%/Ee"):
            placeholders += plain
        else:
            literal += quoted + escaped + currency + plain
    if "%" in placeholders:
        return FRACTION
    literal = literal.strip(" ()+-\xa0")
    unit = parse_unit(literal)
    has_unit = unit.dimension or any(
        unicodedata.category(character) in UNIT_CATEGORIES for character in literal
    )
    if not has_unit or not re.search("[0#?]|General", placeholders):
        return ""
    if re.search(r"[0#?],+(?![0#?,])", placeholders):  # scales the display, not the stored value
        return unit.symbol if unit.dimension == "currency" else ""
    return literal


def _find_parts(archive: zipfile.ZipFile, sheet_name: str) -> tuple[ElementTree.Element, str, str]:
    """Return the workbook element, the sheet's path and the stylesheet's path in `archive`."""
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    workbook_path = next(path for path in members if path.endswith("workbook.xml"))
    directory, file_name = posixpath.split(workbook_path)
    workbook = ElementTree.fromstring(archive.read(members[workbook_path]))
    relations_path = members[posixpath.join(directory, "_rels", f"{file_name}.rels")]
    paths = {}
    for relation in ElementTree.fromstring(archive.read(relations_path)):
        target = posixpath.join(directory, relation.get("Target", "").lower())
        path = members.get(posixpath.normpath(target).lstrip("/"), "")
        paths[relation.get("Id", "")] = paths[posixpath.basename(relation.get("Type", ""))] = path
    sheets = {sheet.get("name"): sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet")}
    identifier = next(value for key, value in sheets[sheet_name].items() if key.endswith("}id"))
    return workbook, paths[identifier], paths.get("styles", "")


def _read_style_units(archive: zipfile.ZipFile, path: str) -> dict[bytes, str]:
    """Return the unit of each cell style that displays one, by style index."""
    if not path:
        return {}
    styles = ElementTree.fromstring(archive.read(path))
    codes = BUILTIN_FORMATS | {
        element.get("numFmtId", ""): element.get("formatCode", "")
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    units = {identifier: parse_format_unit(code) for identifier, code in codes.items()}
    return {
        b"%d" % index: unit
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (unit := units.get(style.get("numFmtId", "")))
    }


def _iter_row_blocks(archive: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    """Yield a sheet's XML in blocks that end at a row boundary."""
    with archive.open(path) as stream:
        pending = b""
        while chunk := stream.read(BLOCK_BYTES):
            block, _, pending = (pending + chunk).rpartition(b"row>")
            if len(pending) > BLOCK_BYTES:  # padding, which must not accumulate
                block, pending = block + pending, b""
            yield block
        yield pending


def _add_hidden_elements(markup: SheetMarkup, block: bytes) -> None:
    for tag, text in HIDDEN_ELEMENT.findall(block):
        attributes = dict(ATTRIBUTE.findall(text))
        if tag == b"col":
            markup.hidden_columns.append(
                range(int(attributes[b"min"]) - 1, int(attributes[b"max"]))
            )
        elif b"r" in attributes:
            markup.hidden_rows.append(int(attributes[b"r"]) - 1)


def _add_uncalculated_formulas(
    markup: SheetMarkup, formulas: list[tuple[bytes, ...]], is_stale: bool
) -> None:
    """Record the formulas that have no cached value."""
    # Some writers cache 0 for every formula, and request a calculation on load.
    placeholders = is_stale and all(formula[-1] in (b"", b"0") for formula in formulas)
    for letters, row, attributes, _, expression, value_element, value in formulas:
        empty_text = value_element and re.search(rb"""\bt=["'](str|inlineStr)""", attributes)
        if (placeholders and value) or not (value.strip() or empty_text):
            columns = re.findall(rb"\b([A-Z]+)\$?\d+\b", expression.upper())
            # A formula over several cells of its own column summarizes them.
            is_total = len(columns) > 1 and set(columns) == {letters} and b"!" not in expression
            cells = markup.uncalculated_totals if is_total else markup.uncalculated
            cells.append((int(row) - 1, parse_column_number(letters) - 1))
