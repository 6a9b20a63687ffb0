// The vector parts of Tycho's f32 matrix product.
//
// The right operand is packed into panels `width` columns wide, each contiguous along k and padded
// with zeros. Every element of a result is one chain of multiply-adds in the order of k, however
// the work is cut, so its bits depend on neither the blocking nor the number of threads.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "kernels/matrix.h"

typedef struct ty_gemm_block {
  ty_matrix a;
  const float *panels;
  int64_t panel_step;
  float *c;
  int64_t c_step, m, n, k;
  bool accumulate; // go on from what `c` holds
} ty_gemm_block;

typedef struct ty_gemm {
  int64_t height, width; // of the block that stays in registers
  // Packs k rows and n columns into panels that are k * width apart.
  void (*pack)(float *panels, ty_matrix b, int64_t k, int64_t n);
  void (*multiply)(const ty_gemm_block *block);
} ty_gemm;

TY_SIMD_DECLARE(ty_gemm, ty_gemm);
