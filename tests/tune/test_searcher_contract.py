"""Bounds, mutation, restoration and initial points of the Searchers, without a cluster."""

import copy
import json
import math
import threading
from collections import OrderedDict, defaultdict, deque, namedtuple
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune
from ray.tune.impl.placeholder import inject_placeholders
from ray.tune.search import Repeater, Searcher

import raysearch
from raysearch import GeneticSearch, InputError, SparrowSearch
from raysearch.algorithms.space import Choice, Real, Space
from raysearch.integrations.tune.domains import TuneSpaceAdapter

SEARCHER_CLASSES = [
    raysearch.SparrowSearch,
    raysearch.ImprovedSparrowSearch,
    raysearch.ParticleSwarmSearch,
    raysearch.BeeColonySearch,
    raysearch.GeneticSearch,
]
Shape = namedtuple("Shape", ["sizes"])
SPACE = {
    "x": tune.uniform(0, 1),
    "net": {"sizes": [tune.randint(1, 9), 7], "options": {"name": "fixed", "tags": [1, 2]}},
    "reduce": tune.choice([min, max, Shape([1])]),
    "double": tune.sample_from(lambda config: 2 * config["x"]),
}


def run_trials(searcher, trial_count, objective=lambda config: -config["x"]):
    """Run trials in sequence, and return config config as it was before `objective` saw it."""
    configs = []
    while len(configs) < trial_count and (config := searcher.suggest("id")) != Searcher.FINISHED:
        configs.append(copy.deepcopy(config))
        searcher.on_trial_complete("id", {"loss": objective(config)})
    return configs


def get_scores(searcher):
    return [event["score"] for event in searcher.get_state()["log"] if "tell" in event]


def set_param_space(searcher, space):
    """Pass `space` to `searcher` as a Tuner does, with placeholders for its objects."""
    config = inject_placeholders(copy.deepcopy(space), defaultdict(list))
    searcher.set_search_properties("loss", "min", config)
    return searcher


@pytest.mark.parametrize("searcher_class", SEARCHER_CLASSES)
def test_searcher_excludes_upper_bounds(searcher_class):
    space = {"x": tune.uniform(0, 1), "rate": tune.loguniform(1e-3, 0.1)}
    searcher = searcher_class(space, "loss", "min", seed=0)
    configs = run_trials(searcher, 30, lambda config: -config["x"] - 10 * config["rate"])
    assert 0.9 < max(config["x"] for config in configs) < 1
    assert max(config["rate"] for config in configs) < 0.1


@settings(derandomize=True, max_examples=60)
@given(st.floats(1e-9, 1e6), st.floats(1e-6, 1e6), st.floats(0, 1), st.booleans())
def test_continuous_domain_is_half_open(low, width, position, log):
    high = low + width
    space = TuneSpaceAdapter({"p": (tune.loguniform if log else tune.uniform)(low, high)}).space
    assert low <= space.decode([position])["p"] < high
    assert space.decode([0])["p"] == low
    assert space.decode([1])["p"] == math.nextafter(high, 0)
    assert Space({"p": Real(low, high, log)}).decode([1])["p"] == high


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        (tune.uniform(2, 2), [2, 2]),
        (tune.randint(-3, 0), [-3, -1]),
        (tune.randint(0, 2**63), [0, 2**63 - 1]),
        (tune.lograndint(3, 1000), [3, 999]),
        (tune.qrandint(1, 10, 1), [1, 9]),
        (tune.qrandint(1, 10, 5), [5, 10]),
        (tune.qlograndint(1, 19, 4), [4, 16]),
        (tune.quniform(0.1, 0.7, 0.1), [0.1, 0.7]),
        (tune.qloguniform(1e-4, 0.1, 5e-5), [1e-4, 0.1]),
    ],
)
def test_domain_extremes_match_tune(domain, expected):
    space = TuneSpaceAdapter({"p": domain}).space
    assert [space.decode([position])["p"] for position in (0, 1)] == expected


@pytest.mark.parametrize(
    ("value", "mutate"),
    [
        ([1], lambda value: value.append(2)),
        ({"a": [1]}, lambda value: value["a"].clear()),
        (OrderedDict(a=1), lambda value: value.clear()),
        (([1], min), lambda value: value[0].clear()),
        (Shape([1]), lambda value: value.sizes.clear()),
        (deque([[1]]), lambda value: value[0].clear()),
        ({1}, lambda value: value.clear()),
        (bytearray(b"a"), lambda value: value.clear()),
        (np.ones(2), lambda value: value.fill(0)),
    ],
)
def test_choice_survives_mutation(value, mutate):
    space, expected = Space({"p": Choice((None, value))}), repr(value)
    mutate(space.decode([1])["p"])
    params = space.decode([1])
    assert repr(params["p"]) == repr(value) == expected
    assert space.encode_exactly(params).tolist() == [1]


def test_searcher_ignores_mutation_of_choices_constants_and_points():
    def create_searcher():
        shared = [0]
        space = {
            "x": tune.uniform(0, 1),
            "choice": tune.choice([[1], [2, 3]]),
            "constant": [4],
            "sampled": tune.sample_from(lambda: shared),
        }
        points = [{"choice": [2, 3], "sampled": [5]}]
        return GeneticSearch(space, "loss", "min", seed=0, points_to_evaluate=points)

    def mutate_config(config):
        for name in ("choice", "constant", "sampled"):
            config[name].append(9)
        return -config["x"]

    assert run_trials(create_searcher(), 12, mutate_config) == run_trials(create_searcher(), 12)


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("used_in_tuner", [False, True])
def test_restore_into_bare_searcher_continues_the_search(tmp_path, published, used_in_tuner):
    original = SparrowSearch(SPACE, "loss", "min", population=4, published=published)
    if used_in_tuner:
        set_param_space(original, SPACE)
    run_trials(original, 6)
    original.suggest("running")
    original.on_trial_result("running", {"loss": -5})
    original.save(tmp_path / "state")
    restored = SparrowSearch()
    restored.restore(tmp_path / "state")
    for searcher in (original, restored):
        searcher.on_trial_complete("running")
    assert get_scores(restored)[-1] == -5
    configs = run_trials(restored, 6)
    assert [config["x"] for config in configs] == [
        config["x"] for config in run_trials(original, 6)
    ]
    for config in configs:
        assert config["reduce"] in (min, max, Shape([1]))
        assert config["double"] == 2 * config["x"]
        assert config["net"]["options"] == SPACE["net"]["options"]


def test_restore_refuses_placeholders_until_a_tuner_resolves_them():
    restored = SparrowSearch()
    restored.set_state(set_param_space(SparrowSearch(), SPACE).get_state())
    with pytest.raises(InputError, match=r"cannot restore reduce, double\. Pass param_space"):
        restored.suggest("id")
    assert len(run_trials(set_param_space(restored, SPACE), 2)) == 2


def test_restore_without_a_loadable_space_waits_for_a_param_space():
    space = {"x": tune.uniform(0, 1), "lock": threading.Lock()}
    state = json.loads(json.dumps(SparrowSearch(space, "loss", "min").get_state()))
    for pickled_template, message in [
        (state["pickled_template"], "has no space\\. Pass"),
        ("AAAA", "saved one raised"),
    ]:
        restored = SparrowSearch()
        restored.set_state(state | {"pickled_template": pickled_template})
        with pytest.raises(InputError, match=message):
            restored.suggest("id")
        restored.set_search_properties("loss", "min", space)
        assert restored.suggest("id")["lock"] is space["lock"]


@pytest.mark.parametrize("mode", ["guided", "published"])
def test_restore_reads_a_state_that_has_no_pickled_space(mode):
    state = json.loads(Path(__file__).with_name("searcher-states-format-1.json").read_text())[mode]
    searcher = SparrowSearch()
    searcher.set_state(state)
    space = {"x": tune.uniform(0, 1), "net": {"kind": tune.choice(["a", "b"])}}
    set_param_space(searcher, space)
    assert searcher.get_state()["log"] == state["log"]
    assert all(config["x"] < 1 for config in run_trials(searcher, 10))
    assert len(get_scores(searcher)) == 20


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize(
    ("losses", "expected"),
    [([None, 1, 3], 2), ([1, None, 3], 2), ([1, 3, None], 2), ([None, None, None], None)],
)
def test_repeater_mean_survives_failed_repeats(losses, expected):
    searcher = SparrowSearch(SPACE, "loss", "min")
    repeater = Repeater(searcher, repeat=3)
    for index, loss in enumerate(losses):
        repeater.suggest(str(index))
        repeater.on_trial_complete(str(index), loss and {"loss": loss}, error=loss is None)
    assert get_scores(searcher) == [expected]


def test_failed_trial_discards_its_intermediate_score():
    searcher = SparrowSearch(SPACE, "loss", "min")
    searcher.suggest("id")
    searcher.on_trial_result("id", {"loss": 1})
    searcher.on_trial_complete("id", error=True)
    assert get_scores(searcher) == [None]


def test_points_to_evaluate_set_sample_from_parameters():
    space = SPACE | {"derived": {"next": tune.sample_from(lambda config: config["double"] + 1)}}
    points = [
        {"x": 0.25, "double": 7},
        {"x": 0.25, "double": 8, "derived": {"next": max}},
        {"x": 0.25, "net": {"sizes": [1, 7.0], "options": {"tags": [1, 2]}}},
    ]
    original = SparrowSearch(space, "loss", "min", points_to_evaluate=points)
    restored = SparrowSearch()
    restored.set_state(json.loads(json.dumps(original.get_state())))
    for searcher in (original, restored):
        values = [
            (config["double"], config["derived"]["next"]) for config in run_trials(searcher, 3)
        ]
        assert values == [(7, 8), (8, max), (0.5, 1.5)]


@pytest.mark.parametrize("searcher_space", [None, SPACE])
def test_points_to_evaluate_refuse_sample_from_in_a_param_space(searcher_space):
    searcher = SparrowSearch(searcher_space, points_to_evaluate=[{"double": 7}])
    with pytest.raises(InputError, match="double=7, but a searcher cannot set a sample_from"):
        set_param_space(searcher, SPACE)


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ({"net": {"options": {"name": "other"}}}, "fixes net/options/name as 'fixed'"),
        ({"net/options/tags": [1]}, r"fixes net/options/tags as \[1, 2\]"),
        ({"net": {"sizes": [1, 8]}}, "fixes net/sizes/1 as 7"),
        ({"net": 5}, "net=5"),
        ({"net": {"sizes": [1, 7, 3]}}, "no parameter 'net/sizes/2'"),
        ({"net": {"options": {"extra": 1}}}, "no parameter 'net/options/extra'"),
        ({"doubel": 1}, "Did you mean 'double'"),
    ],
)
def test_points_to_evaluate_refuse_changed_constants_and_unknown_names(point, message):
    with pytest.raises(InputError, match=message):
        SparrowSearch(SPACE, points_to_evaluate=[point])
