"""A sparse matrix as compiled code reads it, and three-term recurrences with it."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport int32_t

from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count
from kcpca._loops.tiles cimport RECURRENCE_LANES, Tiles, ceil_divide, double_tiles

import numpy as np

LANES = RECURRENCE_LANES


cdef class CompiledGraph:
    """Of a valid CSR matrix with fewer than 2^31 columns."""

    def __init__(self, csr):
        cdef const Py_ssize_t[::1] starts = np.ascontiguousarray(csr.indptr, np.intp)
        cdef const int32_t[::1] targets = np.ascontiguousarray(csr.indices, np.int32)
        cdef const double[::1] weights = np.ascontiguousarray(csr.data, np.float64)
        self.graph = Graph(<const ptrdiff_t*>&starts[0], &targets[0], &weights[0])
        self.n_nodes, self.n_edges = csr.shape[0], len(weights)
        self.kept_alive = starts, targets, weights

    def recur(self, block, const double[:, ::1] factors, n_jobs):
        """Takes x to a A x + b x + c (the x before), for each row (a, b, c) of the factors.

        The block's width is a multiple of LANES.
        """
        cdef double[:, ::1] current = np.array(block, order="C"), before = np.zeros(block.shape)
        cdef const Tiles* tiles = double_tiles()
        cdef Py_ssize_t width = current.shape[1], n_blocks = ceil_divide(self.n_nodes, 256)
        cdef Py_ssize_t step, index
        cdef int n_threads = thread_count(n_jobs) if self.n_edges * width > 200_000 else 1
        for step in range(factors.shape[0]):
            for index in prange(
                n_blocks, nogil=True, schedule="static", num_threads=team_size(n_threads)
            ):
                tiles.recur(
                    &self.graph, 256 * index, min(self.n_nodes, 256 * (index + 1)),
                    &factors[step, 0], &current[0, 0], width, &before[0, 0])
            current, before = before, current
            PyErr_CheckSignals()
        return np.asarray(current)
