import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.data.readers.examples import EXAMPLES
from raysearch.data.target_outliers import find_target_outliers
from raysearch.data.training import training_table

CORRUPTIONS = {
    "zero": lambda cost: 0,
    "cent": lambda cost: 0.01,
    "one": lambda cost: 1,
    "minus one": lambda cost: -1,
    "nines": lambda cost: 999_999_999,
    "times 1000": lambda cost: cost * 1000,
    "divided by 1000": lambda cost: cost / 1000,
}
CLEAN_TARGETS = {
    "log-normal": lambda rng, size: rng.lognormal(10, 2, size),
    "Pareto": lambda rng, size: 1 + rng.pareto(1.5, size),
    "exponential": lambda rng, size: rng.exponential(5, size),
    "Poisson": lambda rng, size: rng.poisson(4, size),
    "negative binomial": lambda rng, size: rng.negative_binomial(2, 0.04, size),
    "zero-inflated": lambda rng, size: rng.lognormal(10, 1, size) * (rng.random(size) > 0.3),
    "crossing zero": lambda rng, size: rng.normal(2, 1, size),
    "rare event": lambda rng, size: np.arange(size) % 30 == 0,
}


def generate_projects(row_count, seed=0, length_sigma=0.6):
    rng = np.random.default_rng(seed)
    length = rng.lognormal(2, length_sigma, row_count)
    lane_count = rng.choice([2.0, 4.0, 6.0], row_count)
    terrain = pd.Categorical(rng.choice(["flat", "hilly"], row_count))
    rate = np.where(terrain == "hilly", 14_000, 10_000) * rng.lognormal(0, 0.1, row_count)
    cost = (length * lane_count * rate).round()
    return pd.DataFrame({"length": length, "lanes": lane_count, "terrain": terrain, "cost": cost})


def find_outlier_indices(frame):
    mask = find_target_outliers(frame.drop(columns="cost"), frame["cost"].to_numpy(dtype=float))
    return np.flatnonzero(mask).tolist()


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(("row_count", "bad_count"), [(12, 1), (30, 3), (100_000, 7)])
def test_outliers_are_exactly_the_corrupted_rows(corruption, row_count, bad_count):
    if (corruption, row_count) == ("zero", 30):
        bad_count = 2  # three zeros in 30 rows are a zero-inflated target
    frame, indices = generate_projects(row_count), list(range(3, 3 + bad_count))
    frame.loc[indices, "cost"] = CORRUPTIONS[corruption](frame["cost"][indices])
    assert find_outlier_indices(frame) == indices


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 39), st.sampled_from(list(CORRUPTIONS)))
def test_outliers_are_found_at_any_index(seed, index, corruption):
    frame = generate_projects(40, seed)
    assert find_outlier_indices(frame) == []
    frame.loc[index, "cost"] = CORRUPTIONS[corruption](frame["cost"][index])
    assert find_outlier_indices(frame) == [index]


def test_outliers_include_a_typo_inside_the_target_range():
    frame = generate_projects(80, length_sigma=2.5)
    index = frame["cost"].idxmin()
    frame.loc[index, "cost"] *= 1000
    assert frame["cost"][index] < frame["cost"].max()
    assert find_outlier_indices(frame) == [index]


def test_outliers_include_a_placeholder_in_a_signed_target():
    frame = generate_projects(60)
    frame["cost"] -= frame["cost"].median()
    frame.loc[5, "cost"] = 999_999_999
    assert find_outlier_indices(frame) == [5]


@pytest.mark.parametrize("columns", [["length", "cost"], ["length"]])
def test_outliers_exclude_a_row_with_an_extreme_feature(columns):
    frame = generate_projects(30)
    frame.loc[4, columns] *= 1000
    assert find_outlier_indices(frame) == []


def test_outliers_exclude_an_expensive_category():
    frame = generate_projects(40)
    frame["terrain"] = frame["terrain"].cat.add_categories("undersea")
    frame.loc[[4, 9], "terrain"] = "undersea"
    frame.loc[[4, 9], "cost"] *= 500
    assert find_outlier_indices(frame) == []


@pytest.mark.parametrize("distribution", CLEAN_TARGETS)
def test_outliers_are_absent_from_clean_distributions(distribution):
    frame = generate_projects(100)
    for seed in range(10):
        cost = CLEAN_TARGETS[distribution](np.random.default_rng([1, seed]), len(frame))
        assert find_outlier_indices(frame.assign(cost=cost)) == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_training_table_accepts_all_examples(name):
    table = training_table(f"example:{name}", target=EXAMPLES[name].target)
    assert (table.excluded_rows, table.leaks) == ([], [])


def test_training_table_equals_the_table_without_the_outlier():
    frame = generate_projects(30).assign(year=np.arange(30) // 3 + 2000)
    index = frame["length"].idxmax()
    expected = training_table(frame.drop(index), target="cost", order_by="year")
    frame.loc[index, "cost"] = 0
    table = training_table(frame, target="cost", order_by="year")
    pd.testing.assert_frame_equal(table.frame, expected.frame)
    assert table.schema == expected.schema
    assert table.excluded_rows == [index + 1]
    assert f"Left out row {index + 1}: 'cost' is 0," in table.notes[0]
    assert len(training_table(frame, target="cost", keep=["Cost"]).frame) == 30
