"""`RawTable`: the unparsed cells of a table, with their row numbers in the source."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from raysearch.data.names import deduplicate_names
from raysearch.data.options import DecimalSeparator
from raysearch.data.parsing.unit_names import Unit, parse_unit
from raysearch.errors import InputError, format_names

# The name of a training frame's column axis. Parquet stores it, so a saved table is cleaned once.
CLEANED_KEY = "cleaned"
MAX_LISTED_RANGES = 100


@dataclass
class RawTable:
    """Unparsed cells under unique column names.

    `row_indices` selects the rows of `frame` that have not been dropped, `first_row` is the
    source's row number for index 0, and `notes` collects messages for the user.
    """

    frame: pd.DataFrame
    headers: Sequence[str]
    first_row: int = 1
    notes: list[str] = field(default_factory=list)
    default_decimal: DecimalSeparator | None = "."
    is_spreadsheet_layout: bool = False  # may contain titles, totals and footnotes
    cleaned: bool = False
    synthetic: bool = False
    skipped_columns: Sequence[str] = ()
    units_row: Sequence[str] = ()
    cell_units: dict[str, np.ndarray] = field(default_factory=dict)  # by row, from number formats
    column_errors: dict[str, str] = field(default_factory=dict)  # raised by `validate_column`

    def __post_init__(self) -> None:
        self.names, self.duplicate_names = deduplicate_names(self.headers)
        self.header_units = dict(zip(self.names, self.units_row, strict=False))
        self.frame = self.frame.copy(deep=False)
        self.frame.columns = pd.Index(self.names, object)  # an Arrow index is slow to look up
        self.frame.index = pd.RangeIndex(len(self.frame))
        self.row_indices = np.arange(len(self.frame))
        if self.duplicate_names:
            self.notes.append(
                f"Repeated column names are numbered from the left ({self.duplicate_names[0]}, "
                f"{self.duplicate_names[0]}.1, ...): {format_names(self.duplicate_names)}."
            )

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def row_numbers(self) -> np.ndarray:
        """The 1-based row number in the source of each remaining row."""
        return self.row_indices + self.first_row

    def get_column(self, name: str, subset: np.ndarray | slice | None = None) -> pd.Series:
        """Return column `name` for the remaining rows, or for the `subset` of them."""
        if subset is None and len(self) == len(self.frame):
            return self.frame[name]
        return self.frame[name].take(
            self.row_indices if subset is None else self.row_indices[subset]
        )

    def format_cell_location(self, name: str, index: int) -> str:
        """Format the source location of remaining row `index` of column `name`."""
        return f"row {self.row_indices[index] + self.first_row}, column {name!r}"

    def get_format_unit(self, name: str) -> str:
        """Return the unit of column `name`'s number formats. Raise InputError if they differ."""
        if name not in self.cell_units:
            return ""
        units = self.cell_units[name][self.row_indices]
        first_index: dict[Unit, int] = {}
        for unit in filter(None, pd.unique(units)):
            first_index.setdefault(parse_unit(unit), int(np.argmax(units == unit)))
        indices = list(first_index.values())
        if len(indices) > 1:
            first, second = indices[:2]
            raise InputError(
                f"The value in {self.format_cell_location(name, first)} "
                f"is shown in {units[first]!r}, but the "
                f"value in {self.format_cell_location(name, second)} "
                f"is shown in {units[second]!r}. "
                "Convert the column to one unit."
            )
        return units[indices[0]] if indices else ""

    def validate_column(self, name: str) -> None:
        """Raise InputError if column `name` has uncalculated formulas or mixed number formats."""
        if name in self.column_errors:
            raise InputError(self.column_errors[name])
        self.get_format_unit(name)

    def drop_rows(self, mask: np.ndarray, reason: str) -> None:
        """Drop the remaining rows selected by `mask`, and add a note that states `reason`."""
        if mask.any():
            self.notes.append(f"Left out {format_rows(self.row_numbers[mask])}: {reason}.")
            self.row_indices = self.row_indices[~mask]


def format_rows(rows: Sequence[int] | np.ndarray) -> str:
    """Format row numbers with consecutive ones as ranges: 'rows 2, 7-9'."""
    rows = np.asarray(rows)
    range_ends = np.append(np.flatnonzero(np.diff(rows) != 1), len(rows) - 1)[:MAX_LISTED_RANGES]
    ranges = zip(rows[np.append(0, range_ends[:-1] + 1)], rows[range_ends], strict=True)
    listed = ", ".join(f"{first}-{last}" if last > first else f"{first}" for first, last in ranges)
    omitted_count = len(rows) - 1 - range_ends[-1]
    return f"row{'s' * (len(rows) > 1)} {listed}" + (
        f" and {omitted_count:,} more" if omitted_count else ""
    )
