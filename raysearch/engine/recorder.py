"""Recording trials: in the journal as they end, then in the trials table and TensorBoard."""

import logging
import math
import re
import socket
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import pyarrow as pa

from raysearch.engine.callbacks import FinishedTrial, TrialListener
from raysearch.engine.objectives.function import LABEL as OBJECTIVE_LABEL
from raysearch.engine.snapshots import Entry, Incumbent
from raysearch.engine.task_types import EvaluationResult
from raysearch.errors import sanitize_message
from raysearch.storage.journal import Journal
from raysearch.storage.records import JournalRecord
from raysearch.storage.summary import FailureRecord
from raysearch.storage.tensorboard import TensorBoardWriter, TrialDetails
from raysearch.storage.trials_table import TrialsTableBuilder

NUMBER_PATTERN = re.compile(r"(?<![\w.])-?\d[\d.]*(e[-+]?\d+)?")
MAX_LOGGED_CAUSES = 5
# The attributes of a result that the journal stores.
RESULT_FIELDS = {f.name for f in fields(EvaluationResult)} & {f.name for f in fields(JournalRecord)}
log = logging.getLogger("raysearch")


class TrialRecorder:
    """`previous_records` are those that earlier drivers of the run wrote to the journal.

    `listener` receives each new trial, and sets `is_stop_requested` by returning True.
    """

    def __init__(
        self,
        previous_records: Iterable[JournalRecord],
        journal: Journal,
        tensorboard: TensorBoardWriter,
        listener: TrialListener | None = None,
    ) -> None:
        self._listener, self.is_stop_requested = listener, False
        self.node = socket.gethostname()
        self.trial_count = 0
        self.has_asynchronous_records = False
        self._previous_records: defaultdict[str, dict[int, JournalRecord]] = defaultdict(dict)
        for record in previous_records:
            self._previous_records[record.search][record.evaluation] = record
            self.has_asynchronous_records |= record.is_asynchronous
        self._journal, self._tensorboard = journal, tensorboard
        self._table = TrialsTableBuilder()
        self._failure_counts: Counter[tuple[str, str]] = Counter()
        self._failure_examples: dict[tuple[str, str], str] = {}
        self._logged_causes: set[str] = set()

    def pop_previous_records(self, search: str) -> dict[int, JournalRecord]:
        return self._previous_records.pop(search, {})

    def append_to_journal(self, record: JournalRecord) -> None:
        self._journal.append(record.to_stored())
        if record.error is not None and record.model == OBJECTIVE_LABEL:
            self._log_new_cause(record.error)

    def record_trial(
        self,
        record: JournalRecord,
        entry: Entry,
        step: int,
        best: Incumbent | None,
        population_std: float,
    ) -> None:
        """`step` counts the trials that the search completed before this one."""
        self.trial_count += 1
        self._table.add_row(record, entry.searcher.label)
        if record.error is not None:
            # Messages that differ only in the numbers that they quote have the same cause.
            key = (record.model, NUMBER_PATTERN.sub("#", record.error))
            self._failure_counts[key] += 1
            example = self._failure_examples.get(key, record.error)
            self._failure_examples[key] = min(record.error, example)
        score = math.nan if record.score is None else record.score
        labels = {"trial_search": record.search, "trial_model": record.model}
        details = TrialDetails(
            record.final_params,
            record.status,
            record.start_time,
            record.seconds,
            record.metrics,
            labels,
        )
        self._tensorboard.write_trial(
            record.search, step, score, _get_score(best), population_std, details
        )

    def notify_listener(self, record: JournalRecord, metric: str, best: Incumbent | None) -> None:
        if self._listener:
            trial = FinishedTrial.from_record(record, metric, best.result.score if best else None)
            self.is_stop_requested |= self._listener(trial)

    def close_search(self, search: str, best: Incumbent | None) -> None:
        self._tensorboard.write_result(search, _get_score(best))

    def count_failures(self) -> list[FailureRecord]:
        """Count failed trials by cause, the most frequent first."""
        ranked = sorted(self._failure_counts.items(), key=lambda item: (-item[1], item[0]))
        return [
            FailureRecord(model=key[0], cause=self._failure_examples[key], count=count)
            for key, count in ranked
        ]

    def build_trials_table(self) -> pa.Table:
        return self._table.build_table()

    def _log_new_cause(self, error: str) -> None:
        """A bug in the objective would otherwise be reported only after the whole budget."""
        cause = NUMBER_PATTERN.sub("#", error)
        if cause not in self._logged_causes and len(self._logged_causes) < MAX_LOGGED_CAUSES:
            self._logged_causes.add(cause)
            log.warning(f"A trial failed, and the search continues: {sanitize_message(error)}")


def build_record(
    search: str,
    evaluation: int,
    model: str,
    point: list[float],
    params: dict[str, Any],
    result: EvaluationResult,
) -> JournalRecord:
    return JournalRecord(search, evaluation, model, point, params, **_get_result_fields(result))


def restore_result(record: JournalRecord) -> EvaluationResult:
    return EvaluationResult(**_get_result_fields(record))


def _get_result_fields(source: EvaluationResult | JournalRecord) -> dict[str, Any]:
    return {name: getattr(source, name) for name in RESULT_FIELDS}


def _get_score(best: Incumbent | None) -> float:
    return math.nan if best is None or best.result.score is None else best.result.score
