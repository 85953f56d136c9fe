"""Products and distances between sparse rows, at the cost of the columns that they share."""

from cython.parallel cimport prange
from libc.math cimport fabs

from kcpca._openmp cimport thread_count

import numpy as np


cdef class SparseRows:
    """CSR rows in canonical form, with an index from each column to the rows that use it."""

    cdef const Py_ssize_t[::1] starts, columns
    cdef const double[::1] values
    cdef Py_ssize_t n_rows
    cdef object used_columns
    cdef const Py_ssize_t[::1] user_starts, users
    cdef const double[::1] user_values

    def __init__(self, csr):
        self.starts = np.ascontiguousarray(csr.indptr, np.intp)
        self.columns = np.ascontiguousarray(csr.indices, np.intp)
        self.values = np.ascontiguousarray(csr.data, np.float64)
        self.n_rows = csr.shape[0]

    cdef const Py_ssize_t[::1] look_up(self, columns):
        """The entry of the index for each column: an empty one, if no row uses it."""
        if self.used_columns is None:  # by sorting, so that the width does not matter
            order = np.argsort(self.columns, kind="stable")
            used, starts = np.unique(np.take(self.columns, order), return_index=True)
            self.used_columns = np.append(used, -1)
            self.user_starts = np.append(starts, [len(order), len(order)])
            self.users = np.repeat(np.arange(self.n_rows), np.diff(self.starts))[order]
            self.user_values = np.take(self.values, order)
        n_used = len(self.used_columns) - 1
        entries = np.searchsorted(self.used_columns[:n_used], columns)
        return np.where(self.used_columns[entries] == columns, entries, n_used)

    cdef const double[::1] sizes(self, int power):
        """The sum of |x|^power over each row."""
        cdef double[::1] sizes = np.zeros(self.n_rows)
        cdef Py_ssize_t i, a
        for i in range(self.n_rows if power else 0):
            for a in range(self.starts[i], self.starts[i + 1]):
                sizes[i] += size_of(self.values[a], power)
        return sizes


cdef inline double size_of(double value, int power) noexcept nogil:
    return fabs(value) if power == 1 else value * value


cdef double direct_distance(
    SparseRows X, Py_ssize_t i, SparseRows Y, Py_ssize_t j, int power
) noexcept nogil:
    cdef Py_ssize_t a = X.starts[i], a_stop = X.starts[i + 1]
    cdef Py_ssize_t b = Y.starts[j], b_stop = Y.starts[j + 1]
    cdef bint in_x, in_y
    cdef double distance = 0
    while a < a_stop or b < b_stop:
        in_x = b == b_stop or (a < a_stop and X.columns[a] <= Y.columns[b])
        in_y = a == a_stop or (b < b_stop and Y.columns[b] <= X.columns[a])
        distance += size_of((X.values[a] if in_x else 0) - (Y.values[b] if in_y else 0), power)
        a += in_x
        b += in_y
    return distance


def pair_sums(SparseRows X, SparseRows Y, int power, n_jobs):
    """For each pair of rows: x.y if `power` is 0, and otherwise -sum |x - y|^power."""
    result = np.empty((X.n_rows, Y.n_rows))
    cdef double[:, ::1] out = result
    cdef const Py_ssize_t[::1] entries = Y.look_up(np.asarray(X.columns))
    cdef const double[::1] x_sizes = X.sizes(power), y_sizes = Y.sizes(power)
    cdef int n_threads = thread_count(n_jobs) if result.size > 50_000 else 1
    cdef Py_ssize_t i, j, a, b
    cdef double x, y, both

    for i in prange(X.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        for j in range(Y.n_rows):
            out[i, j] = 0
        for a in range(X.starts[i], X.starts[i + 1]):
            x = X.values[a]
            for b in range(Y.user_starts[entries[a]], Y.user_starts[entries[a] + 1]):
                y = Y.user_values[b]
                out[i, Y.users[b]] += fabs(x) + fabs(y) - fabs(x - y) if power == 1 else x * y
        for j in range(Y.n_rows if power else 0):
            both = x_sizes[i] + y_sizes[j]
            out[i, j] = power * out[i, j] - both
            if not -out[i, j] >= 0.01 * both:  # most of the digits cancelled
                out[i, j] = -direct_distance(X, i, Y, j, power)
    return result
