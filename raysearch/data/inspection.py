"""Summary statistics of a parsed table, for the `inspect` command."""

from collections.abc import Sequence
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from raysearch.data.features import read_features
from raysearch.data.folds import compute_group_ids
from raysearch.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from raysearch.data.parsing.columns import ColumnParser
from raysearch.data.preparation.statistics import (
    compute_box_statistics,
    compute_correlations,
    compute_sampling_adequacy,
    compute_z_scores,
    get_numeric_columns,
    to_matrix,
)
from raysearch.data.readers import Source, read_table
from raysearch.data.readers.summary_rows import drop_summary_rows
from raysearch.data.required_columns import TaskName
from raysearch.data.schema import Feature
from raysearch.data.training import drop_columns, training_table
from raysearch.errors import InputError, make_unknown_name_error

STRONG_CORRELATION = 0.8
MAX_LISTED_ITEMS = 100
MAX_ANALYSED_ROWS = 20_000
MAX_BIN_COUNT, MAX_TREE_ROWS = 16, 2_000


def inspect_table(
    source: Source,
    target: str | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    drop: Sequence[str] = (),
    task: str | None = None,
) -> dict[str, Any]:
    """Return JSON-serialisable statistics. With `target`, they describe the training table."""
    if task is not None and task not in get_args(TaskName):
        raise make_unknown_name_error("task", task, get_args(TaskName))
    if task is not None and target is None:
        raise InputError("--task describes the target, so it needs --target.")
    classes: list[dict[str, Any]] = []
    if target is None:
        frame, rows, features, notes, synthetic = _read_without_target(source, options, drop)
    else:
        table = training_table(
            source, target=target, drop=drop, options=options, task=cast(TaskName | None, task)
        )
        frame, rows, notes, synthetic = table.frame, table.rows, table.notes, table.synthetic
        target, y = table.target, frame[table.target]
        task, features = table.task, list(table.schema.features)
        if table.classes:
            counts = zip(table.classes, np.bincount(y.astype(int)).tolist(), strict=True)
            classes = [{"label": label, "rows": count} for label, count in counts]
        else:
            features.append(Feature(name=target, kind="number", low=y.min(), high=y.max()))

    sample = frame
    if len(frame) > MAX_ANALYSED_ROWS:
        sample = frame.sample(MAX_ANALYSED_ROWS, random_state=0)
        notes.append(f"Correlations and rankings come from {len(sample):,} rows taken at random.")
    inputs = sample if target is None else sample.drop(columns=target)
    names = get_numeric_columns(inputs)
    x = to_matrix(inputs, names)
    is_duplicate = pd.Series(compute_group_ids(frame, None)).duplicated().to_numpy()
    return {
        "rows": len(frame),
        "target": target,
        "task": task,
        "classes": classes,
        "synthetic": synthetic,
        "notes": notes,
        "columns": [_describe_column(feature, frame[feature.name], rows) for feature in features],
        "duplicates": _summarize_rows(rows[is_duplicate]),
        "correlations": _find_correlated_pairs(x, names),
        "adequacy": compute_sampling_adequacy(compute_correlations(compute_z_scores(x)), len(x))
        if len(names) > 1
        else None,
        "rankings": []
        if target is None
        else _rank_features(inputs, sample[target].to_numpy(), bool(classes)),
    }


def _read_without_target(
    source: Source, options: ReadOptions, drop: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray, list[Feature], list[str], bool]:
    table = read_table(source, options, skip=drop)
    drop_summary_rows(table)
    if not len(table):
        raise InputError("The table has no rows under its header.")
    names = drop_columns(table, drop)
    columns, features = read_features(ColumnParser(table, options), names, None)
    if not features:
        raise InputError(" ".join(["The table has no usable column.", *table.notes]))
    return (
        pd.DataFrame(columns, copy=False),
        table.row_numbers,
        features,
        table.notes,
        table.synthetic,
    )


def _summarize_rows(rows: np.ndarray) -> dict[str, Any]:
    return {"count": len(rows), "rows": rows[:MAX_LISTED_ITEMS].tolist()}


def _describe_column(feature: Feature, column: pd.Series, rows: np.ndarray) -> dict[str, Any]:
    description = {"name": feature.name, "kind": feature.kind, "gaps": int(column.isna().sum())}
    if feature.kind == "category":
        top_levels = list(column.value_counts().index[:5])
        return description | {"categories": len(feature.levels), "commonest": top_levels}
    values = column.to_numpy()
    box = compute_box_statistics(values[~np.isnan(values)])
    is_outlier = (values < box["lower"]) | (values > box["upper"])
    # The box-plot rule does not apply to a binary column or to a zero interquartile range.
    is_outlier &= box["q1"] < box["q3"] and ((values > feature.low) & (values < feature.high)).any()
    return description | {
        "unit": feature.unit,
        "low": feature.low,
        "median": box["median"],
        "high": feature.high,
        "outliers": _summarize_rows(rows[is_outlier]),
    }


def _find_correlated_pairs(x: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    correlations = np.triu(compute_correlations(x), 1)
    pairs = np.argwhere(np.abs(correlations) >= STRONG_CORRELATION)
    strongest = pairs[
        np.argsort(-np.abs(correlations[tuple(pairs.T)]), kind="stable")[:MAX_LISTED_ITEMS]
    ]
    return {
        "threshold": STRONG_CORRELATION,
        "count": len(pairs),
        "pairs": [
            {"feature": names[i], "other": names[j], "r": float(correlations[i, j])}
            for i, j in strongest
        ],
    }


def _rank_features(
    features: pd.DataFrame, y: np.ndarray, has_classes: bool
) -> list[dict[str, Any]]:
    """Return each feature's scores, sorted by mean rank."""
    scores = _score_for_classes(features, y) if has_classes else _score_for_numbers(features, y)
    order = scores.rank(ascending=False).mean(axis=1).argsort(kind="stable")
    scores.insert(0, "feature", list(features.columns))
    return scores.iloc[order].to_dict("records")


def _score_for_classes(features: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """Neither score depends on the order of the classes."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import mutual_info_score

    labels = y.astype(int)
    bin_count = int(np.clip(np.sqrt(len(y) / 5), 2, MAX_BIN_COUNT))
    codes = np.column_stack([_bin_column(column, bin_count) for _, column in features.items()])
    # Subtracting the score of shuffled labels removes the bias towards columns with many bins.
    shuffled = np.random.default_rng(0).permutation(labels)
    information = [
        max(mutual_info_score(labels, column) - mutual_info_score(shuffled, column), 0.0)
        for column in codes.T
    ]
    forest = RandomForestClassifier(
        max_depth=8, max_samples=min(len(y), MAX_TREE_ROWS), random_state=0
    ).fit(codes, labels)
    return pd.DataFrame(
        {"mutual_information": information, "importance": forest.feature_importances_}
    )


def _bin_column(column: pd.Series, bin_count: int) -> np.ndarray:
    """Return quantile bins, or codes by frequency with the rare labels merged. Missing is -1."""
    if not pd.api.types.is_numeric_dtype(column):
        codes = column.value_counts().index.astype(object).get_indexer(pd.Index(column, object))
        return np.minimum(codes, bin_count)
    is_discrete = column.nunique() <= bin_count
    ranks = column.rank(method="dense") if is_discrete else column.rank(pct=True) * bin_count
    return np.ceil(ranks.fillna(-1).to_numpy()).astype(int)


def _score_for_numbers(features: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    from raysearch.data.preparation import feature_selection

    selectors = {
        "pearson": feature_selection.PearsonSelector(),
        "importance": feature_selection.ImportanceSelector(),
        "grey": feature_selection.GreyRelationalSelector(),
        "vip": feature_selection.VipSelector(),
    }
    return pd.DataFrame(
        {name: selector.fit(features, y).scores_ for name, selector in selectors.items()}
    )
