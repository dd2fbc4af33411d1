"""Three papers' complete searches, against serial mealpy with `cross_val_score`.

    python -m venv ../mealpy && ../mealpy/bin/pip install mealpy scikit-learn xgboost
    python benchmarks/papers.py --mealpy-python ../mealpy/bin/python

Both sides search one space on five folds, and raysearch gets as many evaluations as mealpy made.
Its time is a whole `raysearch.fit` in published mode: reading the table, the search, the final
model and the run directory. Imports are timed only in raysearch's worker processes.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import raysearch
from raysearch.data.readers.examples import find_example


class Search(NamedTuple):
    title: str
    model: str
    searcher: str
    table: str
    rows: int
    members: int
    iterations: int
    target_ratio: float
    space: dict
    frame: str | None = None


def make_range(low, high, log=False):
    return {"low": low, "high": high, "log": log}


LSSVM_SPACE = {"C": make_range(1e3, 1e7, log=True), "sigma": make_range(1.0, 1e4, log=True)}
SVR_SPACE = {"C": make_range(0.01, 200.0, log=True), "gamma": make_range(0.01, 500.0, log=True)}
XGBOOST_SPACE = {
    "learning_rate": make_range(0.01, 0.3, log=True),
    "n_estimators": make_range(50, 500),
    "max_depth": make_range(2, 10),
    "subsample": make_range(0.5, 1.0),
    "colsample_bytree": make_range(0.5, 1.0),
    "reg_alpha": make_range(0.001, 10.0, log=True),
}
SEARCHES = [
    Search("ABC-LS-SVM", "lssvm", "abc", "nuclear", 27, 10, 30, 50, LSSVM_SPACE),
    Search("PSO-SVR", "svr", "pso", "tunnel", 22, 30, 30, 5, SVR_SPACE),
    Search("SSA-XGBoost", "xgboost", "ssa", "expressway", 66, 20, 4, 2.5, XGBOOST_SPACE),
    # SSA is biased towards the origin, which is the centre of the space unless `frame` is "unit".
    # mealpy's origin is the cheapest corner, with the fewest and shallowest trees.
    Search(
        "SSA-XGBoost, unit frame",
        "xgboost",
        "ssa",
        "expressway",
        66,
        20,
        4,
        2.5,
        XGBOOST_SPACE,
        "unit",
    ),
]
# A search faster than MIN_SECONDS is timed REPEAT_COUNT times, and the median is reported.
MIN_SECONDS, REPEAT_COUNT = 2.0, 5


def run_mealpy(search, frame, python, seed):
    request = {name: getattr(search, name) for name in ("model", "searcher", "space", "members")}
    request |= {"x": frame.drop(columns="cost").to_numpy().tolist(), "y": frame["cost"].tolist()}
    process = subprocess.run(
        [python, Path(__file__).with_name("papers_mealpy.py")],
        input=json.dumps(request | {"iterations": search.iterations, "seed": seed}),
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(process.stdout)


def get_cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def run_raysearch(search, frame, evaluations, seed, workers):
    # A colony has an onlooker as well as an employed bee for each of mealpy's members.
    population = search.members * (2 if search.searcher == "abc" else 1)
    searcher = {"name": search.searcher, "population": population}
    with tempfile.TemporaryDirectory() as output_directory:
        wall, cpu = time.perf_counter(), get_cpu_seconds()
        run = raysearch.fit(
            frame,
            "cost",
            model={"name": search.model, "space": search.space | {"log_target": False}},
            searcher=searcher | ({"frame": search.frame} if search.frame else {}),
            evaluations=evaluations,
            published=True,
            metric="mse",
            outer_folds=0,
            seed=seed,
            workers=workers,
            out=output_directory,
        )
        return {
            "wall": time.perf_counter() - wall,
            "cpu": get_cpu_seconds() - cpu,
            "distinct": run.trials["params"].nunique(),
            "rmse": run.summary["best"]["cv_score"] ** 0.5,
        }


def measure_search(search, options):
    frame = pd.read_parquet(find_example(search.table)[0]).head(search.rows)
    peer = run_mealpy(search, frame, options.mealpy_python, options.seed)
    run_raysearch(search, frame, 2, options.seed, 1)
    settings = (search, frame, peer["evaluations"], options.seed, options.workers)
    runs = [run_raysearch(*settings)]
    if runs[0]["wall"] < MIN_SECONDS:
        runs += [run_raysearch(*settings) for _ in range(REPEAT_COUNT - 1)]
    result = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return [
        search.title,
        search.rows,
        f"{peer['evaluations']} ({result['distinct']})",
        f"{peer['wall']:.1f} s",
        f"{result['wall']:.2f} s",
        f"{peer['wall'] / result['wall']:.1f}x",
        f"{peer['cpu'] / result['cpu']:.1f}x",
        f"{search.target_ratio:g}x",
        f"{peer['rmse']:,.0f}, {result['rmse']:,.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mealpy-python", required=True, help="a Python that has mealpy")
    parser.add_argument("--model", action="append", choices=[search.model for search in SEARCHES])
    parser.add_argument("--workers", type=int, help="by default, as many as raysearch chooses")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    headers = ["Search", "Rows", "Evaluations (distinct in ours)", "mealpy", "raysearch"]
    headers += ["Ratio", "CPU ratio", "Target", "Best RMSE: mealpy, ours"]
    print("|", " | ".join(headers), "|\n" + "|---" * len(headers) + "|")
    for search in SEARCHES:
        if search.model in (options.model or [search.model]):
            print("|", " | ".join(map(str, measure_search(search, options))), "|")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
