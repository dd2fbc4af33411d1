"""The row counts of one search on a long table, and the parameters and cost of a fit at each."""

import math
from collections.abc import Mapping
from typing import Any

from raysearch.config.experiment import Experiment
from raysearch.data.encoding import MAX_LEVELS
from raysearch.engine.promotion import RungResult
from raysearch.models.base import Model, Params
from raysearch.models.fidelity import EarlierFit, ScalableModel, TableShape, TrialSize
from raysearch.storage.records import JournalRecord

# In multiples of a standard fit. The last is for the default budget, and grows with a larger one.
FIRST_EFFORT, SAMPLE_EFFORT, ANCHOR_EFFORT, FULL_EFFORT = 1.2, 2.0, 3.0, 6.0
STANDARD_EVALUATIONS, MAX_EFFORT = 60, 30.0
# The most of a time limit that one fit may take, by the cost model.
SAMPLE_TIME_FRACTION, ANCHOR_TIME_FRACTION, FULL_TIME_FRACTION = 0.05, 0.15, 0.22
THREAD_SPEEDUP_EXPONENT, GPU_SPEEDUP = 0.6, 2.0
MIN_PARALLEL_ROWS = 30_000  # a smaller fit gains little from either
# Encoding a table and storing a model, by cell; and fitting label effects, by row.
OVERHEAD_MS_PER_CELL, EFFECTS_MS_PER_ROW = 2e-4, 8e-3
# Converting a model to arrays and predicting the held-out rows, as a fraction of its fit.
STORAGE_FRACTION = 0.2
# A trial trains past its best stage by this factor, and takes this long to be scored.
STOPPING_OVERRUN, TRIAL_OVERHEAD_SECONDS = 1.5, 0.03


class TrialSizes:
    """`row_counts` has one item per rung, and ends at all `search_row_count` rows if time allows.

    `shape` and `fold_count` describe a full-size trial, and `refit_row_count` the fit after it.
    """

    def __init__(
        self,
        experiment: Experiment,
        models: Mapping[str, Model],
        shape: TableShape,
        search_row_count: int,
        fold_count: int,
        refit_row_count: int,
    ) -> None:
        self.shape, self.search_row_count, self.fold_count = shape, search_row_count, fold_count
        self._models, self._refit_row_count = models, refit_row_count
        self._speedup = GPU_SPEEDUP if experiment.gpus else experiment.cpus**THREAD_SPEEDUP_EXPONENT
        self._time_ms = 1000 * (experiment.time or math.inf) * self._speedup
        evaluations = experiment.evaluations or math.inf
        effort = FULL_EFFORT * max(evaluations / STANDARD_EVALUATIONS, 1) ** 0.5
        self._full_effort = min(effort, MAX_EFFORT)
        samples = [count for count in experiment.sample_rows or [] if count < shape.row_count]
        self.row_counts = [*samples, search_row_count]
        for model in models.values():
            if isinstance(model, ScalableModel) and experiment.time:
                limit = model.count_affordable_rows(shape, FULL_TIME_FRACTION * self._time_ms)
                while len(self.row_counts) > 1 and self._count_fitted(self.row_counts[-1]) > limit:
                    self.row_counts.pop()

    @property
    def reaches_full_size(self) -> bool:
        return self.row_counts[-1] == self.search_row_count

    def is_scalable(self, label: str) -> bool:
        return isinstance(self._models[label], ScalableModel)

    def scale_params(
        self,
        label: str,
        params: Params,
        row_count: int,
        parent: RungResult | None,
        rival: RungResult | None = None,
    ) -> dict[str, Any]:
        """Return the parameters of a trial on `row_count` rows for the candidate `params`.

        `parent` is its trial on the rung below, and `rival` its model's best on this one.
        """
        if not isinstance(model := self._models[label], ScalableModel):
            return dict(params)
        effort, fraction = self._full_effort, FULL_TIME_FRACTION
        if row_count < self.row_counts[-1]:
            effort, fraction = SAMPLE_EFFORT if parent else FIRST_EFFORT, SAMPLE_TIME_FRACTION
        elif parent and parent.is_anchor:
            effort, fraction = ANCHOR_EFFORT, ANCHOR_TIME_FRACTION
        max_cost_ms = fraction * self._time_ms / self._count_folds(row_count)
        size = TrialSize(self._count_fitted(row_count), effort, max_cost_ms)
        earlier = [
            EarlierFit(self._count_fitted(r.row_count), r.params) for r in (parent, rival) if r
        ]
        return model.scale_params(params, self.shape, size, earlier)

    def get_refit_params(self, result: RungResult, time_fraction: float = 1.0) -> dict[str, Any]:
        """Return the parameters of the last fit, given `time_fraction` of the time it needs."""
        model, params, row_count = self._models[result.model], result.params, self.row_counts[-1]
        if not isinstance(model, ScalableModel):
            return params
        if result.row_count < row_count:  # the search ended before its promotion
            params = self.scale_params(result.model, result.candidate_params, row_count, result)
            params = model.limit_fit(params, row_count, EarlierFit(result.row_count, result.params))
        return model.shorten_fit(params, time_fraction) if time_fraction < 1 else params

    def estimate_trial_seconds(self, label: str, params: Params, row_count: int) -> float:
        fit_seconds = self._estimate_fit_seconds(label, params, self._count_fitted(row_count))
        return self._count_folds(row_count) * fit_seconds

    def compute_time_ratio(self, record: JournalRecord) -> float:
        """Return a scalable model's measured time over its modelled time."""
        planned, best = (
            self.estimate_trial_seconds(record.model, params, record.row_count)
            for params in (record.params, record.final_params)
        )
        return record.seconds / (min(planned, STOPPING_OVERRUN * best) + TRIAL_OVERHEAD_SECONDS)

    def estimate_refit_seconds(self, result: RungResult, time_ratio: float) -> float:
        """Estimate the last fit of `result`, on a machine with that `compute_time_ratio`."""
        row_count = self._refit_row_count if self.reaches_full_size else self.row_counts[-1]
        overhead_seconds = time_ratio * self._estimate_overhead_seconds(row_count)
        if not self.is_scalable(result.model):
            fold_seconds = result.result.seconds / self._count_folds(result.row_count)
            return overhead_seconds + fold_seconds * row_count / self._count_fitted(
                result.row_count
            )
        seconds = self._estimate_fit_seconds(result.model, self.get_refit_params(result), row_count)
        return overhead_seconds + time_ratio * seconds * (1 + STORAGE_FRACTION)

    def _estimate_fit_seconds(self, label: str, params: Params, row_count: int) -> float:
        model = self._models[label]
        if isinstance(model, ScalableModel):
            speedup = self._speedup if row_count >= MIN_PARALLEL_ROWS else 1.0
            return model.estimate_fit_ms(params, self.shape, row_count) / speedup / 1000
        cost_ms = model.estimate_cost_ms(row_count, self.shape.feature_count, params)
        return max(cost_ms / 5, 1e-3 * row_count) / 1000

    def _estimate_overhead_seconds(self, row_count: int) -> float:
        row_ms = OVERHEAD_MS_PER_CELL * self.shape.feature_count
        row_ms += EFFECTS_MS_PER_ROW * (self.shape.category_count > MAX_LEVELS)
        return 0.2 + row_count * row_ms / 1000

    def _count_fitted(self, row_count: int) -> int:
        return min(row_count, self.shape.row_count)

    def _count_folds(self, row_count: int) -> int:
        return self.fold_count if row_count >= self.search_row_count else 1
