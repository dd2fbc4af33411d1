"""CSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from raysearch.data.limits import MAX_LINE_CHARACTERS, check_size
from raysearch.data.options import ReadOptions
from raysearch.data.raw import RawTable, format_rows
from raysearch.data.readers.layout import HEAD_ROWS, find_layout
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError

DELIMITERS = "\t;|,"  # in tie-break order; commas are last because numbers contain them
SPACE_DELIMITER = " "
CELLS_PER_BATCH = 200_000


def read_delimited(
    location: StoragePath, options: ReadOptions, expected: Sequence[str]
) -> RawTable:
    """Read a delimited text file, with every cell as a string."""
    encoding = options.encoding or "utf-8"
    try:
        return _read_text_table(location, encoding, options.header, expected)
    except UnicodeError:
        raise InputError(
            f"{location} is not {encoding} text. Name its encoding with --encoding, such as gbk "
            "(Chinese), cp1252 (Western European) or utf-16 (Excel's Unicode text)."
        ) from None
    except csv.Error as error:
        raise InputError(f"{location} is not a table, or a quote is left open: {error}.") from None


def _read_text_table(
    location: StoragePath, encoding: str, header: int | None, expected: Sequence[str]
) -> RawTable:
    with _open_lines(location, encoding) as lines:
        first_lines = list(islice(lines, HEAD_ROWS + (header or 0)))
    if not any(line.strip() for line in first_lines):
        raise InputError(f"{location} is empty.")
    if "\0" in first_lines[0]:
        raise UnicodeError
    delimiter = _detect_delimiter(first_lines[max((header or 0) - 1, 0) :] or first_lines)
    head = list(_parse_records(first_lines, delimiter))
    check_size(0, max(map(len, head)))
    layout = find_layout(head, header, expected)
    headers, notes = layout.headers, layout.notes
    # The header sets the width: extra cells in a record indicate an unquoted delimiter.
    width = (
        max(map(len, head[: layout.skipped_row_count]), default=0) if any(headers) else len(headers)
    )
    headers = headers[:width]

    body = None
    is_single_line = len(head) == len(first_lines)
    if (
        delimiter != SPACE_DELIMITER
        and is_single_line
        and not any(f'{delimiter} "' in line for line in first_lines)
    ):
        body = _read_regular_body(location, encoding, delimiter, layout.skipped_row_count, width)
    if body is None:
        with _open_lines(location, encoding) as lines:
            records = islice(
                enumerate(_parse_records(lines, delimiter), start=1), layout.skipped_row_count, None
            )
            body, truncated_rows = _read_irregular_body(records, delimiter, width)
        if truncated_rows == [layout.skipped_row_count + len(body)] and not _has_trailing_newline(
            location
        ):
            raise InputError(
                f"{location} stops in the middle of row {truncated_rows[0]}. "
                "The file may be cut off: complete that row or delete it."
            )
        if truncated_rows:
            notes.append(
                f"The last cells of {format_rows(truncated_rows)} are absent, and count as missing."
            )
    frame = body.to_pandas(types_mapper=pd.ArrowDtype)
    return RawTable(
        frame,
        headers,
        layout.skipped_row_count + 1,
        notes,
        default_decimal="." if delimiter in (",", SPACE_DELIMITER) else None,
        is_spreadsheet_layout=True,
        units_row=layout.units,
    )


@contextmanager
def _open_lines(location: StoragePath, encoding: str) -> Iterator[Iterator[str]]:
    def iter_bounded_lines(text: io.TextIOWrapper) -> Iterator[str]:
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{location} has a line over the limit of {MAX_LINE_CHARACTERS:,} characters."
                )
            yield line.removeprefix("\ufeff")

    with location.filesystem.open_input_stream(location.path) as stream:
        try:
            text = io.TextIOWrapper(stream, encoding, newline="")
        except LookupError:
            raise InputError(f"--encoding {encoding!r} is not a known text encoding.") from None
        yield iter_bounded_lines(text)


def _parse_records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == SPACE_DELIMITER:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _detect_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that splits the most `lines` into the same number of cells."""
    if directive := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return directive[1]
    lines = [line for line in lines if line.strip()]

    def count_consistent_lines(delimiter: str) -> int:
        widths = Counter(len(row) for row in _parse_records(lines, delimiter) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max(DELIMITERS, key=count_consistent_lines)
    if count_consistent_lines(best) > len(lines) / 5:
        return best
    return (
        SPACE_DELIMITER
        if count_consistent_lines(SPACE_DELIMITER) > len(lines) / 2
        else best
        if count_consistent_lines(best) > 1
        else ","
    )


def _read_regular_body(
    location: StoragePath, encoding: str, delimiter: str, skipped_row_count: int, width: int
) -> pa.Table | None:
    """Read the records with pyarrow. Return None unless each is one line of `width` cells."""
    names = [str(index) for index in range(width)]
    batches, row_count = [], 0
    try:
        with location.filesystem.open_input_stream(location.path) as stream:
            reader = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=skipped_row_count,
                    encoding=encoding,
                    block_size=max(1 << 20, width << 15),
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            for batch in reader:
                check_size(row_count := row_count + len(batch), width)
                # A record with an unclosed quote can span lines and still have `width` cells.
                if any(b"\n" in column.buffers()[2].to_pybytes() for column in batch.columns):
                    return None
                batches.append(batch)
    except pa.ArrowInvalid:
        return None
    return pa.Table.from_batches(batches, reader.schema)


def _read_irregular_body(
    records: Iterator[tuple[int, list[str]]], delimiter: str, width: int
) -> tuple[pa.Table, list[int]]:
    """Pad `records` to `width` cells. Return them and the row numbers of the truncated ones."""
    schema = pa.schema([(str(index), pa.string()) for index in range(width)])
    batches, truncated_rows, row_count = [], [], 0
    while batch := list(islice(records, max(CELLS_PER_BATCH // width, 1))):
        check_size(row_count := row_count + len(batch), width)
        for row_number, cells in batch:
            if len(cells) != width:
                if _is_truncated(row_number, cells, delimiter, width):
                    truncated_rows.append(row_number)
                cells[:] = (cells + [""] * width)[:width]
        columns = [pa.array(column) for column in zip(*(row for _, row in batch), strict=True)]
        for column in columns:
            spans_records = pc.match_substring_regex(
                column, rf"[\r\n]([^\r\n]*\x{{{ord(delimiter):x}}}){{{min(max(width - 1, 2), 50)}}}"
            )
            if (row_index := pc.index(spans_records, True).as_py()) >= 0:
                raise InputError(
                    f'Row {batch[row_index][0]} opens a quote (") and does not close it.'
                )
        batches.append(pa.record_batch(columns, schema=schema))
    return pa.Table.from_batches(batches, schema), truncated_rows


def _has_trailing_newline(location: StoragePath) -> bool:
    with location.filesystem.open_input_file(location.path) as file:
        return bool(set(file.read_at(2, max(file.size() - 2, 0))) & set(b"\r\n"))


def _is_truncated(row_number: int, cells: list[str], delimiter: str, width: int) -> bool:
    """Return whether a record lacks trailing cells. Raise InputError if it is misaligned."""
    if cells and (cells[0] == "#" or cells[0].startswith("# ")):
        del cells[1:]  # a comment
        return False
    has_numbers = any(re.fullmatch(r"[-+.,\d]+", cell) for cell in cells)
    if any(cell.strip() for cell in cells[width:]) or (
        delimiter == SPACE_DELIMITER and has_numbers and len(cells) < width
    ):
        raise InputError(
            f"Row {row_number} has {len(cells)} cells where the table has {width} columns. "
            f"Put quotes around any value that holds {delimiter!r}, "
            "or name the header's row with --header."
        )
    return has_numbers and 1 < len(cells) < width
