"""From an experiment file, options or both, to one validated experiment and its table."""

import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from raysearch.config.column_mapping import remap_columns
from raysearch.config.experiment import Execution, Experiment
from raysearch.config.experiment_file import read_settings
from raysearch.config.options import PathLike
from raysearch.config.overrides import apply_overrides, normalize_keys, resolve_relative_path
from raysearch.config.papers import PREFIX as PAPER_PREFIX
from raysearch.config.papers import get_paper_path
from raysearch.config.validation import validate_settings
from raysearch.data.leakage import reject_leaks
from raysearch.data.readers import examples, read_table
from raysearch.data.steps import get_step_columns
from raysearch.data.storage_path import StoragePath
from raysearch.data.training import TrainingTable, training_table
from raysearch.errors import InputError
from raysearch.storage.directory import (
    EXPERIMENT,
    TABLE,
    RunDirectory,
    check_trust,
    parse_stored_settings,
)

TABLE_SETTINGS = {
    "target",
    "drop",
    "keep",
    "categories",
    "group",
    "order_by",
    "weight",
    "id",
    "task",
}


@dataclass(frozen=True)
class RunRequest:
    experiment: Experiment
    table: TrainingTable | None
    output_path: PathLike | None
    execution: Execution


def build_request(source: PathLike | Mapping[str, Any], options: Mapping[str, Any]) -> RunRequest:
    paper = source if isinstance(source, str) and source.startswith(PAPER_PREFIX) else None
    if paper:
        source = get_paper_path(paper)
    if isinstance(source, Mapping):
        file, file_settings = None, dict(source)
    else:
        file = StoragePath.from_uri(source)
        file_settings = read_settings(file)
    options = normalize_keys({name: value for name, value in options.items() if value is not None})
    trust = normalize_trusted_paths(options.pop("trust", ()))
    source_run = None if file is None else _find_source_run(file, file_settings)
    file_settings = normalize_keys(file_settings)
    for key in ("data", "warm_start"):
        if file is not None and isinstance(file_settings.get(key), str):
            file_settings[key] = resolve_relative_path(file, file_settings[key])
    settings = apply_overrides(file_settings, options)
    data, output_path = settings.pop("data", None), settings.pop("out", None)
    column_pairs = settings.pop("column", ())
    is_example = str(file_settings.get("data")).startswith(examples.EXAMPLE_PREFIX)
    replaces_example = is_example and "data" in options
    if column_pairs and not replaces_example:
        raise InputError("--column goes with --data, where that replaces an example table.")
    if isinstance(data, str | os.PathLike):
        settings["data"] = os.fspath(data)
    execution_settings = {k: settings.pop(k) for k in Execution.model_fields if k in settings}
    experiment = validate_settings(Experiment, settings)
    execution = validate_settings(Execution, execution_settings)
    if source_run is not None:
        check_trust([] if "models" in options else experiment.import_paths, trust)
    elif file is not None and file.is_local and experiment.import_paths:
        _add_to_sys_path(resolve_relative_path(file, ""))
    if experiment.objective is not None:
        table = None
    elif source_run is not None and data == str(source_run / TABLE):
        table = _load_stored_table(source_run, options)
    elif replaces_example:
        columns = read_table(data, experiment.read_options, [experiment.target or ""]).names
        notes = remap_columns(experiment, columns, column_pairs, options.keys())
        table = _load_table(experiment, data)
        table.notes.extend(notes)
    else:
        table = _load_table(experiment, data)
    if paper and table is not None and table.classes:
        raise InputError(
            f"{paper} is a regression workflow, but {table.target!r} holds classes. "
            "Use `raysearch fit` or `raysearch compare` to classify it."
        )
    return RunRequest(experiment, table, output_path, execution)


def normalize_trusted_paths(trust: Collection[str]) -> list[str]:
    if not isinstance(trust, Collection):
        raise InputError(f"trust takes the import paths to allow, not {trust!r}.")
    return [trust] if isinstance(trust, str) else list(trust)


def _add_to_sys_path(directory: str) -> None:
    if directory not in sys.path:
        sys.path.append(directory)


def _find_source_run(file: StoragePath, settings: dict[str, Any]) -> RunDirectory | None:
    """Return the run that wrote `file`, or None if the user wrote it."""
    directory = RunDirectory(resolve_relative_path(file, ""))
    is_in_run = file.name == EXPERIMENT and (directory / "journal").exists()
    if "format" not in settings and not is_in_run:
        return None
    parse_stored_settings(settings, file)  # so that it can set neither `address` nor `out`
    return directory


def _load_stored_table(directory: RunDirectory, options: Mapping[str, Any]) -> TrainingTable:
    for name in options.keys() & TABLE_SETTINGS:
        raise InputError(f"A run's table is stored already cleaned, so {name} needs --data too.")
    return directory.read_table()


def _load_table(experiment: Experiment, data: PathLike | pd.DataFrame | None) -> TrainingTable:
    if data is None:
        raise InputError("Name the table to learn from, with --data or `data:`.")
    table = training_table(
        data,
        target=experiment.target or "",
        drop=experiment.drop,
        keep=experiment.keep,
        categories=experiment.categories,
        group=experiment.group,
        order_by=experiment.order_by,
        task=experiment.task,
        weight=experiment.weight,
        id_column=experiment.id,
        options=experiment.read_options,
        required=get_step_columns(experiment.all_steps),
    )
    reject_leaks(table.leaks)
    return table
