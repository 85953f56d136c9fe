from libc.math cimport fabs


cdef enum:
    N_AXES = 8
    LEAF_ROWS = 32
    BRANCH_ROWS = 192  # a multiple of a walk's lanes, and of its bands


cdef class Boxes:
    cdef readonly object order
    cdef double[:, ::1] places  # (len(order), N_AXES)
    cdef double[:, :, ::1] bounds  # (leaves, 2, N_AXES): the lowest and highest places


cdef void enclose(
    const double* bounds, Py_ssize_t first, Py_ssize_t count, double* box) noexcept nogil


cdef inline double squared_gap(
    const double* low, const double* high, const double* box
) noexcept nogil:
    """Between two boxes, of which the first may be a point."""
    cdef double total = 0, gap
    cdef int axis
    for axis in range(N_AXES):
        gap = max(box[axis], low[axis]) - min(box[N_AXES + axis], high[axis])
        gap += fabs(gap)  # twice its positive part, without a branch
        total += gap * gap
    return total / 4
