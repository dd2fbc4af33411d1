"""A smooth curve for each numeric column, as further linear columns of a kernel model."""

from typing import NamedTuple, Self

import numpy as np

from raysearch.models.base import Dataset
from raysearch.models.solvers.likelihood import NegativeLogPosterior, Scales

KNOT_COUNT, WIDTH_IN_KNOTS = 6, 1.2


class CurveBasis(NamedTuple):
    """Gaussian functions at equally spaced knots, for each column with three or more values."""

    columns: np.ndarray
    knots: np.ndarray  # (columns, KNOT_COUNT)
    means: np.ndarray  # the same shape
    norms: np.ndarray  # (columns, 1)

    @classmethod
    def fit(cls, x: np.ndarray) -> Self:
        low, high = x.min(axis=0), x.max(axis=0)
        margin = 1e-9 * np.maximum(np.abs(low), np.abs(high))  # rounding error is no third value
        columns = np.flatnonzero(((x > low + margin) & (x < high - margin)).any(axis=0))
        knots = np.linspace(low[columns], high[columns], KNOT_COUNT, axis=1)
        values = _evaluate_gaussians(x[:, columns], knots)
        norms = np.sqrt(values.var(axis=0).sum(axis=1, keepdims=True))
        return cls(columns, knots, values.mean(axis=0), norms)

    def transform(self, x: np.ndarray) -> np.ndarray:
        values = (_evaluate_gaussians(x[:, self.columns], self.knots) - self.means) / self.norms
        return values.reshape(len(x), self.knots.size)


def _evaluate_gaussians(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    widths = WIDTH_IN_KNOTS * (knots[:, 1:2] - knots[:, :1])
    return np.exp(-0.5 * ((x[:, :, None] - knots) / widths) ** 2)


class AdditivePosterior(NegativeLogPosterior):
    """Adds curves, and a relevance that scales a feature's kernel, slope and curve together.

    The vector continues with the shared curve variance, each feature's offset from it, and each
    feature's relevance.
    """

    CURVE_PRIOR_STD, RELEVANCE_PRIOR_STD = 2.0, 1.5

    def __init__(self, dataset: Dataset, kernel: str, freedom: float, basis: CurveBasis) -> None:
        super().__init__(dataset, kernel, freedom)
        self.linear_x = np.hstack([dataset.x, basis.transform(dataset.x)])
        self._curve_features = np.repeat(dataset.feature_indices[basis.columns], KNOT_COUNT)
        self._curve_start = len(self.prior_stds)
        self.prior_stds = np.r_[
            self.prior_stds,
            self.CURVE_PRIOR_STD,
            np.repeat([freedom, self.RELEVANCE_PRIOR_STD], self.feature_count),
        ]

    def _decode_offsets(self, vector: np.ndarray) -> Scales:
        start = self._curve_start
        offsets, relevances = vector[start + 1 :].reshape(2, -1)
        shifts = np.concatenate([np.zeros(4), -relevances / 2, relevances])
        scales = super()._decode_offsets(vector[:start] + shifts)
        curves = 0.1 / self.feature_count * np.exp(vector[start] + offsets + relevances)
        return scales._replace(slopes=np.concatenate([scales.slopes, curves[self._curve_features]]))

    def _to_offset_gradient(self, gradient: Scales) -> np.ndarray:
        column_count = self.x.shape[1]
        own = super()._to_offset_gradient(gradient._replace(slopes=gradient.slopes[:column_count]))
        lengths, slopes = own[4:].reshape(2, -1)
        curves = np.bincount(self._curve_features, gradient.slopes[column_count:], len(slopes))
        return np.concatenate([own, [curves.sum()], curves, slopes + curves - lengths / 2])
