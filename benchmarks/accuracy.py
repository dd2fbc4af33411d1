"""Accuracy of the automatic mode on real tables, on one core.

    python benchmarks/accuracy.py PART --data DIR [TABLE]...

errors    held-out MAPE and CPU seconds, against the peers that accuracy_peers.py recorded
xgboost   `fit --model xgboost` in a fifth of the time of 100 Optuna trials of XGBoost
budget    held-out MAPE with four times the evaluations
shuffled  held-out R² when the targets are shuffled
budgets   bias of totals, and coverage of P80 and of 90% intervals for rows and for programmes
forward   error and coverage on the last two years of the tables with dates, with and without trend

Each table is sampled to 400 rows and split into four folds; metrics use the pooled predictions.
"""

import argparse
import logging
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import optuna
import pandas as pd
from accuracy_peers import RECORD_PATH, create_xgboost, predict_tuned
from cost_tables import FURTHER, MAIN, R_TABLES, TIME_COLUMNS, VALIDATION, load, make_splits
from threadpoolctl import threadpool_limits

import raysearch
from raysearch.config.resolve import DEFAULT_EVALUATIONS
from raysearch.evaluation.metrics import METRICS

PROGRAMME_COUNT, PROGRAMME_ROWS = 5, 10


def predict_raysearch(train, test, target, outer_folds=0, **options):
    with tempfile.TemporaryDirectory() as output_directory:
        options |= {"outer_folds": outer_folds, "workers": 1, "out": output_directory}
        return raysearch.fit(train, target, **options).predict(test.drop(columns=target))


def compute_held_out_score(frame, target, metric="mape", **options):
    rows = pd.concat([predict_raysearch(*split, target, **options) for split in make_splits(frame)])
    return compute_score(frame[target], rows["estimate"], metric)


def compute_score(actual, estimates, metric="mape"):
    return METRICS[metric].compute_score(actual.to_numpy(), estimates.sort_index().to_numpy())


def measure_errors(name, frame, target, arguments):
    peers = pd.read_csv(RECORD_PATH, index_col=["table", "peer"]).sort_index().loc[name]
    started = time.process_time()
    error = compute_held_out_score(frame, target, seed=arguments.seed)
    seconds = (time.process_time() - started) / len(make_splits(frame))
    return {
        "Rows": len(frame),
        "MAPE %": error,
        **peers["mape"],
        "Ratio": error / peers["mape"].min(),
        "CPU s": seconds,
        "CPU ratio to AutoGluon": seconds / peers["cpu_seconds"]["autogluon-log"],
    }


def measure_xgboost(name, frame, target, arguments):
    estimates, peer_estimates, seconds, peer_seconds = [], [], 0.0, 0.0
    for train, test in make_splits(frame):
        started = time.perf_counter()
        predictions = predict_tuned(create_xgboost, train, test, target, 100, fold_count=5)
        peer_estimates.append(pd.Series(predictions, test.index))
        peer_ended = time.perf_counter()
        options = {"model": "xgboost", "time": (peer_ended - started) / 5, "seed": arguments.seed}
        estimates.append(predict_raysearch(train, test, target, **options)["estimate"])
        peer_seconds += peer_ended - started
        seconds += time.perf_counter() - peer_ended
    error, peer_error = (
        compute_score(frame[target], pd.concat(parts)) for parts in (estimates, peer_estimates)
    )
    return {
        "MAPE %": error,
        "Optuna's": peer_error,
        "Ratio": error / peer_error,
        "Time ratio": seconds / peer_seconds,
    }


def measure_budget(name, frame, target, _):
    default_error, extended_error = (
        compute_held_out_score(frame, target, evaluations=n * DEFAULT_EVALUATIONS) for n in (1, 4)
    )
    return {
        "MAPE %": default_error,
        "With 4x": extended_error,
        "Ratio": extended_error / default_error,
    }


def measure_shuffled(name, frame, target, _):
    frame = frame.assign(**{target: np.random.default_rng(0).permutation(frame[target])})
    return {"R²": compute_held_out_score(frame, target, "r2")}


def fit_run(train, target, output_directory, arguments):
    options = {"model": arguments.model, "evaluations": arguments.evaluations}
    return raysearch.fit(train, target, workers=1, out=output_directory, **options)


def measure_budgets(name, frame, target, arguments):
    """Each test fold is also sampled for programmes of up to PROGRAMME_ROWS rows."""
    parts, is_covered = [], []
    for train, test in make_splits(frame):
        with tempfile.TemporaryDirectory() as output_directory:
            run, inputs = (
                fit_run(train, target, output_directory, arguments),
                test.drop(columns=target),
            )
            parts.append(run.predict(inputs, quantiles=[0.8]))
            for seed in range(PROGRAMME_COUNT):
                programme = inputs.sample(min(PROGRAMME_ROWS, len(test)), random_state=seed)
                total = run.predict(programme, total=True).attrs["total"]
                actual_total = test[target][programme.index].sum()
                is_covered.append(total["lower"] <= actual_total <= total["upper"])
    rows, actual = pd.concat(parts).sort_index(), frame[target]
    return {
        "Rows": len(rows),
        "estimate bias %": 100 * (rows["estimate"].sum() / actual.sum() - 1),
        "expected bias %": 100 * (rows["expected"].sum() / actual.sum() - 1),
        "P80 holds %": 100 * (actual <= rows["p80"]).mean(),
        "covered %": 100 * actual.between(rows["lower"], rows["upper"]).mean(),
        "width %": 100 * ((rows["upper"] - rows["lower"]) / actual).median(),
        "totals covered %": 100 * np.mean(is_covered),
    }


def measure_forward(name, frame, target, arguments):
    """Train on the rows up to a cutoff, and test on those of the next two years."""
    column, cutoff = TIME_COLUMNS[name]
    train = frame[frame[column] <= cutoff]
    test = frame[frame[column].between(cutoff, cutoff + 2, inclusive="right")]
    with tempfile.TemporaryDirectory() as output_directory:
        run = fit_run(train, target, output_directory, arguments)
        result, actual, model = {"Rows": len(test)}, test[target], run.model
        without_trend = replace(model, ensemble=replace(model.ensemble, trend=None))
        for label, run.model in [("", model), ("no trend: ", without_trend)]:
            rows = run.predict(test.drop(columns=target))
            result[f"{label}MAPE %"] = 100 * (rows["estimate"] / actual - 1).abs().mean()
            result[f"{label}covered %"] = 100 * actual.between(rows["lower"], rows["upper"]).mean()
    return result


# By part: its function and its default tables.
PARTS = {
    "errors": (measure_errors, R_TABLES),
    "xgboost": (measure_xgboost, VALIDATION),
    "budget": (measure_budget, MAIN),
    "shuffled": (measure_shuffled, MAIN),
    "budgets": (measure_budgets, MAIN | FURTHER),
    "forward": (measure_forward, TIME_COLUMNS),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0, help="for the errors and xgboost parts")
    parser.add_argument("--model", help="for the budgets and forward parts")
    parser.add_argument("--evaluations", type=int, help="for the budgets and forward parts")
    arguments = parser.parse_intermixed_args()
    results = {}
    measure, default_tables = PARTS[arguments.part]
    names = arguments.tables or list(default_tables)
    frame, target = load(names[0], arguments.data)
    predict_raysearch(frame[:20], frame, target, evaluations=8)  # so that imports are not timed
    for name in names:
        result = measure(name, *load(name, arguments.data), arguments)
        if not results:
            print("| Table |", " | ".join(result), "|\n" + "|---" * (len(result) + 1) + "|")
        results[name] = result
        print(
            f"| {name} |", " | ".join(f"{value:.4g}" for value in result.values()), "|", flush=True
        )
    table = pd.DataFrame(results).T
    if "Ratio" in table:
        print(f"\nGeometric mean of the ratios: {geometric_mean(table['Ratio']):.3f}")
    if "R²" in table:
        print(f"\nMean: {table['R²'].mean():.3f}")
    if "P80 holds %" in table:
        print(f"\nMeans of absolute values:\n{table.abs().mean().round(1).to_string()}")
    if "covered %" in table:
        print(f"Covered in all: {np.average(table['covered %'], weights=table['Rows']):.1f}%")


if __name__ == "__main__":
    logging.getLogger("raysearch").setLevel(logging.ERROR)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with threadpool_limits(1):
        main()
