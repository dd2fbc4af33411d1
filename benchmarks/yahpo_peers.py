"""Measure Optuna's samplers on the YAHPO tasks, and cache their curves beside this file.

    python benchmarks/yahpo_peers.py --yahpo DIR --peer GP --suite published --seeds 2

Runs that are already cached are skipped. The GP sampler needs PyTorch.
"""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

from evaluations import TRIALS, encode_improvements
from evaluations_peers import run_optuna
from yahpo_tasks import SUITES, load_tasks

CACHE = Path(__file__).with_name("yahpo_peers.json")
SAMPLERS = {"GP": "GPSampler", "TPE": "TPESampler"}


def read_peer_runs():
    """By task and peer, a list of [evaluation number, error] improvements for each seed."""
    return json.loads(CACHE.read_text()) if CACHE.exists() else {}


def measure_peer(name, task, seed_count):
    # The space is flat, because both samplers model only the parameters of every trial jointly.
    flat_task = SimpleNamespace(
        space=task.dimensions, score=lambda params: task.compute_errors([params])[0]
    )
    for seed in range(len(read_peer_runs().get(task.name, {}).get(name, [])), seed_count):
        run = encode_improvements(run_optuna(SAMPLERS[name], flat_task, seed, TRIALS))
        cache = read_peer_runs()
        cache.setdefault(task.name, {}).setdefault(name, []).append(run)
        lines = [json.dumps({key: cache[key]}, separators=",:")[1:-1] for key in cache]
        CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--yahpo", type=Path, required=True, help="directory of the surrogates")
    parser.add_argument("--peer", choices=SAMPLERS, required=True)
    parser.add_argument("--suite", choices=SUITES, default="published")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    for task in load_tasks(arguments.yahpo, arguments.suite):
        measure_peer(arguments.peer, task, arguments.seeds)


if __name__ == "__main__":
    main()
