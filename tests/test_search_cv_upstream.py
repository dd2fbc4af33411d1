"""Runs scikit-learn's installed tests of `RandomizedSearchCV` with `SwarmSearchCV` substituted."""

import re
import subprocess
import sys

RUNNER = """
import inspect, re, sys
import pytest, sklearn.model_selection
from raysearch import SwarmSearchCV

class Selector:
    def pytest_collection_modifyitems(self, items):
        items[:] = [
            item for item in items
            if "RandomizedSearchCV" in inspect.getsource(item.function)
            and not re.search("GridSearchCV|Halving", item.name)
            and item.name != "test_search_with_2d_array"  # it asserts the order of random draws
        ]

sklearn.model_selection.RandomizedSearchCV = SwarmSearchCV
arguments = ["-q", "--tb=short", "--pyargs", "sklearn.model_selection.tests.test_search"]
sys.exit(pytest.main(arguments, plugins=[Selector()]))
"""


def test_swarm_search_passes_randomized_search_tests(tmp_path):
    command = [sys.executable, "-c", RUNNER]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    assert int(re.search(r"(\d+) passed", process.stdout)[1]) >= 20
