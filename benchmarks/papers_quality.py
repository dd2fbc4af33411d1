"""Whether mealpy's PSO and SSA find lower errors than published mode, on one shared objective.

    python benchmarks/papers_quality.py --seeds 20

Each seed fixes the folds for both sides, and raysearch gets as many evaluations as mealpy made.
Needs mealpy.
"""

import argparse

import numpy as np
import pandas as pd
from mealpy import FloatVar
from papers import SEARCHES
from papers_mealpy import SEARCHERS, build_estimator, decode_point
from scipy.stats import wilcoxon
from sklearn.model_selection import KFold

from raysearch import Search
from raysearch.data.readers.examples import find_example


def make_objective(search, seed):
    frame = pd.read_parquet(find_example(f"example:{search.table}")[0])
    frame = pd.get_dummies(frame[: search.rows], dtype=float)
    y = frame.pop("cost").to_numpy(float)
    x, y = frame.to_numpy(float), (y - y.mean()) / y.std()
    folds = list(KFold(5, shuffle=True, random_state=seed).split(x))

    def compute_rmse(params):
        estimator, errors = build_estimator(search.model, params), np.empty(len(y))
        for train, test in folds:
            errors[test] = estimator.fit(x[train], y[train]).predict(x[test]) - y[test]
        return float(np.sqrt(np.mean(errors**2)))

    return compute_rmse


def compare_searches(search, seed):
    """Return the best RMSE of raysearch and of mealpy."""
    compute_rmse, scores, size = make_objective(search, seed), [], len(search.space)

    def evaluate_point(point):
        scores.append(compute_rmse(decode_point(search.space, point)))
        return scores[-1]

    bounds = FloatVar(lb=[0.0] * size, ub=[1.0] * size)
    problem = {"obj_func": evaluate_point, "bounds": bounds, "minmax": "min", "log_to": None}
    peer = SEARCHERS[search.searcher](epoch=search.iterations, pop_size=search.members)
    peer.solve(problem, seed=seed)
    constants = {"population": search.members}
    ours = Search(search.space, search.searcher, seed=seed, published=True, constants=constants)
    best = np.inf
    for _ in scores:
        candidate = ours.ask()
        ours.tell(candidate, score := compute_rmse(candidate.params))
        best = min(best, score)
    return best, min(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--searches", nargs="+", default=["PSO-SVR", "SSA-XGBoost"])
    arguments = parser.parse_args()
    print("| Search | Seeds | Our error over mealpy's | Wilcoxon p | Spread between folds |")
    print("|---|--:|--:|--:|--:|")
    for search in (search for search in SEARCHES if search.title in arguments.searches):
        logs = np.log([compare_searches(search, seed) for seed in range(arguments.seeds)])
        differences = logs[:, 0] - logs[:, 1]
        cells = f"{np.exp(differences.mean()):.3f} | {wilcoxon(differences).pvalue:.2f}"
        print(f"| {search.title} | {len(logs)} | {cells} | {logs[:, 1].std(ddof=1):.1%} |")


if __name__ == "__main__":
    main()
