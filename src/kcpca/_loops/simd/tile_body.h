/* The register tile and its epilogues, for one instruction set and precision. */

#define EACH_SUM(n_rows)                                                                         \
    UNROLLED for (int r = 0; r < (n_rows); r++) UNROLLED for (int v = 0; v < TILE_VECTORS; v++)

/* Long sums are taken in runs of this many terms, which bounds their rounding error. */
#define RUN 128

/* Rows are converted in float64: a vector of those, and as many in float32. */
#define PIECE (VECTOR_BYTES / 8)
typedef double NAMED(doubles) __attribute__((vector_size(8 * PIECE), aligned(8), may_alias));
typedef float NAMED(floats) __attribute__((vector_size(4 * PIECE), aligned(4), may_alias));

INLINE void NAMED(convert_piece)(int is_double, const char *from, const double *shift,
                                 const double *scales, double scale, real *to, ptrdiff_t k) {
    typedef BY_PRECISION(NAMED(floats), NAMED(doubles)) reals;
    double values[PIECE]; /* element by element, as GCC would widen a vector in two halves */
    UNROLLED for (int v = 0; v < PIECE; v++)
        values[v] = is_double ? ((const double *)from)[k + v] : ((const float *)from)[k + v];
    NAMED(doubles) piece = *(const NAMED(doubles) *)values;
    if (shift) piece -= *(const NAMED(doubles) *)(shift + k);
    if (scales) piece *= *(const NAMED(doubles) *)(scales + k);
    *(reals *)(to + k) = __builtin_convertvector(piece * scale, reals);
}

INLINE void NAMED(convert_rows)(int is_double, const tile_matrix *source, const double *shift,
                                const double *scales, double scale, const tile_operand *rows) {
    const tile_matrix x = *source;
    const ptrdiff_t size = is_double ? 8 : 4, stride = rows->stride;
    const int has_pieces = x.column_step == size && x.n_columns >= PIECE;
    /* Rows come from memory at half the speed, unless they are asked for some kilobytes ahead. */
    const ptrdiff_t ahead = (1 + 4096 / (x.n_columns * size + 1)) * x.row_step;
    const char *from = x.data;
    real *to = rows->values;
    for (ptrdiff_t i = 0; i < x.n_rows; i++, from += x.row_step, to += stride) {
        if (x.n_columns % WIDTH) store(to + x.n_columns / WIDTH * WIDTH, splat(0));
        if (!has_pieces) {
            for (ptrdiff_t k = 0; k < x.n_columns; k++) {
                const char *at = from + k * x.column_step;
                const double value = is_double ? *(const double *)at : *(const float *)at;
                to[k] = (value - (shift ? shift[k] : 0)) * (scales ? scales[k] : 1) * scale;
            }
            continue;
        }
        for (ptrdiff_t k = 0; k < x.n_columns - PIECE; k += PIECE) {
            __builtin_prefetch(from + ahead + k * size);
            NAMED(convert_piece)(is_double, from, shift, scales, scale, to, k);
        }
        /* The last piece may overlap the one before. */
        __builtin_prefetch(from + ahead + (x.n_columns - 1) * size);
        NAMED(convert_piece)(is_double, from, shift, scales, scale, to, x.n_columns - PIECE);
    }
}

static TARGET void NAMED(convert)(const tile_matrix *source, const double *shift,
                                  const double *scales, double scale, const tile_operand *rows) {
    const ptrdiff_t n_rows = source->n_rows, n_columns = source->n_columns, stride = rows->stride;
    real *const values = rows->values, *const biases = rows->biases;
    if (source->is_double) NAMED(convert_rows)(1, source, shift, scales, scale, rows);
    else NAMED(convert_rows)(0, source, shift, scales, scale, rows);

    for (ptrdiff_t i = 0; biases && i < n_rows; i += WIDTH) {
        const ptrdiff_t count = LEAST(WIDTH, n_rows - i);
        vec norms = {0};
        for (ptrdiff_t first = 0; first < n_columns; first += RUN) {
            vec squares[WIDTH] = {{0}};
            for (ptrdiff_t k = first; k < LEAST(n_columns, first + RUN); k += WIDTH)
                UNROLLED for (int r = 0; r < WIDTH; r++) {
                    const vec terms = load(values + (i + LEAST(r, count - 1)) * stride + k);
                    squares[r] += terms * terms;
                }
            norms += NAMED(totals)(squares);
        }
        if (count == WIDTH) store(biases + i, norms * (real)-0.5);
        else for (int r = 0; r < count; r++) biases[i + r] = norms[r] * (real)-0.5;
    }
}

static TARGET void NAMED(transpose)(const void *in_, ptrdiff_t in_stride, ptrdiff_t n_rows,
                                    ptrdiff_t n_columns, void *out_, ptrdiff_t out_stride) {
    const real *in = in_;
    real *out = out_;
    const ptrdiff_t whole_rows = n_rows - n_rows % WIDTH;
    const ptrdiff_t whole_columns = n_columns - n_columns % WIDTH;
    for (ptrdiff_t j = 0; j < whole_columns; j += WIDTH)
        for (ptrdiff_t i = 0; i < whole_rows; i += WIDTH) {
            vec square[WIDTH];
            UNROLLED for (int r = 0; r < WIDTH; r++) square[r] = load(in + (i + r) * in_stride + j);
            NAMED(transpose_square)(square);
            UNROLLED for (int r = 0; r < WIDTH; r++) store(out + (j + r) * out_stride + i, square[r]);
        }
    for (ptrdiff_t j = whole_rows < n_rows ? 0 : whole_columns; j < n_columns; j++)
        for (ptrdiff_t i = j < whole_columns ? whole_rows : 0; i < n_rows; i++)
            out[j * out_stride + i] = in[i * in_stride + j];
}

/* The register tile: adds n_terms terms to each of n_rows x LANES sums. */
INLINE void NAMED(accumulate)(vec sums[TILE_ROWS][TILE_VECTORS], tile_sum sum, int n_rows,
                              const real *const rows[TILE_ROWS], ptrdiff_t first, ptrdiff_t step,
                              const real *panel, ptrdiff_t panel_step, ptrdiff_t n_terms,
                              int reads_ahead) {
    _Pragma("GCC unroll 2")
    for (ptrdiff_t k = first; n_terms > 0; n_terms--, k += step, panel += panel_step) {
        if (reads_ahead) __builtin_prefetch((const char *)(rows[0] + k) + 96);
        EACH_SUM(n_rows)
            sums[r][v] = NAMED(add_term)(sums[r][v], sum, splat(rows[r][k]), load(panel + v * WIDTH));
    }
}

/* Rows against panels, with the formula as constants, so that it is applied in registers. */
INLINE int NAMED(tiles)(tile_sum sum, tile_map map, int whole_degree, int drop_constant,
                        const NAMED(constants) *c, const tile_operand *rows,
                        const tile_operand *panels, ptrdiff_t n_features, real *out,
                        ptrdiff_t out_stride) {
    const ptrdiff_t n_rows = rows->count, n_lanes = panels->count, stride = panels->stride;
    const real *const row_values = rows->values, *const row_biases = rows->biases;
    const real *const lane_values = panels->values, *const lane_biases = panels->biases;
    const ptrdiff_t fitting = CACHED_PANEL_BYTES / (stride * LANES * sizeof(real));
    const ptrdiff_t cached = LANES * (fitting ? fitting : 1);
    vec unless_infinite = {0};

    for (ptrdiff_t start = 0; start < n_lanes; start += cached)
    for (ptrdiff_t i = 0; i < n_rows; i += TILE_ROWS) {
        const real *row[TILE_ROWS];
        real bias[TILE_ROWS];
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) { /* a short tile repeats its last row */
            row[r] = row_values + LEAST(i + r, n_rows - 1) * rows->stride;
            bias[r] = tile_takes_biases(sum) ? row_biases[LEAST(i + r, n_rows - 1)] : 0;
        }
        for (ptrdiff_t j = start; j < LEAST(n_lanes, start + cached); j += LANES) {
            const real *panel = lane_values + j * stride;
            vec sums[TILE_ROWS][TILE_VECTORS];
            EACH_SUM(TILE_ROWS)
                sums[r][v] = sum == SUM_EXPANDED ? bias[r] + load(lane_biases + j + v * WIDTH)
                                                 : splat(0);
            NAMED(accumulate)(sums, sum, TILE_ROWS, row, 0, 1, panel, LANES,
                              LEAST(n_features, RUN), 0);
            for (ptrdiff_t k = RUN; k < n_features; k += RUN) {
                volatile vec so_far[TILE_ROWS][TILE_VECTORS]; /* kept out of the registers */
                EACH_SUM(TILE_ROWS) so_far[r][v] = sums[r][v], sums[r][v] = splat(0);
                NAMED(accumulate)(sums, sum, TILE_ROWS, row, k, 1, panel + k * LANES, LANES,
                                  LEAST(n_features - k, RUN), 0);
                EACH_SUM(TILE_ROWS) sums[r][v] += so_far[r][v];
            }

            real edge[TILE_ROWS * LANES], *corner = out + i * out_stride + j;
            const int is_whole = i + TILE_ROWS <= n_rows && j + LANES <= n_lanes;
            real *to = is_whole ? corner : edge;
            const ptrdiff_t to_stride = is_whole ? out_stride : LANES;
            vec checks[TILE_VECTORS] = {{0}};
            EACH_SUM(TILE_ROWS) {
                if (sum == SUM_TANIMOTO)
                    sums[r][v] = NAMED(tanimoto)(
                        sums[r][v], -2 * (bias[r] + load(lane_biases + j + v * WIDTH)));
                vec value = NAMED(value)(sums[r][v], c, map, whole_degree, drop_constant);
                if (!tile_decays(map)) checks[v] += value * 0;
                store(to + r * to_stride + v * WIDTH, value);
            }
            if (!tile_decays(map))
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++) unless_infinite += checks[v];
            for (ptrdiff_t r = 0; !is_whole && r < LEAST(TILE_ROWS, n_rows - i); r++)
                memcpy(corner + r * out_stride, edge + r * LANES,
                       LEAST(LANES, n_lanes - j) * sizeof(real));
        }
    }
    return NAMED(total)(unless_infinite) == 0;
}

static TARGET int NAMED(map)(const tile_formula *formula, void *sums, ptrdiff_t count) {
    const NAMED(constants) c = NAMED(constants_of)(formula);
    const tile_formula f = *formula;
    vec unless_infinite = {0};
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        real edge[WIDTH], *at = (real *)sums + i, *whole = i + WIDTH <= count ? at : edge;
        for (int k = 0; whole == edge && k < WIDTH; k++) edge[k] = at[LEAST(k, count - i - 1)];
        vec value = NAMED(value)(load(whole), &c, f.map, c.whole_degree, f.drop_constant);
        unless_infinite += value * 0;
        store(whole, value);
        if (whole == edge) memcpy(at, edge, (count - i) * sizeof(real));
    }
    return NAMED(total)(unless_infinite) == 0;
}

/* The formulas that are applied in registers: name, sum, map, whole degree and drop_constant.
 * The first that matches is taken. Any other formula is mapped after its sums are stored, so each
 * sum needs a line with MAP_NONE. */
#define EACH_FUSED(X)                                                                            \
    X(gaussian, SUM_EXPANDED, MAP_EXP, 0, 0)                                                     \
    X(gaussian_minus_one, SUM_EXPANDED, MAP_EXP, 0, 1)                                           \
    X(gaussian_direct, SUM_SQUARES, MAP_EXP, 0, 0)                                               \
    X(laplacian, SUM_ABSOLUTE, MAP_EXP, 0, 0)                                                    \
    X(chi2, SUM_CHI2, MAP_EXP, 0, 0)                                                             \
    X(matern12, SUM_SQUARES, MAP_MATERN, 1, 0)                                                   \
    X(matern32, SUM_EXPANDED, MAP_MATERN, 3, 0)                                                  \
    X(matern52, SUM_EXPANDED, MAP_MATERN, 5, 0)                                                  \
    X(cubic, SUM_PRODUCTS, MAP_POWER, 3, 0)                                                      \
    X(polynomial, SUM_PRODUCTS, MAP_POWER, c.whole_degree, 0)                                    \
    X(products, SUM_PRODUCTS, MAP_NONE, 0, 0)                                                    \
    X(expanded, SUM_EXPANDED, MAP_NONE, 0, 0)                                                    \
    X(squares, SUM_SQUARES, MAP_NONE, 0, 0)                                                      \
    X(chi2_sums, SUM_CHI2, MAP_NONE, 0, 0)                                                       \
    X(tanimotos, SUM_TANIMOTO, MAP_NONE, 0, 0)                                                   \
    X(absolutes, SUM_ABSOLUTE, MAP_NONE, 0, 0)

/* Each gets a function, and so the registers, to itself. */
#define DEFINE(name, SUM, MAP, DEGREE, DROP)                                                     \
    static __attribute__((noinline)) TARGET int NAMED(name)(                                     \
        const tile_formula *formula, const tile_operand *rows, const tile_operand *panels,       \
        ptrdiff_t n_features, void *out, ptrdiff_t out_stride) {                                 \
        NAMED(constants) c = NAMED(constants_of)(formula);                                       \
        if (SUM == SUM_EXPANDED) c.factor = splat(1);                                            \
        if (MAP == MAP_POWER && c.whole_degree < 1) __builtin_unreachable();                     \
        return NAMED(tiles)(SUM, MAP, DEGREE, DROP, &c, rows, panels, n_features, out,           \
                            out_stride);                                                         \
    }
EACH_FUSED(DEFINE)

static TARGET int NAMED(evaluate)(const tile_formula *f, const tile_operand *rows,
                                  const tile_operand *panels, ptrdiff_t n_features, void *out,
                                  ptrdiff_t out_stride) {
    const NAMED(constants) c = NAMED(constants_of)(f);
    const int whole_degree = c.whole_degree;
#define TRY(name, SUM, MAP, DEGREE, DROP)                                                        \
    if (f->sum == SUM && f->map == MAP && (MAP == MAP_NONE || !f->drop_constant == !DROP) &&     \
        (MAP == MAP_NONE || MAP == MAP_EXP || (whole_degree && whole_degree == DEGREE)))         \
        return NAMED(name)(f, rows, panels, n_features, out, out_stride);
    EACH_FUSED(TRY)

    tile_formula unmapped = *f;
    unmapped.map = MAP_NONE;
    NAMED(evaluate)(&unmapped, rows, panels, n_features, out, out_stride);
    int finite = 1;
    for (ptrdiff_t i = 0; i < rows->count; i++)
        finite &= NAMED(map)(f, (real *)out + i * out_stride, panels->count);
    return finite;
}

INLINE void NAMED(multiply_columns)(int n_columns, const real *left, ptrdiff_t column_step,
                                    ptrdiff_t row_step, const real *in, ptrdiff_t in_stride,
                                    ptrdiff_t n_rows, ptrdiff_t n_lanes, real *out,
                                    ptrdiff_t out_stride) {
    const real *column[TILE_ROWS];
    UNROLLED for (int r = 0; r < n_columns; r++) column[r] = left + r * column_step;
    for (ptrdiff_t j = 0; j < n_lanes; j += LANES) {
        vec sums[TILE_ROWS][TILE_VECTORS];
        /* With many columns, neither `left` nor `out` stays in the cache. */
        EACH_SUM(n_columns) {
            sums[r][v] = splat(0);
            if (v * VECTOR_BYTES % 64 == 0) __builtin_prefetch(out + r * out_stride + j + v * WIDTH);
        }
        NAMED(accumulate)(sums, SUM_PRODUCTS, n_columns, column, 0, row_step, in + j, in_stride,
                          n_rows, 1);
        EACH_SUM(n_columns) {
            real *to = out + r * out_stride + j + v * WIDTH;
            store(to, load(to) + sums[r][v]);
        }
    }
}

static TARGET void NAMED(multiply)(const void *left, ptrdiff_t column_step, ptrdiff_t row_step,
                                   ptrdiff_t n_columns, const void *in, ptrdiff_t in_stride,
                                   ptrdiff_t n_rows, ptrdiff_t n_lanes, void *out,
                                   ptrdiff_t out_stride) {
#define COLUMNS(n)                                                                               \
    case n:                                                                                      \
        NAMED(multiply_columns)(n, (const real *)left + c * column_step, column_step, row_step,  \
                                in, in_stride, n_rows, n_lanes, (real *)out + c * out_stride,    \
                                out_stride);                                                     \
        c += n;                                                                                  \
        break;
    /* Even shares: a tile of one or two columns would wait on its own additions. */
    for (ptrdiff_t c = 0, tiles = (n_columns + TILE_ROWS - 1) / TILE_ROWS; tiles > 0; tiles--)
        switch ((n_columns - c) / tiles) {
            COLUMNS(1) COLUMNS(2) COLUMNS(3) COLUMNS(4) COLUMNS(5) COLUMNS(6)
        }
}

static TARGET void NAMED(scatter)(const ptrdiff_t *targets, const double *weights, const void *in,
                                  ptrdiff_t in_stride, ptrdiff_t n_rows, ptrdiff_t n_lanes,
                                  void *out, ptrdiff_t out_stride) {
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        const real *from = (const real *)in + r * in_stride, weight = weights[r];
        real *to = (real *)out + targets[r] * out_stride;
        for (ptrdiff_t j = 0; j < n_lanes; j += LANES)
            UNROLLED for (int v = 0; v < LANES; v += WIDTH)
                store(to + j + v, load(to + j + v) + weight * load(from + j + v));
    }
}

static TARGET void NAMED(nearest)(const double *norms, double margin, ptrdiff_t first,
                                  const void *in, ptrdiff_t in_stride, ptrdiff_t n_rows,
                                  ptrdiff_t n_lanes, void *least, void *which) {
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        const real *from = (const real *)in + r * in_stride, norm = norms[r];
        const vec label = splat(first + r);
        for (ptrdiff_t j = 0; j < n_lanes; j += WIDTH) {
            real *best = (real *)least + j, *owner = (real *)which + j;
            vec distance = norm - 2 * load(from + j);
            bits is_nearer = (bits)(distance + (real)margin < load(best));
            store(best, choose(is_nearer, distance, load(best)));
            store(owner, choose(is_nearer, label, load(owner)));
        }
    }
}

static TARGET void NAMED(above)(const void *row_floors, const void *lane_floors, const void *in,
                                ptrdiff_t in_stride, ptrdiff_t n_rows, ptrdiff_t n_lanes,
                                uint64_t *masks) {
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        const real *from = (const real *)in + r * in_stride;
        const vec own = splat(((const real *)row_floors)[r]);
        uint64_t mask = 0;
        for (ptrdiff_t j = 0; j < n_lanes; j += LANES)
            UNROLLED for (int v = 0; v < LANES; v += WIDTH) {
                vec floor = NAMED(lesser)(own, load((const real *)lane_floors + j + v));
                mask |= NAMED(signs)(floor - load(from + j + v)) << (j + v);
            }
        masks[r] = mask;
    }
}

static const tile_functions NAMED(functions) = {
    sizeof(real),    WIDTH,       LANES,           NAMED(convert), NAMED(transpose),
    NAMED(evaluate), NAMED(map),  NAMED(multiply), NAMED(scatter), NAMED(nearest),
    NAMED(above),    NAMED(dot),  NAMED(distance), NAMED(pair),    NAMED(symmetric),
    NAMED(recur),    NAMED(relax)};
