cdef extern from *:
    """
    #ifndef _OPENMP /* then a prange has no use for its `num_threads` */
    #pragma GCC diagnostic ignored "-Wunused-but-set-variable"
    #endif
    """

cdef int team_size(int n_threads) noexcept nogil
