"""Fitting a user's scikit-learn estimator with sample weights, or as a classifier."""

from typing import Any

import numpy as np

from raysearch.errors import InputError
from raysearch.evaluation.probabilities import smooth_votes
from raysearch.models.base import Dataset, State
from raysearch.models.classifiers.link import expand_classes, to_probabilities


def check_estimator(estimator: Any, path: str, task: str, has_weights: bool) -> None:
    """Raise InputError unless `estimator` suits `task`, and takes weights if there are any."""
    has_scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    if task == "classification" and not has_scores:
        raise InputError(
            f"The task is classification, but {path!r} has neither predict_proba nor "
            "decision_function. Name a classifier, or set --task regression."
        )
    if task == "regression" and hasattr(estimator, "__sklearn_tags__"):
        from sklearn.base import is_classifier

        if is_classifier(estimator):
            raise InputError(
                f"The task is regression, but {path!r} is a classifier. Name a regressor, or set "
                "--task classification."
            )
    if has_weights and _get_weight_keyword(estimator) is None:
        raise InputError(f"The fit method of {path!r} takes no sample_weight, so drop --weight.")


def build_training_state(dataset: Dataset) -> State:
    """Return the arrays from which `fit_estimator` fits."""
    state = {"x": dataset.x, "z": dataset.y_scaled}
    if dataset.sample_weight is not None:
        state["sample_weight"] = dataset.sample_weight
    if dataset.class_count:
        state["class_count"] = np.array(dataset.class_count)
    return state


def fit_estimator(estimator: Any, state: State) -> None:
    y, keywords = state["z"], {}
    if "sample_weight" in state:
        keywords[_get_weight_keyword(estimator) or "sample_weight"] = state["sample_weight"]
    if "class_count" in state:
        present, y = np.unique(y, return_inverse=True)  # XGBClassifier needs consecutive labels
        if len(present) == 1:
            return
    estimator.fit(state["x"], y, **keywords)


def predict_estimator(estimator: Any, state: State, x: np.ndarray) -> np.ndarray:
    if "class_count" not in state:
        return np.asarray(estimator.predict(x), float).ravel()
    if len(present := np.unique(state["z"])) == 1:
        probabilities = np.ones((len(x), 1))
    elif hasattr(estimator, "predict_proba"):
        probabilities = np.asarray(estimator.predict_proba(x), float)
    else:
        probabilities = to_probabilities(np.asarray(estimator.decision_function(x), float))
    return smooth_votes(expand_classes(probabilities, present, int(state["class_count"]), 0.0))


def _get_weight_keyword(estimator: Any) -> str | None:
    """Return the keyword of `fit` that reaches the final estimator of any nested pipelines."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, final = estimator.steps[-1]
        return (keyword := _get_weight_keyword(final)) and f"{name}__{keyword}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
