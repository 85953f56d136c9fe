"""The walk through cells that finds neighbours.

A *party* is some rows of X that have the same nearest centre, their *home*. It passes the cells in
order of their distance from that home. At each, the rows that might have a neighbour there are its
*visitors*: only they are screened against the cell's rows, on the register tile.

Coordinates are in float32, and are taken from the nearby centre before they are multiplied, so
that rounding is relative to short distances. A value is minus half a squared distance.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from kcpca._loops.select cimport (
    Selection, Selector, is_left_out, lowest_bit, offer, offer_once, prefetch, prefetch_row,
    squared_distance)
from kcpca._loops.tiles cimport (
    MAP_NONE, SUM_EXPANDED, Operand, Tiles, ceil_divide, float_tiles, round_up, tile_formula)

import numpy as np

cdef enum:
    MOST_IN_PARTY = 512
    STRIP = 24  # visitors or centres that are evaluated at once
    MASK_BITS = 64
    MOST_MET = 512  # of a cell's rows, that a strip meets at once
    N_BINS = 48  # of the distances to planes, up to a row's first radius
    STRIDE = 528  # between rows of values: a power of two would map them to few cache sets

PARTY_SIZE = MOST_IN_PARTY
cdef tile_formula EXPANDED = tile_formula(SUM_EXPANDED, MAP_NONE, False, 1, 0, 0)


ctypedef struct Grid:
    const Tiles* tiles
    Py_ssize_t n_cells, depth
    float error  # of a value, relative to its two rows' squared lengths
    const float* centres  # (n_cells, depth)
    const Py_ssize_t* members  # the rows of Y, cell by cell
    const Py_ssize_t* starts  # of each cell among the members
    const Py_ssize_t* first_lanes  # of each cell, which is padded to whole panels
    float* radii
    float* panels
    float* biases

ctypedef struct Party:
    const Grid* grid
    const Selection* selection
    const float* coordinates  # of all of X
    const Py_ssize_t* rows
    Py_ssize_t n_rows, horizon
    float reach, alignment
    bint is_self, is_repeat
    Py_ssize_t n_screened, n_measured
    float* staging
    float* panels
    float biases[MOST_IN_PARTY]
    # A row visits a cell if its squared distance from the centre is at most its level, plus its
    # slope times the gap between the centres; and if its radius reaches the cell's own.
    float levels[MOST_IN_PARTY]
    float slopes[MOST_IN_PARTY]
    float radii[MOST_IN_PARTY]
    float gaps[STRIP]
    # For an approximate search: how many planes are nearer to each row than each bin.
    float bin_widths[MOST_IN_PARTY]
    int last_bins[MOST_IN_PARTY]
    int n_nearer[MOST_IN_PARTY][N_BINS + 1]
    float to_centres[STRIP * STRIDE]
    float values[STRIP * STRIDE]
    float never[MASK_BITS]
    int visitors[MOST_IN_PARTY]
    int hits[STRIP * MOST_MET]


cdef class Cells:
    """The rows of Y in cells, each of which holds some. `pack` must fill them before a walk."""

    cdef Grid grid
    cdef object kept_alive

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

    def walk(
        self, Selector selector, const float[:, ::1] coordinates, const Py_ssize_t[::1] rows,
        const Py_ssize_t[::1] route, effort, bint is_self, bint is_repeat
    ):
        """Offers the selector the neighbours of a party, along a route that starts at its home.

        In a repeat, the selector holds what an earlier walk found.
        Returns how many pairs were screened, and how many of those were measured.
        """
        cdef Py_ssize_t depth = self.grid.depth, i
        cdef float reach = effort.reach, alignment = effort.alignment
        cdef Py_ssize_t horizon = effort.horizon
        cdef Party* party = <Party*>malloc(
            sizeof(Party) + 4 * (MOST_IN_PARTY + MASK_BITS) * depth + 64)
        if not party:
            raise MemoryError("Cannot allocate the search's working space.")
        party.grid, party.selection, party.is_self = &self.grid, &selector.selection, is_self
        party.coordinates, party.rows, party.n_rows = &coordinates[0, 0], &rows[0], len(rows)
        party.reach, party.alignment, party.horizon = reach, alignment, horizon
        party.panels = on_a_cache_line(<float*>(party + 1))
        party.staging = party.panels + MOST_IN_PARTY * depth
        party.is_repeat, party.n_screened, party.n_measured = is_repeat, 0, 0
        for i in range(MASK_BITS):
            party.never[i] = INFINITY
        with nogil:
            follow(party, &route[0])
        try:
            return party.n_screened, party.n_measured
        finally:
            free(party)


cdef inline float* on_a_cache_line(float* memory) noexcept nogil:
    return memory + -<size_t>memory % 64 // 4


cdef inline void shift(
    const Grid* grid, const float* row, Py_ssize_t cell, float* shifted
) noexcept nogil:
    cdef const float* centre = grid.centres + cell * grid.depth
    cdef Py_ssize_t k
    for k in range(grid.depth):
        shifted[k] = row[k] - centre[k]


cdef inline float bias_of(const Grid* grid, const float* shifted) noexcept nogil:
    """Minus half its squared length; a little less of it, so that rounding lowers no value."""
    return (grid.error - 0.5) * grid.tiles.dot(shifted, shifted, grid.depth)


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


cdef void follow(Party* party, const Py_ssize_t* route) noexcept nogil:
    cdef const Grid* grid = party.grid
    cdef Py_ssize_t first = 1, count, i
    pack(
        grid, party.coordinates, party.rows, party.n_rows, route[0], party.staging, party.panels,
        party.biases)
    for i in range(party.n_rows):
        party.last_bins[i] = -1
        set_reach(party, i)
    visit(party, route[0], 0, party.biases, True)
    if party.reach < INFINITY:
        count_planes(party, route)
    while first < grid.n_cells:
        count = look_ahead(party, route, first, grid.n_cells)
        if not is_in_sight(party, party.gaps[0], first):
            return
        for i in range(count):
            visit(party, route[first + i], party.gaps[i], party.to_centres + i * STRIDE, False)
        first += count


cdef Py_ssize_t look_ahead(
    Party* party, const Py_ssize_t* route, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Sets the gaps of the next centres, and the rows' values to them. Returns their count."""
    cdef const Grid* grid = party.grid
    cdef Py_ssize_t depth = grid.depth, i
    cdef float biases[STRIP]
    cdef Operand centres = Operand(
        party.staging, &biases[0], min(<Py_ssize_t>STRIP, stop - first), depth)
    cdef Operand rows = Operand(
        party.panels, &party.biases[0], round_up(party.n_rows, grid.tiles.lanes), depth)
    for i in range(centres.count):
        shift(grid, grid.centres + route[first + i] * depth, route[0], party.staging + i * depth)
        biases[i] = bias_of(grid, party.staging + i * depth)
        party.gaps[i] = sqrtf(-2 * biases[i]) * (1 + 4 * grid.error)
    grid.tiles.evaluate(&EXPANDED, &centres, &rows, depth, party.to_centres, STRIDE)
    return centres.count


cdef void count_planes(Party* party, const Py_ssize_t* route) noexcept nogil:
    """Of the cells within the horizon, by their distances from each row."""
    cdef Py_ssize_t first = 1, stop = min(party.horizon, party.grid.n_cells), count, c, i
    cdef float per_width[MOST_IN_PARTY]
    cdef float per_gap
    cdef int bins[MOST_IN_PARTY]
    cdef int total
    memset(party.n_nearer, 0, party.n_rows * sizeof(party.n_nearer[0]))
    for i in range(party.n_rows):
        party.bin_widths[i], party.last_bins[i] = party.radii[i] / N_BINS, N_BINS - 1
        per_width[i] = 1 / party.bin_widths[i]
    while first < stop:
        count = look_ahead(party, route, first, stop)
        for c in range(count):
            per_gap = 1 / (party.gaps[c] + 1e-18)
            for i in range(party.n_rows):
                bins[i] = bin_of(
                    (party.biases[i] - party.to_centres[c * STRIDE + i]) * per_gap * per_width[i])
            for i in range(party.n_rows):
                party.n_nearer[i][bins[i]] += 1
        first += count
    for i in range(party.n_rows):
        total = 0
        for c in range(N_BINS):
            party.n_nearer[i][c], total = total, total + party.n_nearer[i][c]
        set_reach(party, i)


cdef inline int bin_of(float place) noexcept nogil:
    cdef float capped = place if place < N_BINS else <float>N_BINS
    return <int>(capped if capped > 0 else <float>0)


cdef inline void set_reach(Party* party, Py_ssize_t i) noexcept nogil:
    """No row of a cell is on this side of the plane halfway between its centre and the home.

    An approximate search goes to the n-th nearest plane only within reach * radius / sqrt(n).
    """
    cdef float error = party.grid.error
    cdef float radius = min(sqrt(-2 * party.selection.floors[party.rows[i]]), 1e15)
    cdef float square = -2 * party.biases[i] * (1 + 8 * error), allowed = radius
    cdef int last = party.last_bins[i]
    while last >= 0:
        allowed = party.reach * radius / sqrtf(1 + party.n_nearer[i][last])
        if allowed >= last * party.bin_widths[i]:
            allowed = min(allowed, (last + 1) * party.bin_widths[i])
            break
        last -= 1
    party.radii[i], party.slopes[i], party.last_bins[i] = radius, 2 * min(allowed, radius), last
    party.levels[i] = square + 8 * error * (square + radius * radius)


cdef bint is_in_sight(Party* party, float gap, Py_ssize_t rank) noexcept nogil:
    """Whether any row may still visit a cell whose centre is that far from home, or farther."""
    cdef bint is_seen = False
    cdef Py_ssize_t i
    for i in range(party.n_rows):
        if rank >= party.horizon and party.radii[i] < 1e14:  # it has as many as it needs
            party.levels[i] = -INFINITY
        elif not is_seen:
            is_seen = 0.99 * gap <= 2 * sqrtf(party.levels[i]) + party.slopes[i]
    return is_seen


cdef void visit(
    Party* party, Py_ssize_t cell, float gap, const float* to_centre, bint is_home
) noexcept nogil:
    cdef float margins[MOST_IN_PARTY]
    cdef float extent = party.grid.radii[cell], touching
    cdef Py_ssize_t n_visitors = 0, strip, i
    cdef int n_hopeful = 0
    for i in range(party.n_rows):
        touching = (extent + party.radii[i]) * (extent + party.radii[i])
        margins[i] = min(party.levels[i] + party.slopes[i] * gap, touching) + 2 * to_centre[i]
        n_hopeful += margins[i] >= 0
    for i in range(party.n_rows if n_hopeful else 0):
        party.visitors[n_visitors] = i
        n_visitors += margins[i] >= 0
    for strip in range(ceil_divide(n_visitors, STRIP)):
        screen(
            party, cell, party.visitors + strip * STRIP,
            min(<Py_ssize_t>STRIP, n_visitors - strip * STRIP), to_centre, is_home)


cdef void screen(
    Party* party, Py_ssize_t cell, const int* visitors, Py_ssize_t count, const float* to_centre,
    bint is_home
) noexcept nogil:
    """Some visitors, against all the rows of a cell."""
    cdef const Grid* grid = party.grid
    cdef const Selection* s = party.selection
    cdef Py_ssize_t depth = grid.depth, last = depth - 1, block, first, lane, n_met, room, r
    cdef Py_ssize_t size = grid.starts[cell + 1] - grid.starts[cell]
    cdef Py_ssize_t rows[STRIP]
    cdef float biases[STRIP]
    cdef float floors[STRIP]
    cdef float rest, radius, unaligned
    cdef Operand strip = Operand(party.staging, &biases[0], count, depth), panels
    for r in range(count):
        rows[r] = party.rows[visitors[r]]
        shift(grid, party.coordinates + rows[r] * depth, cell, party.staging + r * depth)
        biases[r] = to_centre[visitors[r]] * (1 - 2 * grid.error)
        if party.alignment < 1 and not is_home:  # where a row must find its equals
            rest, radius = party.coordinates[rows[r] * depth + last], party.radii[visitors[r]]
            unaligned = (1 - party.alignment) * min(rest, radius * radius / (2 * rest + 1e-18))
            party.staging[r * depth + last] -= unaligned
            biases[r] -= unaligned * grid.centres[cell * depth + last]

    for block in range(ceil_divide(size, MOST_MET)):
        first, n_met = block * MOST_MET, min(<Py_ssize_t>MOST_MET, size - block * MOST_MET)
        lane = grid.first_lanes[cell] + first
        panels = Operand(grid.panels + lane * depth, grid.biases + lane, 0, depth)
        panels.count = round_up(n_met, grid.tiles.lanes)
        grid.tiles.evaluate(&EXPANDED, &strip, &panels, depth, party.values, STRIDE)
        # The likeliest go first, to spare the others.
        if is_home and block == 0 and not (s.counts or party.is_repeat):
            for r in range(count):
                room = s.starts[rows[r] + 1] - s.starts[rows[r]]
                floors[r] = level_of_best(party.values + r * STRIDE, n_met, room + 1)
            measure(party, rows, floors, count, grid.members + grid.starts[cell], n_met)
        for r in range(count):
            floors[r] = s.floors[rows[r]]
        measure(party, rows, floors, count, grid.members + grid.starts[cell] + first, n_met)
    for r in range(count):
        set_reach(party, visitors[r])
    party.n_screened += count * size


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
    Party* party, const Py_ssize_t* rows, const float* floors, Py_ssize_t count,
    const Py_ssize_t* members, Py_ssize_t n_met
) noexcept nogil:
    """Offers the exact distances of the pairs whose values are above the floors, once each."""
    cdef const Tiles* tiles = party.grid.tiles
    cdef const Selection* s = party.selection
    cdef uint64_t masks[STRIP]
    cdef uint64_t mask
    cdef Py_ssize_t n_hits = 0, word, first, width, r, hit, at, i, j
    for word in range(ceil_divide(n_met, MASK_BITS)):
        first, width = word * MASK_BITS, min(<Py_ssize_t>MASK_BITS, n_met - word * MASK_BITS)
        tiles.above(
            floors, party.never, party.values + first, STRIDE, count, round_up(width, tiles.lanes),
            masks)
        for r in range(count):
            mask = masks[r] & ~<uint64_t>0 >> (MASK_BITS - width)
            while mask:
                j = first + lowest_bit(mask)
                prefetch(s.y.data + members[j] * s.y.row_step)
                party.hits[n_hits] = r * MOST_MET + j
                n_hits, mask = n_hits + 1, mask & mask - 1
    for hit in range(n_hits):
        r, at = <unsigned>party.hits[hit] // MOST_MET, <unsigned>party.hits[hit] % MOST_MET
        i, j = rows[r], members[at]
        if hit + 2 < n_hits:
            prefetch_row(s, members[<unsigned>party.hits[hit + 2] % MOST_MET])
        if party.values[r * STRIDE + at] <= s.floors[i]:  # which may have risen
            continue
        party.values[r * STRIDE + at] = -INFINITY
        if party.is_self and i == j or is_left_out(s, i, j):
            continue
        if party.is_repeat:
            offer_once(s, i, squared_distance(s, i, j), j)
        else:
            offer(s, i, squared_distance(s, i, j), j)
        party.n_measured += 1
