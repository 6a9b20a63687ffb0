// Building tuples, and sums of values of any kind.
#pragma once

#include "src/build/compose.h"

// The parts of a tuple, or NULL if the builder has failed.
ty_value **ty_tuple_parts(ty_builder *b, ty_value *tuple, int *count);
ty_value *ty_tuple_of(ty_builder *b, ty_value *const *parts, int count);
// These take values of any kind. Either operand of `ty_accumulate` may be NULL, for zero.
ty_value *ty_zeros_like(ty_builder *b, ty_value *x);
ty_value *ty_accumulate(ty_builder *b, ty_value *sum, ty_value *part);
