cdef int thread_count(object n_jobs) except -1
cdef int threads_within(int n_jobs, int quota) noexcept nogil
