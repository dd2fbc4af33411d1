"""The invertible transformation of the target: an optional logarithm, then standardization."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from raysearch.data.encoding import compute_safe_std

# Clips the output of a diverged fit, which would otherwise overflow exp().
MAX_Z_SCORE = 12.0


@dataclass(frozen=True)
class TargetTransformer:
    logarithm: bool = False
    mean: float = 0.0
    spread: float = 1.0
    floor: float | None = None  # the lower bound of predictions, if no target is negative
    shift: float = 0.0  # keeps the logarithm defined for a target of 0

    @classmethod
    def fit(cls, y: np.ndarray, *, logarithm: bool, standardize: bool) -> Self:
        floor = float(y.min()) / 10 if y.min() >= 0 else None
        shift = 0.0
        if logarithm and floor == 0:
            shift = float(np.median(y[y > 0])) / 10 if y.any() else 1.0
        unscaled = cls(logarithm, floor=floor, shift=shift)
        if not (standardize or logarithm):
            return unscaled
        values = unscaled.transform(y)
        return replace(unscaled, mean=float(values.mean()), spread=compute_safe_std(values))

    def transform(self, y: np.ndarray) -> np.ndarray:
        return ((np.log(y + self.shift) if self.logarithm else y) - self.mean) / self.spread

    def inverse_transform(self, z: np.ndarray) -> np.ndarray:
        if self.logarithm:
            y = np.exp(np.minimum(z, MAX_Z_SCORE) * self.spread + self.mean) - self.shift
        else:
            y = z * self.spread + self.mean
        return y if self.floor is None else np.maximum(y, self.floor)
