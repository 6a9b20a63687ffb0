// The vector parts of sorting, which works on unsigned keys that are in the order of the elements.
#pragma once

#include "kernels/cpu/dispatch.h"

enum { TY_FEW_KEYS = 64, TY_FEW_KEY_BITS = 57 };

typedef struct ty_key_range {
  uint64_t least, most;
} ty_key_range;

// Elements that lie `step` apart.
typedef struct ty_sorted_lane {
  const void *data;
  int64_t step;
  ty_dtype dtype;
  bool descends;
} ty_sorted_lane;

typedef struct ty_sorting_loops {
  // NaN is the largest, and the zeros are equal.
  void (*make_keys)(uint64_t *keys, const ty_sorted_lane *lane, int64_t first, int64_t count);
  // The first position from `at` on whose key is below `bound`, or else `count`.
  int64_t (*find_below)(const uint64_t *keys, int64_t at, int64_t count, uint64_t bound);
  ty_key_range (*find_range)(const uint64_t *keys, int64_t count);
  // Gives each key its position in the stable order. There are at most TY_FEW_KEYS. False if
  // their distances from the first do not fit in TY_FEW_KEY_BITS, with their signs.
  bool (*rank_few)(int64_t ranks[TY_FEW_KEYS], const uint64_t *keys, int64_t count);
} ty_sorting_loops;

TY_SIMD_DECLARE(ty_sorting_loops, ty_sorting_loops);
