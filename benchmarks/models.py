"""Time per candidate against `cross_val_score` of a reference estimator, on one thread.

    python benchmarks/models.py --data DIR

Both sides score the same random candidates from the default space on the same five folds.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from cost_tables import load
from sklearn.ensemble import RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from raysearch.algorithms.space import Space
from raysearch.config.experiment import Experiment
from raysearch.config.resolve import resolve_defaults
from raysearch.data.training import training_table
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.plan import Plan
from raysearch.engine.task_types import EvaluationTask
from raysearch.engine.worker_context import WorkerContext
from raysearch.models import get_builtin_model

TABLES = {"concrete": None, "residential": 27}  # the number of leading columns to use
REFERENCE_ESTIMATORS = {
    "lssvm": lambda params: make_pipeline(
        StandardScaler(),
        KernelRidge(alpha=1 / params["C"], kernel="rbf", gamma=0.5 / params["sigma"] ** 2),
    ),
    "svr": lambda params: make_pipeline(StandardScaler(), SVR(**params)),
    "forest": lambda params: RandomForestRegressor(**params, random_state=0),
    "xgboost": lambda params: XGBRegressor(**params, n_jobs=1, random_state=0),
    "bpnet": lambda params: make_pipeline(
        StandardScaler(),
        MLPRegressor(
            hidden_layer_sizes=[params["hidden"]],
            activation="tanh",
            solver="lbfgs",
            alpha=params["decay"],
            random_state=0,
        ),
    ),
}
CANDIDATE_COUNTS = {"lssvm": 40, "svr": 20, "forest": 5, "xgboost": 8, "bpnet": 12}


def measure_model(name, frame, target):
    """Return (seconds per candidate, MAE by candidate) for raysearch and for the reference."""
    table = training_table(
        frame, target=target, keep=[column for column in frame if column != target]
    )
    plan = Plan(
        resolve_defaults(Experiment(target=target, models=[name], metric="mae"), table), table
    )
    context, split, model = WorkerContext(plan), plan.splits[0], get_builtin_model(name)
    feature_count = len(table.features)
    space = Space(model.get_search_space(feature_count))
    points = np.random.default_rng(0).random((CANDIDATE_COUNTS[name], len(space.dimensions)))
    candidates = [space.decode(point) for point in points]
    folds = RowSplitter(plan.experiment, table).make_inner_folds(split)
    x, y = table.frame[table.features].to_numpy(), table.frame[table.target].to_numpy()
    z = (y - y.mean()) / y.std()

    def score_raysearch(configurations):
        tasks = [
            EvaluationTask(split, "", name, model.get_default_params(feature_count) | params)
            for params in configurations
        ]
        return [context.run_tasks([task], np.inf)[0].score / y.std() for task in tasks]

    def score_reference(configurations):
        sizes, scoring = [len(test) for _, test in folds], "neg_mean_absolute_error"
        scores = [
            cross_val_score(REFERENCE_ESTIMATORS[name](params), x, z, cv=folds, scoring=scoring)
            for params in configurations
        ]
        return -np.average(scores, axis=1, weights=sizes)

    results = []
    for score in (score_raysearch, score_reference):
        score(
            candidates[:1]
        )  # warm-up: imports and caches are a cost per search, not per candidate
        started = time.perf_counter()
        errors = score(candidates)
        results.append(((time.perf_counter() - started) / len(candidates), np.array(errors)))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", action="append", choices=REFERENCE_ESTIMATORS)
    arguments = parser.parse_args()
    print(
        "| Model | Table | Ours, ms | Usual, ms | Ratio | MAE over usual, median | The same, best |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in arguments.model or REFERENCE_ESTIMATORS:
        for row_count in (40, 400):
            for table, column_count in TABLES.items():
                frame, target = load(table, arguments.data)
                frame = frame[[*frame.columns.drop(target)[:column_count], target]][:row_count]
                (seconds, errors), (reference_seconds, reference_errors) = measure_model(
                    name, frame, target
                )
                print(
                    f"| {name} | {len(frame)} x {frame.shape[1] - 1} | {1000 * seconds:.3g} "
                    f"| {1000 * reference_seconds:.0f} | {reference_seconds / seconds:.1f}x "
                    f"| {np.median(errors / reference_errors):.3f} "
                    f"| {errors.min() / reference_errors.min():.3f} |",
                    flush=True,
                )


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
