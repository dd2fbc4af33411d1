"""Least-squares SVM classifiers: they regress targets of -1 and 1, one class against the rest."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from raysearch.algorithms.space import Dimension, Real
from raysearch.models.ard import ScaledLSSVM
from raysearch.models.base import Params
from raysearch.models.classifiers.link import to_probabilities
from raysearch.models.lssvm import LSSVM


class LSSVMClassifier(LSSVM):
    needs_calibration = True

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return super().get_search_space(feature_count) | {"C": Real(0.01, 1e4, log=True)}

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        smooth = {"C": 10.0, "sigma": round(2 * feature_count**0.5, 2)}
        return [smooth | {"log_inputs": True}, smooth]

    def apply_link(self, outputs: np.ndarray) -> np.ndarray:
        return to_probabilities(outputs)


class ScaledLSSVMClassifier(ScaledLSSVM):
    needs_calibration = True
    # Labels are noisier than numbers, so a closer fit of the length scales gains nothing.
    max_likelihood_rows, max_iterations = 260, 16

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        return [{"log_inputs": True, "kernel": "matern32"}]

    def get_diversity_key(self, params: Params) -> Hashable:
        return params["kernel"]

    def apply_link(self, outputs: np.ndarray) -> np.ndarray:
        return to_probabilities(outputs)
