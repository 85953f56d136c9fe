"""The fused loops as Python calls them.

The way down from here to the register tile, all in _loops/:

1. sweep.pyx plans a call, and shares its tasks among OpenMP's threads. It needs no Python.
2. schedule.pxd cuts K into those tasks, a block of X against a block of Y, in a fixed order.
3. epilogues.pyx has what one thread makes of a task: a product, labels, or K itself.
   select.pyx has the epilogue that finds neighbours; cells.pyx and routes.pyx need no sweep.
4. walk.pyx leads an epilogue through its task, a few thousand kernel values at a time.
5. tiles.pyx lists the kernels, chooses the instruction set and the precision, and converts rows.
6. simd/tile.h declares the register tile, simd/tile_body.h holds it, and simd/vector_math.h has
   the kernel functions. simd/tile.c builds them for each instruction set.
"""

from cpython.exc cimport PyErr_CheckSignals

from kcpca._loops.epilogues cimport assign, power_step
from kcpca._loops.select cimport Selector, select
from kcpca._loops.sweep cimport (
    GOING, NO_MEMORY, NOT_FINITE, Outcome, Sweep, advance, begin, end, is_worth_threads, open_plan,
    plan_diagonal, plan_product, plan_store, schedule_blocks, schedule_rows)
from kcpca._loops.tiles cimport PRECOMPUTED, KernelSpec, Matrix, release_frame, specify, view
from kcpca._loops.walk cimport MOST_BAND_ROWS, Plan
from kcpca._parallel.openmp cimport thread_count

import numpy as np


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
    float32 : bool
        Whether the work may be done in float32.
    n_jobs : int or None
    report : callable or None
        Takes the number of kernel values done since it was last called.
    """

    cdef Plan plan
    cdef object kernel, n_jobs, report, kept_alive

    def __init__(self, kernel, X, Y, bint float32, n_jobs, report):
        cdef KernelSpec spec = specify(kernel)
        cdef Matrix x = view(X), y = Matrix(NULL, x.n_columns, x.n_columns, 0, 0, False)
        cdef bint is_symmetric = X is Y, is_open
        origin = None if kernel.origin is None else np.array(kernel.origin, np.float64)
        scales = kernel.column_scales
        spec.origin, spec.scales = address(origin), address(scales)
        if spec.kind != PRECOMPUTED:
            y = view(Y)
        if x.n_columns != y.n_columns or not (x.n_rows and y.n_rows and x.n_columns):
            raise ValueError("The engine needs two arrays of one width, neither of them empty.")
        if scales is not None and len(scales) != x.n_columns:
            raise ValueError("The engine needs one gamma for each column.")
        self.kernel, self.n_jobs, self.report = kernel, n_jobs, report
        self.kept_alive = X, Y, origin, scales
        with nogil:
            is_open = open_plan(&self.plan, &spec, x, y, is_symmetric, float32)
        if not is_open:
            raise MemoryError("Cannot allocate the engine's working space.")

    def __dealloc__(self):
        release_frame(&self.plan.frame)

    @property
    def dtype(self):
        """The precision that the values call for."""
        is_float32 = self.plan.frame.tiles.item_size == 4 or self.plan.frame.widens
        return np.float32 if is_float32 else np.float64

    def skip_diagonal(self, Py_ssize_t first_column):
        """Leaves each entry (i, first_column + i) out of products and selections."""
        self.plan.skips_diagonal, self.plan.first_column = True, first_column
        self.plan.has_few_rows = False
        return self

    def keep(self, const char[:, ::1] is_kept, Py_ssize_t size):
        """Limits a product to some pairs of blocks of `size` rows. It then adds to `out`."""
        self.plan.is_kept, self.plan.kept_size = &is_kept[0, 0], size
        self.kept_alive = self.kept_alive, is_kept
        return self

    def select(self, Selector selector, Py_ssize_t first_row):
        """Offers the values to the selector, in which our rows start at `first_row`."""
        cdef Plan plan = self.plan
        selector.selection.first_row = first_row
        plan.epilogue, plan.context = select, &selector.selection
        schedule_blocks(&plan, MOST_BAND_ROWS, 1)
        self.run(&plan)

    def store(self, out, bint is_upper_only=False):
        """out = K. It has our dtype, and each of its rows is contiguous."""
        cdef Plan plan = self.plan
        plan_store(&plan, view(out), is_upper_only)
        self.run(&plan)

    def diagonal(self):
        """k(x, x) for each row of X."""
        cdef Plan plan = self.plan
        out = np.empty(plan.x.n_rows, f"f{plan.frame.tiles.item_size}")
        plan_diagonal(&plan, view(out[:, None]))
        self.run(&plan)
        return out

    def multiply(self, V, const double[::1] offset, out, const double[:, ::1] factors=None):
        """out = K V - offset. With factors, each entry of K' is first multiplied by its own."""
        cdef Plan plan = self.plan_with(V)
        plan.offset = address(offset)
        if factors is not None:
            if plan.is_symmetric or (<object>factors).shape != (plan.y.n_rows, plan.x.n_rows):
                raise ValueError("The engine needs factors in the shape of K', and Y not X.")
            plan.factors = &factors[0, 0]
        plan_product(&plan, view(out))
        self.run(&plan)
        if plan.frame.widens and not np.isfinite(out).all():  # it may be float32
            raise self.kernel.not_finite_error()

    def multiply_sparse(self, const Py_ssize_t[:, ::1] columns, const double[:, ::1] values, out):
        """out = K V, where row j of V holds values[:, j] in columns[:, j].

        With V the memberships of clusters, or their changes, this is the kernel K-means update.
        """
        cdef Plan plan = self.plan
        plan.n_layers = columns.shape[0]
        plan.v_columns, plan.v_values = <const ptrdiff_t*>&columns[0, 0], &values[0, 0]
        plan_product(&plan, view(out))
        self.run(&plan)

    def power_step(
        self, V, const double[::1] offset, const double[::1] gains, const double[::1] weights, out
    ):
        """With [Z, m] = K V - offset, fills `out` with the first columns of Z.

        Returns K' diag(weights) [Z, 1], and for each row, the sum of gains z^2, plus 2 m.
        """
        cdef Plan plan = self.plan_with(V)
        explained = np.empty(plan.x.n_rows)
        cdef double[::1] explained_view = explained
        plan.epilogue, plan.out, plan.offset = power_step, view(out), &offset[0]
        plan.gains, plan.explained = &gains[0], &explained_view[0]
        return self.run_and_send_back(&plan, weights), explained

    def assign(
        self, V, const double[::1] norms, double margin, const double[::1] weights, bint with_sums
    ):
        """Finds the nearest of the centres V' phi(Y), or without V, the nearest row of Y.

        Returns each row's label; its least norms - 2 K V; and, if asked, K' times the weighted
        memberships. A higher label wins only by more than `margin`.
        """
        cdef Plan plan = self.plan_with(V)
        least, labels = np.empty(plan.x.n_rows), np.empty(plan.x.n_rows, np.intp)
        cdef Py_ssize_t[::1] label_view = labels
        plan.out, plan.labels = view(least[:, None]), <ptrdiff_t*>&label_view[0]
        plan.epilogue, plan.offset, plan.margin = assign, &norms[0], margin
        if with_sums:
            return labels, least, self.run_and_send_back(&plan, weights)
        schedule_rows(&plan, False)
        self.run(&plan)
        return labels, least, None

    cdef Plan plan_with(self, V) except *:
        cdef Plan plan = self.plan
        if V is not None:
            plan.v = view(V)
            plan.n_outputs = plan.v.n_columns
            if plan.v.n_rows != plan.y.n_rows:
                raise ValueError("The engine needs one row of V for each row of Y.")
        return plan

    cdef run_and_send_back(self, Plan* plan, const double[::1] weights):
        plan.weights = address(weights)
        schedule_rows(plan, True)
        slots = np.empty((plan.n_outputs, plan.schedule.n_slots * plan.y.n_rows))
        plan.back = view(slots.T)
        self.run(plan)
        return slots.reshape(plan.n_outputs, -1, plan.y.n_rows).sum(axis=1).T

    cdef run(self, const Plan* plan):
        """Runs the schedule, coming back between tasks for Ctrl-C and progress."""
        cdef Sweep sweep
        cdef int n_threads = thread_count(self.n_jobs) if is_worth_threads(plan) else 1
        cdef Outcome outcome = begin(&sweep, plan, n_threads)
        try:
            while outcome == GOING:
                with nogil:
                    outcome = advance(&sweep)
                PyErr_CheckSignals()
                if self.report is not None:
                    self.report(sweep.n_values)
        finally:
            end(&sweep)
        if outcome == NO_MEMORY:
            raise MemoryError("Cannot allocate the engine's working space.")
        if outcome == NOT_FINITE:
            raise self.kernel.not_finite_error()
