"""The defaults that follow the row count of a long table."""

import math

import pandas as pd

from raysearch.config.experiment import Experiment
from raysearch.data.training import TrainingTable
from raysearch.errors import InputError
from raysearch.models import list_automatic_names
from raysearch.models.fidelity import TableShape
from raysearch.models.solvers.screening import MIN_WIDE_FEATURES

# Up to this row count, every candidate is cross-validated on all rows.
MAX_SHORT_ROWS = 5_000
# A split holds this fraction of the rows within these bounds, but at most MAX_SPLIT_FRACTION.
SPLIT_FRACTION, MAX_SPLIT_FRACTION, MAX_SPLIT_ROWS = 0.08, 0.2, 50_000
MIN_TEST_ROWS, MIN_VALIDATION_ROWS = 4_000, 8_000
# With fewer groups, the error depends on which are held out, so every fold is kept.
MIN_SPLIT_GROUPS = 50
MIN_SAMPLE_ROWS, MIN_SAMPLE_FRACTION, MAX_SAMPLE_FRACTION = 4_000, 1 / 50, 1 / 4
SAMPLE_ROWS_PER_SECOND = 100  # a longer time limit is better spent on a larger sample
MIN_SAMPLE_CLASS_ROWS = 50
MAX_RUNG_RATIO, MIN_EVALUATIONS_PER_RUNG = 12, 3
# The automatic mode omits these from this row count. They learn from a bounded number of rows, and
# each costs more to evaluate once than a dozen XGBoost trials.
MAX_TRAINING_ROWS = {"svr": 20_000, "lssvm-ard": 20_000, "forest": 30_000}
# It omits these from long and wide tables, where they are slow and add little.
SMALL_TABLE_MODELS = ("lssvm-robust", "extra-trees")


def resolve_row_settings(
    original: Experiment, experiment: Experiment, table: TrainingTable
) -> None:
    """Fill in the splits and samples of a long table in place. Explicit settings are kept."""
    row_count, explicit = len(table.frame), original.model_fields_set
    is_requested = original.validation_rows or original.shared_search
    is_requested = is_requested or original.sample_rows is not None
    is_excluded = experiment.published or experiment.folds == "loo"
    if is_requested and is_excluded:
        raise InputError(
            "sample_rows, validation_rows and shared_search cannot be combined with `published` "
            "or with `folds: loo`."
        )
    if is_excluded or not (is_requested or row_count > MAX_SHORT_ROWS):
        return
    has_few_groups = table.group and table.frame[table.group].nunique() < MIN_SPLIT_GROUPS
    uses_single_splits = row_count > MAX_SHORT_ROWS and not has_few_groups
    has_outer_settings = experiment.compare or experiment.repeats > 1 or "outer_folds" in explicit
    if experiment.shared_search is None:
        experiment.shared_search = uses_single_splits and not (has_outer_settings or original.test)
    if experiment.shared_search:
        if experiment.compare or experiment.repeats > 1:
            raise InputError("shared_search has one held-out split, so it cannot be repeated.")
        experiment.test = experiment.test or min(
            _count_split_rows(row_count, MIN_TEST_ROWS), math.ceil(MAX_SPLIT_FRACTION * row_count)
        )
    if uses_single_splits and not explicit & {"folds", "validation_rows"}:
        experiment.validation_rows = _count_split_rows(row_count, MIN_VALIDATION_ROWS)
    if experiment.sample_rows is None:
        experiment.sample_rows = _plan_sample_rows(experiment, table)
    experiment.sample_rows = sorted(set(experiment.sample_rows))


def list_automatic_models(experiment: Experiment, table: TrainingTable) -> list[str]:
    row_count = 0 if experiment.sample_rows is None else len(table.frame)
    names = list_automatic_names(table.task)
    if row_count or len(table.features) >= MIN_WIDE_FEATURES:
        names = [name for name in names if name not in SMALL_TABLE_MODELS]
    return [name for name in names if row_count < MAX_TRAINING_ROWS.get(name, math.inf)]


def measure_long_table(experiment: Experiment, table: TrainingTable) -> TableShape | None:
    """Return None unless the experiment promotes candidates."""
    return None if experiment.sample_rows is None else measure_table(table, len(table.frame))


def measure_table(table: TrainingTable, row_count: int) -> TableShape:
    dtypes = table.frame.dtypes[table.features]
    counts = [len(dtype.categories) for dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)]
    output_count = len(table.classes) if len(table.classes) > 2 else 1
    return TableShape(row_count, len(table.features), output_count, max(counts, default=0))


def _count_split_rows(row_count: int, min_count: int) -> int:
    return min(max(round(SPLIT_FRACTION * row_count), min_count), MAX_SPLIT_ROWS)


def _plan_sample_rows(experiment: Experiment, table: TrainingTable) -> list[int]:
    """Return the row counts of up to two rungs below the full size, if the budget covers them."""
    row_count = len(table.frame)
    minimums = [MIN_SAMPLE_ROWS, MIN_SAMPLE_FRACTION * row_count]
    minimums.append(SAMPLE_ROWS_PER_SECOND * (experiment.time or 0))
    if table.classes:
        rarest_count = table.frame[table.target].value_counts().min()
        minimums.append(MIN_SAMPLE_CLASS_ROWS * row_count / max(rarest_count, 1))
    first = min(max(minimums), MAX_SAMPLE_FRACTION * row_count)
    sizes = [first, math.sqrt(first * row_count)][: 1 + (row_count > MAX_RUNG_RATIO * first)]
    while sizes and (experiment.evaluations or math.inf) < MIN_EVALUATIONS_PER_RUNG * (
        len(sizes) + 1
    ):
        sizes.pop()
    return [int(float(f"{size:.2g}")) for size in sizes if size >= 100]
