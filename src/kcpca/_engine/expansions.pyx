"""Chebyshev expansions in one cell of a grid: its rows' moments, and values at its rows.

A *term* is a product of three polynomials, one along each column. The *pairs* of degrees along the
first two come in order of their weight, and each degree along the third takes only the first few.
"""

from libc.string cimport memset

from kcpca._loops.tiles cimport Tiles, ceil_divide, double_tiles, round_up

import numpy as np

cdef enum:
    ROWS = 32  # in hand: whole panels on any processor
    MOST_TERMS = 64  # along a column


cdef class Terms:
    cdef const Py_ssize_t[:, ::1] pairs
    cdef const Py_ssize_t[::1] counts
    cdef Py_ssize_t n_lanes

    def __init__(self, pairs, counts):
        self.pairs, self.counts, self.n_lanes = pairs, counts, round_up(counts[0], ROWS)

    def moments(
        self, const double[:, :] places, const Py_ssize_t[::1] rows, const double[:, :] V,
        double[:, :, :, :] out
    ):
        """Adds to out[term, c] the sum of that term times V[rows, c]."""
        cdef const Tiles* tiles = double_tiles()
        cdef Py_ssize_t width = V.shape[1], n_lanes = self.n_lanes, step, first, count, t, c, i, p
        cdef double[:, :, ::1] sums = np.zeros((len(self.counts), width, n_lanes))
        cdef double[:, ::1] products = np.zeros((n_lanes, ROWS)), by_row = np.empty((ROWS, n_lanes))
        cdef double[:, ::1] own = np.empty((width, ROWS)), weighted = np.empty((width, ROWS))
        cdef double last[MOST_TERMS][ROWS]
        with nogil:
            for step in range(ceil_divide(rows.shape[0], ROWS)):
                first, count = step * ROWS, min(<Py_ssize_t>ROWS, rows.shape[0] - step * ROWS)
                self.fill(places, first, count, &products[0, 0], last)
                tiles.transpose(&products[0, 0], ROWS, n_lanes, ROWS, &by_row[0, 0], n_lanes)
                for i in range(count):
                    for c in range(width):
                        own[c, i] = V[rows[first + i], c]
                for t in range(self.counts.shape[0]):
                    for c in range(width):
                        for i in range(count):
                            weighted[c, i] = own[c, i] * last[t][i]
                    tiles.multiply(
                        &weighted[0, 0], ROWS, 1, width, &by_row[0, 0], n_lanes, count,
                        round_up(self.counts[t], tiles.lanes), &sums[t, 0, 0], n_lanes)
            for t in range(self.counts.shape[0]):
                for p in range(self.counts[t]):
                    for c in range(width):
                        out[self.pairs[p, 0], self.pairs[p, 1], t, c] += sums[t, c, p]

    def values(
        self, const double[:, :] places, const Py_ssize_t[::1] rows,
        const double[:, :, :, :] coefficients, double[:, :] out
    ):
        """Sets out[rows, c] to the sum of the terms, times coefficients[term, c]."""
        cdef Py_ssize_t width = out.shape[1], step, first, count, t, c, i, p
        cdef double[:, :, ::1] packed = np.empty((len(self.counts), self.n_lanes, width))
        cdef double[:, ::1] products = np.empty((self.n_lanes, ROWS))
        cdef double[:, ::1] part = np.empty((width, ROWS)), total = np.empty((width, ROWS))
        cdef double last[MOST_TERMS][ROWS]
        with nogil:
            for t in range(self.counts.shape[0]):
                for p in range(self.counts[t]):
                    for c in range(width):
                        packed[t, p, c] = coefficients[self.pairs[p, 0], self.pairs[p, 1], t, c]
            for step in range(ceil_divide(rows.shape[0], ROWS)):
                first, count = step * ROWS, min(<Py_ssize_t>ROWS, rows.shape[0] - step * ROWS)
                self.fill(places, first, count, &products[0, 0], last)
                memset(&total[0, 0], 0, width * ROWS * sizeof(double))
                memset(&part[0, 0], 0, width * ROWS * sizeof(double))
                for t in range(self.counts.shape[0]):
                    double_tiles().multiply(
                        &packed[t, 0, 0], 1, width, width, &products[0, 0], ROWS, self.counts[t],
                        ROWS, &part[0, 0], ROWS)
                    for c in range(width):
                        for i in range(ROWS):
                            total[c, i] += part[c, i] * last[t][i]
                            part[c, i] = 0
                for i in range(count):
                    for c in range(width):
                        out[rows[first + i], c] = total[c, i]

    cdef void fill(
        self, const double[:, :] places, Py_ssize_t first, Py_ssize_t count, double* products,
        double[][ROWS] last
    ) noexcept nogil:
        """The pairs' products at some rows, and the polynomials along the last column."""
        cdef double along[2][MOST_TERMS][ROWS]
        cdef Py_ssize_t n_columns = places.shape[0], column, p, i
        for column in range(3):  # columns that the rows lack come first, and have only degree 0
            chebyshev(
                places, max(0, column + n_columns - 3), first, count,
                self.counts.shape[0] if column + n_columns >= 3 else 1,
                &last[0][0] if column == 2 else &along[column][0][0])
        for p in range(self.counts[0]):
            for i in range(ROWS):
                products[p * ROWS + i] = (
                    along[0][self.pairs[p, 0]][i] * along[1][self.pairs[p, 1]][i])


cdef inline void chebyshev(
    const double[:, :] places, Py_ssize_t column, Py_ssize_t first, Py_ssize_t count,
    Py_ssize_t n_terms, double* values
) noexcept nogil:
    cdef double twice[ROWS]
    cdef Py_ssize_t t, i
    for i in range(ROWS):
        values[i], values[ROWS + i] = 1, places[column, first + min(i, count - 1)]
        twice[i] = 2 * values[ROWS + i]
    for t in range(2, n_terms):
        for i in range(ROWS):
            values[t * ROWS + i] = (
                twice[i] * values[(t - 1) * ROWS + i] - values[(t - 2) * ROWS + i])
