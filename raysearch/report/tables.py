"""A finished run's results as named tables, built from its directory."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pandas as pd

from raysearch.config.experiment import Experiment, ModelSpec
from raysearch.data.training import TrainingTable
from raysearch.evaluation.metrics import METRICS, Metric
from raysearch.models import get_builtin_model
from raysearch.models.base import Model, State, subsample_indices
from raysearch.models.diagnostics import Diagnostic
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData
from raysearch.report.class_predictions import ClassPredictions
from raysearch.report.table_formats import FORMATS
from raysearch.report.table_headers import HeaderFormatter
from raysearch.storage.directory import HELD_OUT, TRIALS, RunDirectory
from raysearch.storage.saved_model import SavedModel

TABLES = "tables"
MAX_ERROR_ROWS, MAX_PREDICTION_CELLS = 5_000, 50_000
# Only the best entry is saved. Any other is refitted for its diagnostics, up to this row count.
MAX_REFIT_ROWS = 5_000
SAMPLE_SCORE_NOTE = "A model that was not promoted to all rows has its score on a sample."
SYNTHETIC_NOTE = "Synthetic data: it describes no real project."

NamedTables = Iterator[tuple[str, pd.DataFrame]]


def write_tables(directory: RunDirectory, tables: dict[str, pd.DataFrame] | None = None) -> None:
    """Write `build_result_tables` to `tables/`, each as CSV, Markdown and LaTeX."""
    tables = build_result_tables(directory) if tables is None else tables
    summary = directory.read_summary()
    note = SYNTHETIC_NOTE if summary.get("synthetic") else None
    unit = f"{summary['target']} units" if "target" in summary else ""
    formatter = HeaderFormatter(summary["metric"], unit, summary.get("features", []))
    for name, table in tables.items():
        for extension, render in FORMATS.items():
            labelled = (
                table.rename(columns=formatter.format_header) if extension == "tex" else table
            )
            (directory / f"{TABLES}/{name}.{extension}").write_bytes(render(labelled, note))


def build_result_tables(
    directory: RunDirectory, trials: pd.DataFrame | None = None
) -> dict[str, pd.DataFrame]:
    """Build every table that applies to the run. A per-entry table's name ends in the entry's."""
    summary = cast(dict[str, Any], directory.read_summary())
    experiment = directory.read_experiment()
    trials = directory.read_frame(TRIALS) if trials is None else trials
    named_tables = [("best-parameters", _build_best_params_table(summary))]
    if summary.get("comparison"):
        named_tables += _build_comparison_tables(summary["comparison"])
    if summary["held_out"]:
        named_tables += _build_error_tables(summary, directory.read_frame(HELD_OUT))
        named_tables += _build_held_out_params_tables(summary, experiment, trials)
    if "target" in summary:
        named_tables += _build_score_tables(summary, experiment, trials)
        named_tables += _build_fitted_tables(summary, experiment, directory)
    return {name: table for name, table in named_tables if len(table)}


def _build_best_params_table(summary: dict[str, Any]) -> pd.DataFrame:
    rows = []
    for record in summary["leaderboard"]:
        labels = {"entry": record["search"]}
        if "target" in summary:
            labels = {"entry": record["entry"], "searched_on": "all rows"}
        rows += _list_member_rows(labels, record)
    return pd.DataFrame(rows)


def _build_held_out_params_tables(
    summary: dict[str, Any], experiment: Experiment, trials: pd.DataFrame
) -> NamedTables:
    """Yield the configurations that gave the held-out errors, each from its own split's search."""
    records = summary["folds"]  # each split's winner
    if len(summary["leaderboard"]) > 1 and not experiment.automatic:
        trials = trials[(trials["status"] == "ok") & ~trials["search"].str.endswith("/all")]
        is_maximised = METRICS[summary["metric"]].greater_is_better
        keys = ["rows", "score"] if "rows" in trials else ["score"]
        trials = trials.sort_values(
            keys, ascending=[False, not is_maximised][-len(keys) :], kind="stable"
        )
        records = [
            dict(zip(("entry", "split"), trial["search"].split("/", 1), strict=True))
            | {"model": trial["model"], "params": json.loads(trial["params"])}
            | {"cv_score": trial["score"]}
            for trial in trials.drop_duplicates("search").sort_index().to_dict("records")
        ]
    rows = []
    for record in records:
        searched_on = f"training rows of {record['split']}".removesuffix(" of split")
        rows += _list_member_rows({"entry": record["entry"], "searched_on": searched_on}, record)
    yield "held-out-parameters", pd.DataFrame(rows)


def _list_member_rows(labels: dict[str, str], record: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for member in record.get("blend", {"members": [record]})["members"]:
        row = labels | {
            key: member[key] for key in ("model", "weight", "cv_score") if key in member
        }
        params = {
            f"{key} (parameter)" if key in row else key: _serialize_value(value)
            for key, value in member["params"].items()
            if value is not None
        }
        rows.append(row | params)
    return rows


def _serialize_value(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value


def to_score_difference(loss_difference: float, metric: Metric) -> float:
    return 0.0 - loss_difference if metric.greater_is_better else loss_difference


def _build_comparison_tables(comparison: dict[str, Any]) -> NamedTables:
    records, metric = comparison["entries"], comparison["metric"]
    rows = [
        {"entry": record["entry"]}
        | {f"{metric}_{key}": record[key] for key in ("median", "q1", "q3", "least", "most")}
        | {"mean_rank": record["mean_rank"], "seconds": record["seconds"]}
        | {f"evaluations_{key}": count for key, count in record["evaluations"].items()}
        for record in records
    ]
    yield "comparison", pd.DataFrame(rows)
    test_metric = METRICS[comparison["tested_as"]]
    tests = pd.DataFrame(
        test | {"difference": to_score_difference(test["difference"], test_metric)}
        for test in comparison["tests"]
    )
    yield "tests", tests.rename(columns={"difference": f"{comparison['tested_as']}_difference"})
    curves = [{"entry": record["entry"]} | record["convergence"] for record in records]
    yield "convergence", pd.concat(map(pd.DataFrame, curves), ignore_index=True)


def _build_error_tables(summary: dict[str, Any], held_out: pd.DataFrame) -> NamedTables:
    records = [(record["entry"], record.get("held_out")) for record in summary["leaderboard"]]
    if len(records) > 1:
        records.append(("chosen by cross-validation", summary["held_out"]))
    records.append(("naive baseline", summary["baseline"]))
    metrics = list(summary["baseline"])
    rows = [{"entry": name} | {m: errors[m] for m in metrics} for name, errors in records if errors]
    table = pd.DataFrame(rows)
    if comparison := summary.get("comparison"):
        seconds = {record["entry"]: record["seconds"] for record in comparison["entries"]}
        table["seconds"] = table["entry"].map(seconds)
    yield "metrics", table

    first_repeat = held_out[held_out["repeat"] == 1]
    if classes := summary.get("classes"):
        yield from ClassPredictions(held_out[held_out["chosen"]], classes).build_tables()
        chosen = first_repeat[first_repeat["chosen"]].sort_values("position").loc[:, "row":]
        max_rows = min(MAX_ERROR_ROWS, MAX_PREDICTION_CELLS // len(classes))
        yield "row-predictions", chosen.iloc[subsample_indices(len(chosen), max_rows)]
        return
    shared_columns = ["row", "actual", *["weight"] * ("weight" in held_out)]
    errors = first_repeat[first_repeat["chosen"]].set_index("position")[shared_columns].sort_index()
    errors = errors.iloc[subsample_indices(len(errors), MAX_ERROR_ROWS)]
    actual = errors["actual"].where(errors["actual"] != 0)
    columns = {}
    for entry, predictions in first_repeat.groupby("entry", observed=True):
        suffix = f" {entry}" * (len(summary["leaderboard"]) > 1)
        estimate = predictions.set_index("position")["estimate"].reindex(errors.index)
        columns[f"estimate{suffix}"] = estimate
        columns[f"error{suffix}"] = estimate - errors["actual"]
        columns[f"error_percent{suffix}"] = 100 * (estimate - actual) / actual
    yield "row-errors", pd.concat([errors, pd.DataFrame(columns)], axis=1).reset_index(drop=True)


def _build_score_tables(
    summary: dict[str, Any], experiment: Experiment, all_trials: pd.DataFrame
) -> NamedTables:
    """Yield each of `Model.score_tables`, from the searches on all rows."""
    if experiment.automatic:
        return
    metric = summary["metric"]
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for record in summary["leaderboard"]:
        model = _find_builtin_model(record, experiment)
        for param, table_name in model.score_tables.items() if model else ():
            is_selected = (all_trials["search"] == record["search"]) & (
                all_trials["status"] == "ok"
            )
            trials = select_first_rung(all_trials[is_selected])
            scores = trials["score"].groupby([json.loads(text)[param] for text in trials["params"]])
            best = scores.max() if METRICS[metric].greater_is_better else scores.min()
            if len(best) > 1:
                rows[table_name] += [
                    {"entry": record["entry"], param: value, f"cv_{metric}": score}
                    for value, score in best.items()
                ]
    for table_name, records in rows.items():
        yield table_name, pd.DataFrame(records)


def select_first_rung(trials: pd.DataFrame) -> pd.DataFrame:
    """Keep the trials on a long table's smallest sample: other scores are not comparable."""
    if "rows" not in trials or trials["rows"].isna().all():
        return trials
    return trials[trials["rows"] == trials["rows"].min()]


def preprocess_table(
    table: TrainingTable, experiment: Experiment, preparation: str
) -> PreprocessedData:
    return PreprocessedData.fit(
        table.frame[table.features],
        table.frame[table.target].to_numpy(),
        np.arange(len(table.frame)),
        experiment.get_steps(preparation),
        experiment.seed,
        sample_weight=table.sample_weight,
        class_count=len(table.classes),
    )


def _find_builtin_model(record: dict[str, Any], experiment: Experiment) -> Model | None:
    """Return the model of a leaderboard row, or None for an ensemble or a user's estimator."""
    if "blend" in record:
        return None
    name = next(spec.name for spec in experiment.models if spec.label == record["model"])
    return get_builtin_model(name, experiment.task) if name else None


def list_diagnostics(record: dict[str, Any], experiment: Experiment) -> dict[str, Diagnostic]:
    """Return the diagnostics of a leaderboard row's model, by result table name."""
    model = _find_builtin_model(record, experiment)
    diagnostics = model.get_diagnostics(record["params"]) if model else []
    return {f"{diagnostic.name}-{record['entry']}": diagnostic for diagnostic in diagnostics}


def _build_fitted_tables(
    summary: dict[str, Any], experiment: Experiment, directory: RunDirectory
) -> NamedTables:
    """Yield the tables of preparation steps and model diagnostics, fitted on all rows."""
    specs = {spec.label: spec for spec in experiment.models}
    records = [record for record in summary["leaderboard"] if list_diagnostics(record, experiment)]
    if not (records or experiment.all_steps):
        return
    table = directory.read_table()
    for name in experiment.preparations or [""]:
        preprocessed = preprocess_table(table, experiment, name)
        for step_number, finding in enumerate(preprocessed.preparation.findings(), start=1):
            prefix = "-".join(filter(None, [name, f"step{step_number}", finding["step"]]))
            for kind, rows in finding["tables"].items():
                yield f"{prefix}-{kind}", pd.DataFrame(rows)
        for record in (record for record in records if (record["preparation"] or "") == name):
            if record["entry"] == summary["best"]["entry"]:
                state = SavedModel.load(directory, ()).ensemble.members[0].state
            elif len(table.frame) <= MAX_REFIT_ROWS:
                state = _refit_model(
                    specs[record["model"]], record["params"], preprocessed, experiment
                )
            else:
                continue
            for table_name, diagnostic in list_diagnostics(record, experiment).items():
                yield table_name, pd.DataFrame(diagnostic.get_columns(state))


def _refit_model(
    spec: ModelSpec, params: dict[str, Any], preprocessed: PreprocessedData, experiment: Experiment
) -> State:
    model = get_builtin_model(spec.source, experiment.task)
    options = EncodingOptions.from_params(model, params, preprocessed.preparation.steps)
    return Pipeline.fit(spec.source, model, params, preprocessed, options, experiment.seed).state
