// The innermost loops of element-wise ops: one for each op and dtype, over contiguous elements.
#pragma once

#include "kernels/cpu/dispatch.h"

enum { TY_LOOP_OPERANDS = 3 };

// Bit i of `uniform` says that `in[i]` is one element that stands for all. `out` may be an input
// of the same element size. False after an integer division by zero.
typedef bool (*ty_loop)(void *out, const void *const *in, unsigned uniform, int64_t count);

typedef struct ty_loop_entry {
  const char *name;
  ty_dtype operand; // the dtype of the last operand
  ty_dtype result;
  bool can_fail;
  ty_loop run;
} ty_loop_entry;

// Entries have the same order for every instruction set.
typedef struct ty_loop_table {
  const ty_loop_entry *entries;
  int count;
} ty_loop_table;

TY_SIMD_DECLARE(ty_loop_table, ty_loops);

// The number of a loop, or -1.
int ty_loop_find(const char *name, ty_dtype operand, ty_dtype result);

static inline const ty_loop_entry *ty_loop_at(ty_isa isa, int number) {
  return &TY_SIMD_PICK(ty_loops, isa)->entries[number];
}
