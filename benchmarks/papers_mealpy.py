"""One serial mealpy search over `cross_val_score`, in mealpy's environment. JSON in and out."""

import json
import sys
import time

import numpy as np
from mealpy import ABC, PSO, SSA, FloatVar
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

SEARCHERS = {"abc": ABC.OriginalABC, "pso": PSO.OriginalPSO, "ssa": SSA.OriginalSSA}


def build_estimator(model, params):
    if model == "xgboost":
        return XGBRegressor(**params, n_jobs=1)
    if model == "svr":
        return make_pipeline(StandardScaler(), SVR(**params))
    ridge = KernelRidge(kernel="rbf", alpha=1 / params["C"], gamma=0.5 / params["sigma"] ** 2)
    return make_pipeline(StandardScaler(), ridge)


def decode_point(space, point):
    params = {}
    for (name, bounds), coordinate in zip(space.items(), point, strict=True):
        low, high = bounds["low"], bounds["high"]
        value = (
            low * (high / low) ** coordinate
            if bounds.get("log")
            else low + coordinate * (high - low)
        )
        params[name] = round(value) if isinstance(low, int) else value
    return params


def run_search(model, searcher, space, x, y, members, iterations, seed):
    # Scale the target once, not per fold, to avoid timing a wrapper estimator.
    x, z, target_std = np.array(x), (np.array(y) - np.mean(y)) / np.std(y), np.std(y)
    folds, scores = KFold(5, shuffle=True, random_state=seed), []

    def compute_error(point):
        candidate = build_estimator(model, decode_point(space, point))
        fold_scores = cross_val_score(candidate, x, z, cv=folds, scoring="neg_mean_squared_error")
        scores.append(-fold_scores.mean())
        return scores[-1]

    compute_error([0.5] * len(space))  # warm-up, so that lazy imports are not timed
    scores.clear()
    bounds = FloatVar(lb=[0.0] * len(space), ub=[1.0] * len(space))
    problem = {"obj_func": compute_error, "bounds": bounds, "minmax": "min", "log_to": None}
    wall, cpu = time.perf_counter(), time.process_time()
    SEARCHERS[searcher](epoch=iterations, pop_size=members).solve(problem, seed=seed)
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "evaluations": len(scores),
        "rmse": float(min(scores) ** 0.5 * target_std),
    }


if __name__ == "__main__":
    json.dump(run_search(**json.load(sys.stdin)), sys.stdout)
