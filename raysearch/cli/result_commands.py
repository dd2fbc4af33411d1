"""The commands that read a stored run. Their docstrings are the help text."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raysearch.cli.options import (
    READ_OPTIONS,
    Json,
    OutFile,
    RunPath,
    Table,
    Trust,
    add_options,
)
from raysearch.cli.output import redirect_stdout_to_stderr
from raysearch.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from raysearch.data.xlsx_writer import SheetAnnotations
    from raysearch.run_result import Run

COVERAGE_HELP = "How often the prediction interval should contain the actual value"
Coverage = Annotated[float, typer.Option(metavar="FRACTION", help=f"{COVERAGE_HELP}.")]


def status(run: RunPath, json: Json = False) -> None:
    """Show a run's progress, best trial and workers, also while it runs on another machine."""
    from raysearch.cli.status import format_status
    from raysearch.report.status import read_status
    from raysearch.storage.directory import RunDirectory, json_bytes

    run_status = read_status(RunDirectory(run))
    print(json_bytes(run_status).decode().rstrip() if json else format_status(run_status, run))


def trials(
    run: RunPath,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the best N, the best first.")
    ] = None,
    out: OutFile = None,
) -> None:
    """List a run's trials, with a column per parameter and metric, also while it runs."""
    from raysearch.report.trial_history import TrialHistory

    _write_output(TrialHistory(run).get_trials(top), out)


@add_options(READ_OPTIONS)
def predict(
    run: RunPath,
    table: Table,
    coverage: Annotated[
        float | None,
        typer.Option(metavar="FRACTION", help=f"{COVERAGE_HELP}: 0.9 by default."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each row's drivers and similar past projects.")
    ] = False,
    quantile: Annotated[
        list[float] | None,
        typer.Option(metavar="Q", help="Add the mean and a quantile: 0.8 for P80. Repeatable."),
    ] = None,
    total: Annotated[
        bool, typer.Option("--total", help="Add a last row with the total and its interval.")
    ] = False,
    out: OutFile = None,
    trust: Trust = None,
    **read_options: Any,
) -> None:
    """Predict new rows, with prediction intervals or class probabilities."""
    from raysearch.run_result import Run

    _check_output_path(table, out)
    with redirect_stdout_to_stderr():
        stored_run = Run(run, trust or ())
        estimates = stored_run.predict(
            table, coverage, explain=explain, quantiles=quantile, total=total, **read_options
        )
    _write_predictions(estimates, out, stored_run, coverage)


@add_options(READ_OPTIONS)
def control(
    run: RunPath,
    table: Table,
    actual: Annotated[
        str, typer.Option(metavar="COL", help="The final cost, or the cost to date.")
    ],
    finished: Annotated[
        str | None, typer.Option(metavar="COL", help="Yes or no: whether the project is finished.")
    ] = None,
    previous: Annotated[
        str | None, typer.Option(metavar="COL", help="The cost to date at the last review.")
    ] = None,
    progress: Annotated[
        str | None,
        typer.Option(metavar="COL", help="How complete it is. Judges the cost at completion."),
    ] = None,
    band: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Allowed each way. The held-out MAPE by default."),
    ] = None,
    coverage: Coverage = 0.9,
    out: OutFile = None,
    trust: Trust = None,
    **read_options: Any,
) -> None:
    """Judge each project's cost against a band around its estimate."""
    from raysearch.run_result import Run

    _check_output_path(table, out)
    with redirect_stdout_to_stderr():
        stored_run = Run(run, trust or ())
        control_table = stored_run.control(
            table,
            actual,
            finished,
            previous,
            progress=progress,
            band=band,
            coverage=coverage,
            **read_options,
        )
    _write_predictions(control_table, out, stored_run, coverage)


def export(
    run: RunPath,
    out: Annotated[str, typer.Option(metavar="FILE", help="The model to write: .json or .ubj.")],
    trust: Trust = None,
) -> None:
    """Write a run's XGBoost model in its native format, with its transforms beside it."""
    from raysearch.run_result import Run

    with redirect_stdout_to_stderr():
        paths = Run(run, trust or ()).export_model(out)
    print(*paths, sep="\n")


def report(
    run: RunPath,
    pdf: Annotated[bool, typer.Option("--pdf", help="Write each figure as PDF too.")] = False,
    trust: Trust = None,
) -> None:
    """Write a finished run's report again, and print its path."""
    from raysearch.run_result import Run

    with redirect_stdout_to_stderr():
        path = Run(run, trust or ()).report(pdf or None)
    print(path)


def _check_output_path(table: str, output_path: str | None) -> None:
    """The output lacks the input's titles, formulas and other sheets, so it must not replace it."""
    if output_path is None:
        return
    source, destination = (
        path if "://" in path else os.path.realpath(os.path.expanduser(path))
        for path in (table, output_path)
    )
    if source == destination:
        raise InputError(
            f"--out {output_path} would overwrite the input table. Choose another name."
        )


def _write_predictions(
    frame: "pd.DataFrame", output_path: str | None, run: "Run", coverage: float | None
) -> None:
    from raysearch.report.run_predictor import DEFAULT_COVERAGE
    from raysearch.report.workbook_notes import build_sheet_annotations

    annotations = build_sheet_annotations(frame, run.summary, coverage or DEFAULT_COVERAGE)
    _write_output(frame, output_path, annotations)


def _write_output(
    frame: "pd.DataFrame", output_path: str | None, annotations: "SheetAnnotations | None" = None
) -> None:
    from raysearch.data.writers import iterate_csv_batches, write_table

    if output_path is None:
        sys.stdout.writelines(iterate_csv_batches(frame))
    else:
        write_table(frame, output_path, annotations)
