"""A bounded search for the sets of columns that may reproduce the target.

Each arithmetic form is written as `1 = alpha * u + beta * v` or `1 = alpha * u * v`, where u and v
each vary over one column. Matrix products then solve all pairs at once, on a few rows.
"""

from collections.abc import Iterator

import numpy as np

# One large sample tolerates missing cells, and several small ones tolerate mismatching rows.
SAMPLE_SIZES = (40, 10, 10, 10, 10)
MIN_COMPLETE_ROWS = 6
MAX_RELATIVE_ERROR = 0.04
MAX_COMBINATIONS = 40_000
MIN_FIRST_COLUMNS, MIN_SECOND_COLUMNS = 3, 8
MAX_HITS = 200


def screen_column_sets(x: np.ndarray, y: np.ndarray, size: int) -> list[frozenset[int]]:
    """Return sets of at most `size` (2 or 3) column indices, best fit first. `y` has no zeros.

    The last column of a set ranges over all of `x`. In a wide table the others range only over the
    leading columns, so `x` must be sorted by relevance.
    """
    column_count = x.shape[1]
    first_count = max(MAX_COMBINATIONS // column_count**2, MIN_FIRST_COLUMNS) if size == 3 else 1
    second_count = max(MAX_COMBINATIONS // (first_count * column_count), MIN_SECOND_COLUMNS)
    # A target with a narrow range is close to any constant.
    max_error = min(MAX_RELATIVE_ERROR, 0.2 * y.std() / np.abs(y).mean() or MAX_RELATIVE_ERROR)
    random, errors = np.random.default_rng(0), dict[frozenset[int], float]()
    for sample_size in SAMPLE_SIZES:
        rows = random.permutation(len(y))[:sample_size]
        third = x[rows].T
        first = third[:first_count, None] if size == 3 else np.ones((1, 1, len(rows)))
        with np.errstate(all="ignore"):
            for squared in _fit_forms(first, third[None, :second_count], third[None], y[rows]):
                hits = np.flatnonzero(squared < max_error**2)
                hits = hits[np.argsort(squared.flat[hits], kind="stable")[:MAX_HITS]]
                indices = np.transpose(np.unravel_index(hits, squared.shape))[:, 3 - size :]
                for columns, error in zip(indices.tolist(), squared.flat[hits], strict=True):
                    key = frozenset(columns)
                    errors[key] = min(error, errors.get(key, error))
    return sorted(errors, key=errors.__getitem__)


def _fit_forms(a: np.ndarray, b: np.ndarray, c: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each form's mean squared relative error, with one axis for each of `a`, `b` and `c`."""
    for term in (a * b, a / b, b / a, 1 / (a * b)):
        yield _fit_product(term / y, c)
        yield _fit_product(term / y, 1 / c)
    for term in (a * b, a / b, b / a, a + b, a - b):
        yield _fit_sum(term / y, c / y)
    for term in (a * c, a / c, c / a):
        yield _fit_sum(b / y, term / y)
    for factor in (a / y, 1 / (a * y), y / a):  # a * (b + c), (b + c) / a and a / (b + c)
        yield _fit_sum(factor * b, factor * c)
    for term in ((a + b) / y, (a - b) / y):  # (a + b) * c and (a + b) / c
        yield _fit_product(term, c)
        yield _fit_product(term, 1 / c)
    # a * b * (1 + c). Without a bound on u's share, any nearly constant c would fit by itself.
    yield _fit_sum(y / (a * b), c, min_u_share=0.5)


def _fit_product(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    (u, has_u), (v, has_v) = _mask_missing(u), _mask_missing(v)
    count = has_u @ has_v.mT
    error = 1 - (u @ v.mT) ** 2 / (count * ((u * u) @ (v * v).mT))
    return np.where(count >= MIN_COMPLETE_ROWS, error, np.inf)


def _fit_sum(u: np.ndarray, v: np.ndarray, min_u_share: float = -np.inf) -> np.ndarray:
    (u, has_u), (v, has_v) = _mask_missing(u), _mask_missing(v)
    count, u_sum, v_sum = has_u @ has_v.mT, u @ has_v.mT, has_u @ v.mT
    uu, uv, vv = (u * u) @ has_v.mT, u @ v.mT, has_u @ (v * v).mT
    determinant = uu * vv - uv * uv
    u_share = u_sum * (u_sum * vv - v_sum * uv) / (determinant * count)
    v_share = v_sum * (v_sum * uu - u_sum * uv) / (determinant * count)
    is_valid = (count >= MIN_COMPLETE_ROWS) & (determinant > 1e-8 * uu * vv)
    return np.where(is_valid & (u_share > min_u_share), np.abs(1 - u_share - v_share), np.inf)


def _mask_missing(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_finite = np.isfinite(values)
    return np.where(is_finite, values, 0.0), is_finite.astype(float)
