"""Creating a run's directory, and rolling it back if the run fails to start."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, RaysearchError
from raysearch.storage.directory import EXPERIMENT, STARTUP_ENTRIES, RunDirectory
from raysearch.storage.journal import read_journal
from raysearch.storage.lease import Lease


class RunDirectoryCreator:
    """Reserves a directory for a new run: `out`, or else a unique name under `runs/`."""

    def __init__(self, out: str | os.PathLike[str] | None, title: str | None) -> None:
        self._has_acquired_lease = False
        self._missing_directories = _list_missing_directories(
            StoragePath.from_uri("runs" if out is None else out)
        )
        self.directory = RunDirectory(_reserve_name(title) if out is None else out)
        if out is None:
            self._missing_directories.insert(0, Path(str(self.directory)))
        self.directory.check_unused()

    @contextmanager
    def acquire_lease(self) -> Iterator[Lease]:
        with Lease(self.directory.location) as lease:
            self.directory.check_unused()  # another driver may have held the lease first
            self._has_acquired_lease = True
            self._remove_entries()  # those of a driver that was killed at start-up
            yield lease

    def roll_back(self, cause: BaseException) -> None:
        """Remove what was created, unless the run has results or was only interrupted."""
        with suppress(RaysearchError):
            if self._has_acquired_lease and self._should_discard(cause):
                with Lease(self.directory.location):
                    self._remove_entries()
                (self.directory / "journal").remove()
        for directory in self._missing_directories:
            with suppress(OSError):
                directory.rmdir()

    def _remove_entries(self) -> None:
        # EXPERIMENT is removed first, so that a kill here leaves a reusable directory.
        for name in (EXPERIMENT, *STARTUP_ENTRIES):
            (self.directory / name).remove()

    def _should_discard(self, cause: BaseException) -> bool:
        if not (self.directory / EXPERIMENT).exists():
            return True
        return isinstance(cause, RaysearchError) and not any(read_journal(self.directory.location))


def _list_missing_directories(location: StoragePath) -> list[Path]:
    """List the directories that a write to `location` would create, innermost first."""
    paths = [Path(location.key), *Path(location.key).parents] if location.is_local else []
    return [path for path in paths if not StoragePath.from_uri(path).exists()]


def _reserve_name(title: str | None) -> Path:
    slug = re.sub(r"\W+", "-", Path(title or "").stem).strip("-")[:40].lower()
    stem = f"{slug or 'run'}-{time.strftime('%Y%m%d-%H%M%S')}"
    try:
        Path("runs").mkdir(exist_ok=True)
        names = (Path("runs", stem + f"-{number}" * (number > 1)) for number in count(1))
        return next(filter(_try_mkdir, names))
    except OSError as error:
        raise InputError(
            f"Cannot create a directory under {Path('runs').absolute()}: {error.strerror}. "
            "Choose another with --out."
        ) from None


def _try_mkdir(directory: Path) -> bool:
    """Return whether `directory` was created. This is atomic, unlike a test for existence."""
    try:
        directory.mkdir()
    except FileExistsError:
        return False
    return True
