"""Second moments of many small groups of scattered rows, and an affine map for each group."""

from cython.parallel cimport prange, threadid
from libc.string cimport memcpy, memset

from kcpca._loops.tiles cimport double_tiles, round_up
from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count

import numpy as np


cdef enum:
    ROWS_IN_HAND = 48


cdef class Groups:
    """Group g is rows[indices[edges[g]:edges[g + 1]]], each taken as u = row - centres[g]."""

    cdef const double[:, ::1] rows, centres
    cdef const Py_ssize_t[::1] indices, edges
    cdef double[:, :, :, ::1] scratch  # for each thread, u and then [u, 1] or its image
    cdef Py_ssize_t n_features, n_lanes, stride
    cdef int n_threads

    def __init__(self, rows, indices, edges, centres, n_jobs):
        self.rows, self.indices, self.edges, self.centres = rows, indices, edges, centres
        self.n_features, self.n_threads = rows.shape[1], thread_count(n_jobs)
        self.n_lanes = round_up(self.n_features, double_tiles().lanes)
        self.stride = self.n_lanes + 8
        self.scratch = np.zeros((self.n_threads, 2, ROWS_IN_HAND, self.stride))

    def moments(self, const double[::1] weights):
        """For each group, the weighted sum of [u, 1]' u. There is a weight for each index."""
        sums = np.zeros((len(self.centres), self.n_features + 1, self.n_lanes))
        cdef double[:, :, ::1] out = sums
        cdef Py_ssize_t group
        for group in prange(
            out.shape[0], nogil=True, schedule="dynamic", num_threads=team_size(self.n_threads)
        ):
            self.add_up(group, &weights[0], &out[group, 0, 0])
        return sums[:, :, : self.n_features]

    def images(self, maps):
        """[u, 1] maps[g], for each index."""
        cdef const double[:, :, ::1] padded = np.pad(
            np.ascontiguousarray(maps), ((0, 0), (0, 0), (0, self.n_lanes - self.n_features)))
        images = np.empty((len(self.indices), self.n_features))
        cdef double[:, ::1] out = images
        cdef Py_ssize_t group
        for group in prange(
            padded.shape[0], nogil=True, schedule="dynamic", num_threads=team_size(self.n_threads)
        ):
            self.apply(group, &padded[group, 0, 0], &out[0, 0])
        return images

    cdef Py_ssize_t load(self, Py_ssize_t group, Py_ssize_t first, double* u) noexcept nogil:
        """Puts [u, 1] in hand for the group's next rows, and returns its count."""
        cdef Py_ssize_t count = min(<Py_ssize_t>ROWS_IN_HAND, self.edges[group + 1] - first), i, j
        cdef const double* centre = &self.centres[group, 0]
        cdef const double* row
        for i in range(count):
            row = &self.rows[self.indices[first + i], 0]
            for j in range(self.n_features):
                u[i * self.stride + j] = row[j] - centre[j]
            u[i * self.stride + self.n_features] = 1
        return count

    cdef void add_up(self, Py_ssize_t group, const double* weights, double* sums) noexcept nogil:
        cdef double* u = &self.scratch[threadid(), 0, 0, 0]
        cdef double* weighted = &self.scratch[threadid(), 1, 0, 0]
        cdef Py_ssize_t stride = self.stride, first = self.edges[group], count, i, j
        while first < self.edges[group + 1]:
            count = self.load(group, first, u)
            for i in range(count):
                for j in range(self.n_features + 1):
                    weighted[i * stride + j] = weights[first + i] * u[i * stride + j]
            double_tiles().multiply(
                weighted, 1, stride, self.n_features + 1, u, stride, count, self.n_lanes, sums,
                self.n_lanes)
            first += count

    cdef void apply(self, Py_ssize_t group, const double* map, double* images) noexcept nogil:
        cdef double* u = &self.scratch[threadid(), 0, 0, 0]
        cdef double* image = &self.scratch[threadid(), 1, 0, 0]
        cdef Py_ssize_t stride = self.stride, first = self.edges[group], count, i
        while first < self.edges[group + 1]:
            count = self.load(group, first, u)
            memset(image, 0, count * stride * sizeof(double))
            double_tiles().multiply(
                u, stride, 1, count, map, self.n_lanes, self.n_features + 1, self.n_lanes, image,
                stride)
            for i in range(count):
                memcpy(
                    images + (first + i) * self.n_features, image + i * stride,
                    self.n_features * sizeof(double))
            first += count
