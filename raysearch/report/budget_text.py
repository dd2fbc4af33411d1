"""The sentences on bias and on the forward-in-time error, for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from raysearch.evaluation.formatting import format_number

MIN_NOTED_BIAS_PERCENT = 3


def describe_bias(bias_percent: float | None) -> list[str]:
    if bias_percent is None:
        return []
    sentence = f"Held-out estimates add up to {100 + bias_percent:,.1f}% of the actual total"
    if abs(bias_percent) < MIN_NOTED_BIAS_PERCENT:
        return [f"{sentence}."]
    return [
        f"{sentence}, a bias of {bias_percent:+,.1f}%. For a budget, use the expected cost from "
        "predict --total, which corrects it."
    ]


def describe_forward_error(summary: Mapping[str, Any]) -> list[str]:
    if not (forward := summary.get("forward")):
        return []
    mape = forward["mape"]
    error = f"MAE is {format_number(forward['mae'])}" if mape is None else f"MAPE is {mape:,.1f}%"
    sentences = [
        f"Forward in time, {error} on {forward['rows']:,} rows, each estimated from rows with an "
        f"earlier {forward['column']!r}. The hyperparameters were chosen on all rows, so that "
        "figure is somewhat optimistic."
    ]
    if (trend_percent := forward["trend_percent"]) is not None:
        sentences.append(
            f"Estimates after the last training date follow a trend of {trend_percent:+.1f}% "
            "a year."
        )
    return sentences
