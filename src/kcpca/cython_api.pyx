"""The kernel engine, for other extensions to cimport. cython_api.pxd describes it."""

from cython cimport floating
from libc.math cimport INFINITY, isfinite
from libc.stdlib cimport calloc, free
from libc.string cimport memset

cimport kcpca._loops.sweep as _sweep
from kcpca._loops.tiles cimport (
    KernelKind, KernelSpec, Matrix, decays, entry, is_published, release_frame, set_entry)
from kcpca._loops.walk cimport Plan
from kcpca._parallel.openmp cimport threads_within

from kcpca._parallel.cores import cpu_quota

cdef int quota = cpu_quota()  # now, while we have the GIL


cdef Status sgram(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, const float* x, Py_ssize_t ldx,
    const float* y, Py_ssize_t ldy, float* out, Py_ssize_t ldout, int n_threads
) noexcept nogil:
    return gram(kernel, rows(x, m, d, ldx), rows(y, n, d, ldy), rows(out, m, n, ldout), n_threads)


cdef Status dgram(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, const double* x, Py_ssize_t ldx,
    const double* y, Py_ssize_t ldy, double* out, Py_ssize_t ldout, int n_threads
) noexcept nogil:
    return gram(kernel, rows(x, m, d, ldx), rows(y, n, d, ldy), rows(out, m, n, ldout), n_threads)


cdef Status smatmul(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, Py_ssize_t p, const float* x,
    Py_ssize_t ldx, const float* y, Py_ssize_t ldy, const float* v, Py_ssize_t ldv, float* out,
    Py_ssize_t ldout, int n_threads
) noexcept nogil:
    return matmul(
        kernel, rows(x, m, d, ldx), rows(y, n, d, ldy), rows(v, n, p, ldv), rows(out, m, p, ldout),
        n_threads)


cdef Status dmatmul(
    const Kernel* kernel, Py_ssize_t m, Py_ssize_t n, Py_ssize_t d, Py_ssize_t p, const double* x,
    Py_ssize_t ldx, const double* y, Py_ssize_t ldy, const double* v, Py_ssize_t ldv, double* out,
    Py_ssize_t ldout, int n_threads
) noexcept nogil:
    return matmul(
        kernel, rows(x, m, d, ldx), rows(y, n, d, ldy), rows(v, n, p, ldv), rows(out, m, p, ldout),
        n_threads)


cdef Status skmeans_step(
    const Kernel* kernel, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, const float* x, Py_ssize_t ldx,
    const Py_ssize_t* labels, const float* weights, float* distances, Py_ssize_t lddistances,
    Py_ssize_t* nearest, int n_threads
) noexcept nogil:
    return kmeans_step(
        kernel, rows(x, n, d, ldx), labels, rows(weights, n, 1, 1),
        rows(distances, n, k, lddistances), nearest, n_threads)


cdef Status dkmeans_step(
    const Kernel* kernel, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, const double* x, Py_ssize_t ldx,
    const Py_ssize_t* labels, const double* weights, double* distances, Py_ssize_t lddistances,
    Py_ssize_t* nearest, int n_threads
) noexcept nogil:
    return kmeans_step(
        kernel, rows(x, n, d, ldx), labels, rows(weights, n, 1, 1),
        rows(distances, n, k, lddistances), nearest, n_threads)


cdef inline Matrix rows(
    const floating* values, Py_ssize_t count, Py_ssize_t width, Py_ssize_t leading
) noexcept nogil:
    cdef Py_ssize_t item = sizeof(floating)
    return Matrix(<char*>values, count, width, leading * item, item, item == 8)


cdef Status gram(
    const Kernel* kernel, Matrix x, Matrix y, Matrix out, int n_threads
) noexcept nogil:
    cdef Status status = check(kernel, x, y, out, n_threads)
    if status != OK or x.n_rows == 0:
        return status
    cdef Plan plan
    cdef Py_ssize_t i
    if not open_plan(&plan, kernel, x, y, NULL):
        return NO_MEMORY
    _sweep.plan_store(&plan, out, False)
    status = run(&plan, n_threads)
    release_frame(&plan.frame)
    if plan.is_symmetric and decays(plan.frame.formula.map):
        for i in range(x.n_rows):
            set_entry(out, i, i, 1)
    return status


cdef Status matmul(
    const Kernel* kernel, Matrix x, Matrix y, Matrix v, Matrix out, int n_threads
) noexcept nogil:
    cdef Status status = check(kernel, x, y, out, n_threads) if is_valid(v) else BAD_ARGUMENT
    if status != OK or x.n_rows == 0:
        return status
    cdef Plan plan
    if not open_plan(&plan, kernel, x, y, NULL):
        return NO_MEMORY
    plan.v = v
    _sweep.plan_product(&plan, out)
    status = run(&plan, n_threads)
    release_frame(&plan.frame)
    return NOT_FINITE if status == OK and not is_finite(out) else status


cdef Status kmeans_step(
    const Kernel* kernel, Matrix x, const Py_ssize_t* labels, Matrix weights, Matrix out,
    Py_ssize_t* nearest, int n_threads
) noexcept nogil:
    cdef Status status = check(kernel, x, x, out, n_threads) if labels != NULL else BAD_ARGUMENT
    if status != OK:
        return status
    cdef Py_ssize_t n = x.n_rows, i
    for i in range(n):
        if not (0 <= labels[i] < out.n_columns and 0 <= weight(weights, i) < INFINITY):
            return BAD_ARGUMENT
    cdef double* scratch = <double*>calloc(x.n_columns + 2 * (n + out.n_columns), sizeof(double))
    if scratch == NULL:
        return NO_MEMORY

    # The linear kernel's distances survive a shift, and far from the origin they need one.
    for i in range(x.n_columns):
        scratch[i] = entry(x, n // 2, i)
    cdef Plan plan
    status = NO_MEMORY
    if open_plan(&plan, kernel, x, x, scratch if kernel.type == LINEAR else NULL):
        status = find_distances(&plan, labels, weights, out, scratch + x.n_columns, n_threads)
        release_frame(&plan.frame)
    free(scratch)
    if status == OK and nearest != NULL:
        for i in range(n):
            nearest[i] = least_column(out, i)
    return status


cdef Status find_distances(
    const Plan* opened, const Py_ssize_t* labels, Matrix weights, Matrix out, double* scratch,
    int n_threads
) noexcept nogil:
    """As `ExactLloyd.assign` finds them, which needs the GIL: k(x, x) - 2 S[x, C] + S[C, C]."""
    cdef Py_ssize_t n = out.n_rows, k = out.n_columns, i, c
    cdef double* shares = scratch
    cdef double* sizes = scratch + 2 * n
    cdef double* norms = sizes + k
    cdef Py_ssize_t item = opened.frame.tiles.item_size
    cdef Matrix diagonal = Matrix(<char*>(scratch + n), n, 1, item, item, item == 8)
    cdef Plan means = opened[0], own = opened[0]
    cdef double distance, heaviest = 1e-300
    for i in range(n):
        heaviest = max(heaviest, weight(weights, i))
    for i in range(n):
        shares[i] = weight(weights, i) / heaviest
        sizes[labels[i]] += shares[i]
    for i in range(n):
        shares[i] = shares[i] / sizes[labels[i]] if shares[i] else 0

    means.n_layers, means.v_columns, means.v_values = 1, <const ptrdiff_t*>labels, shares
    _sweep.plan_product(&means, out)
    _sweep.plan_diagonal(&own, diagonal)
    cdef Status status = run(&own, n_threads)
    if status == OK:
        status = run(&means, n_threads)
    if status != OK:
        return status
    for i in range(n):
        norms[labels[i]] += shares[i] * entry(out, i, labels[i])
    for i in range(n):
        for c in range(k):
            distance = entry(diagonal, i, 0) - 2 * entry(out, i, c) + norms[c]
            set_entry(out, i, c, distance if sizes[c] else INFINITY)
            if sizes[c] and not isfinite(entry(out, i, c)):
                return NOT_FINITE
    return OK


cdef inline double weight(Matrix weights, Py_ssize_t row) noexcept nogil:
    return entry(weights, row, 0) if weights.data else 1


cdef Py_ssize_t least_column(Matrix matrix, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t best = 0, column
    for column in range(1, matrix.n_columns):
        if entry(matrix, row, column) < entry(matrix, row, best):
            best = column
    return best


cdef bint is_valid(Matrix m) noexcept nogil:
    cdef bint is_placed = m.data != NULL and <size_t>m.data % m.column_step == 0
    return m.n_columns > 0 and m.row_step >= m.n_columns * m.column_step and (
        m.n_rows == 0 or (m.n_rows > 0 and is_placed))


cdef bint is_finite(Matrix matrix) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef bint all_finite = True
    for i in range(matrix.n_rows):
        for j in range(matrix.n_columns):
            all_finite &= isfinite(entry(matrix, i, j)) != 0
    return all_finite


cdef bint has_negative(Matrix matrix) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(matrix.n_rows):
        for j in range(matrix.n_columns):
            if entry(matrix, i, j) < 0:
                return True
    return False


cdef Status check(
    const Kernel* kernel, Matrix x, Matrix y, Matrix out, int n_threads
) noexcept nogil:
    if kernel == NULL or not (is_valid(x) and is_valid(y) and y.n_rows > 0 and is_valid(out)):
        return BAD_ARGUMENT
    if not (
        is_published(kernel.type) and 0 <= kernel.gamma < INFINITY
        and 0 <= kernel.degree < INFINITY and isfinite(kernel.coef0) and n_threads >= 0
    ):
        return BAD_ARGUMENT
    if kernel.type == CHI2 and (has_negative(x) or has_negative(y)):
        return BAD_ARGUMENT
    return OK if is_finite(x) and (is_same(x, y) or is_finite(y)) else NOT_FINITE


cdef inline bint is_same(Matrix x, Matrix y) noexcept nogil:
    return x.data == y.data and x.n_rows == y.n_rows and x.row_step == y.row_step


cdef bint open_plan(
    Plan* plan, const Kernel* kernel, Matrix x, Matrix y, const double* origin
) noexcept nogil:
    cdef KernelKind kind = <KernelKind>kernel.type  # the two enums number these alike
    cdef KernelSpec spec = KernelSpec(
        kind, kernel.gamma, kernel.degree, kernel.coef0, False, False, origin, NULL)
    memset(plan, 0, sizeof(Plan))
    return _sweep.open_plan(plan, &spec, x, y, is_same(x, y), not x.is_double)


cdef Status run(const Plan* plan, int n_threads) noexcept nogil:
    cdef _sweep.Sweep sweep
    n_threads = threads_within(n_threads, quota) if _sweep.is_worth_threads(plan) else 1
    cdef _sweep.Outcome outcome = _sweep.begin(&sweep, plan, n_threads)
    while outcome == _sweep.GOING:
        outcome = _sweep.advance(&sweep)
    _sweep.end(&sweep)
    if outcome == _sweep.NO_MEMORY:
        return NO_MEMORY
    return OK if outcome == _sweep.DONE else NOT_FINITE
