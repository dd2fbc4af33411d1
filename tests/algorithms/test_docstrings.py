import doctest

import pytest

from raysearch.algorithms import candidate, dimensions, minimise, search, space


@pytest.mark.parametrize("module", [candidate, dimensions, minimise, search, space])
def test_docstring_examples_give_the_documented_output(module):
    results = doctest.testmod(module)
    assert results.attempted > 0
    assert results.failed == 0
