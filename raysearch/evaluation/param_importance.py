"""How much of a score's variance over a search space each parameter accounts for.

A Gaussian process is fitted to the trials, and Jansen's estimator gives each parameter's total
Sobol index under it. The result describes the whole space, however the search sampled it.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from raysearch.algorithms.space import Choice, Space

MAX_TRIALS, SAMPLE_COUNT, MAX_ITERATIONS = 256, 2048, 40
# A score is clipped at this many times the distance from the best to the 90th percentile.
OUTLIER_FACTOR = 10.0
LOG_LENGTH_BOUNDS, LOG_NOISE_BOUNDS, LOG_LENGTH_PRIOR_STD = (-3.0, 7.0), (-14.0, 2.0), 3.0
CHOICE_DISTANCE = 0.5  # between two unordered values, where a whole range measures 1


def compute_param_importances(
    space: Space, points: np.ndarray, losses: np.ndarray, progress: np.ndarray
) -> dict[str, float]:
    """Return each parameter's normalised total effect on `losses`, the largest first.

    `progress` is 1 for a completed trial, and from 0 to 1 for one that was pruned. It is an input
    of the model, so that an early loss is not taken for a final one.
    """
    names = list(space.dimensions)
    features, columns = _compute_features(space, points, progress)
    rows = _select_spread_rows(features)
    scaled = losses[rows] / (np.abs(losses[rows]).max() or 1.0)
    gaps = scaled - scaled.min()
    gaps = np.minimum(gaps, OUTLIER_FACTOR * np.quantile(gaps, 0.9, method="lower") or np.inf)
    effects = np.zeros(len(names))
    if gaps.any():
        predict = _fit_process(features[rows], columns, (gaps - gaps.mean()) / gaps.std())
        effects = _estimate_total_effects(
            lambda sample: predict(_compute_features(space, sample, np.ones(len(sample)))[0]),
            len(names),
        )
        # The model knows nothing about a parameter that never varied.
        effects *= np.bincount(columns, np.ptp(features, axis=0))[:-1] > 0
    fractions = effects / effects.sum() if effects.any() else np.full(len(names), 1 / len(names))
    return dict(sorted(zip(names, fractions.tolist(), strict=True), key=lambda item: -item[1]))


def _compute_features(
    space: Space, points: np.ndarray, progress: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the model's inputs, and for each of their columns the index of its parameter."""
    codes, is_active = space.to_codes(points), space.compute_active_mask(points)
    centred = space.to_unit_positions(codes) - 0.5
    blocks = []
    for index, dimension in enumerate(space.dimensions.values()):
        block = centred[:, index, None]
        if isinstance(dimension, Choice) and not dimension.is_ordered:
            is_level = codes[:, index, None] == np.arange(dimension.cardinality)
            block = is_level * CHOICE_DISTANCE / np.sqrt(2)
        blocks.append(block * is_active[:, index, None])
    blocks.append(progress[:, None])
    columns = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack(blocks), columns


def _select_spread_rows(features: np.ndarray) -> np.ndarray:
    """Select up to `MAX_TRIALS` rows, each the farthest from those before it."""
    if len(features) <= MAX_TRIALS:
        return np.arange(len(features))
    rows, distances = [0], np.full(len(features), np.inf)
    while len(rows) < MAX_TRIALS:
        distances = np.minimum(distances, cdist(features, features[rows[-1:]])[:, 0])
        distances[rows[-1]] = -1.0
        rows.append(int(distances.argmax()))
    return np.array(rows)


def _compute_matern(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Matérn 5/2 kernel, and minus its derivative by half the squared distance."""
    distances = np.sqrt(5) * cdist(a, b)
    decay = np.exp(-distances)
    return (1 + distances + distances**2 / 3) * decay, 5 / 3 * (1 + distances) * decay


def _fit_process(
    x: np.ndarray, columns: np.ndarray, y: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit a length scale for each parameter and the noise, and return the posterior mean.

    The search's own process has a prior on short lengths, which credits irrelevant parameters.
    """
    identity = np.eye(len(y))

    def solve_system(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, bool]]:
        scaled = x / np.exp(logs[columns])
        kernel, slope = _compute_matern(scaled, scaled)
        return scaled, slope, cho_factor(kernel + np.exp(logs[-1]) * identity)

    def compute_loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, slope, factor = solve_system(logs)
        inverse = cho_solve(factor, identity)
        weights = inverse @ y
        variance = y @ weights / len(y)
        residual = inverse - np.outer(weights, weights / variance)
        weighted = residual * slope
        by_column = weighted.sum(axis=1) @ scaled**2 - (weighted @ scaled * scaled).sum(axis=0)
        prior = logs[:-1] / LOG_LENGTH_PRIOR_STD**2
        loss = len(y) / 2 * np.log(variance) + np.log(np.diag(factor[0])).sum()
        noise_gradient = np.trace(residual) * np.exp(logs[-1]) / 2
        gradient = np.append(np.bincount(columns, by_column) + prior, noise_gradient)
        return loss + prior @ logs[:-1] / 2, gradient

    length_count = columns[-1] + 1
    logs = minimize(
        compute_loss,
        np.append(np.full(length_count, np.log(length_count) / 2 - 0.7), -4.0),
        jac=True,
        method="L-BFGS-B",
        bounds=[LOG_LENGTH_BOUNDS] * length_count + [LOG_NOISE_BOUNDS],
        options={"maxiter": MAX_ITERATIONS, "ftol": 1e-5},
    ).x
    scaled, _, factor = solve_system(logs)
    weights = cho_solve(factor, y)
    return lambda inputs: _compute_matern(inputs / np.exp(logs[columns]), scaled)[0] @ weights


def _estimate_total_effects(predict: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """Return the mean squared change in `predict` when each coordinate alone is redrawn."""
    sample, redrawn = np.random.default_rng(0).random((2, SAMPLE_COUNT, count))
    baseline = predict(sample)
    masks = np.eye(count, dtype=bool)
    return np.array(
        [np.mean((predict(np.where(m, redrawn, sample)) - baseline) ** 2) for m in masks]
    )
