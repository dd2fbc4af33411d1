import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from raysearch.data.folds import compute_group_ids, make_folds, make_holdout_split
from raysearch.errors import InputError

GROUP_IDS = st.lists(st.integers(100, 125), min_size=4, max_size=60).map(np.array)


def test_group_ids_merge_duplicates_and_groups():
    frame = pd.DataFrame(
        {
            "x": [0.0, -0.0, np.nan, -np.nan, 5, 6, 7, 8],
            "y": 1.0,
            "site": pd.Categorical(["a", "b", "b", "c", "c", "d", None, None]),
        }
    )
    assert compute_group_ids(frame[["x", "y"]], None).tolist() == [0, 0, 1, 1, 2, 3, 4, 5]
    assert compute_group_ids(frame, "site").tolist() == [0, 0, 0, 0, 0, 1, 2, 3]
    assert compute_group_ids(pd.DataFrame({"x": [1.0, 2.0], "y": [2.0, 1.0]}), None).tolist() == [
        0,
        1,
    ]


@given(GROUP_IDS, st.integers(2, 8) | st.just("loo"), st.integers(0, 99))
def test_folds_partition_the_rows(group_ids, count, seed):
    sizes = np.unique(group_ids, return_counts=True)[1]
    assume(len(sizes) > 1)
    folds = make_folds(group_ids, count, seed)
    assert len(folds) == (len(sizes) if count == "loo" else min(count, len(sizes)))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(group_ids)))
    assert np.ptp([len(test) for _, test in folds]) <= sizes.max()
    for train, test in folds:
        assert len(train) + len(test) == len(group_ids)
        assert len(test)
        assert not set(group_ids[train]) & set(group_ids[test])


def test_folds_are_determined_by_the_seed():
    def get_first_test_fold(seed):
        return make_folds(np.arange(30), 5, seed)[0][1].tolist()

    assert get_first_test_fold([1, 2]) == get_first_test_fold([1, 2]) != get_first_test_fold([1, 3])


@given(st.lists(st.integers(0, 12), min_size=8, max_size=40), st.integers(2, 6) | st.just("loo"))
def test_ordered_splits_train_on_earlier_rows(times, count):
    order = np.array([-2, -1, *times, 13, 14])
    group_ids = np.arange(len(order))
    group_ids[3] = group_ids[2]
    for train, test in [
        *make_folds(group_ids, count, 0, order),
        make_holdout_split(group_ids, 0.3, 0, order),
    ]:
        assert order[train].max() < order[test].min()
        assert not set(group_ids[train]) & set(group_ids[test])


def test_ordered_folds_have_equal_sizes():
    folds = make_folds(np.arange(30), 5, 0, np.arange(30)[::-1])
    assert [(len(train), len(test)) for train, test in folds] == [(5 * k, 5) for k in range(1, 6)]


def test_holdout_split_respects_size_and_groups():
    assert make_holdout_split(np.arange(22), 4, 0, last=True)[1].tolist() == [18, 19, 20, 21]
    train, test = make_holdout_split(np.arange(40) // 2, 0.2, 0)
    assert (len(train), len(test)) == (32, 8)
    assert not set(train // 2) & set(test // 2)


def test_splits_reject_impossible_requests():
    with pytest.raises(InputError, match="one group"):
        make_folds(np.zeros(9), 5, 0)
    with pytest.raises(InputError, match="forward in time"):
        make_folds(np.arange(9), 5, 0, np.zeros(9))
    with pytest.raises(InputError, match="9 of 9 rows"):
        make_holdout_split(np.arange(9), 9, 0)
