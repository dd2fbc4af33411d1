"""The elements of a page. Every string is escaped on rendering, except `Figure.svg`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from raysearch.evaluation.formatting import format_number

MAX_ROWS, MAX_COLUMNS, MAX_CELL_LENGTH = 100, 14, 400

Item = TypeVar("Item")


class Figure(NamedTuple):
    name: str  # the stem of the SVG file
    title: str
    svg: str
    caption: str = ""
    size: Literal["small", "half", "wide"] = "half"


class FormattedNumber(str):
    """A preformatted number, which is aligned as a numeric cell."""


class Cell(NamedTuple):
    text: str
    is_number: bool


@dataclass
class Table:
    """A table, truncated to `MAX_ROWS` and `MAX_COLUMNS` to bound the page size."""

    title: str
    records: Sequence[Mapping[str, Any]]
    caption: str = ""
    collapsed: bool = False

    @property
    def headers(self) -> list[Cell]:
        names = list(self.records[0])[:MAX_COLUMNS]
        columns = zip(*self.rows, strict=True)
        numeric = [any(cell.is_number for cell in column) for column in columns]
        return [Cell(str(name), flag) for name, flag in zip(names, numeric, strict=True)]

    @property
    def rows(self) -> list[list[Cell]]:
        records = self.records[:MAX_ROWS]
        return [
            [_format_cell(value) for value in [*record.values()][:MAX_COLUMNS]]
            for record in records
        ]

    @property
    def truncation_note(self) -> str:
        row_count, column_count = len(self.records), len(self.records[0])
        limits = [f"{MAX_ROWS} of {row_count:,} rows"] * (row_count > MAX_ROWS)
        limits += [f"{MAX_COLUMNS} of {column_count:,} columns"] * (column_count > MAX_COLUMNS)
        return f"The first {' and '.join(limits)} are shown." if limits else ""


@dataclass
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    bullets: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    commands: dict[str, str] = field(default_factory=dict)
    is_subsection: bool = False  # of the preceding section


class KeyFigure(NamedTuple):
    name: str
    value: str
    detail: str
    is_poor: bool = False


@dataclass
class ReportSummary:
    headline: str
    sentences: list[str]
    key_figures: list[KeyFigure] = field(default_factory=list)
    class_fractions: dict[str, float] = field(default_factory=dict)


def truncate_text(text: object, max_length: int) -> str:
    full_text = str(text)
    return full_text if len(full_text) <= max_length else full_text[: max_length - 1] + "…"


def sample_evenly(items: Sequence[Item], max_count: int) -> list[Item]:
    """Return at most `max_count` evenly spaced items, the first and the last among them."""
    indices = np.linspace(0, len(items) - 1, min(len(items), max_count)).round()
    return [items[int(index)] for index in indices]


def _format_cell(value: Any) -> Cell:
    if pd.api.types.is_bool(value):
        return Cell("yes" if value else "no", False)
    if isinstance(value, FormattedNumber):
        return Cell(value, True)
    if value is None or (isinstance(value, Real) and pd.isna(float(value))):
        return Cell("undefined", True)
    if isinstance(value, Real):
        return Cell(
            f"{value:,}" if pd.api.types.is_integer(value) else format_number(float(value)), True
        )
    return Cell(truncate_text(value, MAX_CELL_LENGTH), False)
