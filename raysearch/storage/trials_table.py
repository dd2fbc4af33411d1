"""Building `trials.parquet` from a run's records."""

import json
from typing import Any

import pyarrow as pa

from raysearch.storage.records import JournalRecord

TRIAL_SCHEMA = pa.schema(
    {
        "search": pa.string(),
        "evaluation": pa.int64(),
        "model": pa.string(),
        "searcher": pa.string(),
        "params": pa.string(),
        "score": pa.float64(),
        "status": pa.string(),
        "seconds": pa.float64(),
        "node": pa.string(),
        "error": pa.string(),
        "traceback": pa.string(),
        "metrics": pa.string(),
        "reports": pa.string(),
        "feasible": pa.bool_(),
        "start_time": pa.float64(),
        "worker": pa.string(),
        "rows": pa.int64(),
        "promoted_from": pa.int64(),
        "iteration": pa.int64(),
    }
)
ROWS_PER_BATCH = 2048
_to_json = json.JSONEncoder().encode


class TrialsTableBuilder:
    """Keeps rows compressed, at about 50 bytes each, so that a long run's memory stays flat."""

    def __init__(self) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self._batches: list[pa.Buffer] = []

    def add_row(self, record: JournalRecord, searcher: str | None) -> None:
        params = _to_json(record.final_params)
        identity = (record.search, record.evaluation, record.model, searcher, params)
        result = (record.score, record.status.value, record.seconds, record.node, record.error)
        metrics = _to_json(record.metrics) if record.metrics else None
        reports = _to_json(record.reports) if record.reports else None
        details = (record.traceback, metrics, reports, record.is_feasible)
        execution = (record.start_time or None, record.worker or None)
        promotion = (record.row_count or None, record.parent)
        self._rows.append((*identity, *result, *details, *execution, *promotion, record.iteration))
        if len(self._rows) >= ROWS_PER_BATCH:
            self._compress_rows()

    def build_table(self) -> pa.Table:
        self._compress_rows()
        table = pa.concat_tables(pa.ipc.open_stream(batch).read_all() for batch in self._batches)
        return table.sort_by([("search", "ascending"), ("evaluation", "ascending")])

    def _compress_rows(self) -> None:
        columns = list(zip(*self._rows, strict=True)) or [()] * len(TRIAL_SCHEMA)
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, TRIAL_SCHEMA, options=options) as stream:
            stream.write_table(pa.table(list(map(list, columns)), schema=TRIAL_SCHEMA))
        self._batches.append(sink.getvalue())
        self._rows.clear()
