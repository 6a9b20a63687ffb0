// Sparse values: COO, CSR and selected rows. The gradient with respect to one is a sparse value
// with the same entries in the same order, so two such gradients add up value by value.
#pragma once

#include "src/build/compose.h"

// What dense ops become when an operand is sparse, for the field `sparse` of their entries.
typedef ty_value *ty_sparse_form(ty_builder *b, const ty_args *args);
ty_sparse_form ty_sparse_form_linear, ty_sparse_form_keeping_zeros, ty_sparse_form_cast,
    ty_sparse_form_size, ty_sparse_form_scale, ty_sparse_form_add, ty_sparse_form_matmul,
    ty_sparse_form_softmax;

#define VALUES(s) OP1(sparse_values, s)
#define WITH_VALUES(s, values) OP2(sparse_with_values, s, values)
#define COORDINATES(s, along) EMIT(sparse_coordinates, (s), .axis.i = (along))

// A value of this kind and of the shape of `frame`, from entries in any order. Repeats add up.
ty_value *ty_sparse_merge(ty_builder *b, ty_value *frame, ty_value *positions, ty_value *values,
                          ty_kind kind);
