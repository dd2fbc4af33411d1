"""How coarsely a column's values were rounded."""

import numpy as np

MAX_DIGITS = 9


def estimate_resolution(values: np.ndarray) -> float:
    """Return the largest power of ten that divides all `values`, or 0 if they are not rounded."""
    magnitudes = np.abs(values[values != 0])
    if not len(magnitudes):
        return 0.0
    largest = int(np.floor(np.log10(magnitudes.min())))
    for exponent in range(largest, largest - MAX_DIGITS, -1):
        if _is_multiple(magnitudes, 10.0**exponent):
            return 10.0**exponent
    return 0.0


def estimate_rounding_error(values: np.ndarray) -> np.ndarray:
    """Return each value's largest error from rounding to fixed decimals or significant digits."""
    steps = np.full(len(values), estimate_resolution(values))
    is_nonzero = values != 0
    magnitudes = np.abs(values[is_nonzero])
    leading = 10.0 ** np.floor(np.log10(magnitudes))
    for digit_count in range(2, 5):
        significant_steps = leading / 10 ** (digit_count - 1)
        if _is_multiple(magnitudes, significant_steps):
            steps[is_nonzero] = np.maximum(steps[is_nonzero], significant_steps)
            break
    return steps / 2


def _is_multiple(values: np.ndarray, step: float | np.ndarray) -> bool:
    quotients = values / step
    return bool((np.abs(quotients - np.round(quotients)) < 1e-4).all())
