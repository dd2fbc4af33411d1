"""What a budget needs beside an estimate: its mean, its quantiles, and a programme's total."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from raysearch.data.names import ColumnResolver
from raysearch.data.schema import PredictionInput
from raysearch.data.time_columns import find_time_features
from raysearch.errors import InputError
from raysearch.evaluation.calibration import Calibration
from raysearch.evaluation.conformal import compute_quantile
from raysearch.evaluation.expectation import compute_expected
from raysearch.evaluation.formatting import format_number
from raysearch.evaluation.intervals import find_empty_rows, get_min_calibration_size
from raysearch.evaluation.quantiles import (
    REFERENCE_COVERAGE,
    compute_mean_factors,
    stretch_quantile,
)
from raysearch.evaluation.totals import RowErrors, fit_total_distribution
from raysearch.storage.directory import HELD_OUT, RunDirectory
from raysearch.storage.saved_model import SavedModel

MAX_HELD_OUT_ROWS = 10_000
TOTAL_LABEL = "Total"


class Budget:
    """The distribution of the target in `rows`, whose estimates are `estimate`."""

    def __init__(
        self,
        directory: RunDirectory,
        model: SavedModel,
        rows: PredictionInput,
        estimate: np.ndarray,
    ) -> None:
        if not len(model.calibration):
            raise InputError(
                "--quantile and --total need held-out rows, and this run has none. "
                "Fit it again with outer folds."
            )
        self._directory, self._model, self._rows = directory, model, rows
        self._is_estimated = ~find_empty_rows(rows.features)
        self._estimate = estimate[self._is_estimated]
        self._features = rows.features[self._is_estimated]
        row_count = len(model.calibration)
        self._coverage = min(REFERENCE_COVERAGE, row_count / (row_count + 1))
        self._complete_bounds = self._compute_complete_bounds(self._estimate)
        self._bounds = self._compute_bounds(self._coverage)
        self._expected = compute_expected(self._estimate, *self._calibration_rows[:2])
        self._expected *= compute_mean_factors(self._complete_bounds, self._bounds)

    def compute_columns(self, quantiles: Mapping[str, float], notes: list[str]) -> dict[str, Any]:
        """Return `expected` and the ascending `quantiles`. Append to `notes` why any is empty."""
        values = np.full((1 + len(quantiles), len(self._is_estimated)), np.nan)
        values[0, self._is_estimated], previous = self._expected, -np.inf
        for index, (name, probability) in enumerate(quantiles.items(), start=1):
            if len(self._model.calibration) < (min_size := _get_min_row_count(probability)):
                notes.append(
                    f"{name} is empty: it needs {min_size} held-out rows, and this run has "
                    f"{len(self._model.calibration)}."
                )
                continue
            previous = np.maximum(self._compute_quantile(probability), previous)
            values[index, self._is_estimated] = previous
        return dict(zip(["expected", *quantiles], values, strict=True))

    def compute_total(
        self, quantiles: Mapping[str, float], coverage: float, notes: list[str]
    ) -> dict[str, float]:
        """Return the total's value for each result column, and describe it in `notes`."""
        if not len(self._estimate):
            raise InputError("--total needs a row with an estimate, but every row is empty.")
        actual, estimate = (self._held_out[name].to_numpy() for name in ("actual", "estimate"))
        held_out_clusters, clusters = self._list_clusters()
        held_out = RowErrors(
            compute_expected(estimate, *self._calibration_rows[:2]),
            np.ptp(self._compute_complete_bounds(estimate), axis=0),
            held_out_clusters,
        )
        distribution = fit_total_distribution(
            RowErrors(self._expected, np.ptp(self._bounds, axis=0), clusters),
            held_out,
            actual,
            self._model.compute_drift_stds(self._features),
        )
        probabilities = {"lower": (1 - coverage) / 2, "upper": (1 + coverage) / 2, **quantiles}
        total = {"estimate": float(self._estimate.sum()), "expected": distribution.expected}
        for name, probability in probabilities.items():
            is_calibrated = len(actual) >= _get_min_row_count(probability)
            total[name] = distribution.compute_quantile(probability) if is_calibrated else np.nan
        expected, lower, upper = (format_number(total[k]) for k in ("expected", "lower", "upper"))
        interval = f", with a {100 * coverage:g}% interval of {lower} to {upper}"
        notes.append(
            f"The expected total of {len(self._estimate):,} rows is {expected}"
            f"{'' if np.isnan(total['lower']) else interval}."
        )
        if omitted_count := int((~self._is_estimated).sum()):
            notes.append(f"The total omits the rows without an estimate: {omitted_count:,}.")
        return total

    def _compute_quantile(self, probability: float) -> np.ndarray:
        if (coverage := round(abs(2 * probability - 1), 12)) >= self._coverage:
            return self._compute_bounds(coverage)[int(probability > 0.5)]
        median, quantile = (
            np.clip(
                compute_quantile(self._estimate, *self._calibration_rows, p), *self._complete_bounds
            )
            for p in (0.5, probability)
        )
        return stretch_quantile(quantile, median, self._complete_bounds, self._bounds)

    def _compute_complete_bounds(self, estimate: np.ndarray) -> np.ndarray:
        return self._model.calibration.compute_complete_bounds(estimate, self._coverage)

    def _compute_bounds(self, coverage: float) -> np.ndarray:
        unseen = {name: mask[self._is_estimated] for name, mask in self._rows.unseen.items()}
        return self._model.compute_bounds(self._estimate, self._features, unseen, coverage)

    @cached_property
    def _calibration_rows(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The actual values and estimates of held-out rows, and the smallest target."""
        if isinstance(calibration := self._model.calibration, Calibration):
            return calibration.actual, calibration.estimate, calibration.min_target
        actual, estimate = (self._held_out[name].to_numpy() for name in ("actual", "estimate"))
        return actual, estimate, float(actual.min())

    @cached_property
    def _held_out(self) -> pd.DataFrame:
        frame = self._directory.read_frame(HELD_OUT)
        frame = frame[frame["chosen"]].drop_duplicates("position")
        return frame.sample(min(len(frame), MAX_HELD_OUT_ROWS), random_state=0)

    def _list_clusters(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return the year, model and group labels of the held-out rows, and of the new rows."""
        table = self._directory.read_table()
        past = table.frame.iloc[self._held_out["position"]]
        time_names = find_time_features(table.frame, table.schema.features, table.order_by)[:1]
        past_labels, labels = (
            [np.floor(frame[name].to_numpy(float)) for name in time_names]
            for frame in (past, self._features)
        )
        # Rows that one model estimated share its error, and one model estimates all new rows.
        past_labels.append(self._held_out["fold"].to_numpy())
        labels.append(np.zeros(len(self._estimate)))
        if table.group is not None and table.group not in time_names:
            past_labels.append(past[table.group].to_numpy())
            given = self._rows.input_frame.rename(columns=str)
            if name := ColumnResolver(list(given.columns)).get_name(table.group):
                labels.append(given[name].to_numpy()[self._is_estimated])
            else:  # the cautious reading: they may all be of one group
                labels.append(np.zeros(len(self._estimate)))
        return past_labels, labels


def _get_min_row_count(probability: float) -> int:
    """Return the number of held-out rows that the quantile at `probability` needs."""
    return get_min_calibration_size(max(round(abs(2 * probability - 1), 12), 0.5))


def append_total_row(result: pd.DataFrame, total: dict[str, float]) -> pd.DataFrame:
    """Append `total` as a last row, labelled in the first column if that is text."""
    attrs = result.attrs | {"total": total}
    label_column = result.columns[0]
    if not pd.api.types.is_string_dtype(result.iloc[:, 0].dropna()):
        label_column = "summary"
        while label_column in result.columns:
            label_column += "_"
    row = pd.DataFrame([{label_column: TOTAL_LABEL, **total}], index=[TOTAL_LABEL])
    integers = dict.fromkeys(result.select_dtypes("signedinteger").columns, "Int64")
    names = dict.fromkeys([label_column, *result.columns])
    result = pd.concat([result.astype(integers), row])[list(names)]
    result.attrs = attrs
    return result
