// How a kernel hands each finished part of its result to the ops that are fused after it.
#pragma once

#include "src/runtime/kernel.h"

// The result is seen as a matrix: a product's rows of all batches, or else a row for each index of
// the first two axes.
typedef struct ty_area {
  int64_t top, left, rows, columns;
} ty_area;

// min(max(x + bias + residual, low), high) in f32, for an `x` that is never -0.
typedef struct ty_short_epilogue {
  const float *bias, *residual; // for each column and for each element; either may be NULL
  float low, high;
} ty_short_epilogue;

// A kernel with TY_KERNEL_EPILOGUE calls `run` once on each element, from any thread.
typedef struct ty_epilogue {
  void (*run)(const struct ty_epilogue *epilogue, const ty_area *area);
  const ty_short_epilogue *in_short; // if not NULL, the kernel may compute this instead
} ty_epilogue;

static inline void ty_finish_area(const ty_call *call, ty_area area) {
  if (call->epilogue) call->epilogue->run(call->epilogue, &area);
}
