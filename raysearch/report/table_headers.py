"""Readable headers, with units, for the columns of exported tables."""

from collections.abc import Collection

from raysearch.evaluation.metrics import METRICS
from raysearch.tasks.regression import METRIC_LABELS

# The power of the target's unit in each metric that has one.
UNIT_POWERS = {"mae": "", "rmse": "", "mse": "²"}
QUALIFIERS = {
    "median": "median",
    "q1": "lower quartile",
    "q3": "upper quartile",
    "least": "minimum",
    "most": "maximum",
    "difference": "difference",
}
HEADERS = {
    "seconds": "Time (s)",
    "error_percent": "Error (%)",
    "p": "p",
    "p_adjusted": "Adjusted p",
    "q1": "Lower quartile",
    "q3": "Upper quartile",
}
TARGET_COLUMNS = ("actual", "estimate", "error")


class HeaderFormatter:
    """`unit` is that of the target. `verbatim_names` are the user's, and stay as they are."""

    def __init__(self, metric: str, unit: str, verbatim_names: Collection[str]) -> None:
        self._metric, self._unit, self._verbatim_names = metric, unit, verbatim_names

    def format_header(self, column: object) -> str:
        name, _, entry = str(column).partition(" ")
        if entry and name in (*TARGET_COLUMNS, "error_percent"):
            return f"{self._format_name(name)}, {entry}"
        return str(column) if entry or column in self._verbatim_names else self._format_name(name)

    def _format_name(self, name: str) -> str:
        stem, _, qualifier = name.rpartition("_")
        if name in HEADERS:
            return HEADERS[name]
        if name in METRICS or name in METRIC_LABELS:
            return self._format_metric(name)
        if name in TARGET_COLUMNS:
            return name.capitalize() + f" ({self._unit})" * bool(self._unit)
        if name.startswith(("cv_", "held_out_")):
            metric = name.removeprefix("cv_").removeprefix("held_out_")
            label = self._format_metric(self._metric if metric == "score" else metric)
            return f"{'Cross-validated' if name.startswith('cv_') else 'Held-out'} {label}"
        if stem and qualifier in QUALIFIERS:
            return f"{self._format_name(stem)}, {QUALIFIERS[qualifier]}"
        return name[:1].upper() + name[1:].replace("_", " ")

    def _format_metric(self, name: str) -> str:
        label = METRICS[name].label if name in METRICS else METRIC_LABELS.get(name, name)
        if name in UNIT_POWERS and self._unit:
            return f"{label} ({self._unit}{UNIT_POWERS[name]})"
        return label.replace(" % (worst row)", " (%, worst row)").replace(" %", " (%)")
