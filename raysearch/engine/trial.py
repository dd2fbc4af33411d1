"""The handle through which an objective reports its intermediate results."""

import math
from collections.abc import Mapping
from typing import Any, SupportsFloat

from raysearch.algorithms.goals import Goals, Outcome
from raysearch.algorithms.stopping_rules import StoppingRule
from raysearch.engine.metric_values import convert_to_metrics, convert_to_number
from raysearch.engine.task_types import EvaluationTask, Report
from raysearch.errors import TrialPruned
from raysearch.models.deadline import check_deadline


class ReportChannel:
    """Connects a worker's running trial to the driver. This base class sends nothing."""

    stopping_rule: StoppingRule | None = None  # another thread may replace it

    def open_trial(self, task: EvaluationTask) -> None:
        self.stopping_rule = task.stopping_rule

    def publish_report(self, report: Report) -> None:
        """Send `report` without blocking. It replaces an earlier one with the same step."""
        return


def append_report(reports: list[Report], report: Report) -> None:
    """Add `report`, in place of the last of `reports` if that has the same step."""
    if reports and reports[-1][0] == report[0]:
        reports.pop()
    reports.append(report)


class Trial:
    """The optional second argument of an objective, which `optimize` creates.

    Parameters
    ----------
    goals : Goals
        The objectives and constraints.
    max_steps : int, optional
        The last step, at which a trial is no longer pruned.
    channel : ReportChannel, optional
        The connection to the driver, which holds the stopping rule.

    Examples
    --------
    >>> import raysearch
    >>> def train(params, trial):
    ...     for epoch in range(1, 6):
    ...         trial.report(params["x"] ** 2 + 1 / epoch, step=epoch)
    >>> run = raysearch.optimize(train, {"x": [0, 1, 2]}, max_steps=5)
    >>> run.best_params
    {'x': 0}
    """

    def __init__(
        self, goals: Goals, max_steps: int | None = None, channel: ReportChannel | None = None
    ) -> None:
        self.max_steps = max_steps
        self.reports: list[Report] = []
        self.metrics: dict[str, float] = {}  # the latest value of each
        self.is_pruned = False
        self._goals, self._channel = goals, channel or ReportChannel()
        self._steps: list[float] = []  # of the reports that have an objective
        self._outcomes: list[Outcome] = []

    def report(self, value: SupportsFloat | Mapping[str, Any], step: float | None = None) -> None:
        """Record an intermediate result, and stop the trial if the pruner says so.

        Parameters
        ----------
        value : float or dict
            The value of the metric, or values by metric. Those that are not numbers are dropped.
        step : int or float, optional
            The epoch or other progress. It cannot decrease, and by default is one more than the
            last, starting at 1. Reports with the same step are merged.

        Raises
        ------
        TrialPruned
            If the trial should stop.

        Examples
        --------
        >>> trial = Trial(Goals("loss", "min"))
        >>> trial.report({"loss": 0.5, "accuracy": 0.8})
        >>> trial.reports
        [(1, {'loss': 0.5, 'accuracy': 0.8})]
        """
        metrics = convert_to_metrics(value, self._goals.metrics, "trial.report received")
        step = self._resolve_step(step)
        has_objective = not metrics.keys().isdisjoint(self._goals.metrics)
        if self.reports and self.reports[-1][0] == step:
            metrics = self.reports[-1][1] | metrics
        append_report(self.reports, (step, metrics))
        self.metrics |= metrics
        self._channel.publish_report((step, metrics))
        if has_objective:
            if self._steps and self._steps[-1] == step:
                del self._steps[-1], self._outcomes[-1]
            self._steps.append(step)
            self._outcomes.append(self._goals.to_outcome(metrics))
        if step >= (self.max_steps or math.inf):
            self.is_pruned = False
            return
        check_deadline()
        if has_objective and not self.is_pruned and (rule := self._channel.stopping_rule):
            self.is_pruned = rule.should_stop(self._steps, self._outcomes)
        if self.is_pruned:
            raise TrialPruned(f"The trial was pruned at step {step}.")

    def _resolve_step(self, step: object) -> float:
        last_step = self.reports[-1][0] if self.reports else 0
        if step is None:
            return last_step + 1
        number = convert_to_number(step)
        if number is None or not 0 <= number < math.inf:
            raise ValueError(f"trial.report takes a finite step of 0 or more, not step={step!r}")
        if number < last_step:
            raise ValueError(
                f"trial.report received step={step} after step={last_step}. Steps cannot decrease"
            )
        return int(number) if number.is_integer() else number
