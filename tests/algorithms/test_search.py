"""The suite that every algorithm passes, in every mode."""

import math
import pickle
import subprocess
import sys
from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.algorithms import ALGORITHMS
from raysearch.algorithms.gaussian_process import warp_scores
from raysearch.algorithms.minimise import SWARMS
from raysearch.algorithms.observations import Observations
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Integer, Real, Space
from raysearch.algorithms.surrogate import ResultWindow, SequentialSurrogate
from raysearch.errors import InputError

MODES = {"published": {"published": True}, "steady": {"guided": False}, "guided": {}}
CUBE = Space(dict.fromkeys("abcdef", Real(0, 1)))
MIXED = Space({"x": Real(1e-3, 1, log=True), "n": Integer(1, 20), "k": Choice((*"pqrs",))})
OPTIMUM = np.array([0.15, 0.8, 0.3, 0.9, 0.65, 0.2])

every_algorithm = pytest.mark.parametrize("name", ALGORITHMS)
every_swarm = pytest.mark.parametrize("name", SWARMS)
every_mode = pytest.mark.parametrize("mode", MODES)


def score_sphere(candidate):
    return ((candidate.point - OPTIMUM) ** 2).sum()


def score_ripples(candidate):
    offset = candidate.point - OPTIMUM[::-1]
    return (abs(offset) * np.arange(1, 7) + 0.05 * (1 - np.cos(25 * offset))).sum()


def score_mixed(candidate):
    x, n, k = candidate.params.values()
    return (math.log10(x) + 2) ** 2 + ((n - 15) / 5) ** 2 + (k != "s")


def run_search(search, objective, count, window=4, stored=()):
    """Keep a window of candidates in flight, and tell them in order."""
    candidates, pending = [], deque()
    while True:
        point = stored[len(candidates)] if len(candidates) < len(stored) else None
        if len(candidates) < count and len(pending) < window and (candidate := search.ask(point)):
            candidates.append(candidate)
            pending.append(candidate)
        elif pending:
            search.tell(pending[0].index, objective(pending.popleft()))
        else:
            assert len(candidates) == count or search.exhausted
            return candidates


def get_params(candidates):
    return [candidate.params for candidate in candidates]


def compute_median_best(name, objective, count, seeds, **options):
    runs = (
        run_search(Search(CUBE, name, seed=s, **options), objective, count) for s in range(seeds)
    )
    return np.median([min(map(objective, candidates)) for candidates in runs])


@every_swarm
@pytest.mark.parametrize("objective", [score_sphere, score_ripples])
@pytest.mark.parametrize(
    ("mode", "count", "seeds", "max_ratio"),
    [("published", 680, 11, 1), ("steady", 300, 3, 0.5), ("guided", 50, 3, 0.5)],
)
def test_search_beats_random_search_on_shifted_functions(
    name, objective, mode, count, seeds, max_ratio, request
):
    if (name, mode, objective) == ("issa", "published", score_ripples):
        reason = "as published, ISSA is biased to the origin and only ties with random search here"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    baseline = compute_median_best("random", objective, count, seeds)
    assert compute_median_best(name, objective, count, seeds, **MODES[mode]) < max_ratio * baseline


@every_swarm
def test_guided_search_handles_categories_noise_and_a_failing_region(name):
    rng = np.random.default_rng(0)

    def score_with_noise(candidate):
        return (
            math.nan
            if candidate.params["x"] > 0.2
            else score_mixed(candidate) + rng.normal(0, 0.05)
        )

    last_candidates = run_search(Search(MIXED, name, seed=0), score_with_noise, 60)[40:]
    assert min(map(score_mixed, last_candidates)) < 0.1
    assert sum(candidate.params["x"] > 0.2 for candidate in last_candidates) <= 3


@every_swarm
def test_guided_search_selects_only_offspring_of_the_algorithm(name, monkeypatch):
    proposed, sample_offspring = set(), SWARMS[name].sample_offspring

    def record_offspring(self, population, count):
        points = sample_offspring(self, population, count)
        proposed.update(point.tobytes() for point in points.clip(0, 1))
        return points

    monkeypatch.setattr(SWARMS[name], "sample_offspring", record_offspring)
    after_design = run_search(Search(CUBE, name, seed=0), score_sphere, 25)[6:]
    assert all(candidate.point.tobytes() in proposed for candidate in after_design)


@every_swarm
def test_guided_search_explores_after_converging_in_two_dimensions(name):
    search = Search(Space(dict.fromkeys("ab", Real(0, 1))), name, seed=0)
    candidates = run_search(
        search, lambda candidate: ((candidate.point - 0.3) ** 2).sum(), 50, window=1
    )
    distances = np.array([np.linalg.norm(candidate.point - 0.3) for candidate in candidates])
    assert distances.min() < 0.005
    assert (distances[30:] > 0.03).sum() >= 9


@every_mode
def test_search_candidates_differ_between_algorithms(mode):
    suffixes = [
        run_search(Search(CUBE, name, seed=0, **MODES[mode]), score_sphere, 45)[-9:]
        for name in SWARMS
    ]
    assert len({repr(get_params(suffix)) for suffix in suffixes}) == 5


@every_algorithm
@every_mode
def test_search_history_depends_only_on_seed_and_stored_points(name, mode):
    def create_search(seed=(1, 2)):
        return pickle.loads(pickle.dumps(Search(MIXED, name, seed=seed, **MODES[mode])))

    history = run_search(create_search(), score_mixed, 30)
    journal = [candidate.point.tolist() for candidate in history[:24]]
    assert get_params(run_search(create_search(), score_mixed, 24)) == get_params(history[:24])
    assert get_params(run_search(create_search(), score_mixed, 30, stored=journal)) == get_params(
        history
    )
    replayed = get_params(run_search(create_search(seed=9), score_mixed, 30, stored=journal))
    assert replayed[:24] == get_params(history[:24])
    assert replayed != get_params(history)


@every_algorithm
@every_mode
@pytest.mark.parametrize(
    "dimensions",
    [
        {},
        {"a": Real(2, 2)},
        {"a": Integer(1, 6, log=True), "b": Choice((None, 1)), "c": Real(3, 3)},
    ],
)
def test_search_exhausts_a_small_space_and_marks_duplicates(name, mode, dimensions):
    search = Search(Space(dimensions), name, seed=0, **MODES[mode])
    candidates = run_search(search, lambda candidate: candidate.point.sum(), 10_000)
    assert search.exhausted
    assert search.ask() is None
    assert (
        sum(candidate.duplicate_of is None for candidate in candidates) == search.space.cardinality
    )
    configs = get_params(candidates)
    for candidate in candidates:
        first = configs.index(candidate.params)
        assert candidate.duplicate_of == (None if first == candidate.index else first)
    assert mode == "published" or len(candidates) == search.space.cardinality


@every_algorithm
@every_mode
def test_search_returns_initial_params_unchanged(name, mode):
    first = [{"x": 0.03, "n": 7, "k": "q"}, {"x": 5.0, "n": 2.5, "k": None}] * 2
    candidates = run_search(
        Search(MIXED, name, seed=0, first=first, **MODES[mode]), score_mixed, 26
    )
    assert get_params(candidates[:4]) == first
    assert [candidate.duplicate_of for candidate in candidates[:4]] == [None, None, 0, 1]
    assert all(MIXED.encode_exactly(params) is not None for params in get_params(candidates[4:]))


@every_swarm
@every_mode
@pytest.mark.filterwarnings("error")
@settings(max_examples=8)
@given(st.lists(st.tuples(st.floats(), st.integers(0, 5)), min_size=16, max_size=30))
def test_search_stays_in_the_unit_cube_for_any_scores_and_order(name, mode, results):
    search = Search(MIXED, name, seed=0, constants={"population": 4}, **MODES[mode])
    pending = []
    for score, pending_index in results:
        while len(pending) < 3 and (candidate := search.ask()):
            assert ((candidate.point >= 0) & (candidate.point <= 1)).all()
            pending.append(candidate.index)
        search.tell(pending.pop(pending_index % len(pending)), score)
        assert 0 <= search.population_std <= 0.5


def test_population_std_falls_on_convergence_and_rises_on_restart():
    search, stds = Search(CUBE, "ssa", seed=0, guided=False), []
    for _ in range(30):
        run_search(search, score_sphere, 50)
        stds.append(search.population_std)
    converged_step = next(step for step, std in enumerate(stds) if std < 0.01)
    assert min(stds[0], max(stds[converged_step:])) > 0.1


def test_surrogate_learns_length_scales_and_avoids_pending_points():
    history, rng = Observations(CUBE), np.random.default_rng(0)
    model, window = SequentialSurrogate(history), ResultWindow(64, 24)
    for index, point in enumerate(rng.random((500, 6))):
        history.add_point(point, point.tobytes())
        history.in_flight.clear()
        history.scores[index] = (point[0] - 0.3) ** 2
        window.add_result(index, history.scores[index])
        if index < 30:
            model.fit(window.get_indices())
        if index == 29:
            probe_points = np.array([[0.3, *[0.5] * 5], [0.9, *[0.5] * 5]])
            assert (
                model.compute_acquisition(probe_points)[0]
                > 100 * model.compute_acquisition(probe_points)[1]
            )
            log_lengths = model.process.log_hyperparameters[:6]
            assert log_lengths[0] < log_lengths[1:].min() - 1
    model.fit(window.get_indices())
    assert len(model.process.features) <= 64 + 24
    points = rng.random((200, 6))
    best_point = points[model.compute_acquisition(points).argmax()][None]
    before = model.compute_acquisition(best_point)
    history.add_point(best_point[0], b"")
    model.fit(window.get_indices())
    assert model.compute_acquisition(best_point) < before / 2


def test_warp_scores_ignores_scale_and_offset():
    scores = np.array([3, 1, np.inf, 9, 2])
    points = np.eye(5)
    warped = warp_scores(scores, points)
    np.testing.assert_allclose(warped, warp_scores(1e6 * scores - 7, points))
    assert list(warped.argsort()) == [1, 4, 0, 3, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Search(CUBE, "pos", seed=0), "no searcher 'pos'"),
        (lambda: Search(CUBE, "pso", seed=0, constants={"inertai": 1}), "mean 'inertia'"),
        (lambda: Search(CUBE, "ssa", seed=0, constants={"safety": 0.2}), "0.5 to 1, not 0.2"),
        (lambda: Search(CUBE, "ga", seed=0, constants={"population": 2.5}), "whole number"),
        (lambda: Search(CUBE, "issa", seed=0, constants={"levy": 1}), "uniform, normal, not 1"),
        (lambda: Search(CUBE, "ga", seed="x"), "seed must be"),
        (lambda: Search(CUBE, "ga", seed=0).tell(0, 1.0), "not pending"),
        (lambda: Search(CUBE, "ga", seed=0).ask([0.5]), "must be 6 numbers"),
    ],
)
def test_search_rejects_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_import_does_not_load_large_dependencies():
    code = "import sys, raysearch.algorithms.minimise; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "sklearn", "ray", "pandas"} & set(modules)
