// The operands of a batch of matrix products, as every backend sees them.
#pragma once

#include "src/runtime/backend.h"

typedef struct ty_matrix {
  const void *data;
  int64_t row_step, column_step; // in elements
} ty_matrix;

static inline ty_matrix ty_matrix_transposed(ty_matrix x) {
  return (ty_matrix){x.data, x.column_step, x.row_step};
}

typedef struct ty_product {
  int64_t batch, m, n, k;
} ty_product;

// What a product does to its result.
typedef enum ty_product_mode { TY_SETS, TY_ADDS, TY_SUBTRACTS } ty_product_mode;

// One product of f64, on the calling thread. The rows of `c` are contiguous, and no size is 0.
typedef void (*ty_multiply_f64)(ty_matrix a, ty_matrix b, ty_matrix c, ty_product size,
                                ty_product_mode mode);

// One pass over a matrix of f64 that lies by columns, for the reductions of linear algebra. From
// column `first` on, it subtracts p s' + q t', gives each column's product with `u` in `dots`, and
// adds the columns to `sum`, each times its dot. `top` and `bottom` bound the rows, and are
// multiples of 8. Of a symmetric matrix it takes the blocks of 8 × 8 on the diagonal and below, and
// adds those below times `u`, so that `dots + sum` is the product with `u`.
typedef struct ty_sweep_f64 {
  double *a, *p, *s, *q, *t, *u, *dots, *sum;
  int64_t step, top, bottom, first, columns;
  bool is_symmetric;
} ty_sweep_f64;

typedef struct ty_loops_f64 {
  ty_multiply_f64 multiply;
  void (*sweep)(const ty_sweep_f64 *sweep);
} ty_loops_f64;

typedef struct ty_product_service {
  const ty_loops_f64 *(*of_f64)(ty_isa isa);
} ty_product_service;

TY_DEFINE_SERVICE(product)

static inline ty_product ty_product_of(const ty_call *call) {
  const ty_type *a = &call->in[0]->type, *c = &call->out[0]->type;
  return (ty_product){ty_size_product(c, 0, c->rank - 2), c->shape[c->rank - 2],
                      c->shape[c->rank - 1], a->shape[a->rank - 1]};
}

// The matrix of `operand` that goes into matrix number `index` of `result`.
static inline ty_matrix ty_matrix_at(const ty_tensor *operand, const ty_type *result,
                                     int64_t index) {
  int rank = operand->type.rank;
  int64_t offset = 0;
  for (int own = rank - 3, axis = result->rank - 3; own >= 0 && index; axis--, own--) {
    int64_t size = result->shape[axis], outer = index < size ? 0 : index / size;
    if (operand->type.shape[own] != 1) offset += (index - outer * size) * operand->strides[own];
    index = outer;
  }
  return (ty_matrix){(const char *)operand->data + offset * ty_dtype_size(operand->type.dtype),
                     operand->strides[rank - 2], operand->strides[rank - 1]};
}
