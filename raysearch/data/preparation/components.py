"""Principal components."""

from typing import Self

import numpy as np
import pandas as pd

from raysearch.data.preparation.base import Tables, Transformer, build_records
from raysearch.data.preparation.statistics import (
    compute_mean_and_std,
    compute_sampling_adequacy,
    compute_z_scores,
    get_numeric_columns,
    replace_numeric_columns,
    to_matrix,
)
from raysearch.errors import InputError

MIN_KMO, MAX_P_VALUE = 0.7, 0.001


class PrincipalComponents(Transformer):
    """Unwhitened scores PC1, PC2, ... of the z-scored numeric columns, mean-imputed."""

    def __init__(self, variance: float = 0.85, components: int | None = None) -> None:
        self.variance, self.components = variance, components

    def fit(self, frame: pd.DataFrame, y: np.ndarray | None = None) -> Self:
        self.input_columns_ = get_numeric_columns(frame)
        x = to_matrix(frame, self.input_columns_)
        means, stds = compute_mean_and_std(x)
        if not (is_varying := stds > 0).any():
            raise InputError(
                "PCA needs a non-constant numeric column. Encode text columns with an ordinal step."
            )
        # Recomputed after imputation, so that every column has a variance of 1.
        x = np.where(np.isnan(x), means, x)[:, is_varying]
        self.columns_ = [
            name for name, used in zip(self.input_columns_, is_varying, strict=True) if used
        ]
        self.means_, self.scales_ = (statistic.tolist() for statistic in compute_mean_and_std(x))
        z = compute_z_scores(x)
        correlation = z.T @ z / (len(z) - 1)
        values, vectors = np.linalg.eigh(correlation)
        values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
        count = self.components or 1 + int(
            (np.cumsum(values) / values.sum() <= self.variance).sum()
        )
        vectors = vectors[:, : min(count, int((values > 1e-10).sum()))]
        # Rounded, so that floating-point error does not break ties between equal magnitudes.
        largest = np.abs(vectors).round(10).argmax(axis=0)
        self.components_ = (vectors * np.sign(vectors[largest, np.arange(len(largest))])).T.tolist()
        self.eigenvalues_, self.sampling_adequacy_ = (
            values.tolist(),
            compute_sampling_adequacy(correlation, len(z)),
        )
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        z = np.nan_to_num((to_matrix(frame, self.columns_) - self.means_) / self.scales_)
        return replace_numeric_columns(
            frame,
            self.input_columns_,
            z @ np.transpose(self.components_),
            self._get_component_names(),
        )

    def _get_component_names(self) -> list[str]:
        return [f"PC{number}" for number in range(1, len(self.components_) + 1)]

    def format_summary(self) -> str:
        count, kmo, p_value = (
            len(self.components_),
            self.sampling_adequacy_["kmo"],
            self.sampling_adequacy_["p_value"],
        )
        variance_ratio = sum(self.eigenvalues_[:count]) / sum(self.eigenvalues_)
        summary = (
            f"{count} of {len(self.columns_)} components hold {variance_ratio:.1%} of the variance"
        )
        if kmo is None or p_value is None:
            return f"{summary}; KMO and Bartlett's test are undefined for these columns."
        test_results = f"KMO is {kmo:.3f} and Bartlett's p is {p_value:.2g}"
        if kmo > MIN_KMO and p_value < MAX_P_VALUE:
            return f"{summary}; {test_results}."
        return (
            f"{summary}, but PCA may not suit them: {test_results} (wanted: over 0.7, under 0.001)."
        )

    def build_tables(self) -> Tables:
        variance_ratios = np.array(self.eigenvalues_) / sum(self.eigenvalues_)
        return {
            "adequacy": [self.sampling_adequacy_],
            "eigenvalues": build_records(
                component=range(1, len(variance_ratios) + 1),
                eigenvalue=self.eigenvalues_,
                share=variance_ratios.tolist(),
                cumulative=np.cumsum(variance_ratios).tolist(),
                kept=[index < len(self.components_) for index in range(len(variance_ratios))],
            ),
            "loadings": build_records(
                feature=self.columns_,
                **dict(zip(self._get_component_names(), self.components_, strict=True)),
            ),
        }
