"""The data section: parsing notes, the validation scheme and each preparation step."""

from typing import Any

import numpy as np
import pandas as pd

from raysearch.evaluation.formatting import format_feature_value
from raysearch.report import charts
from raysearch.report.blocks import Figure, Section, Table, truncate_text
from raysearch.report.report_data import ReportData

MAX_NOTES, MAX_PREPARATIONS = 40, 8
STEP_TITLES = {
    "per_unit": "Per-unit columns",
    "rebase": "Price rebasing",
    "ordinal": "Ordinal coding",
    "scale": "Scaling",
    "outliers": "Box-plot outliers",
    "pca": "Principal components",
    "pearson": "Pearson screening",
    "importance": "Forest importance",
    "grey": "Grey relational analysis",
    "vip": "PLS-VIP screening",
}
SCORE_LABELS = {
    "pearson": "|r| with the target",
    "importance": "Importance",
    "grey": "Grey relational grade",
    "vip": "VIP",
}
TABLE_TITLES = {
    "codes": "Codes",
    "scales": "Scales",
    "fences": "Quartiles and fences",
    "adequacy": "KMO and Bartlett's test",
    "eigenvalues": "Eigenvalues",
    "loadings": "Loadings",
    "ranking": "Ranking",
    "pairs": "Strongly correlated pairs",
}
HEADERS = {"kmo": "KMO", "chi_square": "χ²", "df": "df", "p_value": "p", "r": "r"}


def build_preparation_sections(run: ReportData) -> list[Section]:
    if run.target is None:
        return []
    experiment, notes = run.experiment, run.summary["notes"]
    bullets = [truncate_text(note, 600) for note in notes[:MAX_NOTES]]
    bullets += [f"summary.json has {len(notes) - MAX_NOTES} more."] * (len(notes) > MAX_NOTES)
    overview = Section(
        "What was done to the data",
        [_describe_validation(run)],
        bullets,
        tables=[_build_columns_table(run)],
    )
    if not experiment.all_steps:
        return [overview]
    overview.paragraphs.append(
        "The steps below are shown as fitted on all rows. For the held-out error, each was fitted "
        "again on the training rows alone."
    )
    sections, shared_step_count = [overview], len(experiment.preparation)
    for preparation_index, name in enumerate(
        list(experiment.preparations or [""])[:MAX_PREPARATIONS]
    ):
        if run.model is not None and name == (run.leaderboard[0]["preparation"] or ""):
            fitted = run.model.ensemble.members[0].preparation
        else:
            fitted = run.get_preprocessed_data(name).preparation
        for step_index, finding in enumerate(fitted.findings()):
            if step_index >= shared_step_count or preparation_index == 0:
                sections.append(
                    _build_step_section(
                        finding, name if step_index >= shared_step_count else "", step_index + 1
                    )
                )
    return sections


def _describe_validation(run: ReportData) -> str:
    experiment, summary = run.experiment, run.summary
    sentences = [f"{summary['rows']:,} rows and {len(summary['features']):,} columns were used."]
    if summary["held_out"]:
        split_text = (
            f"The rows were split into {experiment.outer_folds} folds, each held out in turn"
        )
        if experiment.test is not None:
            split_text = "A part of the rows was held out"
        elif experiment.order_by:
            split_text = (
                f"Rows were held out in order of {experiment.order_by}, later after earlier"
            )
        elif experiment.outer_folds == "loo":
            split_text = "Each row was held out in turn"
        sentences.append(f"{split_text}, while the whole search ran on the rest.")
        if run.classes and not experiment.order_by and experiment.outer_folds != "loo":
            sentences.append("The split was stratified by class.")
        if experiment.repeats > 1:
            sentences.append(f"That was done {experiment.repeats} times.")
        if experiment.group:
            sentences.append(f"Rows with the same {experiment.group} stayed together.")
        steps = "trained" if experiment.shared_search else "searched for and trained"
        sentences.append(f"The saved model was then {steps} on all rows.")
    return " ".join(sentences)


def _build_columns_table(run: ReportData) -> Table:
    records, missing_counts = [], run.features.isna().sum()
    for feature in run.table.schema.features:
        values = " to ".join(
            format_feature_value(feature, bound) for bound in (feature.low, feature.high)
        )
        if feature.kind == "category":
            values = f"{len(feature.levels):,} labels"
        record = {"Column": feature.name, "Kind": feature.kind}
        record["Values"] = f"{values} {feature.unit}".strip()
        records.append(record | {"Missing values": missing_counts[feature.name]})
    caption = (
        f"Any {run.prediction_noun} outside these ranges is an extrapolation, and gets a warning."
    )
    return Table("The columns used", records, caption, collapsed=True)


def _build_step_section(
    finding: dict[str, Any], preparation_name: str, step_number: int
) -> Section:
    step, tables = finding["step"], finding["tables"]
    title = STEP_TITLES[step] + f" ({preparation_name})" * bool(preparation_name)
    stem = "-".join(filter(None, ["step", preparation_name, str(step_number), step]))
    section = Section(title, [finding["summary"]], is_subsection=True)
    for suffix, name, svg, caption in _plot_step(step, tables):
        section.figures.append(Figure(f"{stem}-{suffix}", name, svg, caption))
    for key, name in TABLE_TITLES.items():
        if records := tables.get(key):
            labelled_records = [
                {_format_header(k): v for k, v in record.items()} for record in records
            ]
            section.tables.append(Table(name, labelled_records, collapsed=len(records) > 3))
    return section


def _format_header(key: str) -> str:
    return HEADERS.get(key, key[0].upper() + key[1:])


def _plot_step(
    step: str, tables: dict[str, list[dict[str, Any]]]
) -> list[tuple[str, str, str, str]]:
    """Return the file suffix, title, SVG and caption of each figure of `step`."""
    figures = []
    threshold = tables["cut"][0]["cut"] if "cut" in tables else None
    if "fences" in tables:
        box, values = tables["fences"][0], pd.DataFrame(tables["values"])
        is_outlier = values["outlier"].to_numpy()
        svg = charts.plot_box(values["value"].to_numpy(), is_outlier, box, box["column"])
        figures.append(("box", "Box plot", svg, "Rows beyond the dashed fences do not train."))
    if "eigenvalues" in tables:
        components = pd.DataFrame(tables["eigenvalues"]).set_index("component")
        component_count = components["kept"].sum()
        svg = charts.plot_lines(
            {"": components["eigenvalue"]},
            "Component",
            "Eigenvalue",
            marked_x=component_count + 0.5,
        )
        figures.append(("scree", "Scree plot", svg, "Components left of the dashed line are kept."))
    if "ranking" in tables:
        scores = {row["feature"]: row["score"] for row in tables["ranking"]}
        dropped = [row["feature"] for row in tables["ranking"] if not row["kept"]]
        caption = "Grey columns are left out." + " The dashed line is the cut." * (
            threshold is not None
        )
        caption += f" The first {charts.MAX_BARS} are shown." * (len(scores) > charts.MAX_BARS)
        figures.append(
            (
                "ranking",
                "Ranking",
                charts.plot_bars(scores, SCORE_LABELS[step], dropped, threshold),
                caption,
            )
        )
        if tables.get("correlations"):
            cells = pd.DataFrame(tables["correlations"])
            matrix = cells.pivot(index="feature", columns="other", values="r")
            names = [name for name in scores if name in matrix][: charts.MAX_CORRELATED_COLUMNS]
            svg = charts.plot_correlations(matrix.loc[names, names])
            figures.append(("correlations", "Correlations", svg, ""))
    if "curve" in tables:
        curve = pd.DataFrame(tables["curve"]).set_index("cut")["rmse"]
        svg = charts.plot_lines(
            {"": curve[np.isfinite(curve)]}, "VIP cut", "RMSE", marked_x=threshold
        )
        figures.append(("cuts", "Choosing the cut", svg, "The cross-validated error at each cut."))
    return figures
