// The loops that kernels/cpu/rows.h describes.
#include "kernels/cpu/rows.h"

#include "kernels/cpu/simd/library.h"

#define T f32
#include "kernels/cpu/simd/rows.inc"
#undef T
#define T f64
#include "kernels/cpu/simd/rows.inc"
#undef T

#define FOLDS(way, T)                                                                              \
  { way##_sum_##T, way##_prod_##T, way##_max_##T, way##_min_##T }
#define LOOPS(T)                                                                                   \
  { FOLDS(rows, T), FOLDS(columns, T), softmax_##T, layer_norm_##T }

const ty_rows TY_SIMD_NAME(ty_rows) = {LOOPS(f32), LOOPS(f64)};
