"""Cross-fitted target encoding of high-cardinality categorical columns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from raysearch.data.encoding import Encoder, find_high_cardinality_columns
from raysearch.data.label_effects import build_basis, fit_label_effects


class TargetEncoding(NamedTuple):
    effects: dict[str, dict[str, float]]  # by column name and label; for new rows
    cross_fitted: np.ndarray  # rows x encoded columns; for the training rows
    deviance: float = 0.0

    def scale_effects(self, divisor: float) -> "TargetEncoding":
        effects = {
            name: {label: effect / divisor for label, effect in by_label.items()}
            for name, by_label in self.effects.items()
        }
        return self._replace(effects=effects, cross_fitted=self.cross_fitted / divisor)


def fit_target_encoding(
    frame: pd.DataFrame,
    target: np.ndarray,
    units: np.ndarray,
    order: np.ndarray | None,
    *,
    log_inputs: bool,
    seed: int,
    sample_weight: np.ndarray | None = None,
) -> TargetEncoding:
    """Set `log_inputs` if `target` is a logarithm, and so likely linear in the features' logs."""
    names = find_high_cardinality_columns(frame)
    other_features = frame.drop(columns=names)
    linear, alternative = (
        Encoder.fit(other_features, log_inputs=use_log, standardize=True).transform(other_features)
        for use_log in (log_inputs, not log_inputs)
    )
    codes, labels = zip(*(pd.factorize(frame[name]) for name in names), strict=True)
    basis = build_basis(linear, alternative, target)
    fitted = fit_label_effects(codes, basis, target, units, order, seed, sample_weight)
    effects = {
        name: dict(zip(map(str, column_labels.tolist()), values.tolist(), strict=False))
        for name, column_labels, values in zip(names, labels, fitted.by_label, strict=True)
    }
    return TargetEncoding(effects, fitted.cross_fitted, fitted.deviance)
