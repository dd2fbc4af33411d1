"""The records of `journal/`, and the keys under which they are stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from raysearch.errors import sanitize_message
from raysearch.storage.codec import check_keys

FULL_DATA_SPLIT = "all"


class TrialStatus(StrEnum):
    OK = "ok"
    PRUNED = "dropped"
    FAILED = "failed"
    TIMEOUT = "timeout"

    @property
    def label(self) -> str:
        """The name in `get_trials` and in callbacks."""
        return self.name.lower()


# Stored key: attribute.
JOURNAL_KEYS = {
    "search": "search",
    "evaluation": "evaluation",
    "model": "model",
    "point": "point",
    "params": "params",
    "status": "status",
    "score": "score",
    "error": "error",
    "changes": "param_overrides",
    "pace": "fold_losses",
    "seconds": "seconds",
    "node": "node",
}
# Stored only where they are set.
OPTIONAL_JOURNAL_KEYS = {
    "traceback": "traceback",
    "asynchronous": "is_asynchronous",
    "metrics": "metrics",
    "reports": "reports",
    "start_time": "start_time",
    "worker": "worker",
    "infeasible": "is_infeasible",
    "rows": "row_count",
    "promoted_from": "parent",
    "iteration": "iteration",
}
INDICES = ("parent", "iteration")  # for these, 0 is a value and None is unset


@dataclass(slots=True)
class JournalRecord:
    """One finished trial. `point` is its position in the unit cube.

    `reports` are its intermediate metrics by step. `start_time` is in Unix seconds, and 0 for a
    trial that did not run. `is_infeasible` means that `metrics` violate a constraint.
    """

    search: str
    evaluation: int
    model: str
    point: list[float]
    params: dict[str, Any]
    status: TrialStatus
    score: float | None
    error: str | None
    param_overrides: dict[str, Any] | None
    fold_losses: list[float]
    seconds: float
    node: str
    traceback: str | None = None
    is_asynchronous: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    reports: list[tuple[float, dict[str, float]]] = field(default_factory=list)
    start_time: float = 0.0
    worker: str = ""
    is_infeasible: bool = False
    row_count: int = 0  # on a long table, the rows that it used
    parent: int | None = None  # the evaluation that it promotes
    iteration: int | None = None  # of a population algorithm in published mode

    @property
    def is_feasible(self) -> bool:
        """Whether it has a score and violates no constraint."""
        return self.score is not None and not self.is_infeasible

    @property
    def final_params(self) -> dict[str, Any]:
        return self.params | self.param_overrides if self.param_overrides else self.params

    def to_stored(self) -> dict[str, Any]:
        stored = {key: getattr(self, attribute) for key, attribute in JOURNAL_KEYS.items()}
        for key, attribute in OPTIONAL_JOURNAL_KEYS.items():
            if (value := getattr(self, attribute)) or (attribute in INDICES and value == 0):
                stored[key] = value
        return stored

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        keys = JOURNAL_KEYS | {k: a for k, a in OPTIONAL_JOURNAL_KEYS.items() if k in stored}
        check_keys(stored, set(keys))
        record = cls(**{attribute: stored[key] for key, attribute in keys.items()})
        record.status = TrialStatus(record.status)
        record.reports = [(step, metrics) for step, metrics in record.reports]
        record.error = record.error and sanitize_message(record.error)  # verbatim in format 1
        return record


@dataclass(frozen=True)
class LeaseRecord:
    """A driver's claim on a run. `heartbeat` increases for as long as the driver is alive."""

    host: str
    pid: int
    pid_namespace: str
    heartbeat: int

    def to_stored(self) -> dict[str, Any]:
        return {
            "host": self.host,
            "pid": self.pid,
            "space": self.pid_namespace,
            "beat": self.heartbeat,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["host"], stored["pid"], stored["space"], stored["beat"])
