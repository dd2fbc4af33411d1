import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.evaluation.conformal import compute_bounds

KINDS = ["multiplicative", "additive", "zero_inflated", "counts", "signed", "heavy_tailed"]


def sample_rows(kind, row_count, random):
    """Actual values and their estimates."""
    factor, noise = random.normal(size=(2, row_count))
    size, uniform = np.exp(3 + factor), random.uniform(1, 300, row_count)
    return {
        "multiplicative": (size * np.exp(0.25 * noise), size),
        "additive": (np.abs(uniform + 8 * noise), uniform),
        "zero_inflated": (size * np.exp(0.3 * noise) * (uniform > 120), 0.6 * size),
        "counts": (random.poisson(size / 5).astype(float), size / 5),
        "signed": (10 * factor + 2 * np.exp(0.7 * factor) * noise, 10 * factor),
        "heavy_tailed": (size * np.exp(0.4 * random.standard_t(3, row_count)), size),
    }[kind]


def measure_intervals(kind, row_count, repeat_count, coverage=0.9):
    """For fresh rows of repeated calibrations: actual value, estimate, lower and upper bound."""
    random, parts = np.random.default_rng(0), []
    for _ in range(repeat_count):
        actual, held_out = sample_rows(kind, row_count, random)
        fresh, estimate = sample_rows(kind, 300, random)
        min_target = min(actual.min(), fresh.min())
        bounds = compute_bounds(estimate, actual, held_out, min_target, coverage)
        parts.append([fresh, estimate, *bounds])
    return np.hstack(parts)


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_cover_all_terciles_of_estimates_and_of_actual_values(kind):
    actual, estimate, lower, upper = measure_intervals(kind, 400, 15)
    covered = (lower <= actual) & (actual <= upper)
    for third in np.array_split(np.argsort(estimate), 3):
        assert 0.865 < covered[third].mean() < 0.955
    for third in np.array_split(np.argsort(actual), 3):
        assert covered[third].mean() > 0.83


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row_count", [10, 19, 30])
def test_bounds_keep_marginal_coverage_with_few_rows(kind, row_count):
    actual, _, lower, upper = measure_intervals(kind, row_count, 150)
    assert 0.87 < np.mean((lower <= actual) & (actual <= upper)) < 0.94


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.99])
def test_bounds_follow_the_requested_coverage(coverage):
    actual, _, lower, upper = measure_intervals("additive", 600, 15, coverage)
    miss_rate = np.mean((actual < lower) | (upper < actual))
    assert miss_rate == pytest.approx(1 - coverage, abs=0.025, rel=0)


def test_bounds_have_nearly_optimal_width_under_additive_noise():
    _, _, lower, upper = measure_intervals("additive", 400, 5)
    assert np.quantile(upper - lower, [0.1, 0.9]) == pytest.approx(2 * 1.645 * 8, rel=0.25)


def test_bounds_include_zero_for_the_largest_rows_of_a_zero_inflated_target():
    assert not measure_intervals("zero_inflated", 400, 3)[2].any()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(KINDS), st.integers(9, 200), st.integers(0, 99), st.integers(-20, 20))
def test_bounds_enclose_the_estimate_in_any_unit(kind, row_count, seed, power):
    actual, held_out = sample_rows(kind, row_count, np.random.default_rng(seed))
    estimate, unit = np.concatenate([held_out, held_out / 100, held_out * 100]), 2.0**power
    bounds = compute_bounds(estimate, actual, held_out, actual.min(), 0.9)
    assert np.isfinite(bounds).all()
    assert ((bounds[0] <= estimate) & (estimate <= bounds[1])).all()
    scaled = compute_bounds(unit * estimate, unit * actual, unit * held_out, actual.min(), 0.9)
    assert scaled / unit == pytest.approx(bounds, rel=1e-6, abs=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row_count", [9, 100])
@pytest.mark.parametrize("nonzero_count", [0, 1])
@pytest.mark.parametrize("spread", [0, 1])
def test_bounds_are_finite_for_exact_or_constant_estimates(row_count, nonzero_count, spread):
    held_out = spread * np.arange(row_count, dtype=float)
    actual = held_out + (np.arange(row_count) < nonzero_count)
    assert np.isfinite(compute_bounds(held_out, actual, held_out, 0, 0.9)).all()
