"""The effect of each label on the target, net of the other features: a linear mixed model.

target = basis @ slopes + the sum of one effect per label column + noise. The effects of a column
share a normal prior whose variance is estimated from the data (empirical Bayes).
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

CROSS_FIT_FOLD_COUNT = 5
# Candidates for a column's ridge penalty, which is noise variance / effect variance.
PENALTY_GRID = np.logspace(-3, 3, 19)
# A column whose effects lower the deviance by less than this is treated as noise (p = 0.02).
MIN_DEVIANCE_GAIN = 4.0
MAX_PENALTY_ITERATIONS = 6
BASIS_PENALTY = 0.1
MAX_BASIS_WIDTH, MAX_BASIS_CELLS, MIN_ROWS_PER_TERM = 120, 8_000_000, 10
MAX_NONLINEAR_FEATURES = 8
KNOT_QUANTILES = (0.25, 0.5, 0.75)


class LabelEffects(NamedTuple):
    by_label: list[np.ndarray]  # per column, indexed by label code; fitted on all rows
    cross_fitted: np.ndarray  # rows x columns; out-of-fold
    deviance: float  # -2 log likelihood per row, up to a constant


def build_basis(linear: np.ndarray, alternative: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return an intercept, `linear`, and nonlinear terms of the columns that best fit `target`.

    `alternative` holds the same columns on a second scale. Whatever the basis cannot express
    becomes noise in the effects.
    """
    row_count, column_count = linear.shape
    max_width = max(min(MAX_BASIS_CELLS // row_count, MAX_BASIS_WIDTH), 1)
    max_width = min(max_width, row_count // MIN_ROWS_PER_TERM)
    correlations = np.abs((target - target.mean()) @ linear) / (linear.std(axis=0) + 1e-12)
    ranked = np.argsort(-correlations, kind="stable")
    ranked = ranked[: min(row_count // 4, 4 * MAX_BASIS_WIDTH)]
    top_indices = ranked[:MAX_NONLINEAR_FEATURES]
    rescaled = [i for i in ranked if not np.array_equal(linear[:, i], alternative[:, i])]

    def generate_nonlinear_terms() -> Iterator[np.ndarray]:
        for index in rescaled:
            yield alternative[:, index]
        for index in top_indices:
            column = linear[:, index]
            for knot in np.unique(np.quantile(column, KNOT_QUANTILES)):
                if column.min() < knot < column.max():
                    yield np.maximum(column - knot, 0)
        for left, right in combinations(top_indices, 2):
            yield linear[:, left] * linear[:, right]

    nonlinear = islice(generate_nonlinear_terms(), max(max_width - column_count, 0))
    return np.column_stack([np.ones(row_count), linear[:, ranked], *nonlinear])


def fit_label_effects(
    codes: Sequence[np.ndarray],
    basis: np.ndarray,
    target: np.ndarray,
    units: np.ndarray,
    order: np.ndarray | None,
    seed: int,
    sample_weight: np.ndarray | None = None,
) -> LabelEffects:
    """`codes` holds each label column as integers from 0, with -1 for a missing label."""
    target = target - target.mean()
    weights = _compute_weights(codes, units) * (1 if sample_weight is None else sample_weight)
    model = _MixedModel(codes, basis, target, weights)
    penalties = model.estimate_penalties()
    cross_fitted = np.zeros((len(target), len(codes)))
    if np.isfinite(penalties).any():
        folds = _assign_folds(units, order, seed)
        for fold in np.unique(folds):
            held_out = folds == fold
            fitted = _MixedModel(codes, basis, target, weights * ~held_out).solve_effects(
                penalties
            )[0]
            for index, (effects, column) in enumerate(zip(fitted, codes, strict=True)):
                cross_fitted[held_out, index] = _get_effects(effects, column[held_out])
    by_label, residuals = model.solve_effects(penalties)
    penalized_squares = max(weights @ (residuals * target), np.finfo(float).tiny)
    complexity = sum(np.log1p(n / p).sum() for n, p in zip(model.counts, penalties, strict=True))
    deviance = np.log(penalized_squares) + complexity / weights.sum()
    return LabelEffects(by_label, cross_fitted, deviance)


def _get_effects(effects: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.append(effects, 0.0)[codes]


def _compute_weights(codes: Sequence[np.ndarray], units: np.ndarray) -> np.ndarray:
    """Rows with the same unit and labels are not independent, so their weights sum to 1."""
    keys = pd.factorize(units)[0]
    for column in codes:
        keys = pd.factorize(keys * (column.max() + 2) + column + 1)[0]
    return 1 / np.bincount(keys)[keys]


def _assign_folds(units: np.ndarray, order: np.ndarray | None, seed: int) -> np.ndarray:
    """Return each row's fold. No unit is split; with `order`, a fold is a contiguous period."""
    units = pd.factorize(units)[0]
    unit_count = units.max() + 1
    if order is None:
        ranks = np.random.default_rng(seed).permutation(unit_count)
    else:
        ranks = pd.Series(order).groupby(units).min().rank(method="min").to_numpy(int) - 1
    return ranks[units] * CROSS_FIT_FOLD_COUNT // unit_count


class _MixedModel:
    """The weighted normal equations, sparse in the labels."""

    def __init__(
        self,
        codes: Sequence[np.ndarray],
        basis: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.codes, self.basis, self.target, self.weights = codes, basis, target, weights
        self.sizes = [max(int(column.max()), 0) + 1 for column in codes]
        self.counts = [self._compute_label_sums(index, weights) for index in range(len(codes))]
        weighted = basis * np.sqrt(weights)[:, None]
        self.inverse_gram = np.linalg.inv(
            weighted.T @ weighted + BASIS_PENALTY * np.eye(basis.shape[1])
        )

    def _compute_label_sums(self, index: int, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes[index] + 1, values, self.sizes[index] + 1)[1:]

    def _remove_basis(self, values: np.ndarray) -> np.ndarray:
        return values - self.basis @ (self.inverse_gram @ ((self.weights * values) @ self.basis))

    def solve_effects(self, penalties: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each column's effects, and the residuals. An infinite penalty gives zeros."""
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import LinearOperator, cg

        boundaries = np.cumsum(self.sizes)[:-1]
        active = np.repeat(np.isfinite(penalties), self.sizes)
        ridge = np.where(active, np.repeat(penalties, self.sizes), 1.0)

        def expand_to_rows(effects: np.ndarray) -> np.ndarray:
            return np.sum([*map(_get_effects, np.split(effects, boundaries), self.codes)], axis=0)

        def reduce_to_labels(values: np.ndarray) -> np.ndarray:
            weighted = self.weights * self._remove_basis(values)
            sums = [self._compute_label_sums(index, weighted) for index in range(len(self.codes))]
            return np.concatenate(sums) * active

        system = LinearOperator(
            (len(ridge), len(ridge)),
            lambda effects: reduce_to_labels(expand_to_rows(effects)) + ridge * effects,
            dtype=float,
        )
        preconditioner = diags_array(1 / (np.concatenate(self.counts) + ridge))
        effects = cg(
            system, reduce_to_labels(self.target), rtol=1e-4, maxiter=100, M=preconditioner
        )[0]
        return np.split(effects, boundaries), self._remove_basis(
            self.target - expand_to_rows(effects)
        )

    def estimate_penalties(self) -> np.ndarray:
        """Maximise each column's marginal likelihood in turn, given the other terms."""
        penalties = np.ones(len(self.codes))
        for _ in range(MAX_PENALTY_ITERATIONS):
            effects, residuals = self.solve_effects(penalties)
            previous = penalties.copy()
            for index, column in enumerate(self.codes):
                partial = residuals + _get_effects(effects[index], column)
                sums = self._compute_label_sums(index, self.weights * partial)
                penalties[index] = self._select_penalty(index, penalties, partial, sums)
                updated = sums / (self.counts[index] + penalties[index])
                residuals = partial - _get_effects(updated, column)
            if np.array_equal(penalties, previous):
                break
        return penalties

    def _select_penalty(
        self, index: int, penalties: np.ndarray, partial: np.ndarray, sums: np.ndarray
    ) -> float:
        effective_counts = [
            (n / (n + penalty)).sum() for n, penalty in zip(self.counts, penalties, strict=True)
        ]
        degrees_of_freedom = (
            self.weights.sum()
            - self.basis.shape[1]
            - (sum(effective_counts) - effective_counts[index])
        )
        total = self.weights @ partial**2
        if not total > 0:
            return np.inf
        counts, grid = self.counts[index], PENALTY_GRID[:, None]
        unexplained = np.maximum(1 - (sums**2 / (counts + grid)).sum(axis=1) / total, 1e-12)
        deviance = degrees_of_freedom * np.log(unexplained) + np.log1p(counts / grid).sum(axis=1)
        best = deviance.argmin()
        return PENALTY_GRID[best] if deviance[best] < -MIN_DEVIANCE_GAIN else np.inf
