/* The register tile and the vector functions: all that is particular to a processor.
 *
 * A tile is TILE_ROWS rows, broadcast one value at a time, against one panel. A panel holds
 * `tile_functions.lanes` rows transposed, so that each row has a vector lane to itself.
 * Untyped pointers are to the table's own precision, and strides count its elements. */
#ifndef KCPCA_TILE_H
#define KCPCA_TILE_H

#include <stddef.h>
#include <stdint.h>

enum { TILE_ROWS = 6, PATH_LANES = 32 };
enum { CACHED_PANEL_BYTES = 224 << 10 }; /* so many stay in the second-level cache */

/* What a tile sums over the columns. Distances are negated, ready for an exponential. */
typedef enum {
    SUM_PRODUCTS, /* x.y */
    SUM_EXPANDED, /* -|x - y|^2 / 2, as x.y and two biases: fast, but it cancels. Its factor is 1 */
    SUM_SQUARES,  /* -|x - y|^2, from differences */
    SUM_ABSOLUTE, /* -|x - y|_1 */
    SUM_CHI2,     /* -sum (x - y)^2 / (x + y), of entries that are not negative */
    SUM_TANIMOTO  /* x.y / (|x|^2 + |y|^2 - x.y), from the biases; 1 for two rows of zeros */
} tile_sum;

/* What it then makes of the sum s, with t = factor s. */
typedef enum {
    MAP_NONE,  /* s */
    MAP_EXP,   /* 2^t */
    MAP_MATERN, /* Matern's function of order degree / 2, at the root of -t */
    MAP_POWER, /* (t + coef0)^degree */
    MAP_TANH,  /* tanh(t + coef0) */
    MAP_TANH_LESS_ONE
} tile_map;

static inline int tile_takes_biases(tile_sum s) { return s == SUM_EXPANDED || s == SUM_TANIMOTO; }

/* Whether the map falls from 1 to 0 with a distance, so that its values are always finite. */
static inline int tile_decays(tile_map map) { return map == MAP_EXP || map == MAP_MATERN; }

typedef struct {
    tile_sum sum;
    tile_map map;
    int drop_constant; /* subtract the map's value at s = 0, without cancellation */
    double factor, coef0, degree;
} tile_formula;

/* A caller's array of either precision, with steps in bytes. */
typedef struct {
    char *data;
    ptrdiff_t n_rows, n_columns, row_step, column_step;
    int is_double;
} tile_matrix;

/* Converted rows, `stride` apart, or panels, each `stride` deep. A row's bias is -|x|^2 / 2. */
typedef struct {
    void *values, *biases;
    ptrdiff_t count, stride;
} tile_operand;

/* A sparse matrix in CSR form. */
typedef struct {
    const ptrdiff_t *starts;
    const int32_t *targets;
    const double *weights;
} tile_graph;

/* out = factors . (graph in, in, out) + gains drive, with a gain for each lane. A row of those
 * blocks fills whole cache lines. The weights stand for the graph's, and `drive` may be NULL. */
typedef struct {
    const void *weights, *in, *drive, *gains;
    void *out;
    const double *factors;
    ptrdiff_t n_lanes;
} tile_recurrence;

typedef struct {
    ptrdiff_t item_size, width, lanes; /* bytes a value, values a vector, rows a panel */

    /* rows = (source - shift) scales scale, padded with zeros to a multiple of `width`.
     * `shift` and `scales` have an entry for each column. They and `rows->biases` may be NULL. */
    void (*convert)(const tile_matrix *source, const double *shift, const double *scales,
                    double scale, const tile_operand *rows);

    /* out = in' */
    void (*transpose)(const void *in, ptrdiff_t in_stride, ptrdiff_t n_rows, ptrdiff_t n_columns,
                      void *out, ptrdiff_t out_stride);

    /* out[row, lane] = the formula's value. Returns whether all of them are finite. */
    int (*evaluate)(const tile_formula *formula, const tile_operand *rows,
                    const tile_operand *panels, ptrdiff_t n_features, void *out,
                    ptrdiff_t out_stride);

    /* Replaces sums by the formula's values. Returns whether all of them are finite. */
    int (*map)(const tile_formula *formula, void *sums, ptrdiff_t count);

    /* The next four work on whole panels: n_lanes is a multiple of `lanes`. */

    /* out[c, lane] += the sum over r of left[c column_step + r row_step] in[r, lane] */
    void (*multiply)(const void *left, ptrdiff_t column_step, ptrdiff_t row_step,
                     ptrdiff_t n_columns, const void *in, ptrdiff_t in_stride, ptrdiff_t n_rows,
                     ptrdiff_t n_lanes, void *out, ptrdiff_t out_stride);

    /* out[targets[r], lane] += weights[r] in[r, lane] */
    void (*scatter)(const ptrdiff_t *targets, const double *weights, const void *in,
                    ptrdiff_t in_stride, ptrdiff_t n_rows, ptrdiff_t n_lanes, void *out,
                    ptrdiff_t out_stride);

    /* Lowers least[lane] to norms[r] - 2 in[r, lane], and sets which[lane] to first + r,
     * wherever that gains more than `margin`. */
    void (*nearest)(const double *norms, double margin, ptrdiff_t first, const void *in,
                    ptrdiff_t in_stride, ptrdiff_t n_rows, ptrdiff_t n_lanes, void *least,
                    void *which);

    /* Sets bit `lane` of masks[r] if in[r, lane] is above its row's floor or its lane's. */
    void (*above)(const void *row_floors, const void *lane_floors, const void *in,
                  ptrdiff_t in_stride, ptrdiff_t n_rows, ptrdiff_t n_lanes, uint64_t *masks);

    /* The rest need no tile. */

    /* The product of two rows. */
    double (*dot)(const void *a, const void *b, ptrdiff_t n_columns);

    /* The squared distance between two rows, which need not have the table's precision. */
    double (*distance)(const void *a, const void *b, int is_double, ptrdiff_t n_columns);

    /* out[r] = the sum between one converted row and row r, with the columns in the lanes.
     * `out` has room for whole vectors. */
    void (*pair)(tile_sum sum, const void *one, const tile_operand *rows, ptrdiff_t n_columns,
                 void *out);

    /* out = one of n_shares that add up to matrix times in.
     * Only the entries i order + j with j >= i are read. */
    void (*symmetric)(const void *matrix, ptrdiff_t order, ptrdiff_t share, ptrdiff_t n_shares,
                      const void *in, void *out);

    /* One step, for some rows. */
    void (*recur)(const tile_graph *graph, const tile_recurrence *step, ptrdiff_t first,
                  ptrdiff_t stop);

    /* Shortens a node's PATH_LANES path lengths by way of its neighbours. Returns whether it did. */
    int (*relax)(const tile_graph *graph, ptrdiff_t node, void *lengths);
} tile_functions;

typedef struct {
    const char *name;
    const tile_functions *float32, *float64;
} tile_instruction_set;

/* The instruction sets that this processor runs, slowest first; NULL past the last. */
const tile_instruction_set *tile_supported(int index);

#endif
