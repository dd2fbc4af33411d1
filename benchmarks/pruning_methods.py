"""The methods that `pruning.py` compares, each driven one trial at a time without a cluster."""

import itertools
import logging
from datetime import datetime
from functools import partial
from types import SimpleNamespace

import numpy as np

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Integer

MAX_EPOCHS = 52


class OwnPruning:
    """A raysearch searcher with a raysearch pruner."""

    def __init__(self, searcher, pruner, task, seed):
        self.search = Search(task.space, searcher, seed=seed, max_steps=MAX_EPOCHS, pruner=pruner)

    def start_trial(self):
        self.candidate, self.steps, self.outcomes = self.search.ask(), [], []
        self.rule = self.search.build_stopping_rule(self.candidate.index)
        return self.candidate.params

    def report_epoch(self, epoch, error):
        """Return whether to stop the trial."""
        self.search.report(self.candidate.index, epoch, error)
        self.steps.append(epoch)
        self.outcomes.append(Outcome((error,)))
        return self.rule is not None and self.rule.should_stop(self.steps, self.outcomes)

    def finish_trial(self, error, is_pruned):
        self.search.tell(self.candidate.index, error, is_pruned=is_pruned)


class RayAsha:
    """Ray Tune's `ASHAScheduler` with its defaults: grace period 1, reduction factor 4."""

    def __init__(self):
        from ray.tune.schedulers import ASHAScheduler

        self.scheduler = ASHAScheduler(metric="error", mode="min", max_t=MAX_EPOCHS)

    def should_stop(self, trial_id, epoch, error):
        trial = SimpleNamespace(trial_id=trial_id)
        if epoch == 1:
            self.scheduler.on_trial_add(None, trial)
        result = {"training_iteration": epoch, "error": error}
        return self.scheduler.on_trial_result(None, trial, result) == self.scheduler.STOP


class SearchWithRayAsha(OwnPruning):
    def __init__(self, searcher, task, seed):
        super().__init__(searcher, "none", task, seed)
        self.asha = RayAsha()

    def report_epoch(self, epoch, error):
        super().report_epoch(epoch, error)
        return self.asha.should_stop(self.candidate.index, epoch, error)


class OptunaTpe:
    """Optuna's TPE, which is told every report, under Ray's ASHA."""

    def __init__(self, task, seed):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.dimensions, self.asha = task.dimensions, RayAsha()
        self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))

    def start_trial(self):
        self.trial = trial = self.study.ask()
        return {
            name: (trial.suggest_int if isinstance(item, Integer) else trial.suggest_float)(
                name, item.low, item.high, log=item.log
            )
            for name, item in self.dimensions.items()
        }

    def report_epoch(self, epoch, error):
        self.trial.report(error, epoch)
        return self.asha.should_stop(self.trial.number, epoch, error)

    def finish_trial(self, error, is_pruned):
        from optuna.trial import TrialState

        if is_pruned:
            self.study.tell(self.trial, state=TrialState.PRUNED)
        else:
            self.study.tell(self.trial, error)


class SyneTuneAshaCqr:
    """Syne Tune's ASHA with conformal quantile regression, with its defaults."""

    def __init__(self, task, seed):
        from syne_tune import config_space
        from syne_tune.optimizer.baselines import ASHACQR

        constructors = {
            (False, False): config_space.uniform,
            (False, True): config_space.loguniform,
            (True, False): config_space.randint,
            (True, True): config_space.lograndint,
        }
        space = {
            name: constructors[isinstance(item, Integer), item.log](item.low, item.high)
            for name, item in task.dimensions.items()
        }
        logging.getLogger("syne_tune").setLevel(logging.ERROR)
        np.random.seed(seed)  # parts of Syne Tune use the global generator
        self.scheduler = ASHACQR(space, "error", "epoch", MAX_EPOCHS, random_seed=seed)
        self.trial_ids = itertools.count()

    def start_trial(self):
        from syne_tune.backend.trial_status import Trial

        self.trial = Trial(next(self.trial_ids), self.scheduler.suggest().config, datetime.now())
        self.scheduler.on_trial_add(self.trial)
        return self.trial.config

    def report_epoch(self, epoch, error):
        return (
            self.scheduler.on_trial_result(self.trial, {"epoch": epoch, "error": error}) == "STOP"
        )

    def finish_trial(self, error, is_pruned):
        self.scheduler.on_trial_remove(self.trial)  # as Syne Tune's Tuner does after a stop


METHODS = {
    "issa+surrogate": partial(OwnPruning, "issa", "surrogate"),
    "issa+asha": partial(OwnPruning, "issa", "asha"),
    "issa+ray-asha": partial(SearchWithRayAsha, "issa"),
    "issa": partial(OwnPruning, "issa", "none"),
    "random+surrogate": partial(OwnPruning, "random", "surrogate"),
    "random+ray-asha": partial(SearchWithRayAsha, "random"),
}
PEERS = {"tpe+ray-asha": OptunaTpe, "syne-tune-asha-cqr": SyneTuneAshaCqr}
