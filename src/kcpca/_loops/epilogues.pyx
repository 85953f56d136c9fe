"""What one thread makes of one task's kernel values. select.pyx has one more epilogue."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.string cimport memset

from kcpca._loops.tiles cimport (
    MAP_NONE, SUM_PRODUCTS, SUM_TANIMOTO, Matrix, Operand, Tiles, ceil_divide, decays, load_lanes,
    load_rows, past, round_up, set_value, some_rows, tile_formula, transposed, value_at)
from kcpca._loops.walk cimport (
    BAND_STRIDE, MOST_LANES, Walk, band_rows, evaluate_band, next_band, next_lanes, start_walk,
    stored_rows)

ctypedef fused Result:
    float
    double


cdef void multiply(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """out = K V - offset. A task with a mirror also sends V back."""
    cdef Walk walk = start_walk(plan, space, task)
    while next_lanes(&walk):
        multiply_lanes(&walk)
        add_transposed(
            plan.frame.tiles, space.sums, MOST_LANES,
            some_rows(plan.out, task.slot * plan.x.n_rows + walk.x_first, walk.n_x), task.is_first,
            plan.offset if task.slot == 0 else NULL)
    add_back_sums(&walk)


cdef void power_step(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """With [Z, m] = K V - offset: out = some of Z, and [Z, 1] is sent back, weighted."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Walk walk = start_walk(plan, space, task)
    while next_lanes(&walk):
        multiply_lanes(&walk)
        add_transposed(
            tiles, space.sums, MOST_LANES, some_rows(plan.out, walk.x_first, walk.n_x), True,
            plan.offset)
        if tiles.item_size == 4:
            weigh_scores(plan, walk.x_first, walk.n_x, <float*>space.sums)
        else:
            weigh_scores(plan, walk.x_first, walk.n_x, <double*>space.sums)
        while next_band(&walk):
            tiles.multiply(
                space.sums, MOST_LANES, 1, plan.n_outputs, flip(&walk), band_rows(tiles), walk.n_x,
                round_up(walk.n_y, tiles.lanes), back_sums(&walk), space.back_stride)
    add_back_sums(&walk)


cdef void weigh_scores(
    const Plan* plan, Py_ssize_t first, Py_ssize_t count, floating* sums
) noexcept nogil:
    """Fills the power step's `explained`, and turns (K V)' into what it sends back."""
    cdef double* explained = plan.explained + first
    cdef Py_ssize_t last = plan.n_outputs - 1, c, i
    cdef floating* weights = sums + last * MOST_LANES
    cdef floating squares[MOST_LANES]
    cdef floating score, gain, offset = plan.offset[last]
    for i in range(count):
        squares[i] = 2 * (weights[i] - offset)
        weights[i] = plan.weights[first + i] if plan.weights else 1
    for c in range(last):
        offset, gain = plan.offset[c], plan.gains[c]
        for i in range(count):
            score = sums[c * MOST_LANES + i] - offset
            squares[i] += gain * score * score
            sums[c * MOST_LANES + i] = score * weights[i]
    for i in range(count):
        explained[i] = squares[i]


cdef void assign(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """labels, out = argmin, min of offset - 2 K V. The weighted memberships may be sent back."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Walk walk = start_walk(plan, space, task)
    cdef double weights[MOST_LANES]
    cdef Py_ssize_t i
    while next_lanes(&walk):
        if tiles.item_size == 4:
            label_lanes(&walk, <float*>space.sums)
        else:
            label_lanes(&walk, <double*>space.sums)
        for i in range(walk.n_x if walk.sends_back else 0):
            weights[i] = plan.weights[walk.x_first + i] if plan.weights else 1
        while walk.sends_back and next_band(&walk):
            tiles.scatter(
                plan.labels + walk.x_first, weights, flip(&walk), band_rows(tiles), walk.n_x,
                round_up(walk.n_y, tiles.lanes), back_sums(&walk), space.back_stride)
    add_back_sums(&walk)


cdef void label_lanes(Walk* walk, floating* sums) noexcept nogil:
    cdef const Plan* plan = walk.plan
    cdef floating least[MOST_LANES]
    cdef floating which[MOST_LANES]
    cdef Py_ssize_t i
    for i in range(walk.n_lanes):
        least[i], which[i] = INFINITY, 0
    if plan.v.data:
        multiply_lanes(walk)
        plan.frame.tiles.nearest(
            plan.offset, plan.margin, 0, sums, MOST_LANES, plan.n_outputs, walk.n_lanes, least,
            which)
    else:
        while next_band(walk):
            evaluate_band(walk, 0)
            plan.frame.tiles.nearest(
                plan.offset + walk.start, plan.margin, walk.start, walk.values, BAND_STRIDE,
                walk.n_y, walk.n_lanes, least, which)
    for i in range(walk.n_x):
        plan.labels[walk.x_first + i] = <ptrdiff_t>which[i]
        (<double*>plan.out.data)[walk.x_first + i] = least[i]


cdef void multiply_few(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """As `multiply`. Each row of X meets a band of Y, and then its values meet the columns of V."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t size = band_rows(tiles), band, first, count, i
    cdef Matrix y, v
    cdef Operand rows, columns
    cdef bint is_plain = plan.frame.scale == 1 and not (
        plan.frame.shift or plan.frame.scales or plan.frame.unit_rows)
    load_rows(&plan.frame, plan.x, &space.panels)
    for band in range(ceil_divide(task.y_count, size)):
        first, count = task.y_first + band * size, min(size, task.y_count - band * size)
        y, v = some_rows(plan.y, first, count), transposed(some_rows(plan.v, first, count))
        rows, columns = space.rows, space.v_rows
        if not (is_plain and read_in_place(tiles, y, &rows)):
            load_rows(&plan.frame, y, &rows)
        if not read_in_place(tiles, v, &columns):
            tiles.convert(&v, NULL, NULL, 1, &columns)
        columns.count = plan.n_outputs
        for i in range(plan.x.n_rows):
            tiles.pair(
                plan.frame.formula.sum, past(tiles, space.panels.values, i * space.panels.stride),
                &rows, plan.x.n_columns, space.values)
            space.all_finite &= tiles.map(&plan.frame.formula, space.values, count)
            if plan.factors:
                scale(
                    tiles, space.values, plan.factors + first * plan.x.n_rows + i, plan.x.n_rows,
                    count)
            tiles.pair(SUM_PRODUCTS, space.values, &columns, count, space.sums)
            space.all_finite &= sums_are_finite(plan, space.sums, plan.n_outputs)
            add_transposed(
                tiles, space.sums, 1, some_rows(plan.out, task.slot * plan.x.n_rows + i, 1),
                task.is_first and band == 0, plan.offset if task.slot == 0 else NULL)


cdef inline bint read_in_place(const Tiles* tiles, Matrix source, Operand* rows) noexcept nogil:
    """Points `rows` at the source, if that has the form that a conversion would give."""
    cdef Py_ssize_t item = 8 if source.is_double else 4
    if not (item == source.column_step == tiles.item_size and source.n_columns % tiles.width == 0):
        return False
    rows[0] = Operand(source.data, NULL, source.n_rows, source.row_step // item)
    return True


cdef void store(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """out = K. Here Y takes the lanes, so that vectors are stored along the rows of `out`."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Py_ssize_t stride = plan.out.row_step // tiles.item_size, size = stored_rows(plan)
    cdef Py_ssize_t step, first, count
    cdef void* corner
    if space.y_loaded != task.y_first:
        load_lanes(
            &plan.frame, some_rows(plan.y, task.y_first, task.y_count), space.staging,
            &space.panels, space.panels.stride * tiles.lanes, tiles.lanes)
        space.y_loaded = task.y_first
    for step in range(ceil_divide(task.x_count, size)):
        first, count = task.x_first + step * size, min(size, task.x_count - step * size)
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


cdef void diagonal(const Plan* plan, Workspace* space, const Task* task) noexcept nogil:
    """out = k(x, x)."""
    cdef const Tiles* tiles = plan.frame.tiles
    cdef void* out = past(tiles, plan.out.data, task.x_first)
    cdef bint has_products = plan.frame.formula.sum == SUM_PRODUCTS
    cdef double own = plan.frame.formula.sum == SUM_TANIMOTO  # a distance is 0
    cdef Py_ssize_t i
    if has_products:
        load_rows(&plan.frame, some_rows(plan.x, task.x_first, task.x_count), &space.rows)
    for i in range(task.x_count):
        if has_products:
            own = -2 * value_at(tiles, space.rows.biases, i)
        set_value(tiles, out, i, own)
    space.all_finite &= tiles.map(&plan.frame.formula, out, task.x_count)


# The steps that epilogues share.

cdef void multiply_lanes(Walk* walk) noexcept nogil:
    """space.sums = (K V)' for the lanes. With a mirror, their own rows of V are sent back."""
    cdef const Plan* plan = walk.plan
    cdef const Tiles* tiles = plan.frame.tiles
    cdef Workspace* space = walk.space
    cdef Matrix v = some_rows(plan.v, walk.x_first, walk.n_x)
    cdef Py_ssize_t i
    if walk.task.has_mirror and plan.v.data:
        tiles.convert(&v, NULL, NULL, 1, &space.v_lanes)
    memset(space.sums, 0, plan.n_outputs * MOST_LANES * tiles.item_size)
    while next_band(walk):
        evaluate_band(walk, 0)
        for i in range(walk.n_y if plan.factors else 0):
            scale(
                tiles, past(tiles, walk.values, i * BAND_STRIDE),
                plan.factors + (walk.y_first + i) * plan.x.n_rows + walk.x_first, 1, walk.n_x)
        add_product(
            plan, &space.v_rows, walk.start, walk.y_first, walk.values, BAND_STRIDE, walk.n_y,
            walk.n_lanes, space.sums, MOST_LANES)
        if walk.task.has_mirror:
            add_product(
                plan, &space.v_lanes, 0, walk.x_first, flip(walk), band_rows(tiles), walk.n_x,
                round_up(walk.n_y, tiles.lanes), back_sums(walk), space.back_stride)
    space.all_finite &= sums_are_finite(plan, space.sums, plan.n_outputs * MOST_LANES)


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


cdef inline bint sums_are_finite(const Plan* plan, void* sums, Py_ssize_t count) noexcept nogil:
    """Finite kernel values can have an infinite sum, unless they are bounded."""
    cdef tile_formula unchanged = tile_formula(SUM_PRODUCTS, MAP_NONE, False, 1, 0, 1)
    return decays(plan.frame.formula.map) or plan.frame.tiles.map(&unchanged, sums, count)


cdef inline void scale(
    const Tiles* tiles, void* values, const double* factors, Py_ssize_t step, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        set_value(tiles, values, i, value_at(tiles, values, i) * factors[i * step])


cdef inline void* flip(const Walk* walk) noexcept nogil:
    """The band's values with its rows in the lanes, to send something back."""
    cdef const Tiles* tiles = walk.plan.frame.tiles
    tiles.transpose(
        walk.values, BAND_STRIDE, walk.n_y, walk.n_lanes, walk.space.flipped, band_rows(tiles))
    return walk.space.flipped


cdef inline void* back_sums(const Walk* walk) noexcept nogil:
    return past(walk.plan.frame.tiles, walk.space.back_sums, walk.start)


cdef void add_back_sums(const Walk* walk) noexcept nogil:
    cdef const Task* task = walk.task
    if walk.sends_back:
        add_transposed(
            walk.plan.frame.tiles, walk.space.back_sums, walk.space.back_stride,
            some_rows(walk.plan.back, task.slot * walk.plan.y.n_rows + task.y_first, task.y_count),
            task.is_first, NULL)


cdef inline void add_transposed(
    const Tiles* tiles, const void* sums, Py_ssize_t stride, Matrix out, bint is_first,
    const double* offset
) noexcept nogil:
    """out += sums', where the first sums replace `out` and take the offset."""
    cdef double* wide = <double*>out.data
    cdef float* narrow = <float*>out.data
    if tiles.item_size == 8 and out.is_double:
        add_columns(<double*>sums, stride, wide, out, is_first, offset)
    elif tiles.item_size == 8:
        add_columns(<double*>sums, stride, narrow, out, is_first, offset)
    elif out.is_double:
        add_columns(<float*>sums, stride, wide, out, is_first, offset)
    else:
        add_columns(<float*>sums, stride, narrow, out, is_first, offset)


cdef inline void add_columns(
    floating* sums, Py_ssize_t stride, Result* first, Matrix out, bint is_first,
    const double* offset
) noexcept nogil:
    cdef Py_ssize_t step = out.row_step // <Py_ssize_t>sizeof(Result), c, i
    cdef Result* column
    cdef double start
    for c in range(out.n_columns):
        column = first + c * (out.column_step // <Py_ssize_t>sizeof(Result))
        if is_first:
            start = -offset[c] if offset else 0
            for i in range(out.n_rows):
                column[i * step] = <Result>(start + sums[c * stride + i])
        else:
            for i in range(out.n_rows):
                column[i * step] = <Result>(<double>column[i * step] + sums[c * stride + i])
