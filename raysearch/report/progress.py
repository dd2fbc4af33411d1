"""Progress on standard error: a live bar on a terminal, or a periodic line in a log."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from raysearch.config.experiment import Experiment
from raysearch.engine.snapshots import RunSnapshot
from raysearch.errors import sanitize_message
from raysearch.storage.periodic import PeriodicThread

if TYPE_CHECKING:
    from rich.progress import Progress

LOG_INTERVAL_SECONDS = 5.0


def print_status(message: str) -> None:
    with suppress(OSError):  # a closed stderr must not end the run
        print(message, file=sys.stderr, flush=True)


class ProgressDisplay:
    """A thread draws it, so it keeps updating while the driver evaluates a slow candidate."""

    def __init__(self, experiment: Experiment, is_enabled: bool, start_time: float) -> None:
        self._experiment, self._is_enabled, self._start_time = experiment, is_enabled, start_time
        self._text = "starting"
        self._slow_params: object = None
        self._logger = PeriodicThread(self._log_progress, LOG_INTERVAL_SECONDS)
        self._bar = _create_bar() if is_enabled and sys.stderr.isatty() else None
        if self._bar:
            self._task_id = self._bar.add_task(self._text, total=None)

    def __enter__(self) -> Self:
        if self._is_enabled:
            (self._bar or self._logger).start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_enabled:
            with suppress(OSError):
                (self._bar or self._logger).stop()

    def print_message(self, message: str) -> None:
        if self._is_enabled:
            print_status(message)

    def update_progress(self, snapshot: RunSnapshot) -> None:
        if not self._is_enabled:
            return
        count = snapshot.evaluation_count
        total = 0 if self._experiment.evaluations is None else snapshot.planned_count
        self._text = f"{count:,}{f' of {total:,}' if total else ''} evaluations"
        if best := snapshot.best:
            self._text += (
                f", best {self._experiment.primary_metric} {best.result.score:.4g} ({best.model})"
            )
        if slow := snapshot.slow_trial:
            description = (
                f"slow trial: {slow.model} {sanitize_message(str(slow.params))} has run "
                f"{slow.seconds:.0f} s, where {slow.typical_seconds:.2g} s is typical"
            )
            self._text += f"; {description}"
            if self._bar and slow.params is not self._slow_params:  # the bar truncates its text
                self._slow_params = slow.params
                self.print_message(description)
        if self._bar:
            fraction = count / total if total else 0.0
            if self._experiment.time is not None:
                elapsed = time.monotonic() - self._start_time
                seconds_left = max(snapshot.search_seconds_left, 1e-3)
                fraction = max(fraction, elapsed / (elapsed + seconds_left))
            # Never full, since the refits remain and a full bar stops its spinner.
            self._bar.update(self._task_id, description=self._text, completed=fraction, total=1.001)

    def _log_progress(self) -> None:
        self.print_message(f"{time.monotonic() - self._start_time:.0f} s: {self._text}")


def _create_bar() -> "Progress | None":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    console = Console(stderr=True)
    if not console.is_interactive:
        return None
    text_column = Column(no_wrap=True, overflow="ellipsis")
    return progress.Progress(
        progress.SpinnerColumn(finished_text="-"),
        progress.BarColumn(16),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=text_column),
        console=console,
        transient=True,
        refresh_per_second=4,
    )
