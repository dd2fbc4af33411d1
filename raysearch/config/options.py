"""The keywords of the Python entry points, as types that an IDE completes and mypy checks."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
Names = str | Sequence[str]
Spec = str | Mapping[str, Any]
Specs = Spec | Sequence[Spec]
Mode = Literal["min", "max"]
Callbacks = Sequence[Callable[[Any], object]]


class Estimator(Protocol):
    """A scikit-learn estimator."""

    def get_params(self) -> dict[str, Any]: ...


class HasPath(Protocol):
    """A `Run`."""

    @property
    def path(self) -> str: ...


ModelSpecs = Spec | Estimator | Sequence[Spec | Estimator]


class ReadKeywords(TypedDict, total=False):
    """How to read a file that is ambiguous."""

    sheet: str | int | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy"] | None
    header: int | None


class ExecutionKeywords(TypedDict, total=False):
    """Where a run executes."""

    engine: Literal["auto", "ray", "local"] | None
    workers: int | None
    address: str | None
    verbose: bool | None


class SearchKeywords(ExecutionKeywords, total=False):
    """The settings of any run. None leaves a setting at its default."""

    title: str | None
    searcher: Specs | None
    searchers: Specs | None
    evaluations: int | None
    time: float | None
    stop_at: float | None
    published: bool | None
    in_flight: int | None
    deterministic: bool | None
    trial_timeout: float | None
    seed: int | None
    cpus: int | None
    gpus: float | None
    out: PathLike | None


class DatasetKeywords(ReadKeywords, total=False):
    """How a table becomes features, a target and cross-validation folds."""

    drop: Names | None
    keep: Names | None
    categories: Names | None
    group: str | None
    order_by: str | None
    weight: str | None
    task: Literal["regression", "classification"] | None
    preparation: Specs | None
    folds: int | Literal["loo"] | None


class CompareKeywords(DatasetKeywords, SearchKeywords, total=False):
    """The settings of a run on a table."""

    id: str | None
    preparations: Mapping[str, Specs] | None
    model: ModelSpecs | None
    models: ModelSpecs | None
    automatic: bool | None
    metric: Names | None
    outer_folds: int | Literal["loo"] | None
    test: float | None
    test_rows: Literal["random", "last"] | None
    sample_rows: int | Sequence[int] | None
    validation_rows: int | None
    shared_search: bool | None
    warm_start: PathLike | HasPath | None
    callbacks: Callbacks | None


class FitKeywords(CompareKeywords, total=False):
    repeats: int | None
    compare: bool | None


class RunKeywords(FitKeywords, total=False):
    data: "PathLike | pd.DataFrame | None"
    target: str | None
    objective: str | Callable[..., Any] | None
    space: Mapping[str, Any] | None
    mode: Mode | Sequence[Mode] | None
    conditions: Mapping[str, Mapping[str, Any]] | None
    constraints: Mapping[str, Mapping[str, float]] | None
    max_steps: int | None
    pruner: Literal["surrogate", "asha", "none"] | None
    points_to_evaluate: Sequence[Mapping[str, Any]] | None
    evaluated_rewards: Sequence[Any] | None
    column: Names | Mapping[str, str] | None
    trust: Collection[str] | None
