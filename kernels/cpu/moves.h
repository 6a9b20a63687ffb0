// Moving elements between any two layouts, a small matrix at a time.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "src/runtime/walk.h"

enum { TY_MOVED_BYTES = 16 << 10 };

// In bytes: to the next row, and to the next column.
typedef struct ty_steps {
  int64_t down, across;
} ty_steps;

// An item is any number of bytes that stay together. A transposition is fastest up to
// TY_MOVED_BYTES.
typedef struct ty_move_shape {
  int64_t rows, columns, item;
  ty_steps to, from;
} ty_move_shape;

typedef struct ty_moves {
  void (*matrix)(char *to, const char *from, const ty_move_shape *shape);
} ty_moves;

TY_SIMD_DECLARE(ty_moves, ty_moves);

// Whole rows of the last axis of a walk, or a part of one. The offset and the steps are in bytes.
typedef struct ty_walk_piece {
  int64_t offset, rows, columns, down, across;
} ty_walk_piece;

// The largest piece that begins at the element with number `first`, and has at most `most`.
ty_walk_piece ty_walk_piece_at(const ty_walk *walk, int64_t first, int64_t most);
// Copies `count` elements of the walk, from number `first` on, to contiguous memory.
void ty_walk_read(ty_isa isa, const ty_walk *walk, const void *data, int64_t first, int64_t count,
                  void *to);

// Calls `function(..., size)` with a constant size, if `item` is that of some dtype.
#define TY_WITH_ITEM(item, function, ...)                                                          \
  ((item) == 4   ? function(__VA_ARGS__, 4)                                                        \
   : (item) == 8 ? function(__VA_ARGS__, 8)                                                        \
   : (item) == 2 ? function(__VA_ARGS__, 2)                                                        \
                 : function(__VA_ARGS__, 1))

static inline bool ty_is_element_size(int64_t item) { return item <= 8 && !(item & (item - 1)); }

// Moves from `unit` up to twice as many bytes, as two pieces that may overlap.
static inline __attribute__((always_inline)) void
ty_move_ends(char *restrict to, const char *restrict from, int64_t bytes, int unit) {
  memcpy(to, from, unit);
  memcpy(to + bytes - unit, from + bytes - unit, unit);
}

// A `memcpy` for loops over items, in which a call would cost more than a short item does.
static inline __attribute__((always_inline)) void
ty_move_item(char *restrict to, const char *restrict from, int64_t item) {
  if (item > 256 || __builtin_constant_p(item)) memcpy(to, from, item);
  else if (item > 128) ty_move_ends(to, from, item, 128);
  else if (item > 64) ty_move_ends(to, from, item, 64);
  else if (item > 32) ty_move_ends(to, from, item, 32);
  else if (item > 16) ty_move_ends(to, from, item, 16);
  else if (item > 8) ty_move_ends(to, from, item, 8);
  else if (item > 4) ty_move_ends(to, from, item, 4);
  else if (item > 1) ty_move_ends(to, from, item, 2);
  else *to = *from;
}
