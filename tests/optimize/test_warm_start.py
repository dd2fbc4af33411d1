"""Known points and earlier runs as the start of a search."""

import shutil
from pathlib import Path

import pytest

import raysearch
from raysearch import InputError
from raysearch.storage.warm_start import read_warm_start
from tests.engine.runs import make_projects
from tests.optimize.functions import SPACE, UNIT, compute_distance, get_history


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_points_run_first_unless_their_rewards_are_known():
    points = [{"x": 1}, {"x": 4}, {"x": 0}]
    run = raysearch.optimize(
        lambda p: p["x"], {"x": [0, 1, 2, 3, 4]}, points_to_evaluate=points, evaluated_rewards=[1]
    )
    values = run.get_trials()["x"].tolist()
    assert values[:2] == [4, 0]
    assert sorted(values) == [0, 2, 3, 4]


def test_warm_start_beats_cold_start_and_resumes_without_its_source():
    source = raysearch.optimize(compute_distance, SPACE, evaluations=20)
    space = {"x": {"low": -1.0, "high": 2.0}, "y": {"low": 0.2, "high": 3.0}, "added": UNIT}
    cold = raysearch.optimize(compute_distance, space, evaluations=6)
    warm = raysearch.optimize(compute_distance, space, evaluations=6, warm_start=source)
    short = raysearch.optimize(compute_distance, space, evaluations=2, warm_start=source.path)
    assert warm.get_trials()["score"].min() <= source.get_trials()["score"].min()
    assert warm.get_trials()["score"].min() < cold.get_trials()["score"].min() / 5
    shutil.rmtree(source.path)
    resumed = raysearch.resume(short, objective=compute_distance, evaluations=6)
    repeated = raysearch.run(Path(warm.path, "experiment.yaml"), objective=compute_distance)
    assert get_history(resumed) == get_history(repeated) == get_history(warm)


def test_warm_start_stays_inside_narrowed_space():
    source = raysearch.optimize(compute_distance, SPACE, evaluations=10)
    space = {"x": {"low": 0.7, "high": 0.9}, "y": 0.5}
    trials = raysearch.optimize(
        compute_distance, space, evaluations=4, warm_start=source
    ).get_trials()
    assert trials["x"].between(0.7, 0.9).all()
    assert set(trials["y"]) == {0.5}
    with pytest.raises(InputError, match="without the metric 'loss'"):
        raysearch.optimize(compute_distance, space, metric="loss", warm_start=source)


def test_outer_fold_starts_only_from_same_fold_of_same_table():
    settings = {"model": "lssvm", "evaluations": 6, "outer_folds": 2, "workers": 1}
    source = raysearch.fit(make_projects(), "cost", **settings)
    for seed, expected in [(0, {"all", "fold-1", "fold-2"}), (1, {"all"})]:
        run = raysearch.fit(make_projects(seed=seed), "cost", warm_start=source, **settings)
        prior_trials = read_warm_start(run.directory / "warm_start.json").trials
        assert {trial.split for trial in prior_trials} == expected
        trials = run.get_trials().query("search.str.endswith('/all') and evaluation < 2")
        assert source.best_params["C"] in set(trials["C"])
    with pytest.raises(InputError, match="a run of a table"):
        raysearch.optimize(compute_distance, SPACE, warm_start=source)
