"""The model registry. It imports a model's module on first use, and no third-party library."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from raysearch.errors import InputError, format_names

if TYPE_CHECKING:
    from raysearch.models.base import Model


class Registration(NamedTuple):
    """An import path is "module:Class", where a leading dot is relative to this package."""

    import_path: str | None  # of the regressor
    is_classic: bool = False  # whether it is in CLASSIC_MODELS
    automatic_rank: int | None = None  # its sort key in the automatic mode; None excludes it
    classifier_path: str | None = None

    def get_import_path(self, task: str | None) -> str | None:
        return self.classifier_path if task == "classification" else self.import_path


MODELS = {
    "xgboost": Registration(
        ".boosting:XGBoost", True, 2, ".classifiers.boosting:XGBoostClassifier"
    ),
    "forest": Registration(".forest:Forest", True, 4, ".classifiers.forest:ForestClassifier"),
    "svr": Registration(".svr:SVR", True, 3, ".classifiers.svm:SVMClassifier"),
    "lssvm": Registration(".lssvm:LSSVM", True, 1, ".classifiers.lssvm:LSSVMClassifier"),
    "bpnet": Registration(".bpnet:BPNet", True, 5, ".classifiers.bpnet:BPNetClassifier"),
    "adaboost": Registration(".adaboost:AdaBoostRT"),
    "lssvm-ard": Registration(
        ".ard:ScaledLSSVM", False, 6, ".classifiers.lssvm:ScaledLSSVMClassifier"
    ),
    "loglinear": Registration(".loglinear:LogLinear", automatic_rank=7),
    "lssvm-robust": Registration(".robust:RobustLSSVM", automatic_rank=8),
    "extra-trees": Registration(".extra_trees:ExtraTrees", automatic_rank=9),
    "logistic": Registration(None, False, 7, ".classifiers.logistic:Logistic"),
}


def list_model_names(task: str | None) -> list[str]:
    """Return the names of the models that support `task`. None is regression."""
    return [name for name, model in MODELS.items() if model.get_import_path(task)]


def list_automatic_names(task: str | None) -> list[str]:
    ranks = {name: MODELS[name].automatic_rank for name in list_model_names(task)}
    return [name for _, name in sorted((r, n) for n, r in ranks.items() if r is not None)]


# The defaults of `models`: outside the automatic mode, and in it for regression.
CLASSIC_MODELS = tuple(name for name, model in MODELS.items() if model.is_classic)
AUTOMATIC_MODELS = tuple(list_automatic_names("regression"))


@cache
def get_builtin_model(name: str, task: str | None = None) -> "Model":
    """Return the model for `task`. Without one, it is the regressor if there is one."""
    registration = MODELS[name]
    path = registration.get_import_path(task) or (None if task else registration.classifier_path)
    if path is None:
        raise InputError(
            f"The task is {task}, which the model {name} does not support. "
            f"Use one of {format_names(list_model_names(task))}, or set --task."
        )
    module_name, class_name = path.split(":")
    return getattr(import_module(module_name, __name__), class_name)()
