// The layout in which the CPU keeps images between convolutions: with their channels last.
#pragma once

#include "src/passes/passes.h"

ty_pass ty_move_channels_last;
// Undoes that for the ops which only lowering may make. Others keep their order of axes.
ty_pass ty_restore_channels;

// For a `convolve_last`, which each may replace: takes in the ops before it, or puts them back.
ty_status ty_fold_prologue(ty_context *context, ty_op *op);
ty_status ty_unfold_prologue(ty_context *context, ty_op *op);

// Takes the failure of a call of `op`. If the op runs on permuted operands, this gives a failure
// that names shapes and axes as the script has them.
ty_status ty_fault_as_written(ty_status error, const ty_op *op, const ty_call *call);
