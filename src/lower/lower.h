// Lowering: from the user's program to one in which each op that computes has its kernel.
#pragma once

#include "src/passes/passes.h"

// Optimizes and fuses, and chooses no kernels.
ty_status ty_optimize_and_fuse(ty_context *context, ty_program *program, const ty_recipe *recipe,
                               ty_program **result);
// `backend` is from ty_backend_name.
ty_status ty_lower(ty_context *context, ty_program *program, const ty_recipe *recipe,
                   const char *backend, ty_program **result);

// Gives the op the default kernel for its place, unless it has a kernel already.
ty_status ty_give_kernel(ty_op *op);
// The streamed push or pop that gives this result of a loop's body, or NULL.
static inline const ty_op *ty_stream_of(const ty_value *result) {
  return result->def && result->def->is_streamed && !result->index ? result->def : NULL;
}
// Infers the results of a lowered op that is not a group. A failure is reported at the op's line.
ty_status ty_infer_lowered(const ty_op *op, ty_call *call);
