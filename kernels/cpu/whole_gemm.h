// The vector part of products of integers.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/matrix.h"

typedef struct ty_whole_gemm {
  // One matrix of i64, on the calling thread. The rows of `c` are `c_step` elements apart.
  void (*multiply)(uint64_t *c, int64_t c_step, ty_matrix a, ty_matrix b, ty_product size);
} ty_whole_gemm;

TY_SIMD_DECLARE(ty_whole_gemm, ty_whole_gemm);
