"""Remapping the columns of an experiment written for an example table to a user's table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from raysearch.config.experiment import Experiment
from raysearch.data.features import format_columns
from raysearch.data.names import ColumnResolver
from raysearch.data.steps import OrdinalStep, PcaStep, Step
from raysearch.errors import InputError, make_unknown_name_error

COLUMN_SETTINGS = ("drop", "keep", "categories", "group", "order_by", "weight", "id")
# A step is skipped if the column in one of its REQUIRED_KEYS is missing.
REQUIRED_KEYS, OPTIONAL_KEYS = ("by", "index", "column"), ("columns", "keep", "drop")
REMAPPING_HINT = "To use a column of yours in place of one of these, add --column THEIRS=YOURS."

Pairs = str | Sequence[str] | Mapping[str, str]


def remap_columns(
    experiment: Experiment, columns: Sequence[str], pairs: Pairs, explicit_settings: Collection[str]
) -> list[str]:
    """Rename the columns in `pairs` and remove references to missing ones, in place.

    Return notes on what was skipped. Settings in `explicit_settings` are left unchanged.
    """
    names = ColumnResolver(columns)
    remapper = _ColumnRemapper(
        names, {old: names.resolve_name(new) for old, new in _parse_pairs(pairs).items()}
    )
    target = names.resolve_name(experiment.target or "")
    remapper.excluded = {target}
    for setting in COLUMN_SETTINGS:
        value = getattr(experiment, setting)
        if value and setting not in explicit_settings:
            resolved = remapper.resolve_columns(
                [value] if isinstance(value, str) else value, f"`{setting}`"
            )
            new_names = list(resolved.values())
            setattr(
                experiment,
                setting,
                next(iter(new_names), None) if isinstance(value, str) else new_names,
            )
    remapper.excluded |= {*map(names.resolve_name, experiment.drop)}
    if "preparation" not in explicit_settings:
        experiment.preparation = remapper.remap_steps(experiment.preparation)
    if "preparations" not in explicit_settings:
        experiment.preparations = {
            k: remapper.remap_steps(v) for k, v in experiment.preparations.items()
        }
    for name in remapper.renames.keys() - remapper.referenced:
        raise make_unknown_name_error(
            "column in the experiment called", name, sorted(remapper.referenced)
        )
    return [*dict.fromkeys(remapper.notes), *[REMAPPING_HINT] * bool(remapper.notes)]


def _parse_pairs(pairs: Pairs) -> Mapping[str, str]:
    if isinstance(pairs, Mapping):
        return pairs
    split = [str(pair).partition("=") for pair in ([pairs] if isinstance(pairs, str) else pairs)]
    for old, separator, new in split:
        if not (old and new):
            raise InputError(f"--column takes THEIRS=YOURS, not {old + separator + new!r}.")
    return {old.strip(): new for old, _, new in split}


class _ColumnRemapper:
    def __init__(self, names: ColumnResolver, renames: Mapping[str, str]) -> None:
        self.names, self.renames = names, renames
        self.excluded: set[str] = set()
        self.referenced: set[str] = set()
        self.notes: list[str] = []

    def resolve_columns(self, columns: Collection[str], setting: str) -> dict[str, str]:
        """Map each of `columns` to its name in the table, and note those that are missing."""
        resolved, missing = self._match_columns(columns)
        if missing:
            verb = "Ran" if resolved else "Skipped"
            self._add_note(f"{verb} {setting}" + " in part" * bool(resolved), missing)
        return resolved

    def remap_steps(self, steps: Sequence[Step]) -> list[Step]:
        remapped: list[Step] = []
        for index, step in enumerate(steps):
            if isinstance(step, PcaStep):  # later steps name its components
                return [*remapped, *steps[index:]]
            remapped += self._remap_step(step)
        return remapped

    def _remap_step(self, step: Step) -> list[Step]:
        settings: dict[str, Any] = step.model_dump()
        resolved, missing = self._match_columns(step.get_referenced_columns())
        required = [settings[key] for key in REQUIRED_KEYS if settings.get(key)]
        if not resolved.keys() >= set(required) or (isinstance(step, OrdinalStep) and not resolved):
            self._add_note(f"Skipped the {step.step} step", missing)
            return []
        if missing:
            self._add_note(f"Ran the {step.step} step in part", missing)
        for key, value in settings.items():
            if key in REQUIRED_KEYS and value:
                settings[key] = resolved[value]
            elif key in OPTIONAL_KEYS and isinstance(value, dict):
                settings[key] = {resolved[name]: value[name] for name in value if name in resolved}
            elif key in OPTIONAL_KEYS:
                settings[key] = [resolved[name] for name in value if name in resolved]
        return [step.model_copy(update=settings)]

    def _match_columns(self, columns: Collection[str]) -> tuple[dict[str, str], list[str]]:
        self.referenced.update(columns)
        matches = {name: self.renames.get(name) or self.names.get_name(name) for name in columns}
        resolved = {old: new for old, new in matches.items() if new and new not in self.excluded}
        return resolved, [name for name in matches if name not in resolved]

    def _add_note(self, outcome: str, missing: list[str]) -> None:
        self.notes.append(f"{outcome}: this table's features have no {format_columns(missing)}.")
