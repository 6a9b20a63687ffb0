// The loops of kernels that go through an axis in order.
#pragma once

#include "kernels/cpu/dispatch.h"

// Neighbouring columns are summed together, so that a cache line is read once.
enum { TY_SCANNED_COLUMNS = 64 };

// The running sums down `width` columns of `size` rows, which are `step` elements apart.
typedef void (*ty_cumsum_loop)(void *out, const void *in, int64_t size, int64_t step,
                               int64_t width);

typedef struct ty_scan_loops {
  ty_cumsum_loop cumsum[TY_DTYPE_COUNT];
  ty_task iota; // on the data
  int64_t (*count_true)(const uint8_t *mask, int64_t count);
  // Writes `first + i` for each `i` at which the mask is true, and gives their number. `out` has
  // room for `count`.
  int64_t (*list_true)(int64_t *out, const uint8_t *mask, int64_t count, int64_t first);
} ty_scan_loops;

TY_SIMD_DECLARE(ty_scan_loops, ty_scan_loops);
