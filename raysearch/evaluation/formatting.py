"""Formatting of numbers, parameters and feature values for display."""

import math
from typing import Any

import pandas as pd

from raysearch.data.schema import Feature


def format_number(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def format_params(params: dict[str, Any]) -> str:
    enabled = {name: v for name, v in params.items() if v is not None and v is not False}
    return " ".join(f"{k}={f'{v:.3g}' if isinstance(v, float) else v}" for k, v in enabled.items())


def format_accuracy_class(bound: int | None) -> str:
    return f"within ±{bound}%" if bound else "beyond ±30%"


def format_error_bound(percent: float) -> str:
    return f"80% of held-out rows are within ±{max(math.ceil(percent - 1e-9), 1):,}%"


def format_feature_value(feature: Feature, value: Any) -> str:
    if pd.isna(value):
        return "empty"
    if feature.kind == "category":
        return str(value)
    if feature.kind == "date":
        return feature.format_value(value)
    grouping = "," * (abs(value) >= 10_000)  # no thousands separator in a year
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:{grouping}.6g}"
