"""The interface between the engine and what it optimises."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable
from typing import Any, NamedTuple

from raysearch.config.experiment import Experiment, ModelSpec
from raysearch.engine.executor import Evaluator
from raysearch.engine.snapshots import Entry, Incumbent, RunOutcome, SearchSnapshot, Selection
from raysearch.engine.task_types import (
    Split,
    Task,
)
from raysearch.errors import InputError
from raysearch.storage.results import StoredResults

MAX_SEARCHES = 20_000
# Yields tasks and is sent their results. Returns the selections, the best first.
SelectionSteps = Generator[list[Task], list[Any], list[Selection]]


class ModelGroup(NamedTuple):
    """Models that share one search budget, after one preparation."""

    preparation: str
    models: list[ModelSpec]
    label: str


class ModelProfile:
    """What a search knows about a model before evaluating it. The defaults suit user code."""

    has_cost_model = False
    row_count = 0

    def __init__(self) -> None:
        self.forced_params: dict[str, Any] = {}  # these override the space

    def estimate_cost_ms(self, params: dict[str, Any]) -> float:
        """Estimate an evaluation's cost by formula, so that no decision depends on timing."""
        return math.inf

    def estimate_refit_seconds(self, incumbent: Incumbent) -> float:
        return 0.0

    def get_family(self, params: dict[str, Any]) -> Hashable:
        return None


class Objective(ABC):
    """It follows from the experiment and its table alone, so it is the same in every process."""

    # How many threads of the driver can usefully evaluate at once.
    driver_thread_count = 0

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment

    @abstractmethod
    def to_loss(self, score: float) -> float:
        """Convert a score so that lower is better."""

    @abstractmethod
    def list_model_groups(self) -> list[ModelGroup]: ...

    @abstractmethod
    def build_splits(self, entry_count: int) -> list[Split]:
        """Return the splits, on each of which `entry_count` searches will run."""

    @abstractmethod
    def create_evaluator(self) -> Evaluator: ...

    @abstractmethod
    def select_best(self, split: Split, searches: list[SearchSnapshot]) -> SelectionSteps: ...

    def create_profile(self, spec: ModelSpec, split: Split) -> ModelProfile:
        return ModelProfile()

    def estimate_table_copies(self, task: Task) -> float:
        """Estimate the memory that `task` needs, in multiples of a large table. Otherwise 0."""
        return 0.0

    def validate_splits(self, splits: list[Split]) -> None:
        """Raise for anything that would make every evaluation fail."""
        return

    def add_results(
        self, results: StoredResults, outcome: RunOutcome, entries: list[Entry]
    ) -> None:
        """Add to `results` what only this kind of objective produces."""
        return

    def _format_repeat(self, repeat: int) -> str:
        return f"repeat-{repeat}" if self.experiment.repeats > 1 else ""


def check_search_count(search_count: int) -> None:
    if search_count > MAX_SEARCHES:
        raise InputError(
            f"This experiment needs {search_count:,} searches, and the limit is {MAX_SEARCHES:,}. "
            "Ask for fewer outer folds, repeats, models or searchers."
        )
