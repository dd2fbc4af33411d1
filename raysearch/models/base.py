"""The `Model` base class, and the datasets and folds that it receives."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, TypeVar

import numpy as np

from raysearch.algorithms.space import Dimension
from raysearch.data.row_views import LazyMatrix
from raysearch.models.constraints import Constraint, infer_constraint
from raysearch.models.diagnostics import Diagnostic, TreeLayout
from raysearch.tasks.regression import TargetRequirement
from raysearch.tasks.target_transformer import TargetTransformer

Params = Mapping[str, Any]
# A fitted model is a dict of arrays, so that loading one executes no code.
State = dict[str, np.ndarray]
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Encoded rows. `y_scaled` is the target after `target_transformer`.

    If `class_count` is not 0, `y_scaled` holds class indices as floats, and a class may have no
    rows. Predictions are then probabilities, with a trailing axis of length `class_count`.
    """

    x: np.ndarray
    y_scaled: np.ndarray
    feature_indices: np.ndarray  # the index of the feature that each column of x encodes
    target_transformer: TargetTransformer = field(default_factory=TargetTransformer)
    sample_weight: np.ndarray | None = None  # positive, with a mean of about 1
    class_count: int = 0

    @property
    def row_weights(self) -> np.ndarray:
        """`sample_weight`, or ones."""
        return np.ones(len(self.y_scaled)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def outputs(self) -> np.ndarray:
        """What a least-squares model fits: `y_scaled`, or 1 for a row's class and -1 for others.

        Two classes need only the column of class 1, which is returned as a vector.
        """
        if not self.class_count:
            return self.y_scaled
        classes = 1 if self.class_count == 2 else np.arange(self.class_count)
        return 2.0 * np.equal.outer(self.y_scaled, classes) - 1

    def select_rows(self, indices: np.ndarray) -> "Dataset":
        weight = None if self.sample_weight is None else self.sample_weight[indices]
        x: Any = self.x.select_rows(indices) if isinstance(self.x, LazyMatrix) else self.x[indices]
        return replace(self, x=x, y_scaled=self.y_scaled[indices], sample_weight=weight)


@dataclass(frozen=True, eq=False)
class Fold:
    dataset: Dataset  # all rows, encoded by this fold's preparation
    train_indices: np.ndarray
    test_indices: np.ndarray


class Folds(list[Fold]):
    """The folds of one search, with a cache that its model shares between candidates."""

    def __init__(self, folds: list[Fold], group_ids: np.ndarray) -> None:
        super().__init__(folds)
        self.group_ids = group_ids  # rows with the same ID are in the same fold
        self.test_indices = np.concatenate([fold.test_indices for fold in folds])
        self._cache: dict[Hashable, Any] = {}

    @cached_property
    def shared_dataset(self) -> Dataset | None:
        """The dataset that all folds share, or None unless each trains on all non-test rows.

        Closed-form and out-of-bag predictions can replace refitting only if it exists.
        """
        dataset = self[0].dataset
        row_count = len(dataset.y_scaled)
        is_shared = all(
            f.dataset is dataset and len(f.train_indices) + len(f.test_indices) == row_count
            for f in self
        )
        return dataset if is_shared else None

    def skip_folds(self, fold_count: int) -> "Folds":
        """Return the folds after the first `fold_count`, sharing the cache and `shared_dataset`."""
        remaining = copy.copy(self)
        remaining.shared_dataset = self.shared_dataset
        del remaining[:fold_count]
        remaining.test_indices = np.concatenate([fold.test_indices for fold in remaining])
        return remaining

    def get_cached(self, key: Hashable, factory: Callable[[], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = factory()
        return self._cache[key]


class Model(ABC):
    # Whether inputs are standardised. `log_inputs` is searched only if they are.
    scales_inputs: ClassVar[bool] = True
    scales_target: ClassVar[bool] = True
    # False if `cross_val_predict` only approximates `refit_folds`.
    validates_exactly: ClassVar[bool] = True
    # True for a classifier whose probabilities only rank the rows until they are calibrated.
    needs_calibration: ClassVar[bool] = False
    # The row count from which a fit mostly releases the GIL, so that a second thread helps.
    min_rows_for_threads: ClassVar[float] = math.inf
    # Whether `fit` can take a `LazyMatrix` as `x`, which it then reads a few rows at a time.
    accepts_lazy_matrix: ClassVar[bool] = False
    # Modules that `fit` or cross-validation imports on first use.
    lazy_imports: ClassVar[tuple[str, ...]] = ()
    # By parameter name. Any other parameter gets `infer_constraint` of its default.
    constraints: ClassVar[Mapping[str, Constraint]] = {}
    # Parameters whose validity depends on each other: see `check_coupled_params`.
    coupled_params: ClassVar[tuple[str, ...]] = ()
    target_requirements: ClassVar[tuple[TargetRequirement, ...]] = ()
    # Maps a parameter to the name of a result table with the best score for each of its values.
    score_tables: ClassVar[Mapping[str, str]] = {}
    # Set if the state comes from `pack_trees`. The report then draws the first tree.
    tree_layout: ClassVar[TreeLayout | None] = None

    def import_dependencies(self) -> None:
        """Import `lazy_imports` now, so that a trial timeout does not include import time."""
        for module_name in self.lazy_imports:
            import_module(module_name)

    @abstractmethod
    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        """Return the dimensions that are searched unless an experiment overrides them."""

    @abstractmethod
    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        """Return the default value of every parameter that the model accepts."""

    def get_initial_params(self, feature_count: int) -> list[dict[str, Any]]:
        """Return overrides of the defaults to evaluate at the start of a search."""
        return [{"log_target": True, "log_inputs": True}]

    def get_constraint(self, name: str, default: Any) -> Constraint:
        return self.constraints.get(name) or infer_constraint(default)

    def check_coupled_params(self, params: Params) -> None:  # noqa: B027
        """Raise InputError if this combination of `coupled_params` is invalid.

        It is called before the search, for all combinations of their choices and bounds.
        """

    def get_inactive_params(self, specs: Mapping[str, Any]) -> list[str]:
        """Return the parameters that have no effect under the user's `specs`, to be left fixed."""
        return []

    def get_diagnostics(self, params: Params) -> list[Diagnostic]:
        """Return the tables and curves that the report reads from a fit with `params`."""
        return []

    @abstractmethod
    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        """Estimate the milliseconds of a five-fold cross-validation, by a fixed formula."""

    @abstractmethod
    def fit(self, dataset: Dataset, params: Params, seed: int) -> State: ...

    @abstractmethod
    def predict(self, state: State, x: np.ndarray) -> np.ndarray: ...

    def apply_link(self, outputs: np.ndarray) -> np.ndarray:
        """Convert raw outputs to predictions. A regressor's classifier subclass overrides it."""
        return outputs

    def get_diversity_key(self, params: Params) -> Hashable:
        """Return the candidate's family. The best of each family is an ensemble candidate."""
        return None

    def get_stages(self, params: Params) -> list[dict[str, Any]]:
        """Return the submodels that one fit scores, as overrides of `params`; the full one last."""
        return [{}]

    def cross_val_predict(self, folds: Folds, params: Params, seed: int) -> Iterator[np.ndarray]:
        """Yield predictions for `folds.test_indices`, in one array or in one per fold."""
        return self.refit_folds(folds, params, seed)

    def cross_val_predict_stages(
        self, folds: Folds, params: Params, seed: int
    ) -> Iterator[np.ndarray]:
        """Like `cross_val_predict`, with a leading axis for `get_stages`."""
        return self.cross_val_predict(folds, params, seed)

    def refit_folds(self, folds: Folds, params: Params, seed: int) -> Iterator[np.ndarray]:
        for fold in folds:
            state = self.fit(fold.dataset.select_rows(fold.train_indices), params, seed)
            yield self.predict(state, fold.dataset.x[fold.test_indices])


def predict_in_chunks(
    predict: Callable[[np.ndarray], np.ndarray], x: np.ndarray, cells_per_row: int
) -> np.ndarray:
    """Predict in chunks of bounded memory, where a row needs `cells_per_row` numbers."""
    chunk_size = max(1, 2**18 // max(cells_per_row, 1))
    return np.concatenate(
        [predict(x[start : start + chunk_size]) for start in range(0, max(len(x), 1), chunk_size)]
    )


def subsample_indices(row_count: int, max_count: int, seed: int = 0) -> np.ndarray:
    """Return sorted row indices: all of them, or a seeded sample of `max_count`."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(seed).choice(row_count, max_count, replace=False))
