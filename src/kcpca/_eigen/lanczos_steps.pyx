"""Lanczos steps on a stored symmetric matrix, on the engine's threads instead of BLAS's."""

from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.string cimport memset

from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count
from kcpca._loops.tiles cimport SUM_PRODUCTS, Operand, Tiles, double_tiles, round_up

import numpy as np


cdef class Lanczos:
    """Orthonormal vectors, each made from the matrix times the one before.

    The matrix is the lower triangle of a Fortran array.
    """

    cdef const Tiles* tiles
    cdef const double[::1, :] matrix
    cdef double[:, ::1] rows  # the vectors, padded with zeros; and then the next
    cdef double[:, ::1] shares  # of a product: as many on any number of threads, for equal bits
    cdef double[::1] overlaps
    cdef int n_threads
    cdef public Py_ssize_t size

    def __init__(self, matrix, Py_ssize_t capacity, n_jobs):
        cdef Py_ssize_t order = len(matrix)
        self.tiles, self.matrix = double_tiles(), matrix
        self.rows = np.empty((capacity + 1, round_up(order, self.tiles.lanes)))
        self.shares = np.empty((1 if order < 256 else 2 if order < 1024 else 8, order + 8))
        self.overlaps = np.empty(capacity + self.tiles.width)
        self.n_threads = min(len(self.shares), thread_count(n_jobs)) if order >= 256 else 1

    @property
    def vectors(self):
        return np.asarray(self.rows)[:self.size, :self.matrix.shape[0]].T

    def restart(self, const double[::1] vector):
        """Makes the next vector from this one instead."""
        cdef double* upcoming = self.clear_next()
        cdef Py_ssize_t i
        for i in range(self.matrix.shape[0]):
            upcoming[i] = vector[i]
        self.orthogonalise(0)
        self.orthogonalise(0)
        self.normalise()

    def step(self):
        """Adds the next vector. Returns its entry on the diagonal, and its coupling to the next."""
        cdef Py_ssize_t order = self.matrix.shape[0], n_shares = self.shares.shape[0], share, i
        if self.size + 1 >= self.rows.shape[0]:
            raise IndexError("There is no room for another vector.")
        cdef const double* vector = &self.rows[self.size, 0]
        self.size += 1
        # Static, so that each thread finds its columns in its own cache again.
        for share in prange(
            n_shares, nogil=True, schedule="static", num_threads=team_size(self.n_threads)
        ):
            self.tiles.symmetric(
                &self.matrix[0, 0], order, share, n_shares, vector, &self.shares[share, 0])
        cdef double* upcoming = self.clear_next()
        for share in range(n_shares):
            for i in range(order):
                upcoming[i] += self.shares[share, i]
        cdef double diagonal = self.orthogonalise(max(0, self.size - 2))
        cdef double coupling = self.normalise()
        self.orthogonalise(0)
        cdef double kept = self.normalise()
        if kept < 0.5:  # too much cancelled for once to be enough
            self.orthogonalise(0)
            kept *= self.normalise()
        return diagonal, coupling * kept

    cdef double* clear_next(self) noexcept:
        return <double*>memset(&self.rows[self.size, 0], 0, self.rows.shape[1] * sizeof(double))

    cdef double orthogonalise(self, Py_ssize_t first) noexcept:
        """Takes the vectors from `first` on out of the next, and returns its part of the last."""
        cdef Py_ssize_t count = self.size - first, stride = self.rows.shape[1], i
        cdef Operand known = Operand(&self.rows[first, 0], NULL, count, stride)
        cdef double* upcoming = &self.rows[self.size, 0]
        self.tiles.pair(SUM_PRODUCTS, upcoming, &known, stride, &self.overlaps[0])
        for i in range(count):
            self.overlaps[i] = -self.overlaps[i]
        self.tiles.multiply(
            &self.overlaps[0], 0, 1, 1, known.values, stride, count, stride, upcoming, 0)
        return -self.overlaps[count - 1] if count else 0

    cdef double normalise(self) noexcept:
        """Returns the length that the next vector had."""
        cdef Py_ssize_t stride = self.rows.shape[1], i
        cdef double* upcoming = &self.rows[self.size, 0]
        cdef Operand itself = Operand(upcoming, NULL, 1, stride)
        self.tiles.pair(SUM_PRODUCTS, upcoming, &itself, stride, &self.overlaps[0])
        cdef double length = sqrt(self.overlaps[0]), scale = 1 / length if length else 0
        for i in range(stride):
            upcoming[i] *= scale
        return length
