"""Render a result table as CSV, Markdown or LaTeX, escaping formulas and markup."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from raysearch.data.writers import format_csv
from raysearch.evaluation.formatting import format_number

SIGNIFICANT_DIGITS, MAX_DECIMALS, MAX_ALIGNED_RATIO = 4, 5, 100
LATEX_LINE_LENGTH, MIN_HEADER_LENGTH = 80, 9  # characters
LATEX_CHARACTER_WIDTH = 0.52  # em
# Includes the sequences that renderers autolink: @, :// and www.
MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        character: f"{{{character}}}" for character in "[]*"
    }  # else parsed as options of a row's end
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def render_csv(table: pd.DataFrame, note: str | None) -> bytes:
    """Render numbers at full precision."""
    annotated = table.assign(note=note) if note else table
    return format_csv(annotated).encode("utf-8-sig")  # Excel detects UTF-8 by the BOM


def render_markdown(table: pd.DataFrame, note: str | None) -> bytes:
    header, *rows = _format_cells(
        table, lambda text: MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\g<0>", text)
    )
    alignments = ["--:" if is_numeric else ":--" for is_numeric in _get_numeric_flags(table)]
    lines = [f"| {' | '.join(row)} |" for row in [header, alignments, *rows]]
    return "\n".join([*lines, *(["", note] if note else []), ""]).encode()


def render_latex(table: pd.DataFrame, note: str | None) -> bytes:
    """Render a plain `tabular`, which needs no LaTeX package."""
    cells = _format_cells(table, lambda text: text.translate(LATEX_ESCAPES))
    columns = "".join("r" if is_numeric else "l" for is_numeric in _get_numeric_flags(table))
    cells_by_column = list(zip(*cells, strict=True))
    if sum(max(map(len, column)) + 2 for column in cells_by_column) > LATEX_LINE_LENGTH:
        cells[0] = list(map(_wrap_latex_header, cells_by_column, columns))
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    if note:
        lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{{note}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""]).encode()


def _wrap_latex_header(column: Sequence[str], alignment: str) -> str:
    """Return the header `column[0]` in a box of up to about three lines, if that is narrower."""
    header, *cells = column
    length = max(len(header) // 3, MIN_HEADER_LENGTH, *map(len, [*header.split(), *cells]))
    if len(header) <= length + 2:
        return header
    ragged = r"\raggedleft" if alignment == "r" else r"\raggedright"
    return rf"\parbox[b]{{{LATEX_CHARACTER_WIDTH * (length + 1):.1f}em}}{{{ragged}\strut {header}}}"


def _select_decimals(column: pd.Series) -> int | None:
    """Return the decimals that align a float column, or None if it needs them cell by cell."""
    values = (
        np.abs(column.to_numpy(float, na_value=np.nan)) if column.dtype.kind == "f" else np.empty(0)
    )
    values = values[np.isfinite(values) & (values > 0)]
    if not len(values) or values.max() > min(MAX_ALIGNED_RATIO * values.min(), 1e15):
        return None
    needed = max(SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(values.min())), 0)
    candidates = range(min(needed, MAX_DECIMALS + 1))
    decimals = next((n for n in candidates if (values.round(n) == values).all()), needed)
    return decimals if decimals <= MAX_DECIMALS else None


def _get_numeric_flags(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _format_cells(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    def format_cell(cell: object, decimals: int | None) -> str:
        if pd.isna(cell):
            return ""
        if isinstance(cell, float):
            return format_number(cell) if decimals is None else f"{cell:,.{decimals}f}"
        return escape(" ".join(re.sub(r"[\x00-\x1f\x7f]", " ", str(cell)).split()))

    decimals = [_select_decimals(column) for _, column in table.items()]
    rows = [list(map(format_cell, row, decimals)) for row in table.itertuples(index=False)]
    return [[format_cell(name, None) for name in table.columns], *rows]


FORMATS = {"csv": render_csv, "md": render_markdown, "tex": render_latex}
