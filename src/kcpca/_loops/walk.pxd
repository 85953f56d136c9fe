from kcpca._loops.schedule cimport Schedule, Task
from kcpca._loops.tiles cimport Frame, Matrix, Operand, Tiles

cdef enum:
    FEW_ROWS = 4
    MOST_LANES = 64
    MOST_BAND_ROWS = 192
    BAND_STRIDE = 80  # between rows of kernel values: 64 would map a panel to few cache sets

# What the vectors hold, which decides the buffers that an epilogue gets.
ctypedef enum Layout:
    X_IN_LANES  # a walk
    Y_IN_LANES  # to store K by rows
    FEATURES_IN_LANES  # for rows of X that are too few to fill the lanes
    NO_LANES  # for the diagonal

# One thread's buffers.
ctypedef struct Workspace:
    Operand rows, panels, v_rows, v_lanes
    Py_ssize_t y_loaded  # the first row of the block of Y in hand, or -1
    void* staging
    void* values  # (rows of Y, BAND_STRIDE): of K'
    void* flipped  # (MOST_LANES, band_rows): one band's values, transposed
    void* sums  # (n_outputs, MOST_LANES): (K V)'
    void* back_sums  # (n_outputs, back_stride)
    Py_ssize_t back_stride
    bint all_finite

# V is dense, or sparse, with `n_layers` entries in each row, or absent, and then the identity.
cdef struct Plan:
    void (*epilogue)(const Plan*, Workspace*, const Task*) noexcept nogil
    const void* context  # whatever the epilogue needs that has no field here
    Layout layout
    Frame frame
    Schedule schedule
    Matrix x, y, v
    bint is_precomputed  # x holds K itself, and y only its shape
    bint is_symmetric  # y is x
    bint has_few_rows  # in x
    bint is_upper_only  # a store may leave what is below the diagonal of a symmetric K
    bint rounds_values  # a store makes float64 values for a float32 `out`
    bint skips_diagonal  # a walk leaves out each entry (i, first_column + i)
    const char* is_kept  # for each pair of blocks of `kept_size` rows, in a product; or NULL
    Py_ssize_t kept_size, first_column, n_layers
    Py_ssize_t n_outputs  # the columns of V
    const ptrdiff_t* v_columns  # (n_layers, len(y))
    const double* v_values  # (n_layers, len(y))
    const double* factors  # (len(y), len(x)): of the entries of K', in a product; or NULL
    const double* offset  # (n_outputs,), or NULL
    double margin  # by which an assignment prefers the lower label
    const double* weights  # (len(x),): of what is sent back; or NULL
    const double* gains  # (n_outputs - 1,): of the squared scores in `explained`
    double* explained  # (len(x),): in a power step, the sum of gains z^2, plus 2 m
    Matrix out  # of a product: one slot after another
    ptrdiff_t* labels  # (len(x),)
    Matrix back  # K' times what is sent back, one slot after another

ctypedef struct Walk:
    const Plan* plan
    Workspace* space
    const Task* task
    Py_ssize_t x_first, n_x, n_lanes  # the rows in the lanes, and their count in whole panels
    Py_ssize_t y_first, n_y, start  # the band's rows, and its first as the block counts them
    Py_ssize_t n_bands_met
    void* values  # (n_y, BAND_STRIDE): where the band's values go
    bint has_panels, sends_back

cdef Py_ssize_t lay_out(const Plan* plan, Workspace* space, char* memory) noexcept nogil
cdef Walk start_walk(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
cdef bint next_lanes(Walk* walk) noexcept nogil
cdef bint next_band(Walk* walk) noexcept nogil
cdef void evaluate_band(Walk* walk, double left_out) noexcept nogil


cdef inline Py_ssize_t band_rows(const Tiles* tiles) noexcept nogil:
    """Whole tiles, and whole panels."""
    return MOST_BAND_ROWS // 2 if tiles.lanes <= 32 else MOST_BAND_ROWS


cdef inline Py_ssize_t stored_rows(const Plan* plan) noexcept nogil:
    """Rows of X that are stored at once. Each time all the panels are read, which may be large."""
    return plan.schedule.x.size if plan.x.n_columns > 128 else min(96, plan.schedule.x.size)
