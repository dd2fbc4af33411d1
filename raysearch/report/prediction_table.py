"""The table that `Run.predict` returns: the input rows, the result columns and the notes."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from raysearch.data.schema import PredictionInput
from raysearch.evaluation.backtest import HORIZON_YEARS
from raysearch.evaluation.intervals import (
    NO_ESTIMATE_WARNING,
    find_empty_rows,
    get_min_calibration_size,
)
from raysearch.storage.held_out_table import format_probability_column
from raysearch.storage.saved_model import SavedModel

log = logging.getLogger("raysearch")


def compute_prediction_columns(
    model: SavedModel, summary: Mapping[str, Any], rows: PredictionInput, coverage: float
) -> tuple[dict[str, Any], list[str]]:
    """Return the result columns for `rows`, and the notes for the user."""
    notes = list(rows.notes)
    is_empty = find_empty_rows(rows.features)
    if model.schema.classes:
        result_columns = _compute_class_columns(model, rows, is_empty)
    else:
        result_columns = _compute_estimate_columns(model, summary, rows, is_empty, coverage, notes)
    if summary["synthetic"]:
        notes.append("This model learned from synthetic data, so its estimates are not real.")
    if rows.warnings.count("") < len(is_empty):
        result_columns["warning"] = warnings = rows.warnings.copy()
        for row in np.flatnonzero(is_empty):
            warnings[row] = f"{NO_ESTIMATE_WARNING}; {warnings[row]}"
        notes += _describe_warnings(model, rows)
    return result_columns, notes


def _describe_warnings(model: SavedModel, rows: PredictionInput) -> list[str]:
    """Count the rows with a warning. New projects are usually later, so that alone is omitted."""
    row_count, qualifier = len(rows.warnings), ""
    warning_count = row_count - rows.warnings.count("")
    if trend := model.ensemble.trend:
        horizons = trend.compute_horizons(rows.features)
        later_rows = np.flatnonzero((horizons > 0) & (horizons <= HORIZON_YEARS))
        if later_count := sum("; " not in rows.warnings[row] for row in later_rows):
            warning_count -= later_count
            qualifier = f" in more than a later {trend.column!r}"
    note = f"{warning_count} of {row_count} rows differ from the training rows{qualifier}"
    return [f"{note}: see `warning`."] if warning_count else []


def _compute_class_columns(
    model: SavedModel, rows: PredictionInput, is_empty: np.ndarray
) -> dict[str, Any]:
    classes, ensemble = model.schema.classes, model.ensemble
    probabilities = np.full((len(is_empty), len(classes)), np.nan)
    features = rows.features[~is_empty] if is_empty.any() else rows.features
    probabilities[~is_empty] = ensemble.predict(features)
    labels = pd.Series(classes).to_numpy()[ensemble.combiner.predict_classes(probabilities)]
    if is_empty.any():
        labels = labels.astype(object)
        labels[is_empty] = None
    names = map(format_probability_column, classes)
    return {"prediction": labels, **dict(zip(names, probabilities.T, strict=True))}


def _compute_estimate_columns(
    model: SavedModel,
    summary: Mapping[str, Any],
    rows: PredictionInput,
    is_empty: np.ndarray,
    coverage: float,
    notes: list[str],
) -> dict[str, Any]:
    """Append to `notes` why any column is empty."""
    features = rows.features[~is_empty] if is_empty.any() else rows.features
    estimate, lower, upper = values = np.full((3, len(is_empty)), np.nan)
    estimate[~is_empty] = model.ensemble.predict(features)
    result_columns: dict[str, Any] = {"estimate": estimate, "lower": lower, "upper": upper}
    if summary["held_out"] is None:
        notes.append(
            "lower and upper are empty: prediction intervals need held-out rows, and this run "
            "has none."
        )
    elif len(model.calibration) < (min_size := get_min_calibration_size(coverage)):
        notes.append(
            f"lower and upper are empty: a {100 * coverage:g}% prediction interval needs "
            f"{min_size} held-out rows, and this run has {len(model.calibration)}. "
            "Ask for a lower coverage."
        )
    else:
        unseen = {name: mask[~is_empty] for name, mask in rows.unseen.items()}
        values[1:, ~is_empty] = model.compute_bounds(
            estimate[~is_empty], features, unseen, coverage
        )
    if (trend := model.ensemble.trend) and (
        later := np.count_nonzero(trend.compute_horizons(features))
    ):
        notes.append(
            f"Rows after the last training {trend.column!r} follow a trend of "
            f"{np.expm1(trend.rate):+.1%} a year: {later:,} of {len(is_empty):,}."
        )
    if (unit_size := model.ensemble.members[0].preparation.get_unit_size(features)) is not None:
        result_columns["estimate_per_unit"] = estimate.copy()
        result_columns["estimate_per_unit"][~is_empty] /= unit_size
    return result_columns


def append_result_columns(
    input_frame: pd.DataFrame, result_columns: dict[str, Any], notes: list[str]
) -> pd.DataFrame:
    """Append `result_columns` and log `notes`. An input column of the same name is renamed."""
    renamed = {}
    for name in [name for name in result_columns if name in input_frame.columns]:
        renamed[name] = f"{name}_given"
        while renamed[name] in input_frame.columns:
            renamed[name] += "_"
        notes.append(f"The table's own column {name!r} is now {renamed[name]!r}.")
    result = pd.concat(
        [input_frame.rename(columns=renamed), pd.DataFrame(result_columns, input_frame.index)],
        axis=1,
    )
    result.attrs = {"notes": notes}
    for note in notes:
        log.warning(note)
    return result
