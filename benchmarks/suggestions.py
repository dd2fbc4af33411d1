"""CPU time per suggestion, against Optuna's TPE, after 100 and after 2,000 results.

python benchmarks/suggestions.py
"""

import argparse
import time

import numpy as np
import optuna
from evaluations_peers import suggest_params
from threadpoolctl import threadpool_limits

from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Integer, Real, Space

SPACE = {
    **{f"x{number}": Real(0, 1) for number in range(6)},
    "rate": Real(1e-3, 1, log=True),
    "depth": Integer(1, 10),
    "kind": Choice(("a", "b", "c")),
}
TIMED_STEPS = 50


def compute_loss(params):
    """A synthetic, mostly quadratic objective."""
    quadratic = sum((params[f"x{number}"] - (number + 1) / 8) ** 2 for number in range(6))
    return (
        quadratic
        + abs(params["rate"] - 0.1)
        + abs(params["depth"] - 6) / 9
        + (params["kind"] != "b")
    )


def measure_milliseconds(step):
    start = time.process_time()
    for _ in range(TIMED_STEPS):
        step()
    return (time.process_time() - start) / TIMED_STEPS * 1e3


def measure_tpe(result_count):
    # Random startup trials fill the history faster, and TPE's cost depends only on its length.
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=result_count)
    )

    def step():
        trial = study.ask()
        study.tell(trial, compute_loss(suggest_params(trial, SPACE)))

    for _ in range(result_count):
        step()
    return measure_milliseconds(step)


def measure_raysearch(name, result_count, **mode):
    search = Search(Space(SPACE), name, seed=0, **mode)

    def step():
        candidate = search.ask()
        search.tell(candidate.index, compute_loss(candidate.params))

    for _ in range(result_count):
        step()
    return measure_milliseconds(step)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=int, nargs="+", default=[100, 2000])
    sizes = parser.parse_args().results
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    threadpool_limits(1)
    tpe = np.array([measure_tpe(size) for size in sizes])
    print("| Searcher |", *(f"ms at {size:,} | TPE's over ours |" for size in sizes))
    print("|---" + "|--:|--:" * len(sizes) + "|")
    print("| Optuna TPE |", *(f"{ms:.2f} | |" for ms in tpe))
    modes = {"": {}, ", quick": {"thorough": False}, ", unguided": {"guided": False}}
    for label, mode in modes.items():
        for name in SWARMS:
            timings = np.array([measure_raysearch(name, size, **mode) for size in sizes])
            cells = (
                f"{ms:.2f} | {ratio:.1f}x |"
                for ms, ratio in zip(timings, tpe / timings, strict=True)
            )
            print(f"| {name}{label} |", *cells)


if __name__ == "__main__":
    main()
