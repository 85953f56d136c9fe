"""Plain operations on a graph that is held as a CSR matrix."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from kcpca._typing import Array, Sparse


def with_values(graph: Sparse, values: Array) -> Sparse:
    return csr_array((values, graph.indices.copy(), graph.indptr.copy()), graph.shape)


def row_indices(graph: Sparse) -> Array:
    """Of each edge."""
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))


def segment_argmin(values: Array, starts: Array) -> Array:
    """Where each segment of the values first has its least. `starts` is like a graph's indptr."""
    least = np.minimum.reduceat(values, starts[:-1])
    positions = np.flatnonzero(values == np.repeat(least, np.diff(starts)))
    return positions[np.searchsorted(positions, starts[:-1])]


def without_diagonal(graph: Sparse) -> Sparse:
    return without_zeros(graph, np.where(row_indices(graph) == graph.indices, 0.0, graph.data))


def without_zeros(graph: Sparse, values: Array | None = None) -> Sparse:
    """A copy, with any values in place of its own."""
    graph = with_values(graph, graph.data.copy() if values is None else values)
    graph.eliminate_zeros()
    return graph


def laplacian(affinity: Sparse) -> Sparse:
    return diags_array(affinity.sum(axis=1), format="csr") - affinity


def scaled_laplacian(affinity: Sparse, degrees: Array, masses: Array) -> Sparse:
    """M^-1/2 (D - W) M^-1/2."""
    scales = 1 / np.sqrt(masses)
    scaled = affinity.data * scales[row_indices(affinity)] * scales[affinity.indices]
    return diags_array(degrees / masses, format="csr") - with_values(affinity, scaled)


def refuse_lone_rows(
    distances: Sparse, radius: float | None, is_placed: Array | bool = False
) -> None:
    counts = np.diff(distances.indptr) + is_placed
    if not counts.all():
        raise ValueError(
            f"Row {counts.argmin()} of X has no neighbour within radius={radius:g}, so it "
            "cannot be placed. Fit with a larger radius."
        )
