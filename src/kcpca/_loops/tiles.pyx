"""Chooses the instruction set, and puts rows in the form that its register tile reads."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, M_LOG2E, fabs, ilogb, ldexp, sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, strcmp

import os

cdef double FLOAT32_VALUE_ERROR = 1e-5, FLOAT64_VALUE_ERROR = 1e-12  # as the manual promises


cdef extern from "tile.h":
    ctypedef struct InstructionSet "tile_instruction_set":
        const char* name
        const Tiles* float32
        const Tiles* float64

    const InstructionSet* tile_supported(int index)


def supported_instruction_sets():
    """The names that KCPCA_SIMD may take on this processor, slowest first."""
    names = []
    while tile_supported(len(names)):
        names.append(tile_supported(len(names)).name.decode())
    return names


cdef const InstructionSet* choose_instruction_set() except NULL:
    names = supported_instruction_sets()
    name = os.environ.get("KCPCA_SIMD") or names[len(names) - 1]
    if name not in names:
        raise ValueError(f"KCPCA_SIMD={name!r}, but this processor runs only {names}.")
    return tile_supported(names.index(name))


cdef const InstructionSet* chosen = choose_instruction_set()
INSTRUCTION_SET = chosen.name.decode()


cdef const Tiles* float_tiles() noexcept nogil:
    return chosen.float32


cdef const Tiles* double_tiles() noexcept nogil:
    return chosen.float64


cdef Matrix view(object array) except *:
    """An aligned 2-D array of float32 or float64. The caller keeps it alive."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        if buffer.ndim != 2 or (strcmp(buffer.format, "d") and strcmp(buffer.format, "f")):
            raise TypeError("The engine needs an aligned 2-D array of float32 or float64.")
        return Matrix(
            <char*>buffer.buf, buffer.shape[0], buffer.shape[1], buffer.strides[0],
            buffer.strides[1], buffer.itemsize == 8)
    finally:
        PyBuffer_Release(&buffer)


ctypedef struct KernelFormula:
    const char* name
    tile_sum sum
    tile_map map
    double degree  # of the map, or 0 if that is the user's
    bint is_smooth  # in the rows, also where two are equal

# Each kernel is a map of a sum over the features, and all that the library knows of it follows
# from its line here. A new one goes at the end, since cython_api.pxd publishes their numbers.
cdef KernelFormula* ALL_FORMULAS = [
    KernelFormula(b"screening", SUM_EXPANDED, MAP_NONE, 0, True),
    KernelFormula(b"minus_sqeuclidean", SUM_SQUARES, MAP_NONE, 0, True),
    KernelFormula(b"minus_cityblock", SUM_ABSOLUTE, MAP_NONE, 0, False),
    KernelFormula(b"additive_chi2", SUM_CHI2, MAP_NONE, 0, False),
    KernelFormula(b"precomputed", SUM_PRODUCTS, MAP_NONE, 0, False),
    # The public ones, from 0.
    KernelFormula(b"rbf", SUM_SQUARES, MAP_EXP, 0, True),
    KernelFormula(b"poly", SUM_PRODUCTS, MAP_POWER, 0, True),
    KernelFormula(b"linear", SUM_PRODUCTS, MAP_NONE, 0, True),
    KernelFormula(b"sigmoid", SUM_PRODUCTS, MAP_TANH, 0, True),
    KernelFormula(b"cosine", SUM_PRODUCTS, MAP_NONE, 0, True),
    KernelFormula(b"laplacian", SUM_ABSOLUTE, MAP_EXP, 0, False),
    KernelFormula(b"matern12", SUM_SQUARES, MAP_MATERN, 1, False),
    KernelFormula(b"matern32", SUM_SQUARES, MAP_MATERN, 3, True),
    KernelFormula(b"matern52", SUM_SQUARES, MAP_MATERN, 5, True),
    KernelFormula(b"chi2", SUM_CHI2, MAP_EXP, 0, False),
    KernelFormula(b"tanimoto", SUM_TANIMOTO, MAP_NONE, 0, False),
    KernelFormula(NULL, SUM_PRODUCTS, MAP_NONE, 0, False)]
cdef int FIRST_KIND = -5
cdef const KernelFormula* FORMULAS = ALL_FORMULAS - FIRST_KIND
cdef dict KINDS = {}
while ALL_FORMULAS[len(KINDS)].name:
    KINDS[ALL_FORMULAS[len(KINDS)].name.decode()] = FIRST_KIND + len(KINDS)
cdef int N_PUBLISHED = FIRST_KIND + len(KINDS)


def kernel_traits():
    """For each name: whether it is public; its sum; whether it has a map; whether it is smooth."""
    sums = {
        SUM_SQUARES: "squares", SUM_ABSOLUTE: "absolute", SUM_CHI2: "chi2",
        SUM_TANIMOTO: "tanimoto"}
    cdef int kind
    return {
        name: (
            kind >= 0, sums.get(FORMULAS[kind].sum, "products"), FORMULAS[kind].map != MAP_NONE,
            FORMULAS[kind].is_smooth)
        for name, kind in KINDS.items()}


cdef bint is_published(int kind) noexcept nogil:
    return 0 <= kind < N_PUBLISHED


cdef KernelSpec specify(object kernel) except *:
    """All but the origin and the scales, which need an owner."""
    return KernelSpec(
        KINDS[kernel.name], kernel.gamma, kernel.degree, kernel.coef0, kernel.drop_constant,
        kernel.drop_limit, NULL, NULL)


cdef void set_formula(Frame* frame, const KernelSpec* kernel, bint scale_rows) noexcept nogil:
    """Sums direct differences for the kernels that depend on distance."""
    cdef KernelFormula named = FORMULAS[<int>kernel.kind]
    cdef double gamma = kernel.gamma
    cdef tile_formula* formula = &frame.formula
    formula[0] = tile_formula(
        named.sum, named.map, kernel.drop_constant, gamma, kernel.coef0,
        named.degree or kernel.degree)
    if named.map == MAP_TANH and kernel.drop_limit:
        formula.map = MAP_TANH_LESS_ONE
    frame.shift, frame.owned, frame.unit_rows = kernel.origin, NULL, kernel.kind == COSINE
    frame.scales = kernel.scales
    frame.scale = gamma if named.sum == SUM_EXPANDED else 1

    # Rows take most of gamma, so that sums stay in range; as a power of two, which is exact.
    cdef int power = 1 if formula.sum in (SUM_ABSOLUTE, SUM_CHI2) else 2
    cdef int exponent
    if scale_rows and formula.map != MAP_NONE and gamma > 0:
        exponent = ilogb(gamma) // power
        frame.scale = ldexp(1, exponent)
        formula.factor = ldexp(gamma, -power * exponent)
    if formula.map == MAP_EXP:
        formula.factor *= M_LOG2E
    elif formula.map == MAP_MATERN:
        formula.factor *= formula.degree


cdef void find_centre(Matrix rows, double* centre) noexcept nogil:
    cdef Py_ssize_t count = min(rows.n_rows, 16), i, j
    for j in range(rows.n_columns):
        centre[j] = 0
    for i in range(count):
        for j in range(rows.n_columns):
            centre[j] += entry(rows, i * (rows.n_rows // count), j) * (1.0 / count)


cdef double unit_of(Matrix rows) noexcept nogil:
    """A power of two that brings a few of the rows to about 1."""
    cdef Py_ssize_t count = min(rows.n_rows, 4), i, j
    cdef double largest = 0
    for i in range(count):
        for j in range(rows.n_columns):
            largest = max(largest, fabs(entry(rows, i * (rows.n_rows // count), j)))
    return ldexp(1, -ilogb(largest)) if largest > 1e-300 else 1


cdef double largest_square(
    const Tiles* tiles, Matrix rows, const double* centre, const Frame* frame
) noexcept nogil:
    """The largest |row - centre|^2, as the frame scales it; or infinity, if memory is short."""
    cdef Py_ssize_t count = min(rows.n_rows, 16), stride = round_up(rows.n_columns, tiles.width)
    cdef Py_ssize_t index, i
    cdef double biases[16]
    cdef double largest = 0
    cdef Matrix block
    cdef Operand converted = Operand(
        malloc(count * stride * tiles.item_size), &biases[0], 0, stride)
    if not converted.values:
        return INFINITY
    for index in range(ceil_divide(rows.n_rows, count)):
        block = some_rows(rows, index * count, min(count, rows.n_rows - index * count))
        tiles.convert(&block, centre, frame.scales, frame.scale, &converted)
        for i in range(block.n_rows):
            largest = max(largest, -2 * value_at(tiles, biases, i))
    free(converted.values)
    return largest


cdef bint magnifies_rounding(
    const Frame* frame, Matrix x, Matrix y, bint is_symmetric
) noexcept nogil:
    """Whether the map would make too much of the error of x.y in float32."""
    cdef const tile_formula* formula = &frame.formula
    # The error of x.y, over |x| |y|. It is at its worst where equal terms all round one way.
    cdef double rounding = FLT_EPSILON * (2.5 + min(x.n_columns, 128) / 7.0)
    cdef double most = FLOAT32_VALUE_ERROR / rounding, x_square, y_square
    if formula.map == MAP_POWER:
        # A power multiplies the relative error of its base, in which a negative coef0 may cancel.
        return formula.degree > most or formula.coef0 < 0
    if formula.map not in (MAP_TANH, MAP_TANH_LESS_ONE):
        return False
    # The error is absolute: it grows with the rows, and the kernel's values do not.
    x_square = y_square = largest_square(frame.tiles, x, NULL, frame)
    if not is_symmetric:
        y_square = largest_square(frame.tiles, y, NULL, frame)
    return not formula.factor * sqrt(x_square * y_square) <= most


cdef bint choose_frame(
    Frame* frame, const KernelSpec* kernel, Matrix x, Matrix y, bint is_symmetric, bint float32,
    bint is_brief
) noexcept nogil:
    """Picks the fastest way that keeps the kernel's values accurate.

    `float32` allows that precision. Brief work would not repay a shift or a scale.
    Returns false if memory is short.
    """
    set_formula(frame, kernel, not (is_brief and not float32 and 1e-50 < kernel.gamma < 1e50))
    frame.tiles = chosen.float32 if float32 else chosen.float64
    frame.widens = float32 and magnifies_rounding(frame, x, y, is_symmetric)
    if frame.widens:
        frame.tiles = chosen.float64

    cdef Py_ssize_t n_features = x.n_columns
    cdef bint narrows = float32 and (x.is_double or y.is_double)
    cdef bint rounds_rows = narrows or frame.scales != NULL
    cdef bint may_expand = (  # not where a root would magnify what that loses
        frame.formula.sum == SUM_SQUARES and n_features > 2 and not is_brief
        and FORMULAS[<int>kernel.kind].is_smooth)
    if frame.formula.sum == SUM_TANIMOTO:  # which no common scale changes
        frame.scale = unit_of(y)
    if kernel.origin or not decays(frame.formula.map) or not (rounds_rows or may_expand):
        return True

    # Rounding matters only for pairs that are close, so the spread of either side bounds it.
    # Y is asked unless it is long, so that a row's result does not depend on its batch.
    cdef Matrix anchor = x if y.n_rows > max(4096, x.n_rows) else y
    if frame.formula.sum != SUM_CHI2:  # which a shift would change
        frame.owned = <double*>malloc(8 * n_features)
        if not frame.owned:
            return False
        find_centre(anchor, frame.owned)
    cdef double reach = largest_square(chosen.float64, anchor, frame.owned, frame)
    reach *= frame.formula.factor / M_LOG2E  # gamma |y - centre|^2

    if float32 and rounds_rows and reach * (
        1 if frame.formula.sum == SUM_SQUARES else n_features
    ) > (1e8 if frame.formula.sum == SUM_CHI2 else 1e4):
        frame.tiles, frame.widens, float32 = chosen.float64, not narrows, False
        rounds_rows = frame.scales != NULL
    cdef double rounding = reach * (4 + sqrt(min(n_features, 128)))
    if may_expand and rounding < (
        FLOAT32_VALUE_ERROR / FLT_EPSILON if float32 else FLOAT64_VALUE_ERROR / DBL_EPSILON
    ):
        frame.formula.sum = SUM_EXPANDED
        frame.scale *= sqrt(2 * frame.formula.factor)  # which rounds no more than the shift does
        frame.formula.factor = 1
    if rounds_rows or frame.formula.sum == SUM_EXPANDED:
        frame.shift = frame.owned
    return True


cdef void release_frame(Frame* frame) noexcept nogil:
    free(frame.owned)


cdef double inverse_length(Matrix row) noexcept nogil:
    """1 / |row| without overflow or underflow, and 0 for a row of zeros."""
    cdef double largest = 0, squares = 0
    cdef Py_ssize_t j
    for j in range(row.n_columns):
        largest = max(largest, fabs(entry(row, 0, j)))
    if largest < 1e-308:
        return 0
    for j in range(row.n_columns):
        squares += (entry(row, 0, j) / largest) ** 2
    return 1 / largest / sqrt(squares)


cdef void load_rows(const Frame* frame, Matrix source, Operand* rows) noexcept nogil:
    """Converts rows into `rows`, whose buffers and stride are set."""
    cdef const Tiles* tiles = frame.tiles
    cdef Operand one
    cdef Matrix row
    cdef Py_ssize_t i
    cdef double norm
    rows.count = source.n_rows
    tiles.convert(&source, frame.shift, frame.scales, frame.scale, rows)
    for i in range(source.n_rows if frame.unit_rows else 0):
        row = some_rows(source, i, 1)
        one = Operand(past(tiles, rows.values, i * rows.stride), past(tiles, rows.biases, i), 1, 0)
        norm = -2 * value_at(tiles, rows.biases, i)
        tiles.convert(
            &row, NULL, NULL, 1 / sqrt(norm) if 1e-24 < norm < 1e24 else inverse_length(row), &one)


cdef void load_lanes(
    const Frame* frame, Matrix source, void* staging, Operand* lanes, Py_ssize_t panel_step,
    Py_ssize_t column_step
) noexcept nogil:
    """Converts rows and transposes them, a panel at a time. `staging` holds one panel."""
    cdef const Tiles* tiles = frame.tiles
    cdef Operand rows = Operand(staging, NULL, 0, row_stride(tiles, source.n_columns))
    cdef Py_ssize_t panel, first, i
    lanes.count = source.n_rows
    for panel in range(ceil_divide(source.n_rows, tiles.lanes)):
        first = panel * tiles.lanes
        if lanes.biases:
            rows.biases = past(tiles, lanes.biases, first)
        load_rows(frame, some_rows(source, first, min(tiles.lanes, source.n_rows - first)), &rows)
        # Spare lanes repeat a real row: zeros could be outside the kernel's domain.
        for i in range(rows.count, tiles.lanes):
            memcpy(past(tiles, staging, i * rows.stride), staging, rows.stride * tiles.item_size)
            if rows.biases:
                memcpy(past(tiles, rows.biases, i), rows.biases, tiles.item_size)
        tiles.transpose(
            staging, rows.stride, tiles.lanes, round_up(source.n_columns, tiles.width),
            past(tiles, lanes.values, panel * panel_step), column_step)


cdef tile_formula formula_on_sums(object kernel) except *:
    """For products, or negated distances, of rows as they are."""
    cdef Frame frame
    cdef KernelSpec spec = specify(kernel)
    set_formula(&frame, &spec, False)
    return frame.formula
