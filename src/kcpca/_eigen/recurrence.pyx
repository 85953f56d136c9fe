"""A sparse matrix as compiled code reads it, and three-term recurrences with it."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.stdint cimport int32_t

from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count
from kcpca._loops.tiles cimport Recurrence, Tiles, ceil_divide, double_tiles, float_tiles, view

import numpy as np

LANES = 16  # of float32 in a cache line


cdef class CompiledGraph:
    """Of a valid CSR matrix with fewer than 2^31 columns."""

    def __init__(self, csr):
        cdef const Py_ssize_t[::1] starts = np.ascontiguousarray(csr.indptr, np.intp)
        cdef const int32_t[::1] targets = np.ascontiguousarray(csr.indices, np.int32)
        cdef const double[::1] weights = np.ascontiguousarray(csr.data, np.float64)
        self.graph = Graph(<const ptrdiff_t*>&starts[0], &targets[0], &weights[0])
        self.n_nodes, self.n_edges = csr.shape[0], len(weights)
        self.kept_alive, self.weights = (starts, targets), {np.dtype(float): np.asarray(weights)}

    def recur(self, block, const double[:, ::1] factors, n_jobs, drive=None, gains=None):
        """Takes x to a A x + b x + c (the x before), for each row (a, b, c) of the factors.

        Each step may also add the drive, times a row of the gains. The work is in the block's
        precision, and each of its rows fills whole cache lines.
        """
        dtype = block.dtype
        if dtype not in self.weights:  # without those that would make subnormal numbers
            whole = self.weights[np.dtype(float)]
            self.weights[dtype] = np.where(abs(whole) > 1e-18, whole, 0).astype(dtype)
        current, before = on_cache_lines(block, block), on_cache_lines(block, 0)
        cdef const Tiles* tiles = float_tiles() if dtype == np.float32 else double_tiles()
        cdef Recurrence step = Recurrence(
            view(self.weights[dtype][None]).data, NULL, NULL, NULL, NULL, NULL, block.shape[1])
        cdef Py_ssize_t n_blocks = ceil_divide(self.n_nodes, 1024), number, index
        cdef int n_threads = thread_count(n_jobs) if self.n_edges * step.n_lanes > 200_000 else 1
        if drive is not None:
            drive, gains = on_cache_lines(block, drive), np.ascontiguousarray(gains, dtype)
            step.drive = view(drive).data
        for number in range(factors.shape[0]):
            step.current, step.out = view(current).data, view(before).data
            step.factors = &factors[number, 0]
            step.gains = view(gains[number:]).data if step.drive else NULL
            for index in prange(
                n_blocks, nogil=True, schedule="guided", num_threads=team_size(n_threads)
            ):
                tiles.recur(&self.graph, &step, 1024 * index, min(self.n_nodes, 1024 * (index + 1)))
            current, before = before, current
            PyErr_CheckSignals()
        return current


def on_cache_lines(like, values):
    """An array of that shape and type. A row that straddled two lines would be fetched twice."""
    memory = np.empty(like.nbytes + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64:][:like.nbytes].view(like.dtype).reshape(like.shape)
    aligned[...] = values
    return aligned
