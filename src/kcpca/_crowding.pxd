cdef int team_size(int n_threads) noexcept nogil
