"""An objective that mutates its argument does not affect the search."""

from raysearch.algorithms.minimise import minimise
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Space


def test_search_copies_initial_params():
    first = [{"sizes": [1]}]
    search = Search(Space({"sizes": Choice(([1], [2]))}), "ga", seed=0, first=first * 2)
    search.ask().params["sizes"].append(9)
    assert search.ask().params == first[0] == {"sizes": [1]}


def test_minimise_ignores_mutation_of_points():
    def score_in_place(points):
        points -= 0.3
        return (points**2).sum(axis=1)

    actual, expected = (
        minimise(objective, 3, "pso", seed=0, iterations=5)[0].tolist()
        for objective in (score_in_place, lambda points: score_in_place(points.copy()))
    )
    assert actual == expected
