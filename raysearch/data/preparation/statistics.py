"""Descriptive statistics on arrays that may contain NaN."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

SINGULAR_TOLERANCE = 1e-10


def get_numeric_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind in "iuf"]


def to_matrix(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    selected = frame if list(frame.columns) == names else frame[names]
    return selected.to_numpy(dtype=float, na_value=np.nan)


def replace_numeric_columns(
    frame: pd.DataFrame, input_names: Sequence[str], x: np.ndarray, output_names: Sequence[str]
) -> pd.DataFrame:
    """Return `x` with `output_names`, followed by the columns of `frame` not in `input_names`."""
    numbers = pd.DataFrame(x, index=frame.index, columns=output_names, copy=False)
    if len(input_names) == frame.shape[1]:
        return numbers
    return pd.concat([numbers, frame.drop(columns=input_names)], axis=1)


def compute_min_max(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's minimum and maximum, or 0 if it is all NaN."""
    return np.nan_to_num(np.fmin.reduce(x)), np.nan_to_num(np.fmax.reduce(x))


def compute_mean_and_std(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and sample standard deviation, exactly 0 for a constant."""
    count = (~np.isnan(x)).sum(axis=0)
    means = np.nansum(x, axis=0) / np.maximum(count, 1)
    stds = np.sqrt(np.nansum((x - means) ** 2, axis=0) / np.maximum(count - 1, 1))
    return means, np.where(stds > 1e-13 * np.abs(means), stds, 0.0)


def compute_z_scores(x: np.ndarray) -> np.ndarray:
    """Return z-scores, with 0 for missing values and constant columns."""
    means, stds = compute_mean_and_std(x)
    return np.nan_to_num((x - means) / np.where(stds, stds, np.inf))


def compute_correlations(x: np.ndarray) -> np.ndarray:
    """Return Pearson's r over pairwise complete rows, with 0 where it is undefined."""
    z, is_observed = compute_z_scores(x), (~np.isnan(x)).astype(float)
    count = np.maximum(is_observed.T @ is_observed, 1)
    sums = z.T @ is_observed
    squares = (z * z).T @ is_observed - sums**2 / count
    defined = (squares > SINGULAR_TOLERANCE) & (squares.T > SINGULAR_TOLERANCE) & (count > 2)
    scale = np.sqrt(np.where(defined, squares * squares.T, np.inf))
    return np.clip((z.T @ z - sums * sums.T / count) / scale, -1, 1)


def compute_box_statistics(values: np.ndarray, whisker: float = 1.5) -> dict[str, float]:
    q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    margin = whisker * (q3 - q1)
    return {"q1": q1, "median": median, "q3": q3, "lower": q1 - margin, "upper": q3 + margin}


def compute_sampling_adequacy(correlation: np.ndarray, row_count: int) -> dict[str, float | None]:
    """The Kaiser-Meyer-Olkin measure and Bartlett's test; None for a singular matrix."""
    from scipy.special import chdtrc

    size = len(correlation)
    degrees_of_freedom = size * (size - 1) // 2
    values, vectors = np.linalg.eigh(correlation)
    if size < 2 or values[0] < SINGULAR_TOLERANCE:
        return {"kmo": None, "chi_square": None, "df": degrees_of_freedom, "p_value": None}
    inverse = vectors / values @ vectors.T
    partial = inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))
    correlation_squares, partial_squares = (
        np.sum(np.triu(matrix, 1) ** 2) for matrix in (correlation, partial)
    )
    chi_square = max(float(-(row_count - 1 - (2 * size + 5) / 6) * np.log(values).sum()), 0.0)
    return {
        "kmo": float(correlation_squares / (correlation_squares + partial_squares))
        if correlation_squares > SINGULAR_TOLERANCE
        else None,
        "chi_square": chi_square,
        "df": degrees_of_freedom,
        "p_value": float(chdtrc(degrees_of_freedom, chi_square)),
    }
