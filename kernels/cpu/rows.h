// The vector parts of kernels that work along an axis.
#pragma once

#include "kernels/cpu/dispatch.h"

typedef enum ty_fold { TY_FOLD_SUM, TY_FOLD_PROD, TY_FOLD_MAX, TY_FOLD_MIN, TY_FOLD_COUNT } ty_fold;

// Folds `count` rows, at least one, that are `step` elements apart into one of `width` elements.
// A step of 1 means a single run of contiguous elements.
typedef void (*ty_fold_loop)(void *out, const void *in, int64_t count, int64_t step, int64_t width);

typedef struct ty_row_loops {
  ty_fold_loop fold[TY_FOLD_COUNT];
  void (*softmax)(void *out, const void *in, int64_t count, bool logarithm);
} ty_row_loops;

typedef struct ty_rows {
  ty_row_loops f32, f64;
} ty_rows;

TY_SIMD_DECLARE(ty_rows, ty_rows);

static inline const ty_row_loops *ty_row_loops_for(ty_isa isa, ty_dtype dtype) {
  const ty_rows *rows = TY_SIMD_PICK(ty_rows, isa);
  return dtype == TY_F32 ? &rows->f32 : &rows->f64;
}
