"""Detection of a column's decimal mark and date order, by a vote that is robust to outliers."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from raysearch.data.names import quote_value
from raysearch.data.options import ReadOptions
from raysearch.data.parsing.cells import (
    FactorizedColumn,
    build_cell_error,
    is_numeric_column,
    match_regex,
)
from raysearch.data.parsing.numbers import ParsedNumbers, parse_cells
from raysearch.data.parsing.units import Bounds, is_within
from raysearch.data.parsing.votes import (
    MIN_VOTES,
    SAMPLE_SIZE,
    find_supported,
    find_winner,
    is_majority_parsable,
)
from raysearch.data.raw import RawTable

MAX_VOTING_COLUMNS = 50
TWO_GROUPS_PATTERN = r"\d[.,]\d{3}[.,]\d"


class Conventions:
    """Resolves ambiguous cells. `training_format` is the fallback when predicting."""

    def __init__(self, table: RawTable, options: ReadOptions, training_format: ReadOptions) -> None:
        self.table, self.options, self.training_format = table, options, training_format
        self.separator_votes, self.order_votes = Counter[str](), Counter[str]()
        self._table_votes: Counter[str] | None = None

    def get_table_separator(self, ambiguous_count: int) -> str | None:
        """Return the decimal mark that the table's columns support, or else the default."""
        votes = self._count_table_votes()
        if supported := find_supported(votes, min(ambiguous_count, SAMPLE_SIZE // 5)):
            return supported[0] if len(supported) == 1 else None
        default, trained = self.table.default_decimal, self.training_format.decimal
        return None if default and trained and default != trained else default or trained

    def resolve_numbers(
        self, name: str, cells: FactorizedColumn, numbers: ParsedNumbers, bounds: Bounds | None
    ) -> np.ndarray:
        """Return the value of each distinct cell. `bounds` is the training range, if any."""
        evidence, ambiguous = numbers.detect_separators(), numbers.ambiguous
        votes = _count_votes(cells, evidence)
        self.separator_votes.update(votes)
        if not ambiguous.any():
            return numbers.values
        mark = self._choose_mark(name, cells, numbers, bounds)
        self.separator_votes[mark] += int(cells.count_occurrences()[ambiguous].sum())
        by_mark = {".": numbers.point, ",": numbers.comma}
        chosen, other_mark = by_mark[mark], "," if mark == "." else "."
        values = np.where(ambiguous, chosen, numbers.values)
        if other_mark in evidence and (np.abs(chosen) > np.abs(by_mark[other_mark])).any():
            values[evidence[other_mark]] = np.nan  # 45,00 among 45,000 is a typo, not 45
        if find_winner(votes, int(cells.count_occurrences()[ambiguous].sum())) != mark:
            row_index, text = cells.find_first(ambiguous)
            value = chosen[cells.codes[row_index]]
            if not self.options.decimal:
                note = f"Read {quote_value(text)} in {name!r} as {value:g}, and others alike."
                self.table.notes.append(note)
        return values

    def _choose_mark(
        self, name: str, cells: FactorizedColumn, numbers: ParsedNumbers, bounds: Bounds | None
    ) -> str:
        evidence, ambiguous = numbers.detect_separators(), numbers.ambiguous
        votes = _count_votes(cells, evidence)
        ambiguous_count = int(cells.count_occurrences()[ambiguous].sum())
        supported = find_supported(votes, ambiguous_count)
        if explicit_mark := self.options.decimal:
            if supported and explicit_mark not in supported:
                problem = f"does not fit --decimal {explicit_mark!r}"
                raise build_cell_error(self.table, name, cells, evidence[supported[0]], problem)
            return explicit_mark
        if bounds and (mark := _find_mark_in_bounds(numbers, bounds)):
            opposite = "," if mark == "." else "."
            if 0 < (votes[opposite] or self._count_table_votes()[opposite]) < MIN_VOTES:
                return mark
        if len(supported) == 1:
            return supported[0]
        table_mark = self.get_table_separator(ambiguous_count)
        # Unlike 0,000 or 45,00, a cell such as 1.200.000 is unlikely to be a typo.
        grouped = match_regex(cells.texts, TWO_GROUPS_PATTERN)
        grouping = [mark for mark, mask in evidence.items() if (mask & grouped).any()]
        candidates = set(grouping)
        if table_mark:
            is_supported = self._count_table_votes()[table_mark] >= MIN_VOTES
            candidates = {table_mark} if is_supported else {table_mark, *grouping}
        if supported or len(candidates) != 1:
            problem = (
                "may have a decimal mark or a thousands separator. "
                "Name the decimal mark with --decimal '.' or --decimal ','"
            )
            raise build_cell_error(self.table, name, cells, ambiguous, problem)
        return candidates.pop()

    def _count_table_votes(self) -> Counter[str]:
        """Count the unambiguous cells for each decimal mark, in the first SAMPLE_SIZE rows."""
        if self._table_votes is None:
            self._table_votes, column_count = Counter(), 0
            for name in self.table.names:
                column = self.table.get_column(name, slice(SAMPLE_SIZE))
                if is_numeric_column(column):
                    continue
                numbers = parse_cells(cells := FactorizedColumn.from_series(column))
                if is_majority_parsable(~np.isnan(numbers.values), cells):
                    votes = _count_votes(cells, numbers.detect_separators())
                    supported = find_supported(
                        votes, int(cells.count_occurrences()[numbers.ambiguous].sum())
                    )
                    self._table_votes.update({mark: votes[mark] for mark in supported})
                    column_count += bool(supported)
                if column_count == MAX_VOTING_COLUMNS:
                    break
        return self._table_votes

    def resolve_dates(
        self, name: str, cells: FactorizedColumn, day_first: np.ndarray, month_first: np.ndarray
    ) -> np.ndarray:
        """Return the decimal year of each distinct cell, given its value under both orders."""
        by_order = {"dmy": day_first, "mdy": month_first}
        evidence = {
            "dmy": ~np.isnan(day_first) & np.isnan(month_first),
            "mdy": np.isnan(day_first) & ~np.isnan(month_first),
        }
        years = np.where(np.isnan(day_first), month_first, day_first)
        ambiguous = (day_first < month_first) | (day_first > month_first)
        votes = _count_votes(cells, evidence)
        ambiguous_count = int(cells.count_occurrences()[ambiguous].sum())
        fallback_order = find_winner(self.order_votes) or self.training_format.dates
        self.order_votes.update(votes)
        if not ambiguous_count:
            return years
        supported = find_supported(votes, ambiguous_count)
        order = self.options.dates or (supported[0] if supported else fallback_order)
        if order is None and len(votes) == 1:
            # Monthly dates confirm a single vote: the day is the field with the lower variance.
            deviations = {key: np.std(by_order[key][ambiguous] % 1) for key in by_order}
            order = next(
                (key for key in votes if deviations[key] > 2 * min(deviations.values())), None
            )
        is_outvoted = votes.total() == 1 < ambiguous_count and fallback_order not in (None, order)
        if order is None or (is_outvoted and not self.options.dates):
            problem = "may be day or month first. Say which with --dates dmy or --dates mdy"
            raise build_cell_error(self.table, name, cells, ambiguous, problem)
        opposite = "mdy" if order == "dmy" else "dmy"
        if opposite in supported:
            raise build_cell_error(
                self.table, name, cells, evidence[opposite], f"is not a {order} date"
            )
        first_field = "day" if order == "dmy" else "month"
        if votes[opposite]:
            row_index, text = cells.find_first(evidence[opposite])
            self.table.notes.append(
                f"Read the dates in {name!r} {first_field} first, except those that cannot be, "
                f"such as {quote_value(text)} in row {self.table.row_numbers[row_index]}."
            )
        elif not votes and not self.options.dates:
            note = f"Read the dates in {name!r} {first_field} first, as others are."
            self.table.notes.append(note)
        self.order_votes[order] += ambiguous_count
        return np.where(ambiguous, by_order[order], years)


def _count_votes(cells: FactorizedColumn, evidence: Mapping[str, np.ndarray]) -> Counter[str]:
    counts = cells.count_occurrences()
    return +Counter({key: int(counts[mask].sum()) for key, mask in evidence.items()})


def _find_mark_in_bounds(numbers: ParsedNumbers, bounds: Bounds) -> str | None:
    """Return the only decimal mark that puts most ambiguous cells near `bounds`, or None."""
    marks = [
        mark
        for mark, values in ((".", numbers.point), (",", numbers.comma))
        if is_within(values[numbers.ambiguous], bounds).mean() > 0.5
    ]
    return marks[0] if len(marks) == 1 else None
