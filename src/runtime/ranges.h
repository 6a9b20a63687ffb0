// The part that a call of `put_slice` writes.
#pragma once

#include "src/runtime/kernel.h"

// The operands are the whole, the new part, and the two ends of each range. The first range is on
// `axis` and has the step; any others are on the axes that follow.
enum { TY_FIRST_RANGE = 2 };

static inline int ty_range_count(int n_operands) { return (n_operands - TY_FIRST_RANGE) / 2; }

// That part as a view of `whole`, which has the shape of the first operand. The result is borrowed.
static inline ty_tensor ty_ranges_of(const ty_call *call, const ty_tensor *whole) {
  ty_tensor part = *whole;
  int64_t first = TY_ATTR(call, put_slice, axis).i, offset = 0;
  memcpy(part.type.shape, call->in[1]->type.shape, sizeof part.type.shape);
  if (!ty_numel(&part.type)) return part;
  for (int i = 0; i < ty_range_count(call->n_in); i++) {
    int64_t from = *(const int64_t *)call->in[TY_FIRST_RANGE + 2 * i]->data;
    offset +=
        (from < 0 ? from + whole->type.shape[first + i] : from - 1) * whole->strides[first + i];
  }
  part.data = (char *)part.data + offset * ty_dtype_size(part.type.dtype);
  if (part.type.shape[first] > 1) part.strides[first] *= TY_ATTR(call, put_slice, step).i;
  return part;
}
