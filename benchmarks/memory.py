"""Peak memory of `fit` and `predict` on a synthetic table in partitioned Parquet. Linux only.

    python benchmarks/memory.py [--rows 5000000] [--workers 8] [--engine local] [--evaluations 24]
        [--trees N]

Memory is the proportional set size (PSS) summed over the process tree, which counts a shared page
once. Each command also runs on a short table, whose peak is the constant part.
`--trees` searches only XGBoost, with that many trees per fit, which takes far less time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

COLUMN_COUNT, PARTITION_COUNT, BASELINE_ROWS = 20, 10, 20_000
SAMPLING_SECONDS = 0.25
MEGABYTE = 10**6


def write_synthetic_table(directory, row_count):
    """Write COLUMN_COUNT float64 columns, the last of which is the target."""
    directory.mkdir()
    rng = np.random.default_rng(0)
    for index in range(PARTITION_COUNT):
        x = rng.normal(size=(row_count // PARTITION_COUNT, COLUMN_COUNT - 1))
        frame = pd.DataFrame(x).add_prefix("x")
        frame["y"] = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + rng.normal(size=len(x))
        frame.to_parquet(directory / f"part-{index}.parquet", use_dictionary=False)


def measure_peak_bytes(*arguments):
    """Run a raysearch command, and return the peak of its process tree's summed PSS."""
    command = [sys.executable, "-m", "raysearch", *map(str, arguments)]
    peak_bytes = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            total_bytes = 0
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    total_bytes += member.memory_full_info().pss
            peak_bytes = max(peak_bytes, total_bytes)
            time.sleep(SAMPLING_SECONDS)
    if process.returncode:
        raise SystemExit(f"{command} exited with status {process.returncode}.")
    return peak_bytes


def measure_commands(directory, row_count, settings):
    table, run = directory / f"table-{row_count}", directory / f"run-{row_count}"
    write_synthetic_table(table, row_count)
    experiment, output = directory / "experiment.yaml", directory / "predictions.parquet"
    experiment.write_text(json.dumps(settings | {"data": str(table), "target": "y"}))
    return {
        "fit": measure_peak_bytes("run", experiment, "--out", run),
        "predict": measure_peak_bytes("predict", run, table, "--out", output),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--engine", default="local", choices=["local", "ray"])
    parser.add_argument("--evaluations", type=int, default=24)
    parser.add_argument("--trees", type=int)
    arguments = parser.parse_args()
    settings = {name: getattr(arguments, name) for name in ("workers", "engine", "evaluations")}
    if arguments.trees:
        settings["models"] = [{"name": "xgboost", "space": {"n_estimators": arguments.trees}}]
    with tempfile.TemporaryDirectory() as directory:
        baselines, peaks = (
            measure_commands(Path(directory), row_count, settings)
            for row_count in (BASELINE_ROWS, arguments.rows)
        )
    table_bytes = 8 * arguments.rows * COLUMN_COUNT
    print(f"Synthetic table: {arguments.rows:,} x {COLUMN_COUNT}, {table_bytes / MEGABYTE:,.0f} MB")
    print(f"| Command | Peak, MB | Peak on {BASELINE_ROWS:,} rows, MB | Difference, in tables |")
    print("|---|---|---|---|")
    for name, peak in peaks.items():
        sizes = f"{peak / MEGABYTE:,.0f} | {baselines[name] / MEGABYTE:,.0f}"
        print(f"| {name} | {sizes} | {(peak - baselines[name]) / table_bytes:.2f} |")


if __name__ == "__main__":
    main()
