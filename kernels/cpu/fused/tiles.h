// The CPU's fused kernel. A group of steps runs over one block of elements at a time, so that what
// lies between the steps stays in the first-level cache, and memory is passed over once. Steps are
// interpreted at first; runs of them give way to generated code with the same bits.
#pragma once

#include "kernels/cpu/rows.h"
#include "src/runtime/tile_program.h"

// Its one attribute points to a ty_tile_program.
extern const ty_kernel ty_tile_kernel;

// Runs one loop over the operands of a call, with no planning for small and simple ones.
ty_status ty_tile_run_loop(ty_call *call, int loop);
