from kcpca._loops.schedule cimport Task
from kcpca._loops.tiles cimport Matrix, Tiles
from kcpca._loops.walk cimport Plan, Workspace

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(unsigned long long)
    void prefetch "__builtin_prefetch"(const void* address)

# Row i of X owns keys[starts[i]:starts[i + 1]], and the same slice of `ids`.
ctypedef struct Selection:
    double* keys  # squared distances
    Py_ssize_t* ids
    const Py_ssize_t* starts
    Py_ssize_t* counts  # of rows within the radius, or NULL to keep a heap of the nearest
    double squared_radius
    double* floors  # (len(x),): a kernel value up to this cannot be wanted
    const double* slack  # (len(x),): the most that rounding can add to a squared distance
    double scale  # from a squared distance to a floor, with room for its relative error
    double error  # that relative error
    Matrix x, y  # rows for exact distances; without data if the values are exact
    const Tiles* exact
    const Py_ssize_t* y_ids
    const Py_ssize_t* x_classes  # pairs within one class are left out; or NULL
    const Py_ssize_t* y_classes
    Py_ssize_t first_row  # of X in the current sweep


cdef class Selector:
    cdef Selection selection
    cdef readonly object keys, ids, counts
    cdef readonly Py_ssize_t count  # in the first row's heap, or 0 with a radius
    cdef object kept_alive


cdef void select(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
cdef void offer(const Selection* s, Py_ssize_t row, double key, Py_ssize_t id) noexcept nogil


cdef inline bint is_left_out(const Selection* s, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return s.x_classes and s.x_classes[i] == s.y_classes[j]


cdef inline double squared_distance(const Selection* s, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return s.exact.distance(
        s.x.data + i * s.x.row_step, s.y.data + j * s.y.row_step, s.x.is_double, s.x.n_columns)


cdef inline void prefetch_row(const Matrix* rows, Py_ssize_t j) noexcept nogil:
    """Its start: the processor fetches the rest of a long one by itself."""
    cdef Py_ssize_t line
    for line in range(min(rows.row_step // 64 + 1, 24)):
        prefetch(rows.data + j * rows.row_step + 64 * line)
