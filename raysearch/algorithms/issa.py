"""The improved sparrow search: sine-cosine producers and Lévy-flight scroungers."""

import math
from typing import ClassVar

import numpy as np

from raysearch.algorithms.constants import Constants, OptionsConstraint, RangeConstraint
from raysearch.algorithms.ssa import SparrowAlgorithm

XI = 1.5
LEVY_SIGMA = (
    math.gamma(1 + XI)
    * math.sin(math.pi * XI / 2)
    / (math.gamma((1 + XI) / 2) * XI * 2 ** ((XI - 1) / 2))
) ** (1 / XI)


def compute_producer_weight(iteration: int, horizon: int, minimum: float, maximum: float) -> float:
    """The producers' weight, which peaks halfway to the horizon."""
    return minimum + (maximum - minimum) * math.sin(math.pi * iteration / horizon)


def compute_sine_cosine_move(
    x: np.ndarray, best: np.ndarray, w: float, is_safe: np.ndarray, r1: np.ndarray, r2: np.ndarray
) -> np.ndarray:
    """Oscillate about `best`, by the sine where `is_safe` and by the cosine elsewhere."""
    return (1 - w) * x + w * np.where(is_safe, np.sin(r1), np.cos(r1)) * np.abs(r2 * best - x)


def compute_levy_move(producer: np.ndarray, r3: np.ndarray, r4: np.ndarray) -> np.ndarray:
    """A heavy-tailed step from the best producer."""
    return producer + producer * 0.01 * r3 * LEVY_SIGMA / np.maximum(abs(r4), 1e-300) ** (1 / XI)


class ImprovedSparrowAlgorithm(SparrowAlgorithm):
    """Sparrow search with two of its steps replaced."""

    constants: ClassVar[Constants] = {
        **SparrowAlgorithm.constants,
        "weight_min": RangeConstraint(0.4, 0, 1),
        "weight_max": RangeConstraint(1.0, 0, 1),
        "levy": OptionsConstraint("uniform", ("normal",)),
    }
    needs_separate_rng = True

    def _move_producers(
        self,
        x: np.ndarray,
        indices: np.ndarray,
        is_safe: np.ndarray,
        iteration: int,
        sample_count: int,
    ) -> np.ndarray:
        limits = self.settings["weight_min"], self.settings["weight_max"]
        w = compute_producer_weight(iteration, self.settings["horizon"], *limits)
        r1 = self.rng.uniform(0, 2 * math.pi, (len(indices), sample_count))
        r2 = self.rng.uniform(0, 2, (len(indices), sample_count))
        return compute_sine_cosine_move(x[indices], x[0], w, is_safe, r1, r2)

    def _move_followers(self, x: np.ndarray, best_producer: np.ndarray) -> np.ndarray:
        sample = self.rng.random if self.settings["levy"] == "uniform" else self.rng.standard_normal
        return compute_levy_move(best_producer, sample(x.shape), sample(x.shape))
