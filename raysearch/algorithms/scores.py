"""The scores that callers give to a `Search`, and the results that they get back."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from raysearch.algorithms.goals import MODE_SIGNS, Outcome
from raysearch.errors import InputError

Score = float | Sequence[float] | Outcome


class Result(NamedTuple):
    """A configuration and its score, which is a tuple if there are several objectives."""

    params: dict[str, Any]
    score: float | tuple[float, ...]


class ScoreConverter:
    """Converts scores, in the directions of `mode`, to minimised outcomes and back."""

    def __init__(
        self, mode: str | Sequence[str], objective_count: int | None, constraint_count: int
    ) -> None:
        for name, count, minimum in [
            ("objective_count", 1 if objective_count is None else objective_count, 1),
            ("constraint_count", constraint_count, 0),
        ]:
            if not isinstance(count, int) or count < minimum:
                raise InputError(f"{name} must be an integer of {minimum} or more, not {count!r}.")
        modes = list(mode) if isinstance(mode, list | tuple) else [mode] * (objective_count or 1)
        if not modes or any(item not in ("min", "max") for item in modes):
            raise InputError(f"mode must be 'min', 'max' or a list of them, not {mode!r}.")
        if objective_count not in (None, len(modes)):
            raise InputError(f"mode needs objective_count={objective_count} entries, not {mode!r}.")
        self._signs = [MODE_SIGNS[str(item)] for item in modes]
        self.objective_count, self.constraint_count = len(modes), constraint_count
        self._is_scalar = len(modes) == 1 and not constraint_count

    def to_outcome(self, score: Any) -> Outcome:
        """An `Outcome` is already minimised. A single NaN or infinity is a failure."""
        if isinstance(score, float) and self._is_scalar:  # the fast path of cheap candidates
            return Outcome((self._signs[0] * float(score) if math.isfinite(score) else math.inf,))
        try:
            if isinstance(score, Outcome):
                losses, violations = (tuple(map(float, part)) for part in score)
            elif isinstance(score, list | tuple) or getattr(score, "ndim", None):
                losses, violations = tuple(map(float, score)), ()
            elif math.isfinite(score):
                losses, violations = (float(score),), ()
            else:
                return Outcome(
                    (math.inf,) * self.objective_count, (math.nan,) * self.constraint_count
                )
        except (TypeError, ValueError):
            raise InputError(
                f"score must be a number, a list of numbers or an Outcome, not {score!r}."
            ) from None
        if (len(losses), len(violations)) != (self.objective_count, self.constraint_count):
            raise InputError(
                f"score needs {self.objective_count} objectives and {self.constraint_count} "
                f"constraint violations, but is {score!r}."
            )
        return Outcome(
            losses if isinstance(score, Outcome) else self._apply_signs(losses), violations
        )

    def to_score(self, outcome: Outcome) -> float | tuple[float, ...]:
        scores = self._apply_signs(outcome.losses)
        return scores if len(scores) > 1 else scores[0]

    def _apply_signs(self, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sign * value for sign, value in zip(self._signs, values, strict=True))
