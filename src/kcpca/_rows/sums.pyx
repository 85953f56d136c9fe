"""Weighted sums of rows and of their squares, about a point, in one pass."""

from kcpca._loops.tiles cimport (
    Matrix, Operand, Tiles, ceil_divide, double_tiles, round_up, some_rows, view)

import numpy as np


def dense_sums(points, const double[::1] weights, const double[::1] origin):
    """The sums of w (x - origin) and of w |x - origin|^2."""
    cdef const Tiles* tiles = double_tiles()
    cdef Matrix x = view(points), block
    cdef Py_ssize_t stride = round_up(x.n_columns, tiles.lanes), index, first, i
    cdef Py_ssize_t size = max(1, min(128, x.n_rows, 4096 // stride))
    cdef double[::1] rows = np.zeros(size * stride), biases = np.empty(size)
    cdef double[::1] sums = np.zeros(stride)
    cdef Operand shifted = Operand(&rows[0], &biases[0], 0, stride)
    cdef double squares = 0, some
    with nogil:
        for index in range(ceil_divide(x.n_rows, size)):
            first, some = index * size, 0
            block = some_rows(x, first, min(size, x.n_rows - first))
            tiles.convert(&block, &origin[0], NULL, 1, &shifted)
            tiles.multiply(
                &weights[first], 0, 1, 1, &rows[0], stride, block.n_rows, stride, &sums[0], 0)
            for i in range(block.n_rows):
                some += weights[first + i] * biases[i]
            squares -= 2 * some
    return np.asarray(sums)[:x.n_columns], squares


def sparse_sums(csr, const double[::1] weights, const double[::1] origin):
    """As `dense_sums`."""
    cdef const Py_ssize_t[::1] starts = np.ascontiguousarray(csr.indptr, np.intp)
    cdef const Py_ssize_t[::1] columns = np.ascontiguousarray(csr.indices, np.intp)
    cdef const double[::1] values = np.ascontiguousarray(csr.data, np.float64)
    cdef double[::1] sums = np.zeros(len(origin)), present = np.zeros(len(origin))
    cdef double squares = 0, total = 0, own, step, absent
    cdef Py_ssize_t i, j, a
    with nogil:
        for i in range(weights.shape[0]):
            own = 0
            for a in range(starts[i], starts[i + 1]):
                j = columns[a]
                step = values[a] - origin[j]
                sums[j] += weights[i] * step
                present[j] += weights[i]
                own += step * step
            squares += weights[i] * own
            total += weights[i]
        for j in range(origin.shape[0]):
            if origin[j]:
                absent = total - present[j]  # summed in one order, so exactly 0 for a full column
                sums[j] -= absent * origin[j]
                squares += absent * origin[j] * origin[j]
    return np.asarray(sums), squares
