// The loops that read, write and add at indices.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/span.h"

// Rows of indices, each of which pairs an item of `whole` with the next item of the contiguous
// `part`. That item is `row * down + column * across + (index - base) * step` bytes into `whole`.
typedef struct ty_indexed {
  char *whole, *part;
  const int64_t *indices;
  int64_t rows, columns, indices_down; // which is 0 if all rows have the same indices
  int64_t base, down, across, step;
  int64_t item; // in bytes
  ty_span
      owned; // slices of more than 8 bytes are left out unless their index is among these, from 0
  // For compensated sums: what rounding has added. It is laid out like `whole`, or like `part` if
  // `firsts` gives for each index the position of the first that equals it.
  char *excesses;
  const int64_t *firsts;
} ty_indexed;

typedef void (*ty_indexed_loop)(const ty_indexed *items);

typedef struct ty_indexed_loops {
  bool (*are_inside)(const int64_t *indices, int64_t count, int64_t base, int64_t size);
  ty_indexed_loop read, write;
  ty_indexed_loop add_widened; // f32 to a whole that is laid out alike, but in f64
  ty_indexed_loop add[TY_DTYPE_COUNT], compensate[TY_DTYPE_COUNT];
} ty_indexed_loops;

TY_SIMD_DECLARE(ty_indexed_loops, ty_indexed_loops);
