"""Reader for Parquet files and directories."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from raysearch.data.arrow_frames import read_column_groups
from raysearch.data.limits import check_size
from raysearch.data.names import ColumnResolver, deduplicate_names
from raysearch.data.raw import CLEANED_KEY, RawTable
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError

# Conversion to NumPy would copy strings, and round int64 columns with nulls to float64.
ARROW_BACKED_TYPES = (pa.string(), pa.large_string(), pa.int64())


def read_parquet(location: StoragePath, skip: Sequence[str], required: Sequence[str]) -> RawTable:
    """Read all columns except those that are in `skip` and not in `required`."""
    try:
        dataset = pyarrow.dataset.dataset(
            location.path, filesystem=location.filesystem, format="parquet", partitioning="hive"
        )
        if not dataset.files:
            raise InputError(f"The directory {location} contains no Parquet files.")
        if len(dataset.files) > 1:
            # By default, pyarrow applies the first file's schema to every file.
            schemas = [
                dataset.schema,
                *(fragment.physical_schema for fragment in dataset.get_fragments()),
            ]
            dataset = dataset.replace_schema(
                pa.unify_schemas(schemas, promote_options="permissive")
            )
        stored_names = [
            name for name in dataset.schema.names if not name.startswith("__index_level_")
        ]
        resolver = ColumnResolver(deduplicate_names(stored_names)[0])
        skipped = {resolver.get_name(name) for name in skip} - {
            resolver.get_name(name) for name in required
        }
        selected = [
            stored_name
            for stored_name, name in zip(stored_names, resolver.names, strict=True)
            if name not in skipped
        ]
        check_size(row_count := dataset.count_rows(), len(selected))
        scan_options = pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=not location.is_local)
        frame = read_column_groups(
            partial(dataset.to_table, fragment_scan_options=scan_options, use_threads=False),
            selected,
            row_count,
            ignore_metadata=True,
            date_as_object=False,
            types_mapper={type_: pd.ArrowDtype(type_) for type_ in ARROW_BACKED_TYPES}.get,
        )
    except (pa.ArrowException, OSError) as error:
        # A corrupt page raises OSError without errno. The caller retries other I/O errors.
        if isinstance(error, OSError) and (error.errno or not location.is_local):
            raise
        cause = str(error).splitlines()[0].rpartition("': ")[2]
        raise InputError(f"{location} is damaged or is not Parquet: {cause}") from None
    axes = (dataset.schema.pandas_metadata or {}).get("column_indexes", [])
    return RawTable(
        frame,
        selected,
        cleaned=any(axis.get("name") == CLEANED_KEY for axis in axes),
        skipped_columns=[name for name in resolver.names if name in skipped],
    )
