"""Successive halving over rungs of increasing row count, without waiting for a rung to fill."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from raysearch.engine.snapshots import Incumbent

# One in this many trials of a rung is promoted to the next.
REDUCTION_FACTOR = 6


@dataclass(frozen=True, eq=False)
class RungResult(Incumbent):
    """A scored trial. `candidate_params` are its candidate's, before scaling to the rung."""

    evaluation: int
    rung: int
    row_count: int
    candidate_params: dict[str, Any]
    point: list[float]
    is_anchor: bool


@dataclass
class _Rung:
    planned_count: int
    ask_count: int = 0
    completed_count: int = 0
    results: list[RungResult] = field(default_factory=list)
    promotion_counts: Counter[str] = field(default_factory=Counter)  # by model, but the anchor's
    best: dict[str, RungResult] = field(default_factory=dict)  # by model


def plan_trial_counts(budget: int, rung_count: int) -> list[int]:
    """Divide `budget` among the rungs. A budget too small for them leaves the highest empty."""
    if budget < 2 * rung_count:
        return [budget // rung_count + (rung < budget % rung_count) for rung in range(rung_count)]
    counts = [budget - budget // REDUCTION_FACTOR]
    for _ in range(rung_count - 1):
        counts.append(1 + max(counts[-1] // REDUCTION_FACTOR, 1))
    return [budget - sum(counts[1:]), *counts[1:]]


class PromotionSchedule:
    """Chooses promotions from the results so far. Its state follows from the calls to it.

    The anchor, the first candidate of `main_model`, is promoted to every rung whatever its score.
    That gives an early full-size result, and covers effects that no sample reveals. Another model
    stays in the search only while its loss is within the fraction `tolerance` of the best.
    `reserved` are the evaluations whose promotions a journal already holds.
    """

    def __init__(
        self, budget: int, rung_count: int, main_model: str, tolerance: float, reserved: set[int]
    ) -> None:
        self._rungs = [_Rung(count) for count in plan_trial_counts(budget, rung_count)]
        self._main_model, self._tolerance = main_model, tolerance
        self._promoted = set(reserved)
        self._anchor_rung: int | None = 0  # the highest that it was asked at; None if it failed

    @property
    def needs_candidates(self) -> bool:
        return self._rungs[0].ask_count < self._rungs[0].planned_count

    def list_remaining_counts(self) -> list[int]:
        return [max(rung.planned_count - rung.completed_count, 0) for rung in self._rungs]

    def end_candidates(self) -> None:
        """Plan for no further candidates, since their space is exhausted."""
        self._rungs[0].planned_count = count = self._rungs[0].ask_count
        for rung in self._rungs[1:]:
            count = 1 + max(count // REDUCTION_FACTOR, 1)
            rung.planned_count = min(rung.planned_count, count)

    def add_candidate(self) -> None:
        self._rungs[0].ask_count += 1

    def add_promotion(self, parent: RungResult, rung_index: int) -> None:
        self._promoted.add(parent.evaluation)
        rung = self._rungs[min(rung_index, len(self._rungs) - 1)]
        rung.ask_count += 1
        if parent.is_anchor:
            self._anchor_rung = rung_index
        else:
            rung.promotion_counts[parent.model] += 1

    def add_completion(self, rung_index: int, result: RungResult | None, is_anchor: bool) -> None:
        """`result` is None for a trial that cannot be promoted, such as a failed one."""
        rung = self._rungs[min(rung_index, len(self._rungs) - 1)]
        rung.completed_count += 1
        if result is not None:
            rung.results.append(result)
            if result.loss <= rung.best.get(result.model, result).loss:
                rung.best[result.model] = result
        elif is_anchor:
            self._anchor_rung = None

    def get_best(self, model: str, rung_index: int) -> RungResult | None:
        return self._rungs[rung_index].best.get(model)

    def get_loss_ratio(self, model: str) -> float:
        """Return the model's best loss over the best of all, on the highest rung that has it."""
        for rung in reversed(self._rungs):
            if model in rung.best:
                loss, best_loss = rung.best[model].loss, min(r.loss for r in rung.best.values())
                return loss / best_loss if best_loss > 0 else 1 + loss
        return math.inf

    def is_competitive(self, model: str) -> bool:
        return model == self._main_model or self.get_loss_ratio(model) <= 1 + self._tolerance

    def select_promotion(self) -> RungResult | None:
        """Return the result to promote next, or None if no promotion is due."""
        is_below_finished = not self.needs_candidates
        for index, rung in enumerate(self._rungs[1:], 1):
            below = self._rungs[index - 1]
            is_below_finished &= below.completed_count >= below.ask_count
            # The last promotion to a rung waits for every result below it.
            quota = min(
                1 + int(below.completed_count / REDUCTION_FACTOR + 0.5), rung.planned_count - 1
            )
            if self._anchor_rung == index and not rung.completed_count:
                quota = 0  # the anchor's result sets the learning rate of the others
            quota = rung.planned_count if is_below_finished else quota
            if self._anchor_rung is not None and self._anchor_rung < index:
                anchors = [r for r in below.results if r.is_anchor and self._is_promotable(r)]
                if anchors and rung.ask_count < rung.planned_count:
                    return anchors[0]
                quota -= not is_below_finished
            if rung.ask_count < quota and (best := self._select_best(below, rung)):
                return best
        return None

    def _is_promotable(self, result: RungResult) -> bool:
        return result.evaluation not in self._promoted

    def _select_best(self, below: _Rung, rung: _Rung) -> RungResult | None:
        """Each promotion of a model handicaps its next, so that the ensemble has several models."""
        models = set(filter(self.is_competitive, below.best))
        return min(
            (r for r in below.results if r.model in models and self._is_promotable(r)),
            key=lambda r: r.loss * (1 + self._tolerance * rung.promotion_counts[r.model]),
            default=None,
        )
