import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from raysearch.data.folds import make_folds, make_holdout_split
from raysearch.evaluation.statistics import (
    SIGNIFICANCE_LEVEL,
    VARIANCE_INFLATION,
    apply_holm_correction,
    compute_mean_ranks,
    run_paired_tests,
)
from raysearch.models.lssvm import fit_lssvm
from raysearch.models.solvers.kernels import predict_kernel_model

ROW_COUNT = 40
LOSSES = arrays(float, (4, 6), elements=st.integers(0, 5))


def make_random_splits(seed):
    return [make_holdout_split(np.arange(ROW_COUNT), 0.2, (seed, repeat)) for repeat in range(11)]


def make_repeated_folds(seed):
    return [
        fold for repeat in range(3) for fold in make_folds(np.arange(ROW_COUNT), 5, (seed, repeat))
    ]


def simulate_held_out_losses(seed, slopes, splitter, power):
    """Return losses of one LS-SVM per slope, fitted on a shared column and that slope's column."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROW_COUNT, 1 + len(slopes)))
    y = x @ [1.0, *slopes] + rng.normal(size=ROW_COUNT)
    splits = splitter(seed)
    losses = np.empty((len(slopes), len(splits)))
    for model in range(len(slopes)):
        inputs = x[:, [0, 1 + model]]
        for split_index, (train, test) in enumerate(splits):
            fitted = fit_lssvm(inputs[train], y[train], np.full(len(train), 20.0), 4.0)
            errors = predict_kernel_model(fitted, inputs[test]) - y[test]
            losses[model, split_index] = np.mean(np.abs(errors) ** power)
    return losses


@pytest.mark.parametrize(("splitter", "power"), [(make_random_splits, 2), (make_repeated_folds, 1)])
def test_paired_tests_bound_the_type_one_error_rate(splitter, power):
    tables = [simulate_held_out_losses(seed, [1, 1], splitter, power) for seed in range(400)]
    assert (
        np.mean(
            [
                run_paired_tests(losses, 8, 32).p_adjusted[0] <= SIGNIFICANCE_LEVEL
                for losses in tables
            ]
        )
        <= SIGNIFICANCE_LEVEL
    )
    # A t-test that assumes independent splits exceeds the level on the same tables.
    assert (
        np.mean([stats.ttest_rel(*losses).pvalue <= SIGNIFICANCE_LEVEL for losses in tables])
        > 3 * SIGNIFICANCE_LEVEL
    )


def test_paired_tests_bound_the_family_wise_error_rate():
    tables = [simulate_held_out_losses(seed, [1] * 5, make_random_splits, 1) for seed in range(200)]
    results = [run_paired_tests(losses, 8, 32) for losses in tables]
    assert (
        np.mean([pairs.p_adjusted.min() <= SIGNIFICANCE_LEVEL for pairs in results])
        <= SIGNIFICANCE_LEVEL
    )
    assert np.mean([pairs.p.min() <= SIGNIFICANCE_LEVEL for pairs in results]) > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize("splitter", [make_random_splits, make_repeated_folds])
def test_paired_tests_detect_a_better_model(splitter):
    results = [
        run_paired_tests(simulate_held_out_losses(seed, [3, 0], splitter, 1), 8, 32)
        for seed in range(60)
    ]
    assert (
        np.mean(
            [
                result.p_adjusted[0] <= SIGNIFICANCE_LEVEL and result.difference[0] < 0
                for result in results
            ]
        )
        > 0.9
    )


def test_paired_tests_inflate_the_variance_of_a_paired_t():
    losses = np.array([[3.0, 4, 5, 3, 6], [4, 6, 5, 5, 9]])
    uncorrected = stats.ttest_rel(*losses).statistic
    corrected = uncorrected / np.sqrt(1 + 5 * VARIANCE_INFLATION / 4)
    assert run_paired_tests(losses, 10, 40).p == pytest.approx(2 * stats.t.sf(abs(corrected), 4))


def test_paired_tests_ignore_rounding_error():
    losses = np.array([[1.0, 2, 3], [1 + 1e-12, 2 + 1e-12, 3 + 1e-12]])
    assert run_paired_tests(losses, 1, 4).p == [1]
    assert list(compute_mean_ranks(losses)) == [1.5, 1.5]


def test_holm_correction_steps_down():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.5])) == pytest.approx(
        [0.09, 0.04, 0.09, 0.5]
    )


@given(LOSSES)
def test_mean_ranks_match_scipy(losses):
    assert compute_mean_ranks(losses) == pytest.approx(stats.rankdata(losses, axis=0).mean(axis=1))


@given(LOSSES, st.sampled_from([2.0**-20, 2.0**30]))
def test_p_values_are_bounded_and_scale_invariant(losses, unit):
    pairs = run_paired_tests(losses, 1, 4)
    assert ((pairs.p >= 0) & (pairs.p <= pairs.p_adjusted) & (pairs.p_adjusted <= 1)).all()
    assert run_paired_tests(losses * unit, 1, 4).p == pytest.approx(pairs.p)
