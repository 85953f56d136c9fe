"""Lengths of the shortest paths through a graph of neighbours."""

from itertools import pairwise

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from kcpca._checks.warning import warn
from kcpca._eigen import bisect, renumbered
from kcpca._eigen.recurrence import CompiledGraph
from kcpca._engine import Progress
from kcpca._graph.paths import BATCH, shortest_paths
from kcpca._graph.weights import places_of_least, with_values
from kcpca._neighbours import Index
from kcpca._parallel.openmp import allowed_threads
from kcpca._parallel.threads import interruptibly
from kcpca._typing import Array, Sparse, is_dense

LONG_EDGES = 500_000  # from which one batch of sources would keep Ctrl-C waiting
FEW_PIECES = 256  # each two of which are joined, even with landmarks
ZERO = 1e-300  # the length of an edge between equal rows, which SciPy would take for no edge


def connected_graph(index: Index, distances: Sparse, sources: Array, n_jobs: int | None) -> Sparse:
    """Undirected, and with its pieces joined at their closest rows.

    Of many pieces, only those that hold a source are joined to all the others. A path from a
    source has little to gain by a way through a third piece.
    """
    graph = with_values(distances, np.maximum(distances.data, ZERO))
    n_pieces, pieces = connected_components(graph, directed=False)
    if n_pieces > 1:
        message = f"Graph is not fully connected: the number of connected components is {n_pieces}."
        if index.metric == "precomputed" and not is_dense(index.points):
            raise RuntimeError(f"{message} Give it more neighbours, or give all the distances.")
        warn(
            f"{message} They are joined at their closest rows; more neighbours would avoid that.",
        )
        is_start = np.full(n_pieces, n_pieces <= FEW_PIECES)
        is_start[pieces[sources]] = True
        starts_first = np.argsort(np.argsort(~is_start, kind="stable"))
        graph += _bridges(index, starts_first[pieces], is_start.sum(), n_jobs)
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
    leaves = bisect(graph, max(BATCH, BATCH * graph.shape[0] // len(sources) // 4), n_jobs)
    nodes, rows = np.argsort(leaves, kind="stable"), np.argsort(leaves[sources], kind="stable")
    numbers = np.argsort(nodes)
    progress.start("shortest paths", out.size)
    nearby = CompiledGraph(renumbered(graph, nodes))
    sources = numbers[sources[rows]]
    if graph.nnz < LONG_EDGES:
        shortest_paths(nearby, sources, rows, numbers, out, n_jobs, progress.advance)
        return
    n_threads = allowed_threads(n_jobs)  # here, since OpenMP's limit is for this thread only
    step = 2 * BATCH * n_threads
    for first in range(0, len(rows), step):
        some = slice(first, first + step)
        interruptibly(
            shortest_paths,
            nearby,
            sources[some],
            rows[some],
            numbers,
            out,
            n_threads,
            progress.advance,
        )


def _bridges(index: Index, pieces: Array, n_starts: int, n_jobs: int | None) -> Sparse:
    """From each of the first `n_starts` pieces to every later one."""
    order = np.argsort(pieces, kind="stable")
    edges = np.append(0, np.cumsum(np.bincount(pieces)))
    bridges = []
    for first, stop in pairwise(edges[:-1][: n_starts + 1]):
        own, later = order[first:stop], order[stop:]
        if index.metric == "precomputed":
            block = index.points[np.ix_(later, own)]
            lengths, ends = block.min(axis=1), block.argmin(axis=1)
        else:
            found = index._replace(points=index.points[own]).nearest(index.points[later], 1, n_jobs)
            lengths, ends = found.distances[:, 0], found.indices[:, 0]
        closest = places_of_least(lengths, edges[edges >= stop] - stop)
        bridges.append((np.maximum(lengths[closest], ZERO), later[closest], own[ends[closest]]))
    lengths, rows, columns = map(np.concatenate, zip(*bridges, strict=True))
    return scipy.sparse.csr_array((lengths, (rows, columns)), (len(pieces),) * 2)
