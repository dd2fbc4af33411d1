"""Cost control: a tolerance band around each estimate, and the status of the actual cost."""

import math
from numbers import Real

import numpy as np

from raysearch.errors import InputError

AT_RISK_FRACTION = 0.95  # of the band's upper bound
RELATIVE_TOLERANCE = 1e-12  # a cost equal to a bound is inside the band
MEANINGS = {
    "controlled": "Well managed.",
    "saving": "Cheaper than past projects.",
    "investigate": "Far below the estimate: look for an anomaly.",
    "overrun": "Act to limit the excess.",
    "at risk": "Near the top of the band: act before it is crossed.",
}
MEANINGS_WHILE_UNFINISHED = {
    "controlled": "Inside the band so far.",
    "in progress": "Below the band, but unfinished: give --progress to forecast its final cost.",
}
FORECAST_MEANINGS = {
    "controlled": "Forecast to finish inside the band.",
    "saving": "Forecast to finish below the band.",
    "investigate": "Forecast to finish far below the estimate: check its cost and its progress.",
    "overrun": "Forecast to finish above the band: act to limit the excess.",
    "at risk": "Forecast to finish near the top of the band: act before it is crossed.",
}


def resolve_tolerance_percent(band: float | None, mape: float | None) -> float:
    """Return the band's half-width: `band`, or else `mape` rounded up to a whole percent."""
    if band is not None:
        if isinstance(band, bool) or not isinstance(band, Real) or not 0 < band <= 100:
            raise InputError(f"band is a percentage above 0 and up to 100, not {band!r}.")
        return float(band)
    if mape is None:
        raise InputError(
            "The band's width comes from the held-out MAPE, and this run has none. "
            "Set it with --band PERCENT."
        )
    return float(max(math.ceil(mape - 1e-9), 1))


def convert_progress(
    values: np.ndarray, name: str, has_percent_unit: bool
) -> tuple[np.ndarray, str]:
    """Return column `name` as fractions, and a note on how it was read."""
    if (is_invalid := (values < 0) | (values > 100)).any():
        raise InputError(
            f"The progress column {name!r} holds {values[is_invalid][0]:g}, but progress is "
            "a fraction from 0 to 1 or a percentage from 0 to 100."
        )
    if has_percent_unit or (values > 1).any():
        return values / 100, f"Read {name!r} as percentages: 100 is complete."
    return values, f"Read {name!r} as fractions: 1 is complete."


def compute_control_columns(
    estimate: np.ndarray,
    actual: np.ndarray,
    percent: float,
    unfinished: np.ndarray | bool = False,
    previous: np.ndarray | float = math.nan,
    progress: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Return each row's band and status. A cost whose `previous` is NaN counts as rising.

    An unfinished row with a positive `progress` fraction is judged by its cost at completion.
    """
    half_width, epsilon = np.abs(estimate) * percent / 100, np.abs(estimate) * RELATIVE_TOLERANCE
    low, high = estimate - half_width, estimate + half_width
    fractions = np.full(len(actual), np.nan) if progress is None else progress
    is_forecast = unfinished & (fractions > 0)
    is_partial = unfinished & ~is_forecast
    cost = actual / np.where(is_forecast, fractions, 1)
    is_near_upper = cost >= high - (1 - AT_RISK_FRACTION) * np.abs(high) - epsilon
    conditions = {  # the first true condition determines the status
        "overrun": cost > high + epsilon,
        "at risk": is_near_upper & unfinished & (is_forecast | ~(actual <= previous)),
        "controlled": cost >= low - epsilon,
        "in progress": is_partial & (cost < low),
        "saving": cost >= low - half_width - epsilon,
        "investigate": cost < low,
    }
    names = [*conditions, ""]
    status_indices = np.select(list(conditions.values()), range(len(names) - 1), len(names) - 1)

    def lookup_meanings(overrides: dict[str, str]) -> np.ndarray:
        texts = [(MEANINGS | overrides).get(name, "No cost given.") for name in names]
        return np.array(texts, object)[status_indices]

    partial_meanings = MEANINGS_WHILE_UNFINISHED
    if progress is not None:
        partial_meanings = partial_meanings | {
            "in progress": "Not started, or its progress is missing."
        }
    meanings = np.select(
        [is_forecast, is_partial],
        [lookup_meanings(FORECAST_MEANINGS), lookup_meanings(partial_meanings)],
        lookup_meanings({}),
    )
    final_cost = np.where(is_partial, np.nan, cost)
    return {
        "band_lower": low,
        "band_upper": high,
        **({} if progress is None else {"forecast": final_cost}),
        "error_percent": 100 * (estimate - final_cost) / np.where(cost == 0, np.nan, cost),
        "status": np.array(names, object)[status_indices],
        "meaning": np.where(np.isnan(estimate), "No estimate.", meanings),
    }
