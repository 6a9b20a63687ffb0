// Parts of an axis.
#pragma once

#include "src/runtime/kernel.h"

typedef struct ty_span {
  int64_t begin, end;
} ty_span;

// Those `i` below `count` for which `start + i * step` is inside an axis of `size` elements.
static inline ty_span ty_span_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
  ty_span span = {0, count};
  if (start + (count - 1) * step >= size)
    span.end = start < size ? TY_CEIL_DIV(size - start, step) : 0;
  if (start < 0) span.begin = TY_MIN(TY_CEIL_DIV(-start, step), span.end);
  return span;
}

static inline int64_t ty_common_divisor(int64_t a, int64_t b) {
  return b ? ty_common_divisor(b, a % b) : a;
}

// The length of each of `parts` that cover `size`, in whole units. The last may be cut short.
static inline int64_t ty_even_part(int64_t size, int64_t parts, int64_t unit) {
  return TY_ROUND_UP(TY_CEIL_DIV(size, parts), unit);
}

// The same for as few parts as there can be, if none is to be much longer than `longest`.
static inline int64_t ty_even_part_up_to(int64_t size, int64_t longest, int64_t unit) {
  return ty_even_part(size, TY_CEIL_DIV(size, longest), unit);
}
