"""The learning-curve model: selects the data for one `CurveProcess` per metric, and predicts."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from raysearch.algorithms.curve_process import CurveProcess, Forecast
from raysearch.algorithms.curves import Curve, get_checkpoint_step
from raysearch.algorithms.features import FeatureMap
from raysearch.algorithms.gaussian_process import CHOICE_DISTANCE, limit_blas_threads
from raysearch.algorithms.space import Space

MAX_CHECKPOINT_COUNT, MAX_POINTS_PER_CURVE = 32, 6
MAX_POINT_COUNT = 200  # per process, at cubic cost
# An early checkpoint is informative if it ranks trials as the one at four times its step does.
# The first needs evidence that it is, and a later one evidence that it is not.
COMPARISON_OFFSET, MIN_PAIR_COUNT = 4, 8
MIN_FIRST_CORRELATION, MIN_LATER_CORRELATION = 0.6, 0.1
# A trial that was pruned before any informative step is nearly unknown. But where that keeps
# happening no result can be obtained, so each repeat nearby makes the estimate worse and firmer.
UNINFORMED_VARIANCE_FACTOR = 30.0
REPEAT_RADIUS = 0.08  # root mean square over the features
REPEAT_PENALTY, MAX_REPEAT_PENALTY = 0.2, 3.0  # in warped units


class CurveModel:
    """Predicts final results from configurations and partial curves."""

    def __init__(self, metric_count: int) -> None:
        self._metric_count = metric_count
        self._processes: list[CurveProcess] = []
        self._feature_count = -1
        self._fit_count = 0
        self._is_fitted = np.zeros(metric_count, dtype=bool)
        self.row_by_index: dict[int, int] = {}  # the trials of the latest fit
        self.checkpoints: list[int] = []  # the informative ones, in ascending order
        self.final_step = math.inf
        self.noise = np.zeros((0, metric_count))  # by checkpoint and metric
        self.is_reported = np.zeros((0, metric_count), dtype=bool)

    def fit(self, space: Space, curves: Mapping[int, Curve], final_step: float) -> None:
        """Fit to as many of `curves` as the size limit allows, in their order."""
        checkpoints = self._select_checkpoints(list(curves.values()), final_step)
        tables: dict[int, np.ndarray] = {}
        point_count = 0
        for index, curve in curves.items():
            table = self._tabulate_curve(curve, checkpoints)
            if count := np.isfinite(table).sum(axis=0).max():
                tables[index] = table
                point_count += count
            if point_count >= MAX_POINT_COUNT:
                break
        if not tables:
            return
        self.checkpoints, self.final_step = checkpoints, final_step
        self.row_by_index = {index: row for row, index in enumerate(tables)}
        fitted_curves = [curves[index] for index in tables]
        self._summarize_curves(fitted_curves)
        self._feature_map = FeatureMap(space)
        self._features = self._compute_features(fitted_curves)
        if self._features.shape[1] != self._feature_count:
            self._feature_count, self._fit_count = self._features.shape[1], 0
            self._processes = [CurveProcess(self._feature_count) for _ in range(self._metric_count)]
        differences = self._compute_differences(self._features)
        times = np.log([*map(get_checkpoint_step, checkpoints), final_step]) - math.log(final_step)
        times /= max(-times[0], 1.0)
        values = np.array(list(tables.values()))
        self._is_fitted = np.isfinite(values).any(axis=(0, 1))
        self._fit_count += 1
        with limit_blas_threads():
            for metric in np.flatnonzero(self._is_fitted):
                step_count = 3 if self._fit_count <= 12 else 1
                self._processes[metric].fit(differences, times, values[:, :, metric], step_count)

    def is_informative(self, curve: Curve) -> bool:
        """Return whether `curve` has reached an informative checkpoint."""
        return not curve.checkpoints.keys().isdisjoint(self.checkpoints)

    def count_repeats(self, curve: Curve, curves: Iterable[Curve]) -> float:
        """Count the other uninformative pruned `curves`, weighted by proximity to `curve`."""
        others = [
            item
            for item in curves
            if item is not curve and item.is_pruned and not self.is_informative(item)
        ]
        features = self._compute_features([curve, *others])
        squares = ((features[1:] - features[0]) ** 2).sum(axis=1) / max(features.shape[1], 1)
        return float(np.exp(-squares / (2 * REPEAT_RADIUS**2)).sum())

    def predict_finals(self, curves: Mapping[int, Curve]) -> tuple[np.ndarray, ...]:
        """Return median final values, pessimistic ones, and relative variances.

        Each is by trial and metric. A metric that no trial has reported is NaN.
        """
        differences = self._compute_differences(self._compute_features(list(curves.values())))
        rows = np.array([self.row_by_index.get(index, -1) for index in curves])
        repeat_counts = np.array([curve.repeat_count for curve in curves.values()])
        penalties = np.minimum(REPEAT_PENALTY * repeat_counts, MAX_REPEAT_PENALTY)
        is_informative = [self.is_informative(curve) for curve in curves.values()]
        factors = np.where(is_informative, 1.0, UNINFORMED_VARIANCE_FACTOR / (1 + repeat_counts))
        results = np.full((3, len(curves), self._metric_count), math.nan)
        with limit_blas_threads():
            for metric in np.flatnonzero(self._is_fitted):
                process = self._processes[metric]
                means, stds = process.predict_finals(differences, rows)
                medians, upper_bounds = process.warp.unwarp_values(
                    penalties + np.array([means, means + stds])
                )
                results[:, :, metric] = (
                    medians,
                    upper_bounds,
                    factors * stds**2 / process.final_variance,
                )
        return tuple(results)

    def build_forecasts(self, index: int, curve: Curve) -> tuple[Forecast | None, ...]:
        """Return a trial's forecast for each metric, or None if no trial has reported it."""
        differences = self._compute_differences(self._compute_features([curve]))[0]
        row = self.row_by_index.get(index, -1)
        with limit_blas_threads():
            return tuple(
                process.build_forecast(differences, row) if is_fitted else None
                for process, is_fitted in zip(self._processes, self._is_fitted, strict=True)
            )

    def _select_checkpoints(self, curves: Sequence[Curve], final_step: float) -> list[int]:
        reached = sorted({checkpoint for curve in curves for checkpoint in curve.checkpoints})
        reached = [item for item in reached if get_checkpoint_step(item) < final_step]
        for position, checkpoint in enumerate(reached):
            later = reached[min(position + COMPARISON_OFFSET - (position == 0), len(reached) - 1)]
            correlation = _compute_rank_correlation(curves, checkpoint, later)
            if position == 0:
                is_informative = later != checkpoint and correlation >= MIN_FIRST_CORRELATION
            else:
                is_informative = not correlation < MIN_LATER_CORRELATION
            if is_informative:
                return reached[position:][-MAX_CHECKPOINT_COUNT:]
        return []

    def _tabulate_curve(self, curve: Curve, checkpoints: list[int]) -> np.ndarray:
        """Evenly spaced values that include the last, by checkpoint and then the final result."""
        table = np.full((len(checkpoints) + 1, self._metric_count), math.nan)
        known = [
            (row, curve.checkpoints[checkpoint])
            for row, checkpoint in enumerate(checkpoints)
            if checkpoint in curve.checkpoints
        ]
        if curve.final_values is not None:
            known.append((len(checkpoints), curve.final_values))
        count = min(len(known), 2 + len(known) // 3, MAX_POINTS_PER_CURVE)
        for position in range(count):
            row, values = known[-1 - round(position * (len(known) - 1) / max(count - 1, 1))]
            table[row] = values
        return table

    def _summarize_curves(self, curves: Sequence[Curve]) -> None:
        shape = len(self.checkpoints), self._metric_count
        self.noise, self.is_reported = np.zeros(shape), np.zeros(shape, dtype=bool)
        for row, checkpoint in enumerate(self.checkpoints):
            if reached := [curve for curve in curves if checkpoint in curve.checkpoints]:
                values = [curve.checkpoints[checkpoint] for curve in reached]
                self.is_reported[row] = np.isfinite(values).mean(axis=0) >= 0.5
                # Early reports can be much noisier than late ones, as during a warm-up.
                rises = np.sort([curve.mean_rises[checkpoint] for curve in reached], axis=0)
                self.noise[row] = rises[3 * len(rises) // 4]
        if noises := [curve.noise for curve in curves if curve.noise is not None]:
            late_noise = np.sort(np.nan_to_num(noises), axis=0)[len(noises) // 2]
            self.noise = np.maximum(self.noise, late_noise)

    def _compute_features(self, curves: Sequence[Curve]) -> np.ndarray:
        return self._feature_map.compute_features(np.array([curve.point for curve in curves]))

    def _compute_differences(self, features: np.ndarray) -> np.ndarray:
        """Squared differences by row of `features`, fitted trial and dimension."""
        differences = (features[:, None] - self._features) ** 2
        is_unordered = self._feature_map.is_unordered
        differences[:, :, is_unordered] = CHOICE_DISTANCE**2 * (differences[:, :, is_unordered] > 0)
        return differences


def _compute_rank_correlation(curves: Sequence[Curve], first: int, second: int) -> float:
    """Spearman's correlation between two checkpoints, or NaN if too few trials reached both.

    It is the lowest over the metrics, and 0 for a metric that varies only at `second`.
    """
    pairs = [
        (curve.checkpoints[first], curve.checkpoints[second])
        for curve in curves
        if first in curve.checkpoints and second in curve.checkpoints
    ]
    correlations = []
    for values in np.transpose(pairs) if pairs else ():
        values = values[:, np.isfinite(values).all(axis=0)]
        if values.shape[1] >= MIN_PAIR_COUNT and values[1].min() < values[1].max():
            ranks = (values[:, :, None] > values[:, None, :]).sum(axis=2)
            correlations.append(np.corrcoef(ranks)[0, 1] if ranks[0].any() else 0.0)
    return min(correlations, default=math.nan)
