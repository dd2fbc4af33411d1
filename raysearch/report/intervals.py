"""The report's sentence on prediction intervals."""

import numpy as np

from raysearch.evaluation.formatting import format_number
from raysearch.evaluation.intervals import get_min_calibration_size
from raysearch.report.report_data import ReportData

COVERAGE = 0.9
EXAMPLE_QUANTILES = (1 / 6, 1 / 2, 5 / 6)  # the median of each third of the predictions


def describe_intervals(run: ReportData) -> list[str]:
    """Describe the intervals that `predict` gives complete rows at `EXAMPLE_QUANTILES`."""
    if run.model is None:
        return []
    calibration = run.model.calibration
    if len(calibration) < get_min_calibration_size(COVERAGE):
        return [f"Too few rows were held out to give a {COVERAGE:.0%} prediction interval."]
    estimates = np.unique(np.quantile(run.selected_predictions["estimate"], EXAMPLE_QUANTILES))
    bounds = calibration.compute_complete_bounds(estimates, COVERAGE)
    examples = "; ".join(
        f"between {format_number(lower)} and {format_number(upper)} if "
        f"its estimate is {format_number(estimate)}"
        for estimate, lower, upper in zip(estimates.tolist(), *bounds.tolist(), strict=True)
    )
    return [
        f"Prediction intervals: nine times in ten, a similar new project should come in {examples}."
    ]
