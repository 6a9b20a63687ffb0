// The vector parts of kernels that work along an axis.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/sums.h"

// A long axis is folded in chunks of these lengths, and the partial results are folded again: that
// keeps the precision of a sum, and its bits on any number of threads.
enum { TY_RUN_CHUNK = 4096, TY_ROW_CHUNK = 64, TY_MOST_RUN_CHUNKS = 16 };
// Columns are folded this many at a time.
enum { TY_COLUMN_STRIP = 1024 };

// Both take at least one row, of `width` contiguous elements; rows are `step` elements apart.
// This gives an element for each row. A row has at most TY_MOST_RUN_CHUNKS chunks.
typedef void (*ty_row_fold)(void *out, const void *in, int64_t rows, int64_t step, int64_t width);
// This gives an element for each column, and may go on from what `out` holds.
typedef void (*ty_column_fold)(void *out, const void *in, int64_t rows, int64_t step, int64_t width,
                               bool goes_on);

typedef struct ty_row_norm {
  const void *weight, *bias; // either may be NULL
  int64_t width;
  double eps;
  ty_norm_formula formula;
} ty_row_norm;

typedef struct ty_row_loops {
  ty_row_fold rows[TY_FOLD_COUNT];
  ty_column_fold columns[TY_FOLD_COUNT];
  ty_row_fold squares; // their sum
  // `empty` is each weight of a row that is all -inf.
  void (*softmax)(void *out, const void *in, int64_t rows, int64_t width, bool logarithm,
                  double empty);
  // The same down each of at most TY_COLUMN_STRIP columns.
  void (*softmax_columns)(void *out, const void *in, int64_t rows, int64_t step, int64_t width,
                          bool logarithm, double empty);
  void (*layer_norm)(void *out, const void *in, int64_t rows, const ty_row_norm *norm);
} ty_row_loops;

typedef struct ty_rows {
  ty_row_loops f32, f64;
} ty_rows;

// Integers and bool have only folds, each of one chunk and one strip, which never go on from `out`.
// Sums and products come in the accumulator.
typedef struct ty_whole_folds {
  ty_row_loops by_dtype[TY_DTYPE_COUNT];
} ty_whole_folds;

// Finding extremes. The first of equals wins, and the first NaN wins over all.
typedef struct ty_searches {
  // Adds to `found` the position in each row of the extreme that is given for it. A row is one
  // chunk.
  void (*in_rows)(int64_t *found, const void *in, int64_t rows, int64_t width,
                  const void *extremes);
  // Gives the row of the extreme in each of at most TY_COLUMN_STRIP columns.
  void (*in_columns)(int64_t *found, const void *in, int64_t rows, int64_t step, int64_t width,
                     bool largest);
} ty_searches;

typedef struct ty_search_table {
  ty_searches by_dtype[TY_DTYPE_COUNT];
} ty_search_table;

TY_SIMD_DECLARE(ty_search_table, ty_search_table);
TY_SIMD_DECLARE(ty_rows, ty_rows);
TY_SIMD_DECLARE(ty_whole_folds, ty_whole_folds);

static inline const ty_row_loops *ty_row_loops_for(ty_isa isa, ty_dtype dtype) {
  if (!ty_is_float(dtype)) return &TY_SIMD_PICK(ty_whole_folds, isa)->by_dtype[dtype];
  const ty_rows *rows = TY_SIMD_PICK(ty_rows, isa);
  return dtype == TY_F32 ? &rows->f32 : &rows->f64;
}

// The width of the strips in which `outer` sets of `inner` columns become enough tasks.
static inline int64_t ty_strip_for(int64_t outer, int64_t inner) {
  return TY_MIN(TY_ROUND_UP(TY_CEIL_DIV(outer * inner, 16), 64), TY_COLUMN_STRIP);
}

// Folds a set of axes of a contiguous tensor.
ty_status ty_fold_axes(const ty_runtime *runtime, ty_fold fold, const ty_tensor *in, uint64_t axes,
                       const ty_tensor *out);
