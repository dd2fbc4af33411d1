"""What an experiment runs: one search for each entry on each split."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from raysearch.algorithms.goals import Goals
from raysearch.algorithms.search import Search
from raysearch.config.experiment import Experiment, ModelSpec, SearcherSpec
from raysearch.config.goals import build_goals
from raysearch.config.spaces import split_space
from raysearch.data.shared_memory import SharedFile, SharedFileAddress
from raysearch.data.training import TrainingTable
from raysearch.engine.objectives.base import ModelGroup, Objective, check_search_count
from raysearch.engine.objectives.cross_validation import CrossValidationObjective
from raysearch.engine.objectives.function import FunctionObjective
from raysearch.engine.objectives.long_table import LongTableObjective
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.snapshots import Entry
from raysearch.engine.task_types import Split
from raysearch.errors import InputError
from raysearch.models import get_builtin_model
from raysearch.models.user_code import provide_user_objects
from raysearch.storage.directory import RunDirectory
from raysearch.storage.warm_start import WarmStart

# Each worker process gets its own copy of a smaller table.
MIN_SHARED_CELLS = 1_000_000


class Plan:
    """It follows from its arguments alone, so it is the same in every process.

    `user_objects` are the callables and estimators that `experiment` names by placeholder.
    `splitter` is one of `table` whose folds are already computed.
    """

    def __init__(
        self,
        experiment: Experiment,
        table: TrainingTable | None,
        user_objects: Mapping[str, Any] | None = None,
        splitter: RowSplitter | None = None,
    ) -> None:
        self.experiment, self.table = experiment, table
        self.shared_file: SharedFile | None = None  # holds the table and its folds, if set
        self.user_objects = dict(user_objects or {})
        self.warm_start = WarmStart()  # only the driver sets it, since no worker needs it
        self._feature_count = len(table.features) if table is not None else 0
        is_long = experiment.sample_rows is not None
        table_objective = LongTableObjective if is_long else CrossValidationObjective
        with provide_user_objects(self.user_objects):
            self.objective: Objective = (
                FunctionObjective(experiment)
                if table is None
                else table_objective(experiment, table, splitter)
            )

    @property
    def table_address(self) -> SharedFileAddress | None:
        return self.shared_file.get_address() if self.shared_file else None

    @cached_property
    def goals(self) -> Goals:
        return build_goals(self.experiment)

    @cached_property
    def entries(self) -> list[Entry]:
        groups = self.objective.list_model_groups()
        entries = [entry for group in groups for entry in self._build_entries(group)]
        if len({entry.name.casefold() for entry in entries}) < len(entries):
            raise InputError("Two combinations of labels give the same name. Change a `label`.")
        return entries

    @cached_property
    def splits(self) -> list[Split]:
        splits = self.objective.build_splits(len(self.entries))
        check_search_count(len(splits) * len(self.entries))
        return splits

    def validate_searches(self) -> None:
        """Raise, before anything is written, for what would make every candidate fail."""
        splits = self.splits
        for entry in self.entries:
            for spec in entry.models:
                space = split_space(spec.space, spec.conditions)[0]
                Search(space, entry.searcher.name, seed=0, constants=entry.searcher.constants)
        self.objective.validate_splits(splits)

    def get_conditional_defaults(self, spec: ModelSpec) -> dict[str, Any]:
        """Return what a built-in model takes for the parameters that a condition can omit."""
        if not (spec.name and spec.conditions):
            return {}
        model = get_builtin_model(spec.name, self.experiment.task)
        defaults = model.get_default_params(self._feature_count)
        return {name: value for name, value in defaults.items() if name in spec.conditions}

    def _build_entries(self, group: ModelGroup) -> list[Entry]:
        searchers, evaluations = self.experiment.searchers, self.experiment.evaluations
        if len(group.models) == 1:
            (spec,) = group.models
            searchers = spec.searchers or searchers
            if spec.evaluations is not None:
                evaluations = min(spec.evaluations, evaluations or spec.evaluations)
            if not split_space(spec.space)[0].dimensions:
                searchers = [SearcherSpec(name="grid")]  # nothing to search: one fit, no label
        entries = []
        for searcher in searchers:
            name = "-".join(filter(None, [group.preparation, group.label, searcher.label]))
            entries.append(Entry(name, group.preparation, group.models, searcher, evaluations))
        return entries


def share_table(plan: Plan) -> Plan:
    """Return an equal plan whose table and folds are in shared memory, unless they are small."""
    objective = plan.objective
    if plan.shared_file or os.name != "posix" or plan.table is None:
        return plan
    if plan.table.frame.size < MIN_SHARED_CELLS:
        return plan
    assert isinstance(objective, CrossValidationObjective)
    objective.compute_folds(plan.splits)
    file = SharedFile.create((plan.table, objective.splitter))
    shared_plan = _map_plan(file, plan.experiment, plan.user_objects)
    shared_plan.warm_start = plan.warm_start
    return shared_plan


def _map_plan(
    file: SharedFile, experiment: Experiment, user_objects: Mapping[str, Any] | None
) -> Plan:
    table, splitter = file.load_content()
    plan = Plan(experiment, table, user_objects, splitter)
    plan.shared_file = file
    return plan


def load_plan(
    directory: RunDirectory,
    experiment: Experiment,
    user_objects: Mapping[str, Any] | None = None,
    addresses: Iterable[SharedFileAddress | None] = (),
) -> Plan:
    """Map the table from the first of `addresses` that can be opened, or else read it."""
    for address in filter(None, addresses):
        if file := SharedFile.open(address):
            return _map_plan(file, experiment, user_objects)
    return Plan(experiment, None if experiment.objective else directory.read_table(), user_objects)
