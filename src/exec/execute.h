// Running a bound program once. It computes, and only then commits: a run that fails has changed
// no variable, and leaves the binding ready for the next.
#pragma once

#include "src/lower/lower.h"

// `inputs` are contiguous. On success `results` has a tensor for each operand of the block's
// `yield`, and they belong to the caller.
ty_status ty_execute(ty_bindings *bindings, const ty_runtime *runtime, const ty_block *block,
                     const ty_tensor *inputs, ty_tensor *results);

// Runs a branch or a loop, with the bindings of its two blocks.
ty_status ty_run_control(const ty_op *op, ty_bindings *blocks, const ty_call *call);
