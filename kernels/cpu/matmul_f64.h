// The vector loops of products of f64.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/matrix.h"

TY_SIMD_DECLARE(ty_loops_f64, ty_gemm_f64);

static inline const ty_loops_f64 *ty_f64_loops(ty_isa isa) {
  return TY_SIMD_PICK(ty_gemm_f64, isa);
}
