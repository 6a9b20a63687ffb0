// The vector part of a sparse product: one row of the result, as a weighted sum of dense rows.
#pragma once

#include "kernels/cpu/dispatch.h"

// Entry i is `values[order[i]]` in column `columns[order[i]]`, from 1. With no order, it is at i.
typedef struct ty_sparse_terms {
  const void *values, *dense;
  const int64_t *columns, *order;
  int64_t width;
} ty_sparse_terms;

typedef void ty_sparse_row(void *sum, const ty_sparse_terms *terms, int64_t begin, int64_t end);

typedef struct ty_sparse_rows {
  ty_sparse_row *f32, *f64;
} ty_sparse_rows;

TY_SIMD_DECLARE(ty_sparse_rows, ty_sparse_rows);
