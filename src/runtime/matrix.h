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

typedef struct ty_product_service {
  ty_multiply_f64 (*of_f64)(ty_isa isa);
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
  for (int own = rank - 3, axis = result->rank - 3; own >= 0 && index;
       index /= result->shape[axis--], own--)
    if (operand->type.shape[own] != 1)
      offset += index % result->shape[axis] * operand->strides[own];
  return (ty_matrix){(const char *)operand->data + offset * ty_dtype_size(operand->type.dtype),
                     operand->strides[rank - 2], operand->strides[rank - 1]};
}
