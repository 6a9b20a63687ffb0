// The vector parts of sparse products. Rows and columns of entries count from 1.
#pragma once

#include "kernels/cpu/dispatch.h"

// Each row of `sums` is a weighted sum of dense rows. Its terms are from starts[row] up to
// starts[row + 1], and term i is entry order[i], or with no order entry i.
typedef struct ty_sparse_terms {
  void *sums;
  const void *values, *dense;
  const int64_t *columns, *starts, *order;
  int64_t width;
} ty_sparse_terms;

// For each entry, the dot product of its row of `a` and the row of `b` at its column.
typedef struct ty_sparse_samples {
  void *dots;
  const void *a, *b;
  const int64_t *rows, *columns;
  int64_t width;
} ty_sparse_samples;

typedef struct ty_sparse_rows {
  ty_task rows_f32, rows_f64;       // on terms
  ty_task samples_f32, samples_f64; // on samples
} ty_sparse_rows;

TY_SIMD_DECLARE(ty_sparse_rows, ty_sparse_rows);
