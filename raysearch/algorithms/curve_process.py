"""A Gaussian process over configurations and steps, for one objective or constraint.

A curve is the sum of a curve common to all trials, a part that is smooth in the configuration, a
part that is the trial's own, and noise. Each part is a Matérn process in a warped log(step).
"""

import math
from dataclasses import dataclass

import numpy as np

# Normal priors, as (mean, standard deviation), of the parameters of the kernel over steps.
STEP_PRIORS = np.array(
    [
        (0.5, 0.7),  # log length scale of the smooth part
        (0.2, 0.7),  # log length scale of the trial's own part
        (0.5, 1.0),  # warp: positive if curves change more in early steps
        (0.0, 0.7),  # growth of the log amplitude from the first step to the last
        (-3.0, 1.5),  # log variance of the trial's own part
        (-6.0, 2.0),  # log variance of the noise
        (0.0, 1.5),  # its growth from the first step to the last
        (-7.0, 2.5),  # log variance of a final result around its curve
    ]
)
PRIOR_LENGTH, LOG_LENGTH_STD = 0.4, 0.8  # per square root of the dimension
PRIOR_VARIANCE, PRIOR_VARIANCE_WEIGHT = 0.5, 4
MIN_NOISE_VARIANCE = 1e-4
MAX_WARPED_EXCESS = 4.0  # over the median, which bounds the influence of a diverged loss
WARP_QUANTILE = 0.5


@dataclass(frozen=True)
class Warp:
    """Linear near the best value and logarithmic far from it, in any units."""

    origin: float
    scale: float
    ceiling: float = math.inf

    def warp_values(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.arcsinh((values - self.origin) / self.scale).clip(-700.0, self.ceiling)

    def unwarp_values(self, warped: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.origin + self.scale * np.sinh(warped)


def fit_warp(values: np.ndarray, latest_values: np.ndarray) -> Warp:
    """Fit to all finite `values`, with the scale taken from each trial's latest one."""
    origin = float(latest_values.min())
    gaps = np.sort(latest_values[latest_values > origin]) - origin
    scale = gaps[int(WARP_QUANTILE * (len(gaps) - 1))] if len(gaps) else np.ptp(values)
    warp = Warp(origin, float(scale) or abs(origin) or 1.0)
    return Warp(origin, warp.scale, float(np.median(warp.warp_values(values))) + MAX_WARPED_EXCESS)


@dataclass(frozen=True)
class Forecast:
    """The joint normal distribution of one trial's warped values. The last is its final result."""

    warp: Warp
    mean: np.ndarray
    covariance: np.ndarray

    def predict_final(self, values: np.ndarray) -> tuple[float, float]:
        """Return the warped final mean and deviation, given `values`, where NaN is unobserved."""
        known = np.flatnonzero(np.isfinite(values))
        cross = self.covariance[known, -1]
        weights = np.linalg.solve(self.covariance[np.ix_(known, known)], cross)
        mean = self.mean[-1] + weights @ (self.warp.warp_values(values[known]) - self.mean[known])
        return float(mean), math.sqrt(max(self.covariance[-1, -1] - weights @ cross, 1e-12))


def _compute_matern(distances: np.ndarray) -> np.ndarray:
    return (1 + distances) * np.exp(-distances)


def _build_step_kernels(parameters: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each row of `parameters`: the smooth, own and noise covariances between `times`."""
    smooth, own, warp, growth, own_variance, noise, noise_growth, final = parameters.T[:, :, None]
    warp = np.where(np.abs(warp) < 1e-6, 1e-6, warp)
    warped = np.expm1(-warp * times) / np.expm1(warp)
    distances = np.abs(warped[:, :, None] - warped[:, None, :])
    amplitudes = np.exp(growth * times)
    scales = amplitudes[:, :, None] * amplitudes[:, None, :]
    variances = np.exp(noise + noise_growth * times) + MIN_NOISE_VARIANCE
    variances[:, -1:] += np.exp(final)
    kernels = [
        scales * _compute_matern(distances / np.exp(smooth)[:, None]),
        scales * _compute_matern(distances / np.exp(own)[:, None]) * np.exp(own_variance)[:, None],
        variances[:, :, None] * np.eye(len(times)),
    ]
    return np.stack(kernels, axis=1)


class CurveProcess:
    """Predicts the curves of trials, with hyperparameters that continue from the previous fit."""

    def __init__(self, dimension_count: int) -> None:
        length_prior = (math.log(PRIOR_LENGTH * math.sqrt(dimension_count or 1)), LOG_LENGTH_STD)
        priors = np.vstack([STEP_PRIORS, np.tile(length_prior, (dimension_count, 1))])
        self._prior_means, self._prior_stds = priors.T
        self._parameters = self._prior_means.copy()
        self._step_sizes, self._gradient = np.full(len(priors), 0.2), np.zeros(len(priors))

    def fit(
        self, differences: np.ndarray, times: np.ndarray, values: np.ndarray, step_count: int
    ) -> None:
        """Condition on `values` by trial and time, of which at least one is not NaN.

        `differences` holds squared differences by trial, trial and dimension. `times` ascend from
        -1 to 0, the final result. Each of `step_count` passes also improves the hyperparameters.
        """
        self._rows, self._columns = rows, columns = np.nonzero(np.isfinite(values))
        observed = values[rows, columns]
        is_latest = np.append(rows[1:] != rows[:-1], True)
        self.warp = fit_warp(observed, observed[is_latest])
        y = self.warp.warp_values(observed)
        self._mean = float(y.mean())
        self.final_variance = max(float(y[is_latest].var()), 0.05)  # among the trials
        y = y - self._mean
        self._common_kernel = 1 + 2 * np.outer(times, times)
        self._common_kernel += _compute_matern(2 * np.abs(times[:, None] - times))
        self._common_kernel[-1, -1] += 0.01
        is_same_trial = rows[:, None] == rows
        for _ in range(step_count):
            step_parameters = self._parameters[: len(STEP_PRIORS)]
            shifts = 1e-4 * np.eye(len(STEP_PRIORS) + 1, len(STEP_PRIORS), k=-1)
            kernels = _build_step_kernels(step_parameters + shifts, times)
            self._smooth_kernel, self._own_kernel, self._noise_kernel = kernels[0]
            self._precisions = np.exp(-2 * self._parameters[len(STEP_PRIORS) :])
            distances = np.sqrt(3 * differences @ self._precisions)
            correlations = _compute_matern(distances)[rows][:, rows]
            smooth = self._smooth_kernel[columns][:, columns]
            kernel = correlations * smooth + self._common_kernel[columns][:, columns]
            kernel += is_same_trial * (self._own_kernel + self._noise_kernel)[columns][:, columns]
            self._inverse = np.linalg.inv(kernel)
            self._weights = self._inverse @ y
            self._variance = (y @ self._weights + PRIOR_VARIANCE_WEIGHT * PRIOR_VARIANCE) / (
                len(y) + PRIOR_VARIANCE_WEIGHT
            )
            # The gradient of the log likelihood in the kernel, summed by time and by trial.
            outer = (np.outer(self._weights, self._weights / self._variance) - self._inverse) / 2
            by_time, by_trial = np.eye(len(times))[columns], np.eye(len(values))[rows]
            own_sums = by_time.T @ (outer * is_same_trial) @ by_time
            sums = np.array([by_time.T @ (outer * correlations) @ by_time, own_sums, own_sums])
            step_gradient = np.tensordot(kernels[1:] - kernels[0], sums, axes=3) / 1e-4
            trial_sums = by_trial.T @ (outer * smooth) @ by_trial * 3 * np.exp(-distances)
            length_gradient = np.tensordot(trial_sums, differences) * self._precisions
            self._update_parameters(np.append(step_gradient, length_gradient))

    def predict_finals(
        self, differences: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the warped final means and deviations of several trials.

        `differences` are from each to the fitted trials. `rows` is its row in the fit, or -1.
        """
        cross = self._compute_cross_kernel(differences, rows[:, None], np.array([-1]))
        prior = (self._common_kernel + self._smooth_kernel + self._own_kernel)[-1, -1]
        variances = np.maximum(prior - (cross @ self._inverse * cross).sum(axis=1), 1e-12)
        return self._mean + cross @ self._weights, np.sqrt(self._variance * variances)

    def build_forecast(self, differences: np.ndarray, row: int) -> Forecast:
        """Return the distribution of one trial's reports. The arguments are as for one trial."""
        columns = np.arange(len(self._common_kernel))
        cross = self._compute_cross_kernel(differences[None], np.array([row]), columns)
        prior = self._common_kernel + self._smooth_kernel + self._own_kernel + self._noise_kernel
        covariance = self._variance * (prior - cross @ self._inverse @ cross.T)
        return Forecast(self.warp, self._mean + cross @ self._weights, covariance)

    def _compute_cross_kernel(
        self, differences: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        correlations = _compute_matern(np.sqrt(3 * differences @ self._precisions))[:, self._rows]
        pairs = np.ix_(columns, self._columns)
        own = (rows == self._rows) * self._own_kernel[pairs]
        return self._common_kernel[pairs] + correlations * self._smooth_kernel[pairs] + own

    def _update_parameters(self, likelihood_gradient: np.ndarray) -> None:
        """One Rprop step up the posterior, within three prior deviations."""
        means, stds = self._prior_means, self._prior_stds
        gradient = likelihood_gradient - (self._parameters - means) / stds**2
        growth = np.where(gradient * self._gradient > 0, 1.3, 0.6)
        self._step_sizes, self._gradient = (self._step_sizes * growth).clip(0.05, 0.4), gradient
        moved = self._parameters + self._step_sizes * np.sign(gradient)
        self._parameters = moved.clip(means - 3 * stds, means + 3 * stds)
