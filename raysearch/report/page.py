"""Render the report's sections, and write the files to the run directory."""

import re
import shlex
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from raysearch.report.blocks import Section, truncate_text
from raysearch.report.files import FIGURES, REPORT
from raysearch.report.report_data import ReportData
from raysearch.report.summary import build_report_summary
from raysearch.report.tables import TABLES, write_tables
from raysearch.storage.directory import EXPERIMENT, RunDirectory

SYNTHETIC_WATERMARK = "Synthetic data"


def write_report(directory: RunDirectory, trust: Collection[str], pdf: bool | None = None) -> str:
    """Write the page, its figures and the result tables, and return the page's path."""
    run = ReportData(directory, trust)
    pdf_by_svg: dict[str, bytes] = {}
    writes_pdf = run.experiment.published if pdf is None else pdf
    sections = _build_sections(run, pdf_by_svg if writes_pdf else None)
    page = _render_template("page.html", run, sections=sections, version=version("raysearch"))
    for section in sections:
        for figure in section.figures:
            stem = f"{FIGURES}/{_sanitize_file_name(figure.name)}"
            (directory / f"{stem}.svg").write_bytes(figure.svg.encode())
            if writes_pdf:
                (directory / f"{stem}.pdf").write_bytes(pdf_by_svg[figure.svg])
    write_tables(
        directory, {_sanitize_file_name(name): table for name, table in run.tables.items()}
    )
    # The page is written last, so its existence implies that the report is complete.
    (directory / REPORT).write_bytes(page.encode(errors="replace"))
    return str(directory / REPORT)


def render_summary_html(directory: RunDirectory, trust: Collection[str]) -> str:
    """Render only the report's summary, for display in a notebook."""
    return _render_template("notebook.html", ReportData(directory, trust))


def _sanitize_file_name(name: str) -> str:
    """Replace path separators and other special characters: a stored `name` is untrusted."""
    return re.sub(r"[^\w.+-]", "-", name)


def _build_sections(run: ReportData, pdf_by_svg: dict[str, bytes] | None) -> list[Section]:
    # Imported here, since a notebook's summary needs no Matplotlib.
    from raysearch.report.accuracy import build_accuracy_sections
    from raysearch.report.classification import build_classification_sections
    from raysearch.report.comparison import build_comparison_sections
    from raysearch.report.importance import build_importance_sections
    from raysearch.report.model_details import build_model_details_sections
    from raysearch.report.plotting import use_plot_style
    from raysearch.report.preparation import build_preparation_sections
    from raysearch.report.search import build_search_sections
    from raysearch.report.trials import build_pareto_sections, build_trial_sections

    build_score_sections = build_classification_sections if run.classes else build_accuracy_sections
    leading_builders = (
        (build_comparison_sections, build_score_sections)
        if run.experiment.compare
        else (build_score_sections, build_comparison_sections)
    )
    builders = (
        *leading_builders,
        build_pareto_sections,
        build_importance_sections,
        build_search_sections,
        build_trial_sections,
        build_model_details_sections,
        build_preparation_sections,
        _build_rerun_sections,
    )
    with use_plot_style(SYNTHETIC_WATERMARK * run.synthetic, pdf_by_svg):
        return [section for build in builders for section in build(run)]


def _build_rerun_sections(run: ReportData) -> list[Section]:
    # Use the base name only: reports are shared, and must not disclose the author's paths.
    name = run.directory.location.name
    name = f"./{name}" if name.startswith("-") else name
    trust_options = "".join(f" --trust {shlex.quote(path)}" for path in run.experiment.import_paths)
    commands = {
        "Repeat the run": f"raysearch run {shlex.quote(f'{name}/{EXPERIMENT}')}{trust_options}"
    }
    if run.experiment.placeholders:  # only the caller has the function or estimator
        commands = {}
    elif run.classes:
        commands["Classify new rows"] = (
            f"raysearch predict {shlex.quote(name)} new.csv{trust_options}"
        )
    elif run.target:
        predict_command = f"raysearch predict {shlex.quote(name)} new.xlsx"
        commands["Estimate new projects"] = f"{predict_command} --explain{trust_options}"
        if run.summary["held_out"]:
            budget_options = "--quantile 0.8 --total --out budget.xlsx"
            commands["Budget a programme"] = f"{predict_command} {budget_options}{trust_options}"
    paragraph = f"The run's directory holds every setting, with the seed {run.experiment.seed}"
    paragraph += ", and the cleaned table." if run.target else "."
    if not run.summary.get("deterministic", True):
        paragraph += (
            " This run took results in the order that they finished, so a repeat can try other "
            "candidates and end with another result. Add --deterministic for a run that gives the "
            "same result on any number of workers."
        )
    if run.timeout_count:
        paragraph += " Which candidates time out depends on the speed of the machine."
    if run.experiment.time is not None:
        paragraph += " This run had a time limit, so a repeat may get a little more or less far."
    paragraph += (
        f" Its {FIGURES}/ has each figure as SVG, and {TABLES}/ has CSV, Markdown and LaTeX."
    )
    return [Section("How to rerun it", [paragraph], commands=commands)]


def _render_template(template: str, run: ReportData, **context: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    title = truncate_text(run.experiment.title or run.experiment.objective or "Run", 120)
    return environment.get_template(template).render(
        run=run, title=title, summary=build_report_summary(run), **context
    )
