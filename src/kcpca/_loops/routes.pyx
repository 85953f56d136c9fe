"""The walk through cells that finds exact neighbours.

A *party* is some rows of X that have the same nearest centre, their *home*. It follows a *route*:
the cells in order of their distance from that home. At each, only the rows that might have a
neighbour there pay a visit.
"""

from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdlib cimport free

from kcpca._loops.cells cimport (
    STRIDE, STRIP, Cells, Grid, Screen, bias_of, clearance, on_a_cache_line, pack, screen, shift)
from kcpca._loops.select cimport Selector
from kcpca._loops.tiles cimport (
    MAP_NONE, SUM_EXPANDED, Operand, ceil_divide, round_up, tile_formula)

import numpy as np

cdef enum:
    MOST_IN_PARTY = 512
    FEWEST_FOR_CLEARANCE = 19  # visitors

PARTY_SIZE = MOST_IN_PARTY
cdef tile_formula EXPANDED = tile_formula(SUM_EXPANDED, MAP_NONE, False, 1, 0, 0)


ctypedef struct Party:
    Screen* work
    const Py_ssize_t* rows
    Py_ssize_t n_rows, home
    bint is_exact
    float* panels
    float biases[MOST_IN_PARTY]
    # A row visits a cell if its squared distance from the centre is at most its level, plus twice
    # its radius times the gap between the centres; and if its radius reaches the cell's own.
    float levels[MOST_IN_PARTY]
    float radii[MOST_IN_PARTY]
    float gaps[STRIP]
    float* to_centres  # (STRIP, STRIDE)


def walk(
    Cells cells, Selector selector, const float[:, ::1] coordinates, const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] route, bint is_self, bint is_exact
):
    """Offers the selector the neighbours of a party, along a route that starts at its home.

    Unless the walk is exact, a row goes no farther once it has as many as it needs.
    Returns how many pairs were screened, and how many of those were measured.
    """
    cdef Py_ssize_t n_in_panels = round_up(len(rows), cells.grid.tiles.lanes) * cells.grid.depth
    cdef float[::1] memory = np.empty(STRIP * STRIDE + n_in_panels + 16, np.float32)
    cdef Party party
    party.rows, party.n_rows, party.is_exact = &rows[0], len(rows), is_exact
    party.to_centres = on_a_cache_line(&memory[0])
    party.panels = party.to_centres + STRIP * STRIDE
    party.work = cells.new_screen(selector, coordinates, is_self)
    party.home = route[0]
    with nogil:
        follow(&party, &route[0])
    try:
        return party.work.n_screened, party.work.n_measured
    finally:
        free(party.work)


cdef void follow(Party* party, const Py_ssize_t* route) noexcept nogil:
    cdef const Grid* grid = party.work.grid
    cdef Py_ssize_t first = 1, count, i
    pack(
        grid, party.work.coordinates, party.rows, party.n_rows, route[0], party.work.staging,
        party.panels, party.biases)
    for i in range(party.n_rows):
        set_reach(party, i)
    visit(party, route[0], 0, party.biases, True)
    while first < grid.n_cells and is_in_sight(party, 0):
        count = look_ahead(party, route, first)
        if not is_in_sight(party, party.gaps[0]):
            return
        for i in range(count):
            visit(party, route[first + i], party.gaps[i], party.to_centres + i * STRIDE, False)
        first += count


cdef Py_ssize_t look_ahead(Party* party, const Py_ssize_t* route, Py_ssize_t first) noexcept nogil:
    """Sets the gaps of the next centres, and the rows' values to them. Returns their count."""
    cdef const Grid* grid = party.work.grid
    cdef float* staging = party.work.staging
    cdef Py_ssize_t depth = grid.depth, i
    cdef float biases[STRIP]
    cdef Operand centres = Operand(
        staging, &biases[0], min(<Py_ssize_t>STRIP, grid.n_cells - first), depth)
    cdef Operand rows = Operand(
        party.panels, &party.biases[0], round_up(party.n_rows, grid.tiles.lanes), depth)
    for i in range(centres.count):
        shift(grid, grid.centres + route[first + i] * depth, route[0], staging + i * depth)
        biases[i] = bias_of(grid, staging + i * depth)
        party.gaps[i] = sqrtf(-2 * biases[i]) * (1 + 4 * grid.error)
    grid.tiles.evaluate(&EXPANDED, &centres, &rows, depth, party.to_centres, STRIDE)
    return centres.count


cdef inline void set_reach(Party* party, Py_ssize_t i) noexcept nogil:
    """No row of a cell is on this side of the plane halfway between its centre and the home."""
    cdef float error = party.work.grid.error
    cdef float radius = min(sqrt(-2 * party.work.selection.floors[party.rows[i]]), 1e15)
    cdef float square = -2 * party.biases[i] * (1 + 8 * error)
    party.radii[i], party.levels[i] = radius, square + 8 * error * (square + radius * radius)
    if radius < 1e14 and not party.is_exact:
        party.levels[i] = -INFINITY


cdef bint is_in_sight(Party* party, float gap) noexcept nogil:
    """Whether any row may still visit a cell whose centre is that far from home, or farther."""
    cdef Py_ssize_t i
    for i in range(party.n_rows):
        if party.levels[i] >= 0 and 0.99 * gap <= 2 * (sqrtf(party.levels[i]) + party.radii[i]):
            return True
    return False


cdef inline float to_plane(
    const Party* party, Py_ssize_t i, float gap, const float* to_centre
) noexcept nogil:
    """Twice the gap, times how far the row's radius reaches past the halfway plane."""
    return party.levels[i] + party.radii[i] * (gap + gap) + to_centre[i] + to_centre[i]


cdef void visit(
    Party* party, Py_ssize_t cell, float gap, const float* to_centre, bint is_home
) noexcept nogil:
    cdef const Grid* grid = party.work.grid
    cdef float margins[MOST_IN_PARTY]
    cdef int visitors[MOST_IN_PARTY]
    cdef Py_ssize_t rows[STRIP]
    cdef float biases[STRIP]
    cdef float extent = grid.radii[cell], touching, beyond
    cdef Py_ssize_t n_visitors = 0, strip, count, i
    cdef int n_hopeful = 0
    for i in range(party.n_rows):
        touching = (extent + party.radii[i]) * (extent + party.radii[i])
        margins[i] = min(to_plane(party, i, gap, to_centre), touching + to_centre[i] + to_centre[i])
        n_hopeful += margins[i] >= 0
    # The cell's rows may all lie well beyond the halfway plane. It takes a tile to see that.
    if n_hopeful >= FEWEST_FOR_CLEARANCE and not is_home:
        beyond = clearance(party.work, cell, party.home)
        for i in range(party.n_rows):
            margins[i] = min(margins[i], to_plane(party, i, gap, to_centre) - beyond)
    for i in range(party.n_rows if n_hopeful else 0):
        visitors[n_visitors] = i
        n_visitors += margins[i] >= 0
    for strip in range(ceil_divide(n_visitors, STRIP)):
        count = min(<Py_ssize_t>STRIP, n_visitors - strip * STRIP)
        for i in range(count):
            rows[i] = party.rows[visitors[strip * STRIP + i]]
            biases[i] = to_centre[visitors[strip * STRIP + i]] * (1 - 2 * grid.error)
        screen(party.work, cell, rows, biases, count, is_home)
        for i in range(count):
            set_reach(party, visitors[strip * STRIP + i])
