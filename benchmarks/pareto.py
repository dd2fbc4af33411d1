"""Several objectives and constraints on YAHPO Gym, against Optuna's samplers.

    python benchmarks/pareto.py --yahpo DIR                 trials to the best peer's hypervolume
    python benchmarks/pareto.py --yahpo DIR --constrained   error under a bound on the duration

The peers' curves are cached in pareto_peers.json; --peers recomputes the named ones.
"""

import argparse
import json
import logging
from functools import cached_property
from pathlib import Path

import numpy as np
from evaluations_peers import suggest_params
from yahpo_tasks import Task

from raysearch.algorithms.goals import Goals, is_feasible
from raysearch.algorithms.hypervolume import compute_hypervolume
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Space

INSTANCES = {"lcbench": "167152 167185 189873", "rbv2_xgboost": "28 182 12"}
SECOND_OBJECTIVES = {"lcbench": "val_cross_entropy", "rbv2_xgboost": "memory"}
FEASIBLE_FRACTION = 0.1  # of random configurations, in a constrained problem
TRIAL_COUNT = 100
PEERS = {"NSGA-II": "NSGAIISampler", "TPE": "TPESampler", "GP": "GPSampler"}
PEER_CACHE = Path(__file__).with_name("pareto_peers.json")


class Problem:
    """A task with two objectives, or with one objective and a constraint."""

    def __init__(self, task, is_constrained):
        self.task = task
        self.name = task.name + "-constrained" * is_constrained
        flat_space = Space(task.dimensions)
        points = np.random.default_rng(0).random((1000, len(task.dimensions)))
        self.random_metrics = task.compute_metrics(map(flat_space.decode, points))
        if is_constrained:
            bound = np.quantile(self.random_metrics["duration"], FEASIBLE_FRACTION)
            self.goals = Goals("error", "min", {"duration": {"max": bound}})
        else:
            self.goals = Goals(["error", SECOND_OBJECTIVES[task.scenario]], "min")

    @cached_property
    def reference(self):
        """Each objective's median over random configurations."""
        return np.array([np.median(self.random_metrics[name]) for name in self.goals.metrics])

    def evaluate_params(self, params):
        metrics = self.task.compute_metrics([params])
        return self.goals.to_outcome({name: values[0] for name, values in metrics.items()})

    def compute_curve(self, outcomes):
        """The feasible hypervolume after each trial. Losses of 0 would give 1."""
        losses = np.array([outcome.losses for outcome in outcomes]) / self.reference
        losses[[not is_feasible(outcome) for outcome in outcomes]] = np.inf
        reference = np.ones(len(self.reference))
        volumes = [compute_hypervolume(losses[: row + 1], reference) for row in range(len(losses))]
        return np.round(volumes, 4)


def run_search(problem, searcher, seed):
    goals, outcomes = problem.goals, []
    search = Search(
        problem.task.space,
        searcher,
        seed=seed,
        objective_count=goals.objective_count,
        constraint_count=goals.constraint_count,
    )
    for _ in range(TRIAL_COUNT):
        candidate = search.ask()
        outcomes.append(problem.evaluate_params(candidate.params))
        search.tell(candidate.index, outcomes[-1])
    return outcomes


def run_optuna(problem, peer, seed):
    import optuna

    task, outcomes = problem.task, []

    def evaluate_trial(trial):
        params = {}
        for name, dimension in task.dimensions.items():
            parents = task.conditions.get(name, {})
            if all(params[parent] in values for parent, values in parents.items()):
                params |= suggest_params(trial, {name: dimension})
        outcomes.append(problem.evaluate_params(params))
        for key, violation in zip(problem.goals.constraints, outcomes[-1].violations, strict=True):
            trial.set_constraint(key, violation)
        return outcomes[-1].losses

    optuna.logging.set_verbosity(logging.ERROR)
    study = optuna.create_study(
        directions=["minimize"] * problem.goals.objective_count,
        sampler=getattr(optuna.samplers, PEERS[peer])(seed=seed),
    )
    study.optimize(evaluate_trial, n_trials=TRIAL_COUNT)
    return outcomes


def cache_peer_curve(problem, peer, runs):
    """Store the median curve of `runs` at every tenth trial."""
    curve = np.median([problem.compute_curve(outcomes) for outcomes in runs], axis=0)
    cache = json.loads(PEER_CACHE.read_text())
    cache[f"{problem.name} {peer}"] = {"seeds": len(runs), "curve": curve[9::10].round(4).tolist()}
    lines = [f'"{key}": {json.dumps(value)}' for key, value in sorted(cache.items())]
    PEER_CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def compare_with_peers(problem, searchers, seed_count):
    """Print each median hypervolume, and the trials at which it equals each peer's final one."""
    cache = json.loads(PEER_CACHE.read_text())
    keys = {peer: f"{problem.name} {peer}" for peer in PEERS}
    targets = {peer: cache[key]["curve"][-1] for peer, key in keys.items() if key in cache}
    print(problem.name, targets)
    for searcher in searchers:
        runs = [run_search(problem, searcher, seed) for seed in range(seed_count)]
        curve = np.median([problem.compute_curve(outcomes) for outcomes in runs], axis=0)
        trial_counts = {
            peer: int((curve >= target).argmax()) + 1 if curve[-1] >= target else None
            for peer, target in targets.items()
        }
        print(f"  {searcher}: {curve[49]:.4f} at 50, {curve[-1]:.4f} at 100; {trial_counts}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--yahpo", type=Path, required=True, help="directory of the surrogates")
    parser.add_argument("--constrained", action="store_true")
    parser.add_argument("--searchers", nargs="*", default=["issa", "random"])
    parser.add_argument("--peers", nargs="*", default=[], choices=list(PEERS))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    for scenario, instances in INSTANCES.items():
        for instance in instances.split():
            problem = Problem(Task(options.yahpo, scenario, instance), options.constrained)
            for peer in options.peers:
                runs = [run_optuna(problem, peer, seed) for seed in range(options.seeds)]
                cache_peer_curve(problem, peer, runs)
            compare_with_peers(problem, options.searchers, options.seeds)


if __name__ == "__main__":
    main()
