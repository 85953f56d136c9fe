"""Rows packed in cells, and the screen that their visitors pass on the register tile.

A *visitor* is a row of X that looks for neighbours in a cell. Coordinates are in float32, and are
taken from the cell's centre before they are multiplied, so that rounding is relative to short
distances. A value is minus half a squared distance.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc

from kcpca._loops.select cimport (
    is_left_out, lowest_bit, offer, prefetch, prefetch_row, squared_distance)
from kcpca._loops.tiles cimport (
    MAP_NONE, SUM_EXPANDED, TILE_ROWS, Operand, ceil_divide, float_tiles, round_up, tile_formula)

import numpy as np


cdef extern from * nogil:
    int __ATOMIC_ACQUIRE, __ATOMIC_RELEASE
    bint __atomic_test_and_set(char* flag, int order)
    void __atomic_clear(char* flag, int order)

cdef enum:
    MASK_BITS = 64

cdef tile_formula EXPANDED = tile_formula(SUM_EXPANDED, MAP_NONE, False, 1, 0, 0)


cdef class Cells:
    """The rows of Y in cells, each of which holds some. `pack` must fill them before a visit."""

    def __init__(
        self, const float[:, ::1] centres, const Py_ssize_t[::1] members,
        const Py_ssize_t[::1] starts
    ):
        cdef Py_ssize_t depth = centres.shape[1], lanes = float_tiles().lanes
        first_lanes = np.append(0, np.cumsum(-(-np.diff(starts) // lanes) * lanes))
        cdef const Py_ssize_t[::1] firsts = first_lanes
        cdef Py_ssize_t n_lanes = firsts[len(centres)]
        cdef float[::1] memory = np.empty(n_lanes * (depth + 1) + len(centres) + 16, np.float32)
        cdef float* panels = on_a_cache_line(&memory[0])
        cdef float error = (min(depth, 128) + depth / 128.0 + 12) * FLT_EPSILON
        self.grid = Grid(
            float_tiles(), len(centres), depth, error, &centres[0, 0], &members[0], &starts[0],
            &firsts[0], panels + n_lanes * (depth + 1), panels, panels + n_lanes * depth)
        self.kept_alive = centres, members, starts, firsts, memory

    def pack(self, const float[:, ::1] coordinates, Py_ssize_t first, Py_ssize_t stop):
        """Fills some of the cells."""
        cdef const Grid* grid = &self.grid
        cdef float[::1] staging = np.empty(grid.tiles.lanes * grid.depth, np.float32)
        cdef Py_ssize_t cell, lane
        with nogil:
            for cell in range(first, stop):
                lane = grid.first_lanes[cell]
                grid.radii[cell] = pack(
                    grid, &coordinates[0, 0], grid.members + grid.starts[cell],
                    grid.starts[cell + 1] - grid.starts[cell], cell, &staging[0],
                    grid.panels + lane * grid.depth, grid.biases + lane)

    def host(
        self, Selector selector, const float[:, ::1] coordinates, const Py_ssize_t[::1] visitors,
        const Py_ssize_t[::1] cells, char[::1] locks, bint is_self
    ):
        """Screens each visitor at its cell. They come cell by cell, which keeps that in the cache.

        If X is Y, a pair serves both its rows. Threads share the rows, under one lock for each.
        """
        cdef Screen* work = self.new_screen(selector, coordinates, is_self)
        cdef Py_ssize_t first = 0, stop, n_visits = len(visitors)
        work.locks = &locks[0]
        with nogil:
            while first < n_visits:
                stop = min(first + STRIP, n_visits)
                while cells[stop - 1] != cells[first]:
                    stop -= 1
                screen(work, cells[first], &visitors[first], NULL, stop - first, False)
                first = stop
        free(work)

    cdef Screen* new_screen(
        self, Selector selector, const float[:, ::1] coordinates, bint is_self
    ) except NULL:
        """The caller frees it."""
        cdef Screen* work = <Screen*>malloc(sizeof(Screen) + 4 * MASK_BITS * self.grid.depth + 64)
        cdef Py_ssize_t i
        if not work:
            raise MemoryError("Cannot allocate the search's working space.")
        work.grid, work.selection, work.is_self = &self.grid, &selector.selection, is_self
        work.coordinates, work.staging = &coordinates[0, 0], on_a_cache_line(<float*>(work + 1))
        work.locks, work.n_screened, work.n_measured = NULL, 0, 0
        for i in range(STRIDE + MASK_BITS):
            work.member_floors[i] = INFINITY
        return work


cdef float pack(
    const Grid* grid, const float* coordinates, const Py_ssize_t* rows, Py_ssize_t count,
    Py_ssize_t cell, float* staging, float* panels, float* biases
) noexcept nogil:
    """Puts rows in panels, as seen from a cell's centre. Returns how far they may be from it."""
    cdef Py_ssize_t lanes = grid.tiles.lanes, depth = grid.depth, panel, lane, at
    cdef const float* row
    cdef float least = 0
    for panel in range(ceil_divide(count, lanes)):
        for lane in range(lanes):
            at = panel * lanes + lane
            prefetch(coordinates + rows[min(at + 8, count - 1)] * depth)
            row = coordinates + rows[min(at, count - 1)] * depth  # spare lanes repeat the last
            shift(grid, row, cell, staging + lane * depth)
            biases[at] = bias_of(grid, staging + lane * depth)
            least = min(least, biases[at])
        grid.tiles.transpose(staging, depth, lanes, depth, panels + panel * lanes * depth, lanes)
    return sqrtf(-2 * least) * (1 + 4 * grid.error)


cdef float clearance(Screen* work, Py_ssize_t cell, Py_ssize_t other) noexcept nogil:
    """By how much each row of a cell is farther from another's centre, in squared distance."""
    cdef const Grid* grid = work.grid
    cdef Py_ssize_t stop = grid.first_lanes[cell + 1], lane = grid.first_lanes[cell], j
    cdef float least[16]
    cdef float bias, excess
    cdef Operand centre = Operand(work.staging, &bias, 1, grid.depth), panels
    shift(grid, grid.centres + other * grid.depth, cell, work.staging)
    bias = bias_of(grid, work.staging)
    for j in range(16):
        least[j] = INFINITY
    while lane < stop:
        panels = Operand(
            grid.panels + lane * grid.depth, grid.biases + lane,
            min(stop - lane, <Py_ssize_t>STRIP * MOST_MET), grid.depth)
        grid.tiles.evaluate(&EXPANDED, &centre, &panels, grid.depth, work.values, 0)
        for j in range(panels.count):
            excess = grid.biases[lane + j] - work.values[j]
            least[j & 15] = excess if excess < least[j & 15] else least[j & 15]
        lane += panels.count
    for j in range(1, 16):
        least[0] = min(least[0], least[j])
    work.n_screened += TILE_ROWS * (stop - grid.first_lanes[cell])
    return 2 * least[0] - 8 * grid.error * (grid.radii[cell] * grid.radii[cell] - bias)


cdef void screen(
    Screen* work, Py_ssize_t cell, const Py_ssize_t* rows, const float* biases, Py_ssize_t count,
    bint is_first
) noexcept nogil:
    """A strip of visitors, against all the rows of a cell. Their biases may be left to it."""
    cdef const Grid* grid = work.grid
    cdef const Selection* s = work.selection
    cdef const Py_ssize_t* members
    cdef Py_ssize_t depth = grid.depth, block, lane, n_met, room, r
    cdef Py_ssize_t size = grid.starts[cell + 1] - grid.starts[cell]
    cdef float own_biases[STRIP]
    cdef float floors[STRIP]
    cdef Operand strip = Operand(work.staging, &own_biases[0], count, depth), panels
    for r in range(0 if biases else count):  # they come from anywhere
        prefetch(s.floors + rows[r])
        for lane in range(min(depth // 16 + 1, 4)):
            prefetch(work.coordinates + rows[r] * depth + 16 * lane)
    for r in range(count):
        shift(grid, work.coordinates + rows[r] * depth, cell, work.staging + r * depth)
        own_biases[r] = biases[r] if biases else bias_of(grid, work.staging + r * depth)

    for block in range(ceil_divide(size, MOST_MET)):
        members = grid.members + grid.starts[cell] + block * MOST_MET
        n_met = min(<Py_ssize_t>MOST_MET, size - block * MOST_MET)
        lane = grid.first_lanes[cell] + block * MOST_MET
        panels = Operand(grid.panels + lane * depth, grid.biases + lane, 0, depth)
        panels.count = round_up(n_met, grid.tiles.lanes)
        grid.tiles.evaluate(&EXPANDED, &strip, &panels, depth, work.values, STRIDE)
        if is_first and block == 0 and not s.counts:  # the likeliest go first, to spare the others
            for r in range(count):
                room = s.starts[rows[r] + 1] - s.starts[rows[r]]
                floors[r] = level_of_best(work.values + r * STRIDE, n_met, room + 1)
            measure(work, rows, floors, count, members, n_met)
        for r in range(count):
            floors[r] = s.floors[rows[r]]
        for r in range(n_met if work.locks and work.is_self else 0):
            work.member_floors[r] = s.floors[members[r]]
        measure(work, rows, floors, count, members, n_met)
    work.n_screened += count * size


cdef float level_of_best(const float* values, int n_values, int count) noexcept nogil:
    """One that about `count` of the values are above."""
    cdef float low = min(values[0], values[n_values // 2], values[n_values - 1]), high = 0, level
    cdef int n_above, i
    for _ in range(8):
        level, n_above = (low + high) / 2, 0
        for i in range(n_values):
            n_above += values[i] > level
        if count <= n_above <= count + count // 3:
            return level
        low, high = level if n_above > count else low, level if n_above < count else high
    return low


cdef void measure(
    Screen* work, const Py_ssize_t* rows, const float* floors, Py_ssize_t count,
    const Py_ssize_t* members, Py_ssize_t n_met
) noexcept nogil:
    """Offers the exact distances of the pairs whose values are above the floors, once each."""
    cdef const Tiles* tiles = work.grid.tiles
    cdef const Selection* s = work.selection
    cdef uint64_t masks[STRIP]
    cdef uint64_t mask
    cdef Py_ssize_t n_hits = 0, word, first, width, r, hit, at, i, j
    cdef bint serves_visitor, serves_member
    cdef double key
    for word in range(ceil_divide(n_met, MASK_BITS)):
        first, width = word * MASK_BITS, min(<Py_ssize_t>MASK_BITS, n_met - word * MASK_BITS)
        tiles.above(
            floors, work.member_floors + first, work.values + first, STRIDE, count,
            round_up(width, tiles.lanes), masks)
        for r in range(count):
            mask = masks[r] & ~<uint64_t>0 >> (MASK_BITS - width)
            if mask and work.locks:
                prefetch_heap(s, rows[r])
                prefetch_row(&s.x, rows[r])
            while mask:
                j = first + lowest_bit(mask)
                prefetch(s.y.data + members[j] * s.y.row_step)
                work.hits[n_hits] = r * MOST_MET + j
                n_hits, mask = n_hits + 1, mask & mask - 1
    for hit in range(n_hits):
        r, at = <unsigned>work.hits[hit] // MOST_MET, <unsigned>work.hits[hit] % MOST_MET
        i, j = rows[r], members[at]
        if hit + 2 < n_hits:
            prefetch_row(&s.y, members[<unsigned>work.hits[hit + 2] % MOST_MET])
        serves_visitor = work.values[r * STRIDE + at] > s.floors[i]  # which may have risen
        serves_member = work.locks and work.is_self and work.values[r * STRIDE + at] > s.floors[j]
        if not (serves_visitor or serves_member):
            continue
        work.values[r * STRIDE + at] = -INFINITY
        if work.is_self and i == j or is_left_out(s, i, j):
            continue
        key = squared_distance(s, i, j)
        work.n_measured += 1
        if not work.locks:
            offer(s, i, key, j)
        elif serves_visitor:
            offer_shared(work, i, key, j)
        if serves_member:
            offer_shared(work, j, key, i)


cdef inline void prefetch_heap(const Selection* s, Py_ssize_t row) noexcept nogil:
    """All heaps have one size, so its start need not be fetched first."""
    cdef Py_ssize_t count = s.starts[1], line
    for line in range(min(count // 8 + 2, 4)):
        prefetch(s.keys + row * count + 8 * line)
        prefetch(s.ids + row * count + 8 * line)


cdef inline void offer_shared(
    Screen* work, Py_ssize_t row, double key, Py_ssize_t id
) noexcept nogil:
    """To a heap that may hold it already. It ends the same in whatever order the offers come."""
    cdef const Selection* s = work.selection
    cdef Py_ssize_t count = s.starts[1], at
    cdef bint is_held = False
    while __atomic_test_and_set(work.locks + row, __ATOMIC_ACQUIRE):
        pass
    for at in range(row * count, (row + 1) * count):
        is_held |= s.ids[at] == id
    if not is_held:
        offer(s, row, key, id)
    __atomic_clear(work.locks + row, __ATOMIC_RELEASE)
