// The loops that kernels/cpu/rows.h describes.
#include "kernels/cpu/rows.h"

#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/library.h"

// Types that hold the square of any difference, and a variance below which squares may have been
// lost.
typedef double wide_f32;
typedef long double wide_f64;
#define LEAST_VARIANCE_f32 0x1p-100
#define LEAST_VARIANCE_f64 0x1p-960

#define T f32
#include "kernels/cpu/simd/rows.inc"
#undef T
#define T f64
#include "kernels/cpu/simd/rows.inc"
#undef T

#define FOLDS(way, T)                                                                              \
  { way##_sum_##T, way##_prod_##T, way##_max_##T, way##_min_##T }
#define LOOPS(T)                                                                                   \
  {                                                                                                \
    FOLDS(rows, T), FOLDS(columns, T), rows_squares_##T, softmax_##T, softmax_columns_##T,         \
        layer_norm_##T                                                                             \
  }

const ty_rows TY_SIMD_NAME(ty_rows) = {LOOPS(f32), LOOPS(f64)};
