"""A synthetic table with every kind of column, and several targets."""

import numpy as np
import pandas as pd

import raysearch

TARGETS = ["cost", "claims", "profit", "is_late", "tier"]


def make_synthetic_table(row_count=400, seed=0):
    rng = np.random.default_rng(seed)
    grades, vendors = rng.integers(3, size=row_count), rng.integers(80, size=row_count)
    cities, years = rng.integers(3, size=row_count), rng.uniform(0, 3, row_count)
    table = pd.DataFrame(
        {
            "length": rng.lognormal(size=row_count).round(2) + 0.1,
            "area [m2]": rng.uniform(0, 90, row_count),
            "area (m2)": rng.normal(size=row_count),
            "index": rng.uniform(1, 2, row_count).round(1),
            "floors": rng.integers(1, 4, row_count),
            "grade": np.array(["Low", "Mid", "High"])[grades],
            "vendor": [f"v{vendor}" for vendor in vendors],
            "city": np.array(["Zürich", "北京", 'St. "John"'])[cities],
            "is_urban": rng.random(row_count) < 0.5,
            "start": pd.Timestamp("2019-06-01") + pd.to_timedelta(years * 365, "D").round("s"),
        }
    )
    is_missing = rng.random(row_count) < 0.15
    signal = np.log(table["length"]) + table["area [m2]"] / 60 + grades / 2 + np.sin(vendors)
    signal += years / 2 + (cities == 1) + is_missing + table["is_urban"].astype(float)
    signal = (signal + rng.normal(0, 0.5, row_count)) / 2
    table.loc[is_missing, "area [m2]"] = np.nan
    table.loc[rng.random(row_count) < 0.1, "grade"] = None
    return table.assign(
        cost=100 * np.exp(signal),
        claims=np.maximum(signal - signal.median(), 0),
        profit=signal - 2,
        is_late=np.where(signal > signal.quantile(0.7), "Yes", "No"),
        tier=pd.qcut(signal, 3, ["silver", "gold", "bronze"]).astype(str),
    )


def make_new_rows():
    """Return rows with unseen labels, other spellings, and missing values in every column."""
    rows = make_synthetic_table(200, seed=1).astype({"is_urban": object})
    rows.loc[::7, ["vendor", "grade", "city"]] = "unseen"
    rows.loc[1::7, ["vendor", "grade", "is_urban"]] = [" V7. ", "HIGH", "yes"]
    rows.loc[2::7, ["length", "area [m2]"]] *= 1000
    return rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)


def fit_run(table, target, output_directory, **options):
    drop = [name for name in TARGETS if name != target]
    options = {"evaluations": 1, "outer_folds": 0, "folds": 2, "workers": 1} | options
    return raysearch.fit(table.drop(columns=drop), target, out=output_directory, **options)


def fit_xgboost(table, target, params, steps, output_directory):
    space = {"n_estimators": 8, "max_depth": 4, "learning_rate": 0.3} | params
    model = {"name": "xgboost", "space": space}
    return fit_run(table, target, output_directory, model=model, preparation=steps)
