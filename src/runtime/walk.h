// Reading a strided tensor in row-major order, with as few axes as its strides allow.
#pragma once

#include "src/runtime/kernel.h"

typedef struct ty_walk {
  int rank;     // at least 1
  int64_t item; // bytes in an element
  int64_t shape[TY_MAX_RANK], strides[TY_MAX_RANK];
} ty_walk;

// Walks `tensor` as if it were broadcast to `shape`.
ty_walk ty_walk_over(const ty_tensor *tensor, const ty_type *shape);
// The distance in bytes from the first element to the one with this number.
int64_t ty_walk_offset(const ty_walk *walk, int64_t number);
