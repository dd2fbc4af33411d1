import os

import pytest
from hypothesis import settings

from raysearch.backends.ray.embedded import ISOLATION_ENVIRONMENT, start_embedded_ray

# Test modules import Ray as they are collected, long before the fixture below runs.
os.environ.update(
    {
        name: value
        for name, value in ISOLATION_ENVIRONMENT.items()
        if name != "RAY_AUTH_MODE" and value
    }
)

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run the tests of `shared_ray` last, since an idle Ray uses CPU until the session ends."""

    def uses_ray(item):
        # The docs' examples request the fixture at run time.
        return "shared_ray" in item.fixturenames or item.path.name == "test_docs.py"

    items.sort(key=uses_ray)


@pytest.fixture(scope="session")
def shared_ray():
    """One embedded Ray for every test that needs it, since starting one takes seconds."""
    with start_embedded_ray(cpus=4):
        yield
