"""The user's own scikit-learn estimator, given as an import path or an instance."""

import copy
import json
from typing import Any, Self

import numpy as np

from raysearch.algorithms.space import Dimension
from raysearch.errors import InputError, sanitize_message
from raysearch.models.base import Dataset, Model, Params, State
from raysearch.models.estimator_tasks import (
    build_training_state,
    check_estimator,
    fit_estimator,
    predict_estimator,
)
from raysearch.models.user_code import SpaceObjects, get_user_code


class SklearnEstimatorModel(Model):
    """Its state is its parameters and training rows: saving the estimator would need pickle."""

    scales_inputs = scales_target = False
    needs_calibration = True

    def __init__(self, path: str, threads: int = 1) -> None:
        self.path, self.threads = path, threads
        self._code = get_user_code(path)
        self._objects = SpaceObjects()
        self._fitted: tuple[State, Any] | None = None

    def import_dependencies(self) -> None:
        self._code.load_object()

    def get_search_space(self, feature_count: int) -> dict[str, Dimension]:
        return {}

    def get_default_params(self, feature_count: int) -> dict[str, Any]:
        return {}

    def estimate_cost_ms(self, row_count: int, feature_count: int, params: Params) -> float:
        return 100.0

    def get_estimator_params(self) -> dict[str, Any]:
        return self._create_estimator().get_params()

    def check_task(self, task: str, has_weights: bool) -> None:
        check_estimator(self._create_estimator(), self.path, task, has_weights)

    def fit(self, dataset: Dataset, params: Params, seed: int) -> State:
        settings = json.dumps({"params": dict(params), "seed": seed})
        state = build_training_state(dataset) | {"settings": np.array(settings)}
        self._get_fitted_estimator(state)
        return state

    def predict(self, state: State, x: np.ndarray) -> np.ndarray:
        return predict_estimator(self._get_fitted_estimator(state), state, x)

    def drop_training_rows(self, state: State) -> tuple[Self, State]:
        """Return a copy that holds the fitted estimator, and the state with which it predicts."""
        reduced = {}
        if "class_count" in state:
            reduced = {"class_count": state["class_count"], "z": np.unique(state["z"])}
        model = copy.copy(self)
        model._fitted = reduced, self._get_fitted_estimator(state)
        return model, reduced

    def _create_estimator(self) -> Any:
        source = self._code.load_object()
        if hasattr(source, "get_params") and not isinstance(source, type):
            from sklearn.base import clone

            return clone(source)
        try:
            estimator = source()
        except TypeError as error:
            raise InputError(
                f"{self.path!r} must be callable without arguments: {sanitize_message(str(error))}."
            ) from None
        if not all(hasattr(estimator, name) for name in ("get_params", "fit", "predict")):
            raise InputError(f"{self.path!r} does not give a scikit-learn estimator.")
        return estimator

    def _get_fitted_estimator(self, state: State) -> Any:
        if self._fitted is None or self._fitted[0] is not state:
            from sklearn.base import clone

            settings = json.loads(str(state["settings"]))
            estimator = self._create_estimator()
            _set_seed_and_threads(estimator, settings["seed"], self.threads)
            params = clone(self._objects.restore_params(settings["params"]), safe=False)
            fit_estimator(estimator.set_params(**params), state)
            self._fitted = state, estimator
        return self._fitted[1]


def _set_seed_and_threads(estimator: Any, seed: int, thread_count: int) -> None:
    """Set each unset `random_state` and each `n_jobs`, in nested estimators too."""
    params = estimator.get_params()
    for name, value in params.items():
        prefix, _, leaf_name = name.rpartition("__")
        if leaf_name == "random_state" and value is None:
            estimator.set_params(**{name: seed})
        elif leaf_name == "n_jobs":
            is_deprecated = _has_deprecated_n_jobs(params.get(prefix, estimator))
            estimator.set_params(**{name: None if is_deprecated else thread_count})


def _has_deprecated_n_jobs(estimator: Any) -> bool:
    """From scikit-learn 1.8, `LogisticRegression` ignores `n_jobs`, and warns unless it is None."""
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

    is_logistic = isinstance(estimator, LogisticRegression)
    return is_logistic and not isinstance(estimator, LogisticRegressionCV)
