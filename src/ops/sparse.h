// Sparse values: COO, CSR and selected rows. The gradient by one is a sparse value with the same
// entries in the same order, so two such gradients add up value by value.
#pragma once

#include "src/build/compose.h"

static inline bool ty_is_sparse(const ty_value *x) {
  ty_kind kind = x ? ty_type_of(x)->kind : TY_DENSE;
  return kind == TY_COO || kind == TY_CSR || kind == TY_ROWS;
}

// What a dense op means when an operand is sparse. Refuses an op that has no such meaning.
ty_value *ty_apply_sparse(ty_builder *b, const ty_args *args);

#define VALUES(s) OP1(sparse_values, s)
#define WITH_VALUES(s, values) OP2(sparse_with_values, s, values)
#define COORDINATES(s, along) EMIT(sparse_coordinates, (s), .axis.i = (along))

// A value of this kind and of the shape of `frame`, from entries in any order. Repeats add up.
ty_value *ty_sparse_merge(ty_builder *b, ty_value *frame, ty_value *positions, ty_value *values,
                          ty_kind kind);
