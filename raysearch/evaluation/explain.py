"""Explanations of predictions: Shapley values, partial dependence and nearest training rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysearch.data.schema import Feature
from raysearch.errors import InputError
from raysearch.evaluation.formatting import format_feature_value, format_number
from raysearch.evaluation.intervals import NO_ESTIMATE_WARNING, find_empty_rows
from raysearch.evaluation.mixing import Predict, predict_mixed_rows

MAX_GRID_POINTS, MAX_GRID_LEVELS, BACKGROUND_ROW_COUNT = 14, 8, 20
MAX_REFERENCES, MIN_REFERENCES, CELLS_PER_ROW = 32, 4, 500_000
MAX_GROUP_COUNT = 256
MAX_EXPLAINED_ROWS = 10_000
MAX_COMPARED_FEATURES = 30
MAX_DRIVERS, NEIGHBOR_COUNT = 4, 3
# The distance between two labels, or a missing value and any other. Numeric ranks span 0 to 1.
MISMATCH_DISTANCE = 0.5


@dataclass(frozen=True)
class Explanation:
    """One project's estimate, as a typical past project's changed by each feature in turn.

    `effects` has each feature's `value` and `effect`, the largest first. If `relative`, effects
    are percentages that compound to the estimate; otherwise they add up to it.
    `similar` holds the nearest past projects, indexed by their rows in the training file,
    and `similar_names` their names.
    A row without any feature has a NaN `estimate`, empty tables, and the reason in `warning`.
    """

    target: str
    estimate: float
    typical: float
    relative: bool
    effects: pd.DataFrame
    similar: pd.DataFrame
    warning: str = ""
    similar_names: Sequence[str] = ()

    @property
    def attribution_text(self) -> str:
        if self.warning:
            return ""
        effects = self.effects["effect"]
        min_effect = 0.5 if self.relative else 0.005 * effects.abs().sum()
        drivers = self.effects[effects.abs() > min_effect][:MAX_DRIVERS]
        effects_by_label = {
            f"{name} = {value}": effect for name, value, effect in drivers.itertuples()
        }
        other_effects = effects[len(drivers) :].to_numpy()
        other_total = (
            100 * (np.prod(1 + other_effects / 100) - 1) if self.relative else other_effects.sum()
        )
        clauses = [
            f"{label} {'adds' if effect > 0 else 'takes off'} "
            + (f"{abs(effect):,.0f}%" if self.relative else format_number(abs(effect)))
            for label, effect in (effects_by_label | {"everything else": other_total}).items()
            if abs(effect) > min_effect
        ]
        changes = "; ".join(clauses) or "nothing sets this one apart"
        return f"A typical past project comes to {format_number(self.typical)}. Here, {changes}."

    @property
    def similar_text(self) -> str:
        names = self.similar_names or [f"row {row}" for row in self.similar.index]
        costs = zip(names, self.similar[self.target], strict=True)
        return "; ".join(f"{name} ({self.target} {format_number(cost)})" for name, cost in costs)

    def __str__(self) -> str:
        if self.warning:
            return f"{self.warning.capitalize()}."
        return (
            f"Estimated {self.target}: {format_number(self.estimate)}. {self.attribution_text} "
            f"Most similar past projects: {self.similar_text}."
        )


def explain_predictions(
    predict: Predict,
    rows: pd.DataFrame,
    training_frame: pd.DataFrame,
    target: str,
    features: Sequence[Feature],
    importance: Mapping[str, float],
    get_row_name: Callable[[int], str] | None = None,
) -> list[Explanation]:
    """Explain each of `rows`. `training_frame` has the features and the target of `predict`."""
    if len(rows) > MAX_EXPLAINED_ROWS:
        raise InputError(
            f"At most {MAX_EXPLAINED_ROWS:,} rows are explained at once, not {len(rows):,}."
        )
    y, names = training_frame[target].to_numpy(), pd.Index(rows.columns)
    reference_count = min(
        max(CELLS_PER_ROW // (2 * len(names) ** 2), MIN_REFERENCES), MAX_REFERENCES
    )
    references = training_frame.iloc[select_quantile_rows(y, reference_count)][names]
    relative = bool(y.min() > 0)
    predict_scaled: Predict = (lambda frame: np.log(predict(frame))) if relative else predict
    typical = predict_scaled(references).mean()
    nearest = find_nearest_rows(rows, training_frame, importance)
    values = pd.DataFrame(
        {f.name: [format_feature_value(f, v) for v in rows[f.name]] for f in features}
    )
    no_effects, baseline = (
        pd.DataFrame({"value": [], "effect": []}),
        float(np.exp(typical) if relative else typical),
    )
    explanations = [
        Explanation(
            target, np.nan, baseline, relative, no_effects, training_frame[:0], NO_ESTIMATE_WARNING
        )
    ] * len(rows)
    estimated = np.flatnonzero(~find_empty_rows(rows))
    groups = group_features(np.array([importance.get(name, 0) for name in names]))
    all_attributions = compute_shapley_values(
        predict_scaled, rows.iloc[estimated], references, groups
    )
    for index, attributions in zip(estimated, all_attributions, strict=True):
        total = typical + attributions.sum()
        estimate = float(np.exp(total) if relative else total)
        order = np.argsort(-np.abs(attributions), kind="stable")
        effects = 100 * np.expm1(attributions) if relative else attributions
        effect_columns = {"value": values.iloc[index].to_numpy()[order], "effect": effects[order]}
        ranked, similar = (
            pd.DataFrame(effect_columns, names[order]),
            training_frame.iloc[nearest[index]],
        )
        row_names = [*map(get_row_name, nearest[index])] if get_row_name else []
        explanations[index] = Explanation(
            target, estimate, baseline, relative, ranked, similar, similar_names=row_names
        )
    return explanations


def select_quantile_rows(y: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of at most `count` rows at evenly spaced quantiles of `y`."""
    count = min(count, len(y))
    return np.argsort(y, kind="stable")[((np.arange(count) + 0.5) * len(y) / count).astype(int)]


def group_features(importance: np.ndarray) -> np.ndarray:
    """Return each feature's group. Above MAX_GROUP_COUNT, less important features share groups."""
    feature_count, single_count = len(importance), MAX_GROUP_COUNT // 2
    if feature_count <= MAX_GROUP_COUNT:
        return np.arange(feature_count)
    ranks = np.argsort(np.argsort(-importance, kind="stable"))
    shared = single_count + (ranks - single_count) * single_count // (feature_count - single_count)
    return np.where(ranks < single_count, ranks, shared)


def compute_shapley_values(
    predict: Predict, rows: pd.DataFrame, references: pd.DataFrame, groups: np.ndarray | None = None
) -> np.ndarray:
    """Attribute each row's prediction, minus the mean over `references`, to the features.

    The features of each reference are replaced by the row's, in a random permutation and in its
    reverse. All rows use the same permutations, so a result does not depend on the batch.
    Features with the same index in `groups` are replaced together, and get equal attributions.
    """
    groups = np.arange(rows.shape[1]) if groups is None else groups
    sizes, rng = np.bincount(groups), np.random.default_rng(0)
    steps = np.array([rng.permutation(len(sizes)) for _ in range(len(references))])
    steps = np.concatenate([steps, len(sizes) - 1 - steps])  # shape: (permutation, group)
    shape, feature_steps = (len(rows), len(steps), len(sizes) + 1), steps.T[groups]

    def get_sources(indices: np.ndarray) -> np.ndarray:
        row, permutation, step = np.unravel_index(indices, shape)
        changed = feature_steps[:, permutation] < step
        return np.where(changed, len(references) + row, permutation % len(references))

    combined = pd.concat([references, rows], ignore_index=True)
    predictions = predict_mixed_rows(predict, combined, math.prod(shape), get_sources).reshape(
        shape
    )
    attributions = np.take_along_axis(np.diff(predictions), steps[None], axis=2).mean(axis=1)
    return (attributions / sizes)[:, groups]


def find_nearest_rows(
    rows: pd.DataFrame, training_frame: pd.DataFrame, importance: Mapping[str, float]
) -> list[np.ndarray]:
    """Return the indices of each row's nearest training rows, weighting by `importance`.

    Numbers are compared by rank, so that neither units nor outliers dominate the distance.
    """
    weights = np.array([max(importance.get(name, 0), 0) for name in rows.columns], float)
    weights = weights / (weights.sum() or 1) + 0.25 / len(weights)
    compared = []
    for column_index in np.argsort(-weights, kind="stable")[:MAX_COMPARED_FEATURES]:
        name = rows.columns[column_index]
        compared.append(
            (weights[column_index], *_encode_coordinates(rows[name], training_frame[name]))
        )
    nearest = []
    for index in range(len(rows)):
        distances = np.zeros(len(training_frame))
        for weight, query, reference, max_distance in compared:
            if np.isnan(query[index]):
                distances += weight * MISMATCH_DISTANCE * ~np.isnan(reference)
            else:
                differences = np.minimum(np.abs(reference - query[index]), max_distance)
                distances += weight * np.nan_to_num(differences, nan=MISMATCH_DISTANCE)
        cutoff = np.partition(distances, min(NEIGHBOR_COUNT, len(training_frame)) - 1)[
            :NEIGHBOR_COUNT
        ].max()
        candidates = np.flatnonzero(distances <= cutoff)
        nearest.append(
            candidates[np.argsort(distances[candidates], kind="stable")[:NEIGHBOR_COUNT]]
        )
    return nearest


def _encode_coordinates(
    query: pd.Series, reference: pd.Series
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return both columns as coordinates, and the maximum distance between two of them."""
    if not pd.api.types.is_numeric_dtype(reference):
        codes = pd.factorize(pd.concat([query, reference]))[0]
        coordinates = np.where(codes < 0, np.nan, codes)
        return coordinates[: len(query)], coordinates[len(query) :], MISMATCH_DISTANCE
    values, counts = np.unique(reference.dropna(), return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    ranked = [
        np.where(column.isna(), np.nan, np.interp(column, values, ranks))
        for column in (query, reference)
    ]
    return ranked[0], ranked[1], 1.0


def compute_partial_dependence(
    predict: Predict, frame: pd.DataFrame, y: np.ndarray, names: Sequence[str]
) -> dict[str, pd.Series]:
    """Return, for each feature in `names`, the mean prediction at each of its grid values.

    The mean is geometric for a positive `y`, so that the largest rows do not dominate it.
    """
    rows = select_quantile_rows(y, BACKGROUND_ROW_COUNT)
    grids = {name: _select_grid_rows(frame[name]) for name in names}
    sizes = [len(grid) for grid in grids.values()]
    ends = np.cumsum(sizes)
    varied_columns = np.repeat(frame.columns.get_indexer(pd.Index(grids)), sizes)
    donors = np.concatenate(list(grids.values()))

    def get_sources(indices: np.ndarray) -> np.ndarray:
        point, row = np.divmod(indices, len(rows))
        is_varied = np.arange(frame.shape[1])[:, None] == varied_columns[point]
        return np.where(is_varied, donors[point], rows[row])

    estimates = predict_mixed_rows(predict, frame, len(donors) * len(rows), get_sources)
    estimates = estimates.reshape(-1, len(rows))
    typical = np.exp(np.log(estimates).mean(axis=1)) if y.min() > 0 else estimates.mean(axis=1)
    return {
        name: pd.Series(curve, frame[name].iloc[grid].tolist())
        for (name, grid), curve in zip(grids.items(), np.split(typical, ends[:-1]), strict=True)
    }


def _select_grid_rows(column: pd.Series) -> np.ndarray:
    """Return the indices of rows with the grid values: quantiles, or the most frequent labels."""
    present_rows = np.flatnonzero(column.notna())
    if not pd.api.types.is_numeric_dtype(column):
        codes = pd.factorize(column)[0][present_rows]
        _, first, counts = np.unique(codes, return_index=True, return_counts=True)
        return present_rows[first[np.argsort(-counts, kind="stable")[:MAX_GRID_LEVELS]]]
    values = column.to_numpy()[present_rows]
    distinct, first = np.unique(values, return_index=True)
    if len(distinct) > MAX_GRID_POINTS:
        # Half are quantiles of all values, to include a frequent one, and half of distinct values.
        common = values[select_quantile_rows(values, MAX_GRID_POINTS // 2)]
        spaced = np.quantile(
            distinct, np.linspace(0.02, 0.98, MAX_GRID_POINTS // 2), method="nearest"
        )
        first = first[np.isin(distinct, [*common, *spaced])]
    return present_rows[first]
