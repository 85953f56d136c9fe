"""The inner loops of the sparse Cholesky factor: where nodes lie, assembly, and the solve."""

from cython.parallel cimport prange
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from kcpca._eigen.recurrence cimport CompiledGraph
from kcpca._loops.tiles cimport Graph, double_tiles, round_up
from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count

import numpy as np


cdef Py_ssize_t breadth_first(
    const Graph* graph, int32_t source, int32_t* hops, int32_t* queue
) noexcept nogil:
    """Counts hops, where they are -1. Leaves the nodes that it reached in the queue."""
    cdef Py_ssize_t done = 0, size = 1, edge
    cdef int32_t node, other
    queue[0], hops[source] = source, 0
    while done < size:
        node, done = queue[done], done + 1
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            other = graph.targets[edge]
            if hops[other] < 0:
                hops[other], queue[size], size = hops[node] + 1, other, size + 1
    return size


def breadth_first_order(CompiledGraph graph):
    """Of a symmetric graph, by connected components. Also gives the most hops that it took."""
    result = np.empty(graph.n_nodes, np.int32)
    cdef int32_t[::1] order = result, hops = np.full(graph.n_nodes, -1, np.int32)
    cdef Py_ssize_t node, done = 0
    for node in range(graph.n_nodes):
        if hops[node] < 0:
            done += breadth_first(&graph.graph, node, &hops[0], &order[done])
    return result, int(np.max(hops))


def hop_coordinates(CompiledGraph graph, Py_ssize_t count):
    """Each node's hops from far-flung nodes of its component. The first also parts those."""
    result = np.full((count, graph.n_nodes), -1, np.int32)
    cdef int32_t[:, ::1] hops = result
    cdef int32_t[::1] queue = np.empty(graph.n_nodes, np.int32)
    cdef int32_t[::1] nearest = np.full(graph.n_nodes, 2**31 - 1, np.int32)
    cdef Py_ssize_t first, source, size = 0, c, i, start = 0, extent
    for first in range(graph.n_nodes):
        if hops[0, first] >= 0:
            continue
        source = first
        for c in range(count - 1, -1, -1):
            size = breadth_first(&graph.graph, source, &hops[c, 0], &queue[0])
            for i in range(size):
                nearest[queue[i]] = min(nearest[queue[i]], hops[c, queue[i]])
                if nearest[queue[i]] > nearest[source]:
                    source = queue[i]
        extent = hops[0, queue[size - 1]] + 1
        for i in range(size):
            hops[0, queue[i]] += start
        start += 2 * extent
    return result.T


cdef class Front:
    """Some consecutive nodes, to be eliminated together, and the later ones that they touch.

    Its matrix is kept as [[own, .], [coupling, update]], in lower triangles and Fortran order.
    """

    cdef readonly Py_ssize_t first, size
    cdef readonly object later
    cdef const Py_ssize_t[::1] later_view
    cdef const double[:, ::1] panel  # [L^-1; -coupling own^-1]

    def __init__(self, Py_ssize_t first, Py_ssize_t size, later):
        self.first, self.size, self.later, self.later_view = first, size, later, later

    def assemble(self, CompiledGraph matrix, double shift, updates, Py_ssize_t[::1] positions):
        """From the matrix, and from the (front, update) of each child. `positions` is scratch."""
        cdef Py_ssize_t size = self.size, n_later = self.later_view.shape[0], i, j, edge, row, split
        blocks = [
            np.zeros(shape, order="F") for shape in ((size, size), (n_later, size), (n_later,) * 2)]
        cdef double[::1, :] own = blocks[0], coupling = blocks[1], update = blocks[2], given
        cdef const Graph* graph = &matrix.graph
        cdef Py_ssize_t[::1] at
        cdef Front child
        cdef double* column
        for i in range(size):
            positions[self.first + i] = i
        for i in range(n_later):
            positions[self.later_view[i]] = size + i

        for j in range(size):
            own[j, j] = shift
            for edge in range(graph.starts[self.first + j], graph.starts[self.first + j + 1]):
                if graph.targets[edge] >= self.first + j:
                    row = positions[graph.targets[edge]]
                    if row < size:
                        own[row, j] += graph.weights[edge]
                    else:
                        coupling[row - size, j] += graph.weights[edge]
        for child, given in updates:
            at = np.take(positions, child.later)
            split = np.searchsorted(child.later, self.first + size)
            for j in range(at.shape[0]):
                for i in range(j, split):
                    own[at[i], at[j]] += given[i, j]
                column = &coupling[0, at[j]] if j < split else &update[0, at[j] - size]
                for i in range(max(j, split), at.shape[0]):
                    column[at[i] - size] += given[i, j]
        return blocks

    def keep(self, panel):
        self.panel = panel


ctypedef struct Panel:  # a front, for code that runs without Python
    const double* values
    const Py_ssize_t* later
    Py_ssize_t first, size, height


def solve(list fronts, const Py_ssize_t[:, ::1] subtrees, columns, n_jobs):
    """The inverse of the factored matrix, times the columns.

    Each subtree is the first and the stop of some fronts. These touch no other subtree, so they
    take a thread each, and keep apart what they add to the separators above them.
    """
    cdef Py_ssize_t width = round_up(columns.shape[1], double_tiles().lanes), tallest = 0, i, t
    cdef Py_ssize_t n_subtrees = len(subtrees), n_rows = len(columns)
    cdef char[::1] memory = np.empty(len(fronts) * sizeof(Panel), np.int8)
    cdef Panel* panels = <Panel*>&memory[0]
    cdef Front f
    for i, f in enumerate(fronts):
        panels[i] = Panel(&f.panel[0, 0], &f.later_view[0], f.first, f.size, f.panel.shape[0])
        tallest = max(tallest, f.panel.shape[0])
    is_above = np.ones(len(fronts), bool)
    for t in range(n_subtrees):
        is_above[subtrees[t, 0]:subtrees[t, 1]] = False
    above = np.flatnonzero(is_above)
    result, added = np.zeros((n_rows, width)), np.zeros((n_subtrees, n_rows, width))
    result[:, :columns.shape[1]] = columns
    cdef double[:, ::1] x = result
    cdef double[:, :, ::1] work = np.empty((n_subtrees + 1, tallest, width)), apart = added
    cdef int n_threads = thread_count(n_jobs) if n_rows > 5000 else 1
    cdef Panel* last

    for t in prange(n_subtrees, nogil=True, schedule="dynamic", num_threads=team_size(n_threads)):
        last = panels + subtrees[t, 1] - 1
        for i in range(subtrees[t, 0], subtrees[t, 1]):
            forward(
                panels + i, &x[0, 0], width, &work[t, 0, 0], last.first + last.size,
                &apart[t, 0, 0])
    for i in above:
        rows = slice(panels[i].first, panels[i].first + panels[i].size)
        result[rows] += added[:, rows].sum(axis=0)
        forward(panels + i, &x[0, 0], width, &work[0, 0, 0], n_rows, NULL)
    for i in above[::-1]:
        backward(panels + i, &x[0, 0], width, &work[0, 0, 0])
    for t in prange(n_subtrees, nogil=True, schedule="dynamic", num_threads=team_size(n_threads)):
        for i in range(subtrees[t, 1] - 1, subtrees[t, 0] - 1, -1):
            backward(panels + i, &x[0, 0], width, &work[t, 0, 0])
    return result[:, :columns.shape[1]]


cdef void forward(
    const Panel* f, double* x, Py_ssize_t width, double* work, Py_ssize_t stop, double* apart
) noexcept nogil:
    """What it adds to rows from `stop` on goes to those of `apart`."""
    cdef Py_ssize_t i, j
    cdef double* row
    memset(work, 0, f.height * width * sizeof(double))
    double_tiles().multiply(
        f.values, f.size, 1, f.height, x + f.first * width, width, f.size, width, work, width)
    memcpy(x + f.first * width, work, f.size * width * sizeof(double))
    for i in range(f.height - f.size):
        row = (x if f.later[i] < stop else apart) + f.later[i] * width
        for j in range(width):
            row[j] += work[(f.size + i) * width + j]


cdef void backward(const Panel* f, double* x, Py_ssize_t width, double* work) noexcept nogil:
    cdef Py_ssize_t row_bytes = width * sizeof(double), i, first
    cdef double* own = x + f.first * width
    memcpy(work, own, f.size * row_bytes)
    for i in range(f.height - f.size):
        memcpy(work + (f.size + i) * width, x + f.later[i] * width, row_bytes)
    memset(own, 0, f.size * row_bytes)
    for first in range(0, f.height, 32):  # as many rows as the prefetcher follows
        double_tiles().multiply(
            f.values + first * f.size, 1, f.size, f.size, work + first * width, width,
            min(32, f.height - first), width, own, width)
