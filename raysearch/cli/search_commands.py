"""The commands that prepare, start or resume a search. Their docstrings are the help text."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raysearch.cli.options import (
    EXECUTION_OPTIONS,
    PANELS,
    READ_OPTIONS,
    TARGET,
    Json,
    Out,
    RunPath,
    Table,
    Trust,
    add_options,
)
from raysearch.cli.output import redirect_stdout_to_stderr
from raysearch.config.invocation import Invocation
from raysearch.config.papers import PAPERS, get_paper_path

if TYPE_CHECKING:
    from raysearch.run_result import Run
    from raysearch.runner import Runner

REPORT_SECONDS = 1.5
COMPARE_REPEATS = 11

all_options = add_options(*PANELS.values())


@add_options(READ_OPTIONS)
def inspect(
    table: Table,
    target: Annotated[str | None, TARGET] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="COL", help="Leave it out.")] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="regression or classification.")
    ] = None,
    json: Json = False,
    **read_options: Any,
) -> None:
    """Show what is read from a table: types, missing values, outliers and feature rankings."""
    from raysearch.cli.inspect import print_inspection
    from raysearch.config.validation import validate_settings
    from raysearch.data.options import ReadOptions

    options = validate_settings(ReadOptions, read_options)
    print_inspection(table, target, options, drop or (), json, task)


@all_options
def fit(
    table: Table,
    target: Annotated[str, TARGET],
    out: Out = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Tune models on a table, and measure their error on held-out rows."""
    _run_experiment({}, options | {"data": table, "target": target, "out": out}, json)


@all_options
def compare(
    table: Table,
    target: Annotated[str, TARGET],
    out: Out = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Test whether models and searchers really differ on a table."""
    overrides = {"data": table, "target": target, "out": out, "compare": True}
    repeats = COMPARE_REPEATS if options["repeats"] is None else options["repeats"]
    _run_experiment({}, options | overrides | {"repeats": repeats}, json)


@all_options
def run(
    experiment: Annotated[
        str, typer.Argument(metavar="EXPERIMENT.yaml", help="A file, or paper:NAME.")
    ],
    data: Annotated[str | None, typer.Option(metavar="TABLE", help="Use this table.")] = None,
    target: Annotated[str | None, TARGET] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="THEIRS=YOURS", help="Your name for an example's column. Repeatable."),
    ] = None,
    out: Out = None,
    json: Json = False,
    trust: Trust = None,
    **options: Any,
) -> None:
    """Run an experiment file. Options override its settings."""
    overrides = {"data": data, "target": target, "column": column, "out": out, "trust": trust}
    _run_experiment(experiment, options | overrides, json)


def paper(name: Annotated[str, typer.Argument(help=f"{', '.join(PAPERS)}.")]) -> None:
    """Print a paper's experiment file, to save and edit. `run paper:NAME` runs it as it is."""
    sys.stdout.write(get_paper_path(name).read_text())


@add_options(EXECUTION_OPTIONS)
def resume(
    run: RunPath,
    evaluations: Annotated[
        int | None, typer.Option(metavar="N", help="Extend each search to this total.")
    ] = None,
    json: Json = False,
    trust: Trust = None,
    **options: Any,
) -> None:
    """Finish an interrupted run, or extend a finished one."""
    options["verbose"] = True
    _execute_and_report(
        lambda runner: runner.resume_run(run, evaluations, trust or (), options), json
    )


def _run_experiment(
    experiment: str | dict[str, Any], options: dict[str, Any], as_json: bool
) -> None:
    _execute_and_report(
        lambda runner: runner.start_run(experiment, options | {"verbose": True}), as_json
    )


def _execute_and_report(execute: Callable[["Runner"], "Run"], as_json: bool) -> None:
    try:
        invocation = Invocation(owns_process=True, reserved_seconds=REPORT_SECONDS)
        with redirect_stdout_to_stderr():
            _import_tensorboardx()
            from raysearch.runner import Runner

            run = execute(Runner(invocation))
    except KeyboardInterrupt:
        print("Interrupted. `raysearch resume` continues the run.", file=sys.stderr)
        raise typer.Exit(130) from None
    from raysearch.cli.summary import print_summary

    with redirect_stdout_to_stderr():
        path = _ensure_report(run)
    print_summary(run, as_json, path)


def _import_tensorboardx() -> None:
    """It would import an installed PyTorch, which takes seconds, for type annotations alone."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import tensorboardX  # noqa: F401
        finally:
            del sys.modules["torch"]


def _ensure_report(run: "Run") -> str | None:
    """Return the report's path, writing it if absent. A failure must not hide the run's result."""
    try:
        from raysearch.report.files import REPORT

        return str(run.directory / REPORT) if (run.directory / REPORT).exists() else run.report()
    except (Exception, KeyboardInterrupt) as error:
        cause = f"{type(error).__name__}: {error}".strip(":. ")
        print(f"No report was written ({cause}). `raysearch report` tries again.", file=sys.stderr)
        return None
