"""The in-place kernel values are those that the likelihood uses."""

import numpy as np
import pytest

from raysearch.models.solvers.kernels import (
    KERNELS,
    compute_kernel_matrix,
    compute_squared_distances,
)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_matrix_matches_kernel_function(kernel):
    x = np.random.default_rng(0).normal(size=(12, 3)) * np.geomspace(1e-3, 1e3, 12)[:, None]
    expected = KERNELS[kernel](compute_squared_distances(x, x))[0]
    np.testing.assert_allclose(compute_kernel_matrix(kernel, x, x), expected, rtol=1e-12)
