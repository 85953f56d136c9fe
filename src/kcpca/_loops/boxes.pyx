"""Orders rows as a k-d tree does, so that each run of them lies in a small box."""

from libc.math cimport INFINITY

from kcpca._loops.tiles cimport ceil_divide

import numpy as np

AXES = N_AXES


cdef class Boxes:
    """For rows given by their places, which are finite, and no farther apart than the rows."""

    def __init__(self, const double[:, ::1] places):
        cdef Py_ssize_t n_rows = places.shape[0], leaf, i
        if places.shape[1] != N_AXES:
            raise ValueError(f"A place has {N_AXES} coordinates.")
        self.order = np.arange(n_rows)
        cdef Py_ssize_t[::1] order = self.order
        cdef double[::1] keys = np.empty(n_rows)
        with nogil:
            arrange(&places[0, 0], &order[0], &keys[0], n_rows)
        self.places = np.take(places, self.order, axis=0)
        self.bounds = np.empty((ceil_divide(n_rows, LEAF_ROWS), 2, N_AXES))
        for leaf in range(self.bounds.shape[0]):
            clear(&self.bounds[leaf, 0, 0])
            for i in range(leaf * LEAF_ROWS, min(n_rows, (leaf + 1) * LEAF_ROWS)):
                widen(&self.bounds[leaf, 0, 0], &self.places[i, 0], &self.places[i, 0])


cdef void enclose(
    const double* bounds, Py_ssize_t first, Py_ssize_t count, double* box
) noexcept nogil:
    """Sets a box around these rows."""
    cdef Py_ssize_t leaf
    clear(box)
    for leaf in range(first // LEAF_ROWS, ceil_divide(first + count, LEAF_ROWS)):
        widen(box, bounds + 2 * leaf * N_AXES, bounds + (2 * leaf + 1) * N_AXES)


cdef inline void clear(double* box) noexcept nogil:
    cdef int axis
    for axis in range(N_AXES):
        box[axis], box[N_AXES + axis] = INFINITY, -INFINITY


cdef inline void widen(double* box, const double* low, const double* high) noexcept nogil:
    cdef int axis
    for axis in range(N_AXES):
        box[axis] = min(box[axis], low[axis])
        box[N_AXES + axis] = max(box[N_AXES + axis], high[axis])


cdef void arrange(
    const double* places, Py_ssize_t* order, double* keys, Py_ssize_t count
) noexcept nogil:
    """Halves the rows again and again, at places where a walk's lanes and bands end."""
    if count <= LEAF_ROWS:
        return
    cdef Py_ssize_t unit = BRANCH_ROWS, i
    if count <= unit:
        unit = unit // 2 if count > unit // 2 else LEAF_ROWS
    cdef Py_ssize_t half = (count // unit + 1) // 2 * unit
    cdef int axis = widest_axis(places, order, count)
    for i in range(count):
        keys[i] = places[order[i] * N_AXES + axis]
    partition(keys, order, count, half)
    arrange(places, order, keys, half)
    arrange(places, order + half, keys, count - half)


cdef int widest_axis(
    const double* places, const Py_ssize_t* order, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t step = 1 + count // 64, n_taken = count // step, i
    cdef const double* origin = places + order[0] * N_AXES
    cdef double sums[N_AXES]
    cdef double squares[N_AXES]
    cdef double gap
    cdef int axis, widest = 0
    for axis in range(N_AXES):
        sums[axis] = squares[axis] = 0
    for i in range(n_taken):
        for axis in range(N_AXES):
            gap = places[order[i * step] * N_AXES + axis] - origin[axis]
            sums[axis] += gap
            squares[axis] += gap * gap
    for axis in range(N_AXES):
        squares[axis] -= sums[axis] * sums[axis] / n_taken
        widest = axis if squares[axis] > squares[widest] else widest
    return widest


cdef void partition(
    double* keys, Py_ssize_t* order, Py_ssize_t count, Py_ssize_t half
) noexcept nogil:
    """Puts the `half` lowest keys first, by Hoare's method."""
    cdef Py_ssize_t low = 0, high = count - 1, i, j
    cdef unsigned long long state = 1
    cdef double pivot
    while low < high:
        state = state * 6364136223846793005ULL + 1
        i, j, pivot = low, high, keys[low + <Py_ssize_t>(state >> 24) % (high - low + 1)]
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        low, high = i if j < half else low, j if half < i else high
