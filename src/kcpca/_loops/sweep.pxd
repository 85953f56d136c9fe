from kcpca._loops.tiles cimport KernelSpec, Matrix
from kcpca._loops.walk cimport Plan, Workspace

ctypedef enum Outcome:
    GOING, DONE, NOT_FINITE, NO_MEMORY

# A plan as it runs.
ctypedef struct Sweep:
    Plan plan
    Workspace** spaces
    int n_threads
    Py_ssize_t round, first, tasks_per_poll  # the next tasks, and how many `advance` runs
    double* slots  # where a product with a long Y is summed; or NULL
    Matrix result  # which those are then added into
    Py_ssize_t n_values  # of the kernel, in the last `advance`

cdef bint open_plan(
    Plan* plan, const KernelSpec* kernel, Matrix x, Matrix y, bint is_symmetric, bint float32
) noexcept nogil
cdef void plan_store(Plan* plan, Matrix out, bint is_upper_only) noexcept nogil
cdef void plan_diagonal(Plan* plan, Matrix out) noexcept nogil
cdef void plan_product(Plan* plan, Matrix out) noexcept nogil
cdef void schedule_blocks(Plan* plan, Py_ssize_t multiple, Py_ssize_t most_slots) noexcept nogil
cdef void schedule_rows(Plan* plan, bint sends_back) noexcept nogil
cdef bint is_worth_threads(const Plan* plan) noexcept nogil
cdef Outcome begin(Sweep* sweep, const Plan* plan, int n_threads) noexcept nogil
cdef Outcome advance(Sweep* sweep) noexcept nogil
cdef void end(Sweep* sweep) noexcept nogil
