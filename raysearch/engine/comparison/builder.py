"""The statistics of a comparison: quartiles, ranks, convergence and paired tests."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from raysearch.config.experiment import Experiment
from raysearch.engine.comparison.conclusions import (
    compare_with_random,
    describe_budget_differences,
    format_conclusion,
    join_names,
)
from raysearch.engine.comparison.variants import describe_variants, list_variants
from raysearch.engine.objectives.splitter import RowSplitter, TrainTestIndices
from raysearch.engine.snapshots import Entry, RunOutcome, SearchSnapshot
from raysearch.evaluation.metrics import METRICS, Metric
from raysearch.evaluation.statistics import SIGNIFICANCE_LEVEL, compute_mean_ranks, run_paired_tests
from raysearch.storage.held_out_table import HeldOutPredictions
from raysearch.storage.records import TrialStatus
from raysearch.storage.summary import (
    ComparedEntryRecord,
    ComparisonRecord,
    ConvergenceRecord,
    CountRangeRecord,
    PairedTestRecord,
)
from raysearch.tasks import get_task
from raysearch.tasks.base import Predictions

MAX_CURVE_POINTS = 60


def build_comparison(
    experiment: Experiment,
    splitter: RowSplitter,
    outcome: RunOutcome,
    all_entries: list[Entry],
    predictions: list[HeldOutPredictions],
) -> ComparisonRecord | None:
    """Return None unless at least two entries predicted every held-out row."""
    folds = [splitter.get_split_indices(split) for split in outcome.selections if split.fold]
    parts = defaultdict(list)
    for part in predictions:
        parts[part.entry].append(part)
    entries = [entry for entry in all_entries if len(parts[entry.name]) == len(folds)]
    if len(entries) < 2:
        return None
    metric = METRICS[str(experiment.metric)]
    test_metric = metric.test_metric
    losses = _compute_losses([parts[entry.name] for entry in entries], test_metric)
    if np.isnan(losses).any():  # a fold with one class has no ROC AUC
        test_metric = get_task(experiment.task).get_stage_metric(metric)
        losses = _compute_losses([parts[entry.name] for entry in entries], test_metric)
    order = np.argsort(losses.mean(axis=1), kind="stable")
    entries, losses = [entries[index] for index in order], losses[order]
    searches: dict[Entry, list[SearchSnapshot]] = {entry: [] for entry in entries}
    for search in outcome.searches:
        if search.split.fold and search.entry in searches:
            searches[search.entry].append(search)
    trials = _TrialStatistics(outcome.trials, metric)
    rows = [
        _build_entry_record(entry, metric, parts[entry.name], searches[entry], trials, loss, rank)
        for entry, loss, rank in zip(
            entries, losses.mean(axis=1).tolist(), compute_mean_ranks(losses).tolist(), strict=True
        )
    ]
    tests = _run_pairwise_tests(folds, entries, losses)
    missing = [entry.name for entry in all_entries if entry not in searches]
    notes = [f"Left out {join_names(missing)}: no model on some splits."] if missing else []
    notes += describe_budget_differences(searches, outcome.timed_out, experiment.stop_at)
    return ComparisonRecord(
        metric=metric.name,
        tested_as=test_metric.name,
        level=SIGNIFICANCE_LEVEL,
        repeats=experiment.repeats,
        splits=len(folds),
        entries=rows,
        tests=tests,
        verdicts=[format_conclusion(rows, tests), *compare_with_random(rows, tests)],
        notes=notes + describe_variants(searches),
    )


def _compute_losses(parts: list[list[HeldOutPredictions]], metric: Metric) -> np.ndarray:
    """Return the loss by entry and fold."""
    return np.array(
        [[metric.to_loss(part.predictions.compute_score(metric)) for part in row] for row in parts]
    )


class _TrialStatistics:
    def __init__(self, trials: pa.Table, metric: Metric) -> None:
        frame = trials.select(["search", "score", "status", "seconds", "rows"]).to_pandas()
        # On a long table, a promotion's score is not comparable with those on the first sample.
        is_promoted = frame["rows"] > frame.groupby("search")["rows"].transform("min")
        frame["score"] = frame["score"].mask(is_promoted)
        self._indices_by_search = frame.groupby("search").indices
        self._scores = frame["score"].where(frame["status"] == TrialStatus.OK).to_numpy(float)
        self._seconds = frame["seconds"].to_numpy()
        self._select_better = np.fmax if metric.greater_is_better else np.fmin

    def compute_median_seconds(self, searches: list[SearchSnapshot]) -> float:
        totals = [self._seconds[self._indices_by_search[s.name]].sum() for s in searches]
        return float(np.median(totals))

    def compute_convergence(self, searches: list[SearchSnapshot]) -> ConvergenceRecord:
        scores = [self._scores[self._indices_by_search[search.name]] for search in searches]
        max_count = max(map(len, scores))
        counts = np.unique(np.linspace(1, max_count, MAX_CURVE_POINTS).round().astype(int))
        # A search that ended early keeps its last score.
        curves = np.array(
            [self._select_better.accumulate(row).take(counts - 1, mode="clip") for row in scores]
        )
        is_scored = np.isfinite(curves).all(axis=0)
        q1, median, q3 = np.quantile(curves[:, is_scored], [0.25, 0.5, 0.75], axis=0).tolist()
        return ConvergenceRecord(
            evaluations=counts[is_scored].tolist(), q1=q1, median=median, q3=q3
        )


def _build_entry_record(
    entry: Entry,
    metric: Metric,
    parts: list[HeldOutPredictions],
    searches: list[SearchSnapshot],
    trials: _TrialStatistics,
    mean_loss: float,
    mean_rank: float,
) -> ComparedEntryRecord:
    predictions_by_repeat = defaultdict(list)
    for part in parts:
        predictions_by_repeat[part.repeat].append(part.predictions)
    pooled = map(Predictions.concatenate, predictions_by_repeat.values())
    scores = np.array([predictions.compute_score(metric) for predictions in pooled])
    finite = scores[np.isfinite(scores)]
    quantiles = np.quantile(finite if len(finite) else [np.nan], [0, 0.25, 0.5, 0.75, 1])
    minimum, q1, median, q3, maximum = _to_json_floats(quantiles)
    counts = [search.evaluation_count for search in searches]
    return ComparedEntryRecord(
        entry=entry.name,
        preparation=entry.preparation or None,
        model=entry.models[0].label if len(entry.models) == 1 else "auto",
        searcher=entry.searcher.label,
        is_random=entry.searcher.name == "random",
        least=minimum,
        q1=q1,
        median=median,
        q3=q3,
        most=maximum,
        by_repeat=_to_json_floats(scores),
        mean_loss=mean_loss,
        mean_rank=mean_rank,
        evaluations=CountRangeRecord(least=min(counts), most=max(counts)),
        seconds=trials.compute_median_seconds(searches),
        convergence=trials.compute_convergence(searches),
        variants=list_variants(entry, searches),
    )


def _to_json_floats(values: np.ndarray) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]


def _run_pairwise_tests(
    folds: list[TrainTestIndices], entries: list[Entry], losses: np.ndarray
) -> list[PairedTestRecord]:
    """Folds with the same test rows, as in repeats of a fixed or ordered split, count once."""
    fold_indices = defaultdict(list)
    for index, (_, test) in enumerate(folds):
        fold_indices[test.tobytes()].append(index)
    if len(fold_indices) < 2:
        return []
    distinct = np.column_stack([losses[:, same].mean(axis=1) for same in fold_indices.values()])
    train_size, test_size = np.mean([list(map(len, fold)) for fold in folds], axis=0)
    columns = run_paired_tests(distinct, test_size, train_size)
    return [
        PairedTestRecord(
            entry=entries[first].name,
            other=entries[second].name,
            difference=difference,
            standard_error=standard_error,
            p=p,
            p_adjusted=p_adjusted,
            differs=p_adjusted <= SIGNIFICANCE_LEVEL,
        )
        for first, second, difference, standard_error, p, p_adjusted in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]
