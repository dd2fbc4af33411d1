"""What TensorBoard shows: a run of curves per search, and an HParams row per trial."""

import math
import re
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

from raysearch.data.filesystems import get_s3_endpoint
from raysearch.data.storage_path import StoragePath
from raysearch.storage.event_files import EventWriter
from raysearch.storage.records import TrialStatus

# TensorBoard sorts its groups by name, so the digit puts this one first.
CONVERGENCE_GROUP = "0_convergence"
UTILISATION_RUN, HPARAMS_ROW_TAG = "workers", "_hparams_/session_start_info"
# TensorBoard keeps 1,000 points of a curve, so a longer search writes its details less often.
DETAILED_TRIAL_COUNT = 500
MAX_TRACED_NAMES, MAX_TRACED_LABELS, MAX_TEXT_LENGTH = 40, 8, 60
# An HParams row needs a directory, which TensorBoard polls. Half of these are for the first trials.
MAX_LOCAL_ROWS, MAX_REMOTE_ROWS = 400, 200
ROW_SPACING_RATIO = 1.05


class TrialDetails(NamedTuple):
    """`start_time` is in Unix seconds, or None if it is unknown."""

    params: Mapping[str, Any]
    status: TrialStatus
    start_time: float | None = None
    seconds: float = 0.0
    metrics: Mapping[str, Any] = {}
    labels: Mapping[str, str] = {}  # further HParams columns, such as the model


@dataclass
class _SearchState:
    start_time: float
    end_time: float = 0.0
    best: float = math.nan
    status_counts: Counter[TrialStatus] = field(default_factory=Counter)
    labels: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def format_tensorboard_command(run_path: StoragePath) -> str:
    """Return the shell command that opens the run at `run_path` in TensorBoard."""
    command = shlex.join(["tensorboard", "--logdir", str(run_path / "tensorboard")])
    if run_path.root.startswith("s3://") and (endpoint := get_s3_endpoint()):
        public_endpoint = re.sub(r"[^/]*@", "", endpoint)
        return f"S3_ENDPOINT={shlex.quote(public_endpoint)} {command}"
    return command


class SearchEventWriter(EventWriter):
    """Writes each search's curves to `log_directory / search`, and a directory per HParams row."""

    _row_prefix = ""

    def __init__(self, log_directory: StoragePath, metric: str) -> None:
        super().__init__(log_directory)
        self._metric = metric
        self._searches: dict[str, _SearchState] = {}
        self._max_row_count = MAX_LOCAL_ROWS if log_directory.is_local else MAX_REMOTE_ROWS
        self._trial_count = self._row_count = 0
        self._next_row_index = 0.0

    def write_trial(
        self, search: str, step: int, score: float, best: float, spread: float, trial: TrialDetails
    ) -> None:
        """Add one trial to a search's curves. Non-finite values are omitted."""
        start_time = trial.start_time or time.time() - trial.seconds
        if (state := self._searches.get(search)) is None:
            state = self._searches[search] = _SearchState(start_time)
        # An ordered search tells its results out of time order.
        state.end_time = max(state.end_time, start_time + trial.seconds)
        state.status_counts[trial.status] += 1
        is_improvement = math.isfinite(best) and best != state.best
        state.best, metric = best, self._metric
        scalars = {f"{metric}/score": score, f"{metric}/best": best, "population/spread": spread}
        if is_improvement or step % (step // DETAILED_TRIAL_COUNT + 1) == 0:
            scalars[f"{CONVERGENCE_GROUP}/{metric}_by_evaluations"] = best
            scalars |= self._get_detail_scalars(state, trial)
            by_seconds = {f"{CONVERGENCE_GROUP}/{metric}_by_seconds": best}
            seconds = round(state.end_time - state.start_time)
            self.write_event(search, _build_event(seconds, state.end_time, by_seconds))
        self.write_event(search, _build_event(step, state.end_time, scalars))
        if self._reserve_row(is_improvement):
            self._write_row(
                f"{self._row_prefix}{search}/trial-{step:04d}", step, score, state.end_time, trial
            )

    def write_result(self, search: str, best: float) -> None:
        """Mark the end of a search with its best score."""
        self.write_event(search, _build_event(0, time.time(), {f"result/{self._metric}": best}))

    def write_utilisation(self, seconds: float, busy_count: int, worker_count: int) -> None:
        scalars = {"workers/utilisation": busy_count / worker_count, "workers/count": worker_count}
        self.write_event(UTILISATION_RUN, _build_event(round(seconds), time.time(), scalars))

    def _get_detail_scalars(self, state: _SearchState, trial: TrialDetails) -> dict[str, float]:
        counts = state.status_counts
        scalars = {
            "trials/seconds": trial.seconds,
            "trials/failed": counts[TrialStatus.FAILED] + counts[TrialStatus.TIMEOUT],
            "trials/pruned": counts[TrialStatus.PRUNED],
        }
        scalars |= {f"metrics/{name}": value for name, value in self._list_other_metrics(trial)}
        for name, value in islice(_flatten_params(trial.params), MAX_TRACED_NAMES):
            if isinstance(value, int | float):
                scalars[f"params/{name}"] = value
                continue
            # A scalar chart has no text axis, so each label gets a curve of ones and zeros.
            label, labels = _format_value(value), state.labels[name]
            if label not in labels and len(labels) < MAX_TRACED_LABELS:
                labels.append(label)
            scalars |= {f"params/{name}={other}": other == label for other in labels}
        return scalars

    def _list_other_metrics(self, trial: TrialDetails) -> list[tuple[str, float]]:
        items = islice(trial.metrics.items(), MAX_TRACED_NAMES)
        return [(k, v) for k, v in items if k != self._metric and isinstance(v, int | float)]

    def _reserve_row(self, is_improvement: bool) -> bool:
        """Whether this trial gets a row: the first do, then improvements and a thinning sample."""
        index, self._trial_count = self._trial_count, self._trial_count + 1
        is_sampled = index < self._max_row_count // 2 or index >= self._next_row_index
        if self._row_count >= self._max_row_count or not (is_sampled or is_improvement):
            return False
        self._row_count += 1
        self._next_row_index = index * ROW_SPACING_RATIO
        return True

    def _write_row(
        self, run_name: str, step: int, score: float, wall_time: float, trial: TrialDetails
    ) -> None:
        columns = dict(_flatten_params(trial.params)) | dict(trial.labels)
        columns["trial_status"] = trial.status.name.lower()
        metrics = [(self._metric, score), *self._list_other_metrics(trial)]
        scalars = {f"trial/{name}": value for name, value in metrics}
        event = _build_event(step, wall_time, {"trial/wall_seconds": trial.seconds} | scalars)
        _add_hparams(event, columns)
        self.write_event(run_name, event)


class TensorBoardWriter(SearchEventWriter):
    """Writes the curves of the run at `run_path`, replacing those of an earlier driver."""

    # It sorts last, so that the searches lead TensorBoard's list and get distinct colours.
    _row_prefix = "~trials/"

    def __init__(self, run_path: StoragePath, metric: str) -> None:
        super().__init__(run_path / "tensorboard", metric)

    def __enter__(self) -> Self:
        if self.log_directory.is_local:
            self.log_directory.remove()
        return super().__enter__()


def _build_event(step: int, wall_time: float, scalars: Mapping[str, float]) -> Event:
    event = Event(step=step, wall_time=wall_time)
    add_value = event.summary.value.add
    for tag, value in scalars.items():
        if abs(value) < 1e38:  # false for NaN too. An event holds float32.
            add_value(tag=tag, simple_value=value)
    return event


def _flatten_params(params: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in params.items():
        if isinstance(value, Mapping):
            yield from _flatten_params(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value


def _add_hparams(event: Event, columns: Mapping[str, Any]) -> None:
    """Add a row, but no experiment summary: TensorBoard then infers the columns from all rows."""
    row = HParamsPluginData()
    cells = row.session_start_info.hparams
    for name, value in columns.items():
        if isinstance(value, bool):
            cells[name].bool_value = value
        elif isinstance(value, int | float) and abs(value) < 1e308:
            cells[name].number_value = value
        else:
            cells[name].string_value = _format_value(value)
    plugin_data = event.summary.value.add(tag=HPARAMS_ROW_TAG).metadata.plugin_data
    plugin_data.plugin_name, plugin_data.content = "hparams", row.SerializeToString()


def _format_value(value: object) -> str:
    return str(value)[:MAX_TEXT_LENGTH].encode(errors="backslashreplace").decode()
