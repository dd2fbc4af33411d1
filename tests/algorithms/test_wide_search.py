"""Guided search with more than 16 pending trials, where each fit selects a batch."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.algorithms.batch_surrogate import BatchSurrogate
from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.observations import Observations
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Integer, Real, Space

CUBE = Space(dict.fromkeys("abcd", Real(0, 1)))
MIXED = Space({"x": Real(1e-3, 1, log=True), "n": Integer(1, 20), "k": Choice((*"pqrs",))})


def score_sphere(point):
    return ((point - np.linspace(0.2, 0.7, len(point))) ** 2).sum()


def run_search(search, worker_count, trial_count, objective=score_sphere, stored=()):
    """Keep `worker_count` trials pending, and tell their results in a seeded random order."""
    rng, candidates, pending = np.random.default_rng(0), [], []
    while len(candidates) < trial_count and not search.exhausted:
        if len(pending) == worker_count:
            finished = pending.pop(rng.integers(worker_count))
            search.tell(finished.index, objective(finished.point))
        index = len(candidates)
        candidates.append(search.ask(stored[index] if index < len(stored) else None))
        pending.append(candidates[-1])
    return candidates


def get_points(candidates):
    return np.array([candidate.point for candidate in candidates])


def fit_surrogate(pending_points):
    """A surrogate of a one-dimensional parabola with its minimum at 0.5, between two results."""
    observations = Observations(Space({"x": Real(0, 1)}))
    surrogate = BatchSurrogate(observations)
    for index, x in enumerate([0.0, 0.1, 0.25, 0.75, 0.9, 1.0, *pending_points]):
        observations.add_point(np.array([x]), np.array([x]).tobytes())
        if index < 6:
            observations.in_flight.remove(index)
            observations.scores[index] = (x - 0.5) ** 2
    surrogate.fit(list(range(6)))
    surrogate.extend_pool(np.linspace(0.001, 0.999, 201)[:, None])
    return surrogate


@pytest.fixture
def fit_sizes(monkeypatch):
    """The number of modelled results at each fit of a `BatchSurrogate`."""
    sizes, fit = [], BatchSurrogate.fit

    def record_fit(self, indices):
        fit(self, indices)
        sizes.append(len(indices))

    monkeypatch.setattr(BatchSurrogate, "fit", record_fit)
    return sizes


@pytest.mark.parametrize("name", SWARMS)
def test_wide_search_converges_using_only_offspring_of_the_algorithm(name, monkeypatch):
    offspring, sample_offspring = set(), SWARMS[name].sample_offspring

    def record_offspring(self, population, count):
        points = sample_offspring(self, population, count)
        offspring.update(point.tobytes() for point in points.clip(0, 1))
        return points

    monkeypatch.setattr(SWARMS[name], "sample_offspring", record_offspring)
    points = get_points(run_search(Search(CUBE, name, seed=0), 64, 170))
    assert all(point.tobytes() in offspring for point in points[65:])
    assert min(map(score_sphere, points)) < 1e-3  # random search reaches about 0.03


def test_batch_surrogate_avoids_the_oldest_of_many_pending_points():
    other_points = np.linspace(0.91, 0.99, 500)
    [[best]] = fit_surrogate(other_points).select_batch([5.0])
    [[second]] = fit_surrogate([best + 1e-4, *other_points]).select_batch([5.0])
    assert best == pytest.approx(0.5, abs=0.02)
    assert abs(second - best) > 0.05


def test_batch_surrogate_separates_the_points_of_a_batch():
    batch = fit_surrogate([0.95]).select_batch([5.0] * 3)
    assert np.diff(np.sort(batch[:, 0])).min() > 0.05  # the pool's spacing is 0.005


@pytest.mark.parametrize(("worker_count", "is_wide"), [(17, False), (18, True)])
def test_search_selects_batches_only_above_sixteen_pending(worker_count, is_wide, fit_sizes):
    run_search(Search(CUBE, "ga", seed=0), worker_count, 30)
    assert bool(fit_sizes) == is_wide


def test_wide_search_bounds_the_count_and_size_of_fits(fit_sizes):
    run_search(Search(CUBE, "ga", seed=0), 1025, 2025)
    assert len(fit_sizes) <= 15
    assert max(fit_sizes) <= 192


def test_wide_search_discards_a_batch_after_many_results(fit_sizes):
    search = Search(CUBE, "ga", seed=0)
    candidates = [search.ask() for _ in range(200)]
    for start in (0, 50):
        for candidate in candidates[start : start + 50]:
            search.tell(candidate.index, score_sphere(candidate.point))
        search.ask()
    assert fit_sizes == [50, 100]


def test_wide_search_exhausts_a_discrete_space_without_duplicates_or_extra_fits(fit_sizes):
    space = Space({"a": Integer(1, 10), "b": Integer(1, 10), "k": Choice((*"pqr",))})
    candidates = run_search(Search(space, "ga", seed=0), 65, 1000)
    assert len({repr(candidate.params) for candidate in candidates}) == len(candidates) == 300
    assert len(fit_sizes) <= 32


def test_wide_search_replays_stored_points_and_survives_pickling():
    search = Search(MIXED, "issa", seed=0)
    points = get_points(run_search(search, 40, 70))
    replayed = run_search(Search(MIXED, "issa", seed=0), 40, 70, stored=points[:55].tolist())
    np.testing.assert_array_equal(get_points(replayed), points)
    restored = pickle.loads(pickle.dumps(search))
    assert [restored.ask().params for _ in range(9)] == [search.ask().params for _ in range(9)]


def test_wide_search_treats_a_constant_penalty_as_a_failure():
    def run_with_penalty(penalty):
        def objective(point):
            return penalty if point[0] > 0.5 else score_sphere(point)

        return get_points(run_search(Search(CUBE, "ga", seed=0), 32, 90, objective))

    np.testing.assert_array_equal(run_with_penalty(1e9), run_with_penalty(math.nan))


@pytest.mark.filterwarnings("error")
@settings(max_examples=10)
@given(st.sampled_from(list(SWARMS)), st.lists(st.floats(), min_size=20, max_size=20))
def test_wide_search_stays_in_the_unit_cube_for_any_scores(name, scores):
    points = get_points(run_search(Search(MIXED, name, seed=0), 33, 53, lambda _: scores.pop()))
    assert ((points >= 0) & (points <= 1)).all()
