"""Measure the peers of accuracy.py on one core, and record them in accuracy_peers.csv.

    python benchmarks/accuracy_peers.py --data DIR --autogluon-python PATH [TABLE]...

AutoGluon needs an environment of its own. Except for `autogluon-raw`, each peer learns the
logarithm of the target and minimises its absolute error.
"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from catboost import CatBoostRegressor
from cost_tables import R_TABLES, load, make_splits
from flaml import AutoML
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

RECORD_PATH = Path(__file__).with_suffix(".csv")


def create_xgboost(trial):
    return XGBRegressor(
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
        n_estimators=trial.suggest_int("n_estimators", 50, 500),
        max_depth=trial.suggest_int("max_depth", 2, 10),
        subsample=trial.suggest_float("subsample", 0.5, 1),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.5, 1),
        reg_alpha=trial.suggest_float("reg_alpha", 0.001, 10, log=True),
        n_jobs=1,
    )


def create_catboost(trial):
    return CatBoostRegressor(
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
        iterations=trial.suggest_int("iterations", 100, 600),
        depth=trial.suggest_int("depth", 2, 7),
        l2_leaf_reg=trial.suggest_float("l2_leaf_reg", 0.3, 30, log=True),
        random_strength=trial.suggest_float("random_strength", 0.1, 10, log=True),
        thread_count=1,
        allow_writing_files=False,
        silent=True,
    )


def predict_tuned(create_model, train, test, target, trial_count=30, fold_count=3):
    """Tune with Optuna's TPE and `cross_val_score`, then refit."""
    x = pd.get_dummies(pd.concat([train, test]).drop(columns=target)).to_numpy(float)
    x, x_test, y = x[: len(train)], x[len(train) :], np.log(train[target])

    def compute_loss(trial):
        scoring = "neg_mean_absolute_error"
        return -cross_val_score(create_model(trial), x, y, cv=fold_count, scoring=scoring).mean()

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(compute_loss, trial_count)
    return np.exp(create_model(study.best_trial).fit(x, y).predict(x_test))


def predict_flaml(train, test, target):
    automl, x, y = AutoML(), train.drop(columns=target), np.log(train[target])
    automl.fit(x, y, task="regression", metric="mae", time_budget=5, n_jobs=1, seed=0, verbose=0)
    return np.exp(automl.predict(test.drop(columns=target)))


def run_in_process(predict, splits, target, _):
    results = []
    for train, test in splits:
        started = time.process_time()
        predictions = predict(train, test, target)
        results.append((time.process_time() - started, predictions))
    return results


def run_autogluon(scale, splits, target, python):
    with tempfile.TemporaryDirectory() as directory:
        frames = [frame for train, test in splits for frame in (train, test.drop(columns=target))]
        paths = [f"{directory}/{index}" for index in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_parquet(path)
        script = Path(__file__).with_name("accuracy_autogluon.py")
        output = subprocess.check_output([python, "-I", script, target, scale, *paths])
    return json.loads(output.splitlines()[-1])


PEERS = {
    "autogluon-raw": partial(run_autogluon, "raw"),
    "autogluon-log": partial(run_autogluon, "log"),
    "flaml": partial(run_in_process, predict_flaml),
    "optuna": partial(run_in_process, partial(predict_tuned, create_xgboost)),
    "catboost": partial(run_in_process, partial(predict_tuned, create_catboost)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=R_TABLES)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--autogluon-python")
    parser.add_argument("--peer", action="append", choices=PEERS)
    arguments = parser.parse_args()
    for name in arguments.tables:
        frame, target = load(name, arguments.data)
        splits = make_splits(frame)
        actual = np.concatenate([test[target] for _, test in splits])
        for peer in arguments.peer or PEERS:
            results = PEERS[peer](splits, target, arguments.autogluon_python)
            seconds, predictions = zip(*results, strict=True)
            mape = 100 * np.abs(np.concatenate(predictions) / actual - 1).mean()
            record = pd.read_csv(RECORD_PATH, index_col=["table", "peer"]).sort_index()
            record.loc[(name, peer), :] = round(mape, 3), round(np.mean(seconds), 1)
            record.to_csv(RECORD_PATH)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
