"""The epilogue that finds neighbours: rough values screen the pairs, and exact distances decide."""

from cython cimport floating
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from kcpca._loops.tiles cimport double_tiles, view
from kcpca._loops.walk cimport (
    BAND_STRIDE, MOST_BAND_ROWS, MOST_LANES, Walk, evaluate_band, next_band, next_lanes, start_walk)
from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count

import numpy as np


cdef enum:
    MOST_FORESEEN = 32  # neighbours
    MOST_IN_ORDER = 40  # a heap up to this size is quicker to keep wholly sorted


cdef class Selector:
    """Room for each row's neighbours: its nearest, or with a radius, all that fit and their count.

    The kernel values are -scale times the squared distances, to within the relative `error` and
    each row's `slack`. `exact_rows` are X and Y in C order and one precision, or None if the values
    are exact, with a scale of 1.
    """

    def __init__(
        self, const Py_ssize_t[::1] starts, squared_radius, const Py_ssize_t[::1] y_ids,
        const double[::1] slack, double scale, double error, exact_rows
    ):
        cdef Py_ssize_t n_rows = len(slack), i
        cdef Selection* s = &self.selection
        self.keys = np.full(starts[n_rows] + 1, np.inf)
        self.ids = np.full(starts[n_rows] + 1, len(y_ids), np.intp)
        self.counts = np.zeros(n_rows, np.intp)
        cdef double[::1] keys = self.keys, floors = np.empty(n_rows)
        cdef Py_ssize_t[::1] ids = self.ids, counts = self.counts
        s.keys, s.ids, s.starts, s.floors = &keys[0], &ids[0], &starts[0], &floors[0]
        s.slack, s.scale, s.error, s.y_ids = &slack[0], scale * (1 + error), error, &y_ids[0]
        s.squared_radius = INFINITY if squared_radius is None else squared_radius
        s.counts = NULL if squared_radius is None else &counts[0]
        self.count = starts[1] if squared_radius is None else 0
        for i in range(n_rows):
            set_floor(s, i, s.squared_radius)
        if exact_rows is not None:
            s.x, s.y, s.exact = view(exact_rows[0]), view(exact_rows[1]), double_tiles()
        self.kept_alive = starts, y_ids, slack, floors, exact_rows

    def skip_within(self, const Py_ssize_t[::1] x_classes, const Py_ssize_t[::1] y_classes):
        self.selection.x_classes, self.selection.y_classes = &x_classes[0], &y_classes[0]
        self.kept_alive = self.kept_alive, x_classes, y_classes

    def limit(self, const double[:] squares):
        """Tells empty heaps that each row has enough neighbours within these squared distances."""
        cdef const Selection* s = &self.selection
        cdef Py_ssize_t i, at
        for i in range(len(squares)):
            set_floor(s, i, squares[i])
            for at in range(s.starts[i], s.starts[i + 1]):
                s.keys[at] = squares[i]

    def sort(self, Py_ssize_t first, Py_ssize_t stop, n_jobs):
        """Turns the heaps of some rows into lists, nearest first."""
        cdef const Selection* s = &self.selection
        cdef Py_ssize_t i
        cdef int n_threads = thread_count(n_jobs) if s.starts[stop] - s.starts[first] > 9999 else 1
        for i in prange(first, stop, nogil=True, num_threads=team_size(n_threads)):
            sort_heap(s.keys + s.starts[i], s.ids + s.starts[i], s.starts[i + 1] - s.starts[i])


cdef void select(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """Offers each row's largest values to the Selection that is the plan's context."""
    cdef const Selection* s = <const Selection*>plan.context
    cdef Walk walk = start_walk(plan, space, task)
    while next_lanes(&walk):
        while next_band(&walk):
            evaluate_band(&walk, -INFINITY)
            if plan.frame.tiles.item_size == 4:
                offer_band(s, &walk, <float*>walk.values)
            else:
                offer_band(s, &walk, <double*>walk.values)


cdef inline void set_floor(const Selection* s, Py_ssize_t row, double key) noexcept nogil:
    s.floors[row] = -s.scale * (key + s.slack[row]) - 1e-300


cdef inline bint is_before(double key, Py_ssize_t id, double other, Py_ssize_t its) noexcept nogil:
    return (key < other) | ((key == other) & (id < its))  # without a branch to mispredict


cdef inline void replace_top(
    double* keys, Py_ssize_t* ids, Py_ssize_t size, double key, Py_ssize_t id
) noexcept nogil:
    """In a heap with the farthest on top."""
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += is_before(keys[child], ids[child], keys[child + 1], ids[child + 1])
        if not is_before(key, id, keys[child], ids[child]):
            break
        keys[at], ids[at] = keys[child], ids[child]
        at, child = child, 2 * child + 1
    keys[at], ids[at] = key, id


cdef inline void insert_in_order(
    double* keys, Py_ssize_t* ids, Py_ssize_t size, double key, Py_ssize_t id
) noexcept nogil:
    """The same, where that heap runs from the farthest to the nearest."""
    cdef Py_ssize_t at = 0
    while at + 1 < size and key <= keys[at + 1] and (key < keys[at + 1] or id < ids[at + 1]):
        keys[at], ids[at] = keys[at + 1], ids[at + 1]
        at += 1
    keys[at], ids[at] = key, id


cdef void sort_heap(double* keys, Py_ssize_t* ids, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t last, id
    cdef double key
    if size <= MOST_IN_ORDER:
        for last in range(size // 2, size):
            keys[last], keys[size - 1 - last] = keys[size - 1 - last], keys[last]
            ids[last], ids[size - 1 - last] = ids[size - 1 - last], ids[last]
        return
    for last in range(size - 1, 0, -1):
        key, id = keys[last], ids[last]
        keys[last], ids[last] = keys[0], ids[0]
        replace_top(keys, ids, last, key, id)


cdef void offer(const Selection* s, Py_ssize_t row, double key, Py_ssize_t id) noexcept nogil:
    cdef Py_ssize_t start = s.starts[row], room = s.starts[row + 1] - start
    if not s.counts:
        if is_before(key, id, s.keys[start], s.ids[start]):
            if room <= MOST_IN_ORDER:
                insert_in_order(s.keys + start, s.ids + start, room, key, id)
            else:
                replace_top(s.keys + start, s.ids + start, room, key, id)
            set_floor(s, row, s.keys[start])
    elif key <= s.squared_radius:
        if s.counts[row] < room:
            s.keys[start + s.counts[row]], s.ids[start + s.counts[row]] = key, id
        s.counts[row] += 1


cdef void foresee(
    const Selection* s, const floating* values, Py_ssize_t n_y, Py_ssize_t x_first, Py_ssize_t n_x,
    Py_ssize_t count
) noexcept nogil:
    """Raises the floors of empty heaps to where these values will, which spares most offers."""
    cdef floating best[MOST_FORESEEN][MOST_LANES]
    cdef floating rest[MOST_LANES]
    cdef floating higher, lower
    cdef Py_ssize_t r, rank, i
    for rank in range(count):
        for i in range(MOST_LANES):
            best[rank][i] = rest[i] = -INFINITY
    for r in range(n_y):
        for i in range(n_x):
            rest[i] = values[r * BAND_STRIDE + i]
        for rank in range(min(count, r + 1)):
            for i in range(MOST_LANES):
                higher = best[rank][i] if best[rank][i] > rest[i] else rest[i]
                lower = best[rank][i] if best[rank][i] < rest[i] else rest[i]
                best[rank][i], rest[i] = higher, lower
    for i in range(x_first, x_first + n_x):
        set_floor(
            s, i, (s.slack[i] - best[count - 1][i - x_first] / s.scale) * (1 + 3 * s.error))


cdef void offer_band(const Selection* s, const Walk* walk, floating* values) noexcept nogil:
    """With a mirror, Y is X, and the band's rows are served too."""
    cdef Py_ssize_t x_first = s.first_row + walk.x_first, n_x = walk.n_x
    cdef Py_ssize_t y_first = walk.y_first, n_y = walk.n_y
    cdef bint has_mirror = walk.task.has_mirror
    cdef floating y_floors[MOST_BAND_ROWS]
    cdef floating x_floors[MOST_LANES]
    cdef uint64_t masks[MOST_BAND_ROWS]
    cdef uint64_t mask, real_lanes = ~<uint64_t>0 >> (64 - n_x)
    cdef Py_ssize_t n_lanes = walk.n_lanes, r, i, j, hit, n_rows_hit = 0
    cdef Py_ssize_t hit_rows[MOST_BAND_ROWS]
    cdef double value, key
    cdef bint serves_x, serves_y
    cdef Py_ssize_t count = s.starts[x_first + 1] - s.starts[x_first]
    if s.x.data and not (s.counts or s.x_classes) and count <= MOST_FORESEEN:
        if s.floors[x_first] == -INFINITY:
            foresee(s, values, n_y, x_first, n_x, count)
    for i in range(n_lanes):
        x_floors[i] = s.floors[x_first + i] if i < n_x else INFINITY
    for r in range(n_y):
        y_floors[r] = s.floors[y_first + r] if has_mirror else INFINITY
    walk.plan.frame.tiles.above(y_floors, x_floors, values, BAND_STRIDE, n_y, n_lanes, masks)

    for r in range(n_y):  # without a branch, since about half the rows have a hit
        hit_rows[n_rows_hit] = r
        n_rows_hit += masks[r] & real_lanes != 0
    for hit in range(n_rows_hit):
        r = hit_rows[hit]
        j, mask = y_first + r, masks[r] & real_lanes
        while mask:
            i = x_first + lowest_bit(mask)
            mask &= mask - 1
            value = values[r * BAND_STRIDE + i - x_first]  # the floors may have risen since
            serves_x, serves_y = value > s.floors[i], has_mirror and value > s.floors[j]
            if (serves_x | serves_y) and not is_left_out(s, i, j):
                key = squared_distance(s, i, j) if s.x.data else 0 - value
                offer(s, i if serves_x else j, key, s.y_ids[j if serves_x else i])
                if serves_x & serves_y:
                    offer(s, j, key, s.y_ids[i])
