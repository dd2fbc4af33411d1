"""Refits on a table with dates: the price trend, and the forward-in-time test."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from raysearch.data.time_columns import find_time_features
from raysearch.data.training import TrainingTable
from raysearch.evaluation.backtest import Backtest, run_backtest
from raysearch.evaluation.trend import fit_price_trend
from raysearch.storage.saved_model import Ensemble

log = logging.getLogger("raysearch")


class TrendFitter:
    """Does nothing for a classifier, for a table without dates, or unless `is_enabled`."""

    def __init__(self, table: TrainingTable, is_enabled: bool) -> None:
        self._features, self._y = table.frame[table.features], table.frame[table.target].to_numpy()
        self._time_names = []
        if is_enabled and not table.classes:
            self._time_names = find_time_features(
                table.frame, table.schema.features, table.order_by
            )

    def add_trend(self, ensemble: Ensemble, train: np.ndarray, test: np.ndarray) -> Ensemble:
        """Return `ensemble` with the trend of its `train` rows, unless no `test` row needs it."""
        if not self._time_names:
            return ensemble
        times = self._features[self._time_names[0]]
        if len(test) and not times.iloc[test].max() > times.iloc[train].max():
            return ensemble
        trend = fit_price_trend(ensemble.predict, self._features, self._y, train, self._time_names)
        return replace(ensemble, trend=trend)

    def run_backtest(
        self, fit_ensemble: Callable[[np.ndarray], Ensemble], group_ids: np.ndarray
    ) -> Backtest | None:
        if not self._time_names:
            return None

        def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            ensemble = self.add_trend(fit_ensemble(train), train, test)
            return ensemble.predict(self._features.iloc[test])

        column = self._time_names[0]
        try:
            return run_backtest(column, self._features[column].to_numpy(), group_ids, fit_predict)
        except Exception as error:  # a configuration can need more rows; the final model stands
            log.warning("No forward-in-time error: a refit on earlier rows failed: %s", error)
            return None
