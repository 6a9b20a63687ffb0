// The vector parts of Tycho's f32 matrix product.
//
// The right operand is packed into panels `width` columns wide, each contiguous along k. Zeros fill
// the last vector. A sum along k is taken in runs, each from zero, which keeps its error down. The
// runs depend on shapes and strides alone, so the bits do not depend on the number of threads.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/matrix.h"

enum { TY_GEMM_DEPTH = 384, TY_THIN_ROWS = 4 };

// Two vectors, or four of AVX-512, which has twice the registers.
#define TY_PANEL_WIDTH(vector_bytes) ((vector_bytes) == 64 ? 64 : (vector_bytes) / 2)

// Memory that is read next, and is fetched into the cache meanwhile. Sizes are in bytes.
typedef struct ty_lookahead {
  uintptr_t at;
  int64_t runs, length, pitch;
} ty_lookahead;

typedef struct ty_gemm_block {
  ty_matrix a;
  const float *panels;
  int64_t panel_step;
  float *c;
  int64_t c_step, m, n, k;
  bool accumulate;   // add to what `c` holds
  bool is_cold;      // the panels were packed long ago, so each is fetched during the one before
  ty_lookahead next; // what is read after them; it may have no runs
} ty_gemm_block;

// A product of at most TY_THIN_ROWS rows, which reads each element of `b` once, where it lies.
typedef struct ty_thin_product {
  ty_matrix a, b;
  ty_dtype dtype; // of b: f32, f16 or bf16
  float *c;
  int64_t c_row_step, c_column_step, m, n, k;
} ty_thin_product;

typedef struct ty_gemm {
  int64_t height, width; // of the block that stays in registers
  // Packs k rows and n columns into panels that are k * width apart.
  void (*pack)(float *panels, ty_matrix b, int64_t k, int64_t n);
  void (*pack_halves)(float *panels, ty_matrix b, ty_dtype dtype, int64_t k, int64_t n);
  void (*multiply)(const ty_gemm_block *block);
} ty_gemm;

typedef struct ty_thin_gemm {
  void (*stream)(const ty_thin_product *p); // the rows of b and of c are contiguous
  void (*dot)(const ty_thin_product *p);    // the rows of a and the columns of b are
  void (*dot_each)(
      const ty_thin_product *p); // likewise, for too few columns of f32 to share a pass
  // A batch of small products of f32, of any height. The rows of b and all of c are contiguous.
  void (*small)(const ty_thin_product *first, int64_t count, int64_t a_step, int64_t b_step);
} ty_thin_gemm;

TY_SIMD_DECLARE(ty_gemm, ty_gemm);
TY_SIMD_DECLARE(ty_thin_gemm, ty_thin_gemm);
