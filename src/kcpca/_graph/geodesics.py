"""Lengths of the shortest paths through a graph of neighbours."""

from itertools import pairwise

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from kcpca._checks.warning import warn
from kcpca._eigen import bisect, renumbered
from kcpca._eigen.recurrence import CompiledGraph
from kcpca._engine import Progress, as_dense, row_blocks
from kcpca._graph.edges import segment_argmin, with_values
from kcpca._graph.paths import SOURCES_PER_SWEEP, shortest_paths
from kcpca._neighbours import Index
from kcpca._parallel.openmp import allowed_threads
from kcpca._parallel.threads import interruptibly
from kcpca._typing import Array, Sparse, is_dense

LONG_EDGES = 500_000  # from which one sweep would keep Ctrl-C waiting
FEW_COMPONENTS = 256  # connected ones, each two of which are joined, even with landmarks
ZERO = 1e-300  # the length of an edge between equal rows, which SciPy would take for no edge


def connected_graph(index: Index, distances: Sparse, sources: Array, n_jobs: int | None) -> Sparse:
    """Undirected, and with its connected components joined at their closest rows.

    Of many components, only those that hold a source are joined to all the others. A path from a
    source has little to gain by a way through a third one.
    """
    graph = with_values(distances, np.maximum(distances.data, ZERO))
    count, components = connected_components(graph, directed=False)
    if count > 1:
        message = f"Graph is not fully connected: the number of connected components is {count}."
        if index.metric == "precomputed" and not is_dense(index.points):
            raise RuntimeError(f"{message} Give it more neighbours, or give all the distances.")
        warn(f"{message} They are joined at their closest rows; more neighbours would avoid that.")
        is_start = np.full(count, count <= FEW_COMPONENTS)
        is_start[components[sources]] = True
        starts_first = np.argsort(np.argsort(~is_start, kind="stable"))
        graph = graph + _bridges(index, starts_first[components], is_start.sum(), n_jobs)
    both_ways = graph.minimum(graph.T)
    either_way = graph.maximum(graph.T)
    graph = either_way - either_way * both_ways.astype(bool) + both_ways
    graph.data[graph.data == ZERO] = 0
    return graph


def path_lengths(
    graph: Sparse, sources: Array, out: Array, n_jobs: int | None, progress: Progress
) -> None:
    """Fills row i of `out` with the lengths from sources[i]."""
    limits, longest = np.finfo(out.dtype), graph.data.max(initial=0)
    if longest and not 1e6 * float(limits.tiny) < longest < float(limits.max) / graph.shape[0]:
        raise ValueError(f"The lengths of the paths are out of {out.dtype}'s range. Rescale X.")
    leaf_size = max(SOURCES_PER_SWEEP, SOURCES_PER_SWEEP * graph.shape[0] // len(sources) // 4)
    leaves = bisect(graph, n_jobs, leaf_size)
    nodes, rows = np.argsort(leaves, kind="stable"), np.argsort(leaves[sources], kind="stable")
    ordered, ranks = CompiledGraph(renumbered(graph, nodes)), np.argsort(nodes)
    progress.start("shortest paths", out.size)

    def fill(rows: Array, n_jobs: int | None) -> None:
        shortest_paths(ordered, ranks[sources[rows]], rows, ranks, out, n_jobs, progress.advance)

    if graph.nnz < LONG_EDGES:
        return fill(rows, n_jobs)
    n_threads = allowed_threads(n_jobs)  # here, since OpenMP's limit is for this thread only
    for block in row_blocks(len(rows), 2 * SOURCES_PER_SWEEP * n_threads):
        interruptibly(fill, rows[block], n_threads)


def _bridges(index: Index, components: Array, n_starts: int, n_jobs: int | None) -> Sparse:
    """From each of the first `n_starts` connected components to every later one."""
    order = np.argsort(components, kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(components)))
    bridges = []
    for first, stop in pairwise(bounds[:-1][: n_starts + 1]):
        own, later = order[first:stop], order[stop:]
        if index.metric == "precomputed":
            block = as_dense(index.points)[np.ix_(later, own)]
            lengths, ends = block.min(axis=1), block.argmin(axis=1)
        else:
            exact = index._replace(points=index.points[own], recall=None)
            found = exact.nearest(index.points[later], 1, n_jobs)
            lengths, ends = found.distances[:, 0], found.indices[:, 0]
        closest = segment_argmin(lengths, bounds[bounds >= stop] - stop)
        bridges.append((np.maximum(lengths[closest], ZERO), later[closest], own[ends[closest]]))
    lengths, rows, columns = map(np.concatenate, zip(*bridges, strict=True))
    return scipy.sparse.csr_array((lengths, (rows, columns)), (len(components),) * 2)
