import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.data.leakage import find_leaks
from raysearch.data.training import training_table

FORMULAS = [
    "a",
    "1.19 * a",
    "a * b",
    "100 * a / b",
    "a - c",
    "a * (1 + b / 100)",
    "a * b * c / 1000",
    "a * b / c",
    "10000 * a / (b * c)",
    "a + b + c",
    "a + b - c",
    "a * b + c",
    "a * b / 100 + c",
    "(a + c) * b",
    "10000 * b / (a + c)",
    "a * c * (1 + b / 100)",
]


def generate_features(row_count, noise_count=3, seed=0):
    rng = np.random.default_rng(seed)
    return (
        pd.DataFrame(rng.lognormal(3, 0.6, (row_count, noise_count)))
        .add_prefix("noise")
        .assign(
            a=rng.lognormal(6, 0.6, row_count),
            b=rng.uniform(5, 40, row_count),
            c=rng.lognormal(5.5, 0.5, row_count),
        )
    )


def find_leak_columns(features, y):
    return [set(leak.columns) for leak in find_leaks(features, pd.Series(y, name="y"))]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(("row_count", "missing_share"), [(12, 0), (80, 0.15)])
def test_find_leaks_names_the_columns_despite_rounding(formula, row_count, missing_share):
    features = generate_features(row_count)
    y = features.eval(formula).round(1)
    is_missing = np.random.default_rng(1).random(features.shape) < missing_share
    assert find_leak_columns(features.round(1).mask(is_missing), y) == [set(formula) & set("abc")]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(FORMULAS))
def test_find_leaks_tolerates_mismatches_but_not_noise(seed, formula):
    features = generate_features(60, seed=seed)
    y = features.eval(formula)
    assert find_leak_columns(features, y * np.random.default_rng(1000).lognormal(0, 0.03, 60)) == []
    y = y.where(y.index > 1, 1.3 * y)
    assert find_leak_columns(features, y) == [set(formula) & set("abc")]


def test_find_leaks_searches_a_wide_table():
    features = generate_features(100, noise_count=1000)
    assert find_leak_columns(features, features.eval("a * b * c")) == [{"a", "b", "c"}]


def test_find_leaks_accepts_significant_digits():
    features = generate_features(40)
    y = features.eval("a * b")
    features["a"] = [float(f"{value:.2g}") for value in features["a"]]
    assert find_leak_columns(features, y) == [{"a", "b"}]


@pytest.mark.parametrize("row_count", [50, 500, 20_000])
def test_find_leaks_on_a_rare_binary_target_reports_only_a_copy(row_count):
    rng = np.random.default_rng(0)
    y = (np.arange(row_count) % 16 == 0).astype(float)
    flags = pd.DataFrame(rng.random((row_count, 8)) < 0.05, dtype=float).add_prefix("flag")
    features = generate_features(row_count).join(flags)
    assert find_leak_columns(features, y) == []
    assert find_leak_columns(features.assign(copy=y), y) == [{"copy"}]


def test_training_table_accepts_a_leak_only_through_keep():
    frame = generate_features(30).eval("y = a * b")
    assert len(training_table(frame, target="y", required=["a"], keep=["c"]).leaks) == 1
    table = training_table(frame, target="y", keep=["B"])
    assert table.leaks == []
    assert table.warnings[0].startswith("'a' * 'b' reproduces 'y'.")
