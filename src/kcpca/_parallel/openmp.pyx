"""How many threads a call may use."""

import sys

from kcpca._parallel.cores import cpu_quota


cdef extern from * nogil:
    """
    #ifdef _WIN32
    #define pthread_atfork(prepare, parent, child) (void)(child)
    #else
    #include <pthread.h>
    #endif
    #ifdef _OPENMP
    #include <omp.h>
    #define KCPCA_OPENMP _OPENMP
    #else
    #define KCPCA_OPENMP 0
    static int omp_get_max_threads(void) { return 1; }
    #define omp_get_num_procs() 1
    #define omp_in_parallel() 0
    #endif
    static __thread int kcpca_works_alone, kcpca_held_max_threads;
    """
    int KCPCA_OPENMP
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_in_parallel()
    bint works_alone "kcpca_works_alone"
    int held_max_threads "kcpca_held_max_threads"
    int pthread_atfork(void (*prepare)(), void (*parent)(), void (*child)())

ctypedef int (*Count)() noexcept nogil

OPENMP_VERSION = KCPCA_OPENMP


cdef bint was_forked() except -1:
    """Whether a fork made this process, before we were here to see it. Linux keeps a flag."""
    PF_FORKNOEXEC = 0x40
    try:
        with open("/proc/self/stat", "rb") as status:
            after_name = status.read().rpartition(b")")[2]
    except OSError:
        return False
    return int(after_name.split()[6]) & PF_FORKNOEXEC != 0


# GNU OpenMP waits forever for threads that a fork did not copy, whichever library started them.
# So a child runs serially.
cdef bint is_serial = KCPCA_OPENMP == 0 or (sys.platform == "linux" and was_forked())
cdef Count get_max_threads = omp_get_max_threads


cdef void become_serial() noexcept nogil:
    global is_serial
    is_serial = True


pthread_atfork(NULL, NULL, become_serial)


def follow(function):
    """Takes the limit on threads from another runtime's omp_get_max_threads, given by ctypes."""
    from ctypes import c_void_p, cast

    global get_max_threads
    get_max_threads = <Count><size_t>cast(function, c_void_p).value


cpdef int max_threads() noexcept nogil:
    """The calling thread's limit, by OMP_NUM_THREADS and threadpoolctl."""
    return held_max_threads or get_max_threads()


def hold_max_threads(int count):
    """Fixes `max_threads` for the calling thread, or with 0 frees it. Returns the earlier count."""
    global held_max_threads
    earlier, held_max_threads = held_max_threads, count
    return earlier


cdef int threads_within(int n_jobs, int quota) noexcept nogil:
    """0 stands for None. Inside a parallel region, the caller's own threads have the cores."""
    if is_serial or works_alone or omp_in_parallel():
        return 1
    if n_jobs > 0:
        return min(n_jobs, omp_get_num_procs())
    return max(1, min(max_threads(), omp_get_num_procs(), quota) + 1 + (n_jobs or -1))


cdef int thread_count(object n_jobs) except -1:
    cdef int count = max(-1_000_000, min(n_jobs or 0, 1_000_000))
    return threads_within(count, 1 if count > 0 else cpu_quota())


def allowed_threads(n_jobs=None):
    return thread_count(n_jobs)


def is_alone():
    return works_alone


def work_alone(bint is_alone):
    """Sets whether the calling thread is denied more threads, and returns whether it was."""
    global works_alone
    earlier, works_alone = works_alone, is_alone
    return earlier
