"""The options that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from raysearch.models import MODELS


class Option(NamedTuple):
    value_type: Any
    metavar: str | None
    help: str


Names = list[str]
MODEL_NAMES = " or ".join(", ".join(MODELS).rsplit(", ", 1))

READ_OPTIONS = {
    "sheet": Option(str, "NAME", "The workbook's sheet, by name or number."),
    "encoding": Option(str, "NAME", "A text file's encoding, such as gbk, if not UTF-8."),
    "decimal": Option(str, "MARK", "The decimal mark, . or , where the file leaves it unclear."),
    "dates": Option(str, "ORDER", "dmy or mdy, where the file leaves it unclear."),
    "header": Option(int, "ROW", "The row of column names; 0 if there is none."),
}
COLUMN_OPTIONS = {
    "drop": Option(Names, "COL", "Leave a column out. Repeatable."),
    "keep": Option(
        Names, "COL", "Use a suspected identifier or leak; for the target, every row. Repeatable."
    ),
    "categories": Option(Names, "COL", "Read a column's numbers as labels. Repeatable."),
    "group": Option(str, "COL", "Keep rows that share this column's value in one fold."),
    "order_by": Option(str, "COL", "Test only on rows later than those trained on."),
    "weight": Option(str, "COL", "Weight each row by this column, in fitting and in the metrics."),
    "id": Option(str, "COL", "Name past rows by this column. An identifier column by default."),
    "task": Option(
        str, "NAME", "regression or classification. Inferred from the target by default."
    ),
}
SEARCH_OPTIONS = {
    "model": Option(
        Names,
        "NAME",
        f"{MODEL_NAMES}; or with its own searcher, as in svr-pso. Repeatable. "
        "Name none for the automatic mode.",
    ),
    "searcher": Option(Names, "NAME", "ssa, issa, pso, abc, ga, grid or random. Repeatable."),
    "evaluations": Option(int, "N", "Candidates per search."),
    "time": Option(float, "SECONDS", "A limit on the whole call."),
    "trial_timeout": Option(
        float, "SECONDS", "Stop a trial that runs longer; the search continues."
    ),
    "stop_at": Option(float, "SCORE", "End a search once it scores this well."),
    "published": Option(bool, None, "Run each algorithm as published: no guidance, no racing."),
    "in_flight": Option(int, "N", "Candidates that each search scores at once."),
    "seed": Option(int, "N", "Seeds the folds and the searches. 0 by default."),
    "deterministic": Option(bool, None, "Get the same result on any engine and worker count."),
}
VALIDATION_OPTIONS = {
    "metric": Option(str, "NAME", "mape, maer, mae, mse, rmse or r2. mape if the target is > 0."),
    "folds": Option(str, "N", "Folds that score a candidate, or loo. 5 by default."),
    "outer_folds": Option(str, "N", "Folds for the held-out error, loo, or 0. 5 by default."),
    "test": Option(
        float, "SIZE", "Hold out this fraction or count of rows, in place of outer folds."
    ),
    "repeats": Option(int, "N", "Draw the held-out rows this many times. 11 for compare, else 1."),
}
RESOURCE_OPTIONS = {
    "cpus": Option(int, "N", "Threads for each trial. 1 by default."),
    "gpus": Option(float, "N", "GPUs for each trial. XGBoost then trains on CUDA."),
}
EXECUTION_OPTIONS = {
    "workers": Option(int, "N", "Worker processes. As many as pay, by default."),
    "engine": Option(
        str, "NAME", "auto, ray or local. A deterministic run gives the same result on each."
    ),
    "address": Option(str, "ADDRESS", "The Ray cluster to join; auto for the one on this node."),
}
PANELS = {
    "Columns": COLUMN_OPTIONS,
    "Search": SEARCH_OPTIONS,
    "Validation": VALIDATION_OPTIONS,
    "Resources per trial": RESOURCE_OPTIONS,
    "Execution": EXECUTION_OPTIONS,
    "Reading the table": READ_OPTIONS,
}

RunPath = Annotated[str, typer.Argument(metavar="RUN", help="A run's directory or URI.")]
Table = Annotated[str, typer.Argument(metavar="TABLE", help="A path, a URI or example:NAME.")]
TARGET = typer.Option(metavar="COL", help="The column to estimate.")
Out = Annotated[str | None, typer.Option(metavar="DIR_OR_URI", help="A new directory for the run.")]
OutFile = Annotated[
    str | None, typer.Option(metavar="FILE", help="Write .csv, .xlsx or .parquet; else print CSV.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Trust = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="An import path that the run may load.")
]


def add_options(
    *groups: dict[str, Option],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that replaces `**options` with `groups` in the signature Typer reads."""

    def replace_signature(command: Callable[..., None]) -> Callable[..., None]:
        parameters = list(inspect.signature(command).parameters.values())[:-1]
        for panel, group in PANELS.items():
            for name, (value_type, metavar, help_text) in group.items() if group in groups else ():
                flag = "--" + name.replace("_", "-")
                option = typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel=panel)
                keyword_only = inspect.Parameter.KEYWORD_ONLY
                annotation = Annotated[value_type | None, option]  # type: ignore[valid-type]
                parameters.append(
                    inspect.Parameter(name, keyword_only, default=None, annotation=annotation)
                )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return replace_signature
