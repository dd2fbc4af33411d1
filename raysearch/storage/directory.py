"""The files of a run directory. Reading them executes no stored code."""

import json
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysearch.config.user_objects import make_missing_object_error
from raysearch.config.validation import validate_settings
from raysearch.data.arrow_frames import read_column_groups
from raysearch.data.raw import CLEANED_KEY
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError
from raysearch.storage.journal import read_journal
from raysearch.storage.lease import has_driver
from raysearch.storage.migration import migrate_settings
from raysearch.storage.schema_records import TABLE_METADATA, TABLE_METADATA_KEY
from raysearch.storage.summary import Summary, validate_summary

if TYPE_CHECKING:
    from raysearch.config.experiment import Experiment
    from raysearch.data.training import TrainingTable

FORMAT = 3
EXPERIMENT, SUMMARY, TABLE = "experiment.yaml", "summary.json", "data/table.parquet"
TRIALS, HELD_OUT = "trials.parquet", "held_out.parquet"
WARM_START = "warm_start.json"
# What a run can contain before its first evaluation, besides its journal and its experiment.
STARTUP_ENTRIES = ("data", "tensorboard", TRIALS, WARM_START)


class CorruptRunError(InputError):
    """A file of a run is missing or cannot be read."""


class RunInProgressError(InputError):
    """A run has no results yet, because its driver is still working."""


def _make_corrupt_run_error(file: StoragePath, problem: str) -> CorruptRunError:
    is_source_file = str(file).endswith((EXPERIMENT, TABLE, WARM_START))
    hint = "" if is_source_file else " `raysearch resume` can rebuild it."
    return CorruptRunError(f"The run is damaged: {file} {problem}.{hint}")


@contextmanager
def open_run_file(file: StoragePath) -> Iterator[bytes]:
    """Yield the bytes of `file`. A parsing error in the block is raised as CorruptRunError."""
    _check_file_exists(file)
    content = file.read_bytes()
    with _translate_parsing_errors(file):
        yield content


def _check_file_exists(file: StoragePath) -> None:
    if not file.exists():
        raise _make_corrupt_run_error(file, "is missing")


@contextmanager
def _translate_parsing_errors(file: StoragePath) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        ValueError,
        RecursionError,
        LookupError,
        TypeError,
        AttributeError,
        OSError,
        EOFError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        cause = str(error).partition("\n")[0][:120]
        raise _make_corrupt_run_error(file, f"cannot be read ({cause})") from None


def check_format(version: object, file: StoragePath) -> None:
    if not isinstance(version, int) or version < 1:
        raise _make_corrupt_run_error(
            file, f"does not say what format it has (format is {version!r})"
        )
    if version > FORMAT:
        raise InputError(
            f"{file} has format {version}, and this raysearch reads up to format {FORMAT}. "
            "Install a newer raysearch to open it."
        )


def parse_stored_settings(settings: dict[str, Any], file: StoragePath) -> "Experiment":
    """Validate the settings that a run stored in `file`, and migrate them in place."""
    from raysearch.config.experiment import Experiment

    version = settings.pop("format", None)
    check_format(version, file)
    # Validate first, so that a migration can rely on the structure of the settings.
    validate_settings(Experiment, settings)
    migrate_settings(settings, version)
    return validate_settings(Experiment, settings)


def check_trust(paths: Collection[str], trusted: Collection[str]) -> None:
    for path in paths:
        if path not in trusted and path.startswith("<"):
            raise make_missing_object_error(path, "load", "model")
        if path not in trusted:
            raise InputError(
                f"This run needs to import {path!r}, which would run that code. If you trust it, "
                "name it with --trust (in Python, trust=)."
            )


def json_bytes(content: object) -> bytes:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    # A lone surrogate becomes a \u escape, which is valid JSON.
    return text.encode(errors="backslashreplace") + b"\n"


class RunDirectory:
    def __init__(self, path: str | os.PathLike[str] | StoragePath) -> None:
        self.location = StoragePath.from_uri(path)

    def __truediv__(self, name: str) -> StoragePath:
        return self.location / name

    def __str__(self) -> str:
        return str(self.location)

    def check_unused(self) -> None:
        """Raise unless the directory is absent, empty, or left by a driver killed at start-up."""
        if not self.location.exists():
            return
        if (self / EXPERIMENT).exists():
            raise InputError(
                f"{self} already holds a run, and nothing was changed. "
                "Continue it with `raysearch resume`, or choose another --out."
            )
        journal = self / "journal"
        is_empty = (
            self.location.list_directory() in ([], [journal]) and not journal.list_directory()
        )
        if not (self.location.is_directory() and (is_empty or self._is_aborted_start())):
            raise InputError(f"{self} already exists and is not empty. Choose another --out.")

    def check_exists(self) -> None:
        if (self / EXPERIMENT).exists():
            return
        if self._is_aborted_start():
            raise InputError(
                f"The run at {self} was stopped before it wrote {EXPERIMENT}, so there is nothing "
                "to resume. Repeat the command that started it, with the same --out."
            )
        raise InputError(f"There is no run at {self}: it has no {EXPERIMENT}.")

    def list_leases(self) -> list[StoragePath]:
        return [
            file for file in (self / "journal").list_directory() if file.name.endswith(".lease")
        ]

    def _is_aborted_start(self) -> bool:
        """Whether it has a lease, no evaluation, and only files that a new run writes."""
        if not (self / "journal").is_directory():
            return False
        return (
            bool(self.list_leases())
            and {file.name for file in self.location.list_directory()}
            <= {"journal", *STARTUP_ENTRIES}
            and (self / "data").list_directory() in ([], [self / TABLE])
            and not any(read_journal(self.location))
        )

    def write_experiment(self, experiment: "Experiment") -> None:
        from raysearch.config.experiment_file import read_settings, serialize_settings

        # `format` is written last, so that a truncated file is detected.
        settings = experiment.model_dump(mode="json") | {"format": FORMAT}
        (self / EXPERIMENT).write_bytes(serialize_settings(settings))
        read_settings(self / EXPERIMENT)  # settings given in Python may exceed the file limits

    def read_experiment(self) -> "Experiment":
        from raysearch.config.experiment_file import read_settings

        self.check_exists()
        return parse_stored_settings(read_settings(self / EXPERIMENT), self / EXPERIMENT)

    def write_table(self, table: "TrainingTable") -> None:
        """Write the cleaned rows, indexed by their row numbers in the source file."""
        stored = json.dumps(TABLE_METADATA.encode(table))
        arrow_table = pa.Table.from_pandas(table.frame.set_axis(table.rows), preserve_index=True)
        metadata = arrow_table.schema.metadata | {TABLE_METADATA_KEY: stored}
        arrow_table = arrow_table.replace_schema_metadata(metadata)
        (self / TABLE).write_stream(lambda file: _write_parquet(arrow_table, file))

    def read_table(self) -> "TrainingTable":
        return read_stored_table(self / TABLE)

    def write_parquet(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        _write_parquet(table, sink)
        (self / name).write_bytes(sink.getvalue())

    def read_frame(self, name: str) -> pd.DataFrame:
        with open_run_file(self / name) as content:
            return _open_parquet(pa.BufferReader(content)).read(use_threads=False).to_pandas()

    def write_summary(self, summary: Summary) -> None:
        validate_summary(summary)
        (self / SUMMARY).write_bytes(json_bytes(summary))

    def read_summary(self) -> Summary:
        if not (self / SUMMARY).exists():
            self.check_exists()
            if has_driver(self.location):
                raise RunInProgressError(
                    f"The run at {self} is still running. `raysearch status` shows its progress."
                )
            if not (self / SUMMARY).exists():  # or it has just finished
                raise InputError(
                    f"The run at {self} has not finished. Run `raysearch resume` on it."
                )
        with open_run_file(self / SUMMARY) as content:
            summary = json.loads(content)
            check_format(summary.get("format"), self / SUMMARY)
            validate_summary(summary)
        return summary


def read_stored_table(file: StoragePath) -> "TrainingTable":
    from raysearch.data.training import TrainingTable

    _check_file_exists(file)
    if file.is_local:
        source = file.call_with_retry("read", lambda: pa.OSFile(file.key))
    else:
        source = pa.BufferReader(file.read_bytes())
    with source, _translate_parsing_errors(file):
        parquet_file = _open_parquet(source)
        schema = parquet_file.schema_arrow
        fields = TABLE_METADATA.decode(json.loads(schema.metadata[TABLE_METADATA_KEY]))
        (index_name,) = schema.pandas_metadata["index_columns"]

        def read_columns(names: list[str]) -> pa.Table:
            # A name also selects the columns that have it as a dotted prefix.
            return parquet_file.read(names, use_threads=False).select(names)

        rows = read_columns([index_name]).column(0).to_numpy()
        names = [name for name in schema.names if name != index_name]
        frame = read_column_groups(read_columns, names, len(rows))
        frame.columns.name = CLEANED_KEY
        return TrainingTable(frame=frame, rows=rows, **fields)


def _write_parquet(table: pa.Table, file: Any) -> None:
    names = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pq.write_table(table, file, use_dictionary=names, write_page_checksum=True)


def _open_parquet(source: pa.NativeFile) -> pq.ParquetFile:
    return pq.ParquetFile(source, page_checksum_verification=True)
