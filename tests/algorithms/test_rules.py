"""Each move rule against precomputed values, and the published phases."""

import math

import numpy as np
import pytest
from numpy import array
from pytest import approx  # noqa: PT013

from raysearch.algorithms import bee_colony, ga, issa, pso, ssa
from raysearch.algorithms.minimise import SWARMS, minimise
from raysearch.algorithms.search import Search, resolve_algorithm_settings
from raysearch.algorithms.space import Real, Space
from raysearch.errors import InputError

OPTIMUM = array([0.15, 0.8, 0.3, 0.9, 0.65, 0.2])


def score_sphere(points):
    return ((points - OPTIMUM) ** 2).sum(axis=-1)


def create_algorithm(name, **constants):
    algorithm = SWARMS[name](
        6, np.random.default_rng(0), resolve_algorithm_settings(name, constants)
    )
    points = algorithm.initialize_population(np.empty((0, 6)))
    algorithm.tell_phase(points, score_sphere(points))
    return algorithm


def test_ssa_moves_match_the_equations():
    x = array([0.8, -0.4])
    assert ssa.compute_producer_move(x, 2, 10, True, 0.5, 9) == approx(
        [0.536256, -0.268128], abs=1e-5
    )
    assert ssa.compute_producer_move(x, 2, 10, False, 0.5, 0.1) == approx([0.9, -0.3])
    far = ssa.compute_far_scrounger_move(array([0.2, 0.6]), array([1, -1]), 8, 0.5)
    assert far == approx([0.506289, 0.487655], abs=1e-5)
    assert ssa.compute_near_scrounger_move(x, array([0.2, 0]), array([1, -1])) == approx([0.3, 0.1])
    assert ssa.compute_scout_move(x, array([0.2, 0]), array([0.5, -1])) == approx([0.5, -0.4])
    assert ssa.compute_best_scout_move(x, array([0, 0]), -2, 0.5) == approx([0.6, -0.5])
    assert np.isfinite(ssa.compute_best_scout_move(x, array([0, 0]), -ssa.EPSILON, 0.5)).all()


def test_issa_moves_match_the_equations():
    w = issa.compute_producer_weight(5, 30, 0.4, 1)
    assert w == approx(0.7)
    assert issa.compute_sine_cosine_move(0.2, 0.6, w, True, math.pi / 6, 1.5) == approx(0.305)
    assert issa.compute_sine_cosine_move(0.2, 0.6, w, False, math.pi / 3, 1.5) == approx(0.305)
    assert issa.compute_levy_move(2, 0.5, 0.125) == approx(2 + 0.04 * 0.696575, abs=1e-7)


def test_pso_velocity_matches_the_equation():
    constants = resolve_algorithm_settings("pso", {})
    weights = constants["inertia"], constants["c1"], constants["c2"]
    assert pso.compute_velocity(0.5, 0.1, 0.4, 0.9, weights, 0.5, 0.25) == approx(0.1476)


def test_pso_clamps_velocity_and_zeroes_it_at_a_bound():
    algorithm = create_algorithm("pso", inertia=2)
    for _ in range(4):
        before, points = algorithm.points, algorithm.ask_phase()
        algorithm.tell_phase(points, score_sphere(points))
        assert abs(points - before).max() <= 0.2 + 1e-12
    assert set(algorithm.velocities[(points == 0) | (points == 1)]) == {0}


def test_abc_selects_by_fitness_and_changes_one_coordinate():
    assert bee_colony.compute_onlooker_probabilities(array([0, 1, 3])) == approx(
        [4 / 7, 2 / 7, 1 / 7]
    )
    assert bee_colony.compute_onlooker_probabilities(array([-2, 0, np.inf])) == approx(
        [0.75, 0.25, 0]
    )
    assert bee_colony.compute_onlooker_probabilities(array([np.inf, np.inf])) == approx([0.5, 0.5])
    algorithm = create_algorithm("abc")
    assert list((algorithm.ask_phase() != algorithm.points).sum(axis=1)) == [1] * 10


def test_abc_abandons_one_source_per_iteration():
    algorithm = create_algorithm("abc", limit=1)
    for size in (10, 10, 1):
        points = algorithm.ask_phase()
        algorithm.tell_phase(points, np.full(size, 99.0))
    assert list(algorithm.scores).count(99) == 1


def test_ga_operators_match_the_equations():
    assert list(ga.select_by_tournament(array([3, 1, 2]), array([[0, 2], [1, 0]]))) == [1, 2]
    assert ga.apply_crossover(array([[0.0]]), array([[1.0]]), 0.25).ravel() == approx([0.75, 0.25])
    assert ga.apply_mutation(0.2, 0.5, 0.5**8, array([True, False])) == approx([0.6, 0.1])


@pytest.mark.parametrize("name", ["ssa", "issa", "pso", "ga"])
def test_tell_phase_retains_the_best_score(name):
    algorithm = create_algorithm(name)
    best = algorithm.scores.min()
    for _ in range(6):
        points = algorithm.ask_phase()
        algorithm.tell_phase(points, np.full(len(points), np.inf))
    assert algorithm.scores.min() == best


@pytest.mark.parametrize(
    ("name", "phases", "min_count", "max_count"),
    [
        ("ssa", [20, 4, 16, 2], 680, 680),
        ("issa", [20, 4, 16, 2], 680, 680),
        ("pso", [20, 20, 20, 20], 620, 620),
        ("abc", [10, 10, 10, 10], 610, 640),
        ("ga", [20, 19, 19, 19], 590, 590),
    ],
)
def test_minimise_and_search_run_the_same_published_phases(name, phases, min_count, max_count):
    batches = []

    def objective(points):
        batches.append(points.copy())
        return score_sphere(points)

    best, best_scores = minimise(objective, 6, name, seed=3, iterations=30)
    assert [len(batch) for batch in batches[:4]] == phases
    assert min_count <= sum(map(len, batches)) <= max_count
    assert (len(best_scores), best_scores[0]) == (31, score_sphere(batches[0]).min())
    assert best_scores[-1] == score_sphere(best) == score_sphere(np.vstack(batches)).min()

    search = Search(Space(dict.fromkeys("abcdef", Real(0, 1))), name, seed=3, published=True)
    for batch in batches:
        phase = list(iter(search.ask, None))
        np.testing.assert_array_equal([candidate.point for candidate in phase], batch)
        for candidate in reversed(phase):
            search.tell(candidate.index, score_sphere(candidate.point))


def test_ssa_frame_sets_the_origin():
    def compute_best_score(frame, centre):
        def objective(points):
            return ((points - centre) ** 2).sum(axis=1)

        constants = {"frame": frame}
        return minimise(objective, 6, "ssa", seed=0, iterations=30, constants=constants)[1][-1]

    assert compute_best_score("unit", 0) == 0
    assert compute_best_score("centred", 0.5) < compute_best_score("unit", 0.5) / 100


def test_minimise_rejects_grid_search():
    with pytest.raises(InputError, match="no swarm 'grid'"):
        minimise(score_sphere, 6, "grid", seed=0, iterations=1)
