"""One thread's way through a block of X and a block of Y, and the buffers for it.

The *lanes* are the rows of X in hand: a few panels. A *band* is the rows of Y whose kernel values
against the lanes are made and used at once, while they are in the cache. To *send back* B, with
a row for each lane, is to use those values again, for K' B. An epilogue walks so:

    walk = start_walk(plan, space, task)
    while next_lanes(&walk):
        while next_band(&walk):
            evaluate_band(&walk, 0)  # and then use walk.values
"""

from libc.string cimport memset

from kcpca._loops.schedule cimport ALONG_X, ROUND_ROBIN
from kcpca._loops.tiles cimport (
    CACHED_PANEL_BYTES, ceil_divide, load_lanes, load_rows, past, round_up, row_stride, set_value,
    some_columns, some_rows, takes_biases)

cdef extern from *:
    void __builtin_prefetch(const void* address, int is_written, int locality) nogil


cdef Walk start_walk(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """Puts the block of Y, and its rows of V, in hand, and clears the sums of what is sent back."""
    cdef Matrix v = some_rows(plan.v, task.y_first, task.y_count)
    cdef bint sends_back = task.has_mirror or keeps_values(plan)
    if space.y_loaded != task.y_first:
        if not plan.is_precomputed:
            load_rows(&plan.frame, some_rows(plan.y, task.y_first, task.y_count), &space.rows)
        if plan.v.data:
            plan.frame.tiles.convert(&v, NULL, NULL, 1, &space.v_rows)
        space.y_loaded = task.y_first
    if sends_back and space.back_sums:
        memset(space.back_sums, 0, plan.n_outputs * space.back_stride * plan.frame.tiles.item_size)
    return Walk(plan, space, task, task.x_first, 0, 0, 0, 0, 0, 0, NULL, False, sends_back)


cdef bint next_lanes(Walk* walk) noexcept nogil:
    """Moves on to the next rows of X. Returns false after the last."""
    walk.x_first += walk.n_x
    walk.n_x = min(lane_rows(walk.plan), walk.task.x_first + walk.task.x_count - walk.x_first)
    walk.n_lanes, walk.has_panels = round_up(walk.n_x, walk.plan.frame.tiles.lanes), False
    prefetch(some_rows(walk.plan.out, walk.x_first, walk.n_x))
    return walk.n_x > 0


cdef inline void prefetch(Matrix rows) noexcept nogil:
    """Short rows of the result come from memory while their values are worked out."""
    cdef Py_ssize_t line
    for line in range(rows.n_rows * rows.row_step // 64 if 0 < rows.row_step <= 512 else 0):
        __builtin_prefetch(rows.data + 64 * line, 0, 2)


cdef bint next_band(Walk* walk) noexcept nogil:
    """Moves on to the next band. Returns false after the last, and can go again."""
    cdef const Tiles* tiles = walk.plan.frame.tiles
    cdef Py_ssize_t size = band_rows(tiles), n_bands = ceil_divide(walk.task.y_count, size)
    if walk.n_bands_met == n_bands:
        walk.n_bands_met = 0
        return False
    walk.start = walk.n_bands_met * size
    walk.y_first = walk.task.y_first + walk.start
    walk.n_y = min(size, walk.task.y_count - walk.start)
    walk.values = past(tiles, walk.space.values, keeps_values(walk.plan) * walk.start * BAND_STRIDE)
    walk.n_bands_met += 1
    return True


cdef void evaluate_band(Walk* walk, double left_out) noexcept nogil:
    """Fills walk.values[row of the band, lane]. An entry that the plan skips becomes `left_out`."""
    cdef const Plan* plan = walk.plan
    cdef Py_ssize_t i, own
    if plan.is_precomputed:
        read_values(walk)
    else:
        compute_values(walk)
    for i in range(walk.n_x if plan.skips_diagonal else 0):
        own = plan.first_column + walk.x_first + i - walk.y_first
        if 0 <= own < walk.n_y:
            set_value(plan.frame.tiles, walk.values, own * BAND_STRIDE + i, left_out)


cdef inline void compute_values(Walk* walk) noexcept nogil:
    cdef const Frame* frame = &walk.plan.frame
    cdef const Tiles* tiles = frame.tiles
    cdef Workspace* space = walk.space
    cdef Matrix x = some_rows(walk.plan.x, walk.x_first, walk.n_x)
    cdef Operand band = space.rows
    band.values, band.count = past(tiles, band.values, walk.start * band.stride), walk.n_y
    if band.biases:
        band.biases = past(tiles, band.biases, walk.start)
    if not walk.has_panels:
        load_lanes(
            frame, x, space.staging, &space.panels, space.panels.stride * tiles.lanes, tiles.lanes)
        space.panels.count, walk.has_panels = walk.n_lanes, True
    space.all_finite &= tiles.evaluate(
        &frame.formula, &band, &space.panels, x.n_columns, walk.values, BAND_STRIDE)


cdef inline void read_values(const Walk* walk) noexcept nogil:
    cdef Frame frame = walk.plan.frame
    cdef Operand values = Operand(walk.values, NULL, 0, BAND_STRIDE)
    cdef Matrix k = walk.plan.x
    if walk.plan.schedule.order == ROUND_ROBIN:  # K' is K
        k = some_columns(some_rows(k, walk.y_first, walk.n_y), walk.x_first, walk.n_x)
        frame.tiles.convert(&k, NULL, NULL, 1, &values)
        return
    if frame.shift:
        frame.shift += walk.y_first
    k = some_columns(some_rows(k, walk.x_first, walk.n_x), walk.y_first, walk.n_y)
    load_lanes(&frame, k, walk.space.staging, &values, frame.tiles.lanes, BAND_STRIDE)


cdef inline bint keeps_values(const Plan* plan) noexcept nogil:
    """Whether every band's values stay until the next lanes, so that something can be sent back."""
    return plan.schedule.order == ALONG_X


cdef inline Py_ssize_t lane_rows(const Plan* plan) noexcept nogil:
    """Fewer if the rows are wide, so that their panels stay in the cache."""
    cdef const Tiles* tiles = plan.frame.tiles
    if plan.is_precomputed:
        return MOST_LANES
    cdef Py_ssize_t panel_bytes = plan.x.n_columns * tiles.lanes * tiles.item_size
    return min(<Py_ssize_t>MOST_LANES, max(1, CACHED_PANEL_BYTES // panel_bytes) * tiles.lanes)


ctypedef struct Arena:
    char* memory
    Py_ssize_t item_size, n_bytes_used


cdef inline void* claim(Arena* arena, Py_ssize_t n_values) noexcept nogil:
    cdef Py_ssize_t start = arena.n_bytes_used
    arena.n_bytes_used += round_up(n_values * arena.item_size, 64)
    return arena.memory + start if arena.memory and n_values else NULL


cdef inline Operand claim_rows(
    Arena* arena, Py_ssize_t count, Py_ssize_t stride, bint has_biases
) noexcept nogil:
    return Operand(claim(arena, count * stride), claim(arena, count * has_biases), 0, stride)


cdef Py_ssize_t lay_out(const Plan* plan, Workspace* space, char* memory) noexcept nogil:
    """Places the buffers in `memory`, and returns their size. With NULL it only measures."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Arena arena = Arena(memory, tiles.item_size, 0)
    cdef Py_ssize_t band = band_rows(tiles), y_size = plan.schedule.y.size
    cdef Py_ssize_t n_features = band if plan.is_precomputed else plan.x.n_columns
    cdef Py_ssize_t stride = row_stride(tiles, n_features)
    cdef Py_ssize_t n_rows = plan.schedule.x.size, n_lanes = round_up(y_size, tiles.lanes)
    cdef bint has_biases = (
        takes_biases(plan.frame.formula.sum) or plan.frame.unit_rows or plan.layout == NO_LANES)
    if plan.is_precomputed:
        n_rows = n_lanes = 0
    elif plan.layout == X_IN_LANES:
        n_rows, n_lanes = y_size, lane_rows(plan)
    elif plan.layout == Y_IN_LANES:
        n_rows = stored_rows(plan)
    elif plan.layout == FEATURES_IN_LANES:
        n_rows, n_lanes = band, FEW_ROWS
    space.rows = claim_rows(&arena, n_rows, stride, has_biases)
    space.panels = claim_rows(&arena, n_lanes, round_up(n_features, tiles.width), has_biases)
    space.staging = claim(&arena, tiles.lanes * (stride + 16))
    space.y_loaded, space.all_finite = -1, True

    if plan.layout == X_IN_LANES:
        lay_out_walk(plan, space, &arena)
    elif plan.layout == FEATURES_IN_LANES:
        space.v_rows = claim_rows(&arena, plan.n_outputs, band, False)
        space.values = claim(&arena, band)
        space.sums = claim(&arena, round_up(plan.n_outputs, tiles.width))
    elif plan.rounds_values:
        space.values = claim(&arena, n_rows * y_size)
    return arena.n_bytes_used


cdef void lay_out_walk(const Plan* plan, Workspace* space, Arena* arena) noexcept nogil:
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t band = band_rows(tiles), y_size = plan.schedule.y.size
    cdef Py_ssize_t stride = row_stride(tiles, plan.v.n_columns) if plan.v.data else 0
    cdef Py_ssize_t n_kept = round_up(y_size, band) if keeps_values(plan) else band
    cdef bint sends_back = keeps_values(plan) or plan.schedule.order == ROUND_ROBIN
    space.v_rows = claim_rows(arena, y_size, stride, False)
    space.v_lanes = claim_rows(arena, MOST_LANES, stride, False)
    space.values = claim(arena, n_kept * BAND_STRIDE)
    space.sums = claim(arena, plan.n_outputs * MOST_LANES)
    space.back_stride = round_up(y_size, tiles.lanes) + 16
    space.back_sums = claim(arena, sends_back * plan.n_outputs * space.back_stride)
    space.flipped = claim(arena, sends_back * MOST_LANES * band)
    if space.flipped:  # their spare lanes are computed on, though never read
        memset(space.flipped, 0, MOST_LANES * band * tiles.item_size)
        memset(space.values, 0, band * BAND_STRIDE * tiles.item_size)
