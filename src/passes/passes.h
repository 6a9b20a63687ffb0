// Passes: each changes a copy of the user's program in place, and keeps every origin.
#pragma once

#include "src/ops/builder.h"

// What a run asks of a program, by the names of its values.
typedef struct ty_demand {
  const char *const *cuts; // values that are fed instead of computed
  size_t n_cuts;
  const char *const *fetches; // the results; NULL for the program's own
  size_t n_fetches;
} ty_demand;

// The pipeline. Gives a new program that computes what is demanded.
ty_status ty_optimize(ty_context *context, ty_program *program, const ty_demand *demand,
                      ty_program **result);

ty_status ty_specialize(ty_context *context, ty_program *program, const ty_demand *demand);
ty_status ty_remove_dead_code(ty_context *context, ty_program *program);
ty_status ty_simplify(ty_context *context, ty_program *program);
ty_status ty_merge_equal_ops(ty_context *context, ty_program *program);
ty_status ty_fuse(ty_context *context, ty_program *program);
