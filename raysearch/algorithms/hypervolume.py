"""The hypervolume of a front, and its expected improvement under independent normal losses."""

import numpy as np

from raysearch.algorithms.dominance import find_non_dominated

MAX_CELL_COUNT = 400


def compute_hypervolume(losses: np.ndarray, reference: np.ndarray) -> float:
    """Return the volume below `reference` that the rows of `losses` dominate."""
    front = _select_front(losses, reference)
    front = front[np.argsort(front[:, 0], kind="stable")]
    widths = np.diff(front[:, 0], append=reference[0])
    if len(reference) <= 2:
        return float(widths @ (reference[1:] - front[:, 1:]).prod(axis=1))
    return sum(
        float(width) * compute_hypervolume(front[: row + 1, 1:], reference[1:])
        for row, width in enumerate(widths)
    )


class NonDominatedRegion:
    """The region below `reference` that no row of `losses` dominates, as disjoint boxes.

    The front's coordinates divide all objectives but the last into cells. Over each cell, the
    region is one box, unbounded below in the last objective. With one or two objectives, or at
    most MAX_CELL_COUNT cells, all are used. Otherwise an unbiased sample is drawn from `rng`.
    """

    def __init__(self, losses: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> None:
        front = _select_front(losses, reference)
        # Cell i of an objective extends from edge i - 1, or from minus infinity, to edge i.
        self._edges = np.vstack([np.sort(front, axis=0), reference])
        edge_count, axis_count = len(self._edges), len(reference) - 1
        cell_count = edge_count**axis_count
        if axis_count <= 1 or cell_count <= MAX_CELL_COUNT:
            self._cells = np.indices((edge_count,) * axis_count).reshape(axis_count, cell_count)
            self._weights = np.ones(cell_count)
        else:
            self._cells, self._weights = self._sample_cells(rng)
        lower_edges = np.vstack([np.full(len(reference), -np.inf), self._edges])
        is_dominating = np.ones((len(self._weights), len(front)), dtype=bool)
        for axis, cells in enumerate(self._cells):
            is_dominating &= front[:, axis] <= lower_edges[cells, axis, None]
        heights = np.where(is_dominating, front[:, -1], np.inf).min(axis=1, initial=reference[-1])
        self._top_edges = np.searchsorted(self._edges[:, -1], heights)

    def compute_expected_improvement(self, means: np.ndarray, stds: np.ndarray) -> np.ndarray:
        """Return the expected hypervolume improvement of each row of `means` and `stds`."""
        from scipy.special import ndtr  # slow to import, but there is a value per edge and row

        # Each objective's distribution function, integrated up to each edge.
        z = (self._edges.T[:, :, None] - means.T[:, None]) / stds.T[:, None]
        integrals = stds.T[:, None] * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
        volumes = integrals[-1][self._top_edges]
        for axis, cells in enumerate(self._cells):
            volumes *= np.diff(integrals[axis], axis=0, prepend=0.0)[cells]
        return self._weights @ volumes

    def _sample_cells(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return cells drawn in proportion to their widths, and their importance weights."""
        cells, weights = [], np.full(MAX_CELL_COUNT, 1 / MAX_CELL_COUNT)
        for edges in self._edges.T[:-1]:
            widths = np.append((edges[-1] - edges[0]) / 8, np.diff(edges))
            probabilities = widths / widths.sum()
            cells.append(rng.choice(len(edges), MAX_CELL_COUNT, p=probabilities))
            weights /= probabilities[cells[-1]]
        return np.array(cells), weights


def _select_front(losses: np.ndarray, reference: np.ndarray) -> np.ndarray:
    inside = losses[(losses < reference).all(axis=1)]
    return inside[find_non_dominated(inside)]
