"""One search on many simulated workers: trials and time to a regret, and worker utilisation.

    python benchmarks/wide_search.py --yahpo DIR [--cache DIR]

Needs optuna and onnxruntime. Durations are log-normal with sigma 1, and results are told as they
arrive. Optuna takes about eight CPU minutes, which `--cache` saves on later runs.
"""

import argparse
import heapq
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from yahpo_tasks import SUITES, load_tasks

from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Integer

WORKER_COUNT, TRIAL_COUNT, SERIAL_TRIAL_COUNT = 64, 256, 100
PEERS = {"tpe": False, "tpe-liar": True}  # the value of `constant_liar`
PEER_TRIAL_COUNT = 512
TIMES = np.arange(0.05, 10.01, 0.05)  # in median durations
GOAL_TIMES = (5, 10)
LARGE_WORKER_COUNT, MEDIAN_SECONDS, SIMULATED_SECONDS = 1024, 10, 120


def create_search(name, space, seed):
    """Return an `ask` function that gives an index and parameters, and a `tell` function."""
    if name not in PEERS:
        search = Search(space, name, seed=seed)
        return lambda: ((candidate := search.ask()).index, candidate.params), search.tell
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def convert_dimension(dimension):
        if isinstance(dimension, Choice):
            return CategoricalDistribution(dimension.values)
        distribution = IntDistribution if isinstance(dimension, Integer) else FloatDistribution
        return distribution(dimension.low, dimension.high, log=dimension.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=PEERS[name])
    study = optuna.create_study(sampler=sampler)
    distributions = {key: convert_dimension(value) for key, value in space.dimensions.items()}
    return lambda: ((trial := study.ask(distributions)).number, trial.params), study.tell


def simulate_search(name, task, repeat, worker_count, trial_count):
    """One row per trial, in order of start: its error, start time and finish time."""
    seed = 100 * int(task.instance) + repeat
    ask, tell = create_search(name, task.space, seed)
    rng, running, trials, now = np.random.default_rng([seed, 1]), [], [], 0.0
    for _ in range(trial_count):
        if len(running) == worker_count:
            now, index = heapq.heappop(running)
            tell(index, trials[index][0])
        index, params = ask()
        trials.append((task.compute_errors([params])[0], now, now + rng.lognormal()))
        heapq.heappush(running, (trials[-1][2], index))
    return np.array(trials)


def simulate_peer(name, task, repeat, cache_directory):
    sizes = WORKER_COUNT, PEER_TRIAL_COUNT
    if cache_directory is None:
        return simulate_search(name, task, repeat, *sizes)
    path = cache_directory / f"{name}-{task.name}-{sizes[0]}-{sizes[1]}-{repeat}.npy"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        np.save(path, simulate_search(name, task, repeat, *sizes))
    return np.load(path)


def simulate_suite(name, tasks, repeat_count, worker_count, trial_count):
    return [
        (task, simulate_search(name, task, repeat, worker_count, trial_count))
        for task in tasks
        for repeat in range(repeat_count)
    ]


def compute_regret_by_trial(runs):
    """The geometric mean regret of the best of the first 1, 2, ... trials started."""
    curves = [task.compute_log_regret(np.minimum.accumulate(trials[:, 0])) for task, trials in runs]
    return np.exp(np.mean(curves, axis=0))


def compute_regret_by_time(runs):
    """The geometric mean regret of the best trial finished by each of `TIMES`."""
    curves = [
        task.compute_log_regret(np.where(trials[:, 2] <= TIMES[:, None], trials[:, 0], 1).min(1))
        for task, trials in runs
    ]
    return np.exp(np.mean(curves, axis=0))


def find_crossing(steps, regrets, goal):
    """The first of `steps` whose regret is at most `goal`, or infinity."""
    return min(steps[regrets <= goal], default=np.inf)


def measure_utilisation(name, task):
    """The busy fraction of the workers, and the CPU milliseconds per ask and tell.

    The driver is serial, and its measured CPU time advances the simulated clock.
    """
    ask, tell = create_search(name, task.space, 0)
    rng, errors = np.random.default_rng(0), []
    events = [(0.0, -1)] * LARGE_WORKER_COUNT  # when each worker is free, and its trial's index
    now = busy_seconds = cpu_seconds = 0.0
    while (now := max(now, events[0][0])) < SIMULATED_SECONDS:
        start = time.process_time()
        if (index := heapq.heappop(events)[1]) >= 0:
            tell(index, errors[index])
        index, params = ask()
        elapsed = time.process_time() - start
        now, cpu_seconds = now + elapsed, cpu_seconds + elapsed
        errors.append(task.compute_errors([params])[0])
        duration = MEDIAN_SECONDS * rng.lognormal()
        busy_seconds += min(duration, max(0.0, SIMULATED_SECONDS - now))
        heapq.heappush(events, (now + duration, index))
    return busy_seconds / (LARGE_WORKER_COUNT * SIMULATED_SECONDS), 1e3 * cpu_seconds / len(errors)


def print_table(header, rows):
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def report_trial_counts(wide_runs, tasks, repeat_count):
    rows = []
    for name, runs in wide_runs.items():
        serial_runs = simulate_suite(name, tasks, repeat_count, 1, SERIAL_TRIAL_COUNT)
        goal, regrets = compute_regret_by_trial(serial_runs)[-1], compute_regret_by_trial(runs)
        count = find_crossing(np.arange(1, TRIAL_COUNT + 1), regrets, goal)
        rows.append([name, f"{goal:.4f}", f"{regrets[-1]:.4f}", f"{count:.0f}"])
    serial, wide = f"{SERIAL_TRIAL_COUNT} serial", f"{TRIAL_COUNT} on {WORKER_COUNT} workers"
    print_table(["Searcher", f"Regret, {serial}", f"Regret, {wide}", "Trials to match"], rows)


def report_speedups(wide_runs, tasks, repeat_count, cache_directory):
    curves = {name: compute_regret_by_time(runs) for name, runs in wide_runs.items()}
    rows = []
    for peer in PEERS:
        runs = [
            (task, simulate_peer(peer, task, repeat, cache_directory))
            for task in tasks
            for repeat in range(repeat_count)
        ]
        regrets = compute_regret_by_time(runs)
        for goal in regrets[np.searchsorted(TIMES, np.array(GOAL_TIMES) - 1e-6)]:
            peer_time = find_crossing(TIMES, regrets, goal)
            times = [find_crossing(TIMES, curve, goal) for curve in curves.values()]
            cells = [f"{own_time:.2f} ({peer_time / own_time:.1f}x)" for own_time in times]
            rows.append([peer, f"{goal:.4f}", f"{peer_time:.2f}", *cells])
    print_table(["Peer", "Regret", "Peer's time", *curves], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--yahpo", type=Path, required=True, help="directory of the surrogates")
    parser.add_argument("--cache", type=Path, help="directory for Optuna's trials")
    parser.add_argument("--suite", choices=SUITES, default="held-out")
    parser.add_argument("--searchers", nargs="+", choices=SWARMS, default=list(SWARMS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=2)
    arguments = parser.parse_args()
    threadpool_limits(1)
    tasks = load_tasks(arguments.yahpo, arguments.suite)
    wide_runs = {
        name: simulate_suite(name, tasks, arguments.seeds, WORKER_COUNT, TRIAL_COUNT)
        for name in arguments.searchers
    }
    report_trial_counts(wide_runs, tasks, arguments.seeds)
    report_speedups(wide_runs, tasks, arguments.peer_seeds, arguments.cache)
    rows = []
    for name in arguments.searchers:
        utilisation, milliseconds = measure_utilisation(name, tasks[-1])
        rows.append([name, f"{utilisation:.1%}", f"{milliseconds:.2f}"])
    print_table(["Searcher", f"Busy, {LARGE_WORKER_COUNT:,} workers", "CPU ms per trial"], rows)


if __name__ == "__main__":
    main()
