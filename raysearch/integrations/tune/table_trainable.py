"""The implementation of Tune's `Trainable` interface on top of `TableProblem`."""

import json
import logging
import math
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Unpack

import numpy as np
from ray import tune
from threadpoolctl import ThreadpoolController

from raysearch.data.readers import Source
from raysearch.errors import InputError, format_exception
from raysearch.integrations.tune.domains import convert_dimension
from raysearch.integrations.tune.table_loading import load_problem
from raysearch.integrations.tune.table_problem import FittedModel, TableKeywords, TrialProgress

CHECKPOINT_FILE = "folds.json"
UNSHARED_STORAGE_MESSAGE = "Unable to set up cluster storage"
logger = logging.getLogger("raysearch")


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # the controller finds only libraries that are already loaded
    return ThreadpoolController()


@contextmanager
def _use_run_environment() -> Iterator[None]:
    """Compute as a run's worker does. Floating-point sums depend on the thread count."""
    with (
        _get_threadpool_controller().limit(limits=1),
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


class TableTrainable(tune.Trainable):
    """Cross-validates the built-in model `model_name`, in `folds` training iterations."""

    model_name: ClassVar[str]
    _definition_directory: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        # Tune changes an actor's working directory before `setup`. `tune.with_parameters` creates
        # a subclass in the driver, which is pickled by value with the driver's directory.
        super().__init_subclass__(**options)
        cls._definition_directory = os.getcwd()

    @classmethod
    def get_default_space(
        cls, data: Source, target: str, **options: Unpack[TableKeywords]
    ) -> dict[str, Any]:
        """Return the space that a run searches for this model and table, as Tune domains.

        It reads the table, so an invalid table or option raises here, before any trial starts.
        The table's notes go to the `raysearch` logger.

        Parameters
        ----------
        data : DataFrame, path or URI
            The table.
        target : str
            The column to predict.
        **options
            The table options that the Trainable receives.

        Returns
        -------
        dict
            A `param_space`. Any entry can be replaced, fixed or removed.
        """
        problem = load_problem(cls.model_name, data, target, options)
        for note in problem.notes:
            logger.warning(note)
        return {name: convert_dimension(item) for name, item in problem.space.dimensions.items()}

    @classmethod
    def fit_model(
        cls,
        config: Mapping[str, Any] | tune.Result,
        data: Source,
        target: str,
        **options: Unpack[TableKeywords],
    ) -> FittedModel:
        """Fit one configuration on all rows, in the calling process.

        Parameters
        ----------
        config : dict or ray.tune.Result
            The parameters, or a result such as `ResultGrid.get_best_result()`.
        data : DataFrame, path or URI
            The table.
        target : str
            The column to predict.
        **options
            The table options that the Trainable received.

        Returns
        -------
        FittedModel
            Its `predict(rows)` takes a DataFrame, path or URI with the raw columns.
            A classifier also has `predict_proba(rows)` and `classes`.
        """
        params = config.config if isinstance(config, tune.Result) else config
        if not isinstance(params, Mapping):
            raise InputError(
                f"config must be a dict or a Result with a config, not {type(params).__name__}. "
                "Pass results.get_best_result()."
            )
        problem = load_problem(cls.model_name, data, target, options)
        with _use_run_environment():
            last_result = config.metrics if isinstance(config, tune.Result) else None
            return problem.fit_model(params, last_result or {})

    def setup(
        self,
        config: dict[str, Any],
        data: Source | None = None,
        target: str | None = None,
        **options: Unpack[TableKeywords],
    ) -> None:
        self._problem = load_problem(self.model_name, self._resolve_path(data), target, options)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # `step` validates the config: Tune does not tell the searcher of an error in this method.
        self._trial_config = dict(new_config)
        self._params: dict[str, Any] | None = None
        self._reported_fold_count = 0
        self._progress = TrialProgress()
        return True

    def step(self) -> dict[str, Any]:
        problem, params = self._problem, self._get_params()
        # PBT can restore the checkpoint of a trial that has reported its last fold.
        fold = self._reported_fold_count = min(self._reported_fold_count + 1, problem.step_count)
        result = {"fold": fold, "done": fold == problem.step_count}
        try:
            with _use_run_environment():
                scores = problem.evaluate_step(params, fold, self._progress)
            if not math.isfinite(scores["score"]):
                raise FloatingPointError("The score is not a finite number.")
            return result | scores
        except MemoryError:
            raise  # a retry can succeed on another node
        except Exception as error:
            # The failure is deterministic. Raising would discard the actor and its table.
            scores = dict.fromkeys(problem.list_score_names(), math.nan)
            self._progress.chunks = None
            return result | scores | {"done": True, "error": format_exception(error)}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        # Tune checkpoints every complete trial, whose predictions are rarely needed again.
        is_complete = self._reported_fold_count == self._problem.step_count
        progress = TrialProgress() if is_complete else self._progress
        state = {
            "params": self._get_params(),
            "reported_fold_count": self._reported_fold_count,
            "y_pred": progress.y_pred.tolist(),
            "fitted_params": progress.fitted_params,
        }
        Path(checkpoint_dir, CHECKPOINT_FILE).write_text(json.dumps(state), encoding="utf-8")

    def load_checkpoint(self, checkpoint: Any) -> None:
        state = json.loads(Path(checkpoint, CHECKPOINT_FILE).read_bytes())
        self.reset_config(self._trial_config)
        self._reported_fold_count = state["reported_fold_count"]
        # PBT restores another trial's checkpoint. Its folds are then evaluated again.
        if state["params"] == self._get_params():
            self._progress.y_pred = np.array(state["y_pred"], float)
            self._progress.fitted_params = state.get("fitted_params", [])

    def save(self, checkpoint_dir: str | None = None) -> Any:
        """Save a checkpoint, or none if this node cannot access the Tuner's `storage_path`.

        Tune checkpoints every class trainable at its end, so the default `storage_path` would
        otherwise fail each trial on a worker node. Only paused trials need their checkpoints.
        """
        try:
            return super().save(checkpoint_dir)
        except RuntimeError as error:
            if UNSHARED_STORAGE_MESSAGE not in str(error):
                raise
            return SimpleNamespace(checkpoint=None, metrics={})

    def _get_params(self) -> dict[str, Any]:
        """Validate the config once per trial, which takes as long as a small table's fold."""
        if self._params is None:
            self._params = self._problem.resolve_params(self._trial_config)
        return self._params

    def _resolve_path(self, data: Source | None) -> Source | None:
        """Resolve a relative path against the driver's directory, or the actor's initial one."""
        if not isinstance(data, str | os.PathLike):
            return data
        directories = (vars(base).get("_definition_directory") for base in type(self).__mro__)
        paths = (os.path.join(directory, data) for directory in directories if directory)
        return next(filter(os.path.exists, paths), data)
