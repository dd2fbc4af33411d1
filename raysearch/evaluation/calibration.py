"""The held-out rows that calibrate prediction intervals, for complete and incomplete rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd

from raysearch.evaluation.conformal import (
    add_residuals,
    compute_bounds,
    compute_residuals,
    compute_symmetric_quantiles,
    fit_scale,
)
from raysearch.evaluation.intervals import get_min_calibration_size
from raysearch.evaluation.mixing import Predict

MIN_ROW_COUNT, MAX_ROW_COUNT, MAX_CELL_COUNT = 200, 10_000, 1_000_000
MAX_MASKED_ROW_COUNT, MAX_MASKED_CELL_COUNT, MAX_PATTERN_COUNT = 1000, 20_000_000, 128
# This many held-out rows suffice to calibrate rows with the same missing features.
MIN_MATCHING_ROW_COUNT, STABLE_ROW_FACTOR = 19, 5
SIGNIFICANCE_LEVEL = 0.05
PRESENT, EMPTY, UNSEEN = range(3)


@dataclass(frozen=True)
class Calibration:
    """Held-out rows in random order. `features` holds numbers and label codes, NaN if missing."""

    actual: np.ndarray
    estimate: np.ndarray
    features: np.ndarray
    importance: np.ndarray  # one per feature
    min_target: float  # of all training rows

    @classmethod
    def from_held_out(
        cls,
        frame: pd.DataFrame,
        y: np.ndarray,
        positions: np.ndarray,
        estimate: np.ndarray,
        importance: Mapping[str, float],
    ) -> Self:
        """`estimate` is of the rows of `frame` and `y` at `positions`. A long table is sampled."""
        row_count = np.clip(MAX_CELL_COUNT // frame.shape[1], MIN_ROW_COUNT, MAX_ROW_COUNT)
        sample = np.random.default_rng(0).permutation(len(positions))[:row_count]
        rows = positions[sample]
        columns = [
            np.where(column.isna(), np.nan, column.cat.codes)
            if isinstance(column.dtype, pd.CategoricalDtype)
            else column.to_numpy(float)
            for _, column in frame.iloc[rows].items()
        ]
        weights = np.array([importance.get(name, 0.0) for name in frame.columns])
        return cls(y[rows], estimate[sample], np.column_stack(columns), weights, float(y.min()))

    def __len__(self) -> int:
        return len(self.actual)

    def compute_complete_bounds(self, estimate: np.ndarray, coverage: float) -> np.ndarray:
        """Bounds of shape (2, estimates) for rows that have every feature."""
        min_row_count = max(MIN_MATCHING_ROW_COUNT, get_min_calibration_size(coverage))
        rows = self._select_rows(np.full(len(self.importance), PRESENT), min_row_count)
        actual, held_out = self.actual[rows], self.estimate[rows]
        return compute_bounds(estimate, actual, held_out, self.min_target, coverage)

    def compute_row_bounds(
        self,
        estimate: np.ndarray,
        frame: pd.DataFrame,
        unseen: Mapping[str, np.ndarray],
        predict: Predict,
        coverage: float,
    ) -> np.ndarray:
        """Bounds for the rows of `frame`, each calibrated on rows that lack the same features.

        `unseen` masks, by column, the missing values that were unseen labels. The bounds of an
        incomplete row enclose those of a complete row with the same estimate.
        """
        bounds = self.compute_complete_bounds(estimate, coverage)
        min_row_count = max(MIN_MATCHING_ROW_COUNT, get_min_calibration_size(coverage))
        max_row_count = max(MAX_MASKED_ROW_COUNT, min_row_count)
        unmasked = np.full(len(self), np.nan)  # the final model's estimates, filled on demand

        def estimate_masked(rows: np.ndarray, mask: np.ndarray) -> np.ndarray:
            if not (mask & ~self._missing[rows]).any():
                return self.estimate[rows]
            if len(pending := rows[np.isnan(unmasked[rows])]):
                unmasked[pending] = predict(_decode_features(self.features[pending], frame))
            masked = predict(_decode_features(np.where(mask, np.nan, self.features[rows]), frame))
            return _correct_overfit(self.estimate[rows], unmasked[rows], masked)

        for pattern, members in self._group_patterns(_classify_cells(frame, unseen)):
            # A feature that was often empty without raising the errors needs no simulation.
            mask = (pattern == UNSEEN) | ((pattern == EMPTY) & ~self._is_harmless)
            # The quantiles of a few matching rows are noisy, so a larger selection is used too.
            counts = (min_row_count, STABLE_ROW_FACTOR * min_row_count)
            small, large = (self._select_rows(pattern, count)[:max_row_count] for count in counts)
            for rows in [small] if np.array_equal(small, large) else [small, large]:
                actual, held_out = self.actual[rows], estimate_masked(rows, mask)
                lower, upper = compute_bounds(
                    estimate[members], actual, held_out, self.min_target, coverage
                )
                bounds[0, members] = np.minimum(bounds[0, members], lower)
                bounds[1, members] = np.maximum(bounds[1, members], upper)
        return bounds

    def _group_patterns(self, states: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each distinct row of cell `states` that lacks a feature, and the indices of its rows.

        To bound the time, patterns beyond a limit use a neighbour in order of total importance.
        """
        incomplete = np.flatnonzero((states != PRESENT).any(axis=1))
        if not len(incomplete):
            return
        codes, _ = pd.factorize(np.array([row.tobytes() for row in states[incomplete]], object))
        patterns = states[incomplete[np.unique(codes, return_index=True)[1]]]
        order = np.argsort((patterns != PRESENT) @ np.maximum(self.importance, 0), kind="stable")
        cell_count = min(len(self), MAX_MASKED_ROW_COUNT) * states.shape[1]
        limit = np.clip(MAX_MASKED_CELL_COUNT // cell_count, 1, MAX_PATTERN_COUNT)
        for group in np.array_split(order, min(len(order), limit)):
            yield patterns[group[-1]], incomplete[np.isin(codes, group)]

    def _select_rows(self, pattern: np.ndarray, min_row_count: int) -> np.ndarray:
        """The held-out rows that are empty where `pattern` is, in the features where it matters."""
        rows = np.arange(len(self))
        for feature in [*self._harmful_features, *np.flatnonzero(pattern == UNSEEN)]:
            matching = rows[self._missing[rows, feature] == (pattern[feature] == EMPTY)]
            if len(matching) >= min_row_count:
                rows = matching
        return rows

    @cached_property
    def _missing(self) -> np.ndarray:
        return np.isnan(self.features)

    @cached_property
    def _is_harmless(self) -> np.ndarray:
        is_harmless = self._missing.sum(axis=0) >= MIN_MATCHING_ROW_COUNT
        is_harmless[self._harmful_features] = False
        return is_harmless

    @cached_property
    def _harmful_features(self) -> np.ndarray:
        """The features whose held-out rows have larger errors if it is missing, worst first.

        The test is a one-sided rank-sum test with a Bonferroni correction.
        """
        counts, row_count = self._missing.sum(axis=0), len(self)
        tested = np.flatnonzero((counts > 0) & (counts < row_count))
        if not len(tested):
            return tested
        relative = bool(min(self.min_target, self.estimate.min()) > 0)
        residuals = compute_residuals(self.actual, self.estimate, relative)
        scores = fit_scale(self.estimate, self.estimate, residuals, relative).scores
        ranks = pd.Series(np.abs(scores)).rank().to_numpy() - (row_count + 1) / 2
        variances = counts[tested] * (row_count - counts[tested]) * (row_count + 1) / 12
        z_scores = ranks @ self._missing[:, tested] / np.sqrt(variances)
        threshold = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / len(tested))
        return tested[np.argsort(-z_scores, kind="stable")[: (z_scores > threshold).sum()]]


@dataclass(frozen=True)
class PooledCalibration:
    """What a format-1 model stores: absolute held-out errors, as log ratios if `relative`."""

    abs_residuals: np.ndarray
    relative: bool

    def __len__(self) -> int:
        return len(self.abs_residuals)

    def compute_complete_bounds(self, estimate: np.ndarray, coverage: float) -> np.ndarray:
        quantiles = compute_symmetric_quantiles(self.abs_residuals, coverage)
        return add_residuals(estimate, quantiles, self.relative)

    def compute_row_bounds(
        self,
        estimate: np.ndarray,
        frame: pd.DataFrame,
        unseen: Mapping[str, np.ndarray],
        predict: Predict,
        coverage: float,
    ) -> np.ndarray:
        return self.compute_complete_bounds(estimate, coverage)


def _classify_cells(frame: pd.DataFrame, unseen: Mapping[str, np.ndarray]) -> np.ndarray:
    """PRESENT, EMPTY or UNSEEN for each cell of `frame`."""
    states = np.where(frame.isna().to_numpy(), np.int8(EMPTY), np.int8(PRESENT))
    for name, is_unseen in unseen.items():
        index = frame.columns.get_loc(name)
        # In a column with a single label, such as a checkbox, an empty cell is the second value.
        if len(frame[name].cat.categories) == 1:
            states[:, index] = PRESENT
        states[is_unseen, index] = UNSEEN
    return states


def _decode_features(features: np.ndarray, template: pd.DataFrame) -> pd.DataFrame:
    """The frame of `features`, with the column names and dtypes of `template`."""
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), dtype=dtype)
            if isinstance(dtype, pd.CategoricalDtype)
            else values
            for (name, dtype), values in zip(template.dtypes.items(), features.T, strict=True)
        }
    )


def _correct_overfit(held_out: np.ndarray, unmasked: np.ndarray, masked: np.ndarray) -> np.ndarray:
    """Approximate the held-out estimates of masked rows from the final model's estimates.

    That model was trained on these rows, so `unmasked - held_out` is its overfit. The fraction of
    the overfit that remains in `masked` is estimated by least squares, and removed.
    """
    relative = bool(min(held_out.min(), unmasked.min(), masked.min()) > 0)
    overfit, shift = compute_residuals(np.array([unmasked, masked]), held_out, relative)
    fraction = np.clip(shift @ overfit / (overfit @ overfit or 1), 0, 1)
    shifted = add_residuals(masked, -fraction * overfit, relative)
    return np.maximum(shifted, 0) if held_out.min() >= 0 else shifted
