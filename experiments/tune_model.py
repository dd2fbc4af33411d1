"""Tunes XGBoost on a table in a stock Ray Tune Tuner, and fits the best configuration.

    ray submit clusters/on-premise.yaml experiments/tune_model.py -- \
        s3://bucket/projects.parquet cost s3://bucket/tensorboard
"""

import argparse

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from raysearch import ConvergenceCallback, ImprovedSparrowSearch, XGBoostTrainable

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", help="a path or URI that every node can read")
parser.add_argument("target", help="the column to predict")
parser.add_argument("log_directory", help="a path or URI for the TensorBoard curves")
parser.add_argument("--trials", type=int, default=200)
parser.add_argument("--workers", type=int, default=8, help="the number of concurrent trials")
arguments = parser.parse_args()

table = {"data": arguments.data, "target": arguments.target}
results = tune.Tuner(
    tune.with_parameters(XGBoostTrainable, **table),
    param_space=XGBoostTrainable.get_default_space(**table),
    tune_config=tune.TuneConfig(
        search_alg=ImprovedSparrowSearch(seed=0),
        scheduler=ASHAScheduler(reduction_factor=2),
        metric="rmse",
        mode="min",
        num_samples=arguments.trials,
        max_concurrent_trials=arguments.workers,
        reuse_actors=True,
    ),
    run_config=tune.RunConfig(callbacks=[ConvergenceCallback(arguments.log_directory)]),
).fit()

best = results.get_best_result()
model = XGBoostTrainable.fit_model(best, **table)
nodes = sorted({result.metrics["hostname"] for result in results if not result.error})
print(f"Trials: {len(results)}, of which {results.num_errors} failed, on {', '.join(nodes)}")
print(f"Best cross-validated RMSE: {best.metrics['rmse']:.6g}, with {best.config}")
print(f"First predictions: {model.predict(arguments.data)[:3]}")
