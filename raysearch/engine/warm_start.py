"""What a new run takes from an earlier one."""

import math
from collections import defaultdict

from raysearch.algorithms.goals import Goals, is_feasible
from raysearch.config.experiment import Experiment
from raysearch.config.goals import build_goals
from raysearch.data.storage_path import StoragePath
from raysearch.data.training import TrainingTable
from raysearch.errors import InputError, format_names, sanitize_message
from raysearch.storage.directory import WARM_START, RunDirectory
from raysearch.storage.records import FULL_DATA_SPLIT
from raysearch.storage.warm_start import PriorTrial, WarmStart, read_prior_trials, read_warm_start

TABLE_STARTS_PER_MODEL = 3
# With the rows, these decide which rows each outer fold holds out.
SPLIT_SETTINGS = {"seed", "outer_folds", "test", "test_rows", "repeats", "task"}


def collect_warm_start(experiment: Experiment, table: TrainingTable | None) -> WarmStart:
    """Read `experiment.warm_start`, which is a run or the `warm_start.json` of one."""
    location = StoragePath.from_uri(experiment.warm_start or "")
    if location.name == WARM_START:
        return read_warm_start(location)
    directory, source = RunDirectory(location), sanitize_message(str(location))
    earlier = directory.read_experiment()
    if bool(earlier.objective) != bool(experiment.objective):
        kinds = ["a table", "an objective"][:: -1 if earlier.objective else 1]
        raise InputError(f"warm_start names a run of {kinds[0]}, and this is one of {kinds[1]}.")
    if not (trials := read_prior_trials(location)):
        raise InputError(f"warm_start names the run {source}, which has no completed trial.")
    if table is None:
        _check_metrics(trials, experiment)
        return WarmStart(source, trials)
    # A configuration that was chosen on a fold's held-out rows would flatter that fold's error.
    if not _has_same_splits(directory, earlier, experiment, table):
        trials = [trial for trial in trials if trial.split == FULL_DATA_SPLIT]
    return WarmStart(source, _select_table_starts(trials, earlier, experiment))


def rank_prior_trials(trials: list[PriorTrial], goals: Goals) -> list[PriorTrial]:
    """Sort `trials` by feasibility, then by the objectives that they have, the best first."""

    def compute_key(trial: PriorTrial) -> tuple[float, ...]:
        outcome = goals.to_outcome(trial.metrics)
        losses = (math.inf if math.isnan(loss) else loss for loss in outcome.losses)
        return not is_feasible(outcome), *losses

    return sorted(trials, key=compute_key)


def _check_metrics(trials: list[PriorTrial], experiment: Experiment) -> None:
    known = sorted({name for trial in trials for name in trial.metrics})
    if set(known).isdisjoint(experiment.metrics):
        raise InputError(
            f"warm_start names a run without the metric {experiment.primary_metric!r}. "
            f"Its trials have: {format_names(known)}."
        )


def _has_same_splits(
    directory: RunDirectory, earlier: Experiment, experiment: Experiment, table: TrainingTable
) -> bool:
    if earlier.model_dump(include=SPLIT_SETTINGS) != experiment.model_dump(include=SPLIT_SETTINGS):
        return False
    other = directory.read_table()
    roles = [(item.target, item.group, item.order_by) for item in (table, other)]
    return roles[0] == roles[1] and other.frame.equals(table.frame.reset_index(drop=True))


def _select_table_starts(
    trials: list[PriorTrial], earlier: Experiment, experiment: Experiment
) -> list[PriorTrial]:
    """Keep the best few trials of each split, for each model that both runs have."""
    sources = {(spec.label, spec.name) for spec in experiment.models}
    labels = {spec.label for spec in earlier.models if (spec.label, spec.name) in sources}
    if not labels:
        raise InputError(
            "warm_start names a run with none of this run's models. It has: "
            f"{format_names(spec.label for spec in earlier.models)}."
        )
    groups: defaultdict[tuple[str, str], list[PriorTrial]] = defaultdict(list)
    for trial in rank_prior_trials(trials, build_goals(earlier)):
        if trial.model in labels:
            groups[trial.split, trial.model].append(trial)
    return [trial for group in groups.values() for trial in group[:TABLE_STARTS_PER_MODEL]]
