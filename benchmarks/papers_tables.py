"""The five papers' experiments on real cost tables: python benchmarks/papers_tables.py --data DIR

DIR holds bridge.txt and Residential-Building-Data-Set.xlsx. The two small tables get five outer
folds in place of each paper's split, and budgets are capped. It takes several minutes.
"""

import argparse
import tempfile
from pathlib import Path

import raysearch

# By paper: the proposed method, the baseline, and the evaluation limit.
PAPERS = {
    "expressway": ("xgboost-issa", "xgboost-pso", 21),
    "reservoir": ("lssvm-abc", "bpnet", 640),
    "industrial": ("pca-svr-grid", "pca-bp-grid", 38),
    "adaboost-vip": ("adaboost", "lssvm-grid", 289),
    "tunnel": ("svr-pso", "default", 300),
}


def get_tables(directory):
    """Return each table's source, target, leaking column and number of outer folds."""
    return {
        "nuclear": ("example:nuclear", "cost", "t2", 5),
        "bridge": (directory / "bridge.txt", "CCost", "Time", 5),
        "residential": (directory / "Residential-Building-Data-Set.xlsx", "V-10", "V-9", None),
    }


def measure_errors(paper, source, target, drop, outer_folds, workers):
    proposed, baseline, evaluations = PAPERS[paper]
    with tempfile.TemporaryDirectory() as output_directory:
        summary = raysearch.run(
            f"paper:{paper}",
            data=source,
            target=target,
            drop=drop,
            outer_folds=outer_folds,
            repeats=1,
            evaluations=evaluations,
            workers=workers,
            out=output_directory,
        ).summary
    by_entry = {row["entry"]: row["held_out"] for row in summary["leaderboard"]}
    scores = [by_entry[proposed], by_entry[baseline], summary["held_out"], summary["baseline"]]
    significance = "untested"
    for test in summary["comparison"]["tests"]:
        if {test["entry"], test["other"]} == {proposed, baseline}:
            significance = "real" if test["differs"] else "noise"
    return [*(f"{metrics['mape']:.1f}" for metrics in scores), significance]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--paper", action="append", choices=PAPERS)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print("| Experiment | Table | Favourite | Baseline | Chosen | Naive | Gap |")
    print("|---|---|--:|--:|--:|--:|---|")
    for paper in options.paper or PAPERS:
        for name, table in get_tables(options.data).items():
            cells = [f"`{paper}`", name, *measure_errors(paper, *table, options.workers)]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
