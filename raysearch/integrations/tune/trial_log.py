"""Maps Tune's trial ids to candidates, and logs the search's calls for `save` and `restore`."""

import math
import time
from typing import Any

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.search import Candidate, Search
from raysearch.algorithms.trials import TrialRegistry
from raysearch.integrations.tune.priors import decode_record
from raysearch.integrations.tune.saved_state import decode_outcome, encode_outcome

RESTORED_TRIAL_TIMEOUT_SECONDS = 30.0
# Reports closer than this fraction of their step are skipped, which bounds the size of the log.
MIN_RELATIVE_STEP_GAP = 0.01


class TrialLog:
    """No configuration is started twice: a duplicate takes the result of its original."""

    def __init__(self, search: Search) -> None:
        self._registry = TrialRegistry[None](search)
        self._events: list[dict[str, Any]] = []
        self._index_by_trial_id: dict[str, int] = {}
        self._requeued_indices: list[int] = []
        self._restored_indices: set[int] = set()
        self._last_steps: dict[int, float] = {}  # of the pending candidates, by index
        self._last_heartbeat_time = time.monotonic()

    @property
    def is_exhausted(self) -> bool:
        return self._registry.search.exhausted and not self._requeued_indices

    @property
    def population_std(self) -> float:
        return self._registry.search.population_std

    def start_trial(self, trial_id: str) -> dict[str, Any] | None:
        """Return the parameters of a new trial, or None if there are none now."""
        pending = self._registry.pending
        requeued = self._requeued_indices
        candidate = pending[requeued.pop(0)] if requeued else self._ask_unique_candidate()
        if candidate is None:
            # A restored trial may never run again, which would block a published phase.
            idle_seconds = time.monotonic() - self._last_heartbeat_time
            if self._restored_indices and idle_seconds > RESTORED_TRIAL_TIMEOUT_SECONDS:
                self._requeued_indices, self._restored_indices = (
                    sorted(self._restored_indices),
                    set(),
                )
            return None
        self._index_by_trial_id[trial_id] = candidate.index
        return candidate.params

    def record_heartbeat(self, trial_id: str) -> None:
        self._restored_indices.discard(self._index_by_trial_id.get(trial_id, -1))
        self._last_heartbeat_time = time.monotonic()

    def report_step(
        self, trial_id: str, step: float, outcome: Outcome, is_last: bool = False
    ) -> None:
        """Record an intermediate result. The steps that a restarted trial repeats are ignored."""
        if (index := self._index_by_trial_id.get(trial_id, -1)) in self._registry.pending:
            gap = step - self._last_steps.get(index, -math.inf)
            if gap > (0 if is_last else MIN_RELATIVE_STEP_GAP * abs(step)):
                self._report_step(index, step, outcome)

    def add_result(self, record: dict[str, Any], outcome: Outcome) -> None:
        """Record the result of a warm start, whose `record` is from `encode_priors`."""
        event = {"add": record, **encode_outcome(outcome)}
        self._events.append(event)
        params = decode_record(self._registry.search.space, record)
        self._registry.add_result(params, decode_outcome(event))

    def complete_trial(self, trial_id: str, outcome: Outcome, is_pruned: bool = False) -> None:
        """Record a result. An unknown `trial_id`, or a candidate's second result, is ignored."""
        self.record_heartbeat(trial_id)
        if (index := self._index_by_trial_id.pop(trial_id, -1)) in self._registry.pending:
            self._tell_outcome(index, outcome, is_pruned)

    def requeue_running(self) -> None:
        """Start every candidate without a result again, since its trial will not return."""
        self._requeued_indices, self._restored_indices = self._list_running_indices(), set()

    def get_state(self) -> dict[str, Any]:
        return {
            "log": list(self._events),
            "trials": dict(self._index_by_trial_id),
            "again": list(self._requeued_indices),
        }

    def replay_state(self, state: dict[str, Any]) -> None:
        """Replay `state`, a result of `get_state`, into a new search."""
        for event in state["log"]:
            if "ask" in event:
                self._ask_candidate(event["ask"])
            elif "add" in event:
                self.add_result(event["add"], decode_outcome(event))
            elif "report" in event:
                self._report_step(event["report"], event["step"], decode_outcome(event))
            else:
                self._tell_outcome(event["tell"], decode_outcome(event), "pruned" in event)
        self._index_by_trial_id, self._requeued_indices = (
            dict(state["trials"]),
            list(state["again"]),
        )
        self._restored_indices = set(self._list_running_indices()) - set(self._requeued_indices)
        self._last_heartbeat_time = time.monotonic()

    def _list_running_indices(self) -> list[int]:
        pending = self._registry.pending
        return [index for index, candidate in pending.items() if candidate.duplicate_of is None]

    def _ask_unique_candidate(self) -> Candidate | None:
        while (candidate := self._ask_candidate()) and candidate.duplicate_of is not None:
            pass
        return candidate

    def _ask_candidate(self, replayed_point: list[float] | None = None) -> Candidate | None:
        if candidate := self._registry.ask_candidate(replayed_point):
            self._events.append({"ask": candidate.point.tolist()})
            if self._registry.has_result(candidate.index):
                self._registry.tell_result(candidate.index)
        return candidate

    def _report_step(self, index: int, step: float, outcome: Outcome) -> None:
        self._events.append(event := {"report": index, "step": step, **encode_outcome(outcome)})
        self._last_steps[index] = step
        self._registry.report_step(index, step, decode_outcome(event))

    def _tell_outcome(self, index: int, outcome: Outcome, is_pruned: bool) -> None:
        event = {"tell": index, **encode_outcome(outcome)}
        self._events.append(event | {"pruned": True} if is_pruned else event)
        self._last_steps.pop(index, None)
        if index in self._requeued_indices:
            self._requeued_indices.remove(index)
        for resolved_index in self._registry.report_result(
            index, decode_outcome(event), None, is_pruned=is_pruned
        ):
            self._registry.tell_result(resolved_index)
