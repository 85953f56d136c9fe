"""Kernel values of sparse rows, at the cost of the columns that they share.

Each kernel's sum over the columns follows from the two rows' *sizes*, which are their own sums,
and from a term for each column that both use.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_MIN
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from kcpca._loops.schedule cimport (
    ALONG_Y, ROUND_ROBIN, Schedule, Split, Task, find_task, schedule, split)
from kcpca._loops.tiles cimport (
    SUM_ABSOLUTE, SUM_CHI2, SUM_PRODUCTS, SUM_SQUARES, SUM_TANIMOTO, Graph, Recurrence,
    ceil_divide, double_tiles, formula_on_sums, round_up, tile_formula, tile_sum)
from kcpca._parallel.crowding cimport team_size
from kcpca._parallel.openmp cimport thread_count

import numpy as np


ctypedef struct Csr:
    const Py_ssize_t* starts
    const Py_ssize_t* columns
    const double* values
    const double* sizes
    Py_ssize_t n_rows

# For each block of rows and each column, the rows that use it, counted from the block's first.
ctypedef struct Index:
    const Py_ssize_t* starts  # (n_blocks n_columns + 1,)
    const int32_t* users
    const double* values
    Py_ssize_t n_columns
    Split blocks

ctypedef struct Pairing:
    tile_formula formula
    Csr x, y
    Index index  # of y
    const Py_ssize_t* entries  # the index's column for each of x's entries


cdef class SparseRows:
    """CSR rows in canonical form, as a kernel sees them."""

    cdef Csr csr
    cdef Index index
    cdef tile_formula formula
    cdef object kernel, columns, used_columns, kept_alive
    cdef readonly object sizes

    def __init__(self, kernel, csr):
        self.kernel, self.formula = kernel, formula_on_sums(kernel)
        self.columns = np.ascontiguousarray(csr.indices, np.intp)
        self.sizes = np.zeros(csr.shape[0])
        cdef const Py_ssize_t[::1] starts = np.ascontiguousarray(csr.indptr, np.intp)
        cdef const Py_ssize_t[::1] columns = self.columns
        cdef const double[::1] values = np.ascontiguousarray(csr.data, np.float64)
        cdef double[::1] sizes = self.sizes
        cdef bint is_squared = self.formula.sum not in (SUM_ABSOLUTE, SUM_CHI2)
        cdef Py_ssize_t i, a
        for i in range(len(sizes)):
            for a in range(starts[i], starts[i + 1]):
                sizes[i] += values[a] * values[a] if is_squared else fabs(values[a])
        self.csr = Csr(&starts[0], &columns[0], &values[0], &sizes[0], len(sizes))
        self.index.n_columns, self.kept_alive = csr.shape[1], [starts, values]

    def indexed(self, Py_ssize_t block_rows):
        """Makes these rows ready to be Y. The blocks are larger if the index would be."""
        cdef Py_ssize_t n_values = len(self.columns), n_columns = self.index.n_columns, i, a, at
        if n_columns > 2 * n_values + 50_000:  # only the used ones, and then an empty one
            self.used_columns = np.append(np.unique(self.columns), n_columns)
            n_columns = len(self.used_columns)
        cdef const Py_ssize_t[::1] entries = self.look_up(self.columns)
        cdef Py_ssize_t most_blocks = max(1, (2 * n_values + 1_000_000) // n_columns)
        cdef Split blocks = split(
            self.csr.n_rows, max(block_rows, self.csr.n_rows // most_blocks), 1)
        counts = np.zeros(blocks.n_blocks * n_columns + 2, np.intp)
        cdef Py_ssize_t[::1] starts = counts
        cdef int32_t[::1] users = np.empty(n_values, np.int32)
        cdef double[::1] values = np.empty(n_values)
        cdef Py_ssize_t* own
        for i in range(self.csr.n_rows):
            own = &starts[i // blocks.size * n_columns + 2]
            for a in range(self.csr.starts[i], self.csr.starts[i + 1]):
                own[entries[a]] += 1
        np.cumsum(counts, out=counts)
        for i in range(self.csr.n_rows):
            own = &starts[i // blocks.size * n_columns + 1]
            for a in range(self.csr.starts[i], self.csr.starts[i + 1]):
                at = own[entries[a]]
                users[at], values[at], own[entries[a]] = i % blocks.size, self.csr.values[a], at + 1
        self.index.starts, self.index.users, self.index.values = &starts[0], &users[0], &values[0]
        self.index.n_columns, self.index.blocks = n_columns, blocks
        self.kept_alive += [starts, users, values]
        return self

    @property
    def block_rows(self):
        return self.index.blocks.size

    cdef look_up(self, columns):
        if self.used_columns is None:
            return columns
        entries = np.searchsorted(self.used_columns, columns)
        return np.where(self.used_columns[entries] == columns, entries, len(self.used_columns) - 1)

    def mapped(self, double[::1] sums):
        """Replaces the sums by the kernel's values."""
        if not double_tiles().map(&self.formula, &sums[0], len(sums)):
            raise self.kernel.not_finite_error()
        return np.asarray(sums)


cdef Pairing pairing_of(SparseRows X, SparseRows Y, const Py_ssize_t[::1] entries) noexcept:
    cdef Pairing p
    p.formula, p.x, p.y, p.index, p.entries = X.formula, X.csr, Y.csr, Y.index, &entries[0]
    return p


cdef inline double shared_term(tile_sum sum, double x, double y) noexcept nogil:
    """Of a distance, what the two sizes overstate; or for squares, half of that."""
    if sum == SUM_ABSOLUTE:
        return fabs(x) + fabs(y) - fabs(x - y)
    return 4 * x * (y / (x + y + DBL_MIN)) if sum == SUM_CHI2 else x * y


cdef inline Py_ssize_t add_terms(
    const Pairing* p, tile_sum sum, Py_ssize_t i, Py_ssize_t block, double* shared, char* is_met,
    int32_t* met
) noexcept nogil:
    """Between row i and a block. With `is_met`, it lists the rows that share, and counts them."""
    cdef const Py_ssize_t* starts = p.index.starts + block * p.index.n_columns
    cdef const int32_t* users = p.index.users
    cdef const double* values = p.index.values
    cdef Py_ssize_t n_met = 0, a, b, j
    cdef double x
    for a in range(p.x.starts[i], p.x.starts[i + 1]):
        x = p.x.values[a]
        for b in range(starts[p.entries[a]], starts[p.entries[a] + 1]):
            j = users[b]
            shared[j] += shared_term(sum, x, values[b])
            if is_met:
                met[n_met] = j
                n_met += 1 - is_met[j]
                is_met[j] = 1
    return n_met


cdef void add_all_terms(
    const Pairing* p, Py_ssize_t i, Py_ssize_t block, double* shared
) noexcept nogil:
    if p.formula.sum == SUM_ABSOLUTE or p.formula.sum == SUM_CHI2:
        add_terms(p, p.formula.sum, i, block, shared, NULL, NULL)
    else:  # so that the commonest has a loop of its own
        add_terms(p, SUM_PRODUCTS, i, block, shared, NULL, NULL)


cdef inline double whole_sum(
    const Pairing* p, Py_ssize_t i, Py_ssize_t j, double shared
) noexcept nogil:
    cdef double both = p.x.sizes[i] + p.y.sizes[j], distance
    if p.formula.sum == SUM_PRODUCTS:
        return shared
    if p.formula.sum == SUM_TANIMOTO:
        return shared / (both - shared) if both else 1
    distance = both - (shared + shared if p.formula.sum == SUM_SQUARES else shared)
    # Otherwise, most of the digits have cancelled.
    return -distance if distance >= 0.01 * both else -direct_distance(p, i, j)


cdef double direct_distance(const Pairing* p, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t a = p.x.starts[i], a_stop = p.x.starts[i + 1]
    cdef Py_ssize_t b = p.y.starts[j], b_stop = p.y.starts[j + 1]
    cdef bint in_x, in_y
    cdef double distance = 0, x, y, gap
    while a < a_stop or b < b_stop:
        in_x = b == b_stop or (a < a_stop and p.x.columns[a] <= p.y.columns[b])
        in_y = a == a_stop or (b < b_stop and p.y.columns[b] <= p.x.columns[a])
        x, y = p.x.values[a] if in_x else 0, p.y.values[b] if in_y else 0
        gap = fabs(x - y)
        if p.formula.sum == SUM_CHI2:
            gap *= gap / (x + y + DBL_MIN)
        distance += gap * gap if p.formula.sum == SUM_SQUARES else gap
        a += in_x
        b += in_y
    return distance


def sparse_gram(SparseRows X, SparseRows Y, Py_ssize_t first_column, n_jobs, result):
    """Fills float64 with K(X, Y), from the start of a block. Each of its rows is contiguous."""
    cdef const Py_ssize_t[::1] entries = Y.look_up(X.columns)
    cdef Pairing p = pairing_of(X, Y, entries)
    cdef double[:, :] out = result
    cdef int n_threads = thread_count(n_jobs) if result.size + len(entries) > 20_000 else 1
    cdef Py_ssize_t size = p.index.blocks.size, n_rows = p.x.n_rows, task, i, j, block, count
    cdef Py_ssize_t n_tasks = n_rows * (p.index.blocks.n_blocks - first_column // size)
    cdef int n_infinite = 0
    cdef double* row
    for task in prange(n_tasks, nogil=True, schedule="guided", num_threads=team_size(n_threads)):
        i, block = task % n_rows, task // n_rows + first_column // size
        count = min(size, p.y.n_rows - block * size)
        row = <double*>memset(&out[i, block * size - first_column], 0, count * sizeof(double))
        add_all_terms(&p, i, block, row)
        for j in range(0 if p.formula.sum == SUM_PRODUCTS else count):
            row[j] = whole_sum(&p, i, block * size + j, row[j])
        n_infinite += not double_tiles().map(&p.formula, row, count)
    if n_infinite:
        raise X.kernel.not_finite_error()
    return result


ctypedef struct Product:
    Pairing pairing
    const double* x_apart  # (len(x), 2): rows that share nothing have the value a a' + b + b'
    const double* y_apart
    const double* v
    double* out
    Py_ssize_t width
    bint skips_diagonal

ctypedef struct Scratch:  # one thread's, with room for a block and one more
    double* shared
    double* values
    Py_ssize_t* targets
    int32_t* met
    char* is_met


def product_beyond(
    SparseRows X, SparseRows Y, const double[:, ::1] x_apart, const double[:, ::1] y_apart, V,
    bint skips_diagonal, n_jobs, report
):
    """(K - A) V, where A has the values that rows would have if they shared no column.

    Only the pairs that do share one cost anything, and if X is Y, each serves both its rows.
    """
    cdef const Py_ssize_t[::1] entries = Y.look_up(X.columns)
    cdef Py_ssize_t width = round_up(V.shape[1], max(8, double_tiles().lanes))
    columns = zeros_on_cache_lines(len(V), width)
    result = zeros_on_cache_lines(X.csr.n_rows, width)
    columns[:, :V.shape[1]] = V
    cdef double[:, ::1] v = columns, out = result
    cdef Product product
    product.pairing, product.skips_diagonal = pairing_of(X, Y, entries), skips_diagonal
    product.x_apart, product.y_apart = &x_apart[0, 0], &y_apart[0, 0]
    product.v, product.out, product.width = &v[0, 0], &out[0, 0], width
    cdef Split y = Y.index.blocks
    cdef Schedule plan = schedule(ROUND_ROBIN, y, y, 1) if X is Y else schedule(
        ALONG_Y, split(X.csr.n_rows, min(y.size, 16 + X.csr.n_rows // 8), 1), y, 1)
    cdef int n_threads = min(thread_count(n_jobs), plan.n_tasks), n_infinite = 0
    cdef double[:, :, ::1] memory = np.zeros((n_threads, 5, y.size + 1))
    cdef Py_ssize_t batch = 16 * n_threads, round, step, stop, index, n_values
    for round in range(plan.n_rounds):
        for step in range(ceil_divide(plan.n_tasks, batch)):
            n_values, stop = 0, min(plan.n_tasks, (step + 1) * batch)
            for index in prange(
                step * batch, stop, nogil=True, schedule="dynamic", num_threads=team_size(n_threads)
            ):
                n_values += size_of_task(&plan, round, index)
                n_infinite += not run_task(&product, &plan, round, index, &memory[threadid(), 0, 0])
            PyErr_CheckSignals()
            report(n_values)
    if n_infinite:
        raise X.kernel.not_finite_error()
    return result[:, :V.shape[1]]


cdef zeros_on_cache_lines(Py_ssize_t n_rows, Py_ssize_t width):
    memory = np.zeros(n_rows * width + 8)
    return memory[-memory.ctypes.data % 64 // 8:][:n_rows * width].reshape(n_rows, width)


cdef Py_ssize_t size_of_task(
    const Schedule* plan, Py_ssize_t round, Py_ssize_t index
) noexcept nogil:
    cdef Task task
    if not find_task(plan, round, index, &task):
        return 0
    return task.x_count * task.y_count * (1 + task.has_mirror)


cdef bint run_task(
    const Product* product, const Schedule* plan, Py_ssize_t round, Py_ssize_t index, double* memory
) noexcept nogil:
    """Returns whether the values are finite."""
    cdef Py_ssize_t room = plan.y.size + 1, i
    cdef Scratch scratch = Scratch(
        memory, memory + room, <Py_ssize_t*>(memory + 2 * room), <int32_t*>(memory + 3 * room),
        <char*>(memory + 4 * room))
    cdef Task task
    cdef bint all_finite = True
    if find_task(plan, round, index, &task):
        for i in range(task.x_first, task.x_first + task.x_count):
            all_finite &= multiply_row(product, &task, i, scratch)
    return all_finite


cdef inline bint multiply_row(
    const Product* product, const Task* task, Py_ssize_t i, Scratch s
) noexcept nogil:
    cdef const Pairing* p = &product.pairing
    cdef Py_ssize_t first = task.y_first, block = first // p.index.blocks.size, n_met, t, j
    cdef const Py_ssize_t* starts = p.index.starts + block * p.index.n_columns
    cdef Py_ssize_t n_terms = 0, width = product.width
    for t in range(p.x.starts[i], p.x.starts[i + 1]):
        n_terms += starts[p.entries[t] + 1] - starts[p.entries[t]]
    if n_terms > 2 * task.y_count:  # it meets nearly all, so a list would cost more than it saves
        add_all_terms(p, i, block, s.shared)
        n_met = task.y_count
        for t in range(n_met):
            s.met[t] = t
    else:
        n_met = add_terms(p, p.formula.sum, i, block, s.shared, s.is_met, s.met)
    for t in range(n_met):
        j = s.met[t]
        s.values[t], s.targets[t] = whole_sum(p, i, first + j, s.shared[j]), j
        s.shared[j], s.is_met[j] = 0, 0
    cdef bint all_finite = double_tiles().map(&p.formula, s.values, n_met)

    cdef double a = product.x_apart[2 * i], b = product.x_apart[2 * i + 1]
    cdef const double* apart = product.y_apart + 2 * first
    cdef Py_ssize_t left_out = i - first if product.skips_diagonal else -1
    for t in range(n_met):
        j = s.met[t]
        s.values[t] -= a * apart[2 * j] + (b + apart[2 * j + 1])
        if j == left_out:
            s.values[t] = 0
    cdef Py_ssize_t[2] ends = [0, n_met]
    cdef double[3] adding = [1, 0, 1]
    cdef Graph row = Graph(<const ptrdiff_t*>&ends[0], s.met, s.values)
    cdef Recurrence gather = Recurrence(
        s.values, product.v + first * width, NULL, NULL, product.out + i * width, &adding[0], width)
    double_tiles().recur(&row, &gather, 0, 1)
    if task.has_mirror:
        double_tiles().scatter(
            <const ptrdiff_t*>s.targets, s.values, product.v + i * width, 0, n_met, width,
            product.out + first * width, width)
    return all_finite
