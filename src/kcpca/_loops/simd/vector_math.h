/* Vectors, and the kernel functions on them, for one instruction set and precision. */

#define WIDTH (VECTOR_BYTES / BY_PRECISION(4, 8))
#define LANES (WIDTH * TILE_VECTORS)
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define INLINE static inline __attribute__((always_inline)) TARGET
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#define vec NAMED(vec)
#define bits NAMED(bits)
#define load NAMED(load)
#define store NAMED(store)
#define splat NAMED(splat)
#define choose NAMED(choose)
#define absolute NAMED(absolute)

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef BY_PRECISION(uint32_t, uint64_t) bits __attribute__((vector_size(VECTOR_BYTES)));
typedef vec NAMED(unaligned) __attribute__((aligned(sizeof(real)), may_alias));

INLINE vec load(const real *from) { return *(const NAMED(unaligned) *)from; }
INLINE void store(real *to, vec v) { *(NAMED(unaligned) *)to = v; }
INLINE vec splat(real value) { return value - (vec){0}; }
INLINE vec choose(bits mask, vec a, vec b) { return (vec)((mask & (bits)a) | (~mask & (bits)b)); }
INLINE vec absolute(vec v) { return (vec)((bits)v & ~(bits)splat(-0.0)); }

#ifdef EXTREME
INLINE vec NAMED(lesser)(vec a, vec b) { return EXTREME(min)(a, b); }
INLINE vec NAMED(greater)(vec a, vec b) { return EXTREME(max)(a, b); }
#else
INLINE vec NAMED(lesser)(vec a, vec b) { return choose((bits)(a < b), a, b); }
INLINE vec NAMED(greater)(vec a, vec b) { return choose((bits)(a > b), a, b); }
#endif

/* The sign bits, the first lane's lowest. */
INLINE uint64_t NAMED(signs)(vec v) {
#ifdef SIGNS
    return SIGNS(v);
#else
    uint64_t mask = 0;
    UNROLLED for (int i = 0; i < WIDTH; i++)
        mask |= (uint64_t)(((bits)v)[i] >> BY_PRECISION(31, 63)) << i;
    return mask;
#endif
}

INLINE vec NAMED(add_term)(vec total, tile_sum sum, vec x, vec y) {
    if (sum == SUM_SQUARES) return total - (x - y) * (x - y);
    if (sum == SUM_CHI2)
        return total - (x - y) * ((x - y) / (x + (y + BY_PRECISION(FLT_MIN, DBL_MIN))));
    return sum == SUM_ABSOLUTE ? total - absolute(x - y) : total + x * y;
}

INLINE vec NAMED(tanimoto)(vec product, vec both_squares) {
    const vec either = both_squares - product;
    return choose((bits)(either == 0), splat(1), product / either);
}

INLINE real NAMED(total)(vec v) {
    real terms[WIDTH];
    store(terms, v);
    UNROLLED for (int half = WIDTH / 2; half > 0; half /= 2)
        UNROLLED for (int i = 0; i < half; i++) terms[i] += terms[i + half];
    return terms[0];
}

/* Transposes WIDTH vectors, by swapping ever larger blocks across the diagonal. */
#if WIDTH == 2
#define EACH_LANE(f, s) f(0, s), f(1, s)
#elif WIDTH == 4
#define EACH_LANE(f, s) f(0, s), f(1, s), f(2, s), f(3, s)
#elif WIDTH == 8
#define EACH_LANE(f, s) f(0, s), f(1, s), f(2, s), f(3, s), f(4, s), f(5, s), f(6, s), f(7, s)
#else
#define EACH_LANE(f, s)                                                                          \
    f(0, s), f(1, s), f(2, s), f(3, s), f(4, s), f(5, s), f(6, s), f(7, s), f(8, s), f(9, s),    \
        f(10, s), f(11, s), f(12, s), f(13, s), f(14, s), f(15, s)
#endif
#define UPPER_LANE(i, s) ((i) & (s) ? WIDTH + (i) - (s) : (i))
#define LOWER_LANE(i, s) ((i) & (s) ? WIDTH + (i) : (i) + (s))
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif
#define SWAP_BLOCKS(v, s)                                                                        \
    UNROLLED for (int i = 0; i < WIDTH; i++) if (!(i & s)) {                                     \
        vec upper = v[i], lower = v[i + s];                                                      \
        v[i] = SHUFFLE(upper, lower, EACH_LANE(UPPER_LANE, s));                                  \
        v[i + s] = SHUFFLE(upper, lower, EACH_LANE(LOWER_LANE, s));                              \
    }

INLINE void NAMED(transpose_square)(vec v[WIDTH]) {
    SWAP_BLOCKS(v, 1)
#if WIDTH > 2
    SWAP_BLOCKS(v, 2)
#endif
#if WIDTH > 4
    SWAP_BLOCKS(v, 4)
#endif
#if WIDTH > 8
    SWAP_BLOCKS(v, 8)
#endif
}
#undef EACH_LANE

/* Lane r is the sum of the lanes of v[r]. */
INLINE vec NAMED(totals)(vec v[WIDTH]) {
    NAMED(transpose_square)(v);
    UNROLLED for (int half = WIDTH / 2; half > 0; half /= 2)
        UNROLLED for (int r = 0; r < half; r++) v[r] += v[r + half];
    return v[0];
}

#define EXPONENT_BIAS BY_PRECISION(127, 1023)
#define LOG2_E 1.4426950408889634
#define TWO_LOG2_E (2 * LOG2_E)

/* A tile_formula's numbers as vectors. Sums below `lowest` underflow an exponential. */
typedef struct {
    vec factor, coef0, lowest;
    double degree;
    int whole_degree; /* 0 if the degree is not a modest positive integer */
} NAMED(constants);

INLINE NAMED(constants) NAMED(constants_of)(const tile_formula *formula) {
    double degree = formula->degree, lowest = -EXPONENT_BIAS / formula->factor;
    NAMED(constants) c = {splat(formula->factor), splat(formula->coef0),
                          splat(formula->factor > 0 ? lowest : -1), degree,
                          degree >= 1 && degree <= 64 && degree == (int)degree ? (int)degree : 0};
    return c;
}

/* 2^t, or 2^t - 1, for t = factor s and s <= 0. With t = n + f and n whole, 2^n is built from
 * its bits and (2^f - 1) / f is a Chebyshev interpolant on [-1/2, 1/2]. The relative error of
 * either form is below 7e-7 in float32 and 2e-15 in float64, given t. */
INLINE vec NAMED(exp2)(vec s, vec factor, vec lowest, int minus_one) {
#if BY_PRECISION(1, 0)
    static const real terms[] = {0.0013381302537320797, 0.009666368515385448, 0.05550381013796457,
                                 0.2402234903802036, 0.6931471805599453};
#else
    static const real terms[] = {
        7.070977866508138e-09,  1.0205905413765595e-07, 1.3215451633221434e-06,
        1.5252672924850737e-05, 0.00015403530424776529, 0.0013333558200794592,
        0.009618129107618665,   0.05550410866465167,    0.24022650695910075,
        0.6931471805599462};
#endif
    /* Adding this rounds to a whole number, and leaves its biased exponent in the low bits. */
    const real rounder = BY_PRECISION(0x1.8p23, 0x1.8p52) + EXPONENT_BIAS;
    s = NAMED(lesser)(NAMED(greater)(s, lowest), splat(0));
    vec rounded = s * factor + rounder;
    vec f = s * factor - (rounded - rounder);
    vec whole = (vec)((bits)rounded << BY_PRECISION(23, 52));
    /* The long series is taken as odd and even powers: two short chains overlap better. */
    enum { COUNT = sizeof terms / sizeof *terms, CHAINS = BY_PRECISION(1, 2) };
    vec step = CHAINS == 2 ? f * f : f, chain[2] = {splat(terms[0]), splat(terms[1])};
    UNROLLED for (int i = CHAINS; i < COUNT; i++)
        chain[i % CHAINS] = chain[i % CHAINS] * step + terms[i];
    vec series = CHAINS == 2 ? chain[0] * f + chain[1] : chain[0];
    return series * (whole * f) + (minus_one ? whole - 1 : whole);
}

/* (1 + a r + b r^2) e^-r, or that less 1, for the orders 1/2, 3/2 and 5/2. */
INLINE vec NAMED(matern)(vec square, int twice_order, int minus_one) {
    const real a = twice_order > 1, b = twice_order > 3 ? 1.0 / 3 : 0;
    real roots[WIDTH];
    store(roots, NAMED(greater)(NAMED(lesser)(square, splat(1e6)), splat(0)));
    UNROLLED for (int i = 0; i < WIDTH; i++) roots[i] = BY_PRECISION(sqrtf, sqrt)(roots[i]);
    const vec r = load(roots);
    const vec fall = NAMED(exp2)(-r, splat(LOG2_E), splat(-EXPONENT_BIAS / LOG2_E), 0);
    const vec value = twice_order == 1 ? fall : (1 + r * (a + r * b)) * fall;
    if (!minus_one) return value;
    /* Near 0, that would cancel: take what the series of e^r has beyond the polynomial. */
    vec beyond = splat(1);
    UNROLLED for (int n = BY_PRECISION(9, 15); n > 3; n--) beyond = 1 + beyond * r * (real)(1.0 / n);
    beyond = r * (1 - a + r * ((real)0.5 - b + r * beyond * (real)(1.0 / 6)));
    return choose((bits)(r < (real)0.5), -beyond * fall, value - 1);
}

INLINE vec NAMED(tanh)(vec t) {
    vec m = NAMED(exp2)(-absolute(t), splat(TWO_LOG2_E), splat(-EXPONENT_BIAS / TWO_LOG2_E), 1);
    vec unless_infinite = t * 0; /* NaN marks a sum that overflowed */
    return (vec)((bits)absolute(m / (m + 2)) | ((bits)t & (bits)splat(-0.0))) + unless_infinite;
}

INLINE vec NAMED(tanh_less_one)(vec t) {
    vec e = NAMED(exp2)(-absolute(t), splat(TWO_LOG2_E), splat(-EXPONENT_BIAS / TWO_LOG2_E), 0);
    return -2 * choose((bits)(t > 0), e, splat(1)) / (1 + e) + t * 0;
}

INLINE vec NAMED(power)(vec t, const NAMED(constants) *c, int whole_degree, int drop_constant) {
    vec base = t + c->coef0, result = drop_constant ? t : base, constant = c->coef0;
    for (int i = 1; i < whole_degree; i++) {
        result = drop_constant ? result * base + t * constant : result * base;
        constant *= c->coef0;
    }
    if (!whole_degree)
        for (int i = 0; i < WIDTH; i++)
            result[i] = drop_constant ? pow(constant[i], c->degree) *
                                            expm1(c->degree * log1p(t[i] / constant[i]))
                                      : pow(base[i], c->degree);
    return result;
}

INLINE vec NAMED(value)(vec s, const NAMED(constants) *c, tile_map map, int whole_degree,
                        int drop_constant) {
    vec t = s * c->factor;
    switch (map) {
    case MAP_EXP:
        return NAMED(exp2)(s, c->factor, c->lowest, drop_constant);
    case MAP_MATERN:
        return NAMED(matern)(-t, whole_degree, drop_constant);
    case MAP_POWER:
        return NAMED(power)(t, c, whole_degree, drop_constant);
    case MAP_TANH:
        s = NAMED(tanh)(t + c->coef0);
        return drop_constant ? NAMED(tanh)(t) * (1 - s * NAMED(tanh)(c->coef0)) : s;
    case MAP_TANH_LESS_ONE:
        return NAMED(tanh_less_one)(t + c->coef0);
    default:
        return s;
    }
}
