"""The hooks of a model whose capacity and cost can follow the row count of a long table."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from raysearch.algorithms.space import Dimension
from raysearch.models.base import Folds, Model, Params, State
from raysearch.models.constraints import Constraint


class TableShape(NamedTuple):
    row_count: int  # the training rows of a full-size trial
    feature_count: int
    output_count: int = 1  # the class count if it is above 2
    category_count: int = 0  # the label count of the largest categorical feature


class EarlierFit(NamedTuple):
    """A finished trial of the same model. `params` are those of its best stage."""

    row_count: int
    params: Params


class TrialSize(NamedTuple):
    """`effort` is a multiple of a standard fit's cost. `max_cost_ms` overrides it."""

    row_count: int
    effort: float
    max_cost_ms: float


class OptionalParam(NamedTuple):
    default: Any
    constraint: Constraint


class ScalableModel(Model, ABC):
    """On a long table, a candidate's parameters are those for all rows, and a trial scales them."""

    # Parameters that a small table's space holds only if the user sets them.
    optional_params: ClassVar[Mapping[str, OptionalParam]] = {}

    def get_constraint(self, name: str, default: Any) -> Constraint:
        if name in self.optional_params:
            return self.optional_params[name].constraint
        return super().get_constraint(name, default)

    def fit_first_fold(self, folds: Folds, params: Params, seed: int) -> State:
        """Fit the first fold's training rows. An override can reuse the fit of a trial."""
        return self.fit(folds[0].dataset.select_rows(folds[0].train_indices), params, seed)

    @abstractmethod
    def get_long_table_space(self, shape: TableShape) -> dict[str, Dimension]:
        """Return the dimensions that replace those of `get_search_space`."""

    @abstractmethod
    def get_long_table_defaults(self, shape: TableShape) -> dict[str, Any]:
        """Return overrides of the default parameters: a configuration that is rarely beaten."""

    @abstractmethod
    def get_long_table_starts(self, shape: TableShape) -> list[dict[str, Any]]:
        """Return overrides of those defaults, to evaluate after them."""

    @abstractmethod
    def scale_params(
        self, params: Params, shape: TableShape, size: TrialSize, earlier: Sequence[EarlierFit]
    ) -> dict[str, Any]:
        """Return the parameters with which to fit the candidate `params` at `size`.

        `earlier` holds any trial of this candidate on fewer rows, then any best trial at `size`.
        """

    @abstractmethod
    def limit_fit(self, params: Params, row_count: int, earlier: EarlierFit) -> dict[str, Any]:
        """Return `params` for a fit without early stopping, judging by a trial on fewer rows."""

    @abstractmethod
    def shorten_fit(self, params: Params, fraction: float) -> dict[str, Any]:
        """Return the nearest parameters whose fit takes `fraction` of the time."""

    @abstractmethod
    def estimate_fit_ms(self, params: Params, shape: TableShape, row_count: int) -> float:
        """Estimate the milliseconds of one fit on one thread, by a fixed formula."""

    @abstractmethod
    def count_affordable_rows(self, shape: TableShape, max_cost_ms: float) -> int:
        """Return the row count above which more rows would leave too short a fit."""
