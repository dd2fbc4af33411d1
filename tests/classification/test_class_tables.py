"""Reading labels and weights, finding leaks, and stratifying, on synthetic tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.data.folds import make_folds, make_holdout_split
from raysearch.data.training import training_table
from raysearch.errors import InputError
from tests.classification.synthetic import make_synthetic_classes

FEATURES = make_synthetic_classes(60).drop(columns="label")


def read_with_target(values, **options):
    frame = FEATURES.assign(label=[values[index % len(values)] for index in range(60)])
    return training_table(frame, target="label", **options)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, False], [False, True]),
        ([7, -1], [-1, 7]),
        ([1.5, 0.5, np.nan], [0.5, 1.5]),
        (["1", "0"], ["0", "1"]),
        (["<=50K", ">50K"], ["<=50K", ">50K"]),
        (["+", "-"], ["+", "-"]),
        (["0", "1", "0", "1", "0", "1", "unknown"], [0, 1]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["grade 1", "grade 2", "grade 3"], ["grade 1", "grade 2", "grade 3"]),
        (["Late", "On time", "Late", " LATE", "On time", "on  time", "None"], None),
    ],
)
def test_labels_keep_their_type_and_spelling(values, expected):
    table = read_with_target(values)
    assert repr(table.classes) == repr(expected or ["Late", "None", "On time"])
    assert table.notes[0].startswith("The task is classification")


@pytest.mark.parametrize("labels", [(False, True), (2, 10), (0.0, 1.0), ("007", "08"), ("a", "b")])
def test_labels_of_a_text_file_get_the_type_that_they_spell(labels, tmp_path):
    make_synthetic_classes(30, labels).to_csv(tmp_path / "table.csv", index=False)
    assert repr(training_table(tmp_path / "table.csv", target="label").classes) == repr([*labels])


def test_blank_labels_are_left_out_and_named():
    table = read_with_target(["a", "b"] * 29 + [" ", None])
    assert len(table.frame) == 58
    assert "Left out rows 59-60: 'label' is empty." in table.notes


def test_few_whole_numbers_stay_regression_with_a_note():
    table = read_with_target([3, 10, 5])
    assert table.task == "regression"
    assert "--task classification" in table.notes[0]
    assert read_with_target([3, 10, 5], task="classification").classes == [3, 5, 10]
    assert read_with_target([0, 1], task="regression").task_note is None


def test_messy_numbers_stay_regression():
    table = read_with_target([f"{1200 + 37 * n:,} EUR" for n in range(58)] + ["n/a", "tbd"])
    assert (table.task, len(table.frame), table.task_note) == ("regression", 58, None)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["same", "Same"], {}, "only one class, 'same'"),
        ([True], {}, "only one class"),
        ([f"name{n}x" for n in range(60)], {}, "60 different values in 60 rows"),
        (np.linspace(0, 1, 60), {"task": "classification"}, "too many to be classes"),
        (["a", "b"], {"task": "regression"}, "must hold numbers"),
    ],
)
def test_invalid_labels_are_rejected(values, options, message):
    with pytest.raises(InputError, match=message):
        read_with_target(values, **options)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([-1.0] + [1.0] * 59, "negative in row 1"),
        ([1.0, np.nan] + [1.0] * 58, "empty or not a number in row 2"),
        ([np.inf] + [1.0] * 59, "infinite"),
        ([0] * 60, "0 in every row"),
        (["heavy"] * 60, "weight column must hold numbers"),
    ],
)
def test_invalid_weights_are_rejected(weights, message):
    with pytest.raises(InputError, match=message):
        training_table(FEATURES.assign(w=weights), target="first", weight="w")


def test_weight_is_no_feature_and_rows_of_weight_zero_are_left_out():
    frame = make_synthetic_classes(60, ("a", "b", "c"))
    frame["w"] = np.where(frame["label"] == "a", 0, np.arange(60) + 1)
    table = training_table(frame, target="label", weight="w")
    assert (table.features, table.classes) == (["first", "second", "kind"], ["b", "c"])
    assert table.sample_weight.tolist() == frame["w"][frame["w"] > 0].tolist()


def test_columns_that_reveal_the_label_are_found():
    frame = make_synthetic_classes(200)
    assert not training_table(frame, target="label").warnings
    is_yes = frame["label"] == "yes"
    frame["copy"] = np.where(is_yes, "closed", "open")
    frame["refund"] = frame["first"].where(is_yes)
    table = training_table(frame, target="label")
    assert [leak.columns for leak in table.leaks] == [("copy",)]
    assert "'refund' alone all but determines" in table.warnings[1]


def test_copied_rows_share_a_fold_but_coincidences_do_not():
    frame = make_synthetic_classes(60)
    copied = training_table(pd.concat([frame, frame]), target="label").compute_group_ids()
    assert (copied[:60] == copied[60:]).all()
    discrete = training_table(frame[["kind", "label"]], target="label").compute_group_ids()
    assert len(set(discrete)) == 60


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(2, 7), st.integers(0, 99))
def test_stratified_folds_balance_every_class(sizes, fold_count, seed):
    strata = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes))
    folds = make_folds(np.arange(len(strata)), fold_count, seed, strata=strata)
    counts = np.array([np.bincount(strata[test], minlength=len(sizes)) for _, test in folds])
    assert counts.sum(axis=0).tolist() == sizes
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


def test_stratified_splits_keep_groups_whole_and_spread_a_rare_class():
    groups = np.r_[np.arange(150) // 3, np.arange(50, 100)]
    strata = (groups < 5).astype(int)
    splits = make_folds(groups, 5, 0, strata=strata)
    for train, test in [*splits, make_holdout_split(groups, 0.2, 0, strata=strata)]:
        assert not set(groups[train]) & set(groups[test])
        assert strata[test].sum() == 3
