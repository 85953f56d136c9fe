from kcpca._loops.schedule cimport Task
from kcpca._loops.walk cimport Plan, Workspace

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
    const double* places  # where Y is X, those of Boxes, and its bounds; or NULL
    const double* bounds
    const double* x  # rows for exact distances, or NULL if the values are exact
    const double* y
    Py_ssize_t n_features
    const Py_ssize_t* y_ids
    const Py_ssize_t* classes  # (len(x),): where Y is X, pairs within one are left out; or NULL
    Py_ssize_t first_row  # of X in the current sweep


cdef class Selector:
    cdef Selection selection
    cdef readonly object keys, ids, counts
    cdef object kept_alive


cdef void select(const Plan* plan, Workspace* space, const Task* task) noexcept nogil
