from kcpca._loops.epilogues cimport Plan, Workspace
from kcpca._loops.tiles cimport KernelSpec, Matrix

ctypedef enum Outcome:
    GOING, DONE, NOT_FINITE, NO_MEMORY

# A plan as it runs.
ctypedef struct Sweep:
    Plan plan
    Workspace** spaces
    int n_threads
    Py_ssize_t round, first, wave  # the next tasks, and how many run between two looks
    double* slots  # where a product with a long Y is summed in parts; or NULL
    Matrix result  # which those are then added into
    Py_ssize_t n_values  # of the kernel, in the last wave

cdef bint open_plan(
    Plan* plan, const KernelSpec* kernel, Matrix x, Matrix y, bint is_symmetric, bint single
) noexcept nogil
cdef void choose_schedule(Plan* plan, bint is_symmetric, bint sends_back) noexcept nogil
cdef void plan_store(Plan* plan, Matrix out, bint is_upper_only) noexcept nogil
cdef void plan_diagonal(Plan* plan, Matrix out) noexcept nogil
cdef void plan_product(Plan* plan, Matrix out) noexcept nogil
cdef bint is_worth_threads(const Plan* plan) noexcept nogil
cdef Outcome begin(Sweep* sweep, const Plan* plan, int n_threads) noexcept nogil
cdef Outcome advance(Sweep* sweep) noexcept nogil
cdef void end(Sweep* sweep) noexcept nogil
