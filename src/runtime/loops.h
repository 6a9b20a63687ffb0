// The innermost loops of element-wise ops: one for each op and dtype, over contiguous elements.
// They run on the CPU, but every backend knows an element-wise op by the number of its loop.
#pragma once

#include "src/runtime/backend.h"

enum { TY_LOOP_OPERANDS = 3 };

// Bit i of `uniform` says that `in[i]` is one element that stands for all. `out` may be an input
// of the same element size. False after an integer division by zero.
typedef bool (*ty_loop)(void *out, const void *const *in, unsigned uniform, int64_t count);

typedef struct ty_loop_entry {
  ty_op_id op;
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

enum { TY_NANS = 1, TY_INFINITIES = 2 };

typedef struct ty_loop_service {
  const ty_loop_table *(*table)(ty_isa isa);
  // Whether a dense tensor of floats on the CPU holds one of `sought`: TY_NANS, TY_INFINITIES.
  bool (*holds)(const ty_runtime *runtime, const ty_tensor *x, unsigned sought);
} ty_loop_service;

TY_DEFINE_SERVICE(loop)

// The number of a loop, or -1.
int ty_loop_find(ty_op_id op, ty_dtype operand, ty_dtype result);

static inline const ty_loop_entry *ty_loop_at(ty_isa isa, int number) {
  const ty_loop_table *table = ty_get_loop_service()->table(isa);
  assert(number >= 0 && number < table->count);
  return &table->entries[number];
}
