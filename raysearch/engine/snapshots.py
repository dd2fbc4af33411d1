"""Immutable views of a run, for selection, results, progress and autoscaling."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raysearch.config.experiment import ModelSpec, SearcherSpec
from raysearch.engine.task_types import EvaluationResult, RefitResult, Split
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.storage.summary import FailureRecord, Variant

SINGLE_MODEL_WEIGHTS = EnsembleWeights(np.ones(1), geometric=False)


@dataclass(frozen=True, eq=False)
class Entry:
    """A leaderboard entry. Only the automatic mode has several models in one."""

    name: str
    preparation: str
    models: list[ModelSpec]
    searcher: SearcherSpec
    evaluations: int | None


@dataclass(frozen=True, eq=False)
class Incumbent:
    """The best configuration so far, of a search or of one family of models."""

    loss: float
    model: str
    params: dict[str, Any]
    result: EvaluationResult


@dataclass(frozen=True)
class ModelSnapshot:
    label: str
    evaluation_count: int
    incumbents: tuple[Incumbent, ...]
    variant: Variant
    move_count: int  # the candidates that the algorithm's update rule chose


@dataclass(frozen=True, eq=False)
class SearchSnapshot:
    """One entry's search on one split."""

    name: str
    entry: Entry
    split: Split
    evaluation_count: int
    best: Incumbent | None
    models: tuple[ModelSnapshot, ...]
    is_exhausted: bool


@dataclass(frozen=True)
class Selection:
    """The configuration, or the ensemble of `members`, selected from one search."""

    search: SearchSnapshot
    best: Incumbent
    score: float  # cross-validated, and therefore optimistic
    members: list[Incumbent]
    weights: EnsembleWeights = SINGLE_MODEL_WEIGHTS
    refit: RefitResult = field(default_factory=RefitResult)


class SlowTrial(NamedTuple):
    """A running trial that has taken far longer than the `typical_seconds` of its model."""

    model: str
    params: dict[str, Any]
    seconds: float
    typical_seconds: float


@dataclass(frozen=True)
class RunSnapshot:
    """The progress of a run.

    `planned_count` is the expected total of evaluations. `best` is over the searches on all rows.
    `max_parallelism` is the number of workers that the remaining searches can use, and
    `remaining_work_seconds` their estimated time on one worker. `is_warmed_up` means that every
    model has run once, so its imports are done.
    """

    evaluation_count: int
    planned_count: int
    best: Incumbent | None
    max_parallelism: int
    remaining_work_seconds: float
    search_seconds_left: float
    is_warmed_up: bool
    is_stalled: bool
    slow_trial: SlowTrial | None


@dataclass(frozen=True)
class RunOutcome:
    """A finished run. Each split's `selections` are sorted, the best first."""

    searches: list[SearchSnapshot]
    selections: dict[Split, list[Selection]]
    trials: pa.Table
    failures: list[FailureRecord]
    timed_out: bool
    is_deterministic: bool
