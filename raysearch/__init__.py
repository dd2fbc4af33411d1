"""Swarm hyperparameter search on Ray Tune, with estimates you can defend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysearch.errors import InputError, RaysearchError, TrialPruned

if TYPE_CHECKING:
    from raysearch.algorithms.goals import Outcome
    from raysearch.algorithms.search import Search
    from raysearch.algorithms.space import Choice, Integer, Real, Space
    from raysearch.api import Run, compare, fit, load, optimize, resume, run
    from raysearch.engine.callbacks import FinishedTrial
    from raysearch.engine.trial import Trial
    from raysearch.integrations.sklearn.search import SwarmSearchCV
    from raysearch.integrations.tune.convergence import ConvergenceCallback
    from raysearch.integrations.tune.scheduler import SurrogateScheduler
    from raysearch.integrations.tune.searchers import (
        BeeColonySearch,
        GeneticSearch,
        ParticleSwarmSearch,
    )
    from raysearch.integrations.tune.sparrow_searchers import ImprovedSparrowSearch, SparrowSearch
    from raysearch.integrations.tune.trainables import (
        BPNetTrainable,
        LSSVMTrainable,
        RandomForestTrainable,
        SVRTrainable,
        XGBoostTrainable,
    )
    from raysearch.models.estimators import AdaBoostRTRegressor, BPRegressor, LSSVMRegressor
    from raysearch.report.trial_history import TrialHistory

__all__ = [
    "AdaBoostRTRegressor",
    "BPNetTrainable",
    "BPRegressor",
    "BeeColonySearch",
    "Choice",
    "ConvergenceCallback",
    "FinishedTrial",
    "GeneticSearch",
    "ImprovedSparrowSearch",
    "InputError",
    "Integer",
    "LSSVMRegressor",
    "LSSVMTrainable",
    "Outcome",
    "ParticleSwarmSearch",
    "RandomForestTrainable",
    "RaysearchError",
    "Real",
    "Run",
    "SVRTrainable",
    "Search",
    "Space",
    "SparrowSearch",
    "SurrogateScheduler",
    "SwarmSearchCV",
    "Trial",
    "TrialHistory",
    "TrialPruned",
    "XGBoostTrainable",
    "compare",
    "fit",
    "load",
    "optimize",
    "resume",
    "run",
]


def __getattr__(name: str) -> Any:
    # Ray, pandas and scikit-learn each take about a second to import, so names load on first use.
    if name not in __all__:
        raise AttributeError(f"module 'raysearch' has no attribute {name!r}")
    if name == "Search":  # the Tune Searchers' names end with it
        return import_module("raysearch.algorithms.search").Search
    modules_by_suffix = {
        **dict.fromkeys(["Choice", "Integer", "Real", "Space"], "algorithms.space"),
        "Outcome": "algorithms.goals",
        "SparrowSearch": "integrations.tune.sparrow_searchers",
        "Search": "integrations.tune.searchers",
        "Trainable": "integrations.tune.trainables",
        "ConvergenceCallback": "integrations.tune.convergence",
        "Scheduler": "integrations.tune.scheduler",
        "Regressor": "models.estimators",
        "CV": "integrations.sklearn.search",
        "FinishedTrial": "engine.callbacks",
        "Trial": "engine.trial",
        "TrialHistory": "report.trial_history",
    }
    module_name = next(
        (module for suffix, module in modules_by_suffix.items() if name.endswith(suffix)), "api"
    )
    return getattr(import_module(f"raysearch.{module_name}"), name)


def __dir__() -> list[str]:
    return __all__
