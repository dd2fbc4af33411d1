"""Where `stop_at` ends a published search."""

import pytest

import raysearch

SPACE = {"x": {"low": -5.0, "high": 5.0}, "y": {"low": -5.0, "high": 5.0}}


def compute_sphere(params):
    return params["x"] ** 2 + params["y"] ** 2


def run_search(searcher, **settings):
    options = {"searcher": searcher, "published": True, "evaluations": 80}
    return raysearch.optimize(compute_sphere, SPACE, **options, **settings).trials


@pytest.mark.parametrize("name", ["pso", "issa", "abc", "ga"])
@pytest.mark.parametrize("trial_count", [1, 30])
def test_stop_at_finishes_the_iteration(name, trial_count, tmp_path):
    searcher = {"name": name, "population": 8}
    full = run_search(searcher, out=tmp_path / "full")
    best = full.loc[full["score"][:trial_count].idxmin()]
    stopped = run_search(searcher, stop_at=float(best["score"]), out=tmp_path / "stopped")
    expected = full[full["iteration"] <= best["iteration"]]
    assert stopped["params"].tolist() == expected["params"].tolist()


def test_stop_at_ends_a_search_without_iterations_immediately(tmp_path):
    scores = run_search("random", stop_at=3, out=tmp_path)["score"]
    assert scores.iloc[-1] <= 3 < scores.iloc[:-1].min()
