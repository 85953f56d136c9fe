"""The fused OpenMP loops: a kernel matrix is made a tile at a time, used, and forgotten.

Nothing here needs Python.
"""

from cython.parallel cimport prange, threadid
from libc.stdlib cimport free, malloc

from kcpca._loops.epilogues cimport diagonal, multiply, multiply_few, store
from kcpca._loops.schedule cimport (
    ALONG_X, ALONG_Y, ANY_ORDER, ROUND_ROBIN, Split, Task, find_task, schedule, split)
from kcpca._loops.tiles cimport (
    MAP_POWER, PRECOMPUTED, SUM_CHI2, TILE_ROWS, ceil_divide, choose_frame, round_up, set_entry)
from kcpca._loops.walk cimport FEATURES_IN_LANES, FEW_ROWS, NO_LANES, Y_IN_LANES, lay_out
from kcpca._parallel.crowding cimport team_size

# Work is counted in multiply-adds.
cdef double WORK_FOR_THREADS = 2e6  # less is done before a second thread wakes
cdef double WORK_BETWEEN_POLLS = 8e8  # for one thread, some tens of milliseconds
cdef Py_ssize_t SLOT_BYTES = 16 << 20


cdef bint open_plan(
    Plan* plan, const KernelSpec* kernel, Matrix x, Matrix y, bint is_symmetric, bint float32
) noexcept nogil:
    """Starts a plan of zeros. Its frame must be released. Returns false if memory is short."""
    plan.x, plan.y, plan.is_symmetric = x, y, is_symmetric
    plan.is_precomputed = kernel.kind == PRECOMPUTED
    # Not if rows are narrowed to float32: a row's result would visibly depend on its batch.
    plan.has_few_rows = x.n_rows <= FEW_ROWS and y.n_rows > 96 and not (
        plan.is_precomputed or (float32 and x.is_double))
    return choose_frame(&plan.frame, kernel, x, y, is_symmetric, float32, plan.has_few_rows)


cdef void plan_store(Plan* plan, Matrix out, bint is_upper_only) noexcept nogil:
    cdef Py_ssize_t n_x = plan.x.n_rows, n_y = plan.y.n_rows, lanes = plan.frame.tiles.lanes
    plan.epilogue, plan.layout, plan.out, plan.is_upper_only = store, Y_IN_LANES, out, is_upper_only
    plan.rounds_values = plan.frame.tiles.item_size == 8 and not out.is_double
    # Narrow rows are quicker to evaluate twice, to the same bits, than to mirror.
    if plan.is_symmetric and (is_upper_only or plan.x.n_columns > 16):
        schedule_blocks(plan, lanes, 1)
        return
    # Long blocks of Y, so that the result is written nearly in order.
    cdef Py_ssize_t most = rows_within(plan, 4 << 20, 512 if plan.rounds_values else 1 << 15)
    cdef Split y = split(n_y, most, lanes)
    # Threads that fill one huge page of fresh memory would wait for each other.
    most = max(96, min(n_x // 16, (1 << 20) // n_y)) if y.n_blocks == 1 else 512
    if plan.x.n_columns > 128:
        most = rows_within(plan, 0, most)
    plan.schedule = schedule(ANY_ORDER, split(n_x, most, TILE_ROWS), y, 1)


cdef void plan_diagonal(Plan* plan, Matrix out) noexcept nogil:
    cdef Split x = split(plan.x.n_rows, rows_within(plan, 1 << 16, 1024), 1)
    plan.epilogue, plan.layout, plan.out, plan.y.n_rows = diagonal, NO_LANES, out, 1
    plan.schedule = schedule(ANY_ORDER, x, Split(1, 1, 1), 1)


cdef void plan_product(Plan* plan, Matrix out) noexcept nogil:
    """Once V is set."""
    plan.n_outputs, plan.out, plan.back = out.n_columns, out, out
    cdef Py_ssize_t n_y = plan.y.n_rows, most_slots = slots_within(plan, plan.x.n_rows)
    cdef Split y = split(n_y, max(1024, n_y // 2 + 1) if n_y < 16384 else 8192, TILE_ROWS)
    cdef Py_ssize_t size = plan.kept_size
    if plan.is_kept:
        plan.epilogue, plan.schedule = multiply, schedule(
            ROUND_ROBIN if plan.is_symmetric else ALONG_Y,
            Split(plan.x.n_rows, size, ceil_divide(plan.x.n_rows, size)),
            Split(n_y, size, ceil_divide(n_y, size)), 1)
    elif plan.has_few_rows and plan.v.data:
        plan.epilogue, plan.layout = multiply_few, FEATURES_IN_LANES
        plan.schedule = schedule(ALONG_Y, split_x(plan), y, min(y.n_blocks, most_slots))
    else:
        plan.epilogue = multiply
        schedule_blocks(plan, plan.frame.tiles.lanes, most_slots)


cdef void schedule_blocks(Plan* plan, Py_ssize_t multiple, Py_ssize_t most_slots) noexcept nogil:
    """For an epilogue that can take Y a block at a time, and mirrors if Y is X.

    The blocks of a symmetric K are whole multiples of `multiple` rows.
    """
    cdef Py_ssize_t n_x = plan.x.n_rows
    cdef Split x, y
    if plan.is_symmetric:
        x = split(n_x, rows_within(plan, 1 << 20, min(1024, max(96, n_x // 12))), multiple)
        plan.schedule = schedule(ROUND_ROBIN, x, x, 1)
        return
    y = split(plan.y.n_rows, rows_within(plan, 2 << 20, 4096), TILE_ROWS)
    x = split(n_x, 512, plan.frame.tiles.lanes) if y.n_blocks > 1 else split_x(plan)
    plan.schedule = schedule(ALONG_Y, x, y, max(1, min(16 // x.n_blocks, y.n_blocks, most_slots)))


cdef void schedule_rows(Plan* plan, bint sends_back) noexcept nogil:
    """For an epilogue that needs whole rows of K."""
    cdef Split x = split_x(plan), y = Split(plan.y.n_rows, plan.y.n_rows, 1)
    cdef Py_ssize_t n_slots = max(4, slots_within(plan, y.count)) if sends_back else 1
    plan.schedule = schedule(ALONG_X if sends_back else ANY_ORDER, x, y, min(x.n_blocks, n_slots))


cdef Split split_x(const Plan* plan) noexcept nogil:
    return split(plan.x.n_rows, min(1024, max(64, plan.x.n_rows // 8)), plan.frame.tiles.lanes)


cdef Py_ssize_t slots_within(const Plan* plan, Py_ssize_t n_rows) noexcept nogil:
    return min(16, max(1, SLOT_BYTES // max(1, 8 * plan.n_outputs * n_rows)))


cdef Py_ssize_t rows_within(const Plan* plan, Py_ssize_t n_bytes, Py_ssize_t most) noexcept nogil:
    """Rows for a block: as fit in `n_bytes` of cache, but enough to repay their conversion."""
    cdef Py_ssize_t n_values = plan.n_outputs + (1 if plan.is_precomputed else plan.x.n_columns)
    cdef Py_ssize_t row_bytes = n_values * plan.frame.tiles.item_size
    cdef Py_ssize_t enough = min(512, max(<Py_ssize_t>TILE_ROWS, (32 << 20) // row_bytes))
    return min(most, max(enough, n_bytes // row_bytes))


cdef double work_per_value(const Plan* plan) noexcept nogil:
    cdef double degree = plan.frame.formula.degree
    cdef bint is_scalar = plan.frame.formula.map == MAP_POWER and (degree % 1 or degree > 64)
    cdef Py_ssize_t n_features = 0 if plan.is_precomputed else plan.x.n_columns
    n_features *= 8 if plan.frame.formula.sum == SUM_CHI2 else 1
    cdef double work = n_features + plan.v.n_columns + (500 if is_scalar else 16)
    return 12 * work if plan.layout == FEATURES_IN_LANES else work  # mostly, reading Y and V


cdef Py_ssize_t try_task(
    const Plan* plan, Workspace* space, Py_ssize_t round, Py_ssize_t index
) noexcept nogil:
    """Runs the task, if there is one, and returns how many kernel values it stands for."""
    cdef Task task
    if not find_task(&plan.schedule, round, index, &task):
        return 0
    task.is_first &= not plan.is_kept  # then the result starts as zeros
    if not plan.is_kept or plan.is_kept[
        task.x_first // plan.kept_size * plan.schedule.y.n_blocks + task.y_first // plan.kept_size
    ]:
        plan.epilogue(plan, space, &task)
    return task.x_count * task.y_count * (1 + task.has_mirror)


cdef bint is_worth_threads(const Plan* plan) noexcept nogil:
    cdef double work = work_per_value(plan) * plan.x.n_rows * plan.y.n_rows
    return plan.schedule.n_tasks > 1 and work > WORK_FOR_THREADS


cdef Outcome begin(Sweep* sweep, const Plan* plan, int n_threads) noexcept nogil:
    """Whatever the outcome, `end` must follow."""
    cdef Py_ssize_t n_rows = plan.schedule.n_slots * plan.x.n_rows, width = plan.n_outputs
    cdef Py_ssize_t values_between_polls = <Py_ssize_t>(WORK_BETWEEN_POLLS / work_per_value(plan))
    sweep.plan, sweep.n_threads = plan[0], min(plan.schedule.n_tasks, n_threads)
    sweep.round, sweep.first, sweep.slots, sweep.result = 0, 0, NULL, plan.out
    sweep.tasks_per_poll = sweep.n_threads * ceil_divide(
        values_between_polls + 1, plan.schedule.x.size * plan.schedule.y.size)
    sweep.spaces = new_workspaces(plan, sweep.n_threads)
    if plan.schedule.order == ALONG_Y and plan.schedule.n_slots > 1:
        sweep.slots = <double*>malloc(8 * n_rows * width)
        sweep.plan.out = Matrix(<char*>sweep.slots, n_rows, width, 8 * width, 8, True)
        if not sweep.slots:
            return NO_MEMORY
    return GOING if sweep.spaces else NO_MEMORY


cdef Outcome advance(Sweep* sweep) noexcept nogil:
    """Runs the next tasks: as many as the caller may wait for between two polls."""
    cdef const Plan* plan = &sweep.plan
    cdef Py_ssize_t stop = min(plan.schedule.n_tasks, sweep.first + sweep.tasks_per_poll)
    cdef Py_ssize_t thread, i, n_values = 0
    for i in prange(sweep.first, stop, schedule="dynamic", num_threads=team_size(sweep.n_threads)):
        n_values += try_task(plan, sweep.spaces[threadid()], sweep.round, i)
    sweep.n_values = n_values
    for thread in range(sweep.n_threads):
        if not sweep.spaces[thread].all_finite:
            return NOT_FINITE
    sweep.first = stop % plan.schedule.n_tasks
    sweep.round += sweep.first == 0
    if sweep.round < plan.schedule.n_rounds:
        return GOING
    if sweep.slots:
        add_slots(sweep.slots, plan.schedule.n_slots, sweep.result)
    return DONE


cdef void end(Sweep* sweep) noexcept nogil:
    free(sweep.spaces)
    free(sweep.slots)


cdef void add_slots(double* slots, Py_ssize_t n_slots, Matrix out) noexcept nogil:
    cdef Py_ssize_t size = out.n_rows * out.n_columns, slot, i, j
    for slot in range(1, n_slots):
        for i in range(size):
            slots[i] += slots[slot * size + i]
    for i in range(out.n_rows):
        for j in range(out.n_columns):
            set_entry(out, i, j, slots[i * out.n_columns + j])


cdef Workspace** new_workspaces(const Plan* plan, int n_threads) noexcept nogil:
    """One allocation: the pointers, and then each workspace with its buffers, on cache lines."""
    cdef Workspace measured
    cdef Py_ssize_t header = round_up(sizeof(Workspace), 64), thread
    cdef Py_ssize_t each = header + lay_out(plan, &measured, NULL)
    cdef Py_ssize_t n_bytes = n_threads * (sizeof(void*) + each) + 64
    cdef Workspace** spaces = <Workspace**>malloc(n_bytes)
    if not spaces:
        return NULL
    cdef char* memory = <char*>(spaces + n_threads)
    memory += -<size_t>memory % 64
    for thread in range(n_threads):
        spaces[thread] = <Workspace*>(memory + thread * each)
        lay_out(plan, spaces[thread], memory + thread * each + header)
    return spaces
