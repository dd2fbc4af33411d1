"""Trials that the guided searchers need to match published results and Optuna, on YAHPO Gym.

    python benchmarks/yahpo.py --yahpo DIR [--searchers NAME ...] [--seeds N]

Needs onnxruntime. Nothing here is timed. Optuna's curves are cached by `yahpo_peers.py`.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from evaluations import TRIALS, get_final_score
from threadpoolctl import threadpool_limits
from wide_search import find_crossing, print_table
from yahpo_peers import SAMPLERS, read_peer_runs
from yahpo_tasks import SCENARIOS, SUITES, load_tasks

from raysearch.algorithms import ALGORITHMS, DEFAULT_SEARCHER
from raysearch.algorithms.ga import GeneticAlgorithm
from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.search import Search

# The lowest mean error of mlr3mbo, HEBO, Ax, SMAC3 and TPE in mlr-org/mbo_config at c8562d6.
PUBLISHED_ERRORS = {
    "lcbench-167168": 0.1102,
    "lcbench-189873": 0.0111,
    "lcbench-189906": 0.0490,
    "rbv2_xgboost-12": 0.0076,
    "rbv2_xgboost-1501": 0.0317,
    "rbv2_xgboost-16": 0.0140,
}
PUBLISHED_BUDGETS = {"lcbench": 125, "rbv2_xgboost": 169}
MIN_TRIAL_COUNT = 50
CONTROL = "gaussian"


class GaussianMutation(GeneticAlgorithm):
    """The control: a random parent plus Gaussian noise, under the same surrogate."""

    def sample_offspring(self, population, count):
        parents = population.points[self.rng.integers(len(population.points), size=count)]
        return parents + population.scale * self.rng.standard_normal(parents.shape)


def run_searches(name, task, seed_count, min_trial_count):
    """The best error so far, by trial and seed, until the mean reaches any published error."""
    searches = [
        Search(task.space, name, seed=(int(task.instance), seed)) for seed in range(seed_count)
    ]
    goal, errors = PUBLISHED_ERRORS.get(task.name, np.inf), []
    while len(errors) < min_trial_count or (
        np.min(errors, axis=0).mean() > goal and len(errors) < PUBLISHED_BUDGETS[task.scenario]
    ):
        candidates = [search.ask() for search in searches]
        errors.append(task.compute_errors([candidate.params for candidate in candidates]))
        for search, candidate, error in zip(searches, candidates, errors[-1], strict=True):
            search.tell(candidate.index, error)
    return np.minimum.accumulate(errors)


def count_trials(curve, goal):
    return find_crossing(np.arange(1, len(curve) + 1), curve, goal)


def report_budgets(tasks, results):
    rows, fractions = [], {name: [] for name in results}
    for task in tasks:
        goal, budget = PUBLISHED_ERRORS[task.name], PUBLISHED_BUDGETS[task.scenario]
        rows.append([task.name, f"{goal:.2%}", str(budget)])
        for name, curves in results.items():
            means = curves[task.name].mean(axis=1)
            count = count_trials(means, goal)
            rows[-1].append(f"{count}" if count <= budget else f"missed ({means[-1]:.2%})")
            fractions[name].append(min(count / budget, 1))
    means = [f"{geometric_mean(values):.2f}" for values in fractions.values()]
    rows.append(["Fraction of the budget", "", "", *means])
    print_table(["Task", "Best published error", "Its budget", *results], rows)


def report_regrets(tasks, results, trial_count):
    peer_runs, count_rows, regret_rows = read_peer_runs(), [], []
    for scenario in SCENARIOS:
        members = [task for task in tasks if task.scenario == scenario]
        regrets = [
            np.exp(
                np.mean(
                    [task.compute_log_regret(curves[task.name][:trial_count]) for task in members],
                    axis=(0, 2),
                )
            )
            for curves in results.values()
        ]
        regret_rows.append([scenario, *(f"{curve[-1]:.4f}" for curve in regrets)])
        for peer in SAMPLERS:
            if any(peer not in peer_runs.get(task.name, {}) for task in members):
                continue
            goal = geometric_mean(
                np.exp(task.compute_log_regret(get_final_score([run])))
                for task in members
                for run in peer_runs[task.name][peer]
            )
            counts = [count_trials(curve, goal) for curve in regrets]
            cells = [f"{count}" if count <= trial_count else f"> {trial_count}" for count in counts]
            count_rows.append([scenario, peer, f"{goal:.4f}", *cells])
    print_table(["Scenario", "Peer", f"Its regret at {TRIALS}", *results], count_rows)
    print_table([f"Regret at {trial_count} trials", *results], regret_rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--yahpo", type=Path, required=True, help="directory of the surrogates")
    parser.add_argument("--suite", choices=SUITES, default="published")
    names = [*SWARMS, CONTROL]
    parser.add_argument("--searchers", nargs="+", choices=names, default=[DEFAULT_SEARCHER])
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--trials", type=int, default=MIN_TRIAL_COUNT, help="the minimum per run")
    arguments = parser.parse_args()
    threadpool_limits(1)
    ALGORITHMS[CONTROL] = GaussianMutation
    tasks = load_tasks(arguments.yahpo, arguments.suite)
    results = {
        name: {
            task.name: run_searches(name, task, arguments.seeds, arguments.trials) for task in tasks
        }
        for name in arguments.searchers
    }
    if arguments.suite == "published":
        report_budgets(tasks, results)
    report_regrets(tasks, results, arguments.trials)


if __name__ == "__main__":
    main()
