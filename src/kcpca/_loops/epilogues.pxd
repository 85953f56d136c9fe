from kcpca._loops.schedule cimport Schedule, Task
from kcpca._loops.select cimport Selection
from kcpca._loops.tiles cimport Frame, Matrix, Operand

ctypedef enum Epilogue:
    STORE  # out = K
    DIAGONAL  # out = k(x, x)
    MULTIPLY  # out = K V - offset
    MULTIPLY_FEW  # the same, for rows of X that are too few to fill the lanes
    POWER_STEP  # Z = K V - offset is summarised in out, and sent back
    ASSIGN  # labels, out = argmin, min of norms - 2 K V; the memberships may be sent back
    SELECT  # each row's largest values go to `selection`

cdef enum:
    FEW_ROWS = 4

# V is dense, or sparse, with `n_layers` entries in each row, or absent, and then the identity.
ctypedef struct Plan:
    Epilogue epilogue
    Frame frame
    Schedule schedule
    Matrix x, y
    bint is_precomputed  # x holds K itself, and y only its shape
    bint is_symmetric  # y is x
    bint has_few_rows  # in x
    bint is_upper_only  # STORE may leave what is below the diagonal of a symmetric K
    bint rounds_values  # STORE makes float64 values for a float32 `out`
    bint skips_diagonal  # products and SELECT leave out each entry (i, first_column + i)
    Py_ssize_t first_column
    const Selection* selection
    Py_ssize_t n_outputs  # the columns of V
    Matrix v
    Py_ssize_t n_layers
    const ptrdiff_t* v_columns  # (n_layers, len(y))
    const double* v_values  # (n_layers, len(y))
    const double* factors  # (len(y), len(x)): of the entries of K', in a product; or NULL
    const double* offset  # (n_outputs,): ASSIGN's norms; or NULL
    double margin  # by which ASSIGN prefers the lower label
    const double* weights  # (len(x),): of what is sent back; or NULL
    Matrix out  # MULTIPLY: one slot after another
    ptrdiff_t* labels  # (len(x),)
    Matrix back  # K' times what is sent back, one slot after another

# One thread's buffers. "Lanes" are the rows of X in hand, at most GROUP of them.
ctypedef struct Workspace:
    Operand rows, panels, v_rows, v_lanes
    Py_ssize_t y_loaded  # the first row of the block of Y in hand, or -1
    void* staging
    void* values  # (rows of Y, STRIDE): a part of K'
    void* flipped  # (GROUP, chunk): that part of K
    void* sums  # (n_outputs, GROUP): (K V)'
    void* back_sums  # (n_outputs, back_stride)
    Py_ssize_t back_stride
    bint all_finite

cdef Py_ssize_t lay_out(const Plan* plan, Workspace* space, char* memory) noexcept nogil
cdef void run_task(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
