"""Products and distances between sparse rows, at the cost of the columns that they share."""

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.string cimport memset

from kcpca._loops.tiles cimport double_tiles, formula_on_sums, tile_formula
from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count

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


def sparse_gram(kernel, SparseRows X, SparseRows Y, n_jobs, result):
    """Fills an array of float64 with K(X, Y). Each of its rows is contiguous."""
    cdef int power = kernel.distance_power, n_infinite = 0
    cdef tile_formula formula = formula_on_sums(kernel)
    cdef double[:, :] out = result
    cdef const Py_ssize_t[::1] entries = Y.look_up(np.asarray(X.columns))
    cdef const double[::1] x_sizes = X.sizes(power), y_sizes = Y.sizes(power)
    cdef int n_threads = thread_count(n_jobs) if result.size > 50_000 else 1
    cdef Py_ssize_t i, j, a, b
    cdef double x, y, both
    cdef double* row

    for i in prange(X.n_rows, nogil=True, schedule="guided", num_threads=team_size(n_threads)):
        row = <double*>memset(&out[i, 0], 0, Y.n_rows * sizeof(double))
        for a in range(X.starts[i], X.starts[i + 1]):
            x = X.values[a]
            for b in range(Y.user_starts[entries[a]], Y.user_starts[entries[a] + 1]):
                y = Y.user_values[b]
                row[Y.users[b]] += fabs(x) + fabs(y) - fabs(x - y) if power == 1 else x * y
        for j in range(Y.n_rows if power else 0):
            both = x_sizes[i] + y_sizes[j]
            row[j] = power * row[j] - both
            if not -row[j] >= 0.01 * both:  # most of the digits cancelled
                row[j] = -direct_distance(X, i, Y, j, power)
        n_infinite += not double_tiles().map(&formula, row, Y.n_rows)
    if n_infinite:
        raise kernel.not_finite_error()
    return result


def sparse_diagonal(kernel, SparseRows X):
    """k(x, x) for each row."""
    cdef tile_formula formula = formula_on_sums(kernel)
    cdef double[::1] values = np.array(X.sizes(0 if kernel.distance_power else 2))
    if not double_tiles().map(&formula, &values[0], X.n_rows):
        raise kernel.not_finite_error()
    return np.asarray(values)
