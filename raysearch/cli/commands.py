"""The Typer application, with its commands in the order that the help lists them."""

import typer

from raysearch.cli.result_commands import control, export, predict, report, status, trials
from raysearch.cli.search_commands import compare, fit, inspect, paper, resume, run

COMMANDS = (
    inspect,
    fit,
    compare,
    run,
    paper,
    resume,
    status,
    trials,
    predict,
    control,
    export,
    report,
)

app = typer.Typer(
    help="Tune models with swarm searches, and say how far to trust their estimates.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in COMMANDS:
    app.command()(command)
