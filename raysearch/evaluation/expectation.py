"""The mean of the target given an estimate, which a search aimed at MAPE underestimates."""

import numpy as np

# The prior deviation of the exponent with which the ratio of actual to estimate grows.
EXPONENT_PRIOR_STD = 0.1
EXPONENTS = np.linspace(-0.5, 0.5, 101)
MAX_ESTIMATE_RATIO = 1.25  # of the largest actual value


def compute_expected(estimate: np.ndarray, actual: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Correct `estimate` so that the `held_out` estimates, corrected alike, add up to `actual`.

    The correction is a power of the estimate, or an added constant if any value is negative.
    """
    if actual.min() < 0 or held_out.min() < 0 or not (actual.any() and held_out.any()):
        return estimate + (actual - held_out).mean()
    # One runaway extrapolation among the held-out rows must not lower every other row's mean.
    held_out = np.minimum(held_out, MAX_ESTIMATE_RATIO * actual.max())
    low, high = held_out[held_out > 0].min(), held_out.max()
    logs = np.log(np.clip(held_out, low, high) / high)
    exponent = _fit_exponent(actual, held_out, logs)
    factor = actual.sum() / (held_out @ np.exp(exponent * logs))
    return estimate * factor * (np.clip(estimate, low, high) / high) ** exponent


def _fit_exponent(actual: np.ndarray, held_out: np.ndarray, logs: np.ndarray) -> float:
    """Return the Poisson regression's exponent, shrunk by its sandwich variance."""
    totals = np.array([held_out @ np.exp(exponent * logs) for exponent in EXPONENTS])
    exponent = EXPONENTS[np.argmax(EXPONENTS * (actual @ logs) - actual.sum() * np.log(totals))]
    # The variance is taken at exponent 0, since one large row could otherwise fit its own error.
    means = held_out * actual.sum() / held_out.sum()
    centred = logs - np.average(logs, weights=means)
    if not (information := means @ centred**2) > 0:
        return 0.0
    variance = np.sum(((actual - means) * centred / information) ** 2)
    return float(exponent * EXPONENT_PRIOR_STD**2 / (EXPONENT_PRIOR_STD**2 + variance))
