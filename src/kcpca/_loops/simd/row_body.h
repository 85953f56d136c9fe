/* Functions with the columns of a row in the lanes, for one instruction set and precision. */

INLINE vec NAMED(read)(int is_double, const void *row, ptrdiff_t k) {
    vec values;
    UNROLLED for (int v = 0; v < WIDTH; v++)
        values[v] = is_double ? ((const double *)row)[k + v] : ((const float *)row)[k + v];
    return values;
}

INLINE real NAMED(between)(tile_sum sum, int is_double, const void *a, const void *b,
                           ptrdiff_t n_columns) {
#define ADD_VECTOR(to, k)                                                                        \
    to = NAMED(add_term)(to, sum, NAMED(read)(is_double, a, k), NAMED(read)(is_double, b, k))
#define ENTRY(row) splat(is_double ? ((const double *)row)[k] : ((const float *)row)[k])
    vec sums[4] = {{0}}, rest = {0};
    ptrdiff_t k = 0;
    for (; k + 4 * WIDTH <= n_columns; k += 4 * WIDTH)
        UNROLLED for (int v = 0; v < 4; v++) ADD_VECTOR(sums[v], k + v * WIDTH);
    for (; k + WIDTH <= n_columns; k += WIDTH) ADD_VECTOR(sums[0], k);
    for (; k < n_columns; k++) rest = NAMED(add_term)(rest, sum, ENTRY(a), ENTRY(b));
    return NAMED(total)((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest[0];
}

static TARGET double NAMED(dot)(const void *a, const void *b, ptrdiff_t n_columns) {
    return NAMED(between)(SUM_PRODUCTS, BY_PRECISION(0, 1), a, b, n_columns);
}

static TARGET double NAMED(distance)(const void *a, const void *b, int is_double,
                                     ptrdiff_t n_columns) {
    return 0 - (is_double ? NAMED(between)(SUM_SQUARES, 1, a, b, n_columns)
                          : NAMED(between)(SUM_SQUARES, 0, a, b, n_columns));
}

/* With the first WIDTH of the rows. */
INLINE vec NAMED(pair_by)(tile_sum sum, const real *one, const real *rows, ptrdiff_t n_rows,
                          ptrdiff_t stride, ptrdiff_t n_columns) {
    vec sums[WIDTH] = {{0}};
    for (ptrdiff_t k = 0; k < n_columns; k += WIDTH)
        UNROLLED for (int r = 0; r < WIDTH; r++)
            sums[r] = NAMED(add_term)(sums[r], sum, load(one + k),
                                      load(rows + LEAST(r, n_rows - 1) * stride + k));
    return NAMED(totals)(sums);
}

static TARGET void NAMED(pair)(tile_sum sum, const void *one, const tile_operand *rows,
                               ptrdiff_t n_columns, void *out) {
    const ptrdiff_t count = rows->count, stride = rows->stride;
    const real *const values = rows->values;
#define SUMS(sum) NAMED(pair_by)(sum, one, values + i * stride, count - i, stride, n_columns)
#define PAIR(sums) for (ptrdiff_t i = 0; i < count; i += WIDTH) store((real *)out + i, sums)
    switch (sum) { /* with no default, so that the compiler asks for each sum */
    case SUM_SQUARES: PAIR(SUMS(SUM_SQUARES)); break;
    case SUM_ABSOLUTE: PAIR(SUMS(SUM_ABSOLUTE)); break;
    case SUM_CHI2: PAIR(SUMS(SUM_CHI2)); break;
    case SUM_TANIMOTO:
        PAIR(NAMED(tanimoto)(SUMS(SUM_PRODUCTS), 2 * SUMS(SUM_PRODUCTS) - SUMS(SUM_SQUARES)));
        break;
    case SUM_PRODUCTS: case SUM_EXPANDED: PAIR(SUMS(SUM_PRODUCTS));
    }
}

static TARGET void NAMED(symmetric)(const void *matrix, ptrdiff_t order, ptrdiff_t share,
                                    ptrdiff_t n_shares, const void *in_, void *out_) {
    enum { ROWS = 4 }; /* that meet each vector of `in` and `out` together */
    const real *restrict in = in_;
    real *restrict out = memset(out_, 0, order * sizeof(real));
    for (ptrdiff_t i = share * ROWS; i < order; i += n_shares * ROWS) {
        const real *rows = (const real *)matrix + i * order;
        const ptrdiff_t first = LEAST(order, i + ROWS + (order - i - ROWS + WIDTH * ROWS) % WIDTH);
        vec sums[ROWS] = {{0}}, own[ROWS];
        UNROLLED for (int r = 0; r < ROWS; r++) own[r] = splat(in[LEAST(i + r, order - 1)]);
        for (ptrdiff_t j = first; j < order; j += WIDTH) {
            vec mirrored = load(out + j);
            UNROLLED for (int r = 0; r < ROWS; r++) {
                /* volatile, or GCC loads it once for each use */
                vec entries = *(const volatile NAMED(unaligned) *)(rows + r * order + j);
                sums[r] += entries * load(in + j);
                mirrored += entries * own[r];
            }
            store(out + j, mirrored);
        }
        UNROLLED for (int r = 0; r < ROWS; r++) if (i + r < order) {
            const real *row = rows + r * order;
            real sum = NAMED(total)(sums[r]) + row[i + r] * in[i + r];
            for (ptrdiff_t j = i + r + 1; j < first; j++)
                sum += row[j] * in[j], out[j] += row[j] * in[i + r];
            out[i + r] += sum;
        }
    }
}

static TARGET void NAMED(recur)(const tile_graph *graph, const tile_recurrence *step,
                                ptrdiff_t first, ptrdiff_t stop) {
    enum { VECTORS = 64 / VECTOR_BYTES }; /* a cache line */
    const real *in = step->in, *weights = step->weights, *drive = step->drive, *gains = step->gains;
    const real a = step->factors[0], b = step->factors[1], c = step->factors[2];
    const int32_t *targets = graph->targets;
    const ptrdiff_t n_lanes = step->n_lanes;
    for (ptrdiff_t i = first; i < stop; i++)
        for (ptrdiff_t j = 0; j < n_lanes; j += VECTORS * WIDTH) {
            vec sums[2][VECTORS] = {{{0}}}; /* two chains of additions overlap */
            ptrdiff_t e = graph->starts[i];
#define ADD_EDGE(chain)                                                                          \
    UNROLLED for (int v = 0; v < VECTORS; v++)                                                   \
        sums[chain][v] += weights[e + chain] * load(in + targets[e + chain] * n_lanes + j + v * WIDTH);
            for (; e + 1 < graph->starts[i + 1]; e += 2) { ADD_EDGE(0) ADD_EDGE(1) }
            if (e < graph->starts[i + 1]) { ADD_EDGE(0) }
            UNROLLED for (int v = 0; v < VECTORS; v++) {
                const ptrdiff_t at = i * n_lanes + j + v * WIDTH;
                real *out = (real *)step->out + at;
                vec sum = a * (sums[0][v] + sums[1][v]) + b * load(in + at) + c * load(out);
                store(out, drive ? sum + load(gains + j + v * WIDTH) * load(drive + at) : sum);
            }
        }
}

static TARGET int NAMED(relax)(const tile_graph *graph, ptrdiff_t node, void *lengths) {
    enum { VECTORS = PATH_LANES / WIDTH };
    real *own = (real *)lengths + node * PATH_LANES;
    vec best[VECTORS];
    UNROLLED for (int v = 0; v < VECTORS; v++) best[v] = load(own + v * WIDTH);
    for (ptrdiff_t e = graph->starts[node]; e < graph->starts[node + 1]; e++) {
        const real *other = (const real *)lengths + (ptrdiff_t)graph->targets[e] * PATH_LANES;
        const vec weight = splat(graph->weights[e]);
        UNROLLED for (int v = 0; v < VECTORS; v++)
            best[v] = NAMED(lesser)(best[v], load(other + v * WIDTH) + weight);
    }
    bits is_shorter = {0};
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        is_shorter |= (bits)(best[v] < load(own + v * WIDTH));
        store(own + v * WIDTH, best[v]);
    }
    return NAMED(signs)((vec)is_shorter) != 0;
}
