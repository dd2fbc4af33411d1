"""The objectives and constraints of an experiment."""

import math
from collections.abc import Mapping, Sequence

from raysearch.algorithms.goals import Goals
from raysearch.config.experiment import Experiment
from raysearch.evaluation.metrics import METRICS


def build_goals(experiment: Experiment) -> Goals:
    """`experiment` must have its defaults resolved."""
    if experiment.objective is not None:
        return Goals(experiment.metrics, experiment.mode, experiment.constraints)  # type: ignore[arg-type]
    metric = experiment.primary_metric
    return Goals(metric, "max" if METRICS[metric].greater_is_better else "min")


def describe_infeasibility(goals: Goals, completed: Sequence[Mapping[str, float]]) -> str:
    """Explain that no metrics in `completed` are feasible, with the observed ranges."""
    clauses = []
    for name, bounds in goals.constraints.items():
        values = [m[name] for m in completed if not math.isnan(m.get(name, math.nan))]
        limits = " and ".join(f"{key} {bound:g}" for key, bound in bounds.items())
        observed = f"ranged from {min(values):g} to {max(values):g}" if values else "has no value"
        clauses.append(f"{name} ({limits}) {observed}")
    return f"No trial is feasible, so there is no best: {'; '.join(clauses)}."
