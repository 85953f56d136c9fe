"""The fused OpenMP loops: a kernel matrix is made a tile at a time, used, and forgotten.

Nothing here needs Python.
"""

from cython.parallel cimport prange, threadid
from libc.stdlib cimport free, malloc

from kcpca._loops.boxes cimport BRANCH_ROWS
from kcpca._parallel.crowding cimport team_size
from kcpca._loops.epilogues cimport (
    ASSIGN,
    DIAGONAL,
    FEW_ROWS,
    MULTIPLY,
    MULTIPLY_FEW,
    POWER_STEP,
    SELECT,
    STORE,
    lay_out,
    run_task,
)
from kcpca._loops.schedule cimport (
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
from kcpca._loops.tiles cimport (
    MAP_POWER,
    PRECOMPUTED,
    TILE_ROWS,
    ceil_divide,
    choose_frame,
    round_up,
    set_entry,
)

# Work is counted in multiply-adds.
cdef double WORK_FOR_THREADS = 2e6  # less is done before a second thread wakes
cdef double WORK_BETWEEN_POLLS = 8e8  # for one thread, some tens of milliseconds
cdef Py_ssize_t SLOT_BYTES = 16 << 20


cdef bint open_plan(
    Plan* plan, const KernelSpec* kernel, Matrix x, Matrix y, bint is_symmetric, bint single
) noexcept nogil:
    """Starts a plan of zeros. Its frame must be released. Returns false if memory is short."""
    plan.x, plan.y, plan.is_symmetric = x, y, is_symmetric
    plan.is_precomputed = kernel.kind == PRECOMPUTED
    # Not if rows are narrowed to float32: a row's result would visibly depend on its batch.
    plan.has_few_rows = x.n_rows <= FEW_ROWS and y.n_rows > 96 and not (
        plan.is_precomputed or (single and x.is_double))
    return choose_frame(&plan.frame, kernel, x, y, is_symmetric, single, plan.has_few_rows)


cdef void plan_store(Plan* plan, Matrix out, bint is_upper_only) noexcept nogil:
    plan.epilogue, plan.out, plan.is_upper_only = STORE, out, is_upper_only
    plan.rounds_values = plan.frame.tiles.item_size == 8 and not out.is_double
    # Narrow rows are quicker to evaluate twice, to the same bits, than to mirror.
    choose_schedule(plan, plan.is_symmetric and (is_upper_only or plan.x.n_columns > 16), False)


cdef void plan_diagonal(Plan* plan, Matrix out) noexcept nogil:
    plan.epilogue, plan.out, plan.y.n_rows = DIAGONAL, out, 1
    choose_schedule(plan, False, False)


cdef void plan_product(Plan* plan, Matrix out) noexcept nogil:
    """Once V is set."""
    plan.epilogue = MULTIPLY_FEW if plan.has_few_rows and plan.v.data else MULTIPLY
    plan.n_outputs = out.n_columns
    plan.out = plan.back = out
    choose_schedule(plan, plan.is_symmetric, False)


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
    cdef Py_ssize_t multiple = BRANCH_ROWS if plan.epilogue == SELECT else lanes, most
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
        x = split(n_x, rows_within(plan, 1 << 20, min(1024, max(96, n_x // 12))), multiple)
        plan.schedule = schedule(ROUND_ROBIN, x, x, 1)
    elif plan.epilogue == STORE:
        # Long stretches of Y, so that the result is written nearly in order.
        y = split(n_y, rows_within(plan, 4 << 20, 512 if plan.rounds_values else 1 << 15), lanes)
        # Threads that fill one huge page of fresh memory would wait for each other.
        most = max(96, min(n_x // 16, (1 << 20) // n_y)) if y.n_blocks == 1 else 512
        x = split(n_x, most if plan.x.n_columns <= 128 else rows_within(plan, 0, most), TILE_ROWS)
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
    for index in prange(first, stop, schedule="dynamic", num_threads=team_size(n_threads)):
        n_values += try_task(plan, spaces[threadid()], round, index)
    return n_values


cdef bint is_worth_threads(const Plan* plan) noexcept nogil:
    cdef double work = work_per_value(plan) * plan.x.n_rows * plan.y.n_rows
    return plan.schedule.n_tasks > 1 and work > WORK_FOR_THREADS


cdef Outcome begin(Sweep* sweep, const Plan* plan, int n_threads) noexcept nogil:
    """Whatever the outcome, `end` must follow."""
    cdef Py_ssize_t n_rows = plan.schedule.n_slots * plan.x.n_rows, width = plan.n_outputs
    cdef Py_ssize_t values_between_polls = <Py_ssize_t>(WORK_BETWEEN_POLLS / work_per_value(plan))
    sweep.plan, sweep.n_threads = plan[0], min(plan.schedule.n_tasks, n_threads)
    sweep.round, sweep.first, sweep.slots, sweep.result = 0, 0, NULL, plan.out
    sweep.wave = sweep.n_threads * ceil_divide(
        values_between_polls + 1, plan.schedule.x.size * plan.schedule.y.size)
    sweep.spaces = new_workspaces(plan, sweep.n_threads)
    if plan.epilogue in (MULTIPLY, MULTIPLY_FEW) and plan.schedule.n_slots > 1:
        sweep.slots = <double*>malloc(8 * n_rows * width)
        sweep.plan.out = Matrix(<char*>sweep.slots, n_rows, width, 8 * width, 8, True)
        if not sweep.slots:
            return NO_MEMORY
    return GOING if sweep.spaces else NO_MEMORY


cdef Outcome advance(Sweep* sweep) noexcept nogil:
    """Runs one wave of tasks."""
    cdef const Plan* plan = &sweep.plan
    cdef Py_ssize_t stop = min(plan.schedule.n_tasks, sweep.first + sweep.wave)
    cdef int thread
    sweep.n_values = run_tasks(plan, sweep.spaces, sweep.n_threads, sweep.round, sweep.first, stop)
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
