# Operands for the register tile. simd/tile.h documents the C side.

from libc.stdint cimport int32_t, uint64_t


cdef extern from "tile.h" nogil:
    enum: TILE_ROWS, PATH_LANES, CACHED_PANEL_BYTES

    ctypedef enum tile_sum:
        SUM_PRODUCTS, SUM_EXPANDED, SUM_SQUARES, SUM_ABSOLUTE, SUM_CHI2, SUM_TANIMOTO

    ctypedef enum tile_map:
        MAP_NONE, MAP_EXP, MAP_MATERN, MAP_POWER, MAP_TANH, MAP_TANH_LESS_ONE

    bint takes_biases "tile_takes_biases"(tile_sum sum)
    bint decays "tile_decays"(tile_map map)

    ctypedef struct tile_formula:
        tile_sum sum
        tile_map map
        bint drop_constant
        double factor, coef0, degree

    ctypedef struct Matrix "tile_matrix":
        char* data
        ptrdiff_t n_rows, n_columns, row_step, column_step
        bint is_double

    ctypedef struct Operand "tile_operand":
        void* values
        void* biases
        ptrdiff_t count, stride

    ctypedef struct Graph "tile_graph":
        const ptrdiff_t* starts
        const int32_t* targets
        const double* weights

    ctypedef struct Recurrence "tile_recurrence":
        const void* weights
        const void* current "in"
        const void* drive
        const void* gains
        void* out
        const double* factors
        ptrdiff_t n_lanes

    ctypedef struct Tiles "tile_functions":
        ptrdiff_t item_size, width, lanes
        void (*convert)(
            const Matrix*, const double*, const double*, double, const Operand*) noexcept nogil
        void (*transpose)(
            const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, void*, ptrdiff_t) noexcept nogil
        bint (*evaluate)(
            const tile_formula*, const Operand*, const Operand*, ptrdiff_t, void*, ptrdiff_t
        ) noexcept nogil
        bint (*map)(const tile_formula*, void*, ptrdiff_t) noexcept nogil
        void (*pair)(tile_sum, const void*, const Operand*, ptrdiff_t, void*) noexcept nogil
        void (*symmetric)(
            const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, const void*, void*) noexcept nogil
        void (*multiply)(
            const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, const void*, ptrdiff_t, ptrdiff_t,
            ptrdiff_t, void*, ptrdiff_t) noexcept nogil
        void (*scatter)(
            const ptrdiff_t*, const double*, const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, void*,
            ptrdiff_t) noexcept nogil
        void (*nearest)(
            const double*, double, ptrdiff_t, const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, void*,
            void*) noexcept nogil
        void (*above)(
            const void*, const void*, const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, uint64_t*
        ) noexcept nogil
        double (*dot)(const void*, const void*, ptrdiff_t) noexcept nogil
        double (*distance)(const void*, const void*, bint, ptrdiff_t) noexcept nogil
        void (*recur)(const Graph*, const Recurrence*, ptrdiff_t, ptrdiff_t) noexcept nogil
        bint (*relax)(const Graph*, ptrdiff_t, void*) noexcept nogil


ctypedef enum KernelKind:  # an index into FORMULAS in tiles.pyx; only these need a name
    PRECOMPUTED = -1, COSINE = 4

# _engine.kernel.Kernel, for code that runs without Python.
ctypedef struct KernelSpec:
    KernelKind kind
    double gamma, degree, coef0
    bint drop_constant, drop_limit
    const double* origin  # or NULL
    const double* scales  # of the columns, or NULL

# How one call evaluates its kernel: rows become (x - shift) scales scale, and meet in `formula`.
ctypedef struct Frame:
    const Tiles* tiles
    tile_formula formula
    const double* shift  # or NULL
    const double* scales  # or NULL
    double scale
    bint unit_rows  # scale each row to length 1 instead
    bint widens  # the rows and the result may be float32, but the work is float64
    double* owned  # the memory of the shift, if that is ours


cdef const Tiles* float_tiles() noexcept nogil
cdef const Tiles* double_tiles() noexcept nogil
cdef Matrix view(object array) except *
cdef bint is_published(int kind) noexcept nogil
cdef KernelSpec specify(object kernel) except *
cdef tile_formula formula_on_sums(object kernel) except *
cdef bint choose_frame(
    Frame* frame, const KernelSpec* kernel, Matrix x, Matrix y, bint is_symmetric, bint float32,
    bint is_brief
) noexcept nogil
cdef void release_frame(Frame* frame) noexcept nogil
cdef void load_rows(const Frame* frame, Matrix source, Operand* rows) noexcept nogil
cdef void load_lanes(
    const Frame* frame, Matrix source, void* staging, Operand* lanes, Py_ssize_t panel_step,
    Py_ssize_t column_step) noexcept nogil


cdef inline Py_ssize_t ceil_divide(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return ceil_divide(count, multiple) * multiple


cdef inline double entry(Matrix matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef char* at = matrix.data + row * matrix.row_step + column * matrix.column_step
    return (<double*>at)[0] if matrix.is_double else (<float*>at)[0]


cdef inline void set_entry(
    Matrix matrix, Py_ssize_t row, Py_ssize_t column, double value
) noexcept nogil:
    cdef char* at = matrix.data + row * matrix.row_step + column * matrix.column_step
    if matrix.is_double:
        (<double*>at)[0] = value
    else:
        (<float*>at)[0] = <float>value


cdef inline Matrix some_rows(Matrix matrix, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    matrix.data += first * matrix.row_step
    matrix.n_rows = count
    return matrix


cdef inline Matrix some_columns(Matrix matrix, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    matrix.data += first * matrix.column_step
    matrix.n_columns = count
    return matrix


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    return Matrix(m.data, m.n_columns, m.n_rows, m.column_step, m.row_step, m.is_double)


cdef inline void* past(const Tiles* tiles, const void* values, Py_ssize_t count) noexcept nogil:
    """The address `count` values further on."""
    return <char*>values + count * tiles.item_size


cdef inline double value_at(const Tiles* tiles, const void* values, Py_ssize_t i) noexcept nogil:
    return (<double*>values)[i] if tiles.item_size == 8 else (<float*>values)[i]


cdef inline void set_value(const Tiles* tiles, void* values, Py_ssize_t i, double x) noexcept nogil:
    if tiles.item_size == 8:
        (<double*>values)[i] = x
    else:
        (<float*>values)[i] = <float>x


cdef inline Py_ssize_t row_stride(const Tiles* tiles, Py_ssize_t n_columns) noexcept nogil:
    """Whole vectors, and no large power of two, which would map all rows to one cache set."""
    cdef Py_ssize_t stride = round_up(n_columns, tiles.width)
    return stride + 16 if stride * tiles.item_size % 1024 == 0 else stride
