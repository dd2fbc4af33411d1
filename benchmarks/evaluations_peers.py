"""Other libraries' searchers. Each runs trials serially on a task and returns their scores."""

import json
import logging
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from raysearch.algorithms.space import Choice, Integer, Space


def suggest_params(trial, space):
    """Return the configuration that the Optuna `trial` suggests for `space`."""
    params = {}
    for name, dimension in space.items():
        if isinstance(dimension, Choice):
            params[name] = trial.suggest_categorical(name, dimension.values)
        else:
            suggest_value = (
                trial.suggest_int if isinstance(dimension, Integer) else trial.suggest_float
            )
            params[name] = suggest_value(name, dimension.low, dimension.high, log=dimension.log)
    return params


def run_optuna(sampler, task, seed, trial_count, **options):
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed, **options))
    study.optimize(
        lambda trial: task.score(suggest_params(trial, task.space)), n_trials=trial_count
    )
    return [trial.value for trial in study.trials]


def run_blend_search(task, seed, trial_count):
    from flaml import BlendSearch, tune

    def to_flaml_domain(dimension):
        if isinstance(dimension, Choice):
            return tune.choice(list(dimension.values))
        if isinstance(dimension, Integer):
            return (tune.lograndint if dimension.log else tune.randint)(
                dimension.low, dimension.high + 1
            )
        return (tune.loguniform if dimension.log else tune.uniform)(dimension.low, dimension.high)

    logging.getLogger("flaml").setLevel(logging.ERROR)
    space = {name: to_flaml_domain(dimension) for name, dimension in task.space.items()}
    # Every trial costs the same here, since evaluations are what is counted.
    searcher = BlendSearch(
        metric="loss", mode="min", space=space, seed=seed, num_samples=trial_count, cost_attr=None
    )
    scores = []
    for attempt in range(100 * trial_count):
        if (params := searcher.suggest(str(attempt))) is None:
            continue
        scores.append(task.score(params))
        result = {"loss": scores[-1], "config": params}
        result |= {f"config/{name}": value for name, value in params.items()}
        searcher.on_trial_complete(str(attempt), result)
        if len(scores) == trial_count:
            return scores
    raise RuntimeError(f"BlendSearch stopped after {len(scores)} trials on {task.name}.")


def run_mealpy_pso(task, seed, trial_count, python):
    """Run mealpy under the interpreter `python`, since it pins an old NumPy; score over a pipe."""
    space, scores = Space(task.space), []
    script = Path(__file__).with_name("evaluations_mealpy.py")
    command = [python, script, str(len(task.space)), str(seed), str(trial_count)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        for line in peer.stdout:
            scores.append(task.score(space.decode(np.array(json.loads(line)))))
            print(scores[-1], file=peer.stdin, flush=True)
    return scores


PEERS = {
    "TPE": partial(run_optuna, "TPESampler"),
    "random": partial(run_optuna, "RandomSampler"),
    "CMA-ES": partial(run_optuna, "CmaEsSampler", with_margin=True),
    "BlendSearch": run_blend_search,
    "mealpy PSO": run_mealpy_pso,
    "Optuna GP": partial(run_optuna, "GPSampler"),
}
