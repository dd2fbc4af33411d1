"""The report section on the fitted models: one tree, and the diagnostics that models declare."""

from collections import defaultdict

import pandas as pd

from raysearch.models import MODELS, get_builtin_model
from raysearch.models.diagnostics import Diagnostic, DiagnosticCurve, DiagnosticTable, TreeLayout
from raysearch.report import charts
from raysearch.report.blocks import Figure, Section, Table
from raysearch.report.report_data import LeaderboardRow, ReportData, get_members
from raysearch.report.tables import list_diagnostics
from raysearch.report.tree import MAX_DRAWN_DEPTH, draw_tree

# Only the best entry is saved. Any other is refitted for the tree figure, up to this row count.
MAX_TREE_REFIT_ROWS = 50_000


def build_model_details_sections(run: ReportData) -> list[Section]:
    if not run.target:
        return []
    # A classifier's leaves are uncalibrated scores, which its predictions do not equal.
    figures = [] if run.classes else _build_tree_figures(run)
    tables: list[Table] = []
    for diagnostic, frames in _group_diagnostic_frames(run).items():
        if isinstance(diagnostic, DiagnosticCurve):
            figures.append(_build_curve_figure(diagnostic, frames))
        elif isinstance(diagnostic, DiagnosticTable):
            for entry, frame in frames.items():
                tables.append(_build_table(diagnostic, entry, frame, collapsed=bool(tables)))
    if not (figures or tables):
        return []
    return [Section("Inside the models", figures=figures, tables=tables)]


def _build_tree_figures(run: ReportData) -> list[Figure]:
    """Draw a tree from the best entry that uses the first tree model in `MODELS`, if any."""
    can_refit = run.summary["rows"] <= MAX_TREE_REFIT_ROWS
    rows = run.leaderboard[: None if can_refit else int(run.model is not None)]
    members = [(row, member) for row in rows for member in get_members(row)]
    for name in MODELS:
        for row, member in members:
            if run.sources[member["model"]] == name and (
                layout := get_builtin_model(name).tree_layout
            ):
                return [_build_tree_figure(run, row, member, layout)]
    return []


def _build_tree_figure(
    run: ReportData, row: LeaderboardRow, member: LeaderboardRow, layout: TreeLayout
) -> Figure:
    # The first tree does not depend on later trees, so a refit needs only one.
    pipeline = run.get_fitted_pipeline(row, member, **{layout.count_param: 1})
    name = member["model"] if "blend" in row else row["entry"]
    leaf_description = "a change to the estimate" if layout.is_additive else "its estimate"
    caption = (
        f"The first of {member['params'][layout.count_param]} trees, "
        f"to at most {MAX_DRAWN_DEPTH} levels. "
        f"Each branch ends in {leaf_description}."
    )
    if pipeline.preparation.steps:
        caption += " Values are those after preparation."
    if pipeline.encoder.effect_mode != "none":
        caption += " The effect of each row's label is applied after the trees."
    svg = draw_tree(pipeline, run.table.schema)
    return Figure("tree", f"One tree of {name}", svg, caption, "wide")


def _group_diagnostic_frames(run: ReportData) -> dict[Diagnostic, dict[str, pd.DataFrame]]:
    """Map each diagnostic to its result tables, by entry name in leaderboard order."""
    frames: dict[Diagnostic, dict[str, pd.DataFrame]] = defaultdict(dict)
    for row in run.leaderboard:
        for table_name, diagnostic in list_diagnostics(row, run.experiment).items():
            if table_name in run.tables:
                frames[diagnostic][row["entry"]] = run.tables[table_name]
    return frames


def _build_curve_figure(curve: DiagnosticCurve, frames: dict[str, pd.DataFrame]) -> Figure:
    series = {entry: frame[curve.y_column] for entry, frame in frames.items()}
    svg = charts.plot_lines(series, curve.x_label, curve.y_label, steps=True)
    caption = curve.caption.format(entries=", ".join(series))
    return Figure(curve.figure_name, curve.title, svg, caption)


def _build_table(table: DiagnosticTable, entry: str, frame: pd.DataFrame, collapsed: bool) -> Table:
    frame = frame.rename(columns=lambda column: table.headings.get(column, column.capitalize()))
    title = table.title.format(entry=entry)
    return Table(title, frame.to_dict("records"), table.caption, collapsed=collapsed)
