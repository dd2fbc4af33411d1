"""Conditional spaces, on synthetic objectives."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.algorithms import ALGORITHMS
from raysearch.algorithms.search import Search
from raysearch.algorithms.space import Choice, Integer, Real, Space
from raysearch.algorithms.space_notation import (
    flatten_params,
    get_parameter_paths,
    nest_params,
    split_space,
)
from raysearch.errors import InputError

CHAIN = {"kernel": ["linear", "poly", "rbf"], "degree": Integer(2, 4), "shift": [False, True]}
CHAIN |= {"offset": [0.5, 1.0], "cache": 100}
CHAIN_CONDITIONS = {
    "offset": {"shift": True},
    "shift": {"degree": [3, 4]},
    "degree": {"kernel": ["poly"]},
    "cache": {"kernel": ["rbf"]},
}
CHAIN_CONFIGS = [{"kernel": "linear"}, {"kernel": "rbf", "cache": 100}] + [
    {"kernel": "poly", "degree": degree, **rest}
    for degree in (2, 3, 4)
    for rest in (
        [{"shift": False}, {"shift": True, "offset": 0.5}, {"shift": True, "offset": 1.0}]
        if degree > 2
        else [{}]
    )
]
SOLVERS = {
    "solver": [
        {"type": "sgd", "rate": Integer(1, 2), "momentum": Choice([None, Integer(8, 9)])},
        {"type": "adam", "rate": Integer(2, 3), "betas": [0.9, 0.99]},
        Integer(5, 6),
        "none",
    ]
}


def run_search(search, count=200):
    configs = []
    while len(configs) < count and (candidate := search.ask()):
        if candidate.duplicate_of is None:
            configs.append(candidate.params)
        search.tell(candidate, float(len(repr(candidate.params))))
    return configs


def sort_configs(configs):
    return sorted(repr(sorted(config.items())) for config in configs)


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("searcher", ALGORITHMS)
def test_search_exhausts_a_conditional_space_without_duplicates(searcher, published):
    search = Search(CHAIN, searcher, seed=0, conditions=CHAIN_CONDITIONS, published=published)
    search = pickle.loads(pickle.dumps(search))
    assert sort_configs(run_search(search)) == sort_configs(CHAIN_CONFIGS)
    assert search.exhausted


@st.composite
def draw_spaces(draw):
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=5))
    conditions = {}
    for child, parent in itertools.combinations(reversed(range(len(sizes))), 2):
        if values := draw(st.lists(st.integers(1, sizes[parent]), max_size=2)):
            conditions.setdefault(f"p{child}", {})[f"p{parent}"] = values
    order = draw(st.permutations(range(len(sizes))))
    return {f"p{index}": Integer(1, sizes[index]) for index in order}, conditions


@given(draw_spaces())
def test_cardinality_and_enumeration_match_brute_force(arguments):
    dimensions, conditions = arguments
    space, names, expected = Space(dimensions, conditions), sorted(dimensions), set()
    for values in itertools.product(*(range(1, dimensions[name].high + 1) for name in names)):
        config = {}
        for name, value in zip(names, values, strict=True):
            if all(config.get(key) in listed for key, listed in conditions.get(name, {}).items()):
                config[name] = value
        expected.update(sort_configs([config]))
    configs, codes = [], None
    while (codes := space.graph.compute_next_codes(codes)) is not None:
        configs.append(config := space.decode_codes(codes))
        assert space.encode_exactly(config).tobytes() == codes.tobytes()
        mask = space.compute_active_mask(space.encode(config)[None])[0]
        assert mask.tolist() == [name in config for name in dimensions]
    assert sort_configs(configs) == sorted(expected)
    assert space.cardinality == len(expected)


def test_cardinality_of_many_independent_conditions():
    dimensions = {f"{kind}{index}": Integer(0, 1) for kind in "ab" for index in range(60)}
    conditions = {f"b{index}": {f"a{index}": 1} for index in range(60)}
    assert Space(dimensions, conditions).cardinality == 3**60


def test_fixed_parent_decides_its_children_and_group_is_omitted_whole():
    space = {"kernel": "rbf", "gamma": [1, 2], "poly": {"degree": Real(1, 5), "bias": 0}}
    conditions = {"gamma": {"kernel": ["rbf"]}, "poly": {"kernel": ["poly"]}}
    for searcher in ("issa", "grid"):
        configs = run_search(Search(space, searcher, conditions=conditions, seed=0))
        assert sort_configs(configs) == sort_configs({"kernel": "rbf", "gamma": g} for g in (1, 2))


def test_grid_includes_the_listed_parent_values_and_refines_the_best_branch():
    space = {"layers": Integer(0, 100), "x": Real(0, 1)}
    options = {"conditions": {"x": {"layers": [7]}}, "constants": {"points": 3, "refine": 3}}
    search, configs = Search(space, "grid", seed=0, **options), []
    while candidate := search.ask():
        configs.append(candidate.params)
        search.tell(candidate, abs(candidate.params.get("x", 9) - 0.7))
    assert sorted(config["layers"] for config in configs[:6]) == [0, 7, 7, 7, 50, 100]
    assert search.best_params == {"layers": 7, "x": 0.75}


def test_initial_point_loses_its_inactive_parameters():
    first = [{"kernel": "linear", "degree": 3}, {"kernel": "poly", "degree": 2, "offset": 1.0}]
    configs = run_search(Search(CHAIN, conditions=CHAIN_CONDITIONS, first=first, seed=0))
    assert configs[:2] == [{"kernel": "linear"}, {"kernel": "poly", "degree": 2}]
    assert len(configs) == len(CHAIN_CONFIGS)


def test_nested_choices_cover_each_option_once():
    expected = [{"type": "sgd", "rate": r, "momentum": m} for r in (1, 2) for m in (None, 8, 9)]
    expected += [{"type": "adam", "rate": r, "betas": [0.9, 0.99]} for r in (2, 3)] + [5, 6, "none"]
    values = [config["solver"] for config in run_search(Search(SOLVERS, seed=0))]
    assert sorted(map(repr, values)) == sorted(map(repr, expected))


@given(st.integers(0, 2**32))
def test_flatten_params_inverts_nest_params_for_nested_choices(seed):
    space, paths = split_space(SOLVERS)[0], get_parameter_paths(SOLVERS)
    params = space.decode(np.random.default_rng(seed).random(len(space.dimensions)))
    assert flatten_params(nest_params(params, paths), paths) == params


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"degree": {"shift": True}, "shift": {"degree": 3}}, "cycle: .*'degree'.*'shift'"),
        ({"shift": {"shift": True}}, "cycle: 'shift' -> 'shift'"),
        ({"degree": {"kernal": ["poly"]}}, "'kernal'.*Did you mean 'kernel'"),
        ({"degre": {"kernel": ["poly"]}}, "'degre'.*Did you mean 'degree'"),
        ({"degree": {"kernel": ["poli"]}}, "'poli', which its parent 'kernel' cannot take"),
        ({"shift": {"degree": [5]}}, "5, which its parent 'degree' cannot take"),
        ({"offset": {"shift": [1]}}, "1, which its parent 'shift' cannot take"),
        ({"shift": {"x": [0.5]}}, "continuous parent 'x'"),
        ({"shift": {"degree": []}}, "no value of 'degree'"),
        ({"shift": ["degree"]}, "must map parents to values"),
    ],
)
def test_invalid_conditions_are_refused_by_name(conditions, message):
    with pytest.raises(InputError, match=message):
        Search(CHAIN | {"x": Real(0, 1)}, conditions=conditions)
