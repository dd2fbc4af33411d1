"""Cell formatting, missing-value detection and factorized columns."""

import datetime
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysearch.data.names import NA_STRINGS, RULE_CHARACTERS, normalize_label, quote_value
from raysearch.data.raw import RawTable
from raysearch.errors import InputError

NA_VALUES = pa.array(sorted(NA_STRINGS))


def is_numeric_column(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def is_string_column(column: pd.Series) -> bool:
    return column.dtype != object and pd.api.types.is_string_dtype(column.dtype)


def to_float_array(column: pd.Series) -> np.ndarray:
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool)


def format_cell(value: object) -> str:
    """Format `value` as a spreadsheet displays it. A missing value becomes ''."""
    if isinstance(value, float):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.date):
        return "" if value is pd.NaT else value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or value is pd.NA else str(value)


def match_regex(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.match_substring_regex(texts, pattern), False))


def is_missing_text(texts: pa.Array) -> np.ndarray:
    trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(pc.fill_null(texts, "")), RULE_CHARACTERS)
    return np.asarray(pc.is_in(pc.ascii_lower(trimmed), NA_VALUES))


def find_missing(column: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are empty or hold a marker such as 'NA' or '-'."""
    if is_string_column(column):
        return is_missing_text(pa.array(column))
    if column.dtype.kind in "iufbM":
        return column.isna().to_numpy()
    cells = FactorizedColumn.from_series(column)
    return is_missing_text(cells.texts)[cells.codes]


@dataclass(frozen=True)
class FactorizedColumn:
    """A column's distinct `texts` and each row's index into them, so each is parsed once."""

    texts: pa.Array
    codes: np.ndarray
    native_values: np.ndarray  # by text: the value if the source stores a number, else NaN

    @classmethod
    def from_series(cls, column: pd.Series) -> "FactorizedColumn":
        try:
            codes, values = pd.factorize(column)
        except (TypeError, pa.ArrowNotImplementedError):  # lists and the like have no hash
            codes, values = pd.factorize(column.map(format_cell))
        native_values = np.full(len(values) + 1, np.nan)
        if is_string_column(column):
            texts = pa.chunked_array(pa.array(values.array)).combine_chunks().cast(pa.string())
        else:
            distinct = values.tolist()
            texts = pa.array([format_cell(value) for value in distinct], pa.string())
            native_values[:-1] = [
                float(value) if is_number(value) else np.nan for value in distinct
            ]
        # Missing cells have code -1, which wraps to the '' appended to `texts`.
        return cls(
            pa.concat_arrays([texts, pa.array([""])]), codes % len(native_values), native_values
        )

    def count_occurrences(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))

    def find_first(self, mask: np.ndarray) -> tuple[int, str]:
        """Return the row index and text of the first cell whose text is selected by `mask`."""
        row_index = int(np.argmax(mask[self.codes]))
        return row_index, self.get_text(row_index)

    def get_text(self, row_index: int) -> str:
        return self.texts[int(self.codes[row_index])].as_py()

    def to_categorical(self) -> pd.Categorical:
        """Convert to a Categorical of normalized labels, with sorted categories."""
        labels = [normalize_label(text) for text in self.texts.to_pylist()]
        levels = sorted({label for label in labels if label is not None})
        codes_by_level = {level: code for code, level in enumerate(levels)}
        recoded = np.array([-1 if label is None else codes_by_level[label] for label in labels])
        return pd.Categorical.from_codes(recoded[self.codes], levels)


def build_cell_error(
    table: RawTable, name: str, cells: FactorizedColumn, selected: np.ndarray, problem: str
) -> InputError:
    """Build an error for the first cell of column `name` whose text is in the mask `selected`."""
    row_index, text = cells.find_first(selected)
    return InputError(
        f"{quote_value(text)} in {table.format_cell_location(name, row_index)} {problem}."
    )
