"""Fourteen tuning tasks on public tables, small enough to score in milliseconds.

Every searcher gets the same space, rows and three folds. Scores are cross-validated RMSE, or log
loss for the classifier.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
import xgboost
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from sklearn.svm import SVR

from raysearch.algorithms.space import Choice, Dimension, Integer, Real

MAX_ROWS = 200
FOLD_COUNT = 3


def load_residential(directory):
    table = pd.read_excel(
        directory / "Residential-Building-Data-Set.xlsx", header=1, engine="calamine"
    )
    return table[[f"V-{number}" for number in (*range(1, 9), *range(11, 17), 10)]]


def make_excel_loader(name, columns=slice(None)):
    return lambda directory: pd.read_excel(directory / name, engine="calamine").iloc[:, columns]


def make_csv_loader(name, columns=slice(None), **options):
    return lambda directory: pd.read_csv(directory / name, **options).iloc[:, columns]


# The target is the last column. Identifiers and other outputs are excluded.
TABLES = {
    "airfoil": make_csv_loader("airfoil_self_noise.dat", sep="\t", header=None),
    "bridge": make_csv_loader("bridge.txt", [2, 4, 5, 6, 3], sep="\t"),
    "concrete": make_excel_loader("Concrete_Data.xls"),
    "energy": make_excel_loader("ENB2012_data.xlsx", slice(9)),
    "power": make_excel_loader("Folds5x2_pp.xlsx"),
    "residential": load_residential,
    "slump": make_csv_loader("slump_test.data", [*range(1, 8), 10]),
    "sonar": make_csv_loader("sonar.all-data", [*range(0, 60, 4), 60], header=None),
    "wine": make_csv_loader("winequality-red.csv", sep=";"),
    "yacht": make_csv_loader("yacht_hydrodynamics.data", sep=r"\s+", header=None),
}


@dataclass(frozen=True)
class Task:
    name: str
    space: dict[str, Dimension]
    score: Callable[[dict], float]


def load_rows(table: str, directory: Path):
    """Return standardized features and the target for a fixed random sample of `table`."""
    frame = TABLES[table](directory)
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:MAX_ROWS]]
    x, y = frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    if table == "sonar":
        return x, (y == "M").to_numpy(float)
    y = np.log(y.to_numpy(float)) if table in ("bridge", "residential") else y.to_numpy(float)
    return x, (y - y.mean()) / y.std()


def make_folds(y):
    fold_ids = np.arange(len(y)) % FOLD_COUNT
    return [
        (np.flatnonzero(fold_ids != index), np.flatnonzero(fold_ids == index))
        for index in range(FOLD_COUNT)
    ]


def compute_rmse(residuals):
    return float(np.sqrt(np.mean(np.concatenate(residuals) ** 2)))


def make_scale_space(x):
    return {f"scale{column}": Real(0.3, 100, log=True) for column in range(x.shape[1])}


def compute_scaled_kernel(x, params):
    scaled = x / [params[f"scale{column}"] for column in range(x.shape[1])]
    return np.exp(-0.5 * cdist(scaled, scaled, "sqeuclidean"))


def build_lssvm_task(x, y):
    folds = make_folds(y)

    def score(params):
        kernel = compute_scaled_kernel(x, params)
        residuals = []
        for train, test in folds:
            factor = cho_factor(kernel[np.ix_(train, train)] + np.eye(len(train)) / params["C"])
            ones, targets = cho_solve(factor, np.column_stack([np.ones(len(train)), y[train]])).T
            bias = targets.sum() / ones.sum()
            residuals.append(kernel[np.ix_(test, train)] @ (targets - bias * ones) + bias - y[test])
        return compute_rmse(residuals)

    return {"C": Real(0.1, 1e5, log=True), **make_scale_space(x)}, score


def build_precomputed_svr_task(compute_kernel, y, space):
    folds = make_folds(y)

    def score(params):
        kernel = compute_kernel(params)
        model = SVR(kernel="precomputed", C=params["C"], epsilon=params.get("epsilon", 0.1))
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return compute_rmse(
                [
                    model.fit(kernel[np.ix_(train, train)], y[train]).predict(
                        kernel[np.ix_(test, train)]
                    )
                    - y[test]
                    for train, test in folds
                ]
            )

    return {"C": Real(0.01, 300, log=True), **space}, score


GAMMA, EPSILON = Real(1e-4, 10, log=True), Real(1e-3, 1, log=True)


def build_svr_task(x, y):
    distances = cdist(x, x, "sqeuclidean")
    return build_precomputed_svr_task(
        lambda params: np.exp(-params["gamma"] * distances), y, {"gamma": GAMMA}
    )


def build_svr_kernel_task(x, y):
    distances = {"rbf": cdist(x, x, "sqeuclidean"), "laplacian": cdist(x, x, "cityblock")}
    space = {"gamma": GAMMA, "epsilon": EPSILON, "kernel": Choice(tuple(distances))}
    return build_precomputed_svr_task(
        lambda params: np.exp(-params["gamma"] * distances[params["kernel"]]), y, space
    )


def build_svr_scale_task(x, y):
    space = {"epsilon": EPSILON, **make_scale_space(x)}
    return build_precomputed_svr_task(lambda params: compute_scaled_kernel(x, params), y, space)


def build_tree_task(x, y, space, fixed):
    folds = [
        (xgboost.DMatrix(x[train], y[train], nthread=1), x[test], y[test])
        for train, test in make_folds(y)
    ]

    def score(params):
        settings = {"nthread": 1, "max_bin": 32, "seed": 0, **fixed, **params}
        rounds, losses = settings.pop("rounds"), []
        for train, test, actual in folds:
            booster = xgboost.Booster(settings, [train])
            for iteration in range(rounds):
                booster.update(train, iteration)
            predicted = booster.inplace_predict(test).astype(float)
            if "objective" not in fixed:
                losses.append(predicted - actual)
            else:
                losses.append(-np.log(np.where(actual == 1, predicted, 1 - predicted) + 1e-12))
        return (
            float(np.concatenate(losses).mean()) if "objective" in fixed else compute_rmse(losses)
        )

    return space, score


BOOSTING_SPACE = {
    "rounds": Integer(8, 64, log=True),
    "eta": Real(0.02, 1, log=True),
    "max_depth": Integer(1, 6),
    "min_child_weight": Real(0.3, 20, log=True),
    "subsample": Real(0.4, 1),
    "colsample_bytree": Real(0.4, 1),
    "reg_lambda": Real(0.01, 30, log=True),
    "reg_alpha": Real(0.001, 3, log=True),
    "grow_policy": Choice(("depthwise", "lossguide")),
}
FOREST_SPACE = {
    "num_parallel_tree": Integer(10, 40),
    "max_depth": Integer(2, 8),
    "min_child_weight": Integer(1, 15, log=True),
    "subsample": Real(0.3, 0.95),
    "colsample_bynode": Real(0.2, 1),
    "gamma": Real(1e-3, 3, log=True),
}
MODELS = {
    "lssvm": build_lssvm_task,
    "svr": build_svr_task,
    "svr+kernel": build_svr_kernel_task,
    "svr+scales": build_svr_scale_task,
    "xgboost": lambda x, y: build_tree_task(x, y, BOOSTING_SPACE, {}),
    "classifier": lambda x, y: build_tree_task(
        x, y, BOOSTING_SPACE, {"objective": "binary:logistic"}
    ),
    "forest": lambda x, y: build_tree_task(
        x, y, FOREST_SPACE, {"rounds": 1, "eta": 1, "reg_lambda": 0}
    ),
}

# The searchers were tuned on the development set only.
TASK_SETS = {
    "development": (
        "lssvm/concrete",
        "lssvm/energy",
        "lssvm/yacht",
        "svr+kernel/slump",
        "xgboost/airfoil",
        "xgboost/bridge",
        "forest/slump",
    ),
    "held-back": (
        "lssvm/airfoil",
        "lssvm/residential",
        "svr/power",
        "svr+scales/wine",
        "xgboost/concrete",
        "forest/yacht",
        "classifier/sonar",
    ),
}


def load_task(name: str, directory: Path) -> Task:
    model, table = name.split("/")
    return Task(name, *MODELS[model](*load_rows(table, directory)))
