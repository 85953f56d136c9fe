from kcpca._loops.tiles cimport Graph


cdef class CompiledGraph:
    cdef Graph graph
    cdef Py_ssize_t n_nodes, n_edges
    cdef object kept_alive, weights
