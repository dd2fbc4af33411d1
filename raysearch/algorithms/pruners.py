"""Pruners, which collect learning curves, build stopping rules and estimate final results.

A pruner's state depends only on its trials and reports. Building a rule does not change it.
"""

import math
from collections import defaultdict, deque
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from raysearch.algorithms.curve_model import CurveModel
from raysearch.algorithms.curves import Curve, find_new_rung, to_values
from raysearch.algorithms.dominance import find_non_dominated
from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.space import Space
from raysearch.algorithms.stopping_rules import StoppingRule, ThresholdRule, WinProbabilityRule
from raysearch.errors import make_unknown_name_error

# The best and the latest trials are kept, so that time and memory per trial are bounded.
MAX_BEST_COUNT, MAX_RECENT_COUNT, MAX_COMPLETED_COUNT = 64, 64, 16
MAX_FRONT_SIZE = 128
# The model is refitted after one result per PENDING_PER_RESULT pending trials.
PENDING_PER_RESULT, MAX_RESULTS_PER_FIT, CHECKPOINTS_PER_RESULT = 8, 16, 16
MIN_CURVE_COUNT = 3
REDUCTION_FACTOR, MAX_RUNG_SIZE = 3, 512


class Estimate(NamedTuple):
    """The final result that a pruned trial would have had."""

    outcome: Outcome
    relative_variance: float  # as a fraction of the variance among trials


class Pruner:
    """Stops no trial, but estimates the results of those that something else has stopped."""

    needs_model = False  # even while no trial has been pruned

    def __init__(self, space: Space, max_steps: float | None = None) -> None:
        self.space, self.max_steps = space, max_steps
        self.pending: dict[int, Curve] = {}
        self.finished: dict[int, Curve] = {}  # in order of arrival
        self._model: CurveModel | None = None
        self._objective_count = 0
        self._has_reports = False
        self._staleness = 0.0  # results since the last fit
        self._estimates: dict[int, Estimate] = {}
        # The pessimistic finals of the non-dominated pending trials, by index.
        self._pending_front: dict[int, np.ndarray] = {}
        self._front = np.empty((0, 0))  # the values of the best completed trials

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_leaders" in state:  # in the `tuner.pkl` of an earlier version
            state["_pending_front"] = state.pop("_leaders")
        vars(self).update(state)

    def add_trial(self, index: int, point: np.ndarray) -> None:
        """Register a pending trial at `point` in the unit cube."""
        self.pending[index] = Curve(point)

    def add_report(self, index: int, step: float, outcome: Outcome) -> None:
        """Record an intermediate result of a pending trial."""
        self._objective_count = len(outcome.losses)
        if (checkpoint := self.pending[index].add_report(step, outcome)) is not None:
            self._has_reports = True
            self._on_checkpoint(index, checkpoint)

    def finish_trial(self, index: int, outcome: Outcome, *, is_pruned: bool = False) -> None:
        """Record a trial's final result, or its last report if it was pruned."""
        curve = self.pending.pop(index)
        self._pending_front.pop(index, None)
        if not curve.steps and not self._has_reports:
            return
        curve.release_reports()
        self._objective_count, values = len(outcome.losses), to_values([outcome])[0]
        is_known = np.isfinite(values[: self._objective_count])
        if not (is_known.any() if is_pruned else is_known.all()):
            return  # a failure, which the search scores itself
        self.finished[index] = curve
        if is_pruned:
            curve.is_pruned = self.needs_model = True
        else:
            curve.final_values = values
            candidates = np.vstack([self._front.reshape(-1, len(values)), values])
            self._front = candidates[self._find_front(candidates)]
        result_count, model = 1.0, self._model
        if is_pruned and model and model.row_by_index:
            if not model.is_informative(curve):
                curve.repeat_count = model.count_repeats(curve, self.finished.values())
                result_count = 1 / CHECKPOINTS_PER_RESULT
            self._estimate_finals(model, {index: curve})  # in case no refit is due
        self._update_model(result_count)
        self._discard_curves()

    def build_stopping_rule(self, index: int) -> StoppingRule | None:
        """Return the rule for a pending trial, or None if nothing could stop it yet."""
        return None

    def revise_estimates(self) -> dict[int, Estimate]:
        """Return the estimates that have changed since the last call, by trial index."""
        estimates, self._estimates = self._estimates, {}
        return estimates

    def set_space(self, space: Space, points: dict[int, np.ndarray]) -> None:
        """Replace the space, given the new point of each pending and finished trial."""
        self.space = space
        for index, curve in (self.pending | self.finished).items():
            curve.point = points[index]
        self._update_model(math.inf)

    def _on_checkpoint(self, index: int, checkpoint: int) -> None:
        self._update_model(1 / CHECKPOINTS_PER_RESULT)

    def _update_model(self, result_count: float) -> None:
        self._staleness += result_count
        interval = min(max(1, len(self.pending) // PENDING_PER_RESULT), MAX_RESULTS_PER_FIT)
        if not self.needs_model or self._staleness < interval:
            return
        self._staleness = 0.0
        running = sorted(self.pending.items(), key=lambda item: -item[1].last_step)
        running = [item for item in running[:MAX_RECENT_COUNT] if item[1].checkpoints]
        curves = self.finished | dict(running)
        if not (reported := [curve for curve in curves.values() if curve.checkpoints]):
            return
        self._model = self._model or CurveModel(len(next(iter(reported[0].checkpoints.values()))))
        # Alternate among the groups, so that each is represented if the model cannot take all.
        recent = list(reversed(self.finished))
        groups = self._rank_finished(), recent, self._select_completed(), dict(running)
        order = [index for index in chain(*zip_longest(*groups)) if index is not None]
        self._model.fit(
            self.space, {index: curves[index] for index in order}, self._find_final_step(reported)
        )
        unfinished = {index: item for index, item in curves.items() if item.final_values is None}
        if self._model.row_by_index and unfinished:
            self._update_pending_front(self._estimate_finals(self._model, unfinished))

    def _estimate_finals(
        self, model: CurveModel, curves: dict[int, Curve]
    ) -> dict[int, np.ndarray]:
        """Estimate each of `curves`, and return pessimistic finals of the fitted pending ones."""
        count, upper_bounds = self._objective_count, {}
        predictions = zip(curves.items(), *model.predict_finals(curves), strict=True)
        for (index, curve), values, upper_bound, variances in predictions:
            curve.estimated_values = values
            if curve.is_pruned:
                outcome = Outcome(tuple(values[:count].tolist()), tuple(values[count:].tolist()))
                self._estimates[index] = Estimate(outcome, float(np.fmax.reduce(variances)))
            elif index in model.row_by_index and np.isfinite(upper_bound).all():
                upper_bounds[index] = upper_bound
        return upper_bounds

    def _update_pending_front(self, upper_bounds: dict[int, np.ndarray]) -> None:
        items = list(upper_bounds.items())
        rows = self._find_front(np.array(list(upper_bounds.values()))) if items else ()
        self._pending_front = dict(items[row] for row in rows)

    def _find_final_step(self, curves: list[Curve]) -> float:
        """The longest curve's last step, or `max_steps` until enough trials have completed."""
        completed_count = sum(curve.final_values is not None for curve in curves)
        longest = max(curve.last_step for curve in curves)
        return longest if completed_count >= MIN_CURVE_COUNT else max(self.max_steps or 0, longest)

    def _find_front(self, values: np.ndarray) -> np.ndarray:
        """The feasible non-dominated rows, or if there are none, the least infeasible one."""
        losses, violations = np.split(values, [self._objective_count], axis=1)
        excess = np.nan_to_num(violations, nan=math.inf).clip(0).max(axis=1, initial=0)
        if not len(feasible := np.flatnonzero(excess == 0)):
            return excess.argmin(keepdims=True)
        rows = feasible[find_non_dominated(losses[feasible])]
        return rows[-MAX_FRONT_SIZE:]  # omitting a row can only spare a trial

    def _rank_finished(self) -> list[int]:
        """Indices by known or estimated result: feasible first, then by fewest dominating."""
        results = {
            index: curve.estimated_values if curve.final_values is None else curve.final_values
            for index, curve in self.finished.items()
        }
        known = {index: values for index, values in results.items() if values is not None}
        if not known:
            return []
        losses, violations = np.split(np.array([*known.values()]), [self._objective_count], axis=1)
        dominating_counts = (~(losses[:, None] < losses).any(axis=2)).sum(axis=1)
        order = np.lexsort((dominating_counts, (violations > 0).any(axis=1)))
        return np.array(list(known))[order].tolist()

    def _select_completed(self) -> list[int]:
        completed = [index for index, item in self.finished.items() if not item.is_pruned]
        return completed[::-1][:MAX_COMPLETED_COUNT]

    def _discard_curves(self) -> None:
        if len(self.finished) > MAX_BEST_COUNT + MAX_RECENT_COUNT + 2 * MAX_COMPLETED_COUNT:
            kept = {*self._rank_finished()[:MAX_BEST_COUNT], *self._select_completed()}
            kept.update(list(self.finished)[-MAX_RECENT_COUNT:])
            self.finished = {index: item for index, item in self.finished.items() if index in kept}


class AshaPruner(Pruner):
    """Asynchronous successive halving: a trial must match the best third of the feasible ones."""

    def __init__(self, space: Space, max_steps: float | None = None) -> None:
        super().__init__(space, max_steps)
        self._rungs: dict[int, deque[np.ndarray]] = defaultdict(_create_rung)
        self._thresholds: dict[int, np.ndarray] = {}

    def build_stopping_rule(self, index: int) -> StoppingRule | None:
        if not self._thresholds:
            return None
        return ThresholdRule(dict(self._thresholds), self.max_steps or math.inf)

    def _on_checkpoint(self, index: int, checkpoint: int) -> None:
        curve = self.pending[index]
        losses, violations = np.split(curve.checkpoints[checkpoint], [self._objective_count])
        if (rung := find_new_rung(curve.steps)) is not None and not (violations > 0).any():
            self._rungs[rung].append(losses)
            ordered = np.sort(self._rungs[rung], axis=0)
            if (counts := (~np.isnan(ordered)).sum(axis=0)).any():
                self._thresholds[rung] = ordered[counts // REDUCTION_FACTOR, range(len(losses))]
        super()._on_checkpoint(index, checkpoint)


def _create_rung() -> deque[np.ndarray]:
    return deque(maxlen=MAX_RUNG_SIZE)


class SurrogatePruner(Pruner):
    """Stops a trial by its predicted chance of ending feasible and non-dominated."""

    needs_model = True

    def build_stopping_rule(self, index: int) -> StoppingRule | None:
        model = self._model
        if model is None or len(model.row_by_index) < MIN_CURVE_COUNT:
            return None
        rivals = list(self._front)
        # Trials of the pending front could stop each other, so they compete with completed ones.
        if index not in self._pending_front and (rivals or self.max_steps):
            rivals += self._pending_front.values()
        if not rivals:
            return None
        values = np.array(rivals)
        losses, violations = np.split(values[self._find_front(values)], [self._objective_count], 1)
        # Until a trial is feasible, a smaller violation wins regardless of the losses.
        return WinProbabilityRule(
            forecasts=model.build_forecasts(index, self.pending[index]),
            checkpoints=model.checkpoints,
            final_step=model.final_step,
            front=losses[(violations <= 0).all(axis=1)],
            max_violations=np.nan_to_num(violations[0], nan=math.inf).clip(0),
            noise=model.noise,
            is_reported=model.is_reported,
        )


PRUNERS: dict[str, type[Pruner]] = {
    "surrogate": SurrogatePruner,
    "asha": AshaPruner,
    "none": Pruner,
}


def create_pruner(name: str, space: Space, max_steps: float | None = None) -> Pruner:
    """Return the pruner that `name` selects from `PRUNERS`."""
    if not isinstance(name, str) or name not in PRUNERS:
        raise make_unknown_name_error("pruner", name, PRUNERS)
    return PRUNERS[name](space, max_steps)
