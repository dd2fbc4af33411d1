"""How many evaluations each searcher needs to match 100 trials of its peers, on real tasks.

    python benchmarks/evaluations.py --data DIR [--plot FILE]

Nothing here is timed, so machine load does not matter. The peers' curves are cached beside this
file; `--peer NAME` measures one again. The whole run takes about half an hour on one core,
and `--searchers issa --quick` about three minutes.
"""

import argparse
import json
import sys
from collections import deque
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from evaluations_peers import PEERS
from evaluations_tasks import TASK_SETS, load_task
from threadpoolctl import threadpool_limits

from raysearch.algorithms import DEFAULT_SEARCHER
from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Space

CACHE = Path(__file__).with_name("evaluations_peers.json")
TRIALS = 100
MAX_EVALUATIONS = 200
MIN_DIMENSIONS = 6
CONCURRENT_LABEL = f"{DEFAULT_SEARCHER}, 4 at once"


def encode_improvements(scores):
    """Encode the best-so-far curve of `scores` as [evaluation number, score] improvements."""
    best = np.minimum.accumulate(scores)
    steps = np.flatnonzero(np.diff(best, prepend=np.inf))
    return [[int(step) + 1, float(f"{best[step]:.6g}")] for step in steps]


def compute_median_curve(runs):
    """Return the median over `runs` of the best score after each evaluation."""
    curves = np.full((len(runs), MAX_EVALUATIONS), np.inf)
    for curve, run in zip(curves, runs, strict=True):
        for evaluation, score in run:
            curve[evaluation - 1 :] = score
    return np.median(curves, axis=0)


def get_final_score(runs):
    return compute_median_curve(runs)[TRIALS - 1]


def count_evaluations_to_goal(runs, goal):
    """Count evaluations until the median run reaches `goal`; MAX_EVALUATIONS if it never does."""
    reached = np.flatnonzero(compute_median_curve(runs) <= goal)
    return int(reached[0]) + 1 if len(reached) else MAX_EVALUATIONS


def iterate_scores(task, searcher, seed, concurrency):
    search, pending = Search(Space(task.space), searcher, seed=seed), deque()
    while True:
        while len(pending) < concurrency:
            pending.append(search.ask())
        candidate = pending.popleft()
        yield (score := task.score(candidate.params))
        search.tell(candidate.index, score)


def run_raysearch(task, searcher, goal, options, concurrency=1):
    """Advance a run per seed until the median run reaches `goal`, or for MAX_EVALUATIONS."""
    runs = [iterate_scores(task, searcher, seed, concurrency) for seed in range(options.seeds)]
    rows, best_scores = [], np.full(options.seeds, np.inf)
    while (is_required := len(rows) < TRIALS and not options.quick) or (
        len(rows) < MAX_EVALUATIONS and np.median(best_scores) > goal
    ):
        for seed in np.flatnonzero((best_scores > goal) | is_required):
            best_scores[seed] = min(best_scores[seed], next(runs[seed]))
        rows.append(best_scores.copy())
    return [encode_improvements(scores) for scores in np.transpose(rows)]


def measure_peer(name, tasks, seeds, mealpy_python):
    peer = partial(PEERS[name], python=mealpy_python) if "mealpy" in name else PEERS[name]
    for task in tasks:
        runs = [encode_improvements(peer(task, seed, TRIALS)) for seed in range(seeds)]
        cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
        cache.setdefault(task.name, {})[name] = runs
        lines = [f"{json.dumps(key)}:{json.dumps(cache[key])}".replace(", ", ",") for key in cache]
        CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def measure_raysearch(task, peers, options):
    print(task.name, file=sys.stderr)
    tpe_score, best_peer_score = (
        get_final_score(peers["TPE"]),
        min(map(get_final_score, peers.values())),
    )
    results = {}
    for name in options.searchers:
        goal = best_peer_score if name == DEFAULT_SEARCHER else tpe_score
        results[name] = run_raysearch(task, name, goal, options)
    results[CONCURRENT_LABEL] = run_raysearch(task, DEFAULT_SEARCHER, tpe_score, options, 4)
    return results


def print_table(title, tasks, columns, get_value, format_value):
    """Print a row per task, and per task set the geometric mean of its high-dimensional tasks."""
    print(f"\n{title}\n\n| Task | Dimensions | {' | '.join(columns)} |")
    print("|---" + "|--:" * (len(columns) + 1) + "|")
    for set_name, names in TASK_SETS.items():
        set_tasks = [task for task in tasks if task.name in names]
        for task in set_tasks:
            cells = (format_value(get_value(task.name, column)) for column in columns)
            print(f"| {task.name} | {len(task.space)} | {' | '.join(cells)} |")
        if high_dimensional := [
            task.name for task in set_tasks if len(task.space) >= MIN_DIMENSIONS
        ]:
            means = (
                format_value(geometric_mean(get_value(name, column) for name in high_dimensional))
                for column in columns
            )
            print(f"| **{set_name}, mean** | {MIN_DIMENSIONS}+ | **{'** | **'.join(means)}** |")


def print_tables(tasks, peers, results, options):
    def format_count(evaluations):
        return "missed" if round(evaluations) >= MAX_EVALUATIONS else f"{evaluations:.0f}"

    searchers = [*options.searchers, CONCURRENT_LABEL]
    other_peers = [name for name in PEERS if all(name in peers[task.name] for task in tasks)][1:]
    print_table(
        f"Evaluations to reach TPE's median score at {TRIALS} trials",
        tasks,
        searchers,
        lambda task, name: count_evaluations_to_goal(
            results[task][name], get_final_score(peers[task]["TPE"])
        ),
        format_count,
    )
    print_table(
        f"Evaluations that {DEFAULT_SEARCHER} needs to reach each peer's score at {TRIALS} trials",
        tasks,
        other_peers,
        lambda task, name: count_evaluations_to_goal(
            results[task][DEFAULT_SEARCHER], get_final_score(peers[task][name])
        ),
        format_count,
    )
    if options.quick:
        return
    print_table(
        f"Median score at {TRIALS} evaluations against TPE's (negative is better)",
        tasks,
        searchers + other_peers,
        lambda task, name: (
            get_final_score((peers[task] | results[task])[name])
            / get_final_score(peers[task]["TPE"])
        ),
        lambda ratio: f"{ratio - 1:+.1%}",
    )


def plot_curves(path, tasks, peers, results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, len(TASK_SETS), sharey=True)
    for axes, (set_name, names) in zip(panels, TASK_SETS.items(), strict=True):
        high_dimensional = [
            task.name for task in tasks if task.name in names and len(task.space) >= MIN_DIMENSIONS
        ]
        for name in [*SWARMS, *PEERS]:
            runs = [(peers[task] | results[task]).get(name) for task in high_dimensional]
            if not high_dimensional or None in runs:
                continue
            goals = [get_final_score(peers[task]["TPE"]) for task in high_dimensional]
            ratios = [
                compute_median_curve(task_runs) / goal
                for task_runs, goal in zip(runs, goals, strict=True)
            ]
            excess = 100 * (np.exp(np.log(ratios).mean(axis=0)) - 1)
            style = "-" if name in SWARMS else "--"
            axes.plot(np.arange(TRIALS) + 1, excess[:TRIALS], style, label=name)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(title=f"{set_name.capitalize()} tasks", xlabel="Evaluations", ylim=(-12, 40))
    panels[0].set_ylabel(f"Error above TPE's at {TRIALS} trials (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    figure.savefig(path, dpi=110)


def main():
    task_names = [name for names in TASK_SETS.values() for name in names]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the directory of public tables")
    parser.add_argument("--task", action="append", choices=task_names, help="default: all")
    parser.add_argument("--seeds", type=int, default=7)
    parser.add_argument("--searchers", nargs="+", choices=SWARMS, default=list(SWARMS))
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--quick", action="store_true", help="stop each run at its goal")
    output.add_argument("--plot", type=Path, help="draw the convergence curves to this file")
    parser.add_argument("--peer", action="append", choices=PEERS, help="only refresh its cache")
    parser.add_argument("--mealpy-python", default=sys.executable, help="a Python with mealpy")
    options = parser.parse_args()
    tasks = [load_task(name, options.data) for name in options.task or task_names]
    options.searchers = list(dict.fromkeys([DEFAULT_SEARCHER, *options.searchers]))
    threadpool_limits(1)
    for name in options.peer or ():
        measure_peer(name, tasks, options.seeds, options.mealpy_python)
    if options.peer:
        return
    peers = json.loads(CACHE.read_text())
    results = {task.name: measure_raysearch(task, peers[task.name], options) for task in tasks}
    print_tables(tasks, peers, results, options)
    if options.plot:
        plot_curves(options.plot, tasks, peers, results)


if __name__ == "__main__":
    main()
