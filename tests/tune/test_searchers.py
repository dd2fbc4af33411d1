"""Tests that apply to all five Searchers, without a cluster."""

import doctest
import inspect
import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from ray import cloudpickle, tune
from ray.tune.search import Searcher

import raysearch
from raysearch import InputError, SparrowSearch
from raysearch.algorithms import ALGORITHMS
from raysearch.integrations.tune import trial_log
from raysearch.integrations.tune.domains import TuneSpaceAdapter

ALGORITHM_BY_CLASS_NAME = {
    "SparrowSearch": "ssa",
    "ImprovedSparrowSearch": "issa",
    "ParticleSwarmSearch": "pso",
    "BeeColonySearch": "abc",
    "GeneticSearch": "ga",
}
SPACE = {"x": tune.uniform(-5, 5), "rate": tune.loguniform(1e-4, 1), "n": tune.randint(1, 9)}


@pytest.fixture(params=ALGORITHM_BY_CLASS_NAME)
def searcher_class(request):
    return getattr(raysearch, request.param)


@pytest.fixture(params=[False, True], ids=["guided", "published"])
def create_searcher(request, searcher_class):
    def create_searcher(space=SPACE, mode="min", **options):
        options = {"seed": 0, "population": 6, "published": request.param, **options}
        return searcher_class(space, "loss", mode, **options)

    create_searcher.published = request.param
    return create_searcher


def compute_loss(config):
    return (config["x"] - 2) ** 2 + (math.log10(config["rate"]) + 3) ** 2 + abs(config["n"] - 7)


def run_trials(searcher, objective, trial_count, concurrency=1, first_id=0):
    """Run trials as Tune does, completing the newest first, and return their configs."""
    configs, running = [], []
    while len(configs) < trial_count or running:
        trial_id = str(first_id + len(configs))
        has_capacity = len(configs) < trial_count and len(running) < concurrency
        config = searcher.suggest(trial_id) if has_capacity else None
        if config == Searcher.FINISHED:
            trial_count = len(configs)
        elif config is not None:
            configs.append(config)
            running.append((trial_id, config))
        else:
            assert running, "suggest returned None with no running trial"
            trial_id, config = running.pop()
            loss = objective(config)
            searcher.on_trial_complete(
                trial_id, None if loss is None else {"loss": loss}, loss is None
            )
    return configs


def count_distinct(configs):
    return len({json.dumps(config) for config in configs})


def test_suggest_returns_distinct_configs_before_any_result(create_searcher):
    searcher = create_searcher(population=None)
    configs = [config for n in range(64) if (config := searcher.suggest(str(n))) is not None]
    assert count_distinct(configs) == len(configs)
    assert len(configs) in ((10, 20) if create_searcher.published else (64,))


@pytest.mark.parametrize("concurrency", [2, 6, 15])
def test_searcher_supports_any_concurrency_and_partial_generation(create_searcher, concurrency):
    assert count_distinct(run_trials(create_searcher(), compute_loss, 23, concurrency)) == 23


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "objective",
    [
        lambda config: None,
        lambda config: 3.0,
        lambda config: compute_loss(config) - 1e9,
        lambda config: (config["n"] - 4.5) * 4e307,
        lambda config: [None, math.nan, math.inf, -math.inf, "text", -1.0, 2, 0][config["n"] - 1],
    ],
    ids=["all fail", "constant", "negative", "huge", "mixed"],
)
def test_searcher_accepts_degenerate_scores(create_searcher, objective):
    configs = run_trials(create_searcher(), objective, 24, concurrency=2)
    assert count_distinct(configs) == 24
    assert all(-5 <= config["x"] <= 5 and 1e-4 <= config["rate"] <= 1 for config in configs)


def test_searcher_max_mode_equals_min_mode_of_negated_loss(create_searcher):
    assert run_trials(create_searcher(mode="max"), lambda c: -compute_loss(c), 18) == run_trials(
        create_searcher(), compute_loss, 18
    )


@pytest.mark.parametrize("concurrency", [1, 30])
def test_searcher_exhausts_discrete_space_without_duplicates(create_searcher, concurrency):
    searcher = create_searcher(
        {"n": tune.lograndint(1, 7), "kind": tune.choice(["a", "b", "a"]), "k": 1}
    )
    configs = run_trials(searcher, lambda config: config["n"], 100, concurrency)
    assert len(configs) == count_distinct(configs) == 12
    assert searcher.suggest("more") == Searcher.FINISHED


def test_points_to_evaluate_are_suggested_first_and_unchanged(create_searcher):
    points = [{"x": 0.1, "rate": 0.003, "n": 2}, {"x": 99.0}]
    configs = run_trials(create_searcher(points_to_evaluate=points), compute_loss, 14)
    assert configs[:2] == [points[0], {"x": 99.0, "rate": pytest.approx(0.01), "n": 5}]
    assert all(config["x"] <= 5 for config in configs[2:])


def test_on_trial_complete_ignores_unknown_and_completed_ids(create_searcher):
    searcher, reference = create_searcher(), create_searcher()
    assert run_trials(searcher, compute_loss, 9) == run_trials(reference, compute_loss, 9)
    searcher.on_trial_complete("unknown", {"loss": -1})
    searcher.on_trial_complete("3", {"loss": -1})
    assert run_trials(searcher, compute_loss, 6, first_id=9) == run_trials(
        reference, compute_loss, 6, first_id=9
    )


def test_on_trial_complete_without_metric_uses_last_result():
    searcher = SparrowSearch(SPACE, "loss", "min")
    searcher.suggest("a")
    searcher.on_trial_result("a", {"loss": 4.0})
    searcher.on_trial_complete("a", {"done": True})
    assert searcher.get_state()["log"][-1] == {"tell": 0, "score": 4.0}


RESTORE_SCRIPT = """
import json, sys, raysearch
sys.path.insert(0, "tests/tune")
from test_searchers import SPACE, compute_loss, run_trials
for name, path in json.loads(sys.argv[1]):
    searcher = getattr(raysearch, name)(SPACE)
    searcher.restore(path)
    searcher.on_trial_complete("running", {"loss": 1.0})
    print(json.dumps(run_trials(searcher, compute_loss, 10, 2, first_id=100)))
"""


def test_restore_continues_search_in_new_process(tmp_path, pytestconfig):
    saved, expected = [], []
    for name in ALGORITHM_BY_CLASS_NAME:
        for published in (False, True):
            searcher = getattr(raysearch, name)(
                SPACE, "loss", "min", population=6, published=published, points_to_evaluate=[{}]
            )
            run_trials(
                searcher, lambda config: compute_loss(config) if config["n"] > 2 else None, 15, 2
            )
            searcher.suggest("running")
            saved.append((name, str(tmp_path / f"{name}{published}")))
            searcher.save(saved[-1][1])
            searcher = cloudpickle.loads(cloudpickle.dumps(searcher))
            searcher.on_trial_complete("running", {"loss": 1.0})
            expected.append(run_trials(searcher, compute_loss, 10, 2, first_id=100))
    output = subprocess.check_output(
        [sys.executable, "-c", RESTORE_SCRIPT, json.dumps(saved)],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"PYTHONHASHSEED": "1"},
    )
    assert [json.loads(line) for line in output.splitlines()] == expected


@pytest.mark.parametrize("new_tuner", [True, False])
def test_restore_requeues_lost_trials_of_published_phase(new_tuner, monkeypatch):
    original = SparrowSearch(SPACE, "loss", "min", population=2, published=True)
    lost_configs = [original.suggest("a"), original.suggest("b")]
    searcher = SparrowSearch() if new_tuner else SparrowSearch(SPACE)
    searcher.set_state(original.get_state())
    if new_tuner:
        searcher.set_search_properties("loss", "min", SPACE)
    else:
        assert searcher.suggest("before timeout") is None
        monkeypatch.setattr(trial_log, "RESTORED_TRIAL_TIMEOUT_SECONDS", -1)
        searcher.suggest("after timeout")
    assert run_trials(searcher, compute_loss, 5)[:2] == lost_configs


def test_restore_rejects_incompatible_state(tmp_path):
    state = SparrowSearch(SPACE).get_state()
    with pytest.raises(InputError, match="not format 3"):
        SparrowSearch(SPACE).set_state(state | {"format": 3})
    with pytest.raises(InputError, match="saved by 'ssa'"):
        raysearch.GeneticSearch(SPACE).set_state(state)
    with pytest.raises(InputError, match="another space"):
        SparrowSearch(SPACE | {"x": tune.uniform(0, 1)}).set_state(state)
    (tmp_path / "state").write_bytes(b"\x80\x04pickle")
    with pytest.raises(InputError, match="not a saved searcher"):
        SparrowSearch(SPACE).restore(str(tmp_path / "state"))


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(-2, 3),
        tune.lograndint(1, 6),
        tune.qrandint(1, 4, 1),
        tune.qrandint(3, 20, 5),
        tune.qrandint(-7, 7, 3),
        tune.qlograndint(3, 13, 4),
        tune.qlograndint(1, 4, 1),
        tune.quniform(-0.3, 0.3, 0.1),
        tune.qloguniform(0.25, 1.5, 0.25),
        tune.choice([1, "a", None]),
    ],
)
def test_discrete_domain_matches_tune_samples(domain):
    def normalize_values(values):
        return {(type(v), round(v, 9) if isinstance(v, float) else v) for v in values}

    configs = run_trials(SparrowSearch({"p": domain}, "loss", "min", seed=0), lambda config: 0, 50)
    rng = np.random.default_rng(0)
    tune_samples = [domain.sample(random_state=rng) for _ in range(400)]
    assert normalize_values(config["p"] for config in configs) == normalize_values(tune_samples)


def test_space_adapter_handles_nesting_constants_and_functions():
    template = TuneSpaceAdapter(
        {
            "net": {"sizes": [tune.randint(1, 9), 7, ("a", (tune.uniform(0, 1),))], "extra": {}},
            "twice": tune.sample_from(lambda config: 2 * config["net"]["sizes"][0]),
        }
    )
    config = {"net": {"sizes": [3, 7, ("a", (0.25,))], "extra": {}}, "twice": 6}
    params = {"net/sizes/0": 3, "net/sizes/2/1/0": 0.25}
    assert template.build_config(params) == config
    assert template.serialize_point(config) == template.serialize_point(params) == params


@pytest.mark.parametrize(
    "domain",
    [
        tune.randn(),
        tune.qrandn(0, 1, 0.5),
        tune.grid_search([1, 2]),
        tune.choice([{"inner": tune.randn()}]),
        tune.choice([]),
        tune.uniform(2, 1),
        tune.randint(3, 3),
    ],
)
def test_unsupported_domain_error_names_parameter(domain):
    with pytest.raises(InputError, match="'model/odd'"):
        SparrowSearch().set_search_properties("loss", "min", {"model": {"odd": domain}})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SparrowSearch(population=1), "population must be a whole number"),
        (lambda: SparrowSearch(seed=-1), "seed must be"),
        (lambda: SparrowSearch(mode="lowest"), "not 'lowest'"),
        (lambda: SparrowSearch(SPACE, points_to_evaluate=[{"rat": 1}]), "Did you mean 'rate'"),
        (lambda: SparrowSearch({"c": tune.choice("ab")}, points_to_evaluate=[{"c": 1}]), "c=1"),
        (lambda: SparrowSearch(None, "loss", "min").suggest("a"), "has no space"),
        (lambda: SparrowSearch(SPACE).suggest("a"), "needs a metric and a mode"),
        (lambda: SparrowSearch(mode="min").set_search_properties("m", "max", SPACE), "mode='max'"),
    ],
)
def test_searcher_rejects_invalid_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_constructor_validates_every_algorithm_constant(searcher_class):
    constants = ALGORITHMS[ALGORITHM_BY_CLASS_NAME[searcher_class.__name__]].constants
    keywords = set(inspect.signature(searcher_class).parameters) & set(constants)
    assert set(constants) - keywords <= {"horizon"}
    for name in keywords:
        with pytest.raises(InputError, match=f"^{name} must be"):
            searcher_class(**{name: -1})


def test_docstring_example_passes(searcher_class):
    (example,) = doctest.DocTestFinder(recurse=False).find(searcher_class)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0
