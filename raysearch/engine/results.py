"""Turning a finished run's outcome into the results that are stored."""

import math

from raysearch.config.goals import describe_infeasibility
from raysearch.engine.plan import Plan
from raysearch.engine.snapshots import RunOutcome, Selection
from raysearch.engine.summaries import summarize_selection
from raysearch.errors import InputError, RaysearchError
from raysearch.storage.directory import FORMAT
from raysearch.storage.records import TrialStatus
from raysearch.storage.results import StoredResults
from raysearch.storage.stored_trials import decode_trials, select_pareto_front
from raysearch.storage.summary import BudgetRecord, EngineName, ParetoRecord, Summary


def build_results(plan: Plan, outcome: RunOutcome, engine: EngineName) -> StoredResults:
    """Raise RaysearchError if the run has no usable trial. An infeasible one is a result."""
    selections = [s for split in plan.splits if not split.fold for s in outcome.selections[split]]
    selections.sort(key=lambda selection: plan.objective.to_loss(selection.score))
    counts = outcome.trials["status"].value_counts().to_pylist()
    status_counts = dict(sorted((item["values"], item["counts"]) for item in counts))
    if not (plan.goals.constraint_count and TrialStatus.OK in status_counts):
        _validate_best(outcome, selections, status_counts)
    is_infeasible = not selections
    if plan.goals.objective_count > 1:
        selections = []
    summary = Summary(
        format=FORMAT,
        metric=plan.experiment.primary_metric,
        engine=engine.value,
        rows=0,
        evaluations=outcome.trials.num_rows,
        budget=BudgetRecord(evaluations=plan.experiment.evaluations, time=plan.experiment.time),
        out_of_time=outcome.timed_out,
        deterministic=outcome.is_deterministic,
        best=summarize_selection(selections[0]) if selections else None,
        status_counts=status_counts,
        held_out=None,
        leaderboard=list(map(summarize_selection, selections)),
        comparison=None,
        failures=outcome.failures,
        notes=[],
        seconds=0.0,
    )
    if not selections:
        _add_pareto_front(summary, plan, outcome, is_infeasible)
    results = StoredResults(summary, outcome.trials)
    plan.objective.add_results(results, outcome, plan.entries)
    summary["notes"] += _describe_incomplete_grids(outcome)
    return results


def _add_pareto_front(
    summary: Summary, plan: Plan, outcome: RunOutcome, is_infeasible: bool
) -> None:
    trials = decode_trials(outcome.trials.to_pandas(), summary["metric"])
    if is_infeasible:
        completed = [trial.metrics for trial in trials if trial.status is TrialStatus.OK]
        summary["notes"].append(describe_infeasibility(plan.goals, completed))
    if plan.goals.objective_count > 1:
        summary["pareto_front"] = [
            ParetoRecord(
                search=trial.search,
                evaluation=trial.evaluation,
                params=trial.params,
                metrics={name: v for name, v in trial.metrics.items() if math.isfinite(v)},
            )
            for trial in select_pareto_front(trials, plan.goals)
        ]


def _validate_best(
    outcome: RunOutcome, selections: list[Selection], status_counts: dict[str, int]
) -> None:
    if selections and (error := selections[0].refit.error):
        raise RaysearchError(f"The best model could not be refitted. {error}")
    if selections:
        return
    causes = [f"{failure['count']} x {failure['cause']}" for failure in outcome.failures[:3]]
    if outcome.timed_out and not causes:
        raise RaysearchError("--time ran out before any candidate was scored. Allow more time.")
    if not status_counts:
        raise InputError(
            "evaluated_rewards covers the whole space, so nothing is left to evaluate."
        )
    if pruned_count := status_counts.get(TrialStatus.PRUNED):
        causes.append(f"{pruned_count} x pruned")
        raise RaysearchError("No trial completed: " + "; ".join(causes))
    raise RaysearchError("Every candidate failed: " + "; ".join(causes))


def _describe_incomplete_grids(outcome: RunOutcome) -> list[str]:
    counts = {
        search.entry.name: search.evaluation_count
        for search in outcome.searches
        if search.entry.searcher.constants.get("refine") and not search.is_exhausted
    }
    return [
        f"{name} ended after {count:,} evaluations, before its fine grid was complete."
        for name, count in counts.items()
    ]
