"""How busy one search keeps its workers, and what it costs the driver.

    python benchmarks/scale.py [--parts throughput utilisation virtual long] [--small]

throughput   candidates a second on a cheap LS-SVM, beside stock Tune with reuse_actors
utilisation  log-normal trials on real workers (32 need about 14 GB), beside Tune with OptunaSearch
virtual      log-normal trials on 1,024 simulated workers, with the driver's real CPU time
long         the driver's time and memory from 10,000 to 100,000 candidates

Workers only sleep in `utilisation`, so a small machine can hold many. Their busy fraction is
measured over a window that opens once all have started, or after 20 s plus 2 s for each.
"""

import argparse
import io
import os
import tempfile
import threading
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
from scale_objectives import DIMENSIONS, SPACE, sleep_and_evaluate

import raysearch
from raysearch.backends.ray.backend import RayBackend
from raysearch.backends.ray.embedded import (
    ISOLATION_ENVIRONMENT,
    override_environment,
    start_embedded_ray,
)
from raysearch.backends.virtual import VirtualBackend, VirtualClock
from raysearch.config.invocation import Invocation
from raysearch.report.progress import ProgressDisplay
from raysearch.runner import Runner

WINDOW_SECONDS, START_TIMEOUT_SECONDS, MEDIAN_SECONDS = 12.0, 20.0, 0.5
VIRTUAL_WORKERS, VIRTUAL_MEDIAN_SECONDS = 1024, 10.0


class Sample(NamedTuple):
    wall_time: float
    cpu_time: float
    candidate_count: int
    megabytes: float


def make_synthetic_table():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, (40, 8))
    return x, x[:, :3].prod(axis=1) + rng.normal(0, 0.1, 40)


def make_lssvm_settings(evaluations, outer_folds):
    x, y = make_synthetic_table()
    frame = pd.DataFrame(x).add_prefix("x").assign(cost=y)
    search = {"model": "lssvm", "evaluations": evaluations, "outer_folds": outer_folds}
    return {"data": frame, "target": "cost"} | search


def sample_run(settings, worker_count, engine="ray"):
    """Return the run's samples, and the fraction of its candidates that were not duplicates."""
    driver = psutil.Process()
    samples = [Sample(time.time(), time.process_time(), 0, 0)]

    def record_sample(_, snapshot):
        megabytes = driver.memory_info().rss / 2**20
        samples.append(
            Sample(time.time(), time.process_time(), snapshot.evaluation_count, megabytes)
        )

    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(ProgressDisplay, "update_progress", record_sample),
        patch.object(RayBackend, "_count_driver_threads", lambda _: 0),  # only Ray evaluates
    ):
        run = raysearch.run(settings, engine=engine, workers=worker_count, out=directory)
        return samples, (run.trials["seconds"] > 0).mean()


def run_stock_tuner(trainable, space, **settings):
    """Return the end time of each trial."""
    from ray import tune

    end_times = []

    class RecordEndTime(tune.Callback):
        def on_trial_complete(self, *_, **__):
            end_times.append(time.time())

    class StopFileStopper(tune.Stopper):
        def __call__(self, *_):
            return False

        def stop_all(self):
            return "log_directory" in space and Path(space["log_directory"], "stop").exists()

    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(metric="loss", mode="min", reuse_actors=True, **settings),
            run_config=tune.RunConfig(
                storage_path=directory,
                callbacks=[RecordEndTime()],
                stop=StopFileStopper(),
                verbose=0,
            ),
        ).fit()
    return end_times


def compute_busy_fraction(intervals, worker_count, start_time, end_time):
    busy_seconds = np.diff(np.clip(intervals, start_time, end_time)).sum()
    return busy_seconds / worker_count / (end_time - start_time)


@contextmanager
def measure_utilisation(worker_count):
    """Yield the constants for `sleep_and_evaluate`, and figures that are set on exit."""
    figures, start_time, is_over = {}, time.time(), threading.Event()
    with tempfile.TemporaryDirectory() as directory:

        def time_window():
            deadline = start_time + START_TIMEOUT_SECONDS + 2 * worker_count
            while len(os.listdir(directory)) < worker_count and not is_over.wait(0.1):
                if os.listdir(directory) and time.time() > deadline:
                    break
            figures["opened"] = time.time()
            is_over.wait(WINDOW_SECONDS)
            figures["closed"] = time.time()
            Path(directory, "stop").touch()

        timer = threading.Thread(target=time_window)
        timer.start()
        try:
            yield {"log_directory": directory, "median_seconds": MEDIAN_SECONDS}, figures
        finally:
            is_over.set()
            timer.join()
        sleeps = np.vstack([np.loadtxt(file, ndmin=2) for file in Path(directory).glob("*.sleeps")])
    busy = compute_busy_fraction(sleeps, worker_count, figures["opened"], figures["closed"])
    figures["cells"] = f"{busy:.1%}", f"{figures['opened'] - start_time:.0f}"


def start_table(*headings):
    def print_row(*cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print()
    print_row(*headings)
    print_row(*["---"] * len(headings))
    return print_row


def report_throughput(is_small):
    x, y = make_synthetic_table()
    distances = ((x[:, None] - x) ** 2).sum(axis=2)

    def evaluate_lssvm(config):
        """Closed-form validation, so that the peer's candidates cost no more than ours."""
        kernel = np.exp(-distances / (2 * config["sigma"] ** 2)) + 1
        inverse = np.linalg.inv(kernel + np.eye(len(y)) / config["C"])
        return {"loss": float(np.abs(inverse @ y / inverse.diagonal() / y).mean())}

    print_row = start_table("Two workers", "Candidates a second", "Ratio", "Workers' start-up (s)")
    with start_embedded_ray(2):
        from ray import tune

        start_time = time.time()
        space = {"C": tune.loguniform(0.1, 1000), "sigma": tune.loguniform(0.1, 10)}
        end_times = run_stock_tuner(evaluate_lssvm, space, num_samples=60 if is_small else 300)
        steady = end_times[len(end_times) // 3 :]
        peer_rate = (len(steady) - 1) / (steady[-1] - steady[0])
        startup = f"{end_times[0] - start_time:.1f}"
        print_row("Tune, `reuse_actors=True`", f"{peer_rate:,.0f}", "1x", startup)
        total = 3000 if is_small else 12_000
        function = {"objective": "scale_objectives:evaluate_quadratic", "space": SPACE}
        for name, settings, count in (
            ("six searches (the default)", make_lssvm_settings(total // 6, 5), total),
            ("one search", make_lssvm_settings(total, 0), total),
            ("a function, with the surrogate", function | {"evaluations": total // 6}, total // 6),
        ):
            samples, unique_fraction = sample_run(settings, 2)
            first, *_, last = (sample for sample in samples if 0 < sample.candidate_count < count)
            rate = (last.candidate_count - first.candidate_count) / (
                last.wall_time - first.wall_time
            )
            rate *= unique_fraction
            startup = f"{first.wall_time - samples[0].wall_time:.1f}"
            print_row(f"raysearch, {name}", f"{rate:,.0f}", f"{rate / peer_rate:.0f}x", startup)


def measure_search(worker_count, engine):
    with measure_utilisation(worker_count) as (constants, figures):
        search = {"objective": "scale_objectives:sleep_and_evaluate", "space": SPACE | constants}
        sample_run(search | {"stop_at": -0.5, "evaluations": 100_000}, worker_count, engine)
    return figures["cells"]


def measure_optuna_search(worker_count):
    import optuna
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with measure_utilisation(worker_count) as (constants, figures):
        run_stock_tuner(
            lambda config: {"loss": sleep_and_evaluate(config)},
            {name: tune.uniform(0, 1) for name in DIMENSIONS} | constants,
            search_alg=OptunaSearch(seed=0),
            num_samples=-1,
            max_concurrent_trials=worker_count,
        )
    return figures["cells"]


def report_utilisation(is_small):
    print_row = start_table("Workers", "Busy", "Start-up (s)", "Tune with Optuna", "Start-up (s)")
    print_row("8 local", *measure_search(8, "local"), "", "")
    for worker_count in (2,) if is_small else (8, 32):
        with start_embedded_ray(worker_count):
            cells = *measure_search(worker_count, "ray"), *measure_optuna_search(worker_count)
        print_row(f"{worker_count} on Ray", *cells)


def report_virtual(is_small):
    """Measured from the first trial's start to the last one's, after which no work is left."""
    clock, rng, backends = VirtualClock(counts_cpu_time=True), np.random.default_rng(0), []

    def select_backend(request, _):
        def get_duration(_):
            return VIRTUAL_MEDIAN_SECONDS * rng.lognormal()

        backends.append(VirtualBackend(request.context, clock, VIRTUAL_WORKERS, get_duration))
        return backends[0]

    count = VIRTUAL_WORKERS * (2 if is_small else 10)
    settings = {"objective": "scale_objectives:evaluate_quadratic", "space": SPACE}
    start_time = time.process_time()
    with tempfile.TemporaryDirectory() as directory:
        runner = Runner(Invocation(start_time=0.0), select_backend, clock)
        runner.start_run(settings, {"evaluations": count, "out": directory})
    milliseconds = 1000 * (time.process_time() - start_time) / count
    intervals = np.array(backends[0].intervals)
    busy = compute_busy_fraction(intervals, VIRTUAL_WORKERS, intervals[0, 0], intervals[-1, 0])
    print_row = start_table("Simulated workers", "Trials", "Busy", "Driver ms a trial")
    print_row(f"{VIRTUAL_WORKERS:,}", f"{count:,}", f"{busy:.1%}", f"{milliseconds:.2f}")


def report_long(is_small):
    total = 30_000 if is_small else 100_000
    with start_embedded_ray(2):
        samples, _ = sample_run(make_lssvm_settings(total, 0), 2)
    print_row = start_table("Candidates", "Driver ms a candidate", "Driver memory (MB)")
    for end in (total // 10, total // 2, total):
        first, *_, last = (s for s in samples if end - total // 15 <= s.candidate_count < end)
        seconds = (last.cpu_time - first.cpu_time) / (last.candidate_count - first.candidate_count)
        print_row(f"{end:,}", f"{1000 * seconds:.3f}", f"{last.megabytes:.0f}")


if __name__ == "__main__":
    reports = (report_throughput, report_utilisation, report_virtual, report_long)
    parts = {report.__name__.removeprefix("report_"): report for report in reports}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--small", action="store_true", help="only check that it runs")
    arguments = parser.parse_args()
    benchmark_directory = str(Path(__file__).parent.absolute())
    python_path = os.pathsep.join(filter(None, [benchmark_directory, os.getenv("PYTHONPATH")]))
    # Isolated from the start, so that this process may start one Ray after another.
    variables = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": python_path}
    with override_environment(ISOLATION_ENVIRONMENT | variables):
        for name in arguments.parts:
            parts[name](arguments.small)
