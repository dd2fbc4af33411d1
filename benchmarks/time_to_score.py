"""Wall time to the score that 100 Optuna TPE trials reach with `cross_val_score`.

    python benchmarks/time_to_score.py --data DIR [--model NAME]... [--ray]

Both sides search one space on the same five folds, with every core, and are then judged on held-out
rows. For each seed ours stops on reaching Optuna's final score (or at 300 evaluations, a miss);
medians over seeds are shown. With --ray both run on one start_time Ray, the peer as `OptunaSearch`.
"""

import argparse
import logging
import os
import tempfile
import time
import warnings
from contextlib import nullcontext
from pathlib import Path
from statistics import median

import numpy as np
import optuna
from cost_tables import load
from joblib import Parallel, delayed
from models import REFERENCE_ESTIMATORS
from optuna.distributions import FloatDistribution, IntDistribution
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import raysearch
from raysearch.algorithms.space import Integer
from raysearch.backends.ray.embedded import start_embedded_ray
from raysearch.config.experiment import Experiment
from raysearch.config.resolve import resolve_defaults
from raysearch.data.training import training_table
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.plan import Plan
from raysearch.engine.task_types import EvaluationTask
from raysearch.engine.worker_context import WorkerContext
from raysearch.models import get_builtin_model

TREES = ["xgboost", "forest"]
MODELS = [*TREES, "svr", "lssvm"]
TRIALS, MAX_EVALUATIONS, CORES = 100, 300, os.cpu_count()
NO_LOG_TRANSFORMS = {"log_target": False, "log_inputs": False}  # the peer's space has neither


class Task:
    def __init__(self, name, frame, target, seed):
        self.name, self.target, self.seed = name, target, seed
        table = training_table(frame, target=target)
        train_size = len(frame) * 3 // 4
        self.train, self.test = table.frame[:train_size], table.frame[train_size:]
        self.settings = {"models": [{"name": name, "space": NO_LOG_TRANSFORMS}], "metric": "mae"}
        table = training_table(self.train, target=target)
        self.plan = plan = Plan(
            resolve_defaults(Experiment(target=target, seed=seed, **self.settings), table), table
        )
        self.folds, self.features = (
            RowSplitter(plan.experiment, table).make_inner_folds(plan.splits[0]),
            table.features,
        )
        self.x, self.y = (
            table.frame[table.features].to_numpy(),
            table.frame[table.target].to_numpy(),
        )
        self.space = {
            key: (IntDistribution if isinstance(dimension, Integer) else FloatDistribution)(
                dimension.low, dimension.high, log=dimension.log
            )
            for key, dimension in get_builtin_model(name)
            .get_search_space(len(table.features))
            .items()
        }

    def create_estimator(self, params):
        return TransformedTargetRegressor(
            REFERENCE_ESTIMATORS[self.name](params), transformer=StandardScaler()
        )

    def compute_score(self, params):
        scoring, sizes = "neg_mean_absolute_error", [len(test) for _, test in self.folds]
        scores = cross_val_score(
            self.create_estimator(params), self.x, self.y, cv=self.folds, scoring=scoring
        )
        return -np.average(scores, weights=sizes)

    def compute_target_score(self, score, params):
        """The peer's best configuration as raysearch scores it, which differs slightly.

        Trees' scores are noisy, and rescoring removes selection bias, so the lower one is used.
        """
        params = get_builtin_model(self.name).get_default_params(len(self.features)) | params
        task = EvaluationTask(self.plan.splits[0], "", self.name, params)
        rescored = WorkerContext(self.plan).run_tasks([task], np.inf)[0].score
        return min(score, rescored) if self.name in TREES else rescored

    def compute_test_error(self, y_pred):
        return np.abs(y_pred - self.test[self.target]).mean()


def run_optuna_parallel(task):
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=task.seed, constant_liar=True)
    )
    # Processes, since Optuna's own threads share one interpreter. One trial per core.
    with Parallel(CORES) as parallel:
        while len(study.trials) < TRIALS:
            trials = [study.ask(task.space) for _ in range(CORES)]
            scores = parallel(delayed(task.compute_score)(trial.params) for trial in trials)
            for trial, score in zip(trials, scores, strict=True):
                study.tell(trial, score)
    return study.best_value, study.best_params


def run_optuna_serial(task):
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=task.seed))
    for _ in range(TRIALS):
        trial = study.ask(task.space)
        study.tell(trial, task.compute_score(trial.params))
    return study.best_value, study.best_params


def run_optuna_on_tune(task):
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    with tempfile.TemporaryDirectory() as storage_path:
        search = OptunaSearch(task.space, metric="mae", mode="min", seed=task.seed)
        config = tune.TuneConfig(
            search_alg=search, num_samples=TRIALS, reuse_actors=True, max_concurrent_trials=CORES
        )
        run_config = tune.RunConfig(storage_path=storage_path, verbose=0)
        tuner = tune.Tuner(
            lambda p: {"mae": task.compute_score(p)}, tune_config=config, run_config=run_config
        )
        best = tuner.fit().get_best_result("mae", "min")
    return best.metrics["mae"], best.config


def time_peer(search, task):
    start_time = time.perf_counter()
    score, params = search(task)
    model = task.create_estimator(params).fit(task.x, task.y)
    seconds = time.perf_counter() - start_time
    error = task.compute_test_error(model.predict(task.test[task.features].to_numpy()))
    return seconds, task.compute_target_score(score, params), error


def time_raysearch(task, target_score, uses_ray):
    options = {"engine": "ray", "workers": CORES} if uses_ray else {}
    options |= {"stop_at": target_score, "evaluations": MAX_EVALUATIONS, "outer_folds": 0}
    with tempfile.TemporaryDirectory() as out:
        start_time = time.perf_counter()
        run = raysearch.fit(
            task.train, task.target, seed=task.seed, out=out, **task.settings, **options
        )
        seconds = time.perf_counter() - start_time
        return seconds, run.summary, task.compute_test_error(run.predict(task.test)["estimate"])


def compare_times(task, uses_ray):
    # A cheap trial is faster inline than in another process.
    local = run_optuna_parallel if task.name in TREES else run_optuna_serial
    peer_seconds, target_score, peer_error = time_peer(
        run_optuna_on_tune if uses_ray else local, task
    )
    # An untimed run makes the imports, as the peer has.
    time_raysearch(task, np.finfo(float).max, uses_ray=False)
    seconds, summary, error = time_raysearch(task, target_score, uses_ray)
    missed = summary["best"]["cv_score"] > target_score
    return peer_seconds, seconds, summary["evaluations"], error / peer_error, missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--table", action="append")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ray", action="store_true")
    arguments = parser.parse_args()
    print("| Model | Table | Peer, s | Ours, s | Ratio | Evaluations | Missed | Held-out ratio |")
    print("|---" * 8 + "|")
    with start_embedded_ray(CORES) if arguments.ray else nullcontext():
        for name in arguments.model or MODELS:
            for table in arguments.table or ["concrete", "slump"]:
                loaded = load(table, arguments.data)
                tasks = [Task(name, *loaded, seed) for seed in range(arguments.seeds)]
                *measures, missed = zip(
                    *[compare_times(task, arguments.ray) for task in tasks], strict=True
                )
                peer_seconds, seconds, evaluations, errors = map(median, measures)
                print(
                    f"| {name} | {table} | {peer_seconds:.1f} | {seconds:.2f} | "
                    f"{peer_seconds / seconds:.1f}x "
                    f"| {evaluations:g} | {sum(missed)} of {len(tasks)} | {errors:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("raysearch").setLevel(logging.ERROR)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
