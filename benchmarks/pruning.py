"""Regret after 1,040 epochs of LCBench, with and without pruning.

    python benchmarks/pruning.py --yahpo DIR [--suite held-out] [--seeds 30] [--peers]

Only a trial that trains for all 52 epochs within the budget counts as a result. The peers' curves
are read from a cache, which `--peers` recomputes.
"""

import argparse
import json
import math
from functools import partial
from pathlib import Path

import numpy as np
from pruning_methods import MAX_EPOCHS, METHODS, PEERS
from yahpo_tasks import SUITES, load_tasks

BUDGETS = (260, 520, 1040)
PEER_CACHE = Path(__file__).with_name("pruning_peers.json")


def run_search(create_method, task, seed):
    """The best final error within each of `BUDGETS` epochs, and the trial count."""
    method, best_errors = create_method(task, seed), np.ones(len(BUDGETS))
    epoch_count = trial_count = 0
    while epoch_count < BUDGETS[-1]:
        errors = task.compute_learning_curve(method.start_trial()).tolist()
        trial_count += 1
        for epoch, error in enumerate(errors, 1):
            if method.report_epoch(epoch, error):
                break
        method.finish_trial(error, is_pruned=epoch < MAX_EPOCHS)
        epoch_count += epoch
        if epoch == MAX_EPOCHS:
            best_errors[np.less_equal(epoch_count, BUDGETS) & (error < best_errors)] = error
    return [*best_errors.round(5).tolist(), trial_count]


def run_seeds(create_method, seed_count, task):
    return [run_search(create_method, task, seed) for seed in range(seed_count)]


def format_row(name, tasks, get_runs):
    runs = [np.array(get_runs(task)) for task in tasks]
    log_regrets = np.array(
        [task.compute_log_regret(rows[:, :-1]) for task, rows in zip(tasks, runs, strict=True)]
    )
    seed_count = log_regrets.shape[1]
    variance = log_regrets[:, :, -1].var(axis=1, ddof=1).mean() if seed_count > 1 else math.nan
    cells = [
        name,
        *(f"{regret:.3f}" for regret in np.exp(log_regrets.mean(axis=(0, 1)))),
        f"{math.sqrt(variance / seed_count / len(tasks)):.0%}",
        f"{np.mean(runs, axis=(0, 1))[-1]:.0f}",
        str(seed_count),
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--yahpo", type=Path, required=True, help="directory of the surrogates")
    parser.add_argument("--suite", choices=SUITES, default="held-out")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--methods", nargs="+", choices=METHODS | PEERS, default=METHODS | PEERS)
    parser.add_argument("--peers", action="store_true", help="recompute the peers' cached curves")
    args = parser.parse_args()
    tasks = [task for task in load_tasks(args.yahpo, args.suite) if task.scenario == "lcbench"]
    cache = json.loads(PEER_CACHE.read_text()) if PEER_CACHE.exists() else {}
    print(f"| Method | {' | '.join(map(str, BUDGETS))} | Standard error | Trials | Seeds |")
    for name in args.methods:
        if name in METHODS:
            print(
                format_row(name, tasks, partial(run_seeds, METHODS[name], args.seeds)), flush=True
            )
            continue
        keys = {task: f"{name} {task.name}" for task in tasks}
        for task, key in keys.items() if args.peers else ():
            cache[key] = run_seeds(PEERS[name], args.seeds, task)
            lines = (f'"{key}": {json.dumps(runs)}' for key, runs in sorted(cache.items()))
            PEER_CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        if all(key in cache for key in keys.values()):
            print(format_row(name, tasks, {task: cache[key] for task, key in keys.items()}.get))


if __name__ == "__main__":
    main()
