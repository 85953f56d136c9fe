"""Shortest paths from many sources, which share each sweep over the graph in vector lanes."""

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count
from kcpca._eigen.recurrence cimport CompiledGraph
from kcpca._loops.tiles cimport PATH_LANES, Graph, Tiles, ceil_divide, double_tiles

import numpy as np

SOURCES_PER_SWEEP = PATH_LANES


cdef inline void move_up(
    int32_t* heap, int32_t* positions, const double* keys, Py_ssize_t at, int32_t node
) noexcept nogil:
    while at and keys[heap[(at - 1) // 2]] > keys[node]:
        heap[at] = heap[(at - 1) // 2]
        positions[heap[at]] = at
        at = (at - 1) // 2
    heap[at], positions[node] = node, at


cdef Py_ssize_t dijkstra(
    const Graph* graph, Py_ssize_t n_nodes, int32_t source, double* lengths, int32_t* order,
    int32_t* heap, int32_t* positions
) noexcept nogil:
    """Lists the nodes that the source reaches, nearest first, and returns their count."""
    cdef Py_ssize_t size = 1, n_done = 0, at, child, edge
    cdef int32_t node, other
    for at in range(n_nodes):
        lengths[at] = INFINITY
    lengths[source], heap[0] = 0, source
    while size:
        node = order[n_done] = heap[0]
        n_done, size = n_done + 1, size - 1
        at, child = 0, 1
        while child < size:  # the hole sinks to a leaf, and the last node rises from there
            child += lengths[heap[child + 1]] < lengths[heap[child]]
            heap[at] = heap[child]
            positions[heap[at]] = at
            at, child = child, 2 * child + 1
        if at < size:
            move_up(heap, positions, lengths, at, heap[size])
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            other = graph.targets[edge]
            if lengths[node] + graph.weights[edge] < lengths[other]:
                if lengths[other] == INFINITY:
                    positions[other], size = size, size + 1
                lengths[other] = lengths[node] + graph.weights[edge]
                move_up(heap, positions, lengths, positions[other], other)
    return n_done


cdef void sweep_from(
    const Graph* graph, Py_ssize_t n_nodes, const Py_ssize_t* sources, Py_ssize_t n_sources,
    double* lengths, int32_t* scratch
) noexcept nogil:
    """Fills lengths[node, source]. Sources that are close see the nodes in nearly one order."""
    cdef const Tiles* tiles = double_tiles()
    cdef int32_t* order = scratch
    cdef char* is_stale = <char*>(scratch + n_nodes)
    cdef Py_ssize_t i, node, edge, n_swept = 0, n_reached = dijkstra(
        graph, n_nodes, sources[n_sources // 2], lengths, order, scratch + n_nodes,
        scratch + 2 * n_nodes)
    cdef bint has_changed, is_outwards
    for i in range(n_nodes * PATH_LANES):
        lengths[i] = INFINITY
    for i in range(n_sources):
        lengths[sources[i] * PATH_LANES + i] = 0
    for node in range(n_nodes):
        is_stale[node] = True
    # Near the sources, paths run every way. Those settle first, so that the far nodes move less.
    while n_swept < n_reached:
        n_swept, is_outwards, has_changed = min(n_reached, 2 * n_swept + 64), True, True
        while has_changed:
            has_changed = False
            for i in range(n_swept):
                node = order[i if is_outwards else n_swept - 1 - i]
                if is_stale[node]:
                    is_stale[node] = False
                    if tiles.relax(graph, node, lengths):
                        has_changed = True
                        for edge in range(graph.starts[node], graph.starts[node + 1]):
                            is_stale[graph.targets[edge]] = True
            is_outwards = not is_outwards


def shortest_paths(
    CompiledGraph graph, const Py_ssize_t[::1] sources, const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] nodes, floating[:, :] out, n_jobs, report
):
    """Sets out[rows[i], j] to the length from sources[i] to nodes[j], in a connected graph.

    The graph is symmetric. It is quickest if the sources of each sweep are close together.
    """
    cdef Py_ssize_t n_nodes = graph.n_nodes, n_sweeps = ceil_divide(len(sources), PATH_LANES)
    cdef int n_threads = min(n_sweeps, thread_count(n_jobs)) if n_nodes > 200 else 1
    cdef double[:, ::1] lengths = np.empty((n_threads, n_nodes * PATH_LANES + 8))
    cdef int32_t[:, ::1] scratch = np.empty((n_threads, 3 * n_nodes), np.int32)
    cdef Py_ssize_t per_report = n_threads * (1 + 2_000_000 // (1 + graph.n_edges))
    cdef Py_ssize_t first, stop, sweep, count, block, i, node
    cdef double* own
    for first in range(0, n_sweeps, per_report):
        stop = min(n_sweeps, first + per_report)
        for sweep in prange(
            first, stop, nogil=True, schedule="dynamic", num_threads=team_size(n_threads)
        ):
            count = min(<Py_ssize_t>PATH_LANES, sources.shape[0] - sweep * PATH_LANES)
            own = &lengths[threadid(), 0]
            own = own + (-<size_t>own % 64) // 8  # on a cache line
            sweep_from(
                &graph.graph, n_nodes, &sources[sweep * PATH_LANES], count, own,
                &scratch[threadid(), 0])
            for block in range(ceil_divide(n_nodes, 64)):
                for i in range(count):
                    for node in range(64 * block, min(n_nodes, 64 * (block + 1))):
                        out[rows[sweep * PATH_LANES + i], node] = own[nodes[node] * PATH_LANES + i]
        PyErr_CheckSignals()
        report(n_nodes * PATH_LANES * per_report)


def extend_paths(CompiledGraph links, const floating[:, ::1] lengths, n_jobs):
    """For each new node: the least, over its links, of the link plus the lengths from its end."""
    result = np.full((links.n_nodes, lengths.shape[1]), np.inf)
    cdef double[:, ::1] out = result
    cdef int n_threads = thread_count(n_jobs) if result.size > 50_000 else 1
    cdef Py_ssize_t i, edge, j
    cdef const floating* onward
    cdef double* best
    cdef double link
    for i in prange(links.n_nodes, nogil=True, num_threads=team_size(n_threads)):
        best = &out[i, 0]
        for edge in range(links.graph.starts[i], links.graph.starts[i + 1]):
            link, onward = links.graph.weights[edge], &lengths[links.graph.targets[edge], 0]
            for j in range(lengths.shape[1]):
                best[j] = min(best[j], link + onward[j])
    return result
