"""Kernel machines: f(x) = Σ α k(x, centre) + wᵀx + b, on inputs divided by their length scales."""

from collections.abc import Callable

import numpy as np

from raysearch.models.base import Dataset, Folds, State, predict_in_chunks

# An exact fit takes O(n²) memory and O(n³) time. Above this row count, a low-rank fit is used.
MAX_EXACT_ROWS = 2500
MAX_CACHED_DISTANCES = MAX_EXACT_ROWS**2
MAX_NARROW_COLUMNS = 64
# exp(-40) is below machine epsilon, and smaller values cause slow subnormal arithmetic in LAPACK.
MAX_EXPONENT = 40.0
MATERN_ORDERS = {"matern52": 5, "matern32": 3, "matern12": 1}
MATERN12_OFFSET = 1e-6  # keeps the derivative finite at distance 0


def compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    distances = (-2 * a) @ b.T
    distances += np.einsum("ij,ij->i", a, a)[:, None]
    distances += np.einsum("ij,ij->i", b, b)
    return np.maximum(distances, 0, out=distances)


def get_cached_distances(folds: Folds, dataset: Dataset) -> np.ndarray:
    """Return squared distances, cached unless all folds' together exceed MAX_CACHED_DISTANCES."""
    dataset_count = folds.get_cached("dataset_count", lambda: len({fold.dataset for fold in folds}))
    if dataset_count * len(dataset.y_scaled) ** 2 > MAX_CACHED_DISTANCES:
        return compute_squared_distances(dataset.x, dataset.x)
    return folds.get_cached(
        (dataset, "distances"), lambda: compute_squared_distances(dataset.x, dataset.x)
    )


def compute_rbf_kernel(
    distances: np.ndarray, gamma: float = 0.5, out: np.ndarray | None = None
) -> np.ndarray:
    exponents = np.multiply(distances, -gamma, out=out)
    return np.exp(np.maximum(exponents, -MAX_EXPONENT, out=exponents), out=exponents)


def _compute_rbf(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kernel = compute_rbf_kernel(distances)
    return kernel, kernel


def _compute_matern52(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    r = np.minimum(np.sqrt(5 * distances), MAX_EXPONENT)
    decay = np.exp(-r)
    first_order = (1 + r) * decay
    return first_order + r * r / 3 * decay, 5 / 3 * first_order


def _compute_matern32(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    r = np.minimum(np.sqrt(3 * distances), MAX_EXPONENT)
    decay = np.exp(-r)
    return (1 + r) * decay, 3 * decay


def _compute_matern12(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    r = np.minimum(np.sqrt(distances + MATERN12_OFFSET), MAX_EXPONENT)
    decay = np.exp(-r)
    return decay, decay / r


# Each maps squared distances d to the kernel k and to -2 dk/dd, for fitting length scales.
KERNELS: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "rbf": _compute_rbf,
    "matern52": _compute_matern52,
    "matern32": _compute_matern32,
    "matern12": _compute_matern12,
}


def compute_kernel_matrix(kernel: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the values of `KERNELS[kernel]`, computed in place, which is several times faster."""
    values = compute_squared_distances(a, b)
    if kernel == "rbf":
        return compute_rbf_kernel(values, out=values)
    order = MATERN_ORDERS[kernel]
    values *= order
    if order == 1:
        values += MATERN12_OFFSET
    r = np.sqrt(np.minimum(values, MAX_EXPONENT**2, out=values))
    if order == 5:
        values *= 1 / 3
        values += r
        values += 1
    elif order == 3:
        np.add(r, 1, out=values)
    decay = np.exp(np.negative(r, out=r), out=r)
    return decay if order == 1 else np.multiply(values, decay, out=values)


def build_kernel_state(
    centres: np.ndarray,
    alpha: np.ndarray,
    bias: float | np.ndarray,
    sigma: float | np.ndarray,
    slopes: np.ndarray | None = None,
    kernel: str = "rbf",
) -> State:
    return {
        "centres": centres / sigma,
        "alpha": alpha,
        "bias": np.array(bias),
        "sigma": np.array(sigma),
        "slopes": np.zeros((centres.shape[1], *alpha.shape[1:])) if slopes is None else slopes,
        "kernel": np.array(kernel),
    }


def predict_kernel_model(state: State, x: np.ndarray) -> np.ndarray:
    def predict_chunk(rows: np.ndarray) -> np.ndarray:
        kernel = compute_kernel_matrix(
            str(state["kernel"]), rows / state["sigma"], state["centres"]
        )
        return kernel @ state["alpha"] + rows @ state["slopes"] + state["bias"]

    # Small chunks stay in the CPU cache, but each repeats a pass over the centres.
    temporary_count = 4 if x.shape[1] <= MAX_NARROW_COLUMNS else 1
    return predict_in_chunks(predict_chunk, x, temporary_count * len(state["alpha"]))
