"""The keys of `summary.json`. Reading or writing a missing or unknown key is an error."""

from enum import StrEnum
from functools import cache
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Discriminator, Tag, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict  # pydantic needs this version before Python 3.12


class EngineName(StrEnum):
    LOCAL = "local"
    RAY = "ray"


class Variant(StrEnum):
    """How a swarm algorithm was run."""

    PUBLISHED = "published"
    SURROGATE_ASSISTED = "surrogate-assisted"
    UNGUIDED = "unguided"


class BudgetRecord(TypedDict):
    evaluations: int | None
    time: float | None


class FailureRecord(TypedDict):
    model: str
    cause: str
    count: int


class MetricsRecord(TypedDict):
    """An undefined metric is None."""

    mape: float | None
    maer: float | None
    mae: float | None
    mse: float | None
    rmse: float | None
    r2: float | None
    adjusted_r2: float | None


class HeldOutRecord(MetricsRecord):
    interval: list[float] | None
    accuracy_class: int | None  # by MAPE, as in the papers
    rows: int
    bias_percent: NotRequired[float | None]  # these three are absent before format 3
    error_p80: NotRequired[float | None]
    headline_class: NotRequired[int | None]


class ForwardRecord(TypedDict):
    column: str
    rows: int
    mape: float | None
    mae: float
    bias_percent: float | None
    trend_percent: float | None


class ClassMetricsRecord(TypedDict):
    """An undefined metric is None."""

    log_loss: float | None
    roc_auc: float | None
    average_precision: float | None
    accuracy: float | None
    balanced_accuracy: float | None
    f1: float | None


class ClassHeldOutRecord(ClassMetricsRecord):
    interval: list[float] | None
    rows: int


def _get_task_tag(record: object) -> str:
    is_classification = isinstance(record, dict) and "log_loss" in record
    return CLASSIFICATION_TAG if is_classification else REGRESSION_TAG


REGRESSION_TAG, CLASSIFICATION_TAG = "<regression>", "<classification>"
AnyMetricsRecord = Annotated[
    Annotated[MetricsRecord, Tag(REGRESSION_TAG)]
    | Annotated[ClassMetricsRecord, Tag(CLASSIFICATION_TAG)],
    Discriminator(_get_task_tag),
]
AnyHeldOutRecord = Annotated[
    Annotated[HeldOutRecord, Tag(REGRESSION_TAG)]
    | Annotated[ClassHeldOutRecord, Tag(CLASSIFICATION_TAG)],
    Discriminator(_get_task_tag),
]


class MemberRecord(TypedDict):
    model: str
    params: dict[str, Any]
    cv_score: float | None


class WeightedMemberRecord(MemberRecord):
    weight: float


class ModelRecord(MemberRecord):
    evaluations: int


class EnsembleRecord(TypedDict):
    cv_score: float
    members: list[WeightedMemberRecord]


class SelectionRecord(ModelRecord):
    entry: str
    search: str
    preparation: str | None
    searcher: str | None
    blend: NotRequired[EnsembleRecord]  # with `models`, in the automatic mode
    models: NotRequired[list[ModelRecord]]
    held_out: NotRequired[AnyMetricsRecord | None]  # in the leaderboard
    split: NotRequired[str]  # in `folds`


class ParetoRecord(TypedDict):
    search: str
    evaluation: int
    params: dict[str, Any]
    metrics: dict[str, float]


class CountRangeRecord(TypedDict):
    least: int
    most: int


class ConvergenceRecord(TypedDict):
    evaluations: list[int]
    q1: list[float]
    median: list[float]
    q3: list[float]


class ComparedEntryRecord(TypedDict):
    entry: str
    preparation: str | None
    model: str | None
    searcher: str | None
    is_random: bool
    least: float | None
    q1: float | None
    median: float | None
    q3: float | None
    most: float | None
    by_repeat: list[float | None]
    mean_loss: float
    mean_rank: float
    evaluations: CountRangeRecord
    seconds: float
    convergence: ConvergenceRecord
    variants: NotRequired[dict[str, list[str]]]  # absent from format 1


class PairedTestRecord(TypedDict):
    entry: str
    other: str
    difference: float
    standard_error: float
    p: float
    p_adjusted: float
    differs: bool


class ComparisonRecord(TypedDict):
    metric: str
    tested_as: str
    level: float
    repeats: int
    splits: int
    entries: list[ComparedEntryRecord]
    tests: list[PairedTestRecord]
    verdicts: list[str]
    notes: list[str]


@with_config(ConfigDict(extra="forbid"))  # which nested records inherit
class Summary(TypedDict):
    """The optional keys from `target` on are those of a run on a table."""

    format: int
    metric: str
    engine: str
    rows: int
    evaluations: int
    budget: BudgetRecord
    out_of_time: bool
    best: SelectionRecord | None  # None with several objectives, or if no trial is feasible
    held_out: AnyHeldOutRecord | None
    leaderboard: list[SelectionRecord]
    comparison: ComparisonRecord | None
    failures: list[FailureRecord]
    notes: list[str]
    seconds: float
    deterministic: NotRequired[bool]  # absent from format 1
    stopped: NotRequired[bool]  # by a callback
    status_counts: NotRequired[dict[str, int]]
    pareto_front: NotRequired[list[ParetoRecord]]  # with several objectives
    target: NotRequired[str]
    task: NotRequired[str]  # these five are absent before format 3
    task_note: NotRequired[str | None]
    classes: NotRequired[list[bool | int | float | str]]
    threshold: NotRequired[float | None]
    weight: NotRequired[str | None]
    features: NotRequired[list[str]]
    synthetic: NotRequired[bool]
    baseline: NotRequired[AnyMetricsRecord | None]
    folds: NotRequired[list[SelectionRecord]]
    importance: NotRequired[dict[str, float]]
    forward: NotRequired[ForwardRecord]  # if the table has dates
    warnings: NotRequired[list[str]]
    excluded_rows: NotRequired[list[int]]


def validate_summary(summary: object) -> None:
    """Raise ValueError, naming the key, unless `summary` is a `Summary`."""
    try:
        _get_adapter().validate_python(summary)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        keys = [str(key) for key in error["loc"] if key not in (REGRESSION_TAG, CLASSIFICATION_TAG)]
        raise ValueError(f"{'.'.join(keys)}: {error['msg']}") from None


@cache
def _get_adapter() -> TypeAdapter[Summary]:
    return TypeAdapter(Summary)
