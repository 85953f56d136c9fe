"""How many threads a call may use."""

from functools import cache


cdef extern from * nogil:
    """
    #include <pthread.h>
    #ifdef _OPENMP
    #include <omp.h>
    #define KCPCA_OPENMP _OPENMP
    #else
    #define KCPCA_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_get_num_procs() 1
    #define omp_in_parallel() 0
    #endif
    static __thread int kcpca_works_alone;
    """
    int KCPCA_OPENMP
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_in_parallel()
    bint works_alone "kcpca_works_alone"
    int pthread_atfork(void (*prepare)(), void (*parent)(), void (*child)())

OPENMP_VERSION = KCPCA_OPENMP

# GNU OpenMP waits forever for threads that a fork did not copy, so a child runs serially.
cdef bint is_serial = KCPCA_OPENMP == 0


cdef void become_serial() noexcept nogil:
    global is_serial
    is_serial = True


pthread_atfork(NULL, NULL, become_serial)


@cache
def cpu_quota():
    from joblib import cpu_count  # slow to import, and small jobs never ask

    return cpu_count()


cdef int threads_within(int n_jobs, int quota) noexcept nogil:
    """0 stands for None. Inside a parallel region, the caller's own threads have the cores."""
    if is_serial or works_alone or omp_in_parallel():
        return 1
    if n_jobs > 0:
        return min(n_jobs, omp_get_num_procs())
    return max(1, min(omp_get_max_threads(), omp_get_num_procs(), quota) + 1 + (n_jobs or -1))


cdef int thread_count(object n_jobs) except -1:
    cdef int count = max(-1_000_000, min(n_jobs or 0, 1_000_000))
    return threads_within(count, 1 if count > 0 else cpu_quota())


def allowed_threads(n_jobs=None):
    return thread_count(n_jobs)


def work_alone(bint is_alone):
    """Sets whether the calling thread is denied more threads, and returns whether it was."""
    global works_alone
    earlier, works_alone = works_alone, is_alone
    return earlier
