"""The surrogate of a search with several objectives or with constraints."""

import numpy as np

from raysearch.algorithms.dominance import find_non_dominated
from raysearch.algorithms.gaussian_process import GaussianProcess, warp_scores
from raysearch.algorithms.hypervolume import NonDominatedRegion
from raysearch.algorithms.observations import Observations
from raysearch.algorithms.ranking import compute_total_violations
from raysearch.algorithms.surrogate import FULL_FIT_RESULT_COUNT

# The posterior variance is conditioned on this many of the latest pending points, at cubic cost.
# Up to MAX_BELIEVED_COUNT of them join the front at their predicted losses.
MAX_CONDITIONED_COUNT, MAX_BELIEVED_COUNT = 48, 512
# The reference point is the front's worst value or this quantile of the results, whichever is
# higher, plus a margin in standard deviations of the warped losses.
REFERENCE_QUANTILE, REFERENCE_MARGIN = 0.75, 0.1
PRIOR_LENGTH = 0.45  # per square root of the dimension
# Infeasible points often have the best losses, and with 1 a search keeps gambling on them.
FEASIBILITY_EXPONENT = 3


class ParetoSurrogate:
    """Rates points by expected hypervolume improvement times the probability of feasibility.

    Each objective and each constraint has its own Gaussian process. With one objective this is
    constrained expected improvement. Until a result is feasible, the only objective is the total
    violation.
    """

    def __init__(self, observations: Observations, rng: np.random.Generator) -> None:
        self.observations, self.rng = observations, rng
        space = observations.space
        self._loss_processes = [GaussianProcess(space) for _ in observations.losses.T]
        self._violation_processes = [GaussianProcess(space) for _ in observations.violations.T]
        self._total_violation_process = GaussianProcess(space)
        self._objectives: list[GaussianProcess] = []
        self._constraints: list[tuple[GaussianProcess, float]] = []  # with their thresholds

    def fit(self, indices: np.ndarray) -> bool:
        """Fit to the results at `indices`. Return False if they have nothing finite to model."""
        observations = self.observations
        points, losses = observations.points[indices], observations.losses[indices]
        is_valid = np.isfinite(losses).all(axis=1)
        violations = observations.violations[indices]
        violations = np.where(is_valid[:, None] & ~np.isnan(violations), violations, np.inf)
        is_feasible = is_valid & (violations <= 0).all(axis=1)
        # A pruned trial's outcome is an estimate, whose variance is on the warped scale.
        noise = np.array([observations.relative_variances.get(index, 0.0) for index in indices])
        step_count = 3 if len(indices) < FULL_FIT_RESULT_COUNT else 1
        self._objectives, self._constraints = self._loss_processes, []
        if is_feasible.any():
            for process, values in zip(self._violation_processes, violations.T, strict=True):
                if (values > 0).any():
                    y, threshold = _warp_violations(values, process.compute_features(points))
                    process.fit(points, y, noise, step_count=step_count, prior_length=PRIOR_LENGTH)
                    self._constraints.append((process, threshold))
        else:
            is_valid = is_feasible = is_valid & (violations < np.inf).all(axis=1)
            losses = compute_total_violations(violations)[:, None]
            self._objectives = [self._total_violation_process]
        if not is_valid.any():
            return False
        for process, values in zip(self._objectives, losses.T, strict=True):
            scores = np.where(is_valid, values, np.inf)
            y = warp_scores(scores, process.compute_features(points))
            process.fit(points, y, noise, step_count=step_count, prior_length=PRIOR_LENGTH)
        means = np.column_stack([process.fitted_means for process in self._objectives])
        front = means[is_feasible]
        self._front = front[find_non_dominated(front)]
        worst = np.maximum(self._front.max(axis=0), np.quantile(means, REFERENCE_QUANTILE, axis=0))
        self._reference = worst + REFERENCE_MARGIN
        self.add_pending(observations.points[sorted(observations.in_flight)[-MAX_BELIEVED_COUNT:]])
        return True

    def add_pending(self, points: np.ndarray) -> None:
        """Treat `points` as observed at their predictions (kriging believer) until the next fit."""
        if len(points):
            means, _ = self._predict_losses(points)
            is_feasible = self._predict_feasibility(points) > 0.5
            self._front = np.vstack([self._front, means[is_feasible]])
            for process in (*self._objectives, *(process for process, _ in self._constraints)):
                process.add_pending(points[-MAX_CONDITIONED_COUNT:])
        self._region = NonDominatedRegion(self._front, self._reference, self.rng)

    def compute_acquisition(self, points: np.ndarray, std_inflation: float) -> np.ndarray:
        """Return a value for each point, where higher is better."""
        means, stds = self._predict_losses(points)
        improvement = self._region.compute_expected_improvement(means, std_inflation * stds)
        return improvement * self._predict_feasibility(points) ** FEASIBILITY_EXPONENT

    def _predict_losses(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, stds = zip(*(process.predict(points) for process in self._objectives), strict=True)
        return np.column_stack(means), np.column_stack(stds)

    def _predict_feasibility(self, points: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        probability = np.ones(len(points))
        for process, threshold in self._constraints:
            mean, std = process.predict(points)
            probability *= ndtr((threshold - mean) / std)
        return probability


def _warp_violations(values: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the warped `values`, which lie on both sides of 0, and the warped value of 0."""
    values = np.maximum(values, values[values > -np.inf].min(initial=0.0))
    y = warp_scores(values, features)
    is_violated = values > 0
    inner = np.where(is_violated, -np.inf, values).argmax()
    outer = np.flatnonzero(is_violated)[values[is_violated].argmin()]
    if y[outer] <= y[inner]:  # both are outliers, which the warp makes equal
        y[is_violated] += 0.5
    # A count or a flag is often exactly on its bound, and such a value must be likely to hold.
    is_continuous = values[inner] < 0 and values[outer] < np.inf
    fraction = 1 / (1 - values[outer] / values[inner]) if is_continuous else 0.5
    return y, float(y[inner] + fraction * (y[outer] - y[inner]))
