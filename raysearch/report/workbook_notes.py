"""The notes that let a workbook from `predict` or `control` be read without its run."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from raysearch.data.xlsx_writer import SheetAnnotations
from raysearch.evaluation.formatting import format_error_bound, format_number
from raysearch.report.budget import TOTAL_LABEL

AMOUNT_DESCRIPTIONS = {
    "estimate": "The estimate of {target}, in the units of that column.",
    "lower": "The lower bound of the {coverage} prediction interval.",
    "upper": "The upper bound of the {coverage} prediction interval.",
    "expected": "The mean {target} of such projects. Add up this column for a budget.",
    "band_lower": "The lower bound of the control band, which is a management tolerance.",
    "band_upper": "The upper bound of the control band.",
    "forecast": "The cost at completion: the cost to date, divided by the progress.",
}
OTHER_DESCRIPTIONS = {
    "estimate_per_unit": "The estimate, divided by the size of the project.",
    "error_percent": "The estimate less the final cost, as a percentage of that cost.",
    "warning": "How the row differs from the rows that the model was trained on.",
    "drivers": "How each column moves the estimate. These are associations, not causes.",
    "similar_projects": "The past projects that are most like this one.",
}
TOTAL_DESCRIPTION = (
    "Its bounds and quantiles are those of the sum. They are not the sums of their columns, "
    "since independent errors partly cancel."
)


def build_sheet_annotations(
    result: pd.DataFrame, summary: Mapping[str, Any], coverage: float
) -> SheetAnnotations:
    notes = [("Model", _describe_model(summary))]
    amount_columns = []
    names = list(result.columns)
    # The user's own columns precede `estimate`, and may have any name.
    for name in [] if summary.get("classes") else names[names.index("estimate") :]:
        description = AMOUNT_DESCRIPTIONS.get(name)
        if quantile := re.fullmatch(r"p([\d.]+)", name):
            description = f"The value that {quantile[1]}% of such projects do not exceed."
        if description:
            amount_columns.append(name)
        if description := description or OTHER_DESCRIPTIONS.get(name):
            values = {"target": summary["target"], "coverage": f"{100 * coverage:g}%"}
            notes.append((name, description.format_map(values)))
    if has_total_row := "total" in result.attrs:
        notes.append((TOTAL_LABEL, TOTAL_DESCRIPTION))
    notes += [("These rows", note) for note in result.attrs["notes"]]
    return SheetAnnotations(amount_columns, has_total_row, notes)


def _describe_model(summary: Mapping[str, Any]) -> str:
    text = f"Predicts {summary['target']}, and was trained on {summary['rows']:,} rows."
    held_out = summary["held_out"] or {}
    if held_out.get("mape") is not None:
        text += f" Its held-out MAPE is {format_number(held_out['mape'])}%"
        error_bound = held_out.get("error_p80")
        text += "." if error_bound is None else f", and {format_error_bound(error_bound)}."
    return text
