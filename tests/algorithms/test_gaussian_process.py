"""The regressor behind the surrogates, and how a guided search uses it. All data is synthetic."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.algorithms import surrogate_assisted
from raysearch.algorithms.gaussian_process import GaussianProcess
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Real, Space

CUBE = Space(dict.fromkeys("abcdef", Real(0, 1)))
CONDITIONAL = Space(
    {"kernel": Choice(("linear", "rbf")), "gamma": Real(1e-4, 1), "norm": Choice((*"pqr",))},
    {"gamma": {"kernel": ["rbf"]}, "norm": {"kernel": ["rbf"]}},
)


def run_search(search, objective, count):
    candidates = []
    for _ in range(count):
        candidates.append(candidate := search.ask())
        search.tell(candidate.index, objective(candidate))
    return candidates


def score_sphere(candidate):
    return ((candidate.point - 0.3) ** 2).sum()


@settings(max_examples=10, derandomize=True)
@given(st.floats(0, 1), st.floats(0, 1))
def test_predict_ignores_only_inactive_coordinates(gamma, norm):
    process, points = GaussianProcess(CONDITIONAL), np.random.default_rng(0).random((60, 3))
    process.fit(points, points.sum(axis=1))
    mean, std = process.predict(
        np.array([[0.2, gamma, norm], [0.3, 0.1, 0.9], [0.8, 0.1, 0.5], [0.8, 0.9, 0.5]])
    )
    assert (mean[0], std[0]) == pytest.approx((mean[1], std[1]))
    assert mean[3] - mean[2] > 0.4


def test_fit_discounts_a_target_with_a_large_noise_variance():
    points = np.linspace(0, 1, 9)[:, None]
    is_corrupted = np.arange(9) == 4
    process = GaussianProcess(Space({"x": Real(0, 1)}))
    process.fit(points, points[:, 0] + 3 * is_corrupted, 1e3 * is_corrupted)
    assert process.predict(points[[4]])[0] == pytest.approx(0.5, abs=0.05)


def test_search_resolves_the_low_end_of_a_range_that_spans_orders_of_magnitude():
    def score_decay(candidate):
        return (math.log10(candidate.params["decay"]) + 4) ** 2 + candidate.point[1:].sum()

    space = Space({"decay": Real(1e-6, 0.1), **dict.fromkeys("abc", Real(0, 1))})
    assert min(map(score_decay, run_search(Search(space, seed=0), score_decay, 30))) < 0.02


def test_initial_design_tries_every_value_of_a_choice():
    space = Space({"k": Choice((*"pqrst",)), "x": Real(0, 1)})
    for seed in range(5):
        candidates = run_search(Search(space, seed=seed), score_sphere, 5)
        assert {candidate.params["k"] for candidate in candidates} == set("pqrst")


def test_exploration_level_is_high_for_a_smooth_function_and_low_for_a_noisy_one():
    def compute_level(noise_std):
        search, rng = Search(CUBE, seed=0, thorough=False), np.random.default_rng(0)
        run_search(search, lambda candidate: score_sphere(candidate) + rng.normal(0, noise_std), 60)
        return search._sampler.surrogate._compute_exploration_level()

    assert compute_level(0.0) == 1
    assert compute_level(0.3) < 0.2


@pytest.mark.parametrize("thorough", [True, False])
def test_search_samples_many_offspring_only_while_thorough(thorough, monkeypatch):
    monkeypatch.setattr(surrogate_assisted, "MAX_THOROUGH_MOVE_COUNT", 3)
    search, counts = Search(CUBE, seed=0, thorough=thorough), []
    sample_offspring = search._sampler.algorithm.sample_offspring

    def record_count(population, count):
        counts[-1] += count
        return sample_offspring(population, count)

    monkeypatch.setattr(search._sampler.algorithm, "sample_offspring", record_count)
    for _ in range(10):
        counts.append(0)
        run_search(search, score_sphere, 1)
    assert [count > 500 for count in counts if count] == [thorough] * 3 + [False] * 2
