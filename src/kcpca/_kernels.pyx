"""The fused OpenMP loops: a kernel matrix is made a tile at a time, used, and forgotten."""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdlib cimport free, malloc

from kcpca._epilogues cimport (
    ASSIGN,
    DIAGONAL,
    FEW_ROWS,
    MULTIPLY,
    MULTIPLY_FEW,
    POWER_STEP,
    SELECT,
    STORE,
    Epilogue,
    Plan,
    Workspace,
    lay_out,
    run_task,
)
from kcpca._openmp cimport thread_count
from kcpca._schedule cimport (
    ALONG_X,
    ALONG_Y,
    ANY_ORDER,
    ROUND_ROBIN,
    Split,
    Task,
    find_task,
    schedule,
    split,
)
from kcpca._select cimport Selector
from kcpca._tiles cimport MAP_POWER, TILE_ROWS, Matrix, ceil_divide, choose_frame, round_up, view

import numpy as np

# Work is counted in multiply-adds.
cdef double WORK_FOR_THREADS = 2e6  # less is done before a second thread wakes
cdef double WORK_BETWEEN_POLLS = 8e8  # for one thread, some tens of milliseconds
cdef Py_ssize_t SLOT_BYTES = 16 << 20


cdef Py_ssize_t rows_within(const Plan* plan, Py_ssize_t n_bytes, Py_ssize_t most) noexcept nogil:
    """Rows for a block: as fit in `n_bytes` of cache, but enough to repay their conversion."""
    cdef Py_ssize_t n_values = plan.n_outputs + (1 if plan.is_precomputed else plan.x.n_columns)
    cdef Py_ssize_t row_bytes = n_values * plan.frame.tiles.item_size
    cdef Py_ssize_t enough = min(512, max(<Py_ssize_t>TILE_ROWS, (32 << 20) // row_bytes))
    return min(most, max(enough, n_bytes // row_bytes))


cdef void choose_schedule(Plan* plan, bint is_symmetric, bint sends_back) noexcept nogil:
    cdef Py_ssize_t n_x = plan.x.n_rows, n_y = plan.y.n_rows, lanes = plan.frame.tiles.lanes
    cdef Py_ssize_t slot_bytes = 8 * plan.n_outputs * (n_y if sends_back else n_x)
    cdef Py_ssize_t most_slots = max(1, SLOT_BYTES // max(1, slot_bytes))
    if plan.epilogue == SELECT:
        most_slots = 1
    cdef Split x = split(n_x, min(1024, max(64, n_x // 8)), lanes), y = Split(n_y, n_y, 1)

    if plan.epilogue == DIAGONAL:
        x = split(n_x, rows_within(plan, 1 << 16, 1024), 1)
        plan.schedule = schedule(ANY_ORDER, x, y, 1)
    elif plan.epilogue == MULTIPLY_FEW:
        y = split(n_y, max(1024, n_y // 2 + 1) if n_y < 16384 else 8192, TILE_ROWS)
        plan.schedule = schedule(ALONG_Y, x, y, min(16, y.n_blocks, most_slots))
    elif sends_back:
        plan.schedule = schedule(ALONG_X, x, y, min(x.n_blocks, 16, most_slots))
    elif plan.epilogue in (ASSIGN, POWER_STEP):
        plan.schedule = schedule(ANY_ORDER, x, y, 1)
    elif is_symmetric:
        x = split(n_x, rows_within(plan, 1 << 20, min(1024, max(96, n_x // 12))), lanes)
        plan.schedule = schedule(ROUND_ROBIN, x, x, 1)
    elif plan.epilogue == STORE:
        # Long stretches of Y, so that the result is written nearly in order.
        y = split(n_y, rows_within(plan, 4 << 20, 1 << 15), lanes)
        x = split(n_x, rows_within(plan, 0, 96 if y.n_blocks == 1 else 512), TILE_ROWS)
        plan.schedule = schedule(ANY_ORDER, x, y, 1)
    else:
        y = split(n_y, rows_within(plan, 2 << 20, 4096), TILE_ROWS)
        if y.n_blocks > 1:
            x = split(n_x, 512, lanes)
        plan.schedule = schedule(
            ALONG_Y, x, y, max(1, min(16 // x.n_blocks, y.n_blocks, most_slots)))


cdef double work_per_value(const Plan* plan) noexcept nogil:
    cdef double degree = plan.frame.formula.degree
    cdef bint is_scalar = plan.frame.formula.map == MAP_POWER and (degree % 1 or degree > 64)
    cdef Py_ssize_t depth = 0 if plan.is_precomputed else plan.x.n_columns
    cdef double work = depth + plan.v.n_columns + (500 if is_scalar else 16)
    return 12 * work if plan.epilogue == MULTIPLY_FEW else work  # mostly, reading Y and V


cdef Py_ssize_t try_task(
    const Plan* plan, Workspace* space, Py_ssize_t round, Py_ssize_t index
) noexcept nogil:
    """Runs the task, if there is one, and returns how many kernel values it stands for."""
    cdef Task task
    if not find_task(&plan.schedule, round, index, &task):
        return 0
    run_task(plan, space, &task)
    return task.x_count * task.y_count * (1 + task.has_mirror)


cdef Py_ssize_t run_tasks(
    const Plan* plan, Workspace** spaces, int n_threads, Py_ssize_t round, Py_ssize_t first,
    Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t index, n_values = 0
    for index in prange(first, stop, schedule="dynamic", num_threads=n_threads):
        n_values += try_task(plan, spaces[threadid()], round, index)
    return n_values


cdef const double* address(const double[::1] values):
    if values is None:
        return NULL
    return &values[0]


cdef class KernelMatrix:
    """K(X, Y), never held whole. Each method is one threaded sweep over its tiles.

    Parameters
    ----------
    kernel : Kernel
        For "precomputed", X holds the kernel values, and Y is None, or X if that is symmetric.
    X, Y : ndarray
        Aligned, finite, float32 or float64, with any strides. Passing one array twice halves
        the work.
    single : bool
        Whether the work may be done in float32.
    n_jobs : int or None
    report : callable or None
        Takes the number of kernel values done since it was last called.
    """

    cdef Plan plan
    cdef bint is_symmetric, has_few_rows
    cdef object kernel, n_jobs, report, kept_alive

    def __init__(self, kernel, X, Y, bint single, n_jobs, report):
        cdef Plan* plan = &self.plan
        plan.is_precomputed = kernel.name == "precomputed"
        plan.x = view(X)
        if plan.is_precomputed:
            plan.y = Matrix(NULL, plan.x.n_columns, plan.x.n_columns, 0, 0, False)
        else:
            plan.y = view(Y)
        if plan.x.n_columns != plan.y.n_columns or not (
            plan.x.n_rows and plan.y.n_rows and plan.x.n_columns
        ):
            raise ValueError("The engine needs two arrays of one width, neither of them empty.")
        self.is_symmetric = X is Y
        # Not if rows are narrowed to float32: a row's result would visibly depend on its batch.
        self.has_few_rows = plan.x.n_rows <= FEW_ROWS and plan.y.n_rows > 96 and not (
            plan.is_precomputed or (single and plan.x.is_double))
        self.kernel, self.n_jobs, self.report = kernel, n_jobs, report
        self.kept_alive = X, Y, choose_frame(
            &plan.frame, kernel, plan.x, plan.y, single, self.has_few_rows)

    @property
    def dtype(self):
        """The precision of the work."""
        return np.float32 if self.plan.frame.tiles.item_size == 4 else np.float64

    def skip_diagonal(self, Py_ssize_t first_column):
        """Leaves each entry (i, first_column + i) out of products and selections."""
        self.plan.skips_diagonal, self.plan.first_column = True, first_column
        self.has_few_rows = False
        return self

    def select(self, Selector selector, Py_ssize_t first_row):
        """Offers the values to the selector, in which our rows start at `first_row`."""
        cdef Plan plan = self.start(SELECT, None)
        selector.selection.first_row = first_row
        plan.selection = &selector.selection
        choose_schedule(&plan, self.is_symmetric, False)
        self.run(&plan)

    def store(self, out, bint is_upper_only=False):
        """out = K. It has our dtype, and each of its rows is contiguous."""
        cdef Plan plan = self.start(STORE, None)
        plan.out, plan.is_upper_only = view(out), is_upper_only
        # Narrow rows are quicker to evaluate twice, to the same bits, than to mirror.
        is_halved = self.is_symmetric and (is_upper_only or plan.x.n_columns > 16)
        choose_schedule(&plan, is_halved, False)
        self.run(&plan)

    def diagonal(self):
        """k(x, x) for each row of X."""
        cdef Plan plan = self.start(DIAGONAL, None)
        out = np.empty(plan.x.n_rows, self.dtype)
        plan.out = view(out[:, None])
        plan.y.n_rows = 1
        choose_schedule(&plan, False, False)
        self.run(&plan)
        return out

    def multiply(self, V, const double[::1] offset, out, const double[:, ::1] factors=None):
        """out = K V - offset. With factors, each entry of K' is first multiplied by its own."""
        cdef Plan plan = self.start(MULTIPLY_FEW if self.has_few_rows else MULTIPLY, V)
        plan.offset = address(offset)
        if factors is not None:
            if self.is_symmetric or (len(factors), factors.shape[1]) != (
                plan.y.n_rows, plan.x.n_rows
            ):
                raise ValueError("The engine needs factors in the shape of K', and Y not X.")
            plan.factors = &factors[0, 0]
        self.run_product(&plan, out)

    def multiply_sparse(self, const Py_ssize_t[:, ::1] columns, const double[:, ::1] values, out):
        """out = K V, where row j of V holds values[:, j] in columns[:, j].

        With V the memberships of clusters, or their changes, this is the kernel K-means update.
        """
        cdef Plan plan = self.start(MULTIPLY, None)
        plan.n_outputs, plan.n_layers = out.shape[1], columns.shape[0]
        plan.v_columns, plan.v_values = <const ptrdiff_t*>&columns[0, 0], &values[0, 0]
        self.run_product(&plan, out)

    def power_step(self, V, const double[::1] offset, const double[::1] weights):
        """With [Z, m] = K V - offset, returns K' diag(weights) [Z, 1], and |z|^2 + 2 m by row."""
        cdef Plan plan = self.start(POWER_STEP, V)
        explained = np.empty(plan.x.n_rows)
        plan.out, plan.offset = view(explained[:, None]), &offset[0]
        return self.run_and_return(&plan, weights), explained

    def assign(
        self, V, const double[::1] norms, double margin, const double[::1] weights, bint with_sums
    ):
        """Finds the nearest of the centres V' phi(Y), or without V, the nearest row of Y.

        Returns each row's label; its least norms - 2 K V; and, if asked, K' times the weighted
        memberships. A higher label wins only by more than `margin`.
        """
        cdef Plan plan = self.start(ASSIGN, V)
        least, labels = np.empty(plan.x.n_rows), np.empty(plan.x.n_rows, np.intp)
        cdef Py_ssize_t[::1] label_view = labels
        plan.out, plan.labels = view(least[:, None]), <ptrdiff_t*>&label_view[0]
        plan.offset, plan.margin = &norms[0], margin
        if with_sums:
            return labels, least, self.run_and_return(&plan, weights)
        choose_schedule(&plan, False, False)
        self.run(&plan)
        return labels, least, None

    cdef Plan start(self, Epilogue epilogue, V) except *:
        cdef Plan plan = self.plan
        plan.epilogue = epilogue
        if V is not None:
            plan.v = view(V)
            plan.n_outputs = plan.v.n_columns
            if plan.v.n_rows != plan.y.n_rows:
                raise ValueError("The engine needs one row of V for each row of Y.")
        return plan

    cdef run_product(self, Plan* plan, out):
        choose_schedule(plan, self.is_symmetric, False)
        cdef Py_ssize_t n_slots = plan.schedule.n_slots
        slots = out if n_slots == 1 else np.empty((n_slots * plan.x.n_rows, plan.n_outputs))
        plan.out = plan.back = view(slots)
        self.run(plan)
        if n_slots > 1:
            out[...] = slots.reshape(n_slots, *out.shape).sum(axis=0)

    cdef run_and_return(self, Plan* plan, const double[::1] weights):
        plan.weights = address(weights)
        choose_schedule(plan, False, True)
        slots = np.empty((plan.n_outputs, plan.schedule.n_slots * plan.y.n_rows))
        plan.back = view(slots.T)
        self.run(plan)
        return slots.reshape(plan.n_outputs, -1, plan.y.n_rows).sum(axis=1).T

    cdef run(self, const Plan* plan):
        """Runs the schedule, coming back between waves of tasks for Ctrl-C and progress."""
        cdef Py_ssize_t n_tasks = plan.schedule.n_tasks, round, first, n_values
        cdef double work = work_per_value(plan)
        cdef int n_threads = 1, thread
        if n_tasks > 1 and work * plan.x.n_rows * plan.y.n_rows > WORK_FOR_THREADS:
            n_threads = min(n_tasks, thread_count(self.n_jobs))
        cdef Py_ssize_t values_between_polls = <Py_ssize_t>(WORK_BETWEEN_POLLS / work) + 1
        cdef Py_ssize_t wave = n_threads * ceil_divide(
            values_between_polls, plan.schedule.x.size * plan.schedule.y.size)

        cdef Workspace** spaces = new_workspaces(plan, n_threads)
        try:
            for round in range(plan.schedule.n_rounds):
                for first in range(0, n_tasks, wave):
                    with nogil:
                        n_values = run_tasks(
                            plan, spaces, n_threads, round, first, min(n_tasks, first + wave))
                    PyErr_CheckSignals()
                    if self.report is not None:
                        self.report(n_values)
                    for thread in range(n_threads):
                        if not spaces[thread].all_finite:
                            raise self.kernel.not_finite_error()
        finally:
            free(spaces)


cdef Workspace** new_workspaces(const Plan* plan, int n_threads) except NULL:
    """One allocation: the pointers, and then each workspace with its buffers, on cache lines."""
    cdef Workspace measured
    cdef Py_ssize_t header = round_up(sizeof(Workspace), 64), thread
    cdef Py_ssize_t each = header + lay_out(plan, &measured, NULL)
    cdef Py_ssize_t n_bytes = n_threads * (sizeof(void*) + each) + 64
    cdef Workspace** spaces = <Workspace**>malloc(n_bytes)
    if not spaces:
        raise MemoryError(f"Cannot allocate {n_bytes} bytes of working space.")
    cdef char* memory = <char*>(spaces + n_threads)
    memory += -<size_t>memory % 64
    for thread in range(n_threads):
        spaces[thread] = <Workspace*>(memory + thread * each)
        lay_out(plan, spaces[thread], memory + thread * each + header)
    return spaces
