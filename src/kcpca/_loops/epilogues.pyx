"""What one thread does with one block of the kernel matrix."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.string cimport memset

from kcpca._loops.schedule cimport ALONG_X, ROUND_ROBIN
from kcpca._loops.select cimport may_serve, select
from kcpca._loops.tiles cimport (
    MAP_EXP,
    MAP_NONE,
    SUM_EXPANDED,
    SUM_PRODUCTS,
    Tiles,
    ceil_divide,
    load_lanes,
    load_rows,
    past,
    round_up,
    row_stride,
    some_columns,
    some_rows,
    tile_formula,
    transposed,
)


cdef enum:
    GROUP = 64  # rows of X that meet a block of Y together
    STRIDE = 80  # between rows of kernel values: 64 would map a panel to few cache sets
    GROUP_BYTES = 224 << 10  # fewer if they are wide: their panels stay in the second-level cache


cdef inline Py_ssize_t chunk_rows(const Tiles* tiles) noexcept nogil:
    """Rows of Y whose kernel values are made and used at once: whole tiles, and whole panels."""
    return 96 if tiles.lanes <= 32 else 192


cdef inline Py_ssize_t group_rows(const Plan* plan) noexcept nogil:
    cdef const Tiles* tiles = plan.frame.tiles
    if plan.is_precomputed:
        return GROUP
    cdef Py_ssize_t panel_bytes = plan.x.n_columns * tiles.lanes * tiles.item_size
    return min(<Py_ssize_t>GROUP, max(1, GROUP_BYTES // panel_bytes) * tiles.lanes)


cdef inline Py_ssize_t stored_rows(const Plan* plan) noexcept nogil:
    """Rows of X that STORE takes at once. Each time it reads all the panels, which may be large."""
    return plan.schedule.x.size if plan.x.n_columns > 128 else min(96, plan.schedule.x.size)


cdef inline void* claim(char* memory, Py_ssize_t* used, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t start = used[0]
    used[0] += round_up(n_bytes, 64)
    return memory + start if memory and n_bytes else NULL


cdef Py_ssize_t lay_out(const Plan* plan, Workspace* space, char* memory) noexcept nogil:
    """Places the buffers in `memory`, and returns their size. With NULL it only measures."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t item = tiles.item_size, chunk = chunk_rows(tiles), used = 0
    cdef Py_ssize_t x_size = plan.schedule.x.size, y_size = plan.schedule.y.size
    cdef bint is_product = plan.epilogue not in (STORE, DIAGONAL)
    cdef bint keeps_values = plan.schedule.order == ALONG_X
    cdef bint sends_back = is_product and (keeps_values or plan.schedule.order == ROUND_ROBIN)
    cdef bint has_biases = (
        plan.frame.formula.sum == SUM_EXPANDED or plan.frame.unit_rows or plan.epilogue == DIAGONAL)

    cdef Py_ssize_t depth = chunk if plan.is_precomputed else plan.x.n_columns
    cdef Py_ssize_t stride = row_stride(tiles, depth), panel_depth = round_up(depth, tiles.width)
    cdef Py_ssize_t n_rows = y_size if is_product else x_size
    if plan.epilogue == STORE:
        n_rows = stored_rows(plan)
    cdef Py_ssize_t n_lanes = group_rows(plan) if is_product else round_up(y_size, tiles.lanes)
    if plan.is_precomputed:
        n_rows = n_lanes = 0
    elif plan.epilogue == MULTIPLY_FEW:
        n_rows, n_lanes = chunk, FEW_ROWS
    space.rows = Operand(
        claim(memory, &used, n_rows * stride * item),
        claim(memory, &used, n_rows * has_biases * item), 0, stride)
    space.panels = Operand(
        claim(memory, &used, n_lanes * panel_depth * item),
        claim(memory, &used, n_lanes * has_biases * item), 0, panel_depth)
    space.staging = claim(memory, &used, tiles.lanes * (stride + 16) * item)
    space.y_loaded, space.all_finite = -1, True
    if not is_product:
        space.values = claim(memory, &used, plan.rounds_values * n_rows * y_size * item)
        return used
    if plan.epilogue == MULTIPLY_FEW:
        space.v_rows = Operand(claim(memory, &used, plan.n_outputs * chunk * item), NULL, 0, chunk)
        space.values = claim(memory, &used, chunk * item)
        space.sums = claim(memory, &used, round_up(plan.n_outputs, tiles.width) * item)
        return used

    stride = row_stride(tiles, plan.v.n_columns) if plan.v.data else 0
    space.v_rows = Operand(claim(memory, &used, y_size * stride * item), NULL, 0, stride)
    space.v_lanes = Operand(claim(memory, &used, GROUP * stride * item), NULL, 0, stride)
    n_rows = round_up(y_size, chunk) if keeps_values else chunk
    space.values = claim(memory, &used, n_rows * STRIDE * item)
    space.sums = claim(memory, &used, plan.n_outputs * GROUP * item)
    space.back_stride = round_up(y_size, tiles.lanes) + 16
    space.back_sums = claim(memory, &used, sends_back * plan.n_outputs * space.back_stride * item)
    space.flipped = claim(memory, &used, sends_back * GROUP * chunk * item)
    if space.flipped:  # their spare lanes are computed on, though never read
        memset(space.flipped, 0, GROUP * chunk * item)
        memset(space.values, 0, chunk * STRIDE * item)
    return used


cdef void run_task(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    if plan.epilogue == STORE:
        store_block(plan, space, task)
    elif plan.frame.tiles.item_size == 4:
        typed_task(plan, space, task, <float*>space.sums)
    else:
        typed_task(plan, space, task, <double*>space.sums)


cdef inline void typed_task(
    const Plan* plan, Workspace* space, const Task* task, floating* sums
) noexcept nogil:
    if plan.epilogue == DIAGONAL:
        diagonal_block(plan, space, task, <floating*>space.rows.biases)
    elif plan.epilogue == MULTIPLY_FEW:
        few_rows_block(plan, space, task, sums)
    else:
        product_block(plan, space, task, sums)


cdef void store_block(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """Here Y takes the lanes, so that vectors are stored along the rows of `out`."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t stride = plan.out.row_step // tiles.item_size, chunk = stored_rows(plan)
    cdef Py_ssize_t part, first, count
    cdef void* corner
    if space.y_loaded != task.y_first:
        load_lanes(
            &plan.frame, some_rows(plan.y, task.y_first, task.y_count), space.staging,
            &space.panels, space.panels.stride * tiles.lanes, tiles.lanes)
        space.y_loaded = task.y_first
    for part in range(ceil_divide(task.x_count, chunk)):
        first = task.x_first + part * chunk
        count = min(chunk, task.x_count - part * chunk)
        load_rows(&plan.frame, some_rows(plan.x, first, count), &space.rows)
        if plan.rounds_values:
            store_rounded(plan, space, task, first)
            continue
        corner = past(tiles, plan.out.data, first * stride + task.y_first)
        space.all_finite &= tiles.evaluate(
            &plan.frame.formula, &space.rows, &space.panels, plan.x.n_columns, corner, stride)
        if task.has_mirror and not plan.is_upper_only:
            tiles.transpose(
                corner, stride, count, task.y_count,
                past(tiles, plan.out.data, task.y_first * stride + first), stride)


cdef void store_rounded(
    const Plan* plan, Workspace* space, const Task* task, Py_ssize_t first
) noexcept nogil:
    """Evaluates the rows in hand in float64, and stores them in float32."""
    cdef Py_ssize_t stride = plan.out.row_step // 4, width = task.y_count, i, j
    cdef const double* values = <double*>space.values
    cdef float* out = <float*>plan.out.data
    cdef float value
    cdef bint all_finite = plan.frame.tiles.evaluate(
        &plan.frame.formula, &space.rows, &space.panels, plan.x.n_columns, space.values, width)
    for i in range(space.rows.count):
        for j in range(width):
            value = <float>values[i * width + j]
            out[(first + i) * stride + task.y_first + j] = value
            all_finite &= value * 0 == 0
    for j in range(width if task.has_mirror and not plan.is_upper_only else 0):
        for i in range(space.rows.count):
            out[(task.y_first + j) * stride + first + i] = <float>values[i * width + j]
    space.all_finite &= all_finite


cdef void diagonal_block(
    const Plan* plan, Workspace* space, const Task* task, floating* biases
) noexcept nogil:
    cdef floating* out = <floating*>plan.out.data + task.x_first
    cdef bint has_products = plan.frame.formula.sum == SUM_PRODUCTS
    cdef Py_ssize_t i
    if has_products:
        load_rows(&plan.frame, some_rows(plan.x, task.x_first, task.x_count), &space.rows)
    for i in range(task.x_count):
        out[i] = -2 * biases[i] if has_products else 0
    space.all_finite &= plan.frame.tiles.map(&plan.frame.formula, out, task.x_count)


cdef void few_rows_block(
    const Plan* plan, Workspace* space, const Task* task, floating* sums
) noexcept nogil:
    """Pairs each row of X with a chunk of Y, and then its kernel values with the columns of V."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t chunk = chunk_rows(tiles), part, first, count, i
    cdef Matrix y, v
    cdef Operand rows, columns
    cdef bint is_plain = not (plan.frame.shift or plan.frame.unit_rows) and plan.frame.scale == 1
    load_rows(&plan.frame, plan.x, &space.panels)
    for part in range(ceil_divide(task.y_count, chunk)):
        first, count = task.y_first + part * chunk, min(chunk, task.y_count - part * chunk)
        y, v = some_rows(plan.y, first, count), transposed(some_rows(plan.v, first, count))
        rows, columns = space.rows, space.v_rows
        if not (is_plain and read_in_place(tiles, y, &rows)):
            load_rows(&plan.frame, y, &rows)
        if not read_in_place(tiles, v, &columns):
            tiles.convert(&v, NULL, 1, &columns)
        columns.count = plan.n_outputs
        for i in range(plan.x.n_rows):
            tiles.pair(
                plan.frame.formula.sum, past(tiles, space.panels.values, i * space.panels.stride),
                &rows, plan.x.n_columns, space.values)
            space.all_finite &= tiles.map(&plan.frame.formula, space.values, count)
            if plan.factors:
                scale(
                    <floating*>space.values, plan.factors + first * plan.x.n_rows + i,
                    plan.x.n_rows, count)
            tiles.pair(SUM_PRODUCTS, space.values, &columns, count, sums)
            space.all_finite &= sums_are_finite(plan, sums, plan.n_outputs)
            add_transposed(
                sums, 1, some_rows(plan.out, task.slot * plan.x.n_rows + i, 1),
                task.is_first and part == 0, plan.offset if task.slot == 0 else NULL)


cdef inline void scale(
    floating* values, const double* factors, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] *= factors[i * step]


cdef inline bint read_in_place(const Tiles* tiles, Matrix source, Operand* rows) noexcept nogil:
    """Points `rows` at the source, if that has the form that a conversion would give."""
    cdef Py_ssize_t item = 8 if source.is_double else 4
    if not (item == source.column_step == tiles.item_size and source.n_columns % tiles.width == 0):
        return False
    rows[0] = Operand(source.data, NULL, source.n_rows, source.row_step // item)
    return True


cdef inline bint sums_are_finite(const Plan* plan, void* sums, Py_ssize_t count) noexcept nogil:
    """Finite kernel values can have an infinite sum, unless they are bounded."""
    cdef tile_formula unchanged = tile_formula(SUM_PRODUCTS, MAP_NONE, False, 1, 0, 1)
    return plan.frame.formula.map == MAP_EXP or plan.frame.tiles.map(&unchanged, sums, count)


cdef void product_block(
    const Plan* plan, Workspace* space, const Task* task, floating* sums
) noexcept nogil:
    """Takes X a group at a time: forms (K V)' for it, and ends as the plan says."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t group = group_rows(plan), part, first, count
    cdef bint sends_back = task.has_mirror or plan.schedule.order == ALONG_X
    cdef floating least[GROUP]
    cdef floating which[GROUP]
    cdef Matrix v

    if not is_wanted(plan, task, task.y_first, task.y_count, task.x_first, task.x_count):
        return
    if space.y_loaded != task.y_first:
        if not plan.is_precomputed:
            load_rows(&plan.frame, some_rows(plan.y, task.y_first, task.y_count), &space.rows)
        if plan.v.data:
            v = some_rows(plan.v, task.y_first, task.y_count)
            tiles.convert(&v, NULL, 1, &space.v_rows)
        space.y_loaded = task.y_first
    if sends_back and plan.n_outputs:
        memset(space.back_sums, 0, plan.n_outputs * space.back_stride * sizeof(floating))

    for part in range(ceil_divide(task.x_count, group)):
        first = task.x_first + part * group
        count = min(group, task.x_count - part * group)
        multiply_group(plan, space, task, first, count, &least[0], &which[0])
        if plan.epilogue == MULTIPLY:
            add_transposed(
                sums, GROUP, some_rows(plan.out, task.slot * plan.x.n_rows + first, count),
                task.is_first, plan.offset if task.slot == 0 else NULL)
        elif plan.epilogue == POWER_STEP:
            end_power_step(plan, space, first, count, sums)
        elif plan.epilogue == ASSIGN:
            end_assignment(plan, space, first, count, &least[0], &which[0])

    if sends_back:
        add_transposed(
            <floating*>space.back_sums, space.back_stride,
            some_rows(plan.back, task.slot * plan.y.n_rows + task.y_first, task.y_count),
            task.is_first, NULL)


cdef inline bint is_wanted(
    const Plan* plan, const Task* task, Py_ssize_t y_first, Py_ssize_t n_y, Py_ssize_t x_first,
    Py_ssize_t n_x
) noexcept nogil:
    return plan.epilogue != SELECT or may_serve(
        plan.selection, y_first, n_y, x_first, n_x, task.has_mirror)


cdef void multiply_group(
    const Plan* plan, Workspace* space, const Task* task, Py_ssize_t first, Py_ssize_t count,
    floating* least, floating* which
) noexcept nogil:
    """Fills space.sums for `count` rows of X; for ASSIGN, `least` and `which` too."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t chunk = chunk_rows(tiles), n_lanes = round_up(count, tiles.lanes)
    cdef Py_ssize_t part, start, n_rows, i, own
    cdef Matrix x = some_rows(plan.x, first, count), v, mirrored
    cdef Operand rows = space.rows, lanes
    cdef Frame frame = plan.frame
    cdef void* values
    cdef bint has_v = plan.v.data != NULL or plan.n_layers > 0
    cdef bint has_panels = False
    # A row's best neighbours are likely in its own chunk, and it is quickest to meet them first.
    cdef Py_ssize_t n_chunks = ceil_divide(task.y_count, chunk), lead = 0
    if plan.epilogue == SELECT and plan.is_symmetric and not task.has_mirror:
        lead = (first + count // 2 - task.y_first) // chunk

    if task.has_mirror and plan.v.data:
        v = some_rows(plan.v, first, count)
        tiles.convert(&v, NULL, 1, &space.v_lanes)
    if has_v:
        memset(space.sums, 0, plan.n_outputs * GROUP * sizeof(floating))
    for i in range(n_lanes if plan.epilogue == ASSIGN else 0):
        least[i], which[i] = INFINITY, 0

    for part in range(n_chunks):
        start = (lead + part) % n_chunks * chunk
        n_rows = min(chunk, task.y_count - start)
        if not is_wanted(plan, task, task.y_first + start, n_rows, first, count):
            continue
        values = past(tiles, space.values, start * STRIDE if plan.schedule.order == ALONG_X else 0)
        lanes = Operand(values, NULL, 0, STRIDE)
        if plan.is_precomputed and plan.schedule.order == ROUND_ROBIN:  # K' is K
            mirrored = some_columns(some_rows(plan.x, task.y_first + start, n_rows), first, count)
            tiles.convert(&mirrored, NULL, 1, &lanes)
        elif plan.is_precomputed:
            if frame.shift:
                frame.shift = plan.frame.shift + task.y_first + start
            load_lanes(
                &frame, some_columns(x, task.y_first + start, n_rows), space.staging, &lanes,
                tiles.lanes, STRIDE)
        else:
            if not has_panels:
                load_lanes(
                    &plan.frame, x, space.staging, &space.panels,
                    space.panels.stride * tiles.lanes, tiles.lanes)
                space.panels.count, has_panels = n_lanes, True
            rows.values = past(tiles, space.rows.values, start * rows.stride)
            rows.biases = past(tiles, space.rows.biases, start) if space.rows.biases else NULL
            rows.count = n_rows
            space.all_finite &= tiles.evaluate(
                &plan.frame.formula, &rows, &space.panels, x.n_columns, values, STRIDE)

        for i in range(count if plan.skips_diagonal else 0):
            own = plan.first_column + first + i - task.y_first - start
            if 0 <= own < n_rows:
                (<floating*>values)[own * STRIDE + i] = -INFINITY if plan.epilogue == SELECT else 0

        for i in range(n_rows if plan.factors else 0):
            scale(
                <floating*>values + i * STRIDE,
                plan.factors + (task.y_first + start + i) * plan.x.n_rows + first, 1, count)

        if plan.epilogue == SELECT:
            select(
                plan.selection, tiles, values, STRIDE, task.y_first + start, n_rows, first, count,
                task.has_mirror)
            continue
        if has_v:
            add_product(
                plan, &space.v_rows, start, task.y_first + start, values, STRIDE, n_rows, n_lanes,
                space.sums, GROUP)
        else:
            tiles.nearest(
                plan.offset + start, plan.margin, start, values, STRIDE, n_rows, n_lanes, least,
                which)
        if task.has_mirror:
            tiles.transpose(values, STRIDE, n_rows, n_lanes, space.flipped, chunk)
            add_product(
                plan, &space.v_lanes, 0, first, space.flipped, chunk, count,
                round_up(n_rows, tiles.lanes), past(tiles, space.back_sums, start),
                space.back_stride)

    if has_v:
        space.all_finite &= sums_are_finite(plan, space.sums, plan.n_outputs * GROUP)
    if has_v and plan.epilogue == ASSIGN:
        tiles.nearest(
            plan.offset, plan.margin, 0, space.sums, GROUP, plan.n_outputs, n_lanes, least, which)


cdef inline void add_product(
    const Plan* plan, const Operand* dense, Py_ssize_t dense_first, Py_ssize_t first,
    const void* values, Py_ssize_t stride, Py_ssize_t n_rows, Py_ssize_t n_lanes, void* sums,
    Py_ssize_t sums_stride
) noexcept nogil:
    """sums += V[first:first + n_rows]' values. Dense rows of V are in `dense` at `dense_first`."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t layer, at
    if plan.v.data:
        tiles.multiply(
            past(tiles, dense.values, dense_first * dense.stride), 1, dense.stride,
            plan.n_outputs, values, stride, n_rows, n_lanes, sums, sums_stride)
    for layer in range(plan.n_layers):
        at = layer * plan.y.n_rows + first
        tiles.scatter(
            plan.v_columns + at, plan.v_values + at, values, stride, n_rows, n_lanes, sums,
            sums_stride)


cdef void end_power_step(
    const Plan* plan, Workspace* space, Py_ssize_t first, Py_ssize_t count, floating* sums
) noexcept nogil:
    """With [Z, m] = K V - offset: out = |z|^2 + 2 m, and [Z, 1] goes back, weighted."""
    cdef double* explained = <double*>plan.out.data + first
    cdef Py_ssize_t last = plan.n_outputs - 1, c, i
    cdef floating* weights = sums + last * GROUP
    cdef floating squares[GROUP]
    cdef floating score, offset = plan.offset[last]
    for i in range(count):
        squares[i] = 2 * (weights[i] - offset)
        weights[i] = plan.weights[first + i] if plan.weights else 1
    for c in range(last):
        offset = plan.offset[c]
        for i in range(count):
            score = sums[c * GROUP + i] - offset
            squares[i] += score * score
            sums[c * GROUP + i] = score * weights[i]
    for i in range(count):
        explained[i] = squares[i]
    send_back(plan, space, count, NULL, NULL)


cdef void end_assignment(
    const Plan* plan, Workspace* space, Py_ssize_t first, Py_ssize_t count,
    const floating* least, const floating* which
) noexcept nogil:
    cdef double weights[GROUP]
    cdef Py_ssize_t i
    for i in range(count):
        plan.labels[first + i] = <ptrdiff_t>which[i]
        (<double*>plan.out.data)[first + i] = least[i]
        weights[i] = plan.weights[first + i] if plan.weights else 1
    if plan.schedule.order == ALONG_X:
        send_back(plan, space, count, plan.labels + first, weights)


cdef void send_back(
    const Plan* plan, Workspace* space, Py_ssize_t count, const ptrdiff_t* labels,
    const double* weights
) noexcept nogil:
    """Uses the group's kernel values again, for K' times space.sums, or times the memberships."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t chunk = chunk_rows(tiles), part, n_rows, n_lanes
    cdef void* sums
    for part in range(ceil_divide(plan.y.n_rows, chunk)):
        n_rows = min(chunk, plan.y.n_rows - part * chunk)
        n_lanes = round_up(n_rows, tiles.lanes)
        sums = past(tiles, space.back_sums, part * chunk)
        tiles.transpose(
            past(tiles, space.values, part * chunk * STRIDE), STRIDE, n_rows,
            round_up(count, tiles.lanes), space.flipped, chunk)
        if labels:
            tiles.scatter(
                labels, weights, space.flipped, chunk, count, n_lanes, sums, space.back_stride)
        else:
            tiles.multiply(
                space.sums, GROUP, 1, plan.n_outputs, space.flipped, chunk, count, n_lanes, sums,
                space.back_stride)


cdef inline void add_transposed(
    const floating* sums, Py_ssize_t stride, Matrix out, bint is_first, const double* offset
) noexcept nogil:
    """out += sums', where the first sums replace `out` and take the offset."""
    if out.is_double:
        add_into(sums, stride, out, is_first, offset, <double*>out.data)
    else:
        add_into(sums, stride, out, is_first, offset, <float*>out.data)


ctypedef fused result:
    float
    double


cdef inline void add_into(
    const floating* sums, Py_ssize_t stride, Matrix out, bint is_first, const double* offset,
    result* corner
) noexcept nogil:
    cdef Py_ssize_t step = out.row_step // <Py_ssize_t>sizeof(result), c, i
    cdef result* column
    cdef double start
    for c in range(out.n_columns):
        column = <result*>(<char*>corner + c * out.column_step)
        start = -offset[c] if offset else 0
        for i in range(out.n_rows):
            column[i * step] = (start if is_first else column[i * step]) + sums[c * stride + i]
