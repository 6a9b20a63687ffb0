#include "kernels/cpu/rows.h"

#include "kernels/cpu/simd/maths.h"

#define T f32
#include "kernels/cpu/simd/rows.inc"
#undef T
#define T f64
#include "kernels/cpu/simd/rows.inc"
#undef T

#define LOOPS(T)                                                                                   \
  { {fold_sum_##T, fold_prod_##T, fold_max_##T, fold_min_##T}, softmax_##T }

const ty_rows TY_SIMD_NAME(ty_rows) = {LOOPS(f32), LOOPS(f64)};
