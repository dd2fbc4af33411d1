"""What a node needs to open a run, and to verify that it has the driver's files and code."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from raysearch.backends.resources import build_thread_environment
from raysearch.config.experiment import Experiment
from raysearch.data.shared_memory import SharedFileAddress
from raysearch.data.storage_path import StoragePath
from raysearch.engine.plan import load_plan, share_table
from raysearch.engine.worker_context import WorkerContext
from raysearch.errors import InputError
from raysearch.models.pickling import compute_module_digest
from raysearch.models.user_code import import_object, is_importable_reference
from raysearch.storage.directory import EXPERIMENT, TABLE, RunDirectory


@dataclass(frozen=True)
class WorkerConfig:
    run_path: StoragePath
    lease_files: list[StoragePath]  # a stale copy of the run at the same path lacks the driver's
    module_digests: dict[str, str]  # by import path of user code
    sys_paths: list[str]
    thread_count: int
    has_objective: bool
    has_user_objects: bool  # which workers get from the queue actor
    table_address: SharedFileAddress | None  # of the driver's copy, if the table is large

    @classmethod
    def from_run(
        cls,
        directory: RunDirectory,
        experiment: Experiment,
        table_address: SharedFileAddress | None = None,
    ) -> Self:
        paths = filter(is_importable_reference, experiment.user_code)
        digests = {path: _compute_module_digest(path) for path in paths}
        sys_paths = [os.path.abspath(path) for path in sys.path] if experiment.user_code else []
        return cls(
            directory.location,
            directory.list_leases(),
            digests,
            sys_paths,
            experiment.thread_count,
            experiment.objective is not None,
            not all(map(is_importable_reference, experiment.user_code)),
            table_address,
        )

    def create_context(
        self, temp_directory: Path, user_objects: Mapping[str, Any] | None = None
    ) -> WorkerContext:
        """Open the run on this node, all of whose workers share `temp_directory`."""
        os.environ.update(build_thread_environment(self.thread_count))
        if not any(file.exists() for file in self.lease_files):
            raise InputError(
                f"It finds no lease file in {self.run_path / 'journal'}. --out must be shared "
                "storage: a bucket, or a mount that every node has at the same path."
            )
        sys.path.extend(path for path in self.sys_paths if path not in sys.path)
        for path, digest in self.module_digests.items():
            if _compute_module_digest(path) != digest:
                raise InputError(f"Its copy of {path!r} differs from the driver's.")
        context = self._read_run(temp_directory, user_objects)
        context.limit_threads()
        return context

    def _read_run(
        self, temp_directory: Path, user_objects: Mapping[str, Any] | None
    ) -> WorkerContext:
        if self.run_path.is_local and not self.table_address:
            return WorkerContext.from_directory(RunDirectory(self.run_path), user_objects)
        with FileLock(temp_directory / "copy.lock"):
            directory = self._get_local_directory(temp_directory)
            # Each worker lists its own descriptor, so the copy can be found while any is alive.
            address_file = temp_directory / "table-addresses.jsonl"
            lines = address_file.read_text().splitlines() if address_file.exists() else []
            addresses = [self.table_address, *(SharedFileAddress(*json.loads(x)) for x in lines)]
            experiment = directory.read_experiment()
            plan = share_table(load_plan(directory, experiment, user_objects, addresses))
            if address := plan.table_address:
                with address_file.open("a") as file:
                    file.write(json.dumps(address) + "\n")
        return WorkerContext(plan)

    def _get_local_directory(self, temp_directory: Path) -> RunDirectory:
        if self.run_path.is_local:
            return RunDirectory(self.run_path)
        copy = RunDirectory(temp_directory / "copy")
        if not (copy / EXPERIMENT).exists():
            (temp_directory / "copy").mkdir(mode=0o700, exist_ok=True)
            for name in (TABLE, EXPERIMENT):
                if (self.run_path / name).exists():
                    (copy / name).write_bytes((self.run_path / name).read_bytes())
        return copy


def remove_cached_run(temp_directory: Path) -> None:
    with FileLock(temp_directory / "copy.lock"):
        shutil.rmtree(temp_directory / "copy", ignore_errors=True)


def _compute_module_digest(import_path: str) -> str:
    module_name = getattr(import_object(import_path), "__module__", "")
    return compute_module_digest(sys.modules.get(module_name))
