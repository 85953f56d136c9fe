from kcpca._loops.select cimport Selection, Selector
from kcpca._loops.tiles cimport Tiles

cdef enum:
    STRIP = 24  # visitors or centres that are evaluated at once
    MOST_MET = 512  # of a cell's rows, that a strip meets at once
    STRIDE = 528  # between rows of values: a power of two would map them to few cache sets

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

# What one thread needs to screen visitors.
ctypedef struct Screen:
    const Grid* grid
    const Selection* selection
    const float* coordinates  # of all of X
    bint is_self
    char* locks  # one for each row of X, if threads share them; or NULL
    Py_ssize_t n_screened, n_measured
    float* staging  # for a strip or a panel
    float values[STRIP * STRIDE]
    float member_floors[STRIDE + 64]
    int hits[STRIP * MOST_MET]


cdef class Cells:
    cdef Grid grid
    cdef object kept_alive
    cdef Screen* new_screen(
        self, Selector selector, const float[:, ::1] coordinates, bint is_self) except NULL


cdef float pack(
    const Grid* grid, const float* coordinates, const Py_ssize_t* rows, Py_ssize_t count,
    Py_ssize_t cell, float* staging, float* panels, float* biases) noexcept nogil
cdef float clearance(Screen* work, Py_ssize_t cell, Py_ssize_t other) noexcept nogil
cdef void screen(
    Screen* work, Py_ssize_t cell, const Py_ssize_t* rows, const float* biases, Py_ssize_t count,
    bint is_first) noexcept nogil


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
