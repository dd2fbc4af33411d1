import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.algorithms.space import Choice, Integer, Real, Space
from raysearch.errors import InputError


@st.composite
def generate_ranges(draw):
    log, is_integer = draw(st.booleans()), draw(st.booleans())
    if is_integer:
        low = draw(st.integers(1 if log else -(10**6), 10**6))
        return Integer(low, low + draw(st.integers(0, 10**6)), log, draw(st.integers(1, 50)))
    low = draw(st.floats(1e-9 if log else -1e6, 1e6))
    step = draw(st.none() | st.floats(1e-3, 100))
    return Real(low, low + draw(st.just(0) | st.floats(1e-3, 1e6)), log, step)


choices = st.lists(st.none() | st.booleans() | st.integers() | st.text(), min_size=1, max_size=6)


@given(generate_ranges() | choices.map(tuple).map(Choice), st.floats(0, 1))
def test_space_decodes_valid_values_that_round_trip(dimension, position):
    space = Space({"p": dimension})
    value = space.decode([position])["p"]
    if isinstance(dimension, Choice):
        assert value in dimension.values
    else:
        assert dimension.low <= value <= dimension.high
        assert type(value) is (int if isinstance(dimension, Integer) else float)
    round_trip = space.decode(space.encode({"p": value}))["p"]
    assert round_trip == (value if space.cardinality else pytest.approx(value, rel=1e-9, abs=1e-8))
    assert space.encode_exactly({"p": value}) is not None


@given(generate_ranges(), st.floats(0, 1), st.floats(0, 1))
def test_space_decode_is_monotonic(dimension, a, b):
    space = Space({"p": dimension})
    assert space.decode([min(a, b)])["p"] <= space.decode([max(a, b)])["p"]


def test_space_maps_bounds_and_midpoints():
    space = Space(
        {
            "rate": Real(1e-4, 1, log=True),
            "depth": Integer(2, 5),
            "drop": Real(-0.3, 0.3, step=0.1),
            "kernel": Choice(("rbf", "linear")),
        }
    )
    assert space.decode([0, 0, 0, 0]) == {"rate": 1e-4, "depth": 2, "drop": -0.3, "kernel": "rbf"}
    assert space.decode([1, 1, 1, 1]) == {"rate": 1, "depth": 5, "drop": 0.3, "kernel": "linear"}
    assert list(space.decode([0.5] * 4).values()) == [pytest.approx(0.01), 4, 0.0, "linear"]
    assert list(space.encode({"rate": 7, "depth": None, "kernel": "poly"})) == [1, 0.5, 0.5, 0.5]


def test_integer_levels_are_equally_likely():
    levels = Integer(3, 6).to_codes((np.arange(400) + 0.5) / 400)
    assert list(np.bincount(levels.astype(int))) == [100] * 4


def test_space_cardinality_counts_unique_configurations():
    assert (Space({}).cardinality, Space({}).decode([])) == (1, {})
    assert Space({"a": Real(0, 1), "b": Integer(1, 2)}).cardinality is None
    stepped = Space({"a": Real(2, 2), "b": Integer(1, 8, step=3), "c": Real(0, 1, step=1 / 3)})
    assert stepped.cardinality == 12
    assert Space({"a": Choice((1, 1.0, True, 1, [1], [1]))}).cardinality == 4


@pytest.mark.parametrize(
    "dimension",
    [
        Real(2, 1),
        Real(0, 1, log=True),
        Real(0, math.inf),
        Real(math.nan, 1),
        Real("0", 1),
        Real(0, 1, step=0),
        Integer(0.5, 3),
        Choice(()),
        (0, 1),
    ],
)
def test_space_names_an_invalid_dimension(dimension):
    with pytest.raises(InputError) as caught:
        Space({"depth": dimension})
    assert f"'depth' cannot be {dimension!r}" in str(caught.value)
