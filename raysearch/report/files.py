"""The report's files in a run directory."""

from raysearch.report.table_formats import FORMATS
from raysearch.report.tables import TABLES
from raysearch.storage.directory import RunDirectory

REPORT, FIGURES = "report.html", "figures"


def remove_report(directory: RunDirectory) -> None:
    """Delete the report's files, which become stale when the run's results change."""
    (directory / REPORT).remove()
    for name, extensions in ((FIGURES, ["svg", "pdf"]), (TABLES, list(FORMATS))):
        for file in (directory / name).list_directory():
            if file.name.rpartition(".")[2] in extensions:
                file.remove()
