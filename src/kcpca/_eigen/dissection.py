"""Recursive bisection of a graph, so that each leaf holds nodes that are close."""

import numpy as np
from scipy.sparse import csr_array

from kcpca._eigen.fronts import hop_coordinates
from kcpca._eigen.recurrence import CompiledGraph
from kcpca._typing import Array, Sparse

LEAF_SIZE = 160
N_SOURCES = 8  # of hops: a cache line of them
SMOOTHING_STEPS = 12


def bisect(graph: Sparse, n_jobs: int | None, leaf_size: int = LEAF_SIZE) -> Array:
    """Each node's leaf, whose bits say which half it took at each cut, the first cut highest."""
    points = _coordinates(graph, n_jobs)
    n_levels = max(0, int(np.ceil(np.log2(len(points) / leaf_size))))
    # A few nodes are taken twice, to fill the leaves to one size, so that a level is one array.
    size = -(-len(points) // 2**n_levels) * 2**n_levels
    nodes: Array = np.linspace(0, len(points) - 1, size).round().astype(np.intp)
    for level in range(n_levels):
        nodes = nodes.reshape(2**level, -1)
        subsets = points[nodes]
        sample = subsets[:, :: 1 + subsets.shape[1] // 100]
        sample = sample - sample.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(sample.transpose(0, 2, 1) @ sample)[1][:, :, -1:]
        halves = np.argpartition((subsets @ axes)[..., 0], nodes.shape[1] // 2, axis=1)
        nodes = np.take_along_axis(nodes, halves, axis=1)
    leaves = np.empty(len(points), np.intp)
    leaves[nodes.ravel()] = np.arange(size) // (size >> n_levels)
    return leaves


def _coordinates(graph: Sparse, n_jobs: int | None) -> Array:
    """Hops from a few nodes, averaged over neighbours until they are smooth."""
    counts = np.diff(graph.indptr)
    weights = np.repeat(1 / np.maximum(counts, 1), counts)
    mean = CompiledGraph(csr_array((weights, graph.indices, graph.indptr), graph.shape))
    hops = hop_coordinates(mean, N_SOURCES).astype(np.float64)
    return mean.recur(hops, np.tile([0.9, 0.1, 0], (SMOOTHING_STEPS, 1)), n_jobs)


def renumbered(matrix: Sparse, order: Array) -> Sparse:
    """matrix[order][:, order], without sorting the indices."""
    rows, ranks = matrix[order], np.empty(len(order), matrix.indices.dtype)
    ranks[order] = np.arange(len(order))
    return csr_array((rows.data, ranks[rows.indices], rows.indptr), matrix.shape)
