/* Builds the current instruction set in both precisions, and clears its settings. */

#define NAMED(name) PASTE(name, ISA, real)
#define real BY_PRECISION(float, double)

#define BY_PRECISION(float32, float64) float32
#include "vector_math.h"
#include "row_body.h"
#include "tile_body.h"
#undef BY_PRECISION

#define BY_PRECISION(float32, float64) float64
#include "vector_math.h"
#include "row_body.h"
#include "tile_body.h"
#undef BY_PRECISION

#undef ISA
#undef TARGET
#undef VECTOR_BYTES
#undef TILE_VECTORS
#undef EXTREME
#undef SIGNS
