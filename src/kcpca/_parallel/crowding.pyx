"""Gives up threads for a while when other programs want the cores.

OpenMP's threads spin while they wait for each other, and so keep from a core the very thread that
they wait for. OMP_WAIT_POLICY is no cure: it is read once, for every library that shares the
runtime, and it slows short loops. Results do not depend on the number of threads.
"""

from cython.parallel cimport prange
from libc.stdio cimport FILE, fclose, fopen, fscanf
from libc.time cimport CLOCKS_PER_SEC, clock


cdef extern from * nogil:
    """
    #ifndef _OPENMP
    #define omp_get_wtime() 0.0
    #endif
    typedef struct {
        double last_look, next_look, pause, waited, worked;
        int cores, is_paused;
    } Watch;
    static __thread Watch kcpca_watch;
    """
    ctypedef struct Watch:  # each thread that calls us has a team, and a watch, of its own
        double last_look, next_look, pause
        double waited, worked  # up to the last look: this thread for a core; the whole process
        int cores  # the fewest that the team has had since it became crowded; or 0
        bint is_paused

    Watch watch "kcpca_watch"
    double omp_get_wtime()

cdef double WINDOW = 0.02, TRIAL = 0.006, LONGEST_PAUSE = 1.0  # seconds
cdef double CROWDED = 0.15  # the share of a team's time that is lost to other programs


cdef int team_size(int n_threads) noexcept nogil:
    """How many of these threads the next parallel loop should take."""
    if n_threads > 1 and omp_get_wtime() >= watch.next_look:
        judge(n_threads, look(n_threads, 0))
    return min(n_threads, watch.cores) if watch.is_paused else n_threads


def uncrowded(int n_threads, bint is_worth_a_trial):
    """How many of these threads would have cores, for work that cannot give way once begun."""
    cdef bint was_crowded = watch.cores and omp_get_wtime() < watch.next_look + LONGEST_PAUSE
    if n_threads == 1 or not is_worth_a_trial:
        return min(n_threads, watch.cores) if was_crowded else n_threads
    look(n_threads, 0)
    if not was_crowded and look(n_threads, TRIAL) == n_threads:
        return n_threads
    return look(n_threads, WINDOW)  # a passing disturbance must not slow all of a long call


cdef void judge(int n_threads, int cores) noexcept nogil:
    """A crowded window starts a pause, twice as long each time. Then all threads try again."""
    if watch.is_paused:
        watch.is_paused = False
    elif cores < n_threads:
        watch.cores = min(cores, watch.cores or cores)
        watch.is_paused, watch.pause = True, min(max(WINDOW, 2 * watch.pause), LONGEST_PAUSE)
    else:
        watch.cores, watch.pause = 0, watch.pause / 2
    watch.next_look = watch.last_look + (watch.pause if watch.is_paused else WINDOW)


cdef int look(int n_threads, double busy_seconds) noexcept nogil:
    """Keeps the team busy for so long, and returns the cores that it had since the last look."""
    cdef double waited = 0, until = omp_get_wtime() + busy_seconds
    cdef int _
    for _ in prange(n_threads, schedule="static", num_threads=n_threads):
        while omp_get_wtime() < until:
            pass
        waited += newly_waited()
    cdef double now = omp_get_wtime(), worked = clock() / <double>CLOCKS_PER_SEC
    cdef double elapsed = now - watch.last_look
    # To wait for the process's own threads, such as those of BLAS, is not to lose the cores.
    cdef double lost = min(waited / elapsed, n_threads - (worked - watch.worked) / elapsed)
    watch.last_look, watch.worked = now, worked
    return max(1, <int>(n_threads - lost)) if lost > CROWDED * n_threads else n_threads


cdef double newly_waited() noexcept nogil:
    """Seconds for which this thread was ready but had no core. Only Linux tells."""
    cdef double running, waiting, earlier = watch.waited
    cdef FILE* counters = fopen("/proc/thread-self/schedstat", "r")
    if counters:
        if fscanf(counters, "%lf %lf", &running, &waiting) == 2:
            watch.waited = 1e-9 * waiting
        fclose(counters)
    return watch.waited - earlier
