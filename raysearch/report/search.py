"""The search sections: the leaderboard, the searches' figures and the selected parameters."""

from typing import Any

import pandas as pd

from raysearch.evaluation.formatting import format_params
from raysearch.report import charts
from raysearch.report.accuracy import plot_entry_predictions
from raysearch.report.blocks import Figure, FormattedNumber, Section, Table
from raysearch.report.failures import describe_failures
from raysearch.report.report_data import ReportData, get_cv_score, get_members
from raysearch.report.search_figures import get_row_label, plot_searches
from raysearch.report.tables import SAMPLE_SCORE_NOTE
from raysearch.storage.records import TrialStatus

PLOTTED_METRICS = {
    "regression": ("mape", "maer", "mae", "rmse"),
    "classification": ("log_loss", "roc_auc", "accuracy", "f1"),
}
LEADERBOARD_METRICS = PLOTTED_METRICS | {"regression": (*PLOTTED_METRICS["regression"], "r2")}


def build_search_sections(run: ReportData) -> list[Section]:
    if not run.leaderboard:  # there are several objectives, or no trial is feasible
        failures = describe_failures(run.directory, run.summary["failures"])
        return [Section("How the search went", [_describe_trial_counts(run)], failures[:10])]
    summary, is_ensemble = run.summary, len(run.leaderboard) == 1 and "blend" in run.leaderboard[0]
    sentences = [_describe_trial_counts(run)]
    if is_ensemble:
        sentences.append(f"The {run.prediction_noun} comes from an ensemble of the best models.")
    elif run.target and len(run.leaderboard) > 1:
        sentences.append(
            f"{run.leaderboard[0]['entry']} had the best cross-validated score, and is kept."
        )
    if run.target:
        sentences.append("Cross-validated scores chose the winners, so they are optimistic.")
    if summary["held_out"] and len(run.leaderboard) > 1:
        sentences.append(
            f"The {'score' if run.classes else 'error'} that opens this report covers the choice "
            "among entries too, so it can differ from any one entry's."
        )
    failures = describe_failures(run.directory, summary["failures"])
    leaderboard = _build_ensemble_table(run) if is_ensemble else _build_leaderboard(run)
    leaderboard_section = Section(
        "Leaderboard", [" ".join(sentences)], failures[:10], tables=[leaderboard]
    )
    leaderboard_section.figures = [*_plot_metrics(run), *plot_entry_predictions(run)]
    figures = plot_searches(run)
    tables = [
        *_build_held_out_params_tables(run),
        _build_params_table(run),
        *_build_hidden_size_tables(run),
    ]
    return [leaderboard_section, Section("How the search went", figures=figures, tables=tables)]


def _describe_trial_counts(run: ReportData) -> str:
    summary, search_count = run.summary, len(run.searches)
    searches = f"{search_count:,} searches" if search_count > 1 else "one search"
    sentences = [f"{summary['evaluations']:,} candidates were scored in {searches}."]
    if run.timeout_count:
        sentences.append(f"Of those, {run.timeout_count:,} timed out and got no score.")
    if pruned_count := summary.get("status_counts", {}).get(TrialStatus.PRUNED):
        sentences.append(f"Pruning stopped {pruned_count:,} early.")
    if summary["out_of_time"]:
        sentences.append("The time limit ended the search.")
    return " ".join(sentences)


def _build_leaderboard(run: ReportData) -> Table:
    score_header = f"{'Cross-validated' if run.target else 'Best'} {run.metric_name}"
    records = []
    for row in run.leaderboard:
        record: dict[str, Any] = {
            "Entry": get_row_label(run, row),
            score_header: get_cv_score(row),
        }
        if run.summary["held_out"]:
            for metric in dict.fromkeys(
                [run.metric, *run.filter_defined_metrics(LEADERBOARD_METRICS[run.task.name])]
            ):
                name = run.task.metric_labels[metric].removesuffix(" (worst row)")
                record[f"Held-out {name}"] = (row.get("held_out") or {}).get(metric)
        seconds = run.searches[row["search"]]["seconds"].sum()
        records.append(record | {"Candidates": row["evaluations"], "Seconds": round(seconds, 3)})
    return Table("", records, "Seconds are those spent scoring the candidates of one search.")


def _build_ensemble_table(run: ReportData) -> Table:
    row = run.leaderboard[0]
    records = []
    for model in row["models"]:
        weight = sum(
            member["weight"] for member in get_members(row) if member["model"] == model["model"]
        )
        scores = {f"Cross-validated {run.metric_name}": model["cv_score"]}
        counts = {
            "Candidates": model["evaluations"],
            "Ensemble weight": FormattedNumber(f"{weight:.0%}"),
        }
        records.append({"Model": model["model"]} | scores | counts)
    return Table("", records, SAMPLE_SCORE_NOTE * (run.experiment.sample_rows is not None))


def _plot_metrics(run: ReportData) -> list[Figure]:
    held_out_by_entry = {
        row["entry"]: row["held_out"] for row in run.leaderboard if row.get("held_out")
    }
    if len(held_out_by_entry) < 2:
        return []
    figures = []
    for metric in run.filter_defined_metrics(PLOTTED_METRICS[run.task.name]):
        name = run.task.metric_labels[metric]
        values = {entry: metrics[metric] for entry, metrics in held_out_by_entry.items()}
        if None in values.values():  # held-out rows of one class have no ROC AUC
            continue
        figures.append(
            Figure(f"metric-{metric}", f"Held-out {name}", charts.plot_bars(values, name))
        )
    return figures


def _build_hidden_size_tables(run: ReportData) -> list[Table]:
    if "hidden-sizes" not in run.tables:
        return []
    names = ["Entry", "Hidden units", f"Best cross-validated {run.metric_name}"]
    sizes = run.tables["hidden-sizes"].set_axis(names, axis=1)
    return [Table("Size of the hidden layer", sizes.to_dict("records"), collapsed=True)]


def _build_held_out_params_tables(run: ReportData) -> list[Table]:
    table = run.tables.get("held-out-parameters")
    if table is None or not (run.experiment.published or run.experiment.compare):
        return []
    records = [
        {"Entry": row.pop("entry"), "Searched on": row.pop("searched_on")}
        | {"Parameters": format_params({k: v for k, v in row.items() if pd.notna(v)})}
        for row in table.drop(columns=["model", "cv_score"]).to_dict("records")
    ]
    return [Table("Parameters that gave the held-out errors", records, collapsed=len(records) > 12)]


def _build_params_table(run: ReportData) -> Table:
    records = []
    for row in run.leaderboard:
        for member in get_members(row):
            name = get_row_label(run, row)
            if "weight" in member:
                prefix = f"{name}: " * (len(run.leaderboard) > 1)
                name = f"{prefix}{member['model']} ({member['weight']:.0%})"
            records.append({"Entry": name, "Parameters": format_params(member["params"])})
    caption = "They come from a search on all rows, so no held-out error was measured with them."
    caption *= bool(run.summary["held_out"] and not run.experiment.shared_search)
    return Table("Chosen parameters", records, caption, collapsed=len(records) > 12)
