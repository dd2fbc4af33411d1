"""Wall time for SwarmSearchCV to reach the score of RandomizedSearchCV's 100 candidates.

    python benchmarks/search_cv.py [--seeds 7] [--jobs 1]

The goal is RandomizedSearchCV's median best score over the seeds. SwarmSearchCV is timed again
with the fewest candidates at which its own median reaches that goal.
"""

import argparse
import time
from importlib.resources import files
from statistics import geometric_mean, median

import numpy as np
import pandas as pd
from scipy.stats import loguniform, randint, uniform
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from raysearch import SwarmSearchCV

ROW_COUNT = 300


def make_tasks():
    concrete = pd.read_parquet(files("raysearch.data") / "examples" / "concrete.parquet")
    concrete = concrete.sample(ROW_COUNT, random_state=0).to_numpy(float)
    regression = concrete[:, :-1], concrete[:, -1], "neg_root_mean_squared_error"
    boosting = {
        "n_estimators": randint(20, 100),
        "learning_rate": loguniform(0.01, 0.5),
        "max_depth": randint(2, 7),
        "min_child_weight": loguniform(0.5, 20),
        "subsample": uniform(0.5, 0.5),
        "colsample_bytree": uniform(0.5, 0.5),
        "reg_lambda": loguniform(0.01, 30),
    }
    svr = {
        "svr__C": loguniform(0.1, 1e4),
        "svr__gamma": loguniform(1e-4, 10),
        "svr__epsilon": loguniform(0.01, 10),
    }
    svc = {"svc__C": loguniform(0.01, 1e3), "svc__gamma": loguniform(1e-5, 1)}
    cancer = *load_breast_cancer(return_X_y=True), "roc_auc"
    return {
        "XGBoost, concrete": (XGBRegressor(n_jobs=1, max_bin=32), boosting, *regression),
        "SVR, concrete": (make_pipeline(StandardScaler(), SVR()), svr, *regression),
        "SVC, breast cancer": (make_pipeline(StandardScaler(), SVC()), svc, *cancer),
    }


def time_searches(search_class, task, candidate_count, options):
    """Return the median seconds and the median best-so-far curve over `options.seeds` seeds."""
    estimator, space, x, y, scoring = task
    common_options = {"cv": KFold(3, shuffle=True, random_state=0), "n_jobs": options.jobs}
    seconds, curves = [], []
    for seed in range(options.seeds):
        start = time.perf_counter()
        search = search_class(
            estimator,
            space,
            n_iter=candidate_count,
            scoring=scoring,
            random_state=seed,
            **common_options,
        ).fit(x, y)
        seconds.append(time.perf_counter() - start)
        curves.append(np.maximum.accumulate(search.cv_results_["mean_test_score"]))
    return median(seconds), np.median(curves, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=7)
    parser.add_argument("--jobs", type=int, default=1, help="n_jobs, for both")
    parser.add_argument("--candidates", type=int, default=100)
    options = parser.parse_args()
    threadpool_limits(1)
    print("| Task | RandomizedSearchCV, s | SwarmSearchCV, s | Its candidates | Ratio |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for name, task in make_tasks().items():
        time_searches(SwarmSearchCV, task, 2, options)  # starts the workers, for both
        random_seconds, random_curve = time_searches(
            RandomizedSearchCV, task, options.candidates, options
        )
        _, curve = time_searches(SwarmSearchCV, task, options.candidates, options)
        if not len(reached := np.flatnonzero(curve >= random_curve[-1])):
            print(f"| {name} | {random_seconds:.2f} | | not reached | |")
            continue
        swarm_seconds, _ = time_searches(SwarmSearchCV, task, int(reached[0]) + 1, options)
        ratios.append(random_seconds / swarm_seconds)
        print(
            f"| {name} | {random_seconds:.2f} | {swarm_seconds:.2f} "
            f"| {reached[0] + 1} | {ratios[-1]:.1f}x |"
        )
    if len(ratios) == len(make_tasks()):
        print(f"| Geometric mean | | | | {geometric_mean(ratios):.1f}x |")


if __name__ == "__main__":
    main()
