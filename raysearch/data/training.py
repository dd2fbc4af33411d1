"""Reading and cleaning of a user's table for training."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from raysearch.data.features import format_columns, read_features
from raysearch.data.folds import compute_group_ids
from raysearch.data.label_leakage import find_label_leaks
from raysearch.data.leakage import Leak, describe_high_correlations, find_leaks
from raysearch.data.limits import MIN_ROWS
from raysearch.data.names import ColumnResolver, quote_value
from raysearch.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from raysearch.data.parsing.cells import FactorizedColumn
from raysearch.data.parsing.columns import ColumnParser
from raysearch.data.raw import CLEANED_KEY, RawTable
from raysearch.data.readers import Source, read_table
from raysearch.data.readers.summary_rows import drop_summary_rows
from raysearch.data.required_columns import TaskName, read_order, read_target, read_weights
from raysearch.data.row_names import read_row_names
from raysearch.data.schema import ClassLabel, Schema
from raysearch.data.target_labels import describe_task, remove_empty_classes
from raysearch.data.target_outliers import find_target_outliers
from raysearch.errors import InputError, format_names


@dataclass(frozen=True)
class TrainingTable:
    """`frame` holds the features, then the target, then any order, group or weight column.

    For classification, the target column holds each row's index into `classes`.
    """

    frame: pd.DataFrame
    target: str
    group: str | None
    order_by: str | None
    features: list[str]
    rows: np.ndarray
    schema: Schema
    notes: list[str]
    synthetic: bool
    warnings: list[str] = field(default_factory=list)  # the notes on possible target leakage
    excluded_rows: list[int] = field(default_factory=list)  # file rows with an implausible target
    leaks: list[Leak] = field(default_factory=list)  # those not accepted with `keep`; never stored
    weight: str | None = None
    task_note: str | None = None  # the note that names the task, if there is one
    row_names: list[str] = field(default_factory=list)  # one per row, or none

    @property
    def task(self) -> TaskName:
        return "classification" if self.classes else "regression"

    @property
    def classes(self) -> list[ClassLabel]:
        """The sorted class labels, which are empty for regression."""
        return self.schema.classes

    @property
    def strata(self) -> np.ndarray | None:
        """Each row's class index, or None for regression."""
        return self.frame[self.target].to_numpy(np.intp) if self.classes else None

    @property
    def sample_weight(self) -> np.ndarray | None:
        """Each row's positive weight, or None without a weight column."""
        return None if self.weight is None else self.frame[self.weight].to_numpy()

    def get_row_name(self, index: int) -> str:
        """Return the name of the row at `index`, or else its number in the user's file."""
        return (self.row_names and self.row_names[index]) or f"row {self.rows[index]}"

    def compute_group_ids(self) -> np.ndarray:
        """Return an ID per row, shared by the duplicates and groups that must be in one fold."""
        # Grouping by class would hold out one class of equal rows and train on the others.
        names = [*self.features, None if self.classes else self.target, self.group]
        columns = [name for name in dict.fromkeys(names) if name is not None]
        return compute_group_ids(self.frame[columns], self.group, bool(self.classes))


def training_table(
    source: Source,
    *,
    target: str,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    categories: Sequence[str] = (),
    group: str | None = None,
    order_by: str | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    required: Sequence[str] = (),
    task: TaskName | None = None,
    weight: str | None = None,
    id_column: str | None = None,
) -> TrainingTable:
    """Read and clean a table.

    Parameters
    ----------
    source : str, path-like or pandas.DataFrame
        A file, a URI, a DataFrame, or `example:NAME`.
    target : str
        The column to predict.
    drop : sequence of str, default=()
        Columns to exclude.
    keep : sequence of str, default=()
        Columns to retain even if they look like identifiers or leak the target. If it includes
        `target`, rows with an implausible target are retained too.
    categories : sequence of str, default=()
        Numeric columns to treat as categorical.
    group : str, optional
        The column whose rows with equal values must be in the same fold.
    order_by : str, optional
        The numeric or date column that orders the rows in time.
    options : ReadOptions, optional
        The sheet, encoding, header row, and number and date formats, if they are ambiguous.
    required : sequence of str, default=()
        Columns to retain, like `keep`, but without accepting a leak that involves them.
    task : {"regression", "classification"}, optional
        By default, a text, boolean or two-valued target is classification.
    weight : str, optional
        The column of sample weights, which is not a feature.
    id_column : str, optional
        The column that names the rows. It is a feature only if in `keep` or `categories`.
        By default, a column that is excluded as an identifier.

    Returns
    -------
    TrainingTable
        Its `notes` name every row and column that was excluded.

    Examples
    --------
    >>> table = training_table("example:nuclear", target="cost")
    >>> len(table.frame), "cap" in table.features
    (32, True)
    """
    roles = [name for name in (target, group, order_by, weight, id_column) if name is not None]
    table = read_table(
        source, options, expected=roles, skip=[n for n in drop if n not in (weight, id_column)]
    )
    resolver = ColumnResolver([*table.names, *table.skipped_columns])
    target = resolver.resolve_name(target)
    group = None if group is None else resolver.resolve_name(group)
    order_by = None if order_by is None else resolver.resolve_name(order_by)
    weight = None if weight is None else resolver.resolve_name(weight)
    id_column = None if id_column is None else resolver.resolve_name(id_column)
    if id_column == target:
        raise InputError(f"{target!r} is the target, so it cannot be the --id column.")
    drop, keep, categories = (
        [*map(resolver.resolve_name, names)] for names in (drop, keep, categories)
    )
    accepted_columns, keep = set(keep), [*keep, *map(resolver.resolve_name, required)]
    _check_roles(table, target, drop, keep, categories, [group, order_by])
    if weight is not None and weight in (target, group, order_by, *keep, *categories):
        raise InputError(
            f"{weight!r} holds the weights, so it cannot be the target or a feature, or split the "
            "rows. Copy it to a second column for that."
        )

    parser = ColumnParser(table, options)
    drop_summary_rows(table)
    remaining = drop_columns(table, drop)
    _check_row_count(table)
    values, classes = _read_role_columns(parser, target, order_by, weight, task)
    y = values[target]

    non_features = {target, group, weight} | ({id_column} - {*keep, *categories})
    if table.cleaned:
        keep = [*keep, *table.names[: table.names.index(target)]]
        non_features |= {order_by} - set(keep)
    candidates = [name for name in remaining if name not in non_features]
    note_count = len(table.notes)
    columns, features = read_features(parser, candidates, y, set(keep), categories)
    excluded_rows: list[int] = []
    if features and not (classes or table.cleaned or target in accepted_columns):
        is_outlier = find_target_outliers(pd.DataFrame(columns, copy=False), y)
        if is_outlier.any():
            excluded_rows = table.row_numbers[is_outlier].tolist()
            # The features are read again, so that their ranges, levels and notes omit these rows.
            del table.notes[note_count:]
            table.drop_rows(is_outlier, _describe_outliers(target, y[is_outlier]))
            values = {name: column[~is_outlier] for name, column in values.items()}
            y = values[target]
            columns, features = read_features(parser, candidates, y, set(keep), categories)
    if not features:
        raise InputError(
            " ".join([f"No column is left to estimate {target!r} from.", *table.notes])
        )
    feature_names = list(columns)
    unused = [name for name in candidates if name not in columns]
    row_names = read_row_names(table, id_column, unused)
    columns |= {name: column for name, column in values.items() if name not in columns}
    if group is not None and group not in columns:
        columns[group] = labels = FactorizedColumn.from_series(
            table.get_column(group)
        ).to_categorical()
        if labels.isna().all():
            raise InputError(f"The group column {group!r} is empty.")
    frame = pd.DataFrame(columns, copy=False)
    frame.columns.name = CLEANED_KEY
    find_leakage = find_label_leaks if classes else _find_numeric_leaks
    leaks, suspicions = find_leakage(frame[feature_names], frame[target])
    warnings = [
        f"{leak.description} The measured error holds only if that is known before the target is."
        for leak in leaks
    ]
    warnings += suspicions
    task_note = None if task == "regression" else describe_task(target, y, classes)
    unaccepted_leaks = [leak for leak in leaks if accepted_columns.isdisjoint(leak.columns)]
    return TrainingTable(
        frame=frame,
        target=target,
        group=group,
        order_by=order_by,
        features=feature_names,
        rows=table.row_numbers,
        schema=Schema(
            features=features, detected_format=parser.get_detected_format(), classes=classes
        ),
        notes=[*filter(None, [task_note]), *table.notes, *warnings],
        synthetic=table.synthetic,
        warnings=warnings,
        excluded_rows=excluded_rows,
        leaks=[] if table.cleaned else unaccepted_leaks,
        weight=weight,
        task_note=task_note,
        row_names=row_names,
    )


def _read_role_columns(
    parser: ColumnParser,
    target: str,
    order_by: str | None,
    weight: str | None,
    task: TaskName | None,
) -> tuple[dict[str, np.ndarray], list[ClassLabel]]:
    """Return the target, order and weight columns, by name, and the classes. Drop unusable rows."""
    table = parser.table
    y, classes = read_target(parser, target, task)
    values = {target: y}
    for name, read_column in ((order_by, read_order), (weight, read_weights)):
        if name is not None:
            previous_indices = table.row_indices
            column = read_column(parser, name)
            is_kept = np.isin(previous_indices, table.row_indices)
            values = {key: other[is_kept] for key, other in values.items()} | {name: column}
    _check_row_count(table)
    if classes and len(values[target]) < len(y):
        values[target], classes = remove_empty_classes(values[target], classes)
    if (y := values[target]).min() == y.max():
        if classes:
            raise InputError(
                f"The target {target!r} has only one class, {quote_value(classes[0])}, in every "
                "row: classification needs at least two."
            )
        raise InputError(f"The target {target!r} is {y[0]:g} in every row: nothing to estimate.")
    return values, classes


def _find_numeric_leaks(features: pd.DataFrame, target: pd.Series) -> tuple[list[Leak], list[str]]:
    leaks = find_leaks(features, target)
    target_copies = {leak.columns[0] for leak in leaks if len(leak.columns) == 1}
    other_features = [name for name in features.columns if name not in target_copies]
    return leaks, describe_high_correlations(features[other_features], target)


def _describe_outliers(target: str, values: np.ndarray) -> str:
    formatted = format_names(dict.fromkeys(f"{value:,.12g}" for value in values))
    return (
        f"{target!r} is {formatted}, far from what the other rows imply, as a placeholder or a "
        f"typing error would be. If that is correct, add --keep {shlex.quote(target)}"
    )


def drop_columns(table: RawTable, drop: Sequence[str]) -> list[str]:
    """Return the names of the columns not in `drop`, and add a note that lists the others."""
    drop = [*map(ColumnResolver([*table.names, *table.skipped_columns]).resolve_name, drop)]
    if drop:
        table.notes.append(f"Left out {format_columns(drop)}, as asked.")
    return [name for name in table.names if name not in drop]


def _check_roles(
    table: RawTable,
    target: str,
    drop: Sequence[str],
    keep: Sequence[str],
    categories: Sequence[str],
    split_columns: Sequence[str | None],
) -> None:
    if target in table.duplicate_names:
        raise InputError(f"Several columns are named {target!r}. Rename all but the target.")
    if target in (*drop, *categories, *split_columns):
        raise InputError(
            f"{target!r} is the target, so it cannot be dropped, be a category, or split the rows."
        )
    if conflicts := [name for name in drop if name in keep]:
        raise InputError(f"Asked both to drop and to use {format_columns(conflicts)}.")
    if split_columns[1] in categories:
        raise InputError(f"{split_columns[1]!r} orders the rows, so it cannot be a category.")


def _check_row_count(table: RawTable) -> None:
    if len(table) < MIN_ROWS:
        problem = f"The table has {len(table)} usable rows; at least {MIN_ROWS} are needed."
        raise InputError(" ".join([problem, *table.notes]))
