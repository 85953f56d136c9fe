/* Builds the functions for each instruction set and precision. Function attributes name the
 * target, so the file needs no compiler flags of its own. */
#include "tile.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define PASTE_(a, b, c) a##_##b##_##c
#define PASTE(a, b, c) PASTE_(a, b, c)
#define INSTRUCTION_SET(isa) {#isa, &functions_##isa##_float, &functions_##isa##_double}

/* Each set gives: the bytes in a vector; the vectors across a tile, as many as leave the sums
 * in registers; and, if it has them, its max and min, which must return b where a is NaN,
 * and its way to collect the sign bits. */

#define ISA baseline
#define TARGET
#if defined(KCPCA_WIDE_BASELINE) /* AVX-512's shape, so that any processor can test it */
#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#else
#define VECTOR_BYTES 16
#define TILE_VECTORS 2
#if defined(__x86_64__)
#define EXTREME(op) BY_PRECISION(_mm_##op##_ps, _mm_##op##_pd)
#define SIGNS(v) BY_PRECISION(_mm_movemask_ps, _mm_movemask_pd)(v)
#endif
#endif
#include "tile_precisions.h"

#if defined(__x86_64__)

#define ISA avx2
#define TARGET __attribute__((target("avx2,fma")))
#define VECTOR_BYTES 32
#define TILE_VECTORS 2
#define EXTREME(op) BY_PRECISION(_mm256_##op##_ps, _mm256_##op##_pd)
#define SIGNS(v) BY_PRECISION(_mm256_movemask_ps, _mm256_movemask_pd)(v)
#include "tile_precisions.h"

#define ISA avx512
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,fma")))
#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#define EXTREME(op) BY_PRECISION(_mm512_##op##_ps, _mm512_##op##_pd)
#define SIGNS(v) BY_PRECISION(_mm512_movepi32_mask, _mm512_movepi64_mask)((__m512i)(v))
#include "tile_precisions.h"
#define MORE_SETS INSTRUCTION_SET(avx2), INSTRUCTION_SET(avx512)

#elif defined(__aarch64__)

#include <arm_neon.h>
#define ISA neon
#define TARGET
#define VECTOR_BYTES 16
#define TILE_VECTORS 4
#define EXTREME(op) BY_PRECISION(v##op##nmq_f32, v##op##nmq_f64)
#include "tile_precisions.h"
#define MORE_SETS INSTRUCTION_SET(neon)

#else
#define MORE_SETS
#endif

const tile_instruction_set *tile_supported(int index) {
    static const tile_instruction_set built[] = {INSTRUCTION_SET(baseline), MORE_SETS};
    int count = sizeof built / sizeof *built;
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    if (!(HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl"))) count = 2;
    if (!(HAS("avx2") && HAS("fma"))) count = 1;
#endif
    return index < count ? &built[index] : NULL;
}
