import numpy as np
import pandas as pd
import pytest

from tests.data.test_target_outliers import find_outlier_indices, generate_projects


@pytest.mark.parametrize(
    ("row_count", "zero_count"), [(12, 1), (12, 2), (24, 2), (60, 2), (61, 3), (100, 3)]
)
def test_isolated_zeros_among_costs_are_excluded(row_count, zero_count):
    frame, indices = generate_projects(row_count), list(range(3, 3 + zero_count))
    frame.loc[indices, "cost"] = 0
    assert find_outlier_indices(frame) == indices


@pytest.mark.parametrize("row_count", [24, 30, 60])
def test_three_zeros_in_a_small_table_are_retained(row_count):
    frame = generate_projects(row_count)
    frame.loc[[3, 4, 5], "cost"] = 0
    assert find_outlier_indices(frame) == []


@pytest.mark.parametrize(("multiplier", "expected"), [(1, []), (1000, [3, 4])])
def test_zeros_are_retained_only_among_small_integers(multiplier, expected):
    frame = generate_projects(40).assign(cost=(np.arange(40) % 5 + 9.0) * multiplier)
    frame.loc[[3, 4], "cost"] = 0
    assert find_outlier_indices(frame) == expected


def test_zeros_are_retained_if_positive_values_approach_zero():
    frame = generate_projects(40)
    frame["cost"] = np.random.default_rng(0).permutation(np.linspace(0.1, 3, 40) ** 2 * 1000.37)
    frame.loc[frame["cost"].nlargest(2).index, "cost"] = 0
    assert find_outlier_indices(frame) == []


def test_zeros_are_excluded_if_features_explain_the_small_values():
    frame = generate_projects(40, length_sigma=2.5)
    assert frame["cost"].min() < frame["cost"].median() / 20
    frame.loc[[3, 4], "cost"] = 0
    assert find_outlier_indices(frame) == [3, 4]


@pytest.mark.parametrize(("row_count", "expected"), [(40, []), (400, [3, 4])])
@pytest.mark.parametrize("is_categorical", [True, False])
def test_zeros_explained_by_a_feature_are_retained_unless_rare(row_count, expected, is_categorical):
    frame = generate_projects(row_count)
    frame.loc[[3, 4], "cost"] = 0
    is_zero = frame["cost"] == 0
    if is_categorical:
        frame["status"] = pd.Categorical(np.where(is_zero, "cancelled", "built"))
    else:
        frame["damage"] = np.random.default_rng(0).random(row_count) + ~is_zero
    assert find_outlier_indices(frame) == expected
