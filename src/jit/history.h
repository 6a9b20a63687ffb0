// A call holds all that it has done, since a gradient may yet need it. These limits turn a whole
// training loop inside one call into an error, before it has taken all of the machine.
#pragma once

#include "src/ir/ir.h"

// What the statements of a path have done to variables. A zeroed one is ready.
typedef struct ty_jit_history {
  ty_map variables;
  int64_t bytes;     // of the variables
  int64_t old_bytes; // of the values that they had before a break, and no longer have
  int most_updates;  // of one parameter
} ty_jit_history;

// Takes note of a `variable` op, or of an `assign` that writes. False when memory runs out.
bool ty_history_add(ty_jit_history *history, ty_arena *arena, const ty_op *op);
void ty_history_free(ty_jit_history *history);

// Whether a path may have one more statement. `def` is its op, or NULL.
struct ty_path;
ty_status ty_history_check(const struct ty_path *path, const ty_op_def *def);
