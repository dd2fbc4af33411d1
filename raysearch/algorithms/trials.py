"""The trial registry, through which runs and the public Searchers use a `Search`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.search import Candidate, Search
from raysearch.algorithms.stopping_rules import StoppingRule

ResultT = TypeVar("ResultT")


class TrialRegistry(Generic[ResultT]):
    """Tracks each candidate from `ask` to `tell`, and answers duplicates from a cache.

    Reporting a result is separate from telling it, so that the caller chooses the order in which
    the search learns. A search is a function of its calls, so repeating them restores it.
    """

    def __init__(self, search: Search) -> None:
        self.search = search
        self.pending: dict[int, Candidate] = {}  # asked and not yet told, by index
        self._results: dict[int, tuple[float | Outcome, ResultT]] = {}
        self._pruned_indices: set[int] = set()
        self._waiting_duplicates: defaultdict[int, list[int]] = defaultdict(list)

    def ask_candidate(self, replayed_point: Sequence[float] | None = None) -> Candidate | None:
        """Return the next candidate, at `replayed_point` if one was stored for it."""
        if (candidate := self.search.ask(replayed_point)) is None:
            return None
        self.pending[candidate.index] = candidate
        if (original := candidate.duplicate_of) in self._results:
            self._results[candidate.index] = self._results[original]
        elif original is not None:
            self._waiting_duplicates[original].append(candidate.index)
        return candidate

    def report_result(
        self, index: int, loss: float | Outcome, result: ResultT, *, is_pruned: bool = False
    ) -> list[int]:
        """Cache a result. Return `index`, then the indices of the duplicates that share it."""
        duplicates = self._waiting_duplicates.pop(index, ())
        indices = [index, *(other for other in duplicates if other not in self._results)]
        self._results.update(dict.fromkeys(indices, (loss, result)))
        if is_pruned:
            self._pruned_indices.add(index)
        return indices

    def report_step(self, index: int, step: float, loss: float | Outcome) -> None:
        """Pass an intermediate result of a pending candidate to the search."""
        self.search.report(index, step, loss)

    def build_stopping_rule(self, index: int) -> StoppingRule | None:
        return self.search.build_stopping_rule(index)

    def add_result(self, params: Mapping[str, Any], loss: float | Outcome) -> None:
        self.search.add_result(params, loss)

    def has_result(self, index: int) -> bool:
        return index in self._results

    def tell_result(self, index: int) -> tuple[float | Outcome, ResultT]:
        """Pass a reported loss to the search. Return it with its result."""
        original = self.pending.pop(index).duplicate_of
        is_pruned = not self._pruned_indices.isdisjoint((index, original))
        self.search.tell(index, self._results[index][0], is_pruned=is_pruned)
        return self._results[index]
