"""Terminal output of `raysearch inspect`."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from raysearch.data.options import ReadOptions

if TYPE_CHECKING:
    from raysearch.data.readers import Source

MAX_PAIRS, MAX_FEATURES, MAX_OUTLIER_ROWS = 10, 20, 2
RANKING_HEADERS = {
    "pearson": "Pearson |r|",
    "mutual_information": "Mutual information",
    "importance": "Forest importance",
    "grey": "Grey grade",
    "vip": "PLS-VIP",
}


def print_inspection(
    source: "Source",
    target: str | None,
    options: ReadOptions,
    drop: Sequence[str] = (),
    as_json: bool = False,
    task: str | None = None,
) -> None:
    from raysearch.data.inspection import inspect_table

    inspection = inspect_table(source, target, options, drop, task)
    if as_json:
        print(json.dumps(inspection, indent=2, allow_nan=False))
        return
    console = Console()
    verb = "classify" if inspection["classes"] else "estimate"
    target_suffix = f", to {verb} {inspection['target']}" if inspection["target"] else ""
    console.print(
        sanitize_text(
            f"{inspection['rows']:,} rows and {len(inspection['columns'])} columns{target_suffix}",
            "bold",
        )
    )
    notes = Table.grid(padding=(0, 1))
    for note in [*inspection["notes"], _format_duplicates(inspection["duplicates"])]:
        notes.add_row("-", sanitize_text(note))
    console.print(notes)

    class_rows = [
        (str(item["label"]), f"{item['rows']:,}", f"{item['rows'] / inspection['rows']:.1%}")
        for item in inspection["classes"]
    ]
    _print_table(
        console, "Classes", ("Class", "Rows", "Percent"), class_rows, numeric_columns=(1, 2)
    )
    headers = ("Column", "Type", "Missing", "Min", "Median", "Max", "Outliers (rows)")
    numeric_rows = [
        _format_numeric_row(column)
        for column in inspection["columns"]
        if column["kind"] != "category"
    ]
    _print_table(console, "Numbers and dates", headers, numeric_rows, numeric_columns=range(2, 6))
    category_rows = [
        (
            column["name"],
            f"{column['gaps']:,}",
            f"{column['categories']:,}",
            ", ".join(column["commonest"])[:60],
        )
        for column in inspection["columns"]
        if column["kind"] == "category"
    ]
    _print_table(
        console,
        "Text",
        ("Column", "Missing", "Categories", "Most frequent"),
        category_rows,
        numeric_columns=(1, 2),
    )
    _print_correlations(console, inspection["correlations"], inspection["adequacy"])
    _print_rankings(console, inspection["rankings"])


def _print_correlations(
    console: Console, correlations: dict[str, Any], adequacy: dict[str, Any] | None
) -> None:
    if adequacy is None:
        return
    pairs = [
        (pair["feature"], pair["other"], f"{pair['r']:.3f}")
        for pair in correlations["pairs"][:MAX_PAIRS]
    ]
    truncation = _format_truncation(len(pairs), correlations["count"])
    title = f"Pairs with |r| of {correlations['threshold']} or more{truncation}"
    _print_table(console, title, ("Feature", "Other", "r"), pairs, numeric_columns=(2,))
    if not pairs:
        console.print(
            sanitize_text(f"\nNo two features have |r| of {correlations['threshold']} or more.")
        )
    if adequacy["kmo"] is None:
        adequacy_text = (
            "KMO and Bartlett's test are undefined, as when some columns determine another."
        )
    else:
        p_value_text = "< 0.001" if adequacy["p_value"] < 0.001 else f"= {adequacy['p_value']:.3f}"
        adequacy_text = (
            f"KMO {adequacy['kmo']:.3f} (PCA suits over 0.7). Bartlett's chi-square "
            f"{adequacy['chi_square']:,.1f}, df {adequacy['df']}, p {p_value_text}."
        )
    console.print(sanitize_text(f"\n{adequacy_text}"))


def _print_rankings(console: Console, rankings: list[dict[str, Any]]) -> None:
    keys = [key for key in RANKING_HEADERS if rankings and key in rankings[0]]
    rows = [
        (
            ranking["feature"],
            *(f"{ranking[key]:.3f}" for key in keys),
        )
        for ranking in rankings[:MAX_FEATURES]
    ]
    title = f"Features by mean rank{_format_truncation(len(rows), len(rankings))}"
    headers = ("Feature", *(RANKING_HEADERS[key] for key in keys))
    _print_table(console, title, headers, rows, numeric_columns=range(1, 5))
    if not rankings:
        console.print(sanitize_text("\nName a column with --target to rank the features."))


def _print_table(
    console: Console,
    title: str,
    headers: Sequence[str],
    rows: Sequence[Iterable[str]],
    numeric_columns: Sequence[int],
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        is_numeric = index in numeric_columns
        table.add_column(header, justify="right" if is_numeric else "left", overflow="fold")
        table.columns[-1].no_wrap = is_numeric
    for row in rows:
        table.add_row(*map(sanitize_text, row))
    if rows:
        console.print(sanitize_text(f"\n{title}", "bold"))
        console.print(table)


def _format_numeric_row(column: dict[str, Any]) -> list[str]:
    from raysearch.data.parsing.dates import format_date

    format_value = format_date if column["kind"] == "date" else _format_number
    count, rows = column["outliers"]["count"], column["outliers"]["rows"][:MAX_OUTLIER_ROWS]
    row_list = ", ".join([*map(str, rows), *["..."] * (count > len(rows))])
    return [
        column["name"],
        f"{column['kind']} {column['unit']}".strip(),
        f"{column['gaps']:,}",
        *(format_value(column[key]) for key in ("low", "median", "high")),
        f"{count:,} ({row_list})" if count else "",
    ]


def _format_duplicates(duplicates: dict[str, Any]) -> str:
    if not (count := duplicates["count"]):
        return "No row repeats another."
    return (
        f"Rows that repeat an earlier one: {count:,}, the first being row {duplicates['rows'][0]}. "
        "They are kept, and never split between training and testing."
    )


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.5g}"


def _format_truncation(shown_count: int, total_count: int) -> str:
    return f" (the first {shown_count} of {total_count:,})" if shown_count < total_count else ""


def sanitize_text(text: str, style: str = "") -> Text:
    """Return `text` with markup disabled and control characters replaced by spaces."""
    return Text(
        "".join(
            character if character.isprintable() or character == "\n" else " " for character in text
        ),
        style,
    )
