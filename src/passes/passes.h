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

// Takes out the kernels, layouts and transfers of an earlier lowering.
ty_status ty_unlower(ty_program *program);
ty_status ty_specialize(ty_context *context, ty_program *program, const ty_demand *demand);

// These work on one block, after those inside it.
typedef ty_status ty_pass(ty_context *context, ty_block *block);
ty_pass ty_close_blocks, ty_remove_dead_code, ty_simplify, ty_merge_equal_ops, ty_fuse;

// Runs a pass on a block, and on those of all branches and loops inside it.
ty_status ty_run_pass(ty_pass *pass, ty_context *context, ty_block *block);
