"""The tasks that workers run, and their results.

A task depends only on the run's table and experiment, so it can run on any worker, or twice.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from raysearch.algorithms.stopping_rules import StoppingRule
from raysearch.evaluation.backtest import Backtest
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.storage.records import TrialStatus

Report = tuple[float, dict[str, float]]  # a step, and its metrics
TrialId = tuple[str, int]  # a search's name, and an evaluation index


@dataclass(frozen=True)
class Split:
    """A train/test split of the rows. `repeat` and `fold` count from 1; fold 0 has no test rows."""

    name: str
    repeat: int = 0
    fold: int = 0


@dataclass(frozen=True, slots=True)
class EvaluationTask:
    """Score one configuration.

    `incumbent_fold_losses` enables racing against them. `allow_stages` lets a smaller stage of the
    model replace it. `is_rescoring` scores on the common folds and ignores the deadline.
    `stopping_rule` prunes an objective's trial, whose reports are streamed under `trial_id`.
    """

    split: Split
    preparation: str
    model: str
    params: dict[str, Any]
    incumbent_fold_losses: list[float] | None = None
    allow_stages: bool = False
    is_rescoring: bool = False
    stopping_rule: StoppingRule | None = None
    trial_id: TrialId | None = None
    is_promotion: bool = False  # to more rows, so it takes far longer than its model's mean
    thread_count: int = 1  # for a promotion, the coordinator sets it from the idle cores


@dataclass(slots=True)
class EvaluationResult:
    """A pruned trial's `score` is its last report, or a projection worse than its incumbent's."""

    status: TrialStatus
    score: float | None = None
    error: str | None = None
    param_overrides: dict[str, Any] | None = None  # the stage that scored best
    fold_losses: list[float] = field(default_factory=list)  # cumulative, after each fold
    seconds: float = 0.0
    node: str = ""
    predictions: np.ndarray | None = None  # out of fold, for ensemble selection
    traceback: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # the last value of each
    reports: list[Report] = field(default_factory=list)
    start_time: float = 0.0  # in Unix seconds
    worker: str = ""


class ModelConfig(NamedTuple):
    model: str
    params: dict[str, Any]


@dataclass(frozen=True)
class RefitTask:
    """Fit an ensemble on a split's training rows, and predict its test rows."""

    split: Split
    preparation: str
    members: list[ModelConfig]
    weights: EnsembleWeights
    computes_importance: bool = False
    runs_backtest: bool = False
    thread_count: int = 1  # the coordinator sets it from the idle cores


@dataclass(frozen=True)
class RefitResult:
    error: str | None = None
    predictions: np.ndarray | None = None  # of the test rows
    permuted_predictions: tuple[np.ndarray, np.ndarray] | None = None
    serialized_model: tuple[dict, dict[str, np.ndarray]] | None = None  # if it has no test rows
    backtest: Backtest | None = None
    feature_count: int = 0  # after the preparation


Task = EvaluationTask | RefitTask
