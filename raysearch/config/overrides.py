"""Merging an experiment file's settings with the options that override them."""

import os
from collections.abc import Mapping
from typing import Any

from raysearch.config.experiment import Execution, Experiment
from raysearch.data.storage_path import StoragePath
from raysearch.errors import InputError, make_unknown_name_error

PLURALS = {"model": "models", "searcher": "searchers"}
OTHER_OPTIONS = ("callbacks", "column", "out", "trust", *PLURALS)


def normalize_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Reject unknown keys, and replace singular keys by their plurals."""
    valid_keys = [*Experiment.model_fields, *Execution.model_fields, *OTHER_OPTIONS]
    for key in settings.keys() - set(valid_keys):
        raise make_unknown_name_error("setting", key, valid_keys)
    for singular, plural in PLURALS.items():
        if singular in settings and plural in settings:
            raise InputError(f"Give {singular} or {plural}, not both.")
    return {PLURALS.get(key, key): value for key, value in settings.items()}


def apply_overrides(file_settings: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Apply `options`, and remove the file's settings that conflict with them."""
    settings = dict(file_settings)
    if "data" in options and "data" in file_settings:
        settings.pop("title", None)
    if "outer_folds" in options:
        settings.pop("test", None)
    if "models" in options:
        settings.pop("automatic", None)
    if "searchers" in options and "models" in settings:
        models = (
            settings["models"] if isinstance(settings["models"], list) else [settings["models"]]
        )
        settings["models"] = [{**m, "searchers": []} if isinstance(m, dict) else m for m in models]
    return settings | options


def resolve_relative_path(file: StoragePath, path: str) -> str:
    """Resolve a `path` from an experiment file against that file's directory."""
    if ":" in path or os.path.isabs(path) or path.startswith("~"):
        return path
    return f"{str(file).removesuffix(file.name)}{path}"
